# cython: infer_types=True
# distutils: extra_compile_args = --param=max-completely-peel-times=2 --param=max-inline-insns-single=2000 --param=unroll-jam-max-unroll=1
# ruff: noqa: E501
"""The linear scorer: score = Σ weight·value. One loop over the features computes all outputs, as SIMD lanes."""

import cython
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.leveret.online.features.row import Row, get_end_lane, get_first_lane
from cython.cimports.leveret.online.losses import Loss
from cython.cimports.leveret.online.optimizers.optimizer import Optimizer
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.weights.scratch import Scratch, take_prefetch_addresses
from cython.cimports.leveret.vector_math import soft_threshold
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memcpy

from leveret.online.scorers.scorer import PredictionRange

FloatPointer = cython.typedef(cython.restrict[cython.p_float])


@cython.cclass
class LinearScorer(Scorer):
    def __init__(self, optimizer: Optimizer, loss: Loss, prediction_range: PredictionRange) -> None:
        super().__init__(optimizer.weights.output_count, loss, prediction_range)
        self.optimizer = self.optimizers["weights"] = optimizer

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def prefetch_weights(
        self, scratch: Scratch, hashes: cython.pointer[uint32_t], count: cython.Py_ssize_t
    ) -> cython.int:
        return self.optimizer.weights.prefetch_weights(scratch, hashes, count)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def load_row(self, scratch: Scratch, row: cython.pointer[Row], update_weights: cython.bint) -> cython.int:
        self.optimizer.weights.locate_rows(row, scratch, update_weights)
        return self.optimizer.prepare_update(scratch, 0, scratch.lane_count) if update_weights else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def compute_scores(self, scratch: Scratch, output: cython.Py_ssize_t) -> cython.int:
        first = get_first_lane(output)
        end = get_end_lane(output, scratch.lane_count)
        if end - first == 1:
            self._score_lane(scratch, first)
        else:
            compute_dot_products(
                scratch, self.optimizer.thresholds if self.optimizer.is_penalized else cython.NULL, first, end
            )
        if self.optimizer.is_penalized:
            for lane in range(first, end):
                scratch.scores[lane] *= self.optimizer.scales[lane]
                if scratch.intercept_index >= 0:  # the intercept is not penalized, so undo the penalties
                    weight = scratch.weights[scratch.intercept_index][lane]
                    scratch.scores[lane] += (
                        weight
                        - soft_threshold(weight, self.optimizer.thresholds[lane])
                        * self.optimizer.scales[lane]
                    )
        if scratch.initial_score:
            for lane in range(first, end):
                scratch.scores[lane] += scratch.initial_score
        return self.clip_scores(scratch, first, end)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def update(self, scratch: Scratch, output: cython.Py_ssize_t) -> cython.int:
        first = get_first_lane(output)
        end = get_end_lane(output, scratch.lane_count)
        has_gradient = self.compute_gradients(scratch, first, end)
        return self.optimizer.update(scratch, self.loss, first, end) if has_gradient else 0

    def compute_gradients(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.bint:
        """Set `scratch.gradients`, to 0 in lanes with importance 0. Return whether any is nonzero."""
        self.loss.compute_gradients(scratch, first, end)
        has_gradient: cython.int = False
        for lane in range(first, end):
            gradient: cython.float = scratch.gradients[lane] if scratch.importances[lane] > 0 else 0
            scratch.gradients[lane] = gradient
            has_gradient |= gradient != 0
        return has_gradient

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add_example_weight(self, importance: cython.float) -> cython.void:
        weighted_example_count = self.optimizer.weighted_example_count
        weighted_example_count[0] += importance

    def _score_lane(self, scratch: Scratch, lane: cython.Py_ssize_t) -> cython.void:
        total: cython.float = 0
        threshold = self.optimizer.thresholds[lane]
        rows = scratch.weights
        values = scratch.values
        quad_count: cython.Py_ssize_t = 0 if threshold else scratch.feature_count >> 2
        next_rows = take_prefetch_addresses(scratch, quad_count)
        for quad in range(quad_count):
            prefetch(next_rows[quad])
            feature = 4 * quad
            total += (
                rows[feature][lane] * values[feature] + rows[feature + 1][lane] * values[feature + 1]
            ) + (
                rows[feature + 2][lane] * values[feature + 2] + rows[feature + 3][lane] * values[feature + 3]
            )
        for feature in range(4 * quad_count, scratch.feature_count):
            total += soft_threshold(rows[feature][lane], threshold) * values[feature]
        scratch.scores[lane] = total


def compute_dot_products(
    scratch: Scratch, thresholds: cython.p_float, first: cython.Py_ssize_t, end: cython.Py_ssize_t
) -> cython.void:
    """Set `scratch.scores` for a multiple of four lanes. Weights are soft-thresholded unless `thresholds` is NULL."""
    scores = scratch.scores + first
    lane_count = end - first
    totals = cython.declare(cython.float[4])
    if lane_count == 4 and not thresholds:  # with a constant width, the totals stay in a register
        _sum_features(totals, scratch, cython.NULL, first, 4)
        memcpy(scores, totals, 16)
    else:
        _sum_features(scores, scratch, thresholds, first, lane_count)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _sum_features(
    scores: FloatPointer,
    scratch: Scratch,
    thresholds: cython.p_float,
    first: cython.Py_ssize_t,
    lane_count: cython.Py_ssize_t,
) -> cython.void:
    for lane in range(lane_count & ~3):
        scores[lane] = 0
    unrolled_count: cython.Py_ssize_t = 0 if thresholds else scratch.feature_count & ~3
    for feature in range(0, unrolled_count, 4):
        rows = scratch.weights + feature
        values = scratch.values + feature
        _add_four_features(
            scores, rows[0] + first, rows[1] + first, rows[2] + first, rows[3] + first, values, lane_count
        )
    for feature in range(unrolled_count, scratch.feature_count):
        _add_feature(
            scores, scratch.weights[feature] + first, thresholds, scratch.values[feature], lane_count
        )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_four_features(
    scores: FloatPointer,
    a: FloatPointer,
    b: FloatPointer,
    c: FloatPointer,
    d: FloatPointer,
    values: FloatPointer,
    lane_count: cython.Py_ssize_t,
) -> cython.void:
    """Unrolled by four, since each addition would otherwise wait for the previous store."""
    for lane in range(lane_count & ~3):
        scores[lane] += a[lane] * values[0] + b[lane] * values[1] + c[lane] * values[2] + d[lane] * values[3]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_feature(
    scores: FloatPointer,
    weights: FloatPointer,
    thresholds: FloatPointer,
    value: cython.float,
    lane_count: cython.Py_ssize_t,
) -> cython.void:
    for lane in range(lane_count & ~3):
        scores[lane] += (
            soft_threshold(weights[lane], thresholds[lane]) if thresholds else weights[lane]
        ) * value
