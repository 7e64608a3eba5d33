import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import leveret
from leveret import DataError
from leveret.lasso import gram_reduction, subproblem
from leveret.lasso.path import PathSolver
from tests.lasso.optimality import (
    compute_kkt_violation,
    compute_objective,
    create_problem,
    make_problem,
    make_sparse_problem,
)

LOSSES = ["squared", "logistic"]


def solve_tightly(X, y, alpha, **options):
    solution = PathSolver(create_problem(X, y, **{"tol": 1e-11} | options)).solve(alpha)
    assert solution.converged
    return solution.to_dense(X.shape[1]), solution.intercept


@pytest.mark.parametrize("disable_active_set", [False, True])
@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(6, 70), st.integers(4, 130)),
    density=st.sampled_from([0.05, 0.3, 1]),
    loss=st.sampled_from(LOSSES),
    alpha_ratio=st.sampled_from([1.5, 0.5, 0.05, 0.002]),
    l1_ratio=st.sampled_from([1, 1, 0.5, 0]),
    flags=st.tuples(*[st.booleans()] * 6),
)
def test_solution_is_optimal_and_gap_bounds_suboptimality(
    disable_active_set, seed, shape, density, loss, alpha_ratio, l1_ratio, flags
):
    intercept, positive, is_sparse, has_weights, has_factors, has_degenerate_columns = flags
    X, y = make_problem(seed, *shape, density, loss)
    rng = np.random.default_rng(seed)
    if has_degenerate_columns:
        X[:, 0], X[:, 1], X[:, 2] = 0, 3, X[:, 3]
    weights = rng.choice([0, 0.5, 1, 4], len(y)) if has_weights else np.ones(len(y))
    weights[[y.argmin(), y.argmax()]] = 1
    # Without a penalty, a feature that separates the classes would have no finite weight.
    choices = [0.1, 1, 1, 1, 1, 3] + [0] * (loss == "squared")
    factors = rng.choice(choices, X.shape[1]) if has_factors else np.ones(X.shape[1])
    alpha = alpha_ratio * (abs(X.T @ y).max() or 1) / len(y)
    options = {"loss": loss, "l1_ratio": l1_ratio, "fit_intercept": intercept, "positive": positive}
    options |= {"sample_weight": weights, "penalty_factors": factors}
    matrix = sparse.csc_array(X) if is_sparse else X
    with pytest.MonkeyPatch.context() as patch:
        if disable_active_set:
            patch.setattr(subproblem, "_MAX_GRAM_COLUMNS", 0)
        coef, fitted_intercept = solve_tightly(matrix, y, alpha, **options)
        loose_solution = PathSolver(create_problem(matrix, y, tol=0.05, **options)).solve(alpha)
    terms = alpha, loss, l1_ratio, weights, factors
    assert (
        compute_kkt_violation(X, y, coef, fitted_intercept if intercept else None, *terms, positive)
        < 1e-4 * alpha + 1e-6
    )
    assert not positive or coef.min() >= 0
    loose_objective = compute_objective(
        X, y, loose_solution.to_dense(X.shape[1]), loose_solution.intercept, *terms
    )
    assert loose_objective == pytest.approx(loose_solution.objective, abs=1e-10)
    assert (
        loose_objective - compute_objective(X, y, coef, fitted_intercept, *terms)
        <= loose_solution.gap + 1e-10
    )


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_large_sparse_problem_matches_scikit_learn(l1_ratio):
    X, y = make_sparse_problem(0, 1500, 4000, 12)
    alpha = 0.03 * leveret.alpha_max(X, y)
    reference = linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-12, max_iter=10**5).fit(X, y)
    coef, intercept = solve_tightly(X, y, alpha, l1_ratio=l1_ratio)
    np.testing.assert_allclose(coef, reference.coef_, atol=2e-5)
    assert intercept == pytest.approx(reference.intercept_, abs=1e-6)


def to_noncanonical_csc(X):
    """Return a CSC matrix with every entry split into two duplicates, and row indices in decreasing order."""
    columns = sparse.csc_array(X[::-1])
    parts = np.repeat(columns.data / 2, 2), np.repeat(len(X) - 1 - columns.indices, 2), columns.indptr * 2
    return sparse.csc_array(parts, X.shape)


def to_int64_csc(X):
    matrix = sparse.csc_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


LAYOUTS = [
    np.asfortranarray,
    np.float32,
    np.int16,
    lambda X: np.repeat(X, 2, 1)[:, ::2],
    to_noncanonical_csc,
    to_int64_csc,
]
LAYOUTS += [sparse.csr_matrix, sparse.coo_array, sparse.lil_array, lambda X: sparse.csc_array(X, dtype="f4")]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_solution_is_independent_of_layout_and_dtype(layout, loss):
    X, y = make_problem(1, 300, 30, 0.15, loss)
    X = np.round(4 * X)
    X[:, 0] += 50
    matrix = layout(X)
    original_data = matrix.data.copy() if sparse.issparse(matrix) else None
    np.testing.assert_allclose(
        solve_tightly(matrix, y, 0.01, loss=loss)[0], solve_tightly(X, y, 0.01, loss=loss)[0], atol=1e-7
    )
    assert original_data is None or np.array_equal(original_data, matrix.data)


@pytest.mark.parametrize("row_count", [60, 1500])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
def test_standardize_equals_scaling_columns(layout, intercept, row_count):
    X, y = make_problem(2, row_count, 20)
    X *= np.geomspace(1e-4, 1e4, 20)
    weights = np.random.default_rng(0).random(row_count)
    stds = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    options = {"l1_ratio": 0.7, "sample_weight": weights, "fit_intercept": intercept}
    coef, _ = solve_tightly(layout(X), y, 0.02, standardize=True, **options)
    np.testing.assert_allclose(coef * stds, solve_tightly(X / stds, y, 0.02, **options)[0], atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("row_count", [80, 1500])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_large_means_do_not_reduce_accuracy(layout, row_count, loss):
    X, y = make_problem(3, row_count, 8, 1, loss)
    target_offset = 1e9 * (loss == "squared")
    np.testing.assert_allclose(
        solve_tightly(layout(X + 1e9), y + target_offset, 0.01, loss=loss, tol=1e-8)[0],
        solve_tightly(X, y, 0.01, loss=loss)[0],
        atol=1e-5,
    )


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_solution_is_scale_invariant(scale):
    X, y = make_sparse_problem(4, 300, 900, 10)
    np.testing.assert_allclose(
        solve_tightly(X * scale, y * scale, 1e-4 * scale**2)[0], solve_tightly(X, y, 1e-4)[0], atol=1e-6
    )


@pytest.mark.parametrize("intercept", [False, True])
def test_gram_reduction_preserves_objective(intercept):
    X, y = make_problem(5, 3000, 25, 1)
    X[:, 0], X[:, 1], X[:, 2] = 0, 7, X[:, 3]
    weights = np.random.default_rng(0).choice([0, 1, 2.5], len(y))
    problem = create_problem(X, y, sample_weight=weights, fit_intercept=intercept, tol=1e-10)
    assert gram_reduction.should_reduce(problem, 1)
    solution = PathSolver(problem).solve(0.01)
    coef = solution.to_dense(25)
    assert (
        compute_kkt_violation(X, y, coef, solution.intercept if intercept else None, 0.01, weights=weights)
        < 1e-7
    )
    assert solution.objective == pytest.approx(
        compute_objective(X, y, coef, solution.intercept, 0.01, weights=weights)
    )


def test_zero_alpha_gives_least_squares():
    X, y = make_problem(6, 100, 12, 1)
    np.testing.assert_allclose(
        solve_tightly(X, y, 0, fit_intercept=False)[0], np.linalg.lstsq(X, y)[0], atol=1e-7
    )


def test_zero_alpha_interpolates_underdetermined_problem():
    coef, intercept = solve_tightly(np.eye(3), np.array([1, 9, 5]), 0)
    np.testing.assert_allclose(coef + intercept, [1, 9, 5], atol=1e-6)


@pytest.mark.parametrize("noise", [1e-2, 1e-3])
def test_nearly_collinear_columns_converge(noise):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50, 1)) + noise * rng.standard_normal((50, 20))
    y = 1000 * (X[:, 0] - X[:, 1])
    coef, _ = solve_tightly(X, y, 1e-3 * noise**2, tol=1e-4)
    np.testing.assert_allclose(coef, [1000, -1000] + [0] * 18, atol=0.1)


def test_convergence_warning_reports_gap():
    X, y = make_sparse_problem(7, 300, 900, 10)
    with pytest.warns(
        ConvergenceWarning, match=r"did not converge in 1 iterations: the duality gap is 0\.\d+"
    ):
        leveret.shotgun_lasso(X, y, 0.01, max_iter=1)


@pytest.mark.parametrize("row_count", [30, 2000])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_non_finite_value_is_rejected(value, layout, row_count):
    X, y = make_problem(8, row_count, 6)
    X[5, 4] = value
    with pytest.raises(DataError, match=r"column 4 \(from 0\) contains NaN, infinity"):
        leveret.shotgun_lasso(layout(X), y, 1)


@pytest.mark.parametrize("layout", [sparse.csc_array, sparse.csr_array])
@pytest.mark.parametrize(("attribute", "value"), [("indices", 10**6), ("indices", -1), ("indptr", 10**6)])
def test_malformed_sparse_matrix_is_rejected(layout, attribute, value):
    X, y = make_problem(9)
    matrix = layout(X)
    getattr(matrix, attribute)[3] = value
    with pytest.raises(DataError, match="malformed"):
        leveret.shotgun_lasso(matrix, y, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.ones(39)}, "40 rows but there are 39 labels"),
        ({"y": np.full(40, np.nan)}, "got NaN at index 0"),
        ({"y": np.arange(40) % 3, "loss": "logistic"}, "3 classes: 0, 1, 2"),
        ({"sample_weight": -np.ones(40)}, "sample weights must be between 0"),
        ({"sample_weight": np.zeros(40)}, "weight of zero"),
        ({"penalty_factors": [1, 2]}, "60 columns but there are 2 penalty factors"),
        ({"X": np.ones(40)}, "two-dimensional"),
        ({"alphas": [-1]}, "`alpha` must be a finite number"),
        ({"l1_ratio": 0}, "no alpha makes the coefficients zero"),
    ],
)
def test_invalid_input_error_messages(change, message):
    with pytest.raises(ValueError, match=message):
        leveret.lasso_path(**dict(zip("Xy", make_problem(0), strict=True)) | change)
