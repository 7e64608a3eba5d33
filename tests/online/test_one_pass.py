"""A single pass over a large file or a matrix, which is shuffled as it is read."""

import functools
import gzip
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import leveret
from leveret.data import block_shuffle, samplers
from leveret.data.tabular import chunks, datasets
from leveret.data.text import block_reader, reader
from leveret.online.planning import automatic
from leveret.online.training import stages

SAMPLE_MISMATCH_MESSAGE = "later labels differ"


@pytest.fixture(autouse=True)
def lower_streaming_thresholds(monkeypatch):
    monkeypatch.setattr(block_shuffle, "MIN_FILE_BYTES", 2**14)
    monkeypatch.setattr(block_shuffle, "_BLOCK_BYTES", (128, 128))
    monkeypatch.setattr(block_reader, "CHUNK_BYTES", 2**13)
    monkeypatch.setattr(datasets, "CHUNK_BYTES", 2**13)
    monkeypatch.setattr(automatic, "_SAMPLE_EXAMPLES", 500)


def make_pairs(row_count=20_000, class_count=2):
    rng = np.random.default_rng(0)
    items = rng.integers(60, size=row_count)
    labels = np.where(
        rng.random(row_count) < 0.4, items % class_count, rng.integers(class_count, size=row_count)
    )
    return [(f"c{label}", f"i{item}") for label, item in zip(labels, items, strict=True)]


def format_text(suffix, pairs):
    if suffix == "csv":
        return "y,item\n" + "".join(f"{label},{item}\n" for label, item in pairs)
    return "".join(f"{label} | {item}\n" for label, item in pairs)


@pytest.fixture(params=["vw", "csv"])
def run_train(request, write_file, run_cli):
    label_flag, first_line = ("--label y", 2) if request.param == "csv" else ("", 1)

    def train_on_pairs(pairs, options="", encode=bytes):
        path = write_file(f"data.{request.param}", encode(format_text(request.param, pairs).encode()))
        return run_cli(f"train {path} -o model --passes 1 {label_flag} {options}")

    train_on_pairs.path, train_on_pairs.first_line = f"data.{request.param}", first_line
    return train_on_pairs


def forbid_window_shuffle(monkeypatch):
    """It would mean that the data was stored first."""
    monkeypatch.delattr(samplers, "WindowShuffleSampler")


def sort_by_item(pairs):
    return sorted(pairs, key=lambda pair: pair[1])


@pytest.mark.parametrize("class_count", [2, 20])
def test_block_shuffle_of_feature_sorted_rows_matches_exact_shuffle(run_train, class_count, monkeypatch):
    run_train(sort_by_item(make_pairs(class_count=class_count)), encode=gzip.compress)
    exact = leveret.load("model").evaluate(run_train.path)["log_loss"]
    forbid_window_shuffle(monkeypatch)
    assert "20,000 examples" in run_train(sort_by_item(make_pairs(class_count=class_count))).stderr
    assert leveret.load("model").evaluate(run_train.path)["log_loss"] == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("window_bytes", [2**27, 2**19])
def test_label_sorted_rows_match_shuffled_rows(run_train, window_bytes, monkeypatch):
    monkeypatch.setattr(
        stages, "create_sampler", functools.partial(samplers.create_sampler, window_bytes=window_bytes)
    )
    for module in (reader, chunks):
        monkeypatch.setattr(module, "CHUNK_BYTES", 2**13)
    rng = np.random.default_rng(0)
    users = rng.integers(1000, size=30_000)
    pairs = [(f"{round(np.sin(user) + rng.normal())}.5", f"u{user}") for user in users]
    errors = []
    for ordered in (pairs, sorted(pairs)):
        run_train(ordered)
        errors.append(leveret.load("model").evaluate(run_train.path)["rmse"])
    assert errors[1] == pytest.approx(errors[0], rel=0.01)


def test_resumed_model_uses_block_shuffle(run_train, monkeypatch):
    run_train(make_pairs(500))
    forbid_window_shuffle(monkeypatch)
    assert "1 pass shuffled" in run_train(sort_by_item(make_pairs()), "--resume model").stderr
    assert leveret.load("model").evaluate(run_train.path)["accuracy"] == pytest.approx(0.7, abs=0.01)


def test_model_depends_on_seed_and_not_on_thread_count(run_train):
    models = []
    for options in ("--threads 1", "--threads 3", "--seed 1"):
        run_train(make_pairs(), options)
        models.append(leveret.load("model").predict(run_train.path)[:20])
    assert models[0] == models[1] != models[2]


def test_rare_class_outside_sample_is_found(run_train):
    pairs = make_pairs()
    pairs[12_345] = ("c7", "odd")
    assert SAMPLE_MISMATCH_MESSAGE in run_train(pairs, "--skip-bad-rows").stderr
    assert leveret.load("model").classes == ["c0", "c1", "c7"]


def test_rare_large_label_sets_label_scale(run_train):
    pairs = [(f"{number * 23 % 50}.5", "a") for number in range(20_000)]
    pairs[12_345] = ("1e6", "b")
    assert SAMPLE_MISMATCH_MESSAGE in run_train(pairs).stderr
    assert leveret.load("model").settings.label_scale == pytest.approx(7070, rel=0.01)


def test_first_bad_row_in_input_order_is_reported(run_train):
    pairs = make_pairs()
    for index in range(9000, 20_000, 500):
        pairs[index] = ("c0", "a:3kg,")
    location = f"{run_train.path}, line {9000 + run_train.first_line}"
    assert location in run_train(pairs).stderr
    assert not Path("model").exists()
    log = run_train(pairs, "--skip-bad-rows").stderr
    assert f"skipped 22 bad rows; the first: {location}" in log
    assert log.count("task binary") == 1


def test_large_csv_supports_dialects_and_quoted_newlines(write_file, run_cli):
    text = format_text("csv", make_pairs()).replace("i7\n", '"i\n7"\n')
    write_file(
        "data.csv", "\ufeffReport\n\n" + (text + ",\n" * 50_000).replace(",", ";").replace("\n", "\r\n")
    )
    assert "pass 1: 20,000 examples" in run_cli("train data.csv --label y -o model --passes 1").stderr
    assert leveret.load("model").evaluate("data.csv")["accuracy"] == pytest.approx(0.7, abs=0.01)


def test_outlier_is_clipped_and_reported(write_file, run_cli):
    write_file("data.vw", "2 | x:2\n-2 | x:-2\n" * 5000 + "1 | x:1e9\n" + "2 | x:2\n" * 50)
    assert (
        "line 10001: outlier clipped: value 1e+09"
        in run_cli("train data.vw -o model --passes 1 --task regression").stderr
    )
    assert leveret.load("model").predict("| x:2") == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("passes", [1, 2])
@pytest.mark.parametrize(
    ("last_row", "message"),
    [("big,1", "'big' in the column 'x'"), ("190000,10000", "this is a row of totals")],
)
def test_invalid_last_row_is_reported(write_file, run_cli, passes, last_row, message):
    write_file("data.csv", "x,y\n" + "".join(f"{n % 20},{n % 2}\n" for n in range(20_000)) + last_row)
    assert f"line 20002: {message}" in run_cli(f"train data.csv --label y -o model --passes {passes}").stderr


def test_schema_is_inferred_from_whole_sorted_file(write_file):
    model = leveret.Model(label="y")
    model.learn(write_file("data.csv", "x,y\n" + "".join(f"{n}.5,{n % 2}\n" for n in range(200_000))))
    assert model.schema.columns[0].scaling[:2] == pytest.approx((100_000, 57_735), rel=0.03)


@pytest.mark.parametrize("create_matrix", [scipy.sparse.csr_array, np.asarray])
def test_label_sorted_matrix_is_fitted(create_matrix):
    rng = np.random.default_rng(0)
    labels = np.arange(40_000) >= 20_000
    matrix = create_matrix(rng.normal(size=(40_000, 3)) + 1.0 * labels[:, None])
    assert leveret.Classifier(passes=1).fit(matrix, labels).score(matrix, labels) > 0.8
