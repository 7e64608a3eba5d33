# cython: infer_types=True
"""A network with one hidden layer: score = v·activation(Wx) + bias, plus u·x with direct connections.

The hidden units are the lanes of one table. The outputs share them or, as in Vowpal Wabbit, each output has its
own units, whose inputs are clipped to ±3. The top layer is a linear scorer whose features are the activations.

AdaGrad makes the hidden layer's step independent of the size of the top weights, which start at zero. Without it,
the backpropagated gradient is divided by their norm instead, and tanh's derivative gets a small offset, so that
saturated units still move (Fahlman's flat-spot elimination).
"""

import cython
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.online.features.row import Row, get_end_lane, get_first_lane
from cython.cimports.leveret.online.losses import BackpropagatedLoss, Loss
from cython.cimports.leveret.online.optimizers.optimizer import Optimizer
from cython.cimports.leveret.online.scorers.linear import LinearScorer, compute_dot_products
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.weights.random import advance_state, draw_uniform
from cython.cimports.leveret.online.weights.scratch import Scratch, compute_weighted_gradients
from cython.cimports.leveret.vector_math import clip32, fmax32, sigmoid
from cython.cimports.libc.math import fabs, sqrtf, tanh
from cython.cimports.libc.stdint import uint32_t, uint64_t

from leveret.online.config import ScorerConfig
from leveret.online.scorers.scorer import PredictionRange

_FLAT_SPOT_OFFSET = cython.declare(cython.float, 0.03)
_MIN_SQUARED_NORM = cython.declare(cython.float, 1e-3)


def compute_top_bias_input(unit_count: int) -> float:
    """Return the input of the top layer's bias. It outweighs the units, so that the mean is learned first."""
    return 3 * unit_count**0.5


@cython.final
@cython.cclass
class NetworkScratch(Scratch):
    """The top layer's scratch. `hidden.predictions` holds the activations, and `hidden.rates` their derivatives."""

    hidden: Scratch
    direct: Scratch
    dropout_scales: cython.p_float  # the dropout multiplier of each unit
    units: Row
    features: cython.pointer[Row]
    update_weights: cython.bint
    has_current_activations: cython.bint  # the weights are unchanged since they were computed
    top_weight_squares: cython.float  # summed over the weights that the gradient passed through
    buffers: list[Buffer]

    def __init__(self, output_count: int, unit_count: int, units_per_output: int) -> None:
        super().__init__(output_count)
        self.hidden, self.direct = Scratch(max(unit_count, 2)), Scratch(output_count)
        self.buffers = []
        self.dropout_scales = cython.cast(cython.p_float, self._allocate_floats(self.hidden.lane_count))
        self.units.hashes = cython.cast(cython.pointer[uint32_t], self._allocate_floats(units_per_output + 1))
        self.units.values = cython.cast(cython.p_float, self._allocate_floats(units_per_output + 1))

    @cython.cfunc
    def _allocate_floats(self, count: cython.Py_ssize_t) -> cython.p_void:
        buffer: Buffer = Buffer()
        self.buffers.append(buffer)
        return buffer.reserve(4 * count)


@cython.final
@cython.cclass
class NetworkScorer(Scorer):
    layer: Optimizer
    top: LinearScorer
    direct: LinearScorer
    hidden_loss: Loss
    units_per_output: cython.Py_ssize_t
    is_shared: cython.bint
    is_relu: cython.bint
    bound: cython.float
    top_bias_input: float = cython.declare(cython.float, visibility="readonly")
    dropout: cython.float
    normalize_gradients: cython.bint
    derivative_offset: cython.float
    seed: uint64_t

    def __init__(
        self,
        config: ScorerConfig,
        layer: Optimizer,
        top: Optimizer,
        direct: Optimizer | None,
        loss: Loss,
        prediction_range: PredictionRange,
    ) -> None:
        super().__init__(top.weights.output_count, loss, prediction_range)
        self.layer = self.optimizers["weights"] = layer
        self.top, self.optimizers["top"] = LinearScorer(top, loss, PredictionRange()), top
        if direct is not None:
            self.direct, self.optimizers["direct"] = LinearScorer(direct, loss, PredictionRange()), direct
        self.hidden_loss = BackpropagatedLoss()
        self.units_per_output, self.dropout, self.seed = config.hidden, config.dropout, config.seed
        self.is_shared = self.output_count == 1 or not config.network_per_output
        self.is_relu = config.activation == "relu"
        self.top_bias_input = compute_top_bias_input(config.hidden)
        self.normalize_gradients = config.normalize_hidden_gradients
        self.derivative_offset = _FLAT_SPOT_OFFSET if self.normalize_gradients and not self.is_relu else 0
        self.bound = 3 if config.network_per_output else 8

    def create_scratch(self) -> Scratch:
        return NetworkScratch(self.output_count, self.layer.weights.output_count, self.units_per_output)

    def add_integrated_gradients(self, scratch: NetworkScratch, gradients: Buffer) -> None:
        """Add to `gradients` (feature, output) the gradient of the score through the hidden layer.

        It is averaged along the straight path from an empty row to the loaded row, whose outputs must all be scored.
        """
        hidden, row = scratch.hidden, scratch.features
        totals = cython.cast(cython.p_float, gradients.data) + row.hidden_count * self.output_count
        # Unused outside of updates.
        mean_derivatives = hidden.prediction_per_update
        unit_gradients = hidden.steps
        for unit in range(self.layer.weights.output_count):
            bias = hidden.weights[row.intercept_index][unit] if row.intercept_index >= 0 else 0
            mean_derivatives[unit] = self._compute_mean_derivative(bias, hidden.scores[unit])
        for output in range(self.output_count):
            first: cython.Py_ssize_t = 0 if self.is_shared else output * self.units_per_output
            for unit in range(self.units_per_output):
                unit_gradients[unit] = (
                    mean_derivatives[first + unit] * self.top.optimizer.weights.get_row(unit)[output]
                )
            for feature in range(row.feature_count):
                total: cython.float = 0
                for unit in range(self.units_per_output):
                    total += unit_gradients[unit] * hidden.weights[feature][first + unit]
                totals[feature * self.output_count + output] += total

    @cython.cfunc
    @cython.exceptval(check=False)
    def _compute_mean_derivative(self, start: cython.float, end: cython.float) -> cython.double:
        """Return the mean derivative of the activation between two inputs."""
        if fabs(end - start) < 1e-4:
            end = start + 1e-4
        if self.is_relu:
            return (fmax32(end, 0) - fmax32(start, 0)) / (end - start)
        difference = tanh(clip32(end, -self.bound, self.bound)) - tanh(clip32(start, -self.bound, self.bound))
        return difference / (end - start)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def load_row(self, scratch: Scratch, row: cython.pointer[Row], update_weights: cython.bint) -> cython.int:
        return self._load_row(cython.cast(NetworkScratch, scratch), row, update_weights)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def compute_scores(self, scratch: Scratch, output: cython.Py_ssize_t) -> cython.int:
        return self._compute_scores(cython.cast(NetworkScratch, scratch), output)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def update(self, scratch: Scratch, output: cython.Py_ssize_t) -> cython.int:
        return self._update_layers(cython.cast(NetworkScratch, scratch), output)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add_example_weight(self, importance: cython.float) -> cython.void:
        weighted_example_count = self.layer.weighted_example_count
        weighted_example_count[0] += importance
        self.top.add_example_weight(importance)
        if self.direct is not None:
            self.direct.add_example_weight(importance)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _load_row(
        self, scratch: NetworkScratch, row: cython.pointer[Row], update_weights: cython.bint
    ) -> cython.int:
        scratch.features, scratch.update_weights, scratch.has_current_activations = row, update_weights, False
        self.layer.weights.locate_rows(row, scratch.hidden, update_weights)
        if update_weights:
            self.layer.prepare_update(scratch.hidden, 0, scratch.hidden.lane_count)
        for unit in range(scratch.hidden.lane_count):
            scratch.dropout_scales[unit] = 1
        if update_weights and self.dropout:
            example_count = self.layer.weighted_example_count[0]
            # Dropout ramps up over 1,000 examples, since at first there is nothing to regularize.
            dropout_rate: cython.float = self.dropout * min(example_count / 1000, 1)
            state = advance_state(self.seed, cython.cast(uint64_t, example_count * 65599))
            for unit in range(scratch.hidden.lane_count):
                scratch.dropout_scales[unit] = (draw_uniform(cython.address(state)) >= dropout_rate) / (
                    1 - dropout_rate
                )
        return self.direct.load_row(scratch.direct, row, update_weights) if self.direct is not None else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _compute_scores(self, scratch: NetworkScratch, output: cython.Py_ssize_t) -> cython.int:
        first = get_first_lane(output)
        end = get_end_lane(output, self.output_count)
        if self.is_shared:
            if not scratch.has_current_activations:
                self._compute_activations(scratch, 0, scratch.hidden.lane_count)
                self.top.load_row(scratch, self._build_top_row(scratch, 0), scratch.update_weights)
                scratch.has_current_activations = True
            self.top.compute_scores(scratch, output)
        else:
            self._compute_activations(scratch, self._get_first_unit(first), self._get_end_unit(end))
            for output_index in range(first, end):
                self.top.optimizer.weights.locate_rows(
                    self._build_top_row(scratch, output_index), scratch, scratch.update_weights
                )
                if scratch.update_weights:
                    self.top.optimizer.prepare_update(scratch, output_index, output_index + 1)
                self.top.compute_scores(scratch, output_index)
        if self.direct is not None:
            self.direct.compute_scores(scratch.direct, output)
            for output_index in range(first, end):
                scratch.scores[output_index] += scratch.direct.scores[output_index]
        return self.clip_scores(scratch, first, end)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _update_layers(self, scratch: NetworkScratch, output: cython.Py_ssize_t) -> cython.int:
        first = get_first_lane(output)
        end = get_end_lane(output, self.output_count)
        first_unit = self._get_first_unit(first)
        end_unit = self._get_end_unit(end)
        for unit in range(first_unit, end_unit):
            scratch.hidden.gradients[unit] = scratch.hidden.importances[unit] = 0
        scratch.top_weight_squares = 0
        has_gradient: cython.int = False
        if self.is_shared:
            has_gradient = self._update_top(scratch, output, 0)
        else:
            for output_index in range(first, end):
                if scratch.importances[output_index] > 0:
                    self.top.optimizer.weights.locate_rows(
                        self._build_top_row(scratch, output_index), scratch, True
                    )
                    has_gradient |= self._update_top(
                        scratch, output_index, output_index * self.units_per_output
                    )
        if not has_gradient:
            return 0
        if self.normalize_gradients:
            scale: cython.float = 1 / sqrtf(scratch.top_weight_squares / (end - first) + _MIN_SQUARED_NORM)
            gradients = scratch.hidden.gradients
            for unit in range(first_unit, end_unit):
                gradients[unit] *= scale
        if self.direct is not None:
            for output_index in range(first, end):
                scratch.direct.targets[output_index] = scratch.targets[output_index]
                scratch.direct.importances[output_index] = scratch.importances[output_index]
            self.direct.update(scratch.direct, output)
        scratch.has_current_activations = False
        return self.layer.update(scratch.hidden, self.hidden_loss, first_unit, end_unit)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _update_top(
        self, scratch: NetworkScratch, output: cython.Py_ssize_t, first_unit: cython.Py_ssize_t
    ) -> cython.int:
        """Also backpropagates to the hidden units and the direct layer. Returns whether any gradient is nonzero."""
        first = get_first_lane(output)
        end = get_end_lane(output, scratch.lane_count)
        has_gradient = self.top.compute_gradients(scratch, first, end)
        if has_gradient:
            compute_weighted_gradients(scratch, first, end)
            for feature in range(scratch.feature_count - 1):
                total: cython.float = 0
                for lane in range(first, end):
                    total += scratch.steps[lane] * scratch.weights[feature][lane]
                unit: cython.Py_ssize_t = first_unit + scratch.hashes[feature]
                scratch.hidden.gradients[unit] = total * (scratch.hidden.rates[unit] + self.derivative_offset)
                scratch.hidden.importances[unit] = 1
            for feature in range(scratch.feature_count - 1 if self.normalize_gradients else 0):
                for lane in range(first, end):
                    scratch.top_weight_squares += (
                        scratch.weights[feature][lane] * scratch.weights[feature][lane]
                    )
            self.top.optimizer.update(scratch, self.loss, first, end)
        if self.direct is not None:  # it fits the residual after the top layer's step
            margins = scratch.direct.predictions
            for lane in range(first, end):
                margins[lane] = scratch.predictions[lane] - scratch.scores[lane]
            self.top.compute_scores(scratch, output)
            for lane in range(first, end):
                margins[lane] += scratch.scores[lane] + scratch.direct.scores[lane]
        return has_gradient

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _compute_activations(
        self, scratch: NetworkScratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        one: cython.float = 1
        bound = self.bound
        sums = scratch.hidden.scores
        activations = scratch.hidden.predictions
        derivatives = scratch.hidden.rates
        dropout_scales = scratch.dropout_scales
        compute_dot_products(scratch.hidden, cython.NULL, first, end)
        checksum: cython.float = 0  # a non-finite input propagates to the score, which is checked
        for unit in range(first, end):
            checksum += sums[unit]
        scratch.units.initial_score = checksum * 0 + (
            scratch.features.initial_score if self.direct is None else 0
        )
        if self.is_relu:
            for unit in range(first, end):
                activations[unit] = fmax32(sums[unit], 0) * dropout_scales[unit]
                derivatives[unit] = dropout_scales[unit]
        else:
            for unit in range(first, end):
                total = clip32(sums[unit], -bound, bound)
                tangent = (one + one) * sigmoid(total + total) - one
                activations[unit] = tangent * dropout_scales[unit]
                derivatives[unit] = (one - tangent * tangent) * dropout_scales[unit]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _build_top_row(self, scratch: NetworkScratch, output: cython.Py_ssize_t) -> cython.pointer[Row]:
        """Return the top layer's row for `output`: its nonzero activations and the bias input."""
        row = cython.address(scratch.units)
        activations = scratch.hidden.predictions + output * self.units_per_output
        count: uint32_t = 0
        for unit in range(self.units_per_output):
            row.hashes[count], row.values[count] = unit, activations[unit]
            count += activations[unit] != 0
        row.hashes[count], row.values[count] = self.units_per_output, self.top_bias_input
        row.feature_count, row.intercept_index, row.importance = count + 1, count, scratch.features.importance
        return row

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _get_first_unit(self, output: cython.Py_ssize_t) -> cython.Py_ssize_t:
        return 0 if self.is_shared else output * self.units_per_output & ~3

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _get_end_unit(self, end: cython.Py_ssize_t) -> cython.Py_ssize_t:
        return (self.units_per_output if self.is_shared else end * self.units_per_output) + 3 & ~3
