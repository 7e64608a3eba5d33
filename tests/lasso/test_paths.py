import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model

import leveret
from tests.lasso.optimality import compute_kkt_violation, make_problem


@given(
    seed=st.integers(0, 10**6),
    loss=st.sampled_from(["squared", "logistic"]),
    l1_ratio=st.sampled_from([1, 0.3]),
    flags=st.tuples(*[st.booleans()] * 3),
)
def test_first_penalized_feature_enters_at_alpha_max(seed, loss, l1_ratio, flags):
    X, y = make_problem(seed, 60, 20, 0.7, loss)
    intercept, standardize, has_unpenalized = flags
    factors = np.append(1 - has_unpenalized, np.geomspace(0.5, 2, 19))
    options = {"loss": loss, "l1_ratio": l1_ratio, "penalty_factors": factors, "tol": 1e-12}
    options |= {"fit_intercept": intercept, "standardize": standardize}
    alphas = leveret.alpha_max(X, y, **options) * np.array([100, 1.001, 0.999])
    penalized = leveret.lasso_path(X, y, alphas=alphas, **options).coefs.toarray()[:, factors > 0]
    assert penalized.any(axis=1).tolist() == [False, False, True]


def test_path_matches_scikit_learn():
    X, y = make_problem(0)
    path = leveret.lasso_path(X, y, alphas=30, eps=0.01, fit_intercept=False, tol=1e-12)
    alphas, coefs, _ = linear_model.lasso_path(X, y, alphas=30, eps=0.01, tol=1e-12, max_iter=10**6)
    np.testing.assert_allclose(path.alphas, alphas)
    np.testing.assert_allclose(path.coefs.toarray(), coefs.T, atol=1e-6)


def test_logistic_path_is_optimal_at_every_alpha():
    X, y = make_problem(1, 80, 120, loss="logistic")
    path = leveret.lasso_path(X + 2, y, loss="logistic", alphas=25, tol=1e-10)
    for alpha, coef, intercept in zip(path.alphas, path.coefs.toarray(), path.intercepts, strict=True):
        assert compute_kkt_violation(X + 2, y, coef, intercept, alpha, "logistic") < 1e-4 * alpha


def test_shotgun_functions_minimize_summed_objectives():
    X, y = make_problem(2)
    assert compute_kkt_violation(X, y, leveret.shotgun_lasso(X, y, 4, tol=1e-12), None, 4 / 2 / len(y)) < 1e-7
    signs = np.sign(y)
    assert (
        compute_kkt_violation(
            X, signs, leveret.shotgun_logreg(X, signs, 1, tol=1e-12), None, 1 / 40, "logistic"
        )
        < 1e-7
    )


def test_constant_target_gives_empty_path():
    path = leveret.lasso_path(make_problem(3)[0], np.full(40, 7.0), alphas=3)
    assert path.coefs.nnz == 0
    assert path.intercepts == pytest.approx(7)
