"""The functional API: regularization paths, and replacements for Shotgun's two functions."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from leveret.errors import SettingsError
from leveret.lasso.cross_validation import ValidationCurve
from leveret.lasso.design_matrix import MatrixLike
from leveret.lasso.path import PathSolver, Solution
from leveret.lasso.problem import Problem, build_problem, validate_alpha
from leveret.lasso.settings import CrossValidationSettings, LassoSettings, LossName
from leveret.parallel.executor import resolve_n_jobs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOTGUN_TOL = 1e-5


@dataclass(frozen=True)
class RegularizationPath:
    """Solutions at decreasing alphas: the result of `lasso_path`, and the `path_` of the CV estimators.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
        The penalty strengths, in decreasing order.
    coefs : sparse array of shape (n_alphas, n_features)
        The coefficients at each alpha.
    intercepts : ndarray of shape (n_alphas,)
        The intercept at each alpha.
    dual_gaps : ndarray of shape (n_alphas,)
        Upper bounds on the distance of each objective from its optimum.

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> path = leveret.lasso_path(X, y, alphas=[1.0, 0.1])
    >>> path.coefs.count_nonzero(axis=1).tolist()
    [3, 7]
    """

    alphas: np.ndarray
    coefs: sparse.csr_array
    intercepts: np.ndarray
    dual_gaps: np.ndarray

    @classmethod
    def from_solutions(cls, solutions: Sequence[Solution], feature_count: int) -> Self:
        alphas, features, values, intercepts, _, gaps, *_ = zip(*solutions, strict=True)
        starts = np.cumsum([0, *map(len, features)])
        coefs = sparse.csr_array(
            (np.concatenate(values), np.concatenate(features), starts), (len(alphas), feature_count)
        )
        return cls(np.array(alphas), coefs, np.array(intercepts), np.array(gaps))

    def plot(
        self,
        get_feature_name: Callable[[int], str] = str,
        validation: ValidationCurve | None = None,
        selected_alpha: float | None = None,
    ) -> Figure:
        """Plot the coefficients against alpha. Requires the extra `leveret[plots]`.

        Parameters
        ----------
        get_feature_name : callable, default=str
            Maps a column index to its label in the legend.
        validation : ValidationCurve, optional
            A curve to draw below the path.
        selected_alpha : float, optional
            An alpha to mark.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from leveret.reporting.plots import plot_regularization_path  # noqa: PLC0415 (start-up time)

        curve = (validation.alphas, validation.mean, validation.standard_error) if validation else None
        return plot_regularization_path(self.alphas, self.coefs, get_feature_name, curve, selected_alpha)


def lasso_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    alphas: int | ArrayLike = 100,
    eps: float = 1e-3,
    loss: LossName = "squared",
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    standardize: bool = False,
    positive: bool = False,
    sample_weight: ArrayLike | None = None,
    penalty_factors: ArrayLike | None = None,
    tol: float = 1e-4,
    max_iter: int = 1000,
    n_jobs: int | None = None,
) -> RegularizationPath:
    """Compute the regularization path of the Lasso, the elastic net or L1 logistic regression.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The design matrix.
    y : array-like of shape (n_samples,)
        The targets, or two class labels for the logistic loss.
    alphas : int or array-like, default=100
        The alphas to solve at, or the size of a log-spaced grid from `alpha_max` down to `eps` times it.
    eps : float, default=1e-3
        The ratio of the grid's smallest alpha to its largest.
    loss : {"squared", "logistic"}, default="squared"
        The loss function.
    l1_ratio : float, default=1.0
        The fraction of the penalty that is L1; the rest is L2.
    fit_intercept : bool, default=True
        Whether to fit an unpenalized intercept.
    standardize : bool, default=False
        Whether to penalize each feature as if it had unit variance.
    positive : bool, default=False
        Whether to constrain the coefficients to be non-negative.
    sample_weight : array-like of shape (n_samples,), optional
        Non-negative row weights.
    penalty_factors : array-like of shape (n_features,), optional
        Per-feature multipliers of the penalty; 0 leaves a feature unpenalized.
    tol : float, default=1e-4
        Stop when the duality gap is at most this fraction of the objective.
    max_iter : int, default=1000
        The maximum number of iterations (working sets) per alpha.
    n_jobs : int, optional
        The number of threads; all cores by default. The result does not depend on it.

    Returns
    -------
    RegularizationPath
        The solutions, in decreasing order of alpha.

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> path = leveret.lasso_path(X, y, alphas=20)
    >>> path.coefs.shape
    (20, 10)
    """
    settings = LassoSettings(
        loss=loss,
        l1_ratio=l1_ratio,
        fit_intercept=fit_intercept,
        standardize=standardize,
        positive=positive,
        tol=tol,
        max_iter=max_iter,
        threads=resolve_n_jobs(n_jobs),
    )
    problem = build_problem(X, y, settings, sample_weight, penalty_factors)
    solver, grid = create_solver_and_grid(problem, alphas, eps)
    solutions = [solver.solve(alpha) for alpha in grid]
    warn_if_unconverged(solutions)
    return RegularizationPath.from_solutions(solutions, problem.matrix.shape[1])


def alpha_max(
    X: MatrixLike,
    y: ArrayLike,
    *,
    loss: LossName = "squared",
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    standardize: bool = False,
    positive: bool = False,
    sample_weight: ArrayLike | None = None,
    penalty_factors: ArrayLike | None = None,
    tol: float = 1e-4,
    max_iter: int = 1000,
    n_jobs: int | None = None,
) -> float:
    """Compute the smallest alpha at which every penalized coefficient is zero.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The design matrix.
    y : array-like of shape (n_samples,)
        The targets, or two class labels for the logistic loss.
    loss : {"squared", "logistic"}, default="squared"
        The loss function.
    l1_ratio : float, default=1.0
        The fraction of the penalty that is L1; the rest is L2.
    fit_intercept : bool, default=True
        Whether to fit an unpenalized intercept.
    standardize : bool, default=False
        Whether to penalize each feature as if it had unit variance.
    positive : bool, default=False
        Whether to constrain the coefficients to be non-negative.
    sample_weight : array-like of shape (n_samples,), optional
        Non-negative row weights.
    penalty_factors : array-like of shape (n_features,), optional
        Per-feature multipliers of the penalty; 0 leaves a feature unpenalized.
    tol : float, default=1e-4
        Stop when the duality gap is at most this fraction of the objective.
    max_iter : int, default=1000
        The maximum number of iterations (working sets) per alpha.
    n_jobs : int, optional
        The number of threads; all cores by default. The result does not depend on it.

    Returns
    -------
    float

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(leveret.alpha_max(X, y), 3)
    2.148
    """
    settings = LassoSettings(
        loss=loss,
        l1_ratio=l1_ratio,
        fit_intercept=fit_intercept,
        standardize=standardize,
        positive=positive,
        tol=tol,
        max_iter=max_iter,
        threads=resolve_n_jobs(n_jobs),
    )
    problem = build_problem(X, y, settings, sample_weight, penalty_factors)
    return PathSolver(problem, solve_count=0).compute_alpha_max()


def shotgun_lasso(
    A: MatrixLike,
    y: MatrixLike,
    lam: float,
    *,
    tol: float = 1e-5,
    max_iter: int = 1000,
    positive: bool = False,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Minimize Shotgun's Lasso objective, ‖Ax - y‖² + λ‖x‖₁.

    Parameters
    ----------
    A : array-like or sparse matrix of shape (n_samples, n_features)
        The design matrix.
    y : array-like of shape (n_samples,)
        The targets.
    lam : float
        The penalty strength λ.
    tol : float, default=1e-5
        Stop when the duality gap is at most this fraction of the objective.
    max_iter : int, default=1000
        The maximum number of iterations (working sets) per alpha.
    positive : bool, default=False
        Whether to constrain the coefficients to be non-negative.
    n_jobs : int, optional
        The number of threads; all cores by default. The result does not depend on it.

    Returns
    -------
    ndarray of shape (n_features,)
        The minimizer x.

    Examples
    --------
    >>> import leveret
    >>> leveret.shotgun_lasso([[1, 0], [0, 1]], [3, 0.5], 2.0).round(3).tolist()
    [2.0, 0.0]
    """
    settings = LassoSettings(
        loss="squared",
        fit_intercept=False,
        positive=positive,
        tol=tol,
        max_iter=max_iter,
        threads=resolve_n_jobs(n_jobs),
    )
    return _solve_shotgun_problem(build_problem(A, y, settings), lam)


def shotgun_logreg(
    A: MatrixLike,
    y: MatrixLike,
    lam: float,
    *,
    tol: float = 1e-5,
    max_iter: int = 1000,
    positive: bool = False,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Minimize Shotgun's logistic objective, Σ log(1 + exp(-yᵢ Aᵢx)) + λ‖x‖₁.

    Parameters
    ----------
    A : array-like or sparse matrix of shape (n_samples, n_features)
        The design matrix.
    y : array-like of shape (n_samples,)
        Two class labels. The greater is encoded as 1 and the other as -1.
    lam : float
        The penalty strength λ.
    tol : float, default=1e-5
        Stop when the duality gap is at most this fraction of the objective.
    max_iter : int, default=1000
        The maximum number of iterations (working sets) per alpha.
    positive : bool, default=False
        Whether to constrain the coefficients to be non-negative.
    n_jobs : int, optional
        The number of threads; all cores by default. The result does not depend on it.

    Returns
    -------
    ndarray of shape (n_features,)
        The minimizer x.

    Examples
    --------
    >>> import leveret
    >>> leveret.shotgun_logreg([[1, 0], [0, 1]], [1, -1], 0.25).round(1).tolist()
    [1.1, -1.1]
    """
    settings = LassoSettings(
        loss="logistic",
        fit_intercept=False,
        positive=positive,
        tol=tol,
        max_iter=max_iter,
        threads=resolve_n_jobs(n_jobs),
    )
    return _solve_shotgun_problem(build_problem(A, y, settings), lam)


def _solve_shotgun_problem(problem: Problem, lam: float) -> np.ndarray:
    solution = PathSolver(problem).solve(validate_alpha(lam, "lam") / get_shotgun_scale(problem))
    warn_if_unconverged([solution], stacklevel=4)
    return solution.to_dense(problem.matrix.shape[1])


def get_shotgun_scale(problem: Problem) -> int:
    """Return the ratio of Shotgun's objective to the mean objective, which is also λ / alpha."""
    return len(problem.targets) * (2 if problem.settings.loss == "squared" else 1)


def create_solver_and_grid(
    problem: Problem, alphas: int | ArrayLike, eps: float
) -> tuple[PathSolver, np.ndarray]:
    """Return a solver and the decreasing alphas to solve at. `alphas` is a count or a list of values."""
    if isinstance(alphas, numbers.Integral):
        settings = CrossValidationSettings(alphas=int(alphas), eps=eps)
        solver = PathSolver(problem, settings.alphas)
        return solver, solver.create_alpha_grid(settings.alphas, settings.eps)
    values = np.asarray(alphas, object)
    if values.ndim != 1 or not len(values):
        raise SettingsError(f"`alphas` must be an integer or a non-empty list of numbers, got {alphas!r}")
    grid = np.sort([validate_alpha(alpha) for alpha in values])[::-1]
    return PathSolver(problem, len(grid)), grid


def warn_if_unconverged(solutions: Iterable[Solution], stacklevel: int = 3) -> None:
    """Issue one `ConvergenceWarning`, for the solution with the largest relative gap."""
    if unconverged := [solution for solution in solutions if not solution.converged]:
        from sklearn.exceptions import ConvergenceWarning  # noqa: PLC0415 (start-up time)

        worst = max(unconverged, key=lambda solution: solution.gap / solution.objective)
        warnings.warn(worst.format_warning(), ConvergenceWarning, stacklevel=stacklevel)
