"""The same options give bit-identical weights through `leveret train`, `Model.learn` and the estimators."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

import leveret
from leveret.online.training.config import TRAIN_OPTION_CLASSES
from leveret.options import split_options

EXAMPLES = Path(__file__).parents[1] / "examples"


class Dataset(NamedTuple):
    path: Path
    estimator_class: type
    label: str | None = None


DATASETS = {
    "text-binary": Dataset(EXAMPLES / "clicks-test.vw", leveret.Classifier),
    "text-multiclass": Dataset(EXAMPLES / "tickets-train.vw", leveret.Classifier),
    "text-regression": Dataset(EXAMPLES / "houses-train.vw", leveret.Regressor),
    "table-binary": Dataset(EXAMPLES / "adverts.csv", leveret.Classifier, "clicked"),
    "table-regression": Dataset(EXAMPLES / "kiln.csv", leveret.Regressor, "strength"),
}
CASES = {
    "defaults": ("", {}),
    "one-pass": ("--passes 1", {"passes": 1}),
    "three-passes": ("--passes 3", {"passes": 3}),
    "holdout": ("--holdout 0.2", {"holdout": 0.2}),
    "holdout-and-passes": ("--holdout 0.2 --passes 4", {"holdout": 0.2, "passes": 4}),
    "no-shuffle": ("--no-shuffle --passes 2", {"shuffle": False, "passes": 2}),
    "balanced": ("--class-weight balanced", {"class_weight": "balanced"}),
    "balanced-lbfgs": ("--class-weight balanced --lbfgs", {"class_weight": "balanced", "lbfgs": True}),
    "balanced-shards": ("--class-weight balanced --shards 2", {"class_weight": "balanced", "shards": 2}),
    "network": ("--hidden 4", {"hidden": 4}),
    "lbfgs": ("--lbfgs", {"lbfgs": True}),
    "shards": ("--shards 3 --passes 2", {"shards": 3, "passes": 2}),
}


def get_state_bytes(model):
    """Round-trip the model through a file, as the command's is, and return its weights and optimizer state."""
    model.save("python.model")
    return {name: array.tobytes() for name, array in leveret.load("python.model").learner.get_state()}


@pytest.mark.parametrize(
    ("dataset", "flags", "options"),
    [
        pytest.param(dataset, flags, options, id=f"{dataset_name}-{case_name}")
        for dataset_name, dataset in DATASETS.items()
        for case_name, (flags, options) in CASES.items()
        if dataset.estimator_class is leveret.Classifier or "class_weight" not in options
    ],
)
def test_interfaces_give_identical_weights(dataset, flags, options, run_cli):
    label_flags = ["--label", dataset.label] if dataset.label else []
    result = run_cli(f"train {flags} -o command.model", dataset.path, *label_flags)
    assert result.status == 0, result.stderr
    expected = get_state_bytes(leveret.load("command.model"))

    model_options, train_options, *_ = split_options(options, leveret.Settings, *TRAIN_OPTION_CLASSES)
    model = leveret.Model(**model_options)
    model.learn(dataset.path, dataset.label, **{"passes": None} | train_options)
    assert get_state_bytes(model) == expected

    if "shards" in options:  # not a parameter of the estimators
        return
    estimator = dataset.estimator_class(**options, label=dataset.label).fit(dataset.path)
    assert get_state_bytes(estimator) == expected
    if dataset.label:
        X = pd.read_csv(dataset.path)
        y = X.pop(dataset.label)
        assert get_state_bytes(dataset.estimator_class(**options).fit(X, y)) == expected


def test_learn_without_passes_matches_single_example_updates(write_file):
    path = DATASETS["text-binary"].path
    from_file, from_lines = (leveret.Model(task="binary", classes=[-1, 1], cross="user,ad") for _ in range(2))
    assert len(from_file.learn(path).passes) == 1
    for line in path.read_text().splitlines():
        from_lines.learn(line)
    assert from_file.settings == from_lines.settings
    assert from_file.predict(path) == from_lines.predict(path)


def test_learn_on_trained_model_matches_resume(run_cli):
    path = DATASETS["text-binary"].path
    assert run_cli("train --passes 1 -o first.model", path).status == 0
    assert run_cli("train --passes 2 --resume first.model -o command.model", path).status == 0
    model = leveret.load("first.model")
    model.learn(path, passes=2)
    assert get_state_bytes(model) == get_state_bytes(leveret.load("command.model"))
