"""`class_weight="balanced"` on every training path."""

import numpy as np
import pytest

import leveret
from leveret import Model

# The classes' total importance weights are 4 to 1, and 6 to 3 to 1.
BINARY_TEXT = ("no | a\n" * 4 + "no | a b\n" * 4 + "yes 2 | a b\n") * 300
MULTICLASS_TEXT = ("ash | a\n" * 6 + "elm 3 | a b\n" + "oak | b\n") * 300


@pytest.mark.parametrize(
    ("text", "explicit_weights"),
    [
        (BINARY_TEXT, ("no:0.625", "yes:2.5")),
        (MULTICLASS_TEXT, ("ash:0.555556", "elm:1.11111", "oak:3.33333")),
    ],
    ids=["binary", "multiclass"],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True},
        {"passes": 2},
        {"lbfgs": True, "passes": 10},
        {"lbfgs": True, "passes": 10, "online_passes": 1},
        {"shards": 3},
        {"shards": 3, "passes": 3},
        {"shards": 3, "lbfgs": True, "passes": 10},
    ],
    ids=str,
)
def test_balanced_weights_match_explicit_weights(write_file, text, explicit_weights, options):
    data = write_file("data.vw", text)
    balanced, explicit, unweighted = (
        Model(class_weight=class_weight, prediction="probabilities")
        for class_weight in ("balanced", explicit_weights, ())
    )
    for model in (balanced, explicit, unweighted):
        model.learn(data, **options)
    assert balanced.settings == explicit.settings
    np.testing.assert_equal(dict(balanced.learner.get_state()), dict(explicit.learner.get_state()))
    assert balanced.predict("| a b") != unweighted.predict("| a b")


def test_later_incremental_pass_keeps_first_weights():
    model = Model(class_weight="balanced")
    model.learn(BINARY_TEXT.splitlines())
    model.learn(["no | a", "yes | b"])
    assert model.settings.class_weight == ("no:0.625", "yes:2.5")


@pytest.mark.parametrize(
    "options",
    ["", "--task binary --classes no --classes yes --passes 1", "--lbfgs --holdout 0", "--shards 2"],
)
def test_balanced_classes_get_equal_probability(write_file, run_cli, options):
    write_file("data.vw", ("no | a\n" * 8 + "yes 2 | a\n") * 300)
    run_cli(f"train data.vw -o model --class-weight balanced {options}")
    model = leveret.load("model")
    assert model.settings.class_weight == ("no:0.625", "yes:2.5")
    assert model.predict("| a") == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--task regression", "is not supported with --task regression"),
        ("--task regression --lbfgs", "is not supported with --task regression"),
        ("--task regression --shards 2", "is not supported with --task regression"),
        ("--class-weight 1:2", "cannot be combined with other class weights"),
    ],
)
def test_unsupported_balanced_weights_are_rejected(write_file, run_cli, options, message):
    result = run_cli(
        f"train -o model --class-weight balanced {options}", write_file("data.vw", "0 | a\n1 | b\n")
    )
    assert result.status == 1
    assert f"--class-weight balanced {message}" in result.stderr
