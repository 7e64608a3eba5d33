"""Converts Arrow columns of any type to numbers, timestamps or strings, so that all formats agree.

Data moves between Arrow and NumPy as raw buffers, because Arrow's own conversions import pandas.
"""

import datetime

import numpy as np
import pyarrow as pa

from leveret.data.tabular.scaling import FLOAT32_MAX
from leveret.data.tabular.string_column import StringColumn
from leveret.data.tabular.tables import TableChunk
from leveret.errors import DataError

_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_numeric_column(rows: TableChunk, name: str, remedy: str = "fix the value") -> np.ndarray:
    """Return the column as float64, with NaN for missing values. Reject rows with other non-finite values."""
    column = rows.get_column(name)
    numbers = to_numbers(column, has_decimal_commas=rows.has_decimal_commas)
    reject_infinite(rows, column, numbers, f"in the column {name!r} is not a finite number; {remedy}")
    return numbers


def reject_infinite(rows: TableChunk, column: pa.Array, numbers: np.ndarray, message: str) -> None:
    """Reject the rows whose `numbers` overflow float32, and set those to NaN. `message` follows the cell."""
    for index in np.flatnonzero(np.abs(numbers) > FLOAT32_MAX).tolist():
        rows.reject_row(index, f"{column[index].as_py()!r:.40} {message}")
        numbers[index] = np.nan


def to_numbers(column: pa.Array, *, has_decimal_commas: bool = False) -> np.ndarray:
    """Return float64 values: NaN for a missing value, infinity for a cell that is not a number."""
    data_type = column.type
    if pa.types.is_floating(data_type):
        return _read_fixed_width(column, f"f{data_type.byte_width}")
    if pa.types.is_signed_integer(data_type):
        return _read_fixed_width(column, f"i{data_type.byte_width}")
    if pa.types.is_unsigned_integer(data_type):
        return _read_fixed_width(column, f"u{data_type.byte_width}")
    if pa.types.is_boolean(data_type):
        return to_numbers(column.cast(pa.int8()))
    if pa.types.is_duration(data_type):
        return _read_seconds(column)
    return to_string_column(column).parse_numbers(has_decimal_commas)


def to_timestamps(column: pa.Array, date_format: str | None = None) -> np.ndarray:
    """Return Unix time in seconds: NaN for a missing value, infinity for a cell that is not a date."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        return _read_seconds(column)
    strings = to_strings(column)
    if not date_format:
        for time_zone in (None, "UTC"):
            try:
                return to_timestamps(strings.cast(pa.timestamp("us", time_zone)))
            except pa.ArrowInvalid:
                continue
    # Parse each distinct string once.
    encoded = strings.dictionary_encode(null_encoding="encode")
    is_missing = np.isnan(to_numbers(encoded.dictionary))
    seconds = np.array([_parse_timestamp(text or "", date_format) for text in encoded.dictionary.to_pylist()])
    return np.where(is_missing, np.nan, seconds)[to_numbers(encoded.indices).astype(np.intp)]


def to_strings(column: pa.Array) -> pa.StringArray:
    """Format integral floats without a decimal point, and join the items of lists with spaces."""
    data_type = column.type
    if data_type == pa.string():
        return column
    if pa.types.is_dictionary(data_type):
        return to_strings(column.dictionary).take(column.indices)
    if pa.types.is_floating(data_type):
        numbers = to_numbers(column)
        is_valid = ~np.isnan(numbers)
        if np.all((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**63), where=is_valid):
            column = to_arrow_array(np.where(is_valid, numbers, 0).astype(np.int64), is_valid)
    try:
        if is_list_type(data_type):
            from pyarrow import compute  # noqa: PLC0415 (start-up time)

            return compute.binary_join(column.cast(pa.list_(pa.string())), " ")
        return column.cast(pa.string())
    except pa.ArrowException as error:
        raise DataError(f"has the unsupported type {data_type} ({error}); exclude it with `ignore`") from None


def to_string_column(column: pa.Array) -> StringColumn:
    strings = to_strings(column)
    return StringColumn(*get_string_buffers(strings), _get_validity(strings))


def to_arrow_array(numbers: np.ndarray, is_valid: np.ndarray | None = None) -> pa.Array:
    validity = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def is_numeric_type(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type))


def is_list_type(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_list(data_type) or pa.types.is_large_list(data_type))


def get_string_buffers(strings: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    """Return views of the offsets and the bytes of `strings`."""
    _, offset_buffer, content_buffer = strings.buffers()
    content = np.frombuffer(content_buffer or b"", np.uint8)
    if not len(strings):
        return np.zeros(1, np.int32), content
    return np.frombuffer(offset_buffer, np.int32, len(strings) + 1, 4 * strings.offset), content


def strings_from_buffers(offsets: np.ndarray, content: np.ndarray) -> pa.StringArray:
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(content))


def combine_chunks(column: pa.ChunkedArray) -> pa.Array:
    """Like Arrow's method of this name, but without a copy for a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _parse_timestamp(text: str, date_format: str | None) -> float:
    try:
        if date_format:
            parsed = datetime.datetime.strptime(text.strip(), date_format)
        else:
            parsed = datetime.datetime.fromisoformat(text.strip().replace("/", "-"))
    except ValueError:
        return np.inf
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=datetime.UTC)).timestamp()


def _read_seconds(column: pa.Array) -> np.ndarray:
    """Convert a column of timestamps or durations."""
    seconds: np.ndarray = _read_fixed_width(column, "i8") / _TICKS_PER_SECOND[column.type.unit]
    return seconds


def _read_fixed_width(column: pa.Array, dtype: str) -> np.ndarray:
    stored = np.frombuffer(column.buffers()[1] or b"", dtype, column.offset + len(column))
    numbers = stored[column.offset :].astype(np.float64)
    if (is_valid := _get_validity(column)) is not None:
        numbers[is_valid == 0] = np.nan
    return numbers


def _get_validity(column: pa.Array) -> np.ndarray | None:
    """Return one byte per cell, 0 for null, or None if there are no nulls."""
    if not column.null_count:
        return None
    byte_offset, bit_offset = divmod(column.offset, 8)
    bitmap = np.frombuffer(column.buffers()[0], np.uint8)[byte_offset:]
    return np.unpackbits(bitmap, count=bit_offset + len(column), bitorder="little")[bit_offset:]
