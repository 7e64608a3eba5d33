"""On well-formed logs, `leveret vw` gives the same numbers as the vowpalwabbit package."""

import json
import random
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.online.vw.reference import create_vw_workspace

ESTIMATORS = ["", *(f"--cb_type {name}" for name in ("ips", "dm", "dr"))]
EXPLORERS = [
    "--epsilon 0.2",
    "--first_only",
    "--first 20",
    "--first 5 --epsilon 0.1",
    "--softmax",
    "--softmax --lambda 8 --epsilon 0.3",
    "--squarecb",
    "--squarecb --gamma_scale 3 --gamma_exponent 0.7 --epsilon 0.2",
    "--bag 3",
    "--bag 5 --greedify --epsilon 0.1 --random_seed 4",
    "--bag 3 --cb_type ips",
    "--cover 3",
    "--cover 3 --psi 0.1 --nounif",
    "--cover 4 --cb_type ips --epsilon 0.2",
    "--cover 3 --cb_type dr",
    "--cb_type dr",
    "--clip_p 0.3",
]


def generate_decisions(count=60):
    """Yield a context, the features of 4 actions, and the index, cost and probability of the logged action."""
    rng = random.Random(0)
    for _ in range(count):
        mood = rng.randrange(4)
        context = {f"mood{mood}": 1, "level": round(rng.uniform(0.5, 2), 2)}
        actions = [{f"item{index}": 1, "price": round(rng.uniform(1, 2), 2)} for index in range(4)]
        probabilities = rng.sample([0.1, 0.2, 0.3, 0.4], 4)
        # Vowpal Wabbit's SquareCB updates the last action differently, so that one is never logged.
        (index,) = rng.choices(range(3), probabilities[:3])
        yield (
            context,
            actions,
            index,
            round(rng.uniform(0, 0.5) - (index == mood), 2),
            probabilities[index],
        )


def format_features(features):
    return " ".join(f"{name}:{value}" for name, value in features.items())


def format_single_line_log(format_prefix=lambda index: ""):
    return "".join(
        f"{format_prefix(index)}{index + 1}:{cost}:{probability} |user {format_features(context)}\n"
        for context, _, index, cost, probability in generate_decisions()
    )


def format_multiline_log():
    lines = []
    for context, actions, index, cost, probability in generate_decisions():
        labels = [f"0:{cost}:{probability} " * (action == index) for action in range(4)]
        lines += [f"shared |user {format_features(context)}"]
        lines += [
            *(
                f"{label}|item {format_features(features)}"
                for label, features in zip(labels, actions, strict=True)
            ),
            "",
        ]
    return "\n".join(lines)


def format_dsjson():
    lines = []
    for number, (context, actions, index, cost, probability) in enumerate(generate_decisions()):
        multi = [
            {"item": features, "_tag": "x", "kind": f"k {action}", "new": action > 1}
            for action, features in enumerate(actions)
        ]
        event = {
            "_label_cost": cost,
            "_label_probability": probability,
            "_label_Action": index + 1,
            "_labelIndex": index,
            "o": [{"v": -cost}],
            "a": [1, 2, 3, 4],
            "c": {
                "user": {**context, "inner": {"_text": "two wörds"}, "none": None},
                "_multi": multi,
                "vector": [0.5, 0, number / 50],
            },
            "p": [0.25] * 4,
            "pdrop": 0.5 * (number % 3 == 0),
        }
        lines.append(json.dumps(event, ensure_ascii=number % 2) + "\n")
    return "".join(lines)


@pytest.fixture
def run_both_programs(run_cli, write_file, capfd):
    """Return the average loss and the predictions of Leveret, then of Vowpal Wabbit."""

    def read_output(log, path):
        numbers = re.findall(r"-?\d+(?:\.\d+)?(?:e-?\d+)?", Path(path).read_text())
        return float(re.search(r"average loss = (\S+)", log)[1]), np.array(numbers, float)

    def run_programs(flags, data):
        write_file("log", data)
        actual = run_cli("vw -d log -p actual", *shlex.split(flags))
        assert actual.status == 0, actual.stderr
        workspace = create_vw_workspace(f"-d log -p expected {flags}", enable_logging=True)
        workspace.finish()
        return read_output(actual.stderr, "actual"), read_output(
            "\n".join(workspace.get_driver_output()), "expected"
        )

    return run_programs


def assert_same_output(actual, expected, action_offset=0):
    np.testing.assert_allclose(actual[1], expected[1] + action_offset, atol=2e-3)
    assert actual[0] == pytest.approx(expected[0], abs=1e-3)


@pytest.mark.parametrize("flags", [*ESTIMATORS, "--cb_type ips --clip_p 0.25", "--l2 0.001 --power_t 0"])
@pytest.mark.parametrize("output", ["", "--rank_all"])
def test_cb_adf_matches_vw(run_both_programs, flags, output):
    assert_same_output(*run_both_programs(f"--cb_adf -q ui {flags} {output}", format_multiline_log()))


@pytest.mark.parametrize("flags", EXPLORERS)
def test_cb_explore_adf_matches_vw(run_both_programs, flags):
    assert_same_output(*run_both_programs(f"--cb_explore_adf -q ui {flags}", format_multiline_log()))


@pytest.mark.parametrize("flags", ESTIMATORS)
def test_cb_matches_vw_with_actions_from_one(run_both_programs, flags):
    assert_same_output(*run_both_programs(f"--cb 4 {flags}", format_single_line_log()), action_offset=1)


@pytest.mark.parametrize("flags", EXPLORERS)
def test_cb_explore_matches_vw(run_both_programs, flags):
    assert_same_output(*run_both_programs(f"--cb_explore 4 {flags}", format_single_line_log()))


@pytest.mark.parametrize("flags", ESTIMATORS)
@pytest.mark.parametrize("format_allowed_action", [lambda index: "", lambda index: f"{(index + 1) % 4 + 1} "])
def test_legacy_cb_matches_vw(run_both_programs, flags, format_allowed_action):
    assert_same_output(
        *run_both_programs(f"--cb 4 --cb_force_legacy {flags}", format_single_line_log(format_allowed_action))
    )


@pytest.mark.parametrize("flags", ["", "--cover 3", "--cover 2 --epsilon 0.3 --nounif"])
def test_legacy_cb_explore_matches_vw(run_both_programs, flags):
    assert_same_output(
        *run_both_programs(f"--cb_explore 4 --cb_force_legacy {flags}", format_single_line_log())
    )


@pytest.mark.parametrize("flags", ["", "--cb_type ips"])
def test_eval_matches_vw(run_both_programs, flags):
    assert_same_output(
        *run_both_programs(
            f"--cb 4 --eval {flags}", format_single_line_log(lambda index: f"{index // 2 + 1} ")
        )
    )


@pytest.mark.parametrize(
    "flags", ["--cb_explore_adf --squarecb -q ui", "--cb_explore_adf --softmax -q :: --chain_hash"]
)
def test_dsjson_matches_vw(run_both_programs, flags):
    assert_same_output(*run_both_programs(f"--dsjson {flags}", format_dsjson()))
