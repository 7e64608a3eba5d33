# cython: infer_types=True
"""Maps class names to output indices. Numeric names match by value, so "1.0" and "1" are the same class."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import SKIPPED, LabelEntry
from cython.cimports.leveret.online.tasks.results import UNKNOWN_CLASS
from cython.cimports.libc.math import isnan

from leveret.errors import SettingsError
from leveret.online.settings import MAX_CLASSES

_NO_CLASS = cython.declare(cython.int, -1)
_INTEGER_TABLE_SIZE = cython.declare(cython.int, 1024)  # the classes -1 to 1022 need no dictionary lookup


def parse_class_name(name: str) -> int | float | str:
    """Return the number that `name` represents, or `name` itself."""
    ends_like_a_number = name[len(name) - 1 :].isdigit() or name.endswith(".")
    if not (name.isascii() and ends_like_a_number) or "_" in name:
        return name
    try:
        return int(name)
    except ValueError:
        pass
    try:
        number = float(name)
    except ValueError:
        return name
    return int(number) if number.is_integer() else number if np.isfinite(number) else name


def sort_class_names(names: Iterable[str]) -> tuple[str, ...]:
    """Sort numeric names by value, followed by the other names."""
    return tuple(
        sorted(names, key=lambda name: (isinstance(parse_class_name(name), str), parse_class_name(name)))
    )


@cython.final
@cython.cclass
class ClassNames:
    """If `is_open`, a new class is added when it first occurs in training. The first `active_count` have outputs."""

    if TYPE_CHECKING:
        names: list[str]
        encoded: list[bytes]
        values: list[int | float | str]
        is_open: bool
        active_count: int

    def __init__(self, names: Iterable[str], is_open: bool = False) -> None:
        self.names, self.encoded, self.values = [], [], []
        self.is_open = is_open
        self._outputs = {}
        for index in range(_INTEGER_TABLE_SIZE):
            self._by_integer[index] = _NO_CLASS
        for name in names:
            self.add_class(name)
        self.active_count = len(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def add_class(self, name: str) -> None:
        if parse_class_name(name) in self._outputs:
            raise SettingsError(f"the class {name!r} is listed twice in `classes`")
        self.add_alias(name, len(self.names))
        self.names.append(name)
        self.encoded.append(name.encode(errors="surrogateescape"))
        self.values.append(parse_class_name(name))

    def add_alias(self, name: str, output: int) -> None:
        value = parse_class_name(name)
        self._outputs[value] = output
        if isinstance(value, int) and 0 <= value + 1 < _INTEGER_TABLE_SIZE:
            self._by_integer[value + 1] = output

    def find(self, name: str) -> int | None:
        """Return the output index of `name`, or None."""
        return self._outputs.get(parse_class_name(name))

    def encode_labels(self, batch: Batch, update_weights: cython.bint) -> cython.int:
        """Set the output index of each label entry."""
        for index in range(batch.line_count):
            line = batch.lines + index
            for entry_index in range(line.entries.start, line.entries.end if line.kind != SKIPPED else 0):
                entry = batch.entries + entry_index
                entry.output = self._encode_entry(batch, entry, update_weights)
                if entry.output >= self.active_count and not update_weights:
                    entry.output = UNKNOWN_CLASS
                elif entry.output == _NO_CLASS:
                    batch.reject_line(
                        index, self._format_class_error(batch.get_text(entry.name).decode(errors="replace"))
                    )
        return 0

    def _encode_entry(
        self, batch: Batch, entry: cython.pointer[LabelEntry], update_weights: cython.bint
    ) -> cython.int:
        if not isnan(entry.number) and 0 <= entry.number + 1 < _INTEGER_TABLE_SIZE:
            table_index = cython.cast(cython.int, entry.number + 1)
            if table_index == entry.number + 1 and self._by_integer[table_index] != _NO_CLASS:
                return self._by_integer[table_index]
        name = batch.get_text(entry.name).decode("utf-8", "surrogateescape")
        output = self._outputs.get(name)
        if output is None:
            output = self.find(name)
        if output is not None:
            return output
        if self.is_open and not update_weights:
            return UNKNOWN_CLASS
        if not self.is_open or len(self.names) == MAX_CLASSES:
            return _NO_CLASS
        self.add_class(name)
        return len(self.names) - 1

    def _format_class_error(self, name: str) -> str:
        if self.is_open:
            return f"the labels have more than {MAX_CLASSES:,} classes; for numeric labels, set `task='regression'`"
        listed_names = (
            self.names if len(self.names) <= 6 else [*self.names[:2], "...", self.names[len(self.names) - 1]]
        )
        return (
            f"the label {name!r} is not one of the classes {', '.join(listed_names)}; "
            "fix the label, or list every class in `classes`"
        )
