# cython: infer_types=True
# distutils: extra_compile_args = --param=max-inline-insns-single=2000
"""Stochastic gradient descent that is adaptive, normalized and importance-invariant, or any subset of the three.

It minimizes Σ importance·loss(w·x, y), plus l1·|w|₁ + l2·|w|²/2 per example. Each weight has G, the sum of its
squared gradients, and N, the largest magnitude of its feature; by default its rate is 1/(N·√G). The state arrays
are w, G, N and a temporary one.

Ross, Mineiro and Langford, "Normalized Online Learning", 2013.
"""

from collections.abc import Sequence

import cython
import numpy as np
from cython.cimports.leveret.online.losses import Loss
from cython.cimports.leveret.online.optimizers.adagrad_kernels import (
    accumulate_all_lanes,
    accumulate_lane,
    get_rate_address,
    step_all_lanes,
    step_lane,
)
from cython.cimports.leveret.online.optimizers.adagrad_params import AdaGradParams
from cython.cimports.leveret.online.optimizers.optimizer import Optimizer
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.leveret.online.weights.table import WeightTable
from cython.cimports.libc.math import fabs, fabsf, powf, sqrtf

from leveret.errors import DivergedError
from leveret.online.config import OptimizerConfig
from leveret.online.weights.shape import TableShape

_MIN_MAGNITUDE = cython.declare(cython.float, 1.1e-19)  # its square is the smallest normal float
_MIN_INVARIANT_RATE = cython.declare(cython.float, 1e-6)


@cython.final
@cython.cclass
class NormalizedAdaGrad(Optimizer):
    params: AdaGradParams
    adaptive: cython.bint
    invariant: cython.bint
    has_shared_penalty: cython.bint
    power_t: cython.double
    initial_t: cython.double
    learning_rates: cython.float[::1]
    l1: cython.double[::1]
    l2: cython.double[::1]
    importance_sums: cython.p_double
    norm_sums: cython.p_double
    exact_thresholds: cython.p_double
    exact_scales: cython.p_double

    def __init__(self, shape: TableShape, config: OptimizerConfig) -> None:
        super().__init__(WeightTable(shape, 4, 3))
        self.adaptive, self.invariant = config.adaptive, config.invariant
        self.power_t, self.initial_t = config.power_t, config.initial_t
        self.params.power = config.power_t if config.adaptive else 0
        self.params.initial_accumulator = max(config.initial_t, _MIN_MAGNITUDE * _MIN_MAGNITUDE)
        self.params.normalized, self.params.masked = config.normalized, config.masked
        self.has_shared_penalty = config.classes_share_penalty
        self.set_lane_hyperparameters([config])
        lane_count = self.weights.lane_count
        self.importance_sums = self.allocate_double_state("importance_sums", config.initial_t, lane_count)
        self.norm_sums = self.allocate_double_state("norm_sums", config.initial_t, lane_count)
        self.exact_thresholds = self.allocate_double_state("exact_thresholds", 0, lane_count)
        self.exact_scales = self.allocate_double_state("exact_scales", 1, lane_count)
        self.inference_array_names += ("exact_thresholds", "exact_scales")

    def set_lane_hyperparameters(self, candidates: Sequence[OptimizerConfig]) -> None:
        """Assign the learning rates and penalties of `candidates` to the lanes, cyclically."""
        hyperparameters = np.array(
            [(candidate.learning_rate, candidate.l1, candidate.l2) for candidate in candidates], np.float64
        )
        rates, l1, l2 = hyperparameters[np.arange(self.weights.lane_count) % len(hyperparameters)].T.copy()
        if not (self.adaptive or self.params.normalized) and self.initial_t:
            rates *= self.initial_t**self.power_t  # so that the first step uses `learning_rate`
        self.learning_rates, self.l1, self.l2 = rates.astype(np.float32), l1, l2
        self.is_penalized = l1.any() or l2.any()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def update(
        self, scratch: Scratch, loss: Loss, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        if self.params.masked and end - first > 1:
            for lane in range(first, end):
                self.update(scratch, loss, lane, lane + 1)
            return 0
        for lane in range(first, end):
            scratch.squares[lane] = (
                scratch.importances[lane] * scratch.gradients[lane] * scratch.gradients[lane]
            )
        _check_overflow(scratch, first, end)
        is_single_lane: cython.bint = end - first == 1
        if not is_single_lane:
            accumulate_all_lanes(self.params, scratch)
        elif scratch.squares[first] > 0:
            accumulate_lane(self.params, scratch, first)
        else:
            return 0
        if is_single_lane:  # inlining for one lane removes the loops
            self._compute_steps(scratch, loss, first, first + 1)
        else:
            self._compute_steps(scratch, loss, first, end)
        if self.is_penalized:
            self._accumulate_penalties(scratch, first, end)
        if is_single_lane:
            step_lane(scratch, first)
        else:
            step_all_lanes(scratch)
        return self._publish_penalties(scratch, first, end) if self.is_penalized else 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _compute_steps(
        self, scratch: Scratch, loss: Loss, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        """Set `scratch.steps` to each lane's step, and `scratch.norms` to its correction for the row norm."""
        one: cython.float = 1
        min_invariant_rate = _MIN_INVARIANT_RATE
        factor: cython.float = self.rate_factor[0]
        learning_rates = cython.address(self.learning_rates[0])
        if self.params.normalized:
            for lane in range(first, end):
                importance: cython.float = scratch.importances[lane]
                importance = importance if scratch.squares[lane] > 0 else 0
                self.importance_sums[lane] += importance
                self.norm_sums[lane] += importance * scratch.norms[lane]
                total: cython.float = self.norm_sums[lane]
                ratio: cython.float = cython.cast(cython.float, self.importance_sums[lane]) / total
                scratch.norms[lane] = ratio if total > 0 else 0
            if self.params.power == 0.5:
                for lane in range(first, end):
                    scratch.norms[lane] = sqrtf(scratch.norms[lane])
            elif self.params.power:
                for lane in range(first, end):
                    scratch.norms[lane] = powf(scratch.norms[lane], one - self.params.power)
        else:
            for lane in range(first, end):
                scratch.norms[lane] = 1
        for lane in range(first, end):
            rate = learning_rates[lane] * factor * scratch.importances[lane]
            scratch.squares[lane] = rate if scratch.squares[lane] > 0 else 0
        if not self.adaptive and self.power_t:
            for lane in range(first, end):
                if scratch.squares[lane]:
                    t = self.initial_t + self.weighted_example_count[0] + scratch.importances[lane]
                    scratch.squares[lane] *= powf(t, -self.power_t)
        for lane in range(first, end):
            scratch.prediction_per_update[lane] *= scratch.norms[lane]
            scratch.rates[lane] = (
                scratch.squares[lane] * scratch.prediction_per_update[lane] if scratch.squares[lane] else 0
            )
        invariant = self.invariant
        if invariant:
            loss.compute_invariant_step(scratch, first, end)
        for lane in range(first, end):
            plain_step = -scratch.squares[lane] * scratch.gradients[lane]
            invariant_step = scratch.steps[lane] / scratch.prediction_per_update[lane]
            scratch.rates[lane] = (
                invariant_step if invariant & (scratch.rates[lane] >= min_invariant_rate) else plain_step
            )
            scratch.steps[lane] = scratch.rates[lane] * scratch.norms[lane]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _accumulate_penalties(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        """Penalize all weights of a lane through its threshold and scale, in proportion to its effective rate."""
        for lane in range(first, end):
            if fabsf(scratch.rates[lane]) <= 1e-8:
                continue
            penalty_lane: cython.Py_ssize_t = 0 if self.has_shared_penalty else lane
            gradient: cython.double = scratch.gradients[lane]
            effective_rate: cython.double = -scratch.rates[lane] / gradient if fabs(gradient) > 1e-8 else 0
            self.exact_scales[penalty_lane] *= max(1 - self.l2[lane] * effective_rate, 1e-3)
            self.exact_thresholds[penalty_lane] += self.l1[lane] * effective_rate
            step = scratch.steps[lane]
            scratch.steps[lane] = step / self.exact_scales[penalty_lane]
            if scratch.intercept_index >= 0:  # it is stored unscaled, so it is updated here and skipped later
                rate = get_rate_address(scratch, scratch.intercept_index, lane, end - first == 1)
                intercept = scratch.weights[scratch.intercept_index]
                intercept[lane] += step * scratch.values[scratch.intercept_index] * rate[0]
                rate[0] = 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _publish_penalties(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        if self.has_shared_penalty:
            first, end = 0, scratch.lane_count
        needs_flush: cython.bint = False
        for lane in range(first, end):
            penalty_lane: cython.Py_ssize_t = 0 if self.has_shared_penalty else lane
            self.thresholds[lane] = self.exact_thresholds[penalty_lane]
            self.scales[lane] = self.exact_scales[penalty_lane]
            needs_flush |= self.scales[lane] < 1e-9 or self.thresholds[lane] > 1e3
        if needs_flush:
            with cython.gil:
                self.flush_penalties()
        return 0

    def flush_penalties(self) -> None:
        super().flush_penalties()
        self.arrays["exact_thresholds"][:] = 0
        self.arrays["exact_scales"][:] = 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _check_overflow(scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t) -> cython.int:
    """Raise before any state changes, since an infinite G would freeze its weight permanently."""
    squares: cython.float = 0
    norm: cython.float = 0
    for lane in range(first, end):
        squares += scratch.squares[lane]
    for feature in range(scratch.feature_count):
        norm += scratch.values[feature] * scratch.values[feature]
    if not squares * norm < cython.cast(cython.float, 1e38):
        with cython.gil:
            raise DivergedError(
                "the squared gradient overflows; lower `learning_rate`, or scale down large values"
            )
    return 0
