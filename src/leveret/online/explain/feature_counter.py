# cython: infer_types=True
"""Collects the names and value statistics of expanded features, and looks up their weights."""

import cython
import numpy as np
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import Line
from cython.cimports.leveret.data.vocabulary import Vocabulary
from cython.cimports.leveret.online.explain.integrated_gradients import IntegratedGradients
from cython.cimports.leveret.online.features.row import ALL_OUTPUTS, Row
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.task import Observer, TaskWorkspace
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.leveret.reporting.text_buffer import TextBuffer
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t
from cython.cimports.libc.string import memset

# `last_row_value` is the feature's total in the last row that had it; a word may occur there several times.
ValueSums = cython.struct(
    total=cython.double,
    squares=cython.double,
    last_row_value=cython.double,
    last_row=int64_t,
    row_count=int64_t,
    hash=int64_t,
)
_SUMS_DTYPE = np.dtype(
    [
        *[(name, "f8") for name in ("total", "squares", "last_row_value")],
        *[(name, "i8") for name in ("last_row", "row_count", "hash")],
    ]
)


@cython.final
@cython.cclass
class FeatureCounter(Observer):
    """Records the name and the `ValueSums` of each distinct feature except the intercept.

    Every feature that is counted is also added to `gradients`, if that is not None.
    """

    names = cython.declare(list, visibility="readonly")
    row_count = cython.declare(int64_t, visibility="readonly")
    gradients = cython.declare(IntegratedGradients, visibility="readonly")
    _feature_ids: Vocabulary
    _sums: Buffer
    _name_buffer: TextBuffer

    def __init__(self, gradients: IntegratedGradients | None = None) -> None:
        self.names, self._feature_ids, self._sums = [], Vocabulary(), Buffer()
        self.gradients, self._name_buffer = gradients, TextBuffer()
        self._sums.reserve(0)

    def get_sums(self) -> np.ndarray:
        """Return a view with the fields of `ValueSums`, in the order of `names`."""
        return np.frombuffer(self._sums.array, _SUMS_DTYPE, len(self.names))

    @cython.cfunc
    @cython.with_gil
    @cython.exceptval(-1, check=False)
    def observe_row(
        self, workspace: TaskWorkspace, batch: Batch, line: cython.pointer[Line], output: cython.Py_ssize_t
    ) -> cython.int:
        row = cython.address(workspace.expander.row)
        count: cython.Py_ssize_t = row.feature_count
        start: cython.Py_ssize_t = 0
        if self.gradients is not None:
            start = self.gradients.compute_row_gradients(workspace.scratch, row)
        capacity: cython.Py_ssize_t = (len(self.names) + count - start) * cython.sizeof(ValueSums)
        all_sums = cython.cast(cython.pointer[ValueSums], self._sums.reserve(capacity))
        self.row_count += 1
        for index in range(start, count):
            if index == row.intercept_index >= 0:
                continue
            feature_hash: uint32_t = row.hashes[index]
            feature_id = self._feature_ids.add(
                cython.cast(cython.pointer[uint8_t], cython.address(feature_hash)), 4
            )
            sums = all_sums + feature_id
            if feature_id == len(self.names):
                workspace.expander.names.format_name(count - index, self._name_buffer)
                self.names.append(self._name_buffer.take())
                sums[0] = ValueSums(0, 0, 0, 0, 0, feature_hash)
            if sums.last_row != self.row_count:
                sums.last_row, sums.last_row_value = self.row_count, 0
                sums.row_count += 1
            value: cython.double = row.values[index]
            square_increase = value * (2 * sums.last_row_value + value)
            sums.total += value
            sums.squares += square_increase
            sums.last_row_value += value
            if self.gradients is not None:
                self.gradients.add_feature(index, feature_id, value, square_increase)
        return 0


def compute_effective_weights(scorer: Scorer, hashes: cython.const[uint32_t][::1]) -> np.ndarray:
    """Return a linear scorer's weights, of shape (features, outputs), by scoring each feature alone."""
    scratch: Scratch = scorer.create_scratch()
    result = np.empty((len(hashes), scorer.output_count), np.float32)
    weights: cython.float[:, ::1] = result
    value: cython.float = 1
    row_hashes = cython.declare(uint32_t[8])  # a scorer reads whole SIMD vectors
    row = cython.declare(Row)
    memset(cython.address(row), 0, cython.sizeof(Row))
    row.hashes, row.values, row.feature_count, row.intercept_index = row_hashes, cython.address(value), 1, -1
    with cython.nogil:
        for index in range(hashes.shape[0]):
            row_hashes[0] = hashes[index]
            scorer.load_row(scratch, cython.address(row), False)
            scorer.compute_scores(scratch, ALL_OUTPUTS)
            for output in range(scorer.output_count):
                weights[index, output] = scratch.scores[output]
    return result
