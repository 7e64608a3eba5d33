"""Click parameters derived from option declarations."""

import copy
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

import click

from leveret.errors import SettingsError
from leveret.options import Option, get_options

DATA_ARGUMENT = click.argument("data", nargs=-1, required=True)
MORE_OPTIONS_EPILOG = (
    "More options: leveret help TOPIC, for classes, features, networks, learning, training, lbfgs, clusters, "
    "input, tables, bandits or sequences"
)
# Options that have no effect unless another option names a file.
_REQUIRED_FILE_OPTIONS = {"compress_cache": "cache", "checkpoint_seconds": "checkpoint"}


class DeclaredOption(click.Option):
    """A flag created from an option declaration."""

    topic: str | None


def create_click_option(
    declared: Option, *, visible: bool = False, is_auto_selected: bool = False
) -> DeclaredOption:
    """Create the flag of an option. Its value is None or an empty tuple unless the user sets it.

    `visible` lists it in the command's help even if it has a help page. `is_auto_selected` makes the help say
    that the default depends on the data.
    """
    is_flag = declared.value_type is bool
    flags = declared.flag
    if is_flag and declared.default is not False:
        flags += "/--no-" + declared.flag.removeprefix("--")
    help_text = declared.help
    if declared.default is not None and declared.default is not False and declared.default != ():
        help_text += f"  [default: {'chosen from the data' if is_auto_selected else declared.default}]"
    parameter = DeclaredOption(
        [flags],
        type=click.Choice(declared.choices, case_sensitive=False)
        if declared.choices
        else declared.value_type,
        is_flag=True if is_flag else None,
        default=() if declared.repeated else None,
        multiple=declared.repeated,
        help=help_text,
        hidden=declared.topic != "" and not visible,
    )
    parameter.topic = declared.topic
    return parameter


def add_config_options(
    *config_classes: type, visible: bool = False, auto_selected: Container[str] = ()
) -> Callable[[click.Command], click.Command]:
    """Return a decorator that adds the classes' options to a command. `get_explicit_options` reads them."""

    def add_options(command: click.Command) -> click.Command:
        command.params += [
            create_click_option(declared, visible=visible, is_auto_selected=declared.name in auto_selected)
            for config_class in config_classes
            for declared in get_options(config_class)
            if not declared.is_python_only
        ]
        return command

    return add_options


def get_explicit_options(config_class: type, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of `config_class` that the user set, from a command's parsed `arguments`."""
    names = {declared.name for declared in get_options(config_class)}
    values = {name: value for name, value in arguments.items() if name in names and value not in (None, ())}
    for name, required in _REQUIRED_FILE_OPTIONS.items():
        if name in values and required in names and required not in values:
            raise SettingsError(f"`{name}` requires `{required}=FILE`")
    return values


def group_by_help_topic(command: click.Command) -> dict[str, list[click.Option]]:
    """Return a command's options by help page. The first key is "", for the command's own help."""
    groups: dict[str, list[click.Option]] = {"": []}
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            topic = parameter.topic if isinstance(parameter, DeclaredOption) else None
            groups.setdefault(topic or "", []).append(parameter)
    return groups


def get_help_records(parameters: Iterable[click.Option], context: click.Context) -> list[tuple[str, str]]:
    """Return the usage and the help text of each option, even if it is hidden."""
    records = []
    for parameter in map(copy.copy, parameters):
        parameter.hidden = False
        if record := parameter.get_help_record(context):
            records.append(record)
    return records
