"""Option references in messages: Python names in Python, flags in the command."""

import re
from dataclasses import dataclass

import click
import pytest

from leveret import Model, SettingsError
from leveret.cli import main
from leveret.cli.parameters import add_config_options
from leveret.options import ValidatedConfig, get_options, option, split_options
from leveret.reporting.messages import format_message, print_warning, set_command_flags
from leveret.reporting.progress import Progress

FLAGS = {
    "bits": "--bits",
    "label": "--label",
    "lbfgs": "--lbfgs",
    "cross": "--cross",
    "shuffle": "--shuffle",
    "shuffle=False": "--no-shuffle",
    "reduction='tournament'": "--ect",
}
MESSAGE = "`batch_size=2` requires `shuffle=False`"
TRANSLATED = "--batch-size 2 requires --no-shuffle"


@dataclass(frozen=True)
class ExampleConfig(ValidatedConfig):
    batch_size: int = option(1, "Requires `shuffle=False`.", minimum=1)
    shuffle: bool = option(True, "Shuffle the rows.")
    nested: object = None


@pytest.fixture
def run_action(run_cli, monkeypatch):
    """Runs `action` as the body of a nested command that has the options of `ExampleConfig`."""
    monkeypatch.setattr(main, "load_command", main.load_command.__wrapped__)  # without its cache

    def run_with_action(action, *arguments):
        group = click.Group("example")
        group.add_command(add_config_options(ExampleConfig)(click.command("run")(lambda **_: action())))
        monkeypatch.setitem(main.COMMANDS, "example", "example")
        monkeypatch.setattr(main, "import_module", lambda _: type("Module", (), {"command": group}))
        return run_cli("example run", *arguments)

    return run_with_action


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("set `label`", "set --label"),
        ("`bits=18` or `bits=-1.5`", "--bits 18 or --bits -1.5"),
        ("`bits=0`", "--bits 0"),
        ("`bits=1`", "--bits 1"),
        ("`bits=nan` or `bits=N`", "--bits nan or --bits N"),
        ("`lbfgs=True`", "--lbfgs"),
        ("`shuffle=False`", "--no-shuffle"),
        ("got `lbfgs=False`, `label=None`, `cross=()`", "got no --lbfgs, no --label, no --cross"),
        ("`cross=('a,b', 'c')`", "--cross a,b --cross c"),
        ("`cross=['a,*']`", "--cross 'a,*'"),
        ("`label='unit price'`", "--label 'unit price'"),
        ("`label=''`", "--label ''"),
        ("`label='a `bits` b'`", "--label 'a `bits` b'"),
        (r"`label='\x1b[2J'`", r"--label '\x1b[2J'"),
        ('`reduction="tournament"`', "--ect"),
        ("the model's `bits` and the workers' `label`", "the model's --bits and the workers' --label"),
        ("column 'a' needs `label`, unlike 'b'", "column 'a' needs --label, unlike 'b'"),
    ],
)
def test_references_become_flags(message, expected):
    assert format_message(message, FLAGS) == expected


@pytest.mark.parametrize(
    "message",
    [
        "`client` or `client=3`",
        "`reduction='softmax'`",
        "run `leveret train --bits 3`",
        "an unmatched `bits",
        *(f"no column {text!r}" for text in ("`bits`", "it's `bits=3`", "'\"`bits`", b"`bits`")),
    ],
)
def test_unknown_names_and_quoted_text_are_unchanged(message):
    assert format_message(message, FLAGS) == message


@pytest.mark.parametrize("error_class", [SettingsError, MemoryError, click.UsageError])
def test_errors_use_command_flags(run_action, error_class):
    def raise_error():
        raise error_class(MESSAGE)

    result = run_action(raise_error)
    assert result.status != 0
    assert TRANSLATED in result.stderr


def test_warnings_and_progress_use_command_flags(run_action):
    assert run_action(lambda: print_warning(MESSAGE)).stderr == f"warning: {TRANSLATED}\n"
    assert run_action(lambda: Progress().log_message(MESSAGE)).stderr == f"{TRANSLATED}\n"


def test_help_uses_command_flags(run_action):
    assert "Requires --no-shuffle." in run_action(None, "--help").stdout


def test_command_can_override_flags(run_action):
    def raise_error():
        set_command_flags({"batch_size": "--minibatch"})
        raise SettingsError(MESSAGE)

    assert run_action(raise_error).stderr == "leveret: --minibatch 2 requires `shuffle=False`\n"


def test_validation_error_matches_interface(run_cli, write_file):
    result = run_cli("train -o model --bits 33", write_file("data.vw", "1 | a\n"))
    assert result.stderr == "leveret: --bits must be at most 32, got 33\n"
    with pytest.raises(SettingsError, match=re.escape("`bits` must be at most 32, got 33")):
        Model(bits=33)


def test_flags_are_reset_after_command(run_action):
    run_action(lambda: None)
    assert format_message(MESSAGE) == MESSAGE


def test_ordinary_fields_are_not_options():
    assert [declared.name for declared in get_options(ExampleConfig(nested=[1]))] == ["batch_size", "shuffle"]
    with pytest.raises(SettingsError, match="unknown option 'nested'"):
        split_options({"nested": 1}, ExampleConfig)
