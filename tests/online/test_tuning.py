"""`leveret.tune` and `leveret tune`."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest

import leveret
from leveret.data.config import ReaderConfig
from leveret.data.source import resolve_source
from leveret.online.inputs import open_examples, resolve_schema
from leveret.online.model_selection.auto_config import AutoConfigurator
from leveret.online.model_selection.trials import Trial, run_trial
from leveret.online.spec import ModelSpec
from leveret.online.training.config import TrainConfig
from leveret.reporting.progress import Progress


@pytest.fixture(scope="module")
def table():
    """The label depends only on the interaction of a and b."""
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=(1500, 5))
    frame = pd.DataFrame(np.array(list("wxyz"))[codes], columns=list("abcde"))
    return frame.assign(y=((codes[:, 0] + codes[:, 1]) % 4 + (rng.random(1500) < 0.1)) % 4)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_informative_cross_is_selected(task, table):
    tuned = leveret.tune(table.assign(y=table.y % 2) if task == "binary" else table, "y", task=task)
    assert tuned.model.settings.cross == ("a,b",)
    assert tuned.model.settings == tuned.standings[0].settings
    assert {trial.settings.rule for trial in tuned.standings} == {"gradient", "coin", "ftrl"}
    assert all(any(getattr(trial.settings, name) for trial in tuned.standings) for name in ("l1", "l2"))


def test_crosses_are_selected_for_text_and_matrix(table):
    lines = [f"{row.y % 2} |one {row.a} |two {row.b} |three {row.c}" for row in table.itertuples()]
    assert leveret.tune(lines).model.settings.cross == ("one,two",)
    X = np.random.default_rng(0).normal(size=(500, 3))
    assert leveret.tune(X, X[:, 0] * X[:, 1]).report.metrics["rmse"] < 0.1


@pytest.mark.parametrize("options", [{"task": "binary"}, {"task": "regression"}, {"loss": "poisson"}])
def test_pickled_lanes_match_separate_trials(options, table):
    spec = ModelSpec.from_options({"label": "y", "cross": "a,b", **options})
    source = resolve_source(table.assign(y=table.y % 2), ReaderConfig())
    schema = resolve_schema(source, spec, None)
    with open_examples(source, spec.settings, schema) as dataset:
        configurator = AutoConfigurator(spec, schema, dataset, Progress(quiet=True))
        validator = configurator.create_validator(TrainConfig(passes=2), 10_000, 2**30, 1)
    variations = [{"learning_rate": 0.1}, {"learning_rate": 2.0}, {"l2": 1e-3}, {"l1": 1e-3}, {}]
    candidates = tuple(configurator.settings.replace(**variation) for variation in variations)
    arguments = pickle.loads(pickle.dumps((Trial(candidates, 0), validator.folds, validator.trial_config)))
    lane_losses = pickle.loads(pickle.dumps(run_trial(*arguments))).losses
    separate_losses = np.hstack(
        [
            run_trial(Trial((candidate,), 0), validator.folds, validator.trial_config).losses
            for candidate in candidates
        ]
    )
    assert lane_losses == pytest.approx(separate_losses, rel=1e-3)
    assert len(set(lane_losses[-1])) == len(variations)


def test_command_searches_grid(table, run_cli):
    table.to_csv("table.csv", index=False)
    line = "tune table.csv --label y -o model --try learning-rate=0.1,1 --try cross= --try cross=a,b+c,d"
    trials = json.loads(run_cli(line, "--json", "--metric", "log_loss").stdout)
    losses = [trial["metrics"]["log_loss"] for trial in trials]
    assert len(losses) == 4
    assert losses == sorted(losses)
    assert trials[0]["settings"]["cross"] == ["a,b", "c,d"] == list(leveret.load("model").settings.cross)
    assert re.search(r"cross +learning_rate +passes +accuracy +log_loss\n.*a,b c,d", run_cli(line).stdout)


def test_grid_may_mix_optimizers_and_losses(table):
    grid = {"rule": ["gradient", "coin"], "learning_rate": [0.1, 1], "loss": ["logistic", "hinge"]}
    trials = leveret.tune(table.assign(y=table.y % 2), "y", grid=grid, cross="a,b").standings
    assert len(trials) == 6
    assert trials[0].metrics["auc"] == max(trial.metrics["auc"] for trial in trials) > 0.85


def test_diverged_candidate_does_not_affect_others():
    lines = [f"{2 * x} | x:{x}" for x in np.linspace(-3, 3, 200)]
    plain_sgd = {"adaptive": False, "normalized": False, "invariant": False}
    trials = leveret.tune(lines, grid={"learning_rate": [1e6, 0.05]}, **plain_sgd).standings
    assert [trial.settings.learning_rate for trial in trials] == [0.05, 1e6]
    assert trials[0].metrics["rmse"] < 0.01
    assert trials[1].passes == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--try lerning_rate=1", "did you mean learning_rate"),
        ("--try l2=a", "not a valid float"),
        ("--try l2=0,1 --l2 0", "--l2 is both set and in the grid"),
        ("--try hash_seed=1,2", "cannot vary"),
        ("--try cross=a,q", "no feature column 'q'"),
        ("--try l2=0 --metric rmse", "choose from accuracy, log_loss"),
        ("--lbfgs", "neither --lbfgs nor --shards"),
        (f"--try seed={','.join(map(str, range(1001)))}", "the limit is 1,000"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_search_is_rejected(options, message, table, run_cli):
    table.to_csv("table.csv", index=False)
    result = run_cli(f"tune table.csv --label y -o model {options}")
    assert result.status
    assert message in result.stderr


def test_workers_give_same_trial_results(table):
    distributed = pytest.importorskip("distributed")
    grid = {"l2": [0, 1e-3], "bits": [10, 12]}
    with distributed.Client(processes=False, dashboard_address=None, n_workers=1) as client:
        assert (
            leveret.tune(table, "y", grid=grid, client=client).standings
            == leveret.tune(table, "y", grid=grid).standings
        )
