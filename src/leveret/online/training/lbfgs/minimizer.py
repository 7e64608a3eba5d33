"""Minimizes f(w) + l2/2·|w|² + l1·|w|₁, one evaluation of f at a time.

L-BFGS (Liu and Nocedal 1989) with a diagonal preconditioner; with l1, OWL-QN (Andrew and Gao 2007). An evaluation
is a pass over all the data, so the line search accepts any step with sufficient decrease.
"""

import math
from typing import NamedTuple

import numpy as np

from leveret.errors import DivergedError
from leveret.online.training.config import LBFGSConfig
from leveret.online.training.lbfgs.history import CorrectionHistory
from leveret.online.training.lbfgs.vector_kernels import compute_dot
from leveret.parallel.executor import ThreadExecutor

_SUFFICIENT_DECREASE = 1e-4
_MIN_RESOLVABLE_DECREASE = 1e-9  # relative, in single precision
_CONVERGENCE_WINDOW = 3  # steps


class Regularization(NamedTuple):
    l1: float = 0.0
    l2: float = 0.0
    exempt_indices: np.ndarray = np.zeros(0, np.intp)


class LBFGSMinimizer:
    """Evaluate f at `trial_point`, call `report_evaluation`, and repeat until `has_converged`.

    `point` is the best so far. `scales` is the preconditioner, about 1/√curvature; a scale of 0 fixes its weight.
    """

    def __init__(
        self,
        start: np.ndarray,
        scales: np.ndarray,
        penalty: Regularization,
        config: LBFGSConfig,
        threads: ThreadExecutor,
    ) -> None:
        self.point = self.trial_point = start
        self.objective_values: list[float] = []  # at each accepted point
        self.has_converged = False
        self._scales, self._penalty, self._config = scales, penalty, config
        self._inverse_scales = np.divide(1, scales, out=np.zeros_like(scales), where=scales > 0)
        self._history = CorrectionHistory(len(start), config.lbfgs_memory, threads)
        # In preconditioned coordinates. The pseudo-gradient includes the L1 term.
        self._gradient = self._pseudo_gradient = self._direction = np.zeros_like(start)
        self._step_length, self._retry_count = 1.0, 0

    def report_evaluation(self, value: float, gradient: np.ndarray | None) -> bool:
        """Return whether the trial point was accepted. `gradient` is overwritten; it is None if f is not finite."""
        if gradient is None or not math.isfinite(value + compute_dot(gradient, gradient)):
            if not self.objective_values:
                raise DivergedError("the loss or its gradient is not finite; scale down very large values")
            return self._rescale_step(0.1)
        value += self._add_penalty(gradient)
        gradient *= self._scales
        if not self.objective_values:
            self._accept_step(value, gradient)
            squared_norm = compute_dot(self._pseudo_gradient, self._pseudo_gradient)
            self._compute_direction(min(1.0, 2 * value / max(squared_norm, 1e-300)))
            return True
        step, gradient_change = (
            (self.trial_point - self.point) * self._inverse_scales,
            gradient - self._gradient,
        )
        predicted_decrease, curvature = (
            -compute_dot(self._pseudo_gradient, step),
            compute_dot(step, gradient_change),
        )
        decrease = self.objective_values[-1] - value
        if predicted_decrease <= _MIN_RESOLVABLE_DECREASE * self.objective_values[-1]:
            self.has_converged = True
            return False
        if decrease < _SUFFICIENT_DECREASE * predicted_decrease:  # backtrack by quadratic interpolation
            return self._rescale_step(
                min(max(predicted_decrease / (predicted_decrease - decrease) / 2, 0.01), 0.5)
            )
        has_curvature = curvature > 1e-4 * predicted_decrease
        may_refine = self._config.exact_steps and has_curvature and not self._retry_count
        if may_refine and abs(predicted_decrease / curvature - 1) > 0.1:
            return self._rescale_step(min(predicted_decrease / curvature, 100))
        if has_curvature:
            self._history.add_pair(step, gradient_change)
        self._accept_step(value, gradient)
        self._compute_direction(1.0 if has_curvature else self._step_length * (1 if self._retry_count else 4))
        return True

    def _add_penalty(self, gradient: np.ndarray) -> float:
        """Add the L2 term to `gradient`, and return the value of both penalties."""
        l1, l2, exempt_indices = self._penalty
        if not (l1 or l2):
            return 0.0
        weights = self.trial_point.copy()
        weights[exempt_indices] = 0
        value = l2 / 2 * compute_dot(weights, weights) + (
            l1 * compute_dot(weights, np.sign(weights)) if l1 else 0
        )
        weights *= np.float32(l2)
        gradient += weights
        return value

    def _accept_step(self, value: float, gradient: np.ndarray) -> None:
        values = self.objective_values
        self.point, self._gradient, self._pseudo_gradient = self.trial_point, gradient, gradient
        values.append(value)
        if self._penalty.l1:
            l1 = self._scales * np.float32(self._penalty.l1)
            l1[self._penalty.exempt_indices] = 0
            self._pseudo_gradient = gradient + np.where(
                self.point, np.sign(self.point) * l1, np.clip(-gradient, -l1, l1)
            )
        if len(values) > _CONVERGENCE_WINDOW:
            mean_decrease = (values[-1 - _CONVERGENCE_WINDOW] - value) / _CONVERGENCE_WINDOW
            self.has_converged = mean_decrease <= self._config.tolerance * value
        self.has_converged |= value <= _MIN_RESOLVABLE_DECREASE * values[0] or not self._pseudo_gradient.any()

    def _compute_direction(self, step_length: float) -> None:
        self._direction = self._history.compute_direction(self._pseudo_gradient)
        if self._penalty.l1:  # a weight leaves zero only in a descent direction
            self._direction[(self.point == 0) & (self._direction * self._pseudo_gradient >= 0)] = 0
        self._step_length, self._retry_count = step_length, 0
        self._update_trial_point()

    def _rescale_step(self, factor: float) -> bool:
        self._step_length *= factor
        self._retry_count += 1
        self._update_trial_point()
        return False

    def _update_trial_point(self) -> None:
        self.trial_point = self._direction * self._scales
        self.trial_point *= np.float32(self._step_length)
        self.trial_point += self.point
        if self._penalty.l1:  # project onto the current orthant
            changes_sign = self.trial_point * self.point < 0
            changes_sign[self._penalty.exempt_indices] = False
            self.trial_point[changes_sign] = 0

    def get_state(self) -> dict[str, np.ndarray]:
        return {
            "point": self.point,
            "gradient": self._gradient,
            "pseudo_gradient": self._pseudo_gradient,
            "direction": self._direction,
            "scalars": np.array(
                [self._step_length, self._retry_count, self.has_converged, *self.objective_values]
            ),
            **self._history.get_state(),
        }

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self.point, self._gradient, self._pseudo_gradient, self._direction = (
            state[name].reshape(self.point.shape)
            for name in ("point", "gradient", "pseudo_gradient", "direction")
        )
        self._step_length, retry_count, has_converged, *self.objective_values = state["scalars"].tolist()
        self._retry_count, self.has_converged = int(retry_count), bool(has_converged)
        self._history.set_state(state)
        self._update_trial_point()
