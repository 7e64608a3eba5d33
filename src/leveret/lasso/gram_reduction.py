"""Reduces least squares on a tall dense matrix to a square problem with the same objective."""

from typing import NamedTuple

import numpy as np

from leveret.lasso.design_matrix import check_finite_columns
from leveret.lasso.problem import Problem

_ENTRIES_PER_BLOCK = 1 << 21
_MAX_COLUMNS = 3000
# One solve on the full matrix costs about as much as this many columns of its Gram matrix.
_GRAM_COLUMNS_PER_SOLVE = 75


class ReducedProblem(NamedTuple):
    """‖targets - matrix β‖² equals the original weighted sum of squares at the optimal intercept."""

    matrix: np.ndarray
    targets: np.ndarray
    means: np.ndarray  # of the columns, then of the targets; zeros without an intercept


def should_reduce(problem: Problem, solve_count: int) -> bool:
    """Return whether the reduction applies, and saves time over `solve_count` solves."""
    row_count, column_count = problem.matrix.shape
    max_columns = min(_MAX_COLUMNS, _GRAM_COLUMNS_PER_SOLVE * (solve_count + 1))
    is_dense = isinstance(problem.matrix, np.ndarray)
    is_tall: bool = row_count >= max(3 * column_count, 1000) and column_count <= max_columns
    needs_means = problem.settings.standardize and not problem.settings.fit_intercept
    return problem.settings.loss == "squared" and not needs_means and is_dense and is_tall


def reduce_problem(problem: Problem) -> ReducedProblem:
    """Compute the Cholesky factor of [X y]ᵀW[X y], with pivoting for linearly dependent columns."""
    from scipy.linalg.lapack import dpstrf  # noqa: PLC0415 (start-up time)

    gram, means = _compute_gram(problem)
    check_finite_columns(gram.diagonal())
    norms = np.sqrt(gram.diagonal().clip(0))
    scales = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    pivoted_factor, pivots, rank, _ = dpstrf(gram * scales * scales[:, None], tol=1e-15)
    factor = np.zeros((max(rank, 1), len(gram)), order="F")
    factor[:rank, pivots - 1] = np.triu(pivoted_factor[:rank])
    factor *= norms
    return ReducedProblem(factor[:, :-1], factor[:, -1], means)


def _compute_gram(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted Gram matrix of [X y], centered if there is an intercept, and the means."""
    matrix, targets, weights = problem.matrix, problem.targets, problem.weights
    row_count, column_count = matrix.shape
    center = problem.settings.fit_intercept
    # Subtracting a sample's medians first avoids cancellation in columns with large means.
    medians = np.zeros(column_count + 1)
    if center:
        sample = np.flatnonzero(weights)
        sample = sample[:: len(sample) // 15 + 1]
        medians = np.sort(np.column_stack([matrix[sample], targets[sample]]), axis=0)[len(sample) // 2]
    rows_per_block = max(_ENTRIES_PER_BLOCK // column_count, 1)
    is_weighted = (weights != 1).any()
    gram = np.zeros((column_count + 2, column_count + 2))  # of [X y 1]
    with np.errstate(all="ignore"):  # the caller rejects non-finite results
        for first in range(0, row_count, rows_per_block):
            rows = slice(first, first + rows_per_block)
            sqrt_weights = np.sqrt(weights[rows, None])
            block = matrix[rows] - medians[:-1] if center else matrix[rows].astype(np.float64, copy=False)
            if is_weighted:
                block = block * sqrt_weights
            border = np.column_stack(
                [(targets[rows, None] - medians[-1]) * sqrt_weights, center * sqrt_weights]
            )
            gram[:column_count, :column_count] += block.T @ block
            gram[column_count:] += np.hstack([[column @ block for column in border.T], border.T @ border])
        gram[:column_count, column_count:] = gram[column_count:, :column_count].T
        offsets = gram[-1, :-1] / weights.sum()
        return gram[:-1, :-1] - np.outer(offsets, gram[-1, :-1]), medians + offsets
