# cython: infer_types=True
"""Loss functions of a prediction p and a target y, each with its gradient and importance-invariant step.

The invariant step is the limit of infinitely many small gradient steps on one example: the solution at time `rate`
of dp/dt = -∂loss/∂p. It never overshoots the target, however large the importance weight.

Karampatziakis and Langford, "Online Importance Weight Aware Updates", 2011.
"""

import cython
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.leveret.vector_math import exp_plus, fast_exp, fast_log, fmax32, fmin32, sigmoid
from cython.cimports.libc.math import exp, expm1, fabsf, log, log1p

_SATURATED_MARGIN = cython.declare(cython.float, 16.635532)  # above it, the loss rounds to 0
_MAX_SERIES_STEP = cython.declare(cython.float, 0.1)  # up to it, the series is accurate to five digits


@cython.cclass
class Loss:
    """The base class. Methods that take a range of lanes read `scratch.predictions` and `scratch.targets`."""

    def compute_loss(self, prediction: cython.float, target: cython.float) -> cython.float:
        return 0

    def compute_gradients(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        """Set `scratch.gradients`."""

    def compute_invariant_step(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        """Set `scratch.steps` to the change in each prediction. The default is a plain gradient step."""
        for lane in range(first, end):
            scratch.steps[lane] = -scratch.rates[lane] * scratch.gradients[lane]


@cython.cclass
class BackpropagatedLoss(Loss):
    """A placeholder for hidden layers, whose gradients are set by backpropagation."""


@cython.cclass
class SquaredLoss(Loss):
    """(p - y)², times `weight_above` if p > y and `weight_below` otherwise. Unequal weights give an expectile."""

    weight_above: cython.float
    weight_below: cython.float

    def __init__(self, weight_above: float = 1, weight_below: float = 1) -> None:
        self.weight_above, self.weight_below = weight_above, weight_below

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_loss(self, prediction: cython.float, target: cython.float) -> cython.float:
        error = prediction - target
        return error * error * (self.weight_above if error > 0 else self.weight_below)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_gradients(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        weight_above = self.weight_above + self.weight_above
        weight_below = self.weight_below + self.weight_below
        for lane in range(first, end):
            error = scratch.predictions[lane] - scratch.targets[lane]
            scratch.gradients[lane] = error * (weight_above if error > 0 else weight_below)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_invariant_step(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        weight_above = self.weight_above + self.weight_above
        weight_below = self.weight_below + self.weight_below
        for lane in range(first, end):
            error = scratch.predictions[lane] - scratch.targets[lane]
            scratch.steps[lane] = error * exp_plus(
                -scratch.rates[lane] * (weight_above if error > 0 else weight_below), -1
            )


@cython.cclass
class LogisticLoss(Loss):
    """log(1 + exp(-y·p)) for y = ±1."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_loss(self, prediction: cython.float, target: cython.float) -> cython.float:
        margin = prediction * target
        return fast_log(exp_plus(-fmax32(margin, -margin), 1)) - fmin32(margin, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_gradients(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        saturated = _SATURATED_MARGIN
        for lane in range(first, end):
            margin = scratch.predictions[lane] * scratch.targets[lane]
            scratch.gradients[lane] = -scratch.targets[lane] * sigmoid(-margin) * (margin < saturated)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_invariant_step(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        """The margin m increases by the δ that solves δ + exp(m)·(exp(δ) - 1) = rate."""
        step_bound: cython.float = 0
        for lane in range(first, end):
            derivative = fabsf(scratch.gradients[lane])
            scratch.steps[lane] = (
                _approximate_margin_step(scratch.rates[lane] * derivative, derivative) * scratch.targets[lane]
            )
            step_bound += scratch.rates[lane] * derivative
        for lane in range(first, end if step_bound > _MAX_SERIES_STEP else first):
            if scratch.rates[lane] * fabsf(scratch.gradients[lane]) > _MAX_SERIES_STEP:
                margin = scratch.predictions[lane] * scratch.targets[lane]
                scratch.steps[lane] = _solve_margin_step(margin, scratch.rates[lane]) * scratch.targets[lane]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _approximate_margin_step(plain_step: cython.float, derivative: cython.float) -> cython.float:
    """Return four terms of the power series of δ in the plain gradient step."""
    one: cython.float = 1
    a: cython.float = (one - derivative) * cython.cast(cython.float, 0.5)
    third: cython.float = a * (a + a - cython.cast(cython.float, 1.0 / 3))
    fourth: cython.float = a * (
        a * (cython.cast(cython.float, 5.0 / 3) - cython.cast(cython.float, 5) * a)
        - cython.cast(cython.float, 1.0 / 12)
    )
    return plain_step * (one + plain_step * (plain_step * (third + plain_step * fourth) - a))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _solve_margin_step(margin: cython.float, rate: cython.float) -> cython.float:
    """Solve for δ by Halley's method."""
    margin = fmin32(fmax32(margin, -80), 20)
    odds = fast_exp(margin)
    step: cython.float = rate / (1 + odds)
    if step > 0.25:
        step = _apply_halley_iteration(fmin32(step, fmax32(fast_log(odds + rate) - margin, 0.25)), odds, rate)
    return _apply_halley_iteration(step, odds, rate)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _apply_halley_iteration(step: cython.float, odds: cython.float, rate: cython.float) -> cython.float:
    one: cython.float = 1
    half: cython.float = 0.5
    growth = odds * exp_plus(step, -1)
    residual = step + growth - rate
    derivative = one + odds + growth
    return step - residual * derivative / (derivative * derivative - half * residual * (odds + growth))


@cython.cclass
class QuantileLoss(Loss):
    """|p - y|, times `weight_above` if p > y and `weight_below` otherwise."""

    weight_above: cython.float
    weight_below: cython.float

    def __init__(self, weight_above: float, weight_below: float) -> None:
        self.weight_above, self.weight_below = weight_above, weight_below

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_derivative(self, prediction: cython.float, target: cython.float) -> cython.float:
        return self.weight_above if prediction > target else -self.weight_below if prediction < target else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_loss(self, prediction: cython.float, target: cython.float) -> cython.float:
        return (prediction - target) * self.compute_derivative(prediction, target)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_gradients(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        for lane in range(first, end):
            scratch.gradients[lane] = self.compute_derivative(
                scratch.predictions[lane], scratch.targets[lane]
            )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_invariant_step(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        for lane in range(first, end):
            step = -scratch.rates[lane] * scratch.gradients[lane]
            distance = scratch.targets[lane] - scratch.predictions[lane]
            scratch.steps[lane] = fmin32(step, distance) if distance > 0 else fmax32(step, distance)


@cython.cclass
class HingeLoss(QuantileLoss):
    """max(0, 1 - y·p) for y = ±1."""

    def __init__(self) -> None:
        super().__init__(1, 1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_derivative(self, prediction: cython.float, target: cython.float) -> cython.float:
        return -target if prediction * target < 1 else 0


@cython.cclass
class PoissonLoss(Loss):
    """exp(p) - y·p, where p is the log of the mean. The reported loss is the deviance, whose gradient is twice that."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_loss(self, prediction: cython.float, target: cython.float) -> cython.float:
        return 2 * (target * (log(target + 1e-6) - prediction) - target + exp(prediction))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_gradients(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        for lane in range(first, end):
            scratch.gradients[lane] = exp(scratch.predictions[lane]) - scratch.targets[lane]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_invariant_step(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        for lane in range(first, end):
            count: cython.double = scratch.targets[lane]
            rate: cython.double = scratch.rates[lane]
            mean = exp(scratch.predictions[lane])
            if count > 0:
                scratch.steps[lane] = -log(exp(-count * rate) - mean * expm1(-count * rate) / count)
            else:
                scratch.steps[lane] = -log1p(mean * rate)


def create_loss(name: str, quantile: float = 0.5) -> Loss:
    """Create the loss for a value of the `loss` option."""
    if name == "quantile":
        return QuantileLoss(1 - quantile, quantile)
    if name == "expectile":
        return SquaredLoss(1 - quantile, quantile)
    return {"squared": SquaredLoss, "logistic": LogisticLoss, "hinge": HingeLoss, "poisson": PoissonLoss}[
        name
    ]()
