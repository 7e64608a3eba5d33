"""Selects alpha by cross-validation. All folds advance along the path together, a few alphas at a time."""

from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from leveret.errors import DataError
from leveret.lasso.design_matrix import to_column_major
from leveret.lasso.gram_reduction import should_reduce
from leveret.lasso.losses import compute_row_losses
from leveret.lasso.path import PathSolver, Solution
from leveret.lasso.problem import Problem
from leveret.lasso.settings import SelectionRule
from leveret.parallel.executor import Executor, ThreadExecutor

type Split = tuple[np.ndarray, np.ndarray]  # training rows and validation rows

_ALPHAS_PER_STEP, _ALPHAS_PER_REDUCED_STEP = 10, 100
_MIN_ALPHAS_WITHOUT_IMPROVEMENT = 10  # before early stopping


@dataclass(frozen=True)
class ValidationCurve:
    """Cross-validation losses along a regularization path: the `validation_` of the CV estimators.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
        The penalty strengths, in decreasing order.
    losses : ndarray of shape (n_alphas, n_folds)
        The mean squared error or the log loss on each fold.
    unconverged : tuple of Solution
        The fits that did not reach the tolerance.

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_diabetes
    >>> curve = leveret.LassoCV(alphas=20).fit(*load_diabetes(return_X_y=True)).validation_
    >>> curve.losses.shape, curve.mean.shape
    ((20, 5), (20,))
    >>> curve.select_index("1se") <= curve.select_index("best")
    True
    """

    alphas: np.ndarray
    losses: np.ndarray
    unconverged: tuple[Solution, ...] = ()

    @property
    def mean(self) -> np.ndarray:
        """The mean loss over the folds, for each alpha."""
        return np.asarray(self.losses.mean(axis=1))

    @property
    def standard_error(self) -> np.ndarray:
        """The standard error of `mean`."""
        return np.asarray(self.losses.std(axis=1) / max(self.losses.shape[1] - 1, 1) ** 0.5)

    def select_index(self, rule: SelectionRule) -> int:
        """Select an alpha.

        Parameters
        ----------
        rule : {"best", "1se"}
            The alpha with the lowest mean loss, or the largest within one standard error of it.

        Returns
        -------
        int
            An index into `alphas`.
        """
        best = int(self.mean.argmin())
        if rule == "best":
            return best
        return int((self.mean <= self.mean[best] + self.standard_error[best]).argmax())


@dataclass(frozen=True)
class FoldState:
    """A fold's rows, and its results for the alphas solved so far."""

    train_rows: np.ndarray
    validation_rows: np.ndarray
    losses: tuple[float, ...] = ()
    objectives: tuple[float, ...] = ()
    unconverged: tuple[Solution, ...] = ()
    history: tuple[Solution, ...] = ()

    @property
    def relative_objective(self) -> float:
        """The latest objective divided by the first."""
        return self.objectives[-1] / (self.objectives[0] or 1)


def make_cv_splits(problem: Problem, fold_count: int, seed: int | np.random.Generator | None) -> list[Split]:
    """Assign the rows with a positive weight to shuffled folds, stratified by class."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(problem.weights))
    if len(rows) < fold_count:
        raise DataError(
            f"{len(rows)} samples are too few for {fold_count} folds; use fewer folds, or set `alpha`"
        )
    if problem.settings.loss == "logistic":
        rows = rows[np.argsort(problem.targets[rows], kind="stable")]
        if min((problem.targets[rows] == label).sum() for label in (-1, 1)) < 2:
            raise DataError("cross-validation requires two rows of each class; add rows, or set `alpha`")
    return [
        (np.delete(rows, np.s_[fold::fold_count]), np.sort(rows[fold::fold_count]))
        for fold in range(fold_count)
    ]


def cross_validate(
    problem: Problem,
    alphas: np.ndarray,
    splits: Sequence[Split],
    *,
    early_stopping: bool = False,
    callback: Callable[[ValidationCurve], None] | None = None,
    executor: Executor | None = None,
) -> ValidationCurve:
    """Compute the validation curve. The folds run on `executor`, by default on the threads of this process."""
    local_executor = ThreadExecutor(problem.settings.threads)
    executor = executor or local_executor
    settings = replace(problem.settings, threads=max(local_executor.thread_count // len(splits), 1))
    shared = executor.broadcast(replace(problem, matrix=to_column_major(problem.matrix), settings=settings))
    # Each step creates new solvers, and for a reduced problem that is nearly all of the work.
    stride = _ALPHAS_PER_REDUCED_STEP if should_reduce(problem, len(alphas)) else _ALPHAS_PER_STEP
    folds = [FoldState(*split) for split in splits]
    for end in range(stride, len(alphas) + stride, stride):
        folds = list(executor.map(advance_fold, folds, shared, alphas[end - stride : end]))
        unconverged = tuple(solution for fold in folds for solution in fold.unconverged)
        curve = ValidationCurve(alphas[:end], np.column_stack([fold.losses for fold in folds]), unconverged)
        if callback:
            callback(curve)
        if early_stopping and _should_stop_early(curve.mean, folds, problem.matrix.shape[1]):
            break
    return curve


def advance_fold(fold: FoldState, problem: Problem, alphas: np.ndarray) -> FoldState:
    """Solve a fold at more alphas. This is a pure function with picklable arguments, so it can run remotely."""
    rows = np.arange(len(problem.targets))
    if not problem.weights[fold.validation_rows].any():
        raise DataError("a fold has no validation row with a positive weight; use fewer folds")
    # Validation rows get a weight of 0, so all folds share one matrix.
    weights = problem.weights * np.bincount(rows[fold.train_rows], minlength=len(rows))
    solver = PathSolver(replace(problem, weights=weights), len(alphas), fold.history)
    solutions = [solver.solve(alpha) for alpha in alphas]
    return replace(
        fold,
        losses=(*fold.losses, *_compute_mean_losses(problem, rows[fold.validation_rows], solutions)),
        objectives=(*fold.objectives, *(solution.objective for solution in solutions)),
        unconverged=(*fold.unconverged, *(solution for solution in solutions if not solution.converged)),
        history=tuple(solver.history),
    )


def _compute_mean_losses(problem: Problem, rows: np.ndarray, solutions: Sequence[Solution]) -> np.ndarray:
    features = np.unique(np.concatenate([solution.features for solution in solutions]))
    coefficients = np.zeros((len(features), len(solutions)))
    for column, solution in zip(coefficients.T, solutions, strict=True):
        column[features.searchsorted(solution.features)] = solution.values
    matrix = problem.matrix
    submatrix = matrix[:, features][rows] if sparse.issparse(matrix) else matrix.T[np.ix_(features, rows)].T
    margins = submatrix @ coefficients + [solution.intercept for solution in solutions]
    losses = compute_row_losses(problem.settings.loss, margins.T, problem.targets[rows])
    weights = problem.weights[rows]
    mean_losses: np.ndarray = np.average(losses, axis=1, weights=weights)
    return mean_losses


def _should_stop_early(losses: np.ndarray, folds: Sequence[FoldState], feature_count: int) -> bool:
    """A plateau alone is not enough, because features with a smaller scale may still enter."""
    best, window = losses.min(), _MIN_ALPHAS_WITHOUT_IMPROVEMENT
    has_stalled = len(losses) > window and losses[:-window].min() <= best * 1.001
    is_saturated = all(
        fold.relative_objective < 0.02 or len(fold.history[-1].features) == feature_count for fold in folds
    )
    return bool(has_stalled and (losses[-1] > best * 1.02 or is_saturated))
