"""The entry point: loads the subcommand, and prints each expected error as one line."""

import functools
import gc
import io
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import NoReturn, override

import click

from leveret.errors import LeveretError
from leveret.reporting.messages import FlagMapping, format_message, set_command_flags

# Each module defines `command`, and is imported only when needed, to save start-up time.
COMMANDS = {
    "train": "leveret.cli.train",
    "tune": "leveret.cli.tune",
    "predict": "leveret.cli.predict",
    "evaluate": "leveret.cli.evaluate",
    "explain": "leveret.cli.explain",
    "check": "leveret.cli.check",
    "export": "leveret.cli.export",
    "label": "leveret.cli.label",
    "serve": "leveret.cli.serve",
    "tagger": "leveret.cli.tagger",
    "topics": "leveret.cli.topics",
    "lasso": "leveret.cli.lasso",
    "help": "leveret.cli.help",
    "spanning-tree": "leveret.cli.spanning_tree",
    "vw": "leveret.cli.vw.command",
    "mm-lasso": "leveret.cli.mm_lasso",
}
_INTERRUPTED_STATUS = 128 + signal.SIGINT


@functools.cache
def load_command(name: str) -> click.Command:
    """Import the subcommand `name`, and make its help and messages refer to options by their flags."""
    command: click.Command = import_module(COMMANDS[name]).command
    _install_flag_translation(command)
    return command


def get_command_flags(command: click.Command) -> FlagMapping:
    """Map the Python names of a command's options to its flags."""
    flags = {}
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            flag = max(parameter.opts, key=lambda spelling: spelling.startswith("--"))
            # The callback's parameter may be named differently from the flag.
            for name in (parameter.name, flag.lstrip("-").replace("-", "_")):
                flags[str(name)] = flag
                if parameter.secondary_opts:
                    flags[f"{name}=False"] = parameter.secondary_opts[0]
    return flags


def _install_flag_translation(command: click.Command) -> None:
    flags = get_command_flags(command)
    command.help = command.help and format_message(command.help, flags)
    for parameter in command.params:
        if isinstance(parameter, click.Option) and parameter.help:
            parameter.help = format_message(parameter.help, flags)
    if callback := command.callback:

        @functools.wraps(callback)
        def run_with_flags(**arguments: object) -> object:
            set_command_flags(flags)
            return callback(**arguments)

        command.callback = run_with_flags
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _install_flag_translation(subcommand)


class _LazyGroup(click.Group):
    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load_command(cmd_name) if cmd_name in COMMANDS else None

    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List each command with its whole first sentence, which Click would truncate to one line."""
        with formatter.section("Commands"):
            formatter.write_dl([(name, load_command(name).get_short_help_str(200)) for name in COMMANDS])


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="leveret")
def leveret() -> None:
    """Large-scale sparse machine learning."""


def run(arguments: list[str]) -> int:
    """Run the command in this process and return its exit status."""
    try:
        status = leveret.main(arguments, "leveret", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show(text := io.StringIO())
        sys.stderr.write(format_message(text.getvalue()))
        return error.exit_code
    except click.Abort, KeyboardInterrupt:
        return _report_error("interrupted", _INTERRUPTED_STATUS)
    except LeveretError as error:
        return _report_error(format_message(str(error)))
    except MemoryError as error:
        return _report_error(f"out of memory. {format_message(str(error))}")
    except OSError as error:
        return _report_error(f"{error.filename or 'output'}: {error.strerror or error}")
    finally:
        set_command_flags({})
    return status or 0


def _report_error(message: str, status: int = 1) -> int:
    print(f"leveret: {message}", file=sys.stderr)
    return status


def _format_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, line: str | None = None
) -> str:
    """Format a Python warning as the command's own warnings are, without a source location."""
    return f"warning: {format_message(str(message))}\n"


def main() -> NoReturn:
    # Once loaded, OpenBLAS busy-waits for 0.1 s on every core, which delays the reader threads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    gc.set_threshold(200_000)  # the default spends a tenth of the start-up time on scanning new modules
    # SIGTERM unwinds the stack like Ctrl-C, so that partially written files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.formatwarning = _format_warning
    status = run(sys.argv[1:])
    sys.stderr.flush()
    # All outputs are closed. A normal exit would wait for a reader thread that is blocked on standard input.
    os._exit(status)
