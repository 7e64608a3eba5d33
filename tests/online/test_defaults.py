"""The settings that `leveret train` selects when no option is set."""

import functools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

import leveret
from leveret import Model
from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.dataset import DatasetInfo, IterableDataset
from leveret.data.examples import read_examples
from leveret.data.samplers import HoldoutSplit, WindowShuffleSampler, create_sampler
from leveret.online.model_selection import auto_config
from leveret.online.training import stages


def make_clicks(row_count, seed=0, intercept=0.0):
    """Return lines, their labels, and the true probabilities."""
    rng = np.random.default_rng(seed)
    users, items = rng.integers(40, size=(2, row_count))
    probabilities = 1 / (1 + np.exp(-intercept - np.sin(users) - np.cos(3 * items)))
    labels = (rng.random(row_count) < probabilities).astype(int)
    lines = [f"{y} |u {user} |i {item}" for y, user, item in zip(labels, users, items, strict=True)]
    return lines, labels, probabilities


def train_with_defaults(lines, **options):
    model = Model(**options)
    return model, model.learn(lines, passes=None)


@pytest.mark.parametrize("intercept", [0, -5])
def test_defaults_approach_true_log_loss(intercept):
    model, report = train_with_defaults(make_clicks(20_000, intercept=intercept)[0])
    lines, labels, probabilities = make_clicks(20_000, 1, intercept)
    assert log_loss(labels, model.predict(lines)) < 1.04 * log_loss(labels, probabilities)
    assert report.metrics["log_loss"] < report.baseline_metrics["log_loss"]


def test_command_logs_selected_settings_and_baseline(write_file, run_cli):
    lines, labels, _ = make_clicks(1000)
    log = run_cli("train", write_file("data.vw", "\n".join(lines)), "-o", "model").stderr
    assert re.search(
        r"task binary, 1 against 0, logistic loss, 20 bits, rule \w+, .*\d+ pass\w* shuffled", log
    )
    assert "on 1,000 held-out examples" in log
    model_loss, baseline_loss = map(float, re.search(r"\nlog_loss +(\S+) +(\S+)", log).groups())
    assert model_loss < baseline_loss == pytest.approx(log_loss(labels, [labels.mean()] * 1000), abs=1e-4)


@pytest.mark.parametrize("options", [{"learning_rate": 0.5}, {"bits": 22}, {"rule": "ftrl"}, {"l2": 1e-4}])
def test_explicit_options_are_kept(options):
    settings = train_with_defaults(make_clicks(500)[0], **options)[0].settings
    assert {name: getattr(settings, name) for name in options} == options


def test_coin_betting_is_selected_for_few_informative_features():
    rng = np.random.default_rng(0)
    rows = rng.integers(3000, size=(1500, 30))
    lines = [f"{(row < 30).sum() + 0.5} | {' '.join(map(str, row))}" for row in rows]
    assert train_with_defaults(lines)[0].settings.rule == "coin"


def test_bits_grow_with_feature_count():
    lines = [f"{row % 2} | " + " ".join(f"w{row}x{word}" for word in range(100)) for row in range(2000)]
    assert train_with_defaults(lines)[0].settings.bits == 23


def test_ratings_are_regression_and_equally_distributed_classes_are_not():
    rng = np.random.default_rng(0)
    items = rng.integers(60, size=6000)
    ratings = np.clip(np.rint(3.4 + np.sin(items) + rng.normal(0, 0.8, 6000)), 1, 5).astype(int)
    assert (
        train_with_defaults([f"{y} | {item}" for y, item in zip(ratings, items, strict=True)])[
            0
        ].settings.task
        == "regression"
    )
    assert (
        train_with_defaults([f"{y} | {y}x{item}" for y, item in zip(ratings, items, strict=True)])[
            0
        ].settings.task
        == "multiclass"
    )


def test_sorted_rows_beyond_shuffle_window_match_shuffled_rows(monkeypatch, write_file):
    monkeypatch.setattr(stages, "create_sampler", functools.partial(create_sampler, window_bytes=2**24))
    monkeypatch.setattr(auto_config, "DATASET_MEMORY_LIMIT_BYTES", 2**22)
    lines = make_clicks(10_000)[0] * 60
    losses = []
    for name, rows in ("shuffled.vw", lines), ("sorted.vw", sorted(lines, key=lambda line: line[0])):
        model, report = train_with_defaults(write_file(name, "\n".join(rows)))
        assert report.best_pass  # data of this size has a holdout of its own
        losses.append(model.evaluate(lines[:10_000])["log_loss"])
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


@given(st.integers(1, 300), st.integers(1, 40), st.integers(200, 20_000))
def test_shuffled_pass_yields_each_training_example_once(row_count, batch_size, window_bytes):
    lines = [f"{number} | a" for number in range(1, row_count + 1)]

    def read_batches():
        for start in range(0, row_count, batch_size):
            yield from read_examples(
                lines[start : start + batch_size], ParserConfig(labels="number"), ReaderConfig()
            )

    with IterableDataset(read_batches, DatasetInfo("numbers")) as dataset:
        sampler = WindowShuffleSampler(
            dataset.materialize(window_bytes),
            0,
            HoldoutSplit(period=3),
            include_holdout=False,
            window_bytes=window_bytes,
        )
        labels = [label for batch, _ in sampler.iter_pass() for label in batch.get_arrays()["lines"]["label"]]
    assert sorted(labels) == [number for number in range(1, row_count + 1) if number % 3]


def test_no_shuffle_keeps_input_order(write_file, run_cli):
    write_file("data.vw", "0 | a\n" * 300 + "1 | a\n" * 300)
    for order in ("shuffle", "no-shuffle"):
        run_cli(f"train data.vw -o {order} --passes 1 --{order}")
    assert leveret.load("shuffle").predict("| a") < 0.6 < leveret.load("no-shuffle").predict("| a")


def test_outlier_is_clipped_and_reported(write_file, run_cli):
    write_file("data.vw", "2 | x:2\n-2 | x:-2\n" * 100 + "1 | y x:1e9\n")
    assert "data.vw, line 201: outlier clipped: value 1e+09" in run_cli("train data.vw -o model").stderr
    assert leveret.load("model").predict("| x:2") == pytest.approx(2, rel=0.05)


def test_bad_rows_are_reported_and_counted_once(write_file, run_cli):
    write_file("data.vw", "1 | a\n0 | b\n" * 100 + "7 | c\n1 | a:3kg\n")
    log = run_cli("train data.vw -o model --classes 0 --classes 1 --skip-bad-rows").stderr
    assert "skipped 2 bad rows; the first: data.vw, line 201" in log


def test_defaults_beat_baseline_on_rare_clicks(shared_data):
    model, _ = train_with_defaults(shared_data / "ipinyou/train.svm.gz")
    assert model.evaluate(shared_data / "ipinyou/test.svm.gz")["log_loss"] < 0.02055


@pytest.mark.parametrize(("holdout", "expected_count"), [(0.5, 1000), (None, 100)])
@pytest.mark.parametrize("hidden", [0, 2])
def test_only_default_holdout_is_capped(monkeypatch, holdout, expected_count, hidden):
    monkeypatch.setattr(auto_config, "_MAX_HOLDOUT_EXAMPLES", 100)
    monkeypatch.setattr(auto_config, "_MAX_SAMPLE_EXAMPLES", 500)
    report = Model(hidden=hidden).learn(make_clicks(2000)[0], passes=None, holdout=holdout, patience=1)
    assert report.passes[0].held_out.example_count == pytest.approx(expected_count, rel=0.25)
