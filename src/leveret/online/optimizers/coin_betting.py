# cython: infer_types=True
"""Coin betting minimizes Σ importance·loss(w·x, y) without a learning rate: each weight bets a fraction of its wealth.

In Vowpal Wabbit's form, w = (α + wealth)·Z / (L·(L + A)), divided by the mean squared norm of the rows. Z sums the
negative gradients, A their magnitudes, and L is the largest magnitude of the feature times that of ∂loss/∂score.

Orabona and Tommasi, "Training Deep Networks without Learning Rates Through Coin Betting", 2017.
"""

import cython
from cython.cimports.leveret.online.losses import Loss
from cython.cimports.leveret.online.optimizers.optimizer import Optimizer
from cython.cimports.leveret.online.weights.scratch import Scratch, compute_weighted_gradients
from cython.cimports.leveret.online.weights.table import WeightTable
from cython.cimports.leveret.vector_math import fmax32
from cython.cimports.libc.math import fabsf

from leveret.online.config import OptimizerConfig
from leveret.online.weights.shape import TableShape

CoinParams = cython.struct(
    initial_wealth=cython.float, min_gradient=cython.float, uses_previous_bet=cython.bint
)
FloatPointer = cython.typedef(cython.restrict[cython.p_float])

_MIN_MAGNITUDE = cython.declare(cython.float, 1.1e-19)  # its square is the smallest normal float


@cython.final
@cython.cclass
class CoinBetting(Optimizer):
    """The state arrays are w, Z, A, the largest feature magnitude, the wealth and the largest |∂loss/∂score|."""

    params: CoinParams
    importance_sums: cython.p_double
    norm_sums: cython.p_double
    inverse_norms: cython.p_float  # the reciprocal of the average squared norm

    def __init__(self, shape: TableShape, config: OptimizerConfig) -> None:
        super().__init__(WeightTable(shape, 6, 6))
        self.params = CoinParams(
            config.coin_initial_wealth, config.coin_beta, config.predict_with_previous_bets
        )
        self.importance_sums = self.allocate_double_state("importance_sums", 0, self.weights.lane_count)
        self.norm_sums = self.allocate_double_state("norm_sums", 1e-6, self.weights.lane_count)
        self.inverse_norms = self.allocate_lane_state("shares", 1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def prepare_update(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        """Recompute the bets, since the row may have larger values than any earlier row."""
        state_stride = scratch.lane_count
        norm: cython.float = 0
        for feature in range(scratch.feature_count):
            magnitude = fmax32(fabsf(scratch.values[feature]), _MIN_MAGNITUDE)
            max_magnitudes = scratch.weights[feature] + 3 * state_stride
            if magnitude > max_magnitudes[first] or magnitude > max_magnitudes[end - 1]:
                for lane in range(first, end):
                    max_magnitudes[lane] = fmax32(max_magnitudes[lane], magnitude)
            norm += (magnitude / max_magnitudes[first]) * (magnitude / max_magnitudes[first])
        for lane in range(first, end):
            self.importance_sums[lane] += fmax32(scratch.importance, _MIN_MAGNITUDE)
            self.norm_sums[lane] += scratch.importance * norm
            self.inverse_norms[lane] = self.importance_sums[lane] / self.norm_sums[lane]
        for feature in range(scratch.feature_count):
            row = scratch.weights[feature] + first
            if end - first == 1:  # a constant count avoids the setup of a vector loop
                _set_weights(self.params, row, state_stride, self.inverse_norms + first, 1)
            else:
                _set_weights(self.params, row, state_stride, self.inverse_norms, state_stride & ~3)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def update(
        self, scratch: Scratch, loss: Loss, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        compute_weighted_gradients(scratch, first, end)
        state_stride = scratch.lane_count
        gradients = scratch.steps + first
        inverse_norms = self.inverse_norms + first
        for feature in range(scratch.feature_count):
            w = scratch.weights[feature] + first
            x = scratch.values[feature]
            n = w + 3 * state_stride
            if end - first == 1:
                _update_wealth(
                    self.params,
                    w,
                    w + state_stride,
                    n - state_stride,
                    n,
                    n + state_stride,
                    n + 2 * state_stride,
                    gradients,
                    inverse_norms,
                    x,
                    1,
                )
            else:
                _update_wealth(
                    self.params,
                    w,
                    w + state_stride,
                    n - state_stride,
                    n,
                    n + state_stride,
                    n + 2 * state_stride,
                    gradients,
                    inverse_norms,
                    x,
                    state_stride & ~3,
                )
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_bet(
    params: CoinParams,
    gradient_sums: cython.float,
    absolute_sums: cython.float,
    wealth: cython.float,
    bound: cython.float,
) -> cython.float:
    bound = fmax32(bound, _MIN_MAGNITUDE)
    return (params.initial_wealth + wealth) * gradient_sums / (bound * (bound + absolute_sums))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _set_weights(
    params: CoinParams,
    row: cython.p_float,
    state_stride: cython.Py_ssize_t,
    inverse_norms: FloatPointer,
    lane_count: cython.Py_ssize_t,
) -> cython.void:
    for lane in range(lane_count):
        bound = row[3 * state_stride + lane] * row[5 * state_stride + lane]
        bet = _compute_bet(
            params,
            row[state_stride + lane],
            row[2 * state_stride + lane],
            row[4 * state_stride + lane],
            bound,
        )
        row[lane] = bet * inverse_norms[lane]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _update_wealth(
    params: CoinParams,
    weights: FloatPointer,
    gradient_sums: FloatPointer,
    absolute_sums: FloatPointer,
    max_magnitudes: FloatPointer,
    wealth: FloatPointer,
    max_gradients: FloatPointer,
    gradients: FloatPointer,
    inverse_norms: FloatPointer,
    value: cython.float,
    lane_count: cython.Py_ssize_t,
) -> cython.void:
    bet: cython.float
    for lane in range(lane_count):
        absolute_gradient = fabsf(gradients[lane])
        max_gradients[lane] = (
            fmax32(absolute_gradient, params.min_gradient)
            if absolute_gradient > max_gradients[lane]
            else max_gradients[lane]
        )
        bound = max_magnitudes[lane] * max_gradients[lane]
        bet = _compute_bet(params, gradient_sums[lane], absolute_sums[lane], wealth[lane], bound)
        gradient = gradients[lane] * value
        gradient_sums[lane] -= gradient
        absolute_sums[lane] += fabsf(gradient)
        wealth[lane] -= gradient * bet
        if not params.uses_previous_bet:
            bet = _compute_bet(params, gradient_sums[lane], absolute_sums[lane], wealth[lane], bound)
        weights[lane] = bet * inverse_norms[lane]
