"""The `leveret` command: one module a subcommand."""
