"""Minimizes the quadratic model of a working set by coordinate descent or the active-set method, by cost."""

import math
from typing import NamedTuple

import numpy as np

from leveret.lasso import shotgun
from leveret.lasso.active_set import ActiveSetSolver
from leveret.lasso.coordinate_descent import CoordinateDescent
from leveret.lasso.working_set_matrix import WorkingSetMatrix

SWEEPS_BEFORE_SHOTGUN = 20  # fewer sweeps would not amortize the estimate of P*
_MAX_SWEEPS = 1000
_MAX_GRAM_COLUMNS = 4000
_SWEEP_OVERHEAD = 2000  # all costs are in sparse entries read


class QuadraticModel(NamedTuple):
    """The terms of the objective in coordinate_descent.py."""

    gradient: np.ndarray
    origin: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    positive: bool


class SubproblemSolver:
    """Runs sweeps up to the cost of an exact solve, and predicts their number from the previous subproblem."""

    def __init__(self, thread_count: int) -> None:
        self._executor = shotgun.ShotgunExecutor(thread_count)
        self._sweeps_per_digit = 5.0
        self._schedule = shotgun.SEQUENTIAL
        self._scheduled_column_count = 0

    def minimize_model(self, matrix: WorkingSetMatrix, model: QuadraticModel, tol: float) -> np.ndarray:
        """Return the minimizer, or a point where a sweep's step is at most `tol` times the first one."""
        break_even_sweeps = _estimate_active_set_cost(matrix, model) / (
            2 * matrix.read_cost + _SWEEP_OVERHEAD
        )
        point, digits = model.origin, 0.3 - math.log10(tol)
        if break_even_sweeps > min(self._sweeps_per_digit * digits, _MAX_SWEEPS):
            max_sweeps = min(break_even_sweeps, _MAX_SWEEPS)
            point, sweep_count = self._run_sweeps(matrix, model, tol, int(max_sweeps))
            self._sweeps_per_digit = (sweep_count or 3 * max_sweeps) / digits
            if sweep_count or break_even_sweeps > _MAX_SWEEPS:
                return point
        active_set = ActiveSetSolver(matrix.compute_gram(), model, point)
        while not active_set.run_steps():
            pass
        return active_set.point

    def _run_sweeps(
        self, matrix: WorkingSetMatrix, model: QuadraticModel, tol: float, max_sweeps: int
    ) -> tuple[np.ndarray, int | None]:
        """Return the final point, and the number of sweeps or None if it has not converged."""
        if not self._scheduled_column_count / 2 < matrix.column_count < self._scheduled_column_count * 2:
            self._schedule, self._scheduled_column_count = shotgun.SEQUENTIAL, 0
        descent = CoordinateDescent(matrix, model)
        first_norm = previous_norm = momentum = 0.0
        convergence_rate = 0.5  # a moving average of the ratio of consecutive step norms
        for sweep_count in range(1, max_sweeps + 1):
            if sweep_count == SWEEPS_BEFORE_SHOTGUN and not self._scheduled_column_count:
                self._schedule = shotgun.create_schedule(matrix)
                self._scheduled_column_count = matrix.column_count
            descent.begin_sweep(momentum, previous_norm)
            step_norm = self._executor.run_sweep(descent, self._schedule) ** 0.5
            if previous_norm:
                convergence_rate = (convergence_rate + min(step_norm / previous_norm, 1)) / 2
            first_norm, previous_norm = first_norm or step_norm, step_norm
            if descent.finish_sweep():
                if step_norm <= tol * first_norm:
                    return descent.point, sweep_count
                # The relation between Nesterov's optimal momentum and its convergence rate on a quadratic.
                momentum = convergence_rate / (2 - convergence_rate)
            elif momentum:
                momentum = 0.0
            elif self._schedule.partition_count > 1:
                self._schedule = shotgun.SEQUENTIAL
            else:  # only rounding error remains
                return descent.point, sweep_count
        return descent.point, None


def _estimate_active_set_cost(matrix: WorkingSetMatrix, model: QuadraticModel) -> float:
    column_count, dense_count = matrix.column_count, matrix.dense_count
    if column_count > _MAX_GRAM_COLUMNS:
        return math.inf
    dense_cost = (dense_count / 25 + 2) * dense_count * matrix.row_count
    gram_cost = dense_cost + (column_count + dense_count) * matrix.sparse_entry_count / 2
    support_size = int(np.count_nonzero(model.origin))
    active_count = min((support_size + column_count) / 2, max(matrix.row_count, support_size))
    step_count = (column_count - support_size) / 2 + 2
    return gram_cost + active_count**3 / 20 + step_count * active_count * (column_count + active_count) / 5
