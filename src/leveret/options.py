"""Option declarations: each option is one field of a frozen dataclass.

Validation, command-line flags, help and the reference page all derive from that declaration.
"""

import dataclasses
import functools
import math
import numbers
import typing
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from leveret.errors import SettingsError

_ACCEPTED_TYPES: dict[type, type] = {int: numbers.Integral, float: numbers.Real}
_TYPE_DESCRIPTIONS = {int: "an integer", float: "a finite number", bool: "True or False", str: "a string"}


class Option(NamedTuple):
    """The declaration of one option."""

    name: str
    default: Any
    value_type: type  # of the value, or of each item if `repeated`
    choices: tuple[Any, ...]
    repeated: bool
    optional: bool
    help: str
    topic: str | None  # the page of `leveret help`; "" is the command's own help, None is no page
    minimum: float | None
    maximum: float | None
    greater_than: float | None

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def is_python_only(self) -> bool:
        """An option that no help page lists has no flag."""
        return self.topic is None


def option(
    default: Any,
    help: str,
    *,
    topic: str | None = "",
    minimum: float | None = None,
    maximum: float | None = None,
    greater_than: float | None = None,
) -> Any:
    """Declare a dataclass field as an option, in the manner of `dataclasses.field`.

    The field's type is bool, int, float, str or a Literal; a tuple of one of those; or one of those or None.
    `help` refers to other options in backticks, as messages do. `topic` selects the help page.
    """
    metadata = {
        "help": help,
        "topic": topic,
        "minimum": minimum,
        "maximum": maximum,
        "greater_than": greater_than,
    }
    return dataclasses.field(default=default, metadata=metadata)


def get_options(config: object) -> tuple[Option, ...]:
    """Return the options of a configuration class or instance, without its ordinary fields."""
    config_class: type = config if isinstance(config, type) else type(config)
    return _get_class_options(config_class)


@functools.cache
def _get_class_options(config_class: type) -> tuple[Option, ...]:
    fields = dataclasses.fields(config_class)
    return tuple(_parse_field(field) for field in fields if "help" in field.metadata)


def _parse_field(field: dataclasses.Field[Any]) -> Option:
    value_type: Any = field.type
    optional = typing.get_origin(value_type) is typing.Union
    if optional:
        value_type = typing.get_args(value_type)[0]
    repeated = typing.get_origin(value_type) is tuple
    if repeated:
        value_type = typing.get_args(value_type)[0]
    choices = typing.get_args(value_type) if typing.get_origin(value_type) is Literal else ()
    if choices:
        value_type = type(choices[0])
    return Option(field.name, field.default, value_type, choices, repeated, optional, **field.metadata)


def split_options(options: Mapping[str, Any], *config_classes: type) -> list[dict[str, Any]]:
    """Return, for each class, the `options` that it declares. Raise if no class declares one of them."""
    if not options:
        return [{} for _ in config_classes]
    names_by_class = [[declared.name for declared in get_options(cls)] for cls in config_classes]
    known_names = [name for names in names_by_class for name in names]
    if unknown_names := options.keys() - known_names:
        import difflib  # noqa: PLC0415 (start-up time)

        unknown_name = min(unknown_names)
        matches = difflib.get_close_matches(unknown_name, known_names, 1)
        suggestion = f"; did you mean {matches[0]}?" if matches else ""
        raise SettingsError(f"unknown option {unknown_name!r}{suggestion}")
    return [{name: options[name] for name in names if name in options} for names in names_by_class]


class ValidatedConfig:
    """Base class that validates each option against its declaration and converts it to a built-in type."""

    def __post_init__(self) -> None:
        for declared in get_options(self):
            value = getattr(self, declared.name)
            if value is declared.default or (value is None and declared.optional):
                continue
            if declared.repeated:
                items = value if isinstance(value, list | tuple) else [value]
                value = tuple(_validate_value(declared, item) for item in items)
            else:
                value = _validate_value(declared, value)
            object.__setattr__(self, declared.name, value)


def _validate_value(declared: Option, value: Any) -> Any:
    value_type = declared.value_type
    if value_type is str and declared.repeated and isinstance(value, numbers.Integral):
        value = str(value)  # as in ngram=2, or the number of a column or a class
    has_valid_type = isinstance(value, _ACCEPTED_TYPES.get(value_type, value_type))
    if declared.choices and value not in declared.choices:
        expected = "one of " + ", ".join(map(repr, declared.choices))
    elif not has_valid_type or (value_type is float and not math.isfinite(value)):
        expected = _TYPE_DESCRIPTIONS[value_type]
    elif declared.minimum is not None and value < declared.minimum:
        expected = f"at least {declared.minimum}"
    elif declared.maximum is not None and value > declared.maximum:
        expected = f"at most {declared.maximum}"
    elif declared.greater_than is not None and value <= declared.greater_than:
        expected = f"greater than {declared.greater_than}"
    else:
        return value if value_type is object else value_type(value)
    raise SettingsError(f"`{declared.name}` must be {expected}, got {value!r}")
