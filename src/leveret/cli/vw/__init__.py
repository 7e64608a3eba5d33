"""The `leveret vw` drop-in command."""
