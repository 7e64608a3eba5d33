# cython: infer_types=True
"""Transposes features that were computed per column into the rows of a batch."""

from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.cpython.ref import PyObject
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import Range
from cython.cimports.libc.stdint import int64_t, uint32_t

from leveret.data.hashing import Hasher

if TYPE_CHECKING:
    from leveret.data.batch import Batch
else:
    from cython.cimports.leveret.data.batch import Batch

FeaturePointers = cython.struct(
    hashes=cython.pointer[cython.const[uint32_t]], values=cython.pointer[cython.const[cython.float]]
)
_ROWS_PER_TILE = cython.declare(cython.int, 32)


@cython.final
@cython.cclass
class ColumnNamespace:
    name = cython.declare(bytes, visibility="readonly")
    group = cython.declare(uint32_t, visibility="readonly")
    seed = cython.declare(uint32_t, visibility="readonly")

    def __init__(self, name: str, hasher: Hasher) -> None:
        self.name = name.encode(errors="surrogateescape")
        self.group, self.seed = hasher.get_namespace_group(self.name), hasher.get_namespace_seed(self.name)


@cython.final
@cython.cclass
class ColumnFeatures:
    """Features of one namespace. Row i has those from `starts[i]` to `starts[i + 1]`, or feature i without `starts`.

    `values` defaults to 1, and features with the value 0 are dropped. `names` holds one name per feature.
    """

    namespace: ColumnNamespace
    hashes: cython.const[uint32_t][::1]
    values: cython.const[cython.float][::1]
    starts: cython.const[int64_t][::1]
    names: object
    has_values: cython.bint
    is_ragged: cython.bint
    row_count: cython.Py_ssize_t
    name_range: Range  # of the namespace's name in the batch

    def __init__(
        self,
        namespace: ColumnNamespace,
        hashes: np.ndarray,
        values: np.ndarray | None = None,
        starts: np.ndarray | None = None,
        names: list[bytes] | None = None,
    ) -> None:
        self.namespace, self.hashes, self.values, self.starts = namespace, hashes, values, starts
        self.names, self.has_values, self.is_ragged = names, values is not None, starts is not None
        self.row_count = len(hashes) if starts is None else len(starts) - 1
        is_valid: cython.bint = namespace is not None and self.row_count >= 0
        is_valid &= values is None or len(values) == len(hashes)
        if is_valid and self.is_ragged:
            is_valid = self.starts[0] >= 0 and self.starts[self.row_count] <= len(hashes)
            for row in range(self.row_count):
                is_valid &= self.starts[row] <= self.starts[row + 1]
        if not is_valid:
            raise ValueError("hashes, values and starts have inconsistent lengths or offsets")


def assemble_batch(
    columns: list,
    line_numbers: cython.const[int64_t][::1],
    keep_names: bool = False,
    single_span: cython.bint = False,
) -> Batch:
    """Build an unlabeled batch. Items of `columns` that share a namespace must be adjacent.

    With `single_span`, all features of a row go into its first namespace.
    """
    batch: Batch = Batch(keep_names)
    buffer: Buffer = Buffer()
    count: cython.Py_ssize_t = len(columns)
    pointers = cython.cast(cython.pointer[cython.pointer[PyObject]], buffer.reserve(8 * count))
    feature_count: cython.Py_ssize_t = 0
    is_ragged: cython.bint = False
    for index in range(count):
        column: ColumnFeatures = cython.cast(ColumnFeatures, columns[index], typecheck=True)
        if column.row_count != len(line_numbers):
            raise ValueError("each column must have as many rows as line_numbers")
        if keep_names:
            batch.add_text(
                column.namespace.name, len(column.namespace.name), cython.address(column.name_range)
            )
        pointers[index] = cython.cast(cython.pointer[PyObject], column)
        feature_count += len(column.hashes)
        is_ragged |= column.is_ragged
    batch.reserve_features(feature_count)
    if single_span and count and not (keep_names or is_ragged):
        return _assemble_fixed_width(batch, columns, line_numbers)
    with cython.nogil:
        for row in range(line_numbers.shape[0]):
            batch.open_line(line_numbers[row])
            for index in range(count):
                _append_row_features(batch, cython.cast(ColumnFeatures, pointers[index]), row, single_span)
            batch.close_example()
    return batch


@cython.cfunc
def _assemble_fixed_width(batch: Batch, columns: list, line_numbers: cython.const[int64_t][::1]) -> Batch:
    """Build one span per row from columns with one feature per row. Tiling keeps the reads sequential."""
    count: cython.Py_ssize_t = len(columns)
    row_count: cython.Py_ssize_t = line_numbers.shape[0]
    hashes, values = batch.hashes, batch.values
    namespace: ColumnNamespace = cython.cast(ColumnFeatures, columns[0]).namespace
    sources: Buffer = Buffer()
    source = cython.cast(
        cython.pointer[FeaturePointers], sources.reserve(count * cython.sizeof(FeaturePointers))
    )
    index: cython.Py_ssize_t
    for index in range(count * (row_count > 0)):
        column: ColumnFeatures = columns[index]
        source[index].hashes = cython.address(column.hashes[0])
        source[index].values = cython.address(column.values[0]) if column.has_values else cython.NULL
    feature_end: cython.Py_ssize_t = 0
    start: cython.Py_ssize_t = 0
    with cython.nogil:
        while start < row_count:
            end: cython.Py_ssize_t = min(start + _ROWS_PER_TILE, row_count)
            for index in range(count):
                column_data = source[index]
                for row in range(start, end):
                    hashes[row * count + index] = column_data.hashes[row]
                    values[row * count + index] = column_data.values[row] if column_data.values else 1
            for row in range(start, end):
                batch.open_line(line_numbers[row])
                batch.open_span(namespace.group, namespace.seed, Range(0, 0))
                for position in range(row * count, (row + 1) * count):
                    value: cython.float = values[position]
                    hashes[feature_end], values[feature_end] = hashes[position], value
                    feature_end += value != 0
                batch.feature_count = feature_end
                batch.close_span()
                batch.close_example()
            start = end
    return batch


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _append_row_features(
    batch: Batch, column: ColumnFeatures, row: cython.Py_ssize_t, single_span: cython.bint
) -> cython.int:
    start: int64_t = column.starts[row] if column.is_ragged else row
    end: int64_t = column.starts[row + 1] if column.is_ragged else row + 1
    first: uint32_t = batch.feature_count
    feature_end: uint32_t = first
    for position in range(start, end):
        value: cython.float = column.values[position] if column.has_values else 1
        batch.hashes[feature_end], batch.values[feature_end] = column.hashes[position], value
        if batch.has_names and value:
            with cython.gil:
                name: bytes = column.names[position]
                batch.add_text(name, len(name), batch.names + feature_end)
        feature_end += value != 0
    if feature_end == first:
        return 0
    spans = batch.lines[row].spans
    if spans.end > spans.start and (
        single_span or batch.spans[spans.end - 1].group == column.namespace.group
    ):
        batch.feature_count = batch.spans[spans.end - 1].features.end = feature_end
    else:
        batch.open_span(column.namespace.group, column.namespace.seed, column.name_range)
        batch.feature_count = feature_end
        batch.close_span()
    return 0
