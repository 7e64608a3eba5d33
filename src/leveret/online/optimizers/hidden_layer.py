# cython: infer_types=True
"""SGD or AdaGrad on backpropagated gradients, for a network's hidden layer and for latent factors.

It minimizes the loss plus l1·|w| + l2·w²/2 on the weights of each example's own features, by a proximal step. Like
`NormalizedAdaGrad` it can be adaptive and normalized, but it makes one loop over a row and keeps one scale N per
feature. The state arrays are w, G and, in the first lane, N. A feature's weights are drawn at its first update,
from the seed and the slot, so an unseen feature adds nothing to a prediction.

The normalization follows the same source as `NormalizedAdaGrad`: Ross, Mineiro and Langford, 2013.
"""

import cython
from cython.cimports.leveret.online.losses import Loss
from cython.cimports.leveret.online.optimizers.optimizer import Optimizer
from cython.cimports.leveret.online.weights.random import draw_uniform
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.leveret.online.weights.table import WeightTable
from cython.cimports.leveret.vector_math import exp_plus, fmax32, soft_threshold
from cython.cimports.libc.math import fabsf, powf, sqrtf
from cython.cimports.libc.stdint import uint32_t, uint64_t

from leveret.online.config import OptimizerConfig
from leveret.online.weights.shape import TableShape

StepParams = cython.struct(
    value=cython.float, rate=cython.float, initial_accumulator=cython.float, l1=cython.float, l2=cython.float
)
FloatPointer = cython.typedef(cython.restrict[cython.p_float])

_MIN_MAGNITUDE = cython.declare(cython.float, 1e-15)
_MAX_PRIOR_EXAMPLES = cython.declare(cython.double, 5000)
_INITIALIZED = cython.declare(cython.float, 1e-35)  # in G, it marks a weight as initialized


@cython.final
@cython.cclass
class HiddenLayerOptimizer(Optimizer):
    """A weight starts within ±init_scale/2 of `init_center`, divided by N and by the row's feature count."""

    adaptive: cython.bint
    normalized: cython.bint
    invariant: cython.bint
    learning_rate: cython.float
    power_t: cython.float
    initial_t: cython.float
    l1: cython.float
    l2: cython.float
    init_center: cython.float
    init_scale: cython.float
    seed: uint64_t
    rate: cython.p_double
    # Row count, sum of squared row norms, gradient count, sum of squared gradients.
    running_sums: cython.p_double

    def __init__(self, shape: TableShape, config: OptimizerConfig) -> None:
        super().__init__(WeightTable(shape._replace(init_center=0, init_scale=0, intercept=0), 3, 3))
        self.init_center, self.init_scale, self.seed = shape.init_center, shape.init_scale, shape.seed
        self.adaptive, self.normalized = config.adaptive and config.power_t > 0, config.normalized
        self.invariant, self.learning_rate = config.invariant, config.learning_rate
        self.power_t, self.initial_t = config.power_t, max(config.initial_t, 1)
        self.l1, self.l2 = config.l1, config.l2
        self.rate = self.allocate_double_state("rate", 0, 1)
        self.running_sums = self.allocate_double_state("means", 0, 4)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def prepare_update(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        """Initialize the weights of new features, and rescale those whose N has grown."""
        state_stride = scratch.lane_count
        last_output = self.weights.output_count - 1
        norm: cython.float = 0
        for feature in range(scratch.feature_count):
            row = scratch.weights[feature]
            magnitude = fmax32(fabsf(scratch.values[feature]), _MIN_MAGNITUDE)
            if magnitude > row[2 * state_stride]:
                if row[2 * state_stride] > 0:
                    ratio = row[2 * state_stride] / magnitude
                    for lane in range(state_stride):
                        row[lane] *= ratio
                row[2 * state_stride] = magnitude
            if row[state_stride + last_output] == 0:
                self._initialize_row(
                    row, scratch.hashes[feature], 1 / (row[2 * state_stride] * scratch.feature_count)
                )
            normalized_value = magnitude / row[2 * state_stride] if self.normalized else magnitude
            norm += normalized_value * normalized_value
        self.running_sums[0] += 1
        self.running_sums[1] += norm
        # After 1,000 rows the rate changes slowly.
        if self.running_sums[0] < 1000 or cython.cast(uint64_t, self.running_sums[0]) % 16 == 0:
            self.rate[0] = self._compute_rate()
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _initialize_row(self, row: cython.p_float, hash: uint32_t, scale: cython.float) -> cython.void:
        """Nonzero weights, as in a model loaded without optimizer state, are kept."""
        state: uint64_t = (self.seed + 1) * cython.cast(uint64_t, 0x9E3779B97F4A7C15) + (
            hash & self.weights.mask
        )
        state = (state ^ (state >> 31)) * cython.cast(uint64_t, 0xBF58476D1CE4E5B9)
        state ^= state >> 29
        accumulators = row + self.weights.lane_count
        for lane in range(self.weights.output_count):
            weight: cython.float = (
                self.init_center + self.init_scale * (draw_uniform(cython.address(state)) - 0.5)
            ) * scale
            if accumulators[lane] == 0:
                row[lane], accumulators[lane] = row[lane] if row[lane] else weight, _INITIALIZED

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def update(
        self, scratch: Scratch, loss: Loss, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        """The lanes are whole vectors. `scratch.importances` is 1 in lanes to update and 0 elsewhere."""
        state_stride = scratch.lane_count
        initial_accumulator: cython.float = (
            self._update_initial_accumulator(scratch, first, end) if self.adaptive else 0
        )
        rate: cython.float = self.rate[0]
        for feature in range(scratch.feature_count):
            row = scratch.weights[feature]
            magnitude = row[2 * state_stride]
            scale: cython.float = magnitude if self.normalized else 1
            step = StepParams(
                scratch.values[feature],
                rate / scale,
                initial_accumulator * magnitude * magnitude + _INITIALIZED,
                self.l1,
                self.l2,
            )
            if feature == scratch.intercept_index:
                step.l1 = step.l2 = 0
            row += first
            if self.adaptive:
                _take_adagrad_step(
                    step,
                    row,
                    row + state_stride,
                    scratch.gradients + first,
                    scratch.importances + first,
                    end - first,
                )
            else:
                step.rate /= scale
                _take_sgd_step(step, row, scratch.gradients + first, scratch.importances + first, end - first)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _update_initial_accumulator(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.float:
        """G starts as if some average examples had been seen, so that rare features take small steps."""
        squares: cython.float = 0
        active_count: cython.float = 0
        for lane in range(first, end):
            squares += scratch.gradients[lane] * scratch.gradients[lane]
            active_count += scratch.importances[lane]
        self.running_sums[2] += active_count
        self.running_sums[3] += squares
        return (
            min(10 + self.running_sums[0] * 0.05, _MAX_PRIOR_EXAMPLES)
            * self.running_sums[3]
            / max(self.running_sums[2], 1)
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _compute_rate(self) -> cython.float:
        """Normalize by the mean row norm, so that the change in a dot product is independent of its length."""
        rate: cython.float = self.learning_rate * self.rate_factor[0]
        norm: cython.float = fmax32(self.running_sums[1] / self.running_sums[0], _MIN_MAGNITUDE)
        if self.adaptive:
            return rate / sqrtf(norm)
        if self.power_t:
            rate *= powf(1 + self.weighted_example_count[0] / self.initial_t, -self.power_t)
        return (-exp_plus(-2 * rate * norm, -1) / 2 if self.invariant else rate) / norm


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _take_adagrad_step(
    step: StepParams,
    weights: FloatPointer,
    accumulators: FloatPointer,
    gradients: FloatPointer,
    is_active: FloatPointer,
    lane_count: cython.Py_ssize_t,
) -> cython.void:
    gradient: cython.float
    if step.l1 == 0 and step.l2 == 0:
        for lane in range(lane_count & ~3):
            gradient = gradients[lane] * step.value
            accumulators[lane] += gradient * gradient
            weights[lane] -= step.rate * gradient / sqrtf(accumulators[lane] + step.initial_accumulator)
        return
    for lane in range(lane_count & ~3):
        gradient = gradients[lane] * step.value
        accumulators[lane] += gradient * gradient
        rate = step.rate * is_active[lane]
        root = sqrtf(accumulators[lane] + step.initial_accumulator)
        weights[lane] = soft_threshold(weights[lane] * root - rate * gradient, rate * step.l1) / (
            root + rate * step.l2
        )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _take_sgd_step(
    step: StepParams,
    weights: FloatPointer,
    gradients: FloatPointer,
    is_active: FloatPointer,
    lane_count: cython.Py_ssize_t,
) -> cython.void:
    one: cython.float = 1
    for lane in range(lane_count & ~3):
        rate = step.rate * is_active[lane]
        unpenalized = weights[lane] - rate * gradients[lane] * step.value
        weights[lane] = soft_threshold(unpenalized, rate * step.l1) / (one + rate * step.l2)
