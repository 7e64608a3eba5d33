import json
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse
from sklearn import linear_model, metrics

import leveret
from tests.lasso.optimality import make_problem

TIGHT_TOL = "--tol 1e-12"


def make_float32_problem(seed=0, row_count=80, column_count=12, loss="squared"):
    """Return a problem whose values are exactly representable in float32."""
    X, y = make_problem(seed, row_count, column_count, 0.6, loss)
    return np.round(X * 8) / 8, np.round(y * 8) / 8


def format_vw_text(X, labels):
    rows = (" ".join(f"f{j}:{value}" for j, value in enumerate(row) if value) for row in X)
    return "".join(f"{label} |n {row}\n" for label, row in zip(labels, rows, strict=True))


def parse_weights(result):
    assert result.status == 0, result.stderr
    return {
        name: float(weight) for weight, name in (line.split(None, 1) for line in result.stdout.splitlines())
    }


def parse_predictions(result):
    assert result.status == 0, result.stderr
    return np.array(result.stdout.split(), float)


def test_fit_predict_and_evaluate_match_scikit_learn(run_cli, write_file):
    X, y = make_float32_problem()
    write_file("d.vw.gz", format_vw_text(X, y))
    reference = linear_model.Lasso(0.1, tol=1e-12).fit(X, y)
    weights = parse_weights(run_cli(f"lasso d.vw.gz -o m --alpha 0.1 {TIGHT_TOL}"))
    assert weights == pytest.approx({f"n^f{j}": w for j, w in enumerate(reference.coef_) if w}, rel=1e-4)
    assert list(weights.values()) == sorted(weights.values(), key=abs, reverse=True)
    np.testing.assert_allclose(
        parse_predictions(run_cli("predict m d.vw.gz")), reference.predict(X), atol=1e-5
    )
    actual = json.loads(run_cli("evaluate m d.vw.gz --json").stdout)
    assert actual["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, reference.predict(X)), rel=1e-5)


@pytest.mark.parametrize("classes", [(-1, 1), (0, 1), (1, 2), ("ham", "spam")])
def test_two_classes_select_logistic_loss(run_cli, write_file, classes):
    X, y = make_float32_problem(1, loss="logistic")
    write_file("d.vw", format_vw_text(X, [classes[int(label > 0)] for label in y]))
    assert "logistic loss" in run_cli(f"lasso d.vw -o m --alpha 0.02 {TIGHT_TOL}").stderr
    expected = leveret.SparseLogisticRegression(0.02, tol=1e-12).fit(X, y).predict_proba(X)[:, 1]
    np.testing.assert_allclose(parse_predictions(run_cli("predict m d.vw")), expected, atol=1e-5)
    actual = json.loads(run_cli("evaluate m d.vw --json").stdout)
    assert actual["log_loss"] == pytest.approx(metrics.log_loss(y, expected), rel=1e-4)


def test_matrix_market_and_svmlight_number_features_identically(run_cli, write_file):
    X, y = make_float32_problem(2)
    io.mmwrite("A.mtx", sparse.coo_array(X))
    io.mmwrite("y.mtx", y[:, None])
    write_file("d.svm", format_vw_text(np.column_stack([0 * y, X]), y).replace("|n ", "").replace("f", ""))
    by_position = parse_weights(run_cli(f"lasso A.mtx y.mtx -o a --alpha 0.05 {TIGHT_TOL}"))
    assert parse_weights(run_cli(f"lasso d.svm -o b --alpha 0.05 {TIGHT_TOL}")) == pytest.approx(by_position)
    np.testing.assert_allclose(
        parse_predictions(run_cli("predict a A.mtx")), leveret.load("b").predict("d.svm"), 1e-5
    )
    assert run_cli("evaluate a A.mtx y.mtx").stdout == run_cli("evaluate b d.svm").stdout


def test_options_and_importances_are_applied(run_cli, write_file):
    X, y = make_float32_problem(3)
    weights = np.arange(len(y)) % 3
    write_file(
        "d.vw", format_vw_text(X, [f"{label} {weight}" for label, weight in zip(y, weights, strict=True)])
    )
    options = "--l1-ratio 0.5 --standardize --positive --no-fit-intercept"
    run_cli(f"lasso d.vw -o m --alpha 0.05 {options} {TIGHT_TOL}")
    reference = leveret.ElasticNet(0.05, standardize=True, positive=True, fit_intercept=False, tol=1e-12)
    np.testing.assert_allclose(
        leveret.load("m").predict("d.vw"), reference.fit(X, y, weights).predict(X), atol=1e-5
    )


@pytest.mark.parametrize("rule", ["best", "1se"])
def test_cross_validation_matches_estimator(run_cli, write_file, rule):
    X, y = make_float32_problem(4, 60, 30)
    write_file("d.vw", format_vw_text(X, y))
    result = run_cli(f"lasso d.vw -o m --rule {rule} --folds 4 --seed 7 --plot p.svg {TIGHT_TOL}")
    assert "4-fold cross-validation" in result.stderr
    reference = leveret.LassoCV(rule=rule, cv=4, random_state=7, tol=1e-12).fit(X, y)
    assert leveret.load("m").alpha == pytest.approx(reference.alpha_)
    assert "validation loss" in Path("p.svg").read_text()


def test_open_ended_search_finds_small_scale_feature(run_cli, write_file):
    large, small = np.random.default_rng(0).standard_normal((2, 200))
    write_file("d.vw", format_vw_text(np.column_stack([large * 3000, small]), large + small))
    assert parse_weights(run_cli("lasso d.vw -o m"))["n^f1"] == pytest.approx(1, rel=0.05)
    assert "n^f1" not in parse_weights(run_cli("lasso d.vw -o m --eps 0.001"))


def test_model_is_independent_of_thread_count(run_cli, write_file):
    write_file("d.vw", format_vw_text(*make_float32_problem(5, loss="logistic")))
    for threads in (1, 3):
        assert run_cli(f"lasso d.vw -o m{threads} --threads {threads} --quiet").stderr == ""
    assert Path("m1").read_bytes() == Path("m3").read_bytes()


def test_model_without_features_predicts_mean(run_cli, write_file):
    write_file("d.vw", "1 | a\n5 | b\n| a\n")
    assert parse_weights(run_cli("lasso d.vw -o m --alpha 100 --plot p.png")) == {}
    assert parse_predictions(run_cli("predict m d.vw")).tolist() == [3, 3, 3]


def test_skipped_rows_keep_output_aligned_with_tags(run_cli, write_file):
    write_file("d.vw", "1 'one| a\n9 | a:3kg\n5 'two| b\n")
    assert "warning" in run_cli("lasso d.vw -o m --alpha 0 --skip-bad-rows").stderr
    assert run_cli("predict m d.vw --skip-bad-rows --tags").stdout == "1 one\n\n5 two\n"


def test_convergence_warning_is_printed_when_quiet(run_cli, write_file):
    write_file("d.vw", format_vw_text(*make_float32_problem(6, 60, 200, "logistic")))
    assert "the duality gap is" in run_cli("lasso d.vw -o m --alpha 0.001 --max-iter 1 --quiet").stderr


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 | a\n2 | b\n3 | c\n", "--loss logistic", "3 is a third class"),
        ("x | a\ny | b\nz | c\n", "", "'z' is a third class"),
        ("1 | a\n1 | b\n", "--loss logistic", "add examples of another class"),
        ("1 | a\n1,5 | b\n", "", "1,5"),
        ("1 | a:nan\n", "", "nan"),
        ("| a\n", "", "no example has a label"),
        ("1 |\n3 |\n", "", "no example has a feature"),
        ("", "", "no examples"),
        ("1 | a\n5 | b\n", "", "too few for 5 folds"),
        ("1 | a\n5 | b\n", "--alpha nan", "--alpha must be a finite number"),
        ("1 | a\n5 | b\n", "--alpha 1 --folds 3", "--folds applies to cross-validation"),
        ("1 | a\n5 | b\n", "--plot p.bmp", ".png, .svg, .pdf"),
    ],
)
def test_invalid_input_is_rejected_without_overwriting_model(run_cli, write_file, text, options, message):
    write_file("d.vw", text)
    write_file("m", "old")
    result = run_cli(f"lasso d.vw -o m {options}")
    assert (result.status, Path("m").read_text()) == (1, "old")
    assert message in result.stderr


@pytest.mark.parametrize("alpha", [0.02, 100])
def test_explain_supports_matrix_model(run_cli, write_file, alpha):
    X, y = make_float32_problem(7, loss="logistic")
    io.mmwrite("A.mtx", X)
    io.mmwrite("y.mtx", y[:, None])
    weights = parse_weights(run_cli(f"lasso A.mtx y.mtx -o m --alpha {alpha}"))
    lines = run_cli("explain m A.mtx").stdout.splitlines()
    assert "positive weights favour 1" in lines[0]
    assert {line.split()[0] for line in lines[2:]} == weights.keys()
    contributions = json.loads(run_cli("explain m A.mtx --row 2 --json").stdout)
    assert contributions["prediction"] == pytest.approx(parse_predictions(run_cli("predict m A.mtx"))[1])


def test_probabilities_require_logistic_model(write_file, run_cli):
    data = write_file("data.vw", "1 | a\n-1 | b\n" * 5)
    run_cli(f"lasso {data} --alpha 0.1 -o model")
    assert run_cli(f"predict model {data} --probabilities") == run_cli(f"predict model {data}")
    run_cli(f"lasso {data} --alpha 0.1 --loss squared -o model")
    assert "gives no probabilities" in run_cli(f"predict model {data} --probabilities").stderr


def test_bandit_columns_are_rejected(run_cli):
    assert (
        "--action is not supported"
        in run_cli("lasso log.csv --action a --probability p --cost c -o model").stderr
    )


def test_identifier_column_is_dropped_unless_declared_categorical(run_cli, write_file):
    write_file("kiln.csv", (Path(__file__).parents[2] / "examples/kiln.csv").read_text())
    undeclared, declared, categorical = (
        run_cli(f"lasso kiln.csv --label strength --alpha 0.02 -o model {flags}")
        for flags in ("", "--id batch", "--category batch")
    )
    assert "'batch' seems to identify rows" in undeclared.stderr
    assert undeclared.stdout == declared.stdout
    assert "warning" not in declared.stderr + categorical.stderr
    assert "160 examples, 178 features" in categorical.stderr


def test_identifier_only_table_is_rejected(run_cli, write_file):
    write_file("rows.csv", "name,y\n" + "".join(f"r{index},{index}\n" for index in range(20)))
    assert "'name' only identifies the rows" in run_cli("lasso rows.csv --label y -o model").stderr
