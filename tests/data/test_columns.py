"""Inference of column kinds, and the features of each kind."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

import leveret
from leveret import Model

ADVERTS = Path(__file__).parents[2] / "examples" / "adverts.csv"
RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(size=1000)


def compute_relative_rmse(columns, labels, **options):
    """Return the held-out RMSE divided by that of the constant prediction."""
    report = Model(task="regression", **options).learn(
        pd.DataFrame(columns), np.asarray(labels, float), passes=None
    )
    return report.metrics["rmse"] / report.baseline_metrics["rmse"]


def test_column_kinds_are_inferred_printed_and_overridden(run_cli):
    log = run_cli("train", ADVERTS, *["--label", "clicked", "-o", "model", "--passes", "1"]).stderr
    assert "number   age, visits\ncategory device, campaign_id\ntext     headline\ndate     shown\n" in log
    log = run_cli(
        "train",
        ADVERTS,
        *["--label", "clicked", "-o", "model", "--passes", "1", "--category", "age", "--ignore", "shown"],
    ).stderr
    assert "category device, campaign_id, age\n" in log
    assert "ignore   shown\n" in log
    assert (
        "no feature column 'show'"
        in run_cli("train", ADVERTS, *["--label", "clicked", "-o", "model", "--ignore", "show"]).stderr
    )


def test_amazon_identifiers_are_inferred_as_categories(shared_data):
    model = Model(label="ACTION")
    model.learn(shared_data / "amazon-access/train.csv.gz")
    assert {column.kind for column in model.schema.columns} == {"category"}


def test_scaling_handles_offsets_magnitudes_and_outliers():
    assert compute_relative_rmse({"x": 1e9 + NUMBERS}, NUMBERS) < 0.01
    assert compute_relative_rmse({"x": 1e-9 * NUMBERS}, NUMBERS) < 0.01
    assert compute_relative_rmse({"x": np.r_[1e12, NUMBERS[1:]]}, np.r_[0, NUMBERS[1:]]) < 0.2


def test_skewed_column_gets_log_feature():
    counts = np.floor(np.exp(3 + 2 * NUMBERS)) + 1
    assert compute_relative_rmse({"x": counts}, np.log(counts)) < 0.15


def test_missing_value_gets_indicator_feature():
    is_missing = np.arange(1000) % 4 == 0
    assert (
        compute_relative_rmse({"x": np.where(is_missing, np.nan, NUMBERS)}, np.where(is_missing, 5, NUMBERS))
        < 0.02
    )
    assert compute_relative_rmse({"x": np.where(is_missing, None, "a")}, is_missing) < 0.02


def test_integer_column_gets_level_features():
    levels = np.arange(1000) % 9
    assert compute_relative_rmse({"x": levels}, levels % 2) < 0.05


@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M"])
def test_date_column_gets_weekday_month_and_hour_features(pattern):
    timestamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(24 * 700, size=2000), "h")
    labels = 1.0 * (timestamps.day_of_week == 6) + (timestamps.month == 12) + (timestamps.hour == 8)
    assert compute_relative_rmse({"when": timestamps.strftime(pattern)}, labels, date_format=pattern) < 0.05


def test_weight_and_id_columns(write_file, run_cli):
    write_file(
        "table.csv", "key,w,x,y\n" + "".join(f"k{n},{3 - 2 * (n % 2)},a,{n % 2}.5\n" for n in range(400))
    )
    run_cli("train table.csv --label y --weight w --id key -o model")
    value, tag = run_cli("predict model table.csv --tags").stdout.splitlines()[7].split()
    assert (float(value), tag) == (pytest.approx(0.75, abs=0.06), "k7")


def test_prediction_matches_columns_by_name():
    frame = pd.read_csv(ADVERTS)
    model = Model(label="clicked")
    model.learn(frame)
    assert model.predict(frame.iloc[:, ::-1].drop(columns="clicked")) == model.predict(frame)
    assert model.predict(frame.iloc[0].to_dict()) == model.predict(frame)[0]
    with pytest.raises(leveret.DataError, match="no column 'age'"):
        model.predict(frame.drop(columns="age"))


def test_labels_may_mix_numbers_and_strings(write_file):
    write_file("table.csv", "x,y\n" + "".join(f"v{n % 10},{n % 10 or 'other'}\n" for n in range(100)))
    model = Model(label="y", task="multiclass")
    model.learn("table.csv", passes=5)
    assert model.predict("table.csv")[:2] == ["other", 1]


def test_sparse_matrix_matches_svmlight_file(write_file):
    X = scipy.sparse.random_array((200, 50), density=0.1, format="csr", rng=0, dtype=np.float32)
    dump_svmlight_file(X, NUMBERS[:200], "rows.svm")
    from_matrix, from_file = Model(), Model()
    from_matrix.learn(X, NUMBERS[:200])
    from_file.learn("rows.svm")
    assert from_matrix.predict(X) == pytest.approx(from_file.predict("rows.svm"), abs=1e-5)


def test_invalid_matrices_raise_data_error():
    model, X = Model(), scipy.sparse.csr_array(np.eye(3))
    model.learn(X, [1.5, 2, 3])
    with pytest.raises(leveret.DataError, match="line 2: the value inf"):
        model.predict(np.diag([1, np.inf, 1]))
    with pytest.raises(leveret.DataError, match="has 2 columns, and the model needs 3"):
        model.predict(np.eye(2))
    X.indptr[1] = 99
    with pytest.raises(leveret.DataError, match="do not fit"):
        model.predict(X)


def test_check_lists_bad_rows_and_column_kinds(write_file, run_cli):
    write_file("table.csv", "x,c,y\n" + "1.5,a,1\n2.5,b,0\n" * 20 + "big,a,1\n1\n")
    result = run_cli("check table.csv --label y")
    assert result.status == 1
    assert "line 42: 'big'" in result.stdout
    assert "line 43: the row has 1 fields" in result.stdout
    assert "number   x\ncategory c\n" in result.stdout


def test_column_options_accept_comma_separated_lists(write_file, run_cli):
    write_file("table.csv", 'a,b,c,d,"Price, net",y\n' + "1,2,3,4,5,6\n2,3,4,5,6,7.5\n")
    log = run_cli(
        "train table.csv --label y -o model --ignore a,b --category c,d --ignore", "Price, net"
    ).stderr
    assert "category c, d\nignore   a, b, Price, net\n" in log
    assert "warning" not in log


def test_column_name_accepts_escaped_comma(write_file, run_cli):
    write_file("table.csv", 'a,"b,c",y\n1,2,3\n2,3,4.5\n')
    log = run_cli("train table.csv --label y -o model --ignore", r"b\x2cc").stderr
    assert "ignore   b,c\n" in log
    assert "warning" not in log
    assert "'A' is not in the data" in run_cli("train table.csv --resume model -o model --ignore A").stderr


def test_ignored_column_matches_dropped_column():
    frame = pd.read_csv(ADVERTS).drop(columns="headline")
    with_ignore, with_drop = Model(label="clicked", ignore="age"), Model(label="clicked")
    with_ignore.learn(frame)
    with_drop.learn(frame.drop(columns="age"))
    assert with_ignore.predict(frame) == with_drop.predict(frame)


def test_costs_task_rejects_labels_without_costs(run_cli):
    log = run_cli("train", ADVERTS, *["--label", "device", "--task", "costs", "-o", "model"]).stderr
    assert "no cell of the column 'device' gives a cost; write CLASS:COST" in log


def test_sparse_column_zero_does_not_collide_with_its_crosses():
    matrix = RNG.integers(2, size=(4000, 3)).astype(float)
    labels = matrix[:, 0] * matrix[:, 1] - matrix[:, 1]
    model = Model(cross="*,*", task="regression")
    model.learn(scipy.sparse.csr_array(matrix), labels, passes=10)
    assert model.predict(scipy.sparse.csr_array(matrix)) == pytest.approx(labels, abs=0.02)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.uint8, bool])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_predictions_are_independent_of_dtype(dtype, index):
    reference = scipy.sparse.csr_array(np.random.default_rng(0).integers(2, size=(100, 9)).astype(float))
    reference.data[::7] = 0
    converted = reference.astype(dtype)
    converted.indices, converted.indptr = converted.indices.astype(index), converted.indptr.astype(index)
    reference.data[::14] = np.nan
    model = Model(task="regression")
    model.learn(reference, NUMBERS[:100])
    assert model.predict(converted) == model.predict(reference)
    reference.data[reference.indptr[40]] = np.inf
    with pytest.raises(leveret.DataError, match="line 41: the value inf"):
        model.predict(reference)
