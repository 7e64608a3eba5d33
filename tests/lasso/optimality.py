"""Random problems, and reference implementations of the objective and the KKT conditions."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from leveret.lasso.problem import build_problem
from leveret.lasso.settings import LassoSettings


def create_problem(X, y, *, sample_weight=None, penalty_factors=None, **settings):
    return build_problem(X, y, LassoSettings(**settings), sample_weight, penalty_factors)


def make_problem(seed, row_count=40, column_count=60, density=0.3, loss="squared"):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, column_count)) * (rng.random((row_count, column_count)) < density)
    y = X @ (rng.standard_normal(column_count) * (rng.random(column_count) < 0.3)) + rng.standard_normal(
        row_count
    )
    if loss == "logistic":
        y = np.where(y > np.median(y), 1.0, -1.0)
    return X, y


def make_sparse_problem(seed, row_count, column_count, entries_per_column):
    rng = np.random.default_rng(seed)
    X = sparse.random_array(
        (row_count, column_count), density=entries_per_column / row_count, format="csc", rng=rng
    )
    X.data -= 0.5
    y = X @ (rng.standard_normal(column_count) * (rng.random(column_count) < 0.2))
    return X, y + 0.1 * rng.standard_normal(row_count)


def compute_objective(X, y, coef, intercept, alpha, loss="squared", l1_ratio=1.0, weights=None, factors=1.0):
    margins = X @ coef + intercept
    losses = (y - margins) ** 2 / 2 if loss == "squared" else np.logaddexp(0, -y * margins)
    penalty = np.sum(factors * (l1_ratio * abs(coef) + (1 - l1_ratio) / 2 * coef**2))
    return np.average(losses, weights=weights) + alpha * penalty


def compute_kkt_violation(
    X, y, coef, intercept, alpha, loss="squared", l1_ratio=1.0, weights=None, factors=1.0, positive=False
):
    """Return the largest distance from zero to the subdifferential. `intercept=None` means it is not fitted."""
    weights = np.ones(len(y)) if weights is None else weights
    margins = X @ coef + (intercept or 0)
    residuals = (y - margins if loss == "squared" else y * expit(-y * margins)) * weights / weights.sum()
    negative_gradient = X.T @ residuals - alpha * (1 - l1_ratio) * factors * coef
    l1 = alpha * l1_ratio * factors
    violation_at_zero = np.maximum((negative_gradient if positive else abs(negative_gradient)) - l1, 0)
    max_violation = np.where(coef != 0, abs(negative_gradient - l1 * np.sign(coef)), violation_at_zero).max()
    return max(max_violation, 0 if intercept is None else abs(residuals.sum()))
