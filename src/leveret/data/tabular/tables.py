"""`TableChunk`, table detection, column lookup and conversion of Python data to Arrow.

Commands import this module at start-up, so it imports Arrow only when it builds a table.
"""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from leveret.errors import DataError

if TYPE_CHECKING:
    import pyarrow as pa

IN_MEMORY_SOURCE = "the table"
_FORMAT_BY_SUFFIX = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_MAX_NAMES_SHOWN = 12


@dataclass
class TableChunk:
    """Rows of a table, with their location in the input. All CSV and TSV columns are strings."""

    records: pa.RecordBatch
    line_numbers: np.ndarray  # the line where each row starts or, outside text files, its 1-based number
    source: str = IN_MEMORY_SOURCE
    bytes_read: int = 0
    has_decimal_commas: bool = False
    may_omit_columns: bool = False  # JSON objects omit the keys of missing values
    skip_bad_rows: bool = False
    bad_rows: dict[int, str] = field(default_factory=dict)  # error message by row index

    def __len__(self) -> int:
        return len(self.line_numbers)

    @cached_property
    def column_names(self) -> list[str]:
        return list(self.records.schema.names)

    def add_column(self, name: str, values: pa.Array) -> None:
        self.column_names = [*self.column_names, name]
        self.records = self.records.append_column(name, values)

    def get_column(self, name: str) -> pa.Array:
        index = self.column_names.index(resolve_column(name, self.column_names, self.source))
        return self.records.column(index)

    def reject_row(self, index: int, message: str) -> None:
        """Raise `DataError` for the row at `index` or, with `skip_bad_rows`, record it."""
        if not self.skip_bad_rows:
            raise DataError(message, self.source, int(self.line_numbers[index]))
        self.bad_rows.setdefault(int(index), message)

    def validate(self, *, skip_bad_rows: bool) -> Self:
        """Set `skip_bad_rows` and, if it is false, raise the first error that the parser recorded."""
        self.skip_bad_rows = skip_bad_rows
        for index, message in sorted(self.bad_rows.items()):
            self.reject_row(index, message)
        return self

    def slice(self, start: int, count: int) -> TableChunk:
        return copy.replace(
            self,
            records=self.records.slice(start, count),
            line_numbers=self.line_numbers[start : start + count],
            bad_rows={
                index - start: message
                for index, message in self.bad_rows.items()
                if start <= index < start + count
            },
        )


def get_table_format(path: str | os.PathLike[str], format: str = "auto") -> str | None:
    """Return the table format named by `format` or by the suffix of `path`, or None for other formats."""
    if format != "auto":
        return format if format in _FORMAT_BY_SUFFIX.values() else None
    name = Path(os.fspath(path).lower())
    suffix = Path(name.stem).suffix if name.suffix in _COMPRESSION_SUFFIXES else name.suffix
    return _FORMAT_BY_SUFFIX.get(suffix)


def is_table(data: object, format: str = "auto") -> bool:
    """Return whether `data` is the path of a table file, or a pandas, Polars or Arrow table."""
    if isinstance(data, str | os.PathLike):
        return get_table_format(data, format) is not None
    # A Series exports an Arrow stream too, but has one dimension. Some tables have no shape.
    return hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", (0, 0))) == 2


def find_column(name: str, names: Sequence[str]) -> str | None:
    """Return the exact match for `name` or else the only one that ignores case and outer whitespace."""
    if name in names:
        return name
    matches = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    return matches[0] if len(matches) == 1 else None


def resolve_column(name: str, names: Sequence[str], source: str) -> str:
    """Like `find_column`, but raise `DataError` if there is no match."""
    match = find_column(name, names)
    if match is None:
        raise DataError(f"there is no column {name!r}; the columns are {format_names(names)}", source)
    return match


def format_names(names: Sequence[str]) -> str:
    """Format a list of names for a message, truncating long names and long lists."""
    text = ", ".join(f"{name!r:.40}" for name in names[:_MAX_NAMES_SHOWN])
    if len(names) > _MAX_NAMES_SHOWN:
        text += f" and {len(names) - _MAX_NAMES_SHOWN:,} more"
    return text


def check_unique_names(names: Sequence[str], source: str) -> None:
    if len(set(names)) < len(names):
        duplicate = next(name for name in names if names.count(name) > 1)
        raise DataError(f"two columns are named {duplicate!r}; column names must be unique", source)


def flatten_structs(table: pa.Table) -> pa.Table:
    """Replace each struct column by one column `outer.inner` per field, recursively."""
    while any(str(data_type).startswith("struct") for data_type in table.schema.types):
        table = table.flatten()
    return table


def table_from_columns(columns: Mapping[str, Any]) -> pa.Table:
    """Build an Arrow table from Python or NumPy columns. A column of mixed types becomes strings."""
    import pyarrow as pa  # noqa: PLC0415 (start-up time)

    def convert_column(values: Any) -> pa.Array:
        try:
            return pa.array(values, from_pandas=True)
        except pa.ArrowException, OverflowError:
            return pa.array([None if text in ("None", "<NA>", "nan") else text for text in map(str, values)])

    return pa.table({str(name): convert_column(values) for name, values in columns.items()})


def table_from_dicts(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    names = dict.fromkeys(name for row in rows for name in row)
    return table_from_columns({name: [row.get(name) for row in rows] for name in names})
