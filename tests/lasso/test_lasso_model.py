import json
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse
from sklearn import metrics

import leveret
from leveret.data.config import ReaderConfig
from leveret.io.model_file import read_model, write_model
from leveret.lasso.model import ReaderOptions
from leveret.lasso.settings import LassoSettings
from leveret.options import get_options
from tests.lasso.optimality import make_problem

FIXTURE = Path(__file__).parents[1] / "fixtures" / "models" / "lasso.leveret"


def test_first_release_model_predicts_the_same():
    row = {"temperature": 170, "pressure": 2.5, "sensor7": -1, "supplier": "south"}
    assert leveret.load(FIXTURE).predict(row) == pytest.approx([49.24416], rel=1e-6)


def test_matrix_model_predicts_by_column_index(write_file):
    X, y = make_problem(0, loss="logistic")
    fitted = leveret.SparseLogisticRegression().fit(X, y)
    fitted.save("m")
    model = leveret.load("m")
    np.testing.assert_allclose(model.predict(sparse.csr_array(X)), fitted.predict_proba(X)[:, 1])
    with pytest.raises(leveret.DataError, match="59 columns, but the model expects 60"):
        model.predict(X[:, 1:])
    with pytest.raises(leveret.DataError, match="by position"):
        model.predict(write_file("d.vw", "| a\n"))


def test_text_model_accepts_lines_and_dicts(run_cli, write_file):
    write_file("d.vw", "1 | a\n5 | b\n3 |\n")
    run_cli("lasso d.vw -o m --alpha 0 --tol 1e-12")
    model = leveret.load("m")
    assert model.predict(["| b a:3 new", {"b": 2}]) == pytest.approx([-1, 7])
    with pytest.raises(leveret.DataError, match="did not learn from a table"):
        model.predict(write_file("d.csv", "a,b\n1,2\n"))


@pytest.mark.parametrize(
    "change",
    [
        {"width": 1},
        {"width": "many"},
        {"names": ["a"]},
        {"names": None},
        {"intercept": "1"},
        {"classes": [0, 1]},
        {"settings": {"loss": "hinge"}},
        {"settings": LassoSettings().to_header() | {"loss": "hinge"}},
        {"schema": {"columns": 3}},
        {"values": np.array([np.nan] * 4)},
        {"features": np.array([[0, 1], [2, 3]])},
    ],
)
def test_inconsistent_model_file_is_rejected(write_file, change):
    stored = read_model(FIXTURE)
    arrays = [(name, change.get(name, array)) for name, array in stored.arrays.items()]
    write_model(
        "m", "lasso", {name: change.get(name, value) for name, value in stored.header.items()}, arrays
    )
    with pytest.raises(leveret.ModelError):
        leveret.load("m")


def test_header_round_trip_preserves_stored_keys():
    stored = read_model(FIXTURE).header
    header = leveret.load(FIXTURE).to_header()
    assert list(header) == list(stored)
    assert header | {"schema": None} == stored | {"schema": None}


def test_reader_options_match_reader_config(write_file):
    assert list(ReaderOptions.__annotations__) == [option.name for option in get_options(ReaderConfig)]
    with pytest.raises(leveret.SettingsError, match="did you mean skip_bad_rows"):
        leveret.load(FIXTURE).predict({}, skip_bad_row=True)


@pytest.mark.parametrize(
    "data",
    [
        ["a.vw", "b.vw"],
        ("a.vw", "b.vw"),
        [Path("a.vw"), Path("b.vw")],
        "[ab].vw",
        ["| a", "| b"],
        ("| a", {"b": 1}),
        iter(["| a", "| b"]),
    ],
)
def test_paths_and_records_are_resolved(run_cli, write_file, data):
    write_file("a.vw", "1 | a\n")
    write_file("b.vw", "5 | b\n")
    run_cli("lasso *.vw -o m --alpha 0 --tol 1e-12")
    assert leveret.load("m").predict(data) == pytest.approx([1, 5])


def test_output_matched_by_input_pattern_is_rejected(run_cli, write_file):
    write_file("a.vw", "1 | a\n5 | b\n")
    assert run_cli("lasso *.vw -o a.vw --alpha 0").status == 1
    assert Path("a.vw").read_text() == "1 | a\n5 | b\n"


def test_evaluate_regression_matches_scikit_learn(write_file):
    X, y = make_problem(1)
    estimator = leveret.Lasso(0.05).fit(X, y)
    estimator.save("m")
    model, predictions = leveret.load("m"), estimator.predict(X)
    expected = {
        "examples": len(y),
        "rmse": metrics.root_mean_squared_error(y, predictions),
        "mae": metrics.mean_absolute_error(y, predictions),
    }
    io.mmwrite("A.mtx", X)
    io.mmwrite("y.mtx", y[:, None])
    assert model.evaluate(X, y) == pytest.approx(expected)
    assert model.evaluate("A.mtx", y) == pytest.approx(expected)
    assert model.evaluate(["A.mtx", "y.mtx"]) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [(-1, 1), (False, True), ("ham", "spam"), ("1", "2")])
def test_evaluate_classification_matches_scikit_learn(write_file, classes):
    X, y = make_problem(2, loss="logistic")
    labels = np.where(y > 0, classes[1], classes[0])
    estimator = leveret.SparseLogisticRegression(0.04).fit(X, labels)
    estimator.save("m")
    actual = leveret.load("m").evaluate(X, labels)
    assert actual["accuracy"] == pytest.approx(estimator.score(X, labels))
    assert actual["log_loss"] == pytest.approx(metrics.log_loss(labels, estimator.predict_proba(X)))


def test_evaluate_matches_command_and_omits_unlabeled_and_skipped_rows(run_cli, write_file):
    lines = ["1 | a", "9 | a:3kg", "| a", "5 | b", "2 | a"]
    write_file("d.vw", "\n".join(lines) + "\n")
    run_cli("lasso d.vw -o m --alpha 0.1 --skip-bad-rows")
    expected = json.loads(run_cli("evaluate m d.vw --json --skip-bad-rows").stdout)
    model, label = leveret.load("m"), np.array([1, 9, np.nan, 5, 2])
    assert expected["examples"] == 3
    assert model.evaluate("d.vw", skip_bad_rows=True) == pytest.approx(expected)
    assert model.evaluate(lines, skip_bad_rows=True) == pytest.approx(expected)
    assert model.evaluate(lines, label, skip_bad_rows=True) == pytest.approx(expected)
    assert label[1] == 9


@pytest.mark.parametrize(
    ("loss", "label", "message"),
    [
        ("squared", None, "pass `label`"),
        ("squared", np.ones(39), "each of the 40 rows"),
        ("squared", ["a"] * 40, "must contain numbers"),
        ("squared", [np.inf] * 40, "infinity at index 0"),
        ("squared", [np.nan] * 40, "no example has a label"),
        ("logistic", [None] * 40, "no example has a label"),
        ("logistic", [1] * 39 + [3], "row 40: the label 3 is neither -1 nor 1"),
    ],
)
def test_evaluate_rejects_invalid_labels(write_file, loss, label, message):
    X, y = make_problem(3, loss=loss)
    (leveret.Lasso() if loss == "squared" else leveret.SparseLogisticRegression()).fit(X, y).save("m")
    with pytest.raises(leveret.DataError, match=message):
        leveret.load("m").evaluate(X, label)
