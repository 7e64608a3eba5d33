# cython: infer_types=True
"""Converts batches with feature names to sparse rows with exact (unhashed) column ids.

A column is named `feature` or `namespace^feature`. Columns are numbered in order of first appearance.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import cython
import numpy as np
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import SKIPPED, NamespaceSpan
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.string import memcpy

if TYPE_CHECKING:
    from leveret.data.batch import Batch
    from leveret.data.vocabulary import Vocabulary
else:
    from cython.cimports.leveret.data.batch import Batch
    from cython.cimports.leveret.data.vocabulary import Vocabulary

_MAX_INDEX_DIGITS = cython.declare(cython.int, 12)


class CSRBatch(NamedTuple):
    """One batch in CSR form, one row per example. A row may list a column more than once."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    # The first line of each example, typed as `batch.DTYPES["lines"]`. A skipped row has no values.
    lines: np.ndarray


class NamedMatrix(NamedTuple):
    matrix: Any  # a float32 `scipy.sparse.csr_array` in canonical form
    labels: np.ndarray  # NaN where an example has none
    importances: np.ndarray
    skipped: np.ndarray  # True for a bad row, which is empty
    vocabulary: Vocabulary  # the column names


def build_named_matrix(batches: Iterable[Batch], vocabulary: Vocabulary | None = None) -> NamedMatrix:
    """Stack batches parsed with `keep_names=True`. If `vocabulary` is given, it fixes the columns."""
    from scipy import sparse  # noqa: PLC0415 (start-up time)

    grow = vocabulary is None
    if vocabulary is None:
        vocabulary = Vocabulary()
    csr_batches = [to_csr_batch(batch, vocabulary, grow) for batch in batches] or [
        to_csr_batch(Batch(True), vocabulary)
    ]
    starts = np.cumsum(np.concatenate([[0], *[np.diff(csr_batch.starts) for csr_batch in csr_batches]]))
    columns = np.concatenate([csr_batch.columns for csr_batch in csr_batches])
    if len(columns) < 2**31:
        starts = starts.astype(np.int32)
    values = np.concatenate([csr_batch.values for csr_batch in csr_batches])
    lines = np.concatenate([csr_batch.lines for csr_batch in csr_batches])
    matrix = sparse.csr_array((values, columns, starts), shape=(len(lines), len(vocabulary)))
    matrix.sum_duplicates()
    labels, importances = lines["label"].copy(), lines["importance"].copy()
    return NamedMatrix(matrix, labels, importances, lines["kind"] == SKIPPED, vocabulary)


def to_csr_batch(
    batch: Batch, vocabulary: Vocabulary, grow: bool = True, namespaces: bool = True
) -> CSRBatch:
    """Convert one batch. With `namespaces=False`, features of the same name share a column."""
    if batch.feature_count and not batch.has_names:
        raise ValueError("a named matrix requires batches parsed with keep_names=True")
    arrays = batch.get_arrays()
    starts = np.zeros(batch.example_count + 1, np.int64)
    start_view: int64_t[::1] = starts
    builder: _CSRBuilder = _CSRBuilder(batch, vocabulary, grow, namespaces)
    with cython.nogil:
        for example in range(batch.example_count):
            for line in range(batch.examples[example].start, batch.examples[example].end):
                if batch.lines[line].kind != SKIPPED:
                    for span in range(batch.lines[line].spans.start, batch.lines[line].spans.end):
                        builder.add_span(batch.spans + span)
            start_view[example + 1] = builder.size
    columns = np.frombuffer(builder.columns.array, np.int32, builder.size)
    values = np.frombuffer(builder.values.array, np.float32, builder.size)
    return CSRBatch(starts, columns, values, arrays["lines"][arrays["examples"]["start"]])


@cython.final
@cython.cclass
class _CSRBuilder:
    batch: Batch
    vocabulary: Vocabulary
    grow: cython.bint
    namespaces: cython.bint
    name: Buffer
    columns: Buffer
    values: Buffer
    size: cython.Py_ssize_t

    def __init__(self, batch: Batch, vocabulary: Vocabulary, grow: bool, namespaces: bool) -> None:
        self.batch, self.vocabulary, self.grow, self.namespaces = batch, vocabulary, grow, namespaces
        self.name, self.columns, self.values = Buffer(), Buffer(), Buffer()
        self.name.reserve(2 * cython.cast(cython.Py_ssize_t, batch.text_size) + _MAX_INDEX_DIGITS + 1)
        self.columns.reserve(4 * cython.cast(cython.Py_ssize_t, batch.feature_count))
        self.values.reserve(4 * cython.cast(cython.Py_ssize_t, batch.feature_count))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def add_span(self, span: cython.pointer[NamespaceSpan]) -> cython.int:
        byte_count = 4 * (self.size + span.features.end - span.features.start)
        columns = cython.cast(cython.pointer[int32_t], self.columns.reserve(byte_count))
        values = cython.cast(cython.p_float, self.values.reserve(byte_count))
        qualified_name = cython.cast(cython.p_uchar, self.name.data)
        prefix_length: uint32_t = (span.name.end - span.name.start) * self.namespaces
        if prefix_length:
            memcpy(qualified_name, self.batch.text + span.name.start, prefix_length)
            qualified_name[prefix_length] = ord("^")
            prefix_length += 1
        for feature in range(span.features.start, span.features.end):
            name = self.batch.text + self.batch.names[feature].start
            length: cython.Py_ssize_t = self.batch.names[feature].end - self.batch.names[feature].start
            if length == 0:  # an anonymous feature is named by its index
                feature_index: uint32_t = self.batch.hashes[feature] - span.seed
                name, length = (
                    qualified_name,
                    snprintf(self.name.data + prefix_length, _MAX_INDEX_DIGITS, b"%u", feature_index),
                )
            elif prefix_length:
                memcpy(qualified_name + prefix_length, name, length)
                name = qualified_name
            length += prefix_length
            column = self.vocabulary.add(name, length) if self.grow else self.vocabulary.find(name, length)
            columns[self.size], values[self.size] = column, self.batch.values[feature]
            self.size += column >= 0
        return 0
