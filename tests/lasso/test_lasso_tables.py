import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics

import leveret

TIGHT_TOL = "--tol 1e-12"


@pytest.fixture
def frame(write_file):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": rng.normal(1e6, 30, 120),
            "skewed share": rng.lognormal(-8, 1.5, 120),
            "rooms": rng.integers(1, 5, 120),
            "noise": rng.standard_normal(120),
            "town": rng.choice(["ayr", "bath", "cork"], 120),
        }
    )
    frame["price"] = (
        (frame["size"] - 1e6) / 10 + 900 * frame["skewed share"] + frame.rooms**2 + 4 * (frame.town == "ayr")
    )
    frame.to_csv("d.csv", index=False)
    return frame


def one_hot_encode(frame):
    return pd.get_dummies(frame.drop(columns="price"), prefix_sep="^", dtype=float)


def run_predict(run_cli, line):
    result = run_cli(f"predict {line}")
    assert result.status == 0, result.stderr
    return np.array(result.stdout.split(), float)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {"standardize": True}),
        ("--no-standardize", {}),
        ("--no-standardize --no-fit-intercept --ignore SIZE", {"fit_intercept": False}),
    ],
)
def test_coefficients_are_in_column_units(run_cli, frame, flags, options):
    run_cli(f"lasso d.csv --label price -o m --alpha 0.2 --l1-ratio 0.9 {TIGHT_TOL} {flags}")
    X = one_hot_encode(frame).drop(columns=["size"] if "SIZE" in flags else [])
    reference = leveret.ElasticNet(0.2, l1_ratio=0.9, tol=1e-12, **options).fit(X, frame.price)
    model = leveret.load("m")
    expected = {name: weight for name, weight in zip(X, reference.coef_, strict=True) if weight}
    assert model.weights() == pytest.approx(expected, rel=1e-4)
    assert model.intercept == pytest.approx(reference.intercept_, rel=1e-5)
    np.testing.assert_allclose(run_predict(run_cli, "m d.csv"), reference.predict(X), atol=1e-3)


@pytest.mark.parametrize("name", ["d.tsv", "d.parquet", "d.jsonl", "semicolons.csv"])
def test_table_formats_give_same_model(run_cli, frame, name):
    frame.to_csv("d.tsv", sep="\t", index=False)
    frame.to_csv("semicolons.csv", sep=";", decimal=",", index=False)
    frame.to_parquet("d.parquet")
    frame.to_json("d.jsonl", orient="records", lines=True, double_precision=15)
    for data, model in (("d.csv", "a"), (name, "b")):
        assert run_cli(f"lasso {data} --label price -o {model} --alpha 0.2 {TIGHT_TOL}").status == 0
    assert leveret.load("b").weights() == pytest.approx(leveret.load("a").weights(), rel=1e-5)


def test_prediction_needs_only_selected_columns_and_does_not_clip(run_cli, frame):
    run_cli("lasso d.csv --label price -o m --alpha 0.5")
    model = leveret.load("m")
    row = {"size": 1e6, "skewed share": 0, "rooms": 2, "town": "Derby"}
    near, far = model.predict([row, row | {"rooms": 1002}])
    assert far - near == pytest.approx(1000 * model.weights()["rooms"])
    assert model.predict(row) == model.predict(pd.DataFrame([row])) == near
    with pytest.raises(leveret.DataError, match="no column 'rooms'"):
        model.predict(frame.drop(columns="rooms"))
    with pytest.raises(leveret.DataError, match="by name"):
        model.predict(np.ones((2, model.feature_count)))


def test_missing_number_is_imputed(run_cli, frame):
    frame.loc[::7, "size"] = np.nan
    frame.to_csv("d.csv", index=False)
    run_cli("lasso d.csv --label price -o m")
    assert leveret.load("m").weights()["size"] == pytest.approx(0.1, rel=0.15)


def test_string_classes_with_weight_and_id_columns(run_cli, frame):
    X, weights = frame[["rooms", "noise"]], np.arange(120) % 3
    sold = np.where(frame.price > frame.price.median(), "yes", "no")
    X.assign(sold=sold, w=weights, key=np.arange(120)).to_csv("d.csv", index=False)
    run_cli(f"lasso d.csv --label sold --weight w --id key -o m --alpha 0.01 {TIGHT_TOL}")
    reference = leveret.SparseLogisticRegression(0.01, standardize=True, tol=1e-12).fit(X, sold, weights)
    expected = np.column_stack([reference.predict_proba(X)[:, 1], np.arange(120)])
    np.testing.assert_allclose(run_predict(run_cli, "m d.csv --tags"), expected.ravel(), atol=1e-5)


@pytest.mark.parametrize("alpha", [0.3, 1e9])
def test_estimator_saved_from_data_frame_reads_files(run_cli, frame, alpha):
    X = frame[["noise", "size", "rooms"]]
    leveret.Lasso(alpha, tol=1e-12).fit(X, frame.price).save("m")
    expected = linear_model.Lasso(alpha, tol=1e-12).fit(X, frame.price).predict(X)
    np.testing.assert_allclose(leveret.load("m").predict(frame), expected, atol=1e-4)
    actual = json.loads(run_cli("evaluate m d.csv --json").stdout)
    assert actual["rmse"] == pytest.approx(metrics.root_mean_squared_error(frame.price, expected), rel=1e-5)


def test_boolean_classes_match_file_labels(run_cli, frame):
    frame["is_expensive"] = frame.price > frame.price.median()
    frame.to_csv("d.csv", index=False)
    fitted = leveret.SparseLogisticRegression().fit(frame[["rooms"]], frame.is_expensive)
    fitted.save("m")
    actual = json.loads(run_cli("evaluate m d.csv --json").stdout)
    assert actual["accuracy"] == pytest.approx(fitted.score(frame[["rooms"]], frame.is_expensive))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("d.csv", "--label"),
        ("d.csv --label town", "third class"),
        ("d.csv --label price --ignore nois", "no column 'nois'"),
        ("d.csv d.vw --label price", "cannot be mixed"),
        ("d.vw --label price", "are for tables"),
    ],
)
def test_invalid_column_role_is_rejected(run_cli, write_file, frame, arguments, message):
    write_file("d.vw", "1 | a\n")
    result = run_cli(f"lasso {arguments} -o m")
    assert result.status == 1
    assert message in result.stderr


def test_standardized_features_are_sorted_by_effect(run_cli, write_file):
    small, large = np.random.default_rng(0).standard_normal((2, 50))
    write_file(
        "d.csv",
        pd.DataFrame({"small": small, "large": 100 * large, "y": small + 3 * large}).to_csv(index=False),
    )
    assert run_cli("lasso d.csv --label y -o m --alpha 0.01").stdout.split()[1::2] == ["large", "small"]


def test_explain_outputs_effects_contributions_and_html(run_cli, frame):
    frame = frame.rename(columns={"rooms": "<rooms>"})
    frame.to_csv("d.csv", index=False)
    run_cli("lasso d.csv --label price -o m --alpha 0.3")
    model, X = leveret.load("m"), one_hot_encode(frame)
    features = json.loads(run_cli("explain m d.csv --json").stdout)["features"]
    effects = {name: weight * X[name].std(ddof=0) for name, weight in model.weights().items()}
    assert {feature["name"]: feature["effect"] for feature in features} == pytest.approx(effects, rel=1e-4)
    contributions = json.loads(run_cli("explain m d.csv --row 3 --json").stdout)
    assert all(
        feature["value"] == pytest.approx(X[feature["name"]][2], rel=1e-5)
        for feature in contributions["features"]
    )
    total = contributions["base"] + sum(feature["share"] for feature in contributions["features"])
    assert total == pytest.approx(contributions["prediction"]) == model.predict("d.csv")[2]
    assert "town^ayr" in run_cli("explain m").stdout
    assert "no row 121" in run_cli("explain m d.csv --row 121").stderr
    run_cli("explain m d.csv --html page.html")
    assert "&lt;rooms&gt;" in Path("page.html").read_text()
