import inspect
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.estimator_checks import check_estimator

import leveret
from leveret.lasso.settings import CrossValidationSettings, LassoSettings
from tests.lasso.optimality import make_problem

NAMES = [
    name + suffix for suffix in ("", "CV") for name in ("Lasso", "ElasticNet", "SparseLogisticRegression")
]


@pytest.mark.parametrize("name", NAMES)
def test_passes_scikit_learn_estimator_checks(name):
    options = {"alphas": 5} if name.endswith("CV") else {}
    check_estimator(getattr(leveret, name)(**options), on_skip=None)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
@pytest.mark.parametrize("positive", [False, True])
def test_parameters_match_scikit_learn(name, positive):
    X, y = make_problem(0)
    weights = np.random.default_rng(0).random(len(y))
    model, reference = (
        getattr(module, name)(0.05, positive=positive, tol=1e-12, max_iter=10**5).fit(X, y, weights)
        for module in (leveret, linear_model)
    )
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-5)
    np.testing.assert_allclose(model.predict(X), reference.predict(X), atol=1e-5)


def test_alpha_converts_to_liblinear_c():
    X, y = make_problem(1, 120, 30, loss="logistic")
    labels = np.where(y > 0, "spam", "ham")
    model = leveret.SparseLogisticRegression(1 / (2.0 * len(y)), fit_intercept=False, tol=1e-10).fit(
        X, labels
    )
    reference = linear_model.LogisticRegression(
        C=2.0, l1_ratio=1, solver="liblinear", fit_intercept=False, tol=1e-9
    )
    np.testing.assert_allclose(model.predict_proba(X), reference.fit(X, labels).predict_proba(X), atol=1e-5)
    assert model.predict(X).tolist() == reference.predict(X).tolist()


def test_warm_start_begins_at_previous_solution():
    X, y = make_problem(2, 100, 400)
    model = leveret.Lasso(0.01, warm_start=True).fit(X + 5, y)
    cold_iterations, objective = model.n_iter_, model.objective_
    assert model.fit(X + 5, y).n_iter_ == 1 < cold_iterations
    assert model.objective_ == pytest.approx(objective)
    assert model.fit(X[:, :9], y).coef_.shape == (9,)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("row_count", [60, 1200])
def test_cross_validation_matches_scikit_learn(layout, row_count):
    X, y = make_problem(3, row_count, 25)
    options = {"l1_ratio": [0.4, 1], "alphas": 12, "cv": KFold(4), "tol": 1e-11, "max_iter": 10**5}
    model, reference = (
        module.ElasticNetCV(**options).fit(layout(X), y) for module in (leveret, linear_model)
    )
    for name in ("alphas_", "mse_path_", "alpha_", "l1_ratio_", "coef_", "intercept_"):
        np.testing.assert_allclose(getattr(model, name), getattr(reference, name), atol=1e-6, err_msg=name)


def test_validation_losses_match_separate_fits():
    X, y = make_problem(4, 90, 20, loss="logistic")
    groups, weights = np.arange(90) // 10, np.random.default_rng(0).random(90)
    options = {"standardize": True, "tol": 1e-10}
    model = leveret.SparseLogisticRegressionCV(alphas=[0.01, 0.05], cv=GroupKFold(3), **options)
    model.fit(X, y, weights, groups)
    for fold, (train, test) in enumerate(GroupKFold(3).split(X, y, groups)):
        separate = leveret.SparseLogisticRegression(0.01, **options).fit(X[train], y[train], weights[train])
        expected = log_loss(y[test], separate.predict_proba(X[test]), sample_weight=weights[test])
        assert model.log_loss_path_[1, fold] == pytest.approx(expected, rel=1e-5)


def test_one_standard_error_rule_selects_largest_eligible_alpha():
    X, y = make_problem(5, 80, 40)
    best, sparser = (leveret.LassoCV(alphas=40, rule=rule).fit(X, y) for rule in ("best", "1se"))
    losses = best.mse_path_
    best_losses = losses[losses.mean(1).argmin()]
    is_eligible = losses.mean(1) <= best_losses.mean() + best_losses.std(ddof=1) / 5**0.5
    assert sparser.alpha_ == best.alphas_[is_eligible].max() > best.alpha_


def test_folds_are_stratified_and_independent_of_thread_count():
    X, y = make_problem(6, 200, 10, 1, "logistic")
    X, y = X[np.argsort(y)], np.sort(y)
    single_threaded, multithreaded = (
        leveret.SparseLogisticRegressionCV(alphas=10, cv=2, n_jobs=n).fit(X, y) for n in (1, 2)
    )
    assert single_threaded.validation_.mean.min() < 0.55
    np.testing.assert_array_equal(single_threaded.log_loss_path_, multithreaded.log_loss_path_)


def test_plot_shows_path_and_validation_curve():
    X, y = make_problem(7, 60, 4, 1)
    model = leveret.LassoCV(alphas=15).fit(pd.DataFrame(X, columns=["a", "b", "c", "$_{"]), y)
    figure = model.plot()
    figure.draw_without_rendering()
    path, curve = figure.axes
    assert {text.get_text() for text in path.get_legend().get_texts()} == {"a", "b", "c", "$_{"}
    np.testing.assert_allclose(curve.lines[0].get_ydata(), model.mse_path_.mean(1))


@pytest.mark.parametrize("name", [*NAMES, "lasso_path", "alpha_max"])
def test_written_out_defaults_match_option_declarations(name):
    declared = vars(LassoSettings()) | vars(CrossValidationSettings())
    if name.startswith("ElasticNet"):
        declared["l1_ratio"] = 0.5
    public = getattr(leveret, name)
    for parameter in inspect.signature(public).parameters.values():
        assert parameter.default == declared.get(parameter.name, parameter.default), parameter.name
        assert f"\n{parameter.name} : " in inspect.getdoc(public)


@pytest.mark.parametrize("name", NAMES)
def test_load_restores_parameters_and_predictions(write_file, name):
    X, y = make_problem(8, 60, 10, 1)
    if "Logistic" in name:
        y = np.where(y > 0, "spam", "ham")
    options = {"standardize": True, "positive": True, "tol": 1e-6, "max_iter": 500}
    if not name.startswith("Lasso"):
        options["l1_ratio"] = 0.7
    if not name.endswith("CV"):
        options["alpha"] = 0.02
    estimator_class = getattr(leveret, name)
    fitted = estimator_class(**options).fit(X, y)
    fitted.save("original")
    loaded = pickle.loads(pickle.dumps(estimator_class.load("original")))
    assert type(loaded) is estimator_class
    assert loaded.get_params() == fitted.get_params()
    for attribute in ("coef_", "intercept_", "n_features_in_", "classes_", "alpha_", "l1_ratio_"):
        np.testing.assert_array_equal(getattr(loaded, attribute, None), getattr(fitted, attribute, None))
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X))
    loaded.save("copy")
    assert Path("copy").read_bytes() == Path("original").read_bytes()


def test_loaded_data_frame_model_predicts_by_name_until_refitted(write_file):
    X, y = make_problem(9, 60, 4, 1)
    frame = pd.DataFrame(X, columns=list("abcd"))
    fitted = leveret.Lasso(0.01).fit(frame, y)
    fitted.save("m")
    loaded = leveret.Lasso.load("m")
    np.testing.assert_array_equal(loaded.coef_, fitted.coef_)
    np.testing.assert_allclose(loaded.predict(frame[list("dcba")]), fitted.predict(frame), atol=1e-5)
    with pytest.raises(leveret.DataError, match="by name"):
        loaded.predict(X)
    loaded.fit(X, -y).save("m")
    np.testing.assert_allclose(loaded.predict(X), -fitted.predict(frame), atol=1e-5)
    np.testing.assert_allclose(leveret.load("m").predict(X), loaded.predict(X))


def test_load_accepts_model_saved_by_command(run_cli, write_file):
    write_file("d.csv", "color,y\n" + "red,yes\nblue,no\n" * 5)
    run_cli("lasso d.csv --label y --alpha 0.05 -o m")
    loaded, frame = leveret.SparseLogisticRegression.load("m"), pd.DataFrame({"color": ["blue", "red"]})
    assert loaded.predict(frame).tolist() == ["no", "yes"]
    np.testing.assert_allclose(loaded.predict_proba(frame)[:, 1], leveret.load("m").predict(frame))


@pytest.mark.parametrize(
    ("saved_name", "loaded_name", "message"),
    [
        ("SparseLogisticRegression", "Lasso", "loss='logistic'"),
        ("Lasso", "SparseLogisticRegressionCV", "loss='squared'"),
        ("ElasticNet", "LassoCV", "l1_ratio=0.5"),
        ("Regressor", "Lasso", "kind 'online'"),
    ],
)
def test_load_rejects_incompatible_model(write_file, saved_name, loaded_name, message):
    getattr(leveret, saved_name)().fit(*make_problem(10, loss="logistic")).save("m")
    with pytest.raises(leveret.ModelError, match=message):
        getattr(leveret, loaded_name).load("m")
