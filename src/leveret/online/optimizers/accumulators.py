# cython: infer_types=True
"""Optimizers that accumulate statistics and leave the weights unchanged, for batch solvers such as L-BFGS."""

import cython
import numpy as np
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.leveret.online.features.row import INTERCEPT_HASH
from cython.cimports.leveret.online.losses import Loss
from cython.cimports.leveret.online.optimizers.optimizer import Optimizer
from cython.cimports.leveret.online.weights.scratch import Scratch, compute_weighted_gradients
from cython.cimports.leveret.online.weights.table import WeightTable
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memcpy, memset

from leveret.online.config import ModelConfig, OptimizerConfig
from leveret.online.weights.shape import TableShape

FloatPointer = cython.typedef(cython.restrict[cython.p_float])
Indices = cython.typedef(cython.const[uint32_t][::1])
_MAX_RECORDED_FEATURES = cython.declare(cython.int, 2**24)  # per batch
_PREFETCH_DISTANCE = cython.declare(cython.int, 48)


@cython.final
@cython.cclass
class FeatureStatsAccumulator(Optimizer):
    """Finds the used slots. The first lane of each holds Σx², the nonzero count and a column number.

    Columns are numbered from 1 in order of first occurrence. While `records_rows` is set, it also records the rows
    as a CSR matrix over those columns.
    """

    records_rows: bool = cython.declare(cython.bint, visibility="public")
    column_count: uint32_t
    row_count: cython.Py_ssize_t
    feature_count: cython.Py_ssize_t
    row_ends: Buffer
    columns: Buffer
    values: Buffer
    initial_scores: Buffer

    def __init__(self, shape: TableShape, config: OptimizerConfig) -> None:
        super().__init__(WeightTable(shape._replace(is_sparse=shape.is_sparse or shape.bits > 20), 4, 4))
        self.row_ends, self.columns, self.values, self.initial_scores = Buffer(), Buffer(), Buffer(), Buffer()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def prepare_update(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        lane_count = scratch.lane_count
        start = self.feature_count
        columns = (
            cython.cast(cython.pointer[uint32_t], self.columns.reserve(4 * (start + scratch.feature_count)))
            + start
        )
        for feature in range(scratch.feature_count):
            row = scratch.weights[feature]
            row[lane_count] += scratch.values[feature] * scratch.values[feature]
            row[2 * lane_count] += scratch.values[feature] != 0
            column = cython.cast(cython.pointer[uint32_t], row + 3 * lane_count)
            if not column[0]:
                self.column_count += 1
                column[0] = self.column_count
            columns[feature] = column[0]
        if self.records_rows:
            self.feature_count += scratch.feature_count
            self.row_count += 1
            memcpy(
                cython.cast(cython.p_float, self.values.reserve(4 * self.feature_count)) + start,
                scratch.values,
                4 * scratch.feature_count,
            )
            row_ends = cython.cast(cython.pointer[uint32_t], self.row_ends.reserve(4 * self.row_count))
            row_ends[self.row_count - 1] = self.feature_count
            initial_scores = cython.cast(cython.p_float, self.initial_scores.reserve(4 * self.row_count))
            initial_scores[self.row_count - 1] = scratch.initial_score
            self.records_rows = self.feature_count < _MAX_RECORDED_FEATURES
        return 0

    def take_rows(self) -> tuple[np.ndarray, ...]:
        """Return and clear the recorded rows: their end offsets, columns, values and initial scores."""
        row_count, feature_count = self.row_count, self.feature_count
        self.row_count = self.feature_count = 0
        return (
            _copy_buffer(self.row_ends, row_count, np.uint32),
            _copy_buffer(self.columns, feature_count, np.uint32),
            _copy_buffer(self.values, feature_count, np.float32),
            _copy_buffer(self.initial_scores, row_count, np.float32),
        )


def _copy_buffer(buffer: Buffer, count: int, dtype: type) -> np.ndarray:
    return np.frombuffer(buffer.array if count else b"", dtype, count).copy()


@cython.final
@cython.cclass
class GradientAccumulator(Optimizer):
    """Sums the gradient in the second state array, and the corresponding loss in `loss_sum`.

    Where a score is clipped, the loss is extended linearly. The softmax loss equals the logistic loss of the true
    class's margin.

    Matrices of weights and gradients have one row per slot, and a last row for the table's own intercept.
    """

    loss_sum: float = cython.declare(cython.double, visibility="public")
    is_softmax: cython.bint
    loss_factor: cython.double

    def __init__(self, shape: TableShape, optimizer_config: OptimizerConfig, config: ModelConfig) -> None:
        super().__init__(WeightTable(shape._replace(init_center=0.0, init_scale=0.0), 2, 2))
        self.is_softmax = config.task.reduction == "softmax"
        self.loss_factor = 0.5 if config.scorer.loss == "poisson" else 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def update(
        self, scratch: Scratch, loss: Loss, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        compute_weighted_gradients(scratch, first, end)
        for lane in range(first, end):
            if scratch.steps[lane] and (scratch.targets[lane] > 0 or not self.is_softmax):
                value = loss.compute_loss(scratch.predictions[lane], scratch.targets[lane])
                self.loss_sum += self.loss_factor * scratch.importances[lane] * value
                if not self.is_softmax:
                    self.loss_sum += scratch.steps[lane] * (scratch.scores[lane] - scratch.predictions[lane])
        lane_count = scratch.lane_count
        rows = scratch.weights
        values = scratch.values
        if end - first == 1:
            step = scratch.steps[first]
            for feature in range(scratch.feature_count):
                rows[feature][lane_count + first] += step * values[feature]
        else:
            for feature in range(scratch.feature_count):
                _add_scaled(rows[feature] + lane_count, scratch.steps, values[feature], lane_count)
        return 0

    def load_weights(
        self, slots: Indices, indices: Indices, weights: cython.const[cython.float][:, ::1]
    ) -> None:
        """Set the weights of `slots` to `weights[indices]`, and their gradients to 0."""
        table = self.weights
        if (
            len(indices) != len(slots) + 1
            or np.max(indices) >= len(weights)
            or weights.shape[1] != table.output_count
        ):
            raise ValueError("`weights` and `indices` do not fit the table and `slots`")
        self.loss_sum = 0
        with cython.nogil:
            for index in range(indices.shape[0]):
                row = _get_row(table, slots, index)
                row[0], row[table.lane_count] = weights[indices[index], 0], 0
                if table.output_count > 1:
                    memcpy(row, cython.address(weights[indices[index], 0]), 4 * table.output_count)
                    memset(row + table.lane_count, 0, 4 * table.output_count)

    def get_gradient(self, slots: Indices, reset: cython.bint) -> np.ndarray:
        """Return the accumulated gradient of `slots`. With `reset`, set it to 0 in the table."""
        table = self.weights
        gradient = np.empty((len(slots) + 1, table.output_count), np.float32)
        view: cython.float[:, ::1] = gradient
        with cython.nogil:
            for index in range(view.shape[0]):
                sums = _get_row(table, slots, index) + table.lane_count
                view[index, 0] = sums[0]
                if table.output_count > 1:
                    memcpy(cython.address(view[index, 0]), sums, 4 * table.output_count)
                if reset:
                    memset(sums, 0, 4 * table.output_count)
        return gradient


@cython.cfunc
@cython.inline
@cython.nogil
def _get_row(table: WeightTable, slots: Indices, index: cython.Py_ssize_t) -> cython.p_float:
    if index == slots.shape[0]:
        return table.intercept
    if not table.dense:
        return table.get_row(slots[index] & table.mask)
    if index + _PREFETCH_DISTANCE < slots.shape[0]:
        prefetch(table.dense + slots[index + _PREFETCH_DISTANCE] * table.stride)
    return table.dense + (slots[index] & table.mask) * table.stride


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_scaled(
    sums: FloatPointer, steps: FloatPointer, value: cython.float, lane_count: cython.Py_ssize_t
) -> cython.void:
    for lane in range(lane_count & ~3):
        sums[lane] += steps[lane] * value


def get_intercept_slot(table: WeightTable) -> int:
    """Return the intercept's slot in Vowpal Wabbit, and in a table without `has_own_intercept`."""
    return INTERCEPT_HASH & table.mask
