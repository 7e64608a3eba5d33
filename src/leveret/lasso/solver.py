"""Proximal Newton method on working sets, for the objective in problem.py with the loss summed over rows.

Each iteration finds the features that violate the KKT conditions, adds the worst to the support, minimizes a
quadratic model of the objective over that working set, and runs a line search toward the minimizer. It stops
when the duality gap certifies that the objective is within the tolerance of the optimum.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leveret.lasso.column_matrix import ColumnMatrix, inner_product
from leveret.lasso.design_matrix import DesignMatrix
from leveret.lasso.losses import Datafit
from leveret.lasso.penalty import Penalty
from leveret.lasso.settings import LassoSettings
from leveret.lasso.subproblem import QuadraticModel, SubproblemSolver
from leveret.lasso.working_set import GradientScreening, WorkingSet, locate_features

_CANDIDATE_THRESHOLD = 0.9  # a feature is a candidate if |xⱼᵀr| exceeds this fraction of its L1 penalty
# Bounds on the relative tolerance of a subproblem.
_MAX_INNER_TOL, _MIN_INNER_TOL, _MIN_INNER_TOL_NONQUADRATIC = 0.3, 1e-3, 0.05
_ROUNDING_ERROR = 1e-14
_MAX_STALLED_ITERATIONS = 8  # after this many without improvement, rounding error is assumed to dominate


class Iterate(NamedTuple):
    """Sparse coefficients and the loss terms there. The intercept applies to the shifted columns."""

    features: np.ndarray
    values: np.ndarray
    intercept: float
    margins: np.ndarray
    loss: float
    residuals: np.ndarray
    curvature: np.ndarray


class SolverStatus(NamedTuple):
    objective: float
    gap: float  # an upper bound on the objective minus the optimum
    iteration_count: int
    converged: bool


type IterationCallback = Callable[[SolverStatus], None]


class ProximalNewtonSolver:
    """Keeps the current `iterate`, so that each call of `solve` is warm-started by the previous one."""

    def __init__(
        self,
        design: DesignMatrix,
        datafit: Datafit,
        l1_factors: np.ndarray,
        l2_factors: np.ndarray,
        settings: LassoSettings,
    ) -> None:
        self._design, self._datafit, self._settings = design, datafit, settings
        self._columns = design.columns
        self._penalty = Penalty(l1_factors, l2_factors, self._columns.norms, settings.positive)
        self._screening = GradientScreening(design, l1_factors)
        self._subproblem_solver = SubproblemSolver(design.executor.thread_count)
        self._working_set = WorkingSet(
            design, fit_intercept=settings.fit_intercept, has_fixed_curvature=datafit.is_quadratic
        )
        self._coefficients = np.zeros(self._columns.column_count)
        intercept = datafit.compute_null_intercept() if settings.fit_intercept else 0.0
        self.iterate = self._create_iterate(np.empty(0, np.intp), np.empty(0), intercept)
        residuals = self.iterate.residuals
        self._negligible_gap = _ROUNDING_ERROR * self.iterate.loss
        self._product_error = _ROUNDING_ERROR * inner_product(residuals, residuals) ** 0.5

    def set_penalty(self, l1: float, l2: float) -> None:
        self._penalty.l1, self._penalty.l2 = l1, l2

    def try_warm_start(self, features: np.ndarray, values: np.ndarray, intercept: float) -> None:
        """Move to these coefficients if they decrease the objective."""
        is_usable = self._columns.norms[features] > 0
        intercept *= self._settings.fit_intercept
        iterate = self._create_iterate(features[is_usable], values[is_usable], intercept)
        if self._compute_objective(iterate) < self._compute_objective(self.iterate):
            self._set_iterate(iterate)

    def compute_negative_gradient(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the features at which the gradient of the loss may be nonzero, and its negative there."""
        return self._screening.find_candidates(0, self._compute_dual_residuals()[1], self.iterate.features)

    def solve(self, tol: float, callback: IterationCallback | None = None) -> SolverStatus:
        """Iterate until the gap is at most `tol` times the objective, progress stalls or `max_iter` is reached."""
        best_dual, best_objective, stalled_count = 0.0, math.inf, 0
        for iteration in range(self._settings.max_iter + 1):
            objective = self._compute_objective(self.iterate)
            residuals, feasible = self._compute_dual_residuals()
            features, products = self._screening.find_candidates(
                _CANDIDATE_THRESHOLD * self._penalty.l1, feasible, self._get_required_features()
            )
            dual_terms = self._penalty.compute_dual_terms(features, products, self._product_error)
            dual = max(
                self._datafit.compute_dual(scale * feasible) - conjugate for scale, conjugate in dual_terms
            )
            has_improved = dual > best_dual or objective < best_objective
            stalled_count = 0 if has_improved else stalled_count + 1
            best_dual, best_objective = max(dual, best_dual), min(objective, best_objective)
            gap, target_gap = max(objective - best_dual, 0.0), tol * objective + self._negligible_gap
            status = SolverStatus(objective, gap, iteration, gap <= target_gap)
            if callback:
                callback(status)
            if (
                status.converged
                or not len(features)
                or stalled_count == _MAX_STALLED_ITERATIONS
                or iteration == self._settings.max_iter
            ):
                break
            if feasible is not residuals:
                products = self._columns.multiply_transposed(features, residuals)
            self._take_newton_step(features, products, residuals, objective, target_gap / gap)
        return status

    @property
    def _has_penalty(self) -> bool:
        return bool(self._penalty.l1 or self._penalty.l2)

    def _create_iterate(self, features: np.ndarray, values: np.ndarray, intercept: float) -> Iterate:
        margins = self._design.multiply_columns(features, values) + intercept
        return Iterate(features, values, intercept, margins, *self._datafit.evaluate(margins))

    def _set_iterate(self, iterate: Iterate) -> None:
        self._coefficients[self.iterate.features] = 0
        self._coefficients[iterate.features] = iterate.values
        is_nonzero = iterate.values != 0
        self.iterate = Iterate(iterate.features[is_nonzero], iterate.values[is_nonzero], *iterate[2:])

    def _compute_objective(self, iterate: Iterate) -> float:
        return iterate.loss + self._penalty.compute_value(iterate.features, iterate.values)

    def _get_required_features(self) -> np.ndarray:
        """Return the features that screening must keep: the support or, without a penalty, all."""
        return self.iterate.features if self._has_penalty else np.flatnonzero(self._columns.norms)

    def _compute_dual_residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals after a Newton step in the intercept, and after one in all unpenalized terms."""
        iterate, settings = self.iterate, self._settings
        residuals = iterate.residuals
        if settings.fit_intercept:
            residuals = residuals - iterate.curvature * (residuals.sum() / iterate.curvature.sum())
        unpenalized = self._screening.unpenalized if self._has_penalty else self._get_required_features()
        if settings.positive and len(unpenalized):
            unpenalized = unpenalized[self._coefficients[unpenalized] > 0]
        if not len(unpenalized):
            return residuals, residuals
        return residuals, _project_residuals(
            self._columns, unpenalized, residuals, iterate.curvature, fit_intercept=settings.fit_intercept
        )

    def _take_newton_step(
        self,
        candidates: np.ndarray,
        products: np.ndarray,
        residuals: np.ndarray,
        objective: float,
        gap_ratio: float,
    ) -> None:
        """`gap_ratio` is the target gap divided by the current gap."""
        violations, violator_count = self._penalty.compute_kkt_violations(
            candidates, products, self._coefficients
        )
        support_size = len(self.iterate.features)
        matrix = self._working_set.select_features(
            candidates, violations, support_size, self.iterate.curvature
        )
        features = matrix.features
        if features is not candidates:
            indices, is_candidate = locate_features(features, candidates)
            products = products[indices]
            products[~is_candidate] = self._columns.multiply_transposed(features[~is_candidate], residuals)
        # A tight tolerance is wasted on a model that lacks many violators, or that only approximates the loss.
        min_tol = _MIN_INNER_TOL if self._datafit.is_quadratic else _MIN_INNER_TOL_NONQUADRATIC
        inner_tol = max(gap_ratio / 2, min_tol)
        is_subset = matrix.column_count < self._columns.column_count
        if is_subset and (support_size or violator_count > matrix.column_count):
            inner_tol = max(inner_tol, min(_MAX_INNER_TOL, 3 * violator_count / max(support_size, 1)))
        origin, unit = self._coefficients[features], objective**0.5
        l1, l2 = self._penalty.compute_strengths(features, matrix.scales, unit)
        scales = matrix.scales / unit
        gradient = products / (matrix.scales * -unit)
        model = QuadraticModel(gradient, origin * scales, l1, l2, self._settings.positive)
        target = self._subproblem_solver.minimize_model(matrix, model, inner_tol) / scales
        self._run_line_search(features, origin, target, objective)

    def _run_line_search(
        self, features: np.ndarray, origin: np.ndarray, target: np.ndarray, objective: float
    ) -> None:
        """Backtrack from `target` toward `origin` until the Armijo condition holds."""
        iterate = self.iterate
        direction = target - origin
        margin_step = self._design.multiply_columns(features, direction)
        intercept_step = 0.0
        if self._settings.fit_intercept:
            residual_sum = iterate.residuals.sum() - inner_product(iterate.curvature, margin_step)
            intercept_step = residual_sum / iterate.curvature.sum()
            margin_step += intercept_step
        penalty_change = self._penalty.compute_value(features, target) - (objective - iterate.loss)
        predicted_change = min(penalty_change - inner_product(iterate.residuals, margin_step), 0)
        step_size = 1.0
        while step_size > 1e-18:
            margins, intercept = iterate.margins + margin_step, iterate.intercept + intercept_step
            trial = Iterate(features, target, intercept, margins, *self._datafit.evaluate(margins))
            max_objective = objective * (1 + _ROUNDING_ERROR) + 0.01 * step_size * predicted_change
            if self._compute_objective(trial) <= max_objective:
                self._set_iterate(trial)
                return
            step_size /= 2
            target = origin + step_size * direction
            margin_step, intercept_step = margin_step / 2, intercept_step / 2


def _project_residuals(
    columns: ColumnMatrix,
    unpenalized: np.ndarray,
    residuals: np.ndarray,
    curvature: np.ndarray,
    *,
    fit_intercept: bool,
) -> np.ndarray:
    """Make the residuals orthogonal to the `unpenalized` features, as dual feasibility requires.

    The result is what a Newton step in those features would leave, computed by conjugate gradients. With an
    intercept, the residuals sum to zero before and after.
    """
    preconditioner = columns.norms[unpenalized] ** -2
    tolerance = 1e-30 * inner_product(residuals, residuals)
    direction, previous_squared_norm = np.zeros(len(unpenalized)), 1.0
    for _ in range(min(5 * len(unpenalized) + 5, 200)):
        products = columns.multiply_transposed(unpenalized, residuals)
        squared_norm = inner_product(products, products * preconditioner)
        if squared_norm <= tolerance:
            break
        direction = products * preconditioner + squared_norm / previous_squared_norm * direction
        margins = columns.multiply_columns(unpenalized, direction)
        if fit_intercept:
            margins -= inner_product(margins, curvature) / curvature.sum()
        change = margins * curvature
        directional_curvature = inner_product(margins, change)
        if directional_curvature <= 0:
            break
        residuals = residuals - inner_product(products, direction) / directional_curvature * change
        previous_squared_norm = squared_norm
    return residuals
