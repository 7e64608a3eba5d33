"""Checkpoints, and resuming an interrupted run of parameter averaging or L-BFGS."""

import contextlib
import pickle
from pathlib import Path

import numpy as np
import pytest

import leveret
from leveret import Model, SettingsError
from leveret.online.training.checkpoint import CheckpointWriter, ResumeFile
from tests.online.training.problems import make_text

CHECKPOINT_OPTIONS = {"checkpoint": "state", "checkpoint_seconds": 0}


@contextlib.contextmanager
def count_passes(interrupt_after=None):
    """Yield the numbers of the checkpointed passes so far. The run is interrupted after `interrupt_after` of them."""
    numbers, on_pass_end = [], CheckpointWriter.on_pass_end

    def save_and_count(writer, run):
        on_pass_end(writer, run)
        numbers.append(run.current_pass.number)
        if len(numbers) == interrupt_after:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CheckpointWriter, "on_pass_end", save_and_count)
        with pytest.raises(KeyboardInterrupt) if interrupt_after else contextlib.nullcontext():
            yield numbers


def summarize_report(report):
    losses = [
        (metrics.trained.loss, metrics.held_out.loss, metrics.validation_loss) for metrics in report.passes
    ]
    return losses, report.best_pass, report.stopped_early, report.diagnostics.format_warnings()


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"shards": 3, "holdout": 0.2}),
        ({"hidden": 3}, {"shards": 3, "lbfgs": True, "online_passes": 2}),
        ({"l1": 1e-3}, {"lbfgs": True, "lbfgs_memory": 2}),
        ({}, {"lbfgs": True, "online_passes": 1, "holdout": 0.2, "total_l2": 1.0}),
    ],
    ids=["averaging", "averaging then lbfgs", "lbfgs", "warm start then lbfgs"],
)
@pytest.mark.parametrize("interrupt_after", [1, 2, 4, "last"])
def test_resume_matches_uninterrupted_run(write_file, settings, options, interrupt_after):
    data = write_file("data.vw", make_text("classes"))
    options = {**options, **CHECKPOINT_OPTIONS, "passes": 6}
    uninterrupted, resumed = Model(**settings), Model(**settings)
    with count_passes() as all_passes:
        expected_report = uninterrupted.learn(data, **options)
    with count_passes(len(all_passes) if interrupt_after == "last" else interrupt_after) as earlier_passes:
        Model(**settings).learn(data, **options)
    assert leveret.load("state").classes == ["ash", "elm", "oak"]
    with pytest.raises(SettingsError, match="differs in its data"):
        Model(**settings).learn(write_file("other.vw", make_text("classes", seed=1)), **options)
    with count_passes() as later_passes:
        report = resumed.learn(data, **options)
    assert resumed.predict(data) == uninterrupted.predict(data)
    assert pickle.dumps(resumed) == pickle.dumps(uninterrupted)
    np.testing.assert_equal(summarize_report(report), summarize_report(expected_report))
    assert earlier_passes + later_passes == all_passes
    assert not Path("state.rounds").exists()


@pytest.mark.parametrize("options", [{"shards": 2}, {"lbfgs": True}], ids=["averaging", "lbfgs"])
@pytest.mark.parametrize("remaining_passes", [0, 1])
def test_resume_after_best_pass_restores_it(write_file, options, remaining_passes):
    rng = np.random.default_rng(0)
    noise = [f"{rng.normal():.3f} | " + " ".join(map(str, rng.integers(500, size=9))) for _ in range(900)]
    options = {**options, **CHECKPOINT_OPTIONS, "passes": 50, "holdout": 0.2}
    uninterrupted, resumed = Model(), Model()
    report = uninterrupted.learn(noise, **options)
    assert report.stopped_early and report.best_pass < len(report.passes) - 1
    with count_passes(len(report.passes) - remaining_passes):
        Model().learn(noise, **options)
    with count_passes() as later_passes:
        resumed.learn(noise, **options)
    assert len(later_passes) == remaining_passes
    assert pickle.dumps(resumed) == pickle.dumps(uninterrupted)


@pytest.mark.parametrize("options", [{"shards": 2}, {"lbfgs": True}], ids=["averaging", "lbfgs"])
def test_resume_after_last_pass_reports_bad_rows(write_file, options):
    data = write_file("data.vw", make_text("signs") + "1 | a:3kg\n")
    options = {**options, **CHECKPOINT_OPTIONS, "passes": 2, "skip_bad_rows": True}
    with count_passes(interrupt_after=2):
        Model().learn(data, **options)
    with pytest.warns(UserWarning, match=r"skipped 1 bad row; the first: data\.vw, line 3001") as warnings:
        Model().learn(data, **options)
    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("text", "settings", "options", "difference"),
    [
        ("a:2 b:1 | x\n", {}, {}, "data"),
        ("a:1 b:2 | x\n", {"l2": 0.1}, {}, "settings"),
        ("a:1 b:2 | x\n", {}, {"passes": 3}, "options"),
    ],
)
def test_different_run_does_not_resume(write_file, monkeypatch, text, settings, options, difference):
    monkeypatch.setattr(ResumeFile, "delete_file", lambda _: None)
    first_options = {"shards": 2, "passes": 2, "checkpoint": "state"}
    Model(task="costs").learn(write_file("data.vw", "a:1 b:2 | x\n" * 50), **first_options)
    with pytest.raises(SettingsError, match=f"differs in its {difference}"):
        Model(task="costs", **settings).learn(write_file("data.vw", text * 50), **first_options | options)


@pytest.mark.parametrize("options", [{}, {"shards": 2}, {"lbfgs": True}], ids=["sgd", "averaging", "lbfgs"])
def test_checkpoint_of_table_model_has_schema(write_file, options):
    data = write_file("data.csv", "x,y\n" + "".join(f"{x},{2.5 * x}\n" for x in range(40)))
    model = Model(label="y")
    model.learn(data, passes=3, **options, **CHECKPOINT_OPTIONS)
    assert leveret.load("state").predict(data) == model.predict(data)
