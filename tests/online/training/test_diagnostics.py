"""Every training path gives the same warnings about unlabeled and skipped rows."""

import warnings

import pytest

import leveret
from leveret import DataError, Model
from leveret.data import block_shuffle
from tests.online.training.problems import make_text

PATH_OPTIONS = {
    "incremental": {},
    "incremental, shuffled": {"shuffle": True},
    "one pass": {"passes": 1},
    "fixed passes": {"passes": 2},
    "fixed passes, in order": {"passes": 2, "shuffle": False},
    "selected passes": {"passes": None},
    "averaging": {"shards": 3, "passes": 2},
    "averaging, in order": {"shards": 3, "passes": 2, "shuffle": False},
    "lbfgs": {"lbfgs": True, "passes": 3},
    "warm start then lbfgs": {"lbfgs": True, "passes": 3, "online_passes": 1},
    "averaging then lbfgs": {"lbfgs": True, "passes": 3, "online_passes": 1, "shards": 3},
}
UNLABELED_MESSAGE = "60 of the rows had no label, so they were not trained on"

parametrize_path = pytest.mark.parametrize("options", PATH_OPTIONS.values(), ids=PATH_OPTIONS)
parametrize_holdout = pytest.mark.parametrize("holdout", [None, 0.3])


@pytest.fixture(autouse=True)
def lower_streaming_threshold(monkeypatch):
    """One pass over the files below is then shuffled while it is read."""
    monkeypatch.setattr(block_shuffle, "MIN_FILE_BYTES", 2**12)


def insert_lines(extra_lines, label_kind="signs"):
    """Return 600 labeled lines, with `extra_lines` after every tenth."""
    lines = make_text(label_kind, 600).splitlines()
    return "".join(
        f"{line}\n" for start in range(0, 600, 10) for line in [*lines[start : start + 10], *extra_lines]
    )


def collect_warnings(train, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as records:
        train(*arguments, **options)
    return [str(record.message) for record in records]


@parametrize_path
@parametrize_holdout
def test_unlabeled_rows_are_counted(write_file, options, holdout):
    data = write_file("data.vw", insert_lines(["| 1:1"]))
    assert collect_warnings(Model().learn, data, holdout=holdout, **options) == [UNLABELED_MESSAGE]


@parametrize_path
@parametrize_holdout
@pytest.mark.parametrize(("label_kind", "label"), [("signs", "1"), ("classes", "ash")])
def test_held_out_and_zero_weight_rows_are_not_unlabeled(write_file, options, holdout, label_kind, label):
    data = write_file("data.vw", insert_lines([f"{label} 0 | 1:1"], label_kind))
    assert collect_warnings(Model().learn, data, holdout=holdout, **options) == []


@parametrize_path
@parametrize_holdout
@pytest.mark.parametrize("has_unlabeled_rows", [False, True])
def test_skipped_rows_are_counted_apart_from_unlabeled_rows(write_file, options, holdout, has_unlabeled_rows):
    """The parser rejects one of the two bad lines, and the label encoder the other."""
    data = write_file(
        "data.vw", insert_lines(["1 | a:3kg", "7 | a", "| a" if has_unlabeled_rows else "1 | a"])
    )
    model = Model(task="binary", classes=["-1", "1"])
    skipped, *others = collect_warnings(model.learn, data, skip_bad_rows=True, holdout=holdout, **options)
    assert skipped.startswith("skipped 120 bad rows; the first: data.vw, line 11,")
    assert others == ([UNLABELED_MESSAGE] if has_unlabeled_rows else [])


@parametrize_path
def test_trained_model_counts_unlabeled_rows(write_file, options):
    model = Model()
    model.learn(["1 | a", "-1 | b"])
    data = write_file("data.vw", insert_lines(["| 1:1"]))
    assert collect_warnings(model.learn, data, **options) == [UNLABELED_MESSAGE]


@parametrize_path
def test_empty_label_cells_are_counted(write_file, options):
    rows = [f"{index % 7},{'' if index % 10 == 5 else index % 2}\n" for index in range(600)]
    data = write_file("data.csv", "x,y\n" + "".join(rows))
    assert collect_warnings(Model(label="y").learn, data, **options) == [UNLABELED_MESSAGE]


def test_tune_counts_unlabeled_rows(write_file):
    data = write_file("data.vw", insert_lines(["| 1:1"]))
    assert collect_warnings(leveret.tune, data, grid={"l2": [0, 1e-3]}) == [UNLABELED_MESSAGE]


@parametrize_path
@pytest.mark.parametrize(
    "settings", [{}, {"task": "binary", "classes": ["-1", "1"]}], ids=["inferred", "fixed"]
)
def test_data_without_labels_is_rejected(write_file, options, settings):
    with pytest.raises(DataError, match=r"^data\.vw: no example has a label"):
        Model(**settings).learn(write_file("data.vw", "| a b c\n" * 2000), **options)
