"""Tournaments, all pairs, FTRL and coin betting, against Vowpal Wabbit or against their definitions."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret import Model, SettingsError
from leveret.online.tasks.brackets import build_brackets, count_tournament_outputs
from tests.online.vw.reference import assert_same_numbers, run_vw, write_data


@pytest.mark.parametrize(
    ("label", "flags"),
    [
        ("class", "--ect 5"),
        ("class", "--ect 7 --loss_function logistic -q wn"),
        ("class", "--ect 5 --error 1"),
        ("candidates", "--wap_ldf m"),
        ("candidates", "--wap_ldf m --loss_function logistic -q uw"),
        ("number", "--ftrl"),
        ("sign", "--ftrl --ftrl_alpha 0.3 --ftrl_beta 0.5 --l1 0.2 --l2 1 --loss_function logistic -q wc"),
        ("class", "--ftrl --ftrl_alpha 0.1 --oaa 5"),
        ("number", "--coin"),
        ("sign", "--coin --ftrl_alpha 2 --loss_function logistic --ngram 2"),
        ("sign", "--coin --loss_function hinge"),
    ],
)
def test_progressive_predictions_match_vw(label, flags, write_file, run_cli):
    data = write_data(write_file, label)
    run_vw(f"-d {data} {flags} -p expected")
    assert run_cli(f"vw -d {data} {flags} -p actual").status == 0
    assert_same_numbers(Path("actual").read_text(), Path("expected").read_text())


@given(st.integers(2, 70), st.integers(0, 5))
def test_brackets_cover_all_classes_and_outputs(class_count, errors):
    nodes, last_matches = build_brackets(class_count, errors)

    def find_classes(node):
        return {node} if node < class_count else find_classes(nodes[node, 0]) | find_classes(nodes[node, 1])

    assert len(nodes) - class_count + errors == count_tournament_outputs(class_count, errors)
    assert len(last_matches) == errors + 1
    assert find_classes(last_matches[0]) == set(range(class_count))


@pytest.mark.parametrize("errors", [0, 1, 2, 4])
def test_tournament_fits_separable_classes(errors):
    lines = [f"{name} | word{name}" for name in range(1, 12)]
    model = Model.from_vw_args(f"--ect 11 --error {errors}")
    model.learn(lines * 30)
    assert model.predict(lines) == list(range(1, 12))


@given(st.lists(st.integers(0, 5), min_size=2, max_size=9))
def test_all_pairs_update_matches_pairwise_gradient(costs):
    flags = f"--wap {len(costs)} --loss_function logistic --sgd -l 0.1 --power_t 0 --noconstant --scores"
    model = Model.from_vw_args(flags)
    line = " ".join(f"{index + 1}:{cost}" for index, cost in enumerate(costs)) + " | a"
    ordered = sorted(costs)
    value_by_cost = dict(
        zip(ordered, np.cumsum(np.diff(ordered, prepend=0) / np.maximum(range(len(costs)), 1)), strict=True)
    )
    scores = np.zeros(len(costs))
    for _ in range(5):
        model.learn(line)
        gradients = np.zeros(len(costs))
        for a, b in itertools.permutations(range(len(costs)), 2):
            pair_weight = value_by_cost[costs[a]] - value_by_cost[costs[b]]
            gradients[a] -= pair_weight / (1 + np.exp(np.sign(pair_weight) * (scores[a] - scores[b]) / 2))
        scores -= 0.1 * gradients
    np.testing.assert_allclose(list(model.predict("| a").values()), scores, atol=1e-4)


@pytest.mark.parametrize("rule", ["ftrl", "coin"])
def test_output_lanes_match_separate_models(rule):
    rng = np.random.default_rng(0)
    rows = [(rng.random(10), f"| x:{rng.normal():.2f} w{rng.integers(5)}") for _ in range(100)]
    multi_output = Model(task="costs", classes=list("0123456789"), rule=rule, prediction="scores")
    multi_output.learn(
        [" ".join(f"{k}:{cost}" for k, cost in enumerate(costs)) + f" {features}" for costs, features in rows]
    )
    for lane in (0, 9):
        single_output = Model(task="regression", label_scale=1.0, rule=rule)
        single_output.learn([f"{costs[lane]} {features}" for costs, features in rows])
        assert multi_output.predict("| x:1 w3")[lane] == pytest.approx(
            single_output.predict("| x:1 w3"), abs=1e-4
        )


def test_coin_update_is_immediate_except_in_vw_mode():
    native, compatible = Model(task="regression", label_scale=1.0, rule="coin"), Model.from_vw_args("--coin")
    for model in (native, compatible):
        model.learn("1 | a")
    assert native.predict("| a") > compatible.predict("| a") == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ftrl --coin", "--ftrl and --coin are mutually exclusive"),
        ("--coin --l1 0.1", "--l1 0.1 is not supported with --coin"),
        ("--ftrl -l 0.1", "--learning_rate 0.1 is not supported with --ftrl"),
        ("--ftrl_alpha 1", "--ftrl_alpha 1.0 is not supported with gradient descent"),
        ("--oaa 3 --error 1", "--error 1 requires --ect"),
        ("--ect 3 --probabilities", "--probabilities is not supported with .*--ect"),
        ("--wap_ldf m --nn 3", "need a linear model"),
        ("--nn 3 --rank 2", "--rank 2 is not supported with --nn 3"),
        ("--dropout", "--dropout requires --nn"),
        ("--meanfield", "--meanfield requires --nn"),
        ("--lrq ab", "a rank from 1 to"),
        ("--rank 2 --cubic abc", "a cross of two"),
        ("--oaa 1000 --nn 10000 -b 30", "the limit is"),
    ],
)
def test_invalid_flag_combination_is_rejected(flags, message):
    with pytest.raises(SettingsError, match=message):
        Model.from_vw_args(flags)
