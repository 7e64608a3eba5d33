# cython: infer_types=True
"""Encodes selected rows of a CSR matrix as a batch in one pass, validating its index arrays."""

from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython.cimports.leveret.data.records import Range, Text
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.libc.math import INFINITY, fabsf
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t
from cython.cimports.libc.stdio import snprintf

from leveret.errors import DataError

if TYPE_CHECKING:
    from leveret.data.batch import Batch
else:
    from cython.cimports.leveret.data.batch import Batch

ArrayView = cython.struct(start=Text, item_bytes=cython.Py_ssize_t, is_float=cython.bint)

MATRIX_SOURCE = "the matrix"
_PREFETCH_ROWS = cython.declare(cython.int, 2)
_PREFETCH_CACHE_LINES = cython.declare(cython.int, 6)  # from the start of each row
_INDEX_TYPES = (np.dtype(np.int64), np.dtype(np.int32))
_VALUE_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64))


@cython.final
@cython.cclass
class CSREncoder:
    """Column j gets the hash `j * factor + offset`. Zeros and NaN are dropped. Thread-safe."""

    _indptr: object
    _arrays: tuple  # keeps the memory of `_indices` and `_data` alive
    _indices: ArrayView
    _data: ArrayView
    _stored_count: int64_t
    _column_count: int64_t
    _factor: uint32_t
    _offset: uint32_t

    def __init__(self, matrix: Any, factor: uint32_t, offset: uint32_t) -> None:
        indices, data = (
            _as_supported_dtype(matrix.indices, _INDEX_TYPES),
            _as_supported_dtype(matrix.data, _VALUE_TYPES),
        )
        self._indptr, self._arrays, self._stored_count = (
            matrix.indptr,
            (indices, data),
            min(len(indices), len(data)),
        )
        self._indices, self._data = _create_view(indices), _create_view(data)
        self._factor, self._offset, self._column_count = factor, offset, matrix.shape[1]
        if len(self._indptr) != matrix.shape[0] + 1:
            raise _create_malformed_error()

    def encode_rows(self, rows: np.ndarray, group: uint32_t, seed: uint32_t, keep_names: bool) -> Batch:
        """Return an unlabeled batch of the rows at the indices `rows`."""
        line_numbers: int64_t[::1] = rows + 1
        starts: int64_t[::1] = self._indptr[rows].astype(np.int64)
        ends: int64_t[::1] = self._indptr[line_numbers].astype(np.int64)
        total: int64_t = 0
        for index in range(starts.shape[0]):
            if not 0 <= starts[index] <= ends[index] <= self._stored_count:
                raise _create_malformed_error()
            total += ends[index] - starts[index]
        batch: Batch = Batch(keep_names)
        batch.reserve_features(total)
        with cython.nogil:
            for index in range(starts.shape[0]):
                if index + _PREFETCH_ROWS < starts.shape[0]:
                    _prefetch_row(self._indices, starts[index + _PREFETCH_ROWS])
                    _prefetch_row(self._data, starts[index + _PREFETCH_ROWS])
                batch.open_line(line_numbers[index])
                batch.open_span(group, seed, Range(0, 0))
                self._add_row(batch, starts[index], ends[index] - starts[index], line_numbers[index])
                batch.close_span()
                batch.close_example()
        return batch

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _add_row(self, batch: Batch, first: int64_t, count: int64_t, line_number: int64_t) -> cython.int:
        columns = batch.hashes + batch.feature_count
        values = batch.values + batch.feature_count
        if not _copy_columns(self._indices, first, count, self._column_count, columns):
            raise _create_malformed_error()
        if not _copy_values(self._data, first, count, values):
            count = _drop_zeros_and_nans(columns, values, count, line_number)
        name = cython.declare(cython.char[16])
        for index in range(count * batch.has_names):
            length = snprintf(name, 16, b"%u", columns[index])
            batch.add_text(cython.cast(Text, name), length, batch.names + batch.feature_count + index)
        factor = self._factor
        offset = self._offset
        for index in range(count):
            columns[index] = columns[index] * factor + offset
        batch.feature_count += count
        return 0


def create_overflow_error(value: float, row: int) -> DataError:
    return DataError(
        f"the value {value} is infinite or too large for float32; fix or remove it", MATRIX_SOURCE, row
    )


def _create_malformed_error() -> DataError:
    return DataError("the sparse matrix is malformed: its indices do not fit its shape and its values")


def _as_supported_dtype(array: np.ndarray, dtypes: tuple) -> np.ndarray:
    return np.ascontiguousarray(array, array.dtype if array.dtype in dtypes else dtypes[0])


@cython.cfunc
def _create_view(array: object) -> ArrayView:
    content: cython.const[cython.uchar][::1] = array.view(np.uint8)
    start: Text = cython.address(content[0]) if len(content) else cython.NULL
    return ArrayView(start, array.itemsize, array.dtype.kind == "f")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _prefetch_row(array: ArrayView, first: int64_t) -> cython.void:
    for line in range(_PREFETCH_CACHE_LINES):
        prefetch(array.start + first * array.item_bytes + 64 * line)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _copy_columns(
    array: ArrayView, first: int64_t, count: int64_t, column_count: int64_t, columns: cython.pointer[uint32_t]
) -> cython.bint:
    """Return whether all column indices are in bounds."""
    out_of_bounds: int32_t = 0
    if array.item_bytes == 4:
        indices32 = cython.cast(cython.pointer[int32_t], array.start) + first
        last: int32_t = min(column_count - 1, 0x7FFFFFFF)
        for index in range(count):
            columns[index] = indices32[index]
            out_of_bounds |= (indices32[index] < 0) | (indices32[index] > last)
    else:
        indices64 = cython.cast(cython.pointer[int64_t], array.start) + first
        for index in range(count):
            columns[index] = indices64[index]
            out_of_bounds |= (indices64[index] < 0) | (indices64[index] >= column_count)
    return not out_of_bounds


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _copy_values(array: ArrayView, first: int64_t, count: int64_t, values: cython.p_float) -> cython.bint:
    """Return whether all values are finite and nonzero."""
    if not array.is_float:
        for index in range(count):
            values[index] = cython.cast(cython.pointer[int64_t], array.start)[first + index]
    elif array.item_bytes == 4:
        for index in range(count):
            values[index] = cython.cast(cython.p_float, array.start)[first + index]
    else:
        for index in range(count):
            values[index] = cython.cast(cython.p_double, array.start)[first + index]
    regular_count: int32_t = 0
    infinity: cython.float = INFINITY
    for index in range(count):
        regular_count += (values[index] != 0) & (fabsf(values[index]) < infinity)
    return regular_count == count


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _drop_zeros_and_nans(
    columns: cython.pointer[uint32_t], values: cython.p_float, count: int64_t, line_number: int64_t
) -> int64_t:
    kept_count: int64_t = 0
    for index in range(count):
        size = fabsf(values[index])
        if size == INFINITY:
            with cython.gil:
                raise create_overflow_error(values[index], line_number)
        columns[kept_count] = columns[index]
        values[kept_count] = values[index]
        kept_count += size > 0
    return kept_count
