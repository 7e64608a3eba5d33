import inspect
import pickle
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import leveret
from leveret import Classifier, Regressor
from leveret.data.config import ReaderConfig
from leveret.data.schema import ColumnRoles
from leveret.online.keywords import OneOrMany
from leveret.online.settings import AUTO_SELECTED_OPTIONS, Settings
from leveret.online.training.config import TRAIN_OPTION_CLASSES
from leveret.options import get_options

OPTIONS = {
    option.name: option
    for config_class in (Settings, *TRAIN_OPTION_CLASSES, ColumnRoles, ReaderConfig)
    for option in get_options(config_class)
}
SKLEARN_PARAMETERS = {"random_state", "n_jobs", "verbose", "class_weight"}
# Options with a flag that are not parameters. A new option must be added here or to the estimators.
OMITTED_OPTIONS = [
    "task",
    "classes",
    "errors",
    "prediction",
    "link",
    "seed",
    "id",
    "checkpoint",
    "checkpoint_seconds",
    "cache",
    "compress_cache",
    "threads",
    "shards",
    "workers",
    "cluster",
    "deadline",
    "estimator",
    "explore",
    "epsilon",
    "explore_first",
    "sharpness",
    "sharpening",
    "policies",
    "diversity",
    "min_probability",
    "cross_actions",
    "lowest_cost",
    "highest_cost",
    "action",
    "probability",
    "cost",
    "reward",
    "history",
    "history_ngram",
    "history_cross",
    "history_cross_ngram",
    "history_value",
    "neighbor",
    "transition",
    "roll_in",
    "roll_out",
    "roll_out_steps",
    "mix_rate",
    "passes_per_policy",
    "policy_share",
    "token_sample",
    "perturbation",
]
DOCUMENTS = ["a good film", "not good at all", "a bad film", "not bad at all"] * 20
SENTIMENTS = ["liked", "disliked", "disliked", "liked"] * 20


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(40, 9, 900), "city": rng.choice(["Oslo", "Rome", "Lima"], 900)})
    return table, np.where(
        (table.age - 40) / 4 + 2 * (table.city == "Rome") > rng.logistic(size=900), "yes", "no"
    )


def get_expected_failed_checks(estimator):
    reason = "stochastic updates: a weighted row and repeated rows take different steps"
    return {f"check_sample_weight_equivalence_on_{layout}_data": reason for layout in ("dense", "sparse")}


@parametrize_with_checks([Classifier(), Regressor()], expected_failed_checks=get_expected_failed_checks)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_scores_match_exact_solvers():
    for load_dataset, estimator, reference in (
        (load_digits, Classifier(), LogisticRegression()),
        (load_diabetes, Regressor(), Ridge()),
    ):
        X, y = load_dataset(return_X_y=True)
        scores = [
            model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
            for model in (estimator, make_pipeline(StandardScaler(), reference))
        ]
        assert scores[0] > scores[1] - 0.03


def test_probabilities_match_logistic_regression(frame):
    table, y = frame
    dummies = pd.get_dummies(table)
    expected = LogisticRegression(max_iter=500).fit(dummies, y).predict_proba(dummies)
    assert log_loss(y, Classifier().fit(table, y).predict_proba(table)) == pytest.approx(
        log_loss(y, expected), abs=0.01
    )


def test_pipeline_grid_search_and_pickle():
    pipeline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), Classifier(passes=5))
    search = GridSearchCV(pipeline, {"classifier__learning_rate": [0.0, 1.0]}, cv=2).fit(
        DOCUMENTS, SENTIMENTS
    )
    assert search.best_params_ == {"classifier__learning_rate": 1.0}
    assert list(pickle.loads(pickle.dumps(search)).predict(DOCUMENTS)) == SENTIMENTS


def test_all_table_types_give_same_model(frame, write_file):
    table, y = frame
    expected = Classifier().fit(table, y).predict_proba(table)
    table.assign(bought=y).to_csv("table.csv", index=False)
    for rows in (pl.from_pandas(table), table.to_dict("records"), table[["city", "age"]]):
        assert np.array_equal(Classifier().fit(rows, y).predict_proba(rows), expected)
    for rows in ("table.csv", table.assign(bought=y)):
        assert Classifier(label="bought").fit(rows).predict_proba(rows) == pytest.approx(expected, abs=1e-6)


def test_columns_are_matched_by_name(frame):
    table, y = frame
    model = Classifier().fit(table, y)
    assert list(model.feature_names_in_) == ["age", "city"]
    assert np.array_equal(
        model.predict_proba(table.assign(extra=1).iloc[:, ::-1]), model.predict_proba(table)
    )
    assert np.array_equal(model.predict_proba(table.to_numpy()), model.predict_proba(table))
    with pytest.raises(ValueError, match="no column 'city'"):
        model.predict(table[["age"]])


@pytest.mark.parametrize("container", [list, np.array, pd.Series, iter])
def test_documents_get_bigram_features(container):
    assert (
        list(Classifier().fit(container(DOCUMENTS), SENTIMENTS).predict(container(DOCUMENTS))) == SENTIMENTS
    )


def test_fit_accepts_sparse_dicts_and_vw_lines():
    rows = [{f"word{number % 30}": 1.0} for number in range(120)]
    labels = [number % 3 for number in range(120)]
    assert list(Classifier().fit(rows, labels).predict(rows)) == labels
    assert list(Classifier().fit(["5 | a", "7.5 | b"] * 9).predict(["| b", "| a"])) == [7.5, 5]


@pytest.mark.parametrize(
    "classes",
    [
        (1, 2),
        (-1, 0),
        (False, True),
        ("a b", "c:d", "e,f"),
        ("1", "1.0"),
        ("", " x"),
        (2**40, 2**40 + 1),
        ("nan", "x"),
        (1.0, 3.0),
        ("10", "9", "x"),
    ],
)
def test_predict_preserves_label_values_and_dtype(classes):
    X, y = np.tile(np.eye(len(classes)), (9, 1)), np.tile(classes, 9)
    predicted = Classifier().fit(X, y).predict(X)
    assert predicted.dtype == y.dtype
    assert list(predicted) == list(y)


def test_class_weight_matches_sample_weight():
    X, y = np.ones((2000, 1)), np.tile([0, 1], 1000)
    by_rows = Classifier().fit(X, y, np.tile([0.5, 0.125], 1000))
    by_classes = Classifier(class_weight={0: 0.5, 1: 0.125}).fit(X, y)
    assert (
        by_rows.predict_proba(X[:1])[0, 1]
        == by_classes.predict_proba(X[:1])[0, 1]
        == pytest.approx(0.2, abs=0.03)
    )


def test_partial_fit_in_chunks_matches_one_call():
    X = scipy.sparse.random_array((400, 30), density=0.2, format="csr", rng=0)
    y = X[:, :3].toarray().argmax(axis=1)
    whole, parts = Classifier().partial_fit(X, y, classes=[0, 1, 2]), Classifier()
    for start in range(0, 400, 100):
        parts.partial_fit(X[start : start + 100], y[start : start + 100], classes=[0, 1, 2])
    assert np.array_equal(whole.predict_proba(X), parts.predict_proba(X))
    assert whole.predict_proba(X[7:8]) == pytest.approx(whole.predict_proba(X)[7:8])
    with pytest.raises(ValueError, match="the label 3 is not one of the classes"):
        parts.partial_fit(X[:1], [3])


def test_result_depends_on_seed_but_not_thread_count(frame):
    first, repeated, other = (
        Classifier(random_state=seed, n_jobs=jobs).fit(*frame).predict_proba(frame[0])
        for seed, jobs in ((1, 1), (1, 3), (2, 1))
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


def test_command_and_estimator_share_model_files(frame, run_cli):
    table, y = frame
    table.assign(label=y).to_csv("table.csv", index=False)
    fitted = Classifier().fit(table, y)
    fitted.save("from-python")
    printed = np.array(run_cli("predict from-python table.csv").stdout.split(), float)
    assert printed == pytest.approx(fitted.predict_proba(table)[:, 1], abs=1e-6)
    assert "accuracy" in run_cli("evaluate from-python table.csv").stdout
    run_cli("train table.csv --label label -o from-command")
    loaded = Classifier.load("from-command")
    assert list(loaded.predict(table)) == list(fitted.predict(table))
    assert clone(loaded).fit(table, y).score(table, y) > 0.7
    with pytest.raises(leveret.ModelError, match="Regressor cannot load a model with `task='binary'`"):
        Regressor.load("from-command")


@pytest.mark.parametrize(
    "options", [{"hidden": 8}, {"cross": ["a,b"]}, {"rank": 4}, {"cross": "a,b", "lbfgs": True}]
)
def test_nonlinear_parameters_learn_xor(options):
    table = pd.DataFrame(np.random.default_rng(0).choice(["x", "y"], (3000, 2)), columns=["a", "b"])
    assert Classifier(**options).fit(table, table.a == table.b).score(table, table.a == table.b) == 1


def test_explain_and_shares_match_model(frame):
    model = Classifier(keep_names=True).fit(*frame)
    assert model.explain().strongest(1) == model.explain(frame[0]).strongest(1)
    assert model.explain().strongest(1)[0].name == "age^value"
    assert model.shares(frame[0], 5).score == pytest.approx(model.decision_function(frame[0])[4])


def test_ngram_accepts_integer():
    documents, labels = ["not good", "good not"] * 20, [0, 1] * 20
    assert leveret.Classifier(ngram=2, passes=5).fit(documents, labels).score(documents, labels) == 1


@pytest.mark.parametrize(("y", "message"), [(["a", None, "b"], "missing labels"), ("y", "label='y'")])
def test_invalid_labels_raise_data_error(y, message):
    with pytest.raises(leveret.DataError, match=message):
        leveret.Classifier().fit(np.eye(3), y)


@pytest.mark.parametrize("container", [list, pd.Series])
def test_token_lists_are_read_as_documents(container):
    documents = [["good", "film"], ["a", "film", "so", "bad"], [], ["so", "very", "good"], ["bad"]] * 20
    classifier = Classifier().fit(container(documents), [1, 0, 0, 1, 0] * 20)
    assert classifier.predict([["so", "good"], ["so", "bad"]]).tolist() == [1, 0]
    assert classifier.predict(["good film"]).tolist() == [1]


def test_balanced_class_weight_with_label_column():
    frame = pd.DataFrame({"x": "a", "y": ["no", "no", "no", "yes"] * 500})
    classifier = Classifier(label="y", class_weight="balanced").fit(frame)
    assert classifier.predict_proba(frame[:1])[0] == pytest.approx(0.5, abs=0.06)


def test_every_option_is_a_parameter_or_omitted():
    flags = {name for name, option in OPTIONS.items() if not option.is_python_only}
    parameters = set(Classifier().get_params())
    assert parameters == flags - set(OMITTED_OPTIONS) | SKLEARN_PARAMETERS
    assert set(Regressor().get_params()) == parameters - {"reduction", "class_weight"}


@pytest.mark.parametrize("estimator_class", [Classifier, Regressor])
def test_parameter_types_and_defaults_match_option_declarations(estimator_class):
    for name, parameter in inspect.signature(estimator_class).parameters.items():
        assert parameter.kind is parameter.KEYWORD_ONLY
        if name in SKLEARN_PARAMETERS:
            continue
        option = OPTIONS[name]
        default = None if option.repeated or name in AUTO_SELECTED_OPTIONS else option.default
        value_type = (
            OneOrMany if option.repeated else Literal[option.choices] if option.choices else option.value_type
        )
        assert parameter.default == default, name
        assert parameter.annotation == (value_type | None if default is None else value_type), name


@pytest.mark.parametrize("estimator", [Classifier(), Regressor()])
@pytest.mark.parametrize("method", ["predict", "explain", "shares", "save"])
def test_unfitted_estimator_raises_sklearn_error(estimator, method):
    with pytest.raises(NotFittedError):
        getattr(estimator, method)("unused")


@pytest.mark.parametrize("X", ["train.vw", Path("train.vw"), ["train.vw"], np.array(["train.vw"])])
def test_predict_accepts_paths(X, write_file):
    classifier = Classifier().fit(write_file("train.vw", "yes | a\nno | b\n" * 5))
    assert classifier.predict(X).tolist() == ["yes", "no"] * 5


@pytest.mark.parametrize(
    "container", [list, np.array, pd.DataFrame, scipy.sparse.csr_array, scipy.sparse.dok_array]
)
def test_matrix_containers_give_same_prediction(container):
    X = np.random.default_rng(0).normal(size=(100, 3))
    regressor = Regressor(passes=2).fit(X, X.sum(axis=1))
    assert regressor.predict(container(X[:1].tolist())) == pytest.approx(regressor.predict(X)[:1])
    with pytest.raises(leveret.DataError, match="X has 2 features, but Regressor is expecting 3"):
        regressor.predict(container(X[:1, :2].tolist()))


@pytest.mark.parametrize(("estimator", "X"), [(Classifier(), "a.csv"), (Classifier(label="y"), np.eye(2))])
def test_y_is_rejected_if_data_contains_labels(estimator, X):
    with pytest.raises(leveret.DataError, match="`y` must be omitted"):
        estimator.fit(X, [0, 1])
