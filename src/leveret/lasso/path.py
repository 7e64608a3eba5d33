"""Solves a `Problem` at one alpha, or at a decreasing sequence of alphas with warm starts."""

from collections.abc import Callable, Sequence
from copy import replace
from typing import NamedTuple

import numpy as np

from leveret.errors import SettingsError
from leveret.lasso.column_matrix import inner_product
from leveret.lasso.design_matrix import DesignMatrix
from leveret.lasso.gram_reduction import reduce_problem, should_reduce
from leveret.lasso.losses import Datafit, LogisticDatafit, SquaredDatafit
from leveret.lasso.problem import MAX_MAGNITUDE, Problem
from leveret.lasso.solver import IterationCallback, ProximalNewtonSolver
from leveret.lasso.working_set import locate_features
from leveret.parallel.executor import ThreadExecutor


class Solution(NamedTuple):
    """The result at one alpha. `objective` and `gap` use the mean loss."""

    alpha: float
    features: np.ndarray  # the sorted indices of the nonzero coefficients
    values: np.ndarray
    intercept: float
    objective: float
    gap: float
    iteration_count: int
    converged: bool

    def to_dense(self, feature_count: int) -> np.ndarray:
        coefficients = np.zeros(feature_count)
        coefficients[self.features] = self.values
        return coefficients

    def format_warning(self) -> str:
        """Describe a failure to converge."""
        return (
            f"the solver did not converge in {self.iteration_count} iterations: the duality gap is "
            f"{self.gap / self.objective:.2g} of the objective; increase `max_iter`, `tol` or the penalty"
        )


class PathSolver:
    """Solves a problem at any alpha, warm-started from the two previous solutions.

    `solve_count` is the expected number of calls of `solve`. Pass the `history` of another solver for the same
    problem to continue its path.
    """

    def __init__(self, problem: Problem, solve_count: int = 1, history: Sequence[Solution] = ()) -> None:
        self._settings = settings = problem.settings
        self._total_weight = float(problem.weights.sum())
        self.history = list(history)
        executor = ThreadExecutor(settings.threads)
        # The inner solver sees the columns minus `_column_shifts`, and the targets minus `_target_shift`.
        self._target_shift = 0.0
        datafit: Datafit
        if should_reduce(problem, solve_count):
            reduced = reduce_problem(problem)
            design = DesignMatrix(reduced.matrix, executor, center=False)
            datafit = SquaredDatafit(reduced.targets, np.ones(len(reduced.targets)))
            self._column_shifts, self._target_shift = reduced.means[:-1], reduced.means[-1]
            settings = replace(settings, fit_intercept=False)
            factors = _compute_penalty_factors(problem, lambda: design.columns.norms**2 / self._total_weight)
        else:
            design = DesignMatrix(problem.matrix, executor, center=settings.fit_intercept)
            self._column_shifts = design.columns.shifts
            if settings.loss == "squared" and settings.fit_intercept:
                self._target_shift = problem.targets[problem.weights.argmax()]
            datafit_class = LogisticDatafit if settings.loss == "logistic" else SquaredDatafit
            datafit = datafit_class(problem.targets - self._target_shift, problem.weights)
            factors = _compute_penalty_factors(problem, lambda: design.compute_variances(problem.weights))
        self.l1_factors, l2_factors = factors
        self._solver = ProximalNewtonSolver(design, datafit, self.l1_factors, l2_factors, settings)

    def compute_alpha_max(self) -> float:
        """Return the smallest alpha at which every penalized coefficient is zero. Call it before `solve`."""
        if self._settings.l1_ratio == 0:
            raise SettingsError(
                "with `l1_ratio=0` no alpha makes the coefficients zero; set alpha explicitly"
            )
        factors = self.l1_factors
        self._solver.set_penalty(MAX_MAGNITUDE, 0)
        if not factors.all():
            self._solver.solve(0)
        features, negative_gradient = self._solver.compute_negative_gradient()
        correlations = negative_gradient if self._settings.positive else abs(negative_gradient)
        is_penalized = factors[features] > 0
        max_correlation = (correlations[is_penalized] / factors[features[is_penalized]]).max(initial=0)
        return float(max_correlation / (self._total_weight * self._settings.l1_ratio))

    def create_alpha_grid(self, count: int, eps: float) -> np.ndarray:
        """Return `count` log-spaced values from alpha_max down to `eps` times it."""
        return (self.compute_alpha_max() or 1.0) * np.geomspace(1, eps, count)

    def solve(
        self,
        alpha: float,
        callback: IterationCallback | None = None,
        warm_start: tuple[np.ndarray, float] | None = None,
    ) -> Solution:
        """`warm_start` holds dense coefficients and an intercept, and is used if it decreases the objective."""
        solver, settings, weight = self._solver, self._settings, self._total_weight
        solver.set_penalty(weight * alpha * settings.l1_ratio, weight * alpha * (1 - settings.l1_ratio))
        if warm_start and warm_start[0].shape == self._column_shifts.shape:
            coefficients, intercept = warm_start
            features = np.flatnonzero(coefficients > 0 if settings.positive else coefficients)
            self._try_warm_start(features, coefficients[features].astype(float), intercept)
        elif self.history:
            latest = self.history[-1]
            if not len(solver.iterate.features):
                self._try_warm_start(latest.features, latest.values, latest.intercept)
            self._try_extrapolation(alpha, self.history[0], latest)
        objective, gap, iteration_count, converged = solver.solve(settings.tol, callback)
        features, values, intercept = solver.iterate[:3]
        intercept += self._target_shift - inner_product(self._column_shifts[features], values)
        solution = Solution(
            alpha,
            features,
            values,
            float(intercept),
            objective / weight,
            gap / weight,
            iteration_count,
            converged,
        )
        self.history = [*self.history[-1:], solution]
        return solution

    def _try_extrapolation(self, alpha: float, older: Solution, newer: Solution) -> None:
        """Extrapolate linearly from two solutions. For the Lasso this is exact while the support is unchanged."""
        if not (older.alpha > newer.alpha > alpha and len(older.features)):
            return
        ratio = min((newer.alpha - alpha) / (older.alpha - newer.alpha), 1.0)
        indices, is_in_older = locate_features(newer.features, older.features)
        values = newer.values + ratio * (newer.values - older.values[indices] * is_in_older)
        overshoot = values * (values * newer.values < 0)
        intercept = newer.intercept + ratio * (newer.intercept - older.intercept)
        intercept += inner_product(self._column_shifts[newer.features], overshoot)
        self._try_warm_start(newer.features, values - overshoot, intercept)

    def _try_warm_start(self, features: np.ndarray, values: np.ndarray, intercept: float) -> None:
        shifted = intercept - self._target_shift + inner_product(self._column_shifts[features], values)
        self._solver.try_warm_start(features, values, shifted)


def _compute_penalty_factors(
    problem: Problem, compute_variances: Callable[[], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the L1 and L2 factor of each feature. Standardizing a feature is equivalent to scaling its penalty."""
    factors = np.ones(problem.matrix.shape[1]) if problem.penalty_factors is None else problem.penalty_factors
    if not problem.settings.standardize:
        return factors, factors
    variances = compute_variances()
    variances[variances == 0] = 1
    return factors * np.sqrt(variances), factors * variances
