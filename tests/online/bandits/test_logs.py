"""Bandit logs as tables and as text, through the commands."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest

import leveret
from leveret import Policy

ROLE_FLAGS = "--action offer --probability propensity"


@pytest.fixture
def log(write_file):
    rng = random.Random(0)
    rows = [(rng.choice("ab"), rng.choice(["free post", "gift"])) for _ in range(400)]
    frame = pd.DataFrame(rows, columns=["segment", "offer"]).assign(propensity=0.5)
    frame["bought"] = ((frame["segment"] == "a") == (frame["offer"] == "gift")) * 20
    frame.to_csv("log.csv", index=False)
    return frame


def test_reward_and_cost_columns_give_same_policy(log, run_cli, write_file):
    log.assign(bought=-log["bought"]).to_csv("costs.csv", index=False)
    write_file("new.csv", "segment\na\nb\n")
    metrics = {}
    for path, role in (("log.csv", "reward"), ("costs.csv", "cost")):
        assert run_cli(f"train {path} {ROLE_FLAGS} --{role} bought -o {role}").status == 0
        assert run_cli(f"predict {role} new.csv").stdout == "gift\nfree post\n"
        metrics[role] = json.loads(run_cli(f"evaluate --json {role} {path}").stdout)
    assert metrics["reward"]["snips"] == pytest.approx(20)
    assert metrics["reward"]["logged_reward"] == pytest.approx(log["bought"].mean())
    assert metrics["reward"]["ips_low"] == -metrics["cost"]["ips_high"] < metrics["reward"]["ips"]
    assert "95% interval" in run_cli("evaluate reward log.csv").stdout
    assert [column.name for column in leveret.load("reward").schema.columns] == ["segment"]


def test_policy_trained_on_data_frame_learns_single_decisions(log):
    policy = Policy(explore=None)
    policy.learn(log, action="offer", probability="propensity", reward="bought")
    assert policy.choose({"segment": "a"}) == ("gift", 1)
    assert policy.choose({"segment": "a"}, ["free post"]) == ("free post", 1)
    for _ in range(50):
        policy.learn({"segment": "a"}, action="coupon", probability=0.5, reward=60)
    assert policy.choose({"segment": "a"}).action == "coupon"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,gift,0,1", "above 0 and at most 1"),
        ("a,gift,50,1", "above 0 and at most 1"),
        ("a,gift,,1", "above 0 and at most 1"),
        ("a,gift,0.5,", "write 0 if nothing happened"),
        ("a,,0.5,1", "action in the column 'offer' is missing"),
    ],
)
def test_invalid_table_row_is_rejected_or_skipped(log, run_cli, write_file, row, message):
    write_file("bad.csv", f"{Path('log.csv').read_text()}{row}\n")
    result = run_cli(f"train bad.csv {ROLE_FLAGS} --reward bought -o model")
    assert result.status
    assert "line 402" in result.stderr
    assert message in result.stderr
    assert run_cli(f"train bad.csv {ROLE_FLAGS} --reward bought -o model --skip-bad-rows").status == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--action offer --reward bought", "its probability"),
        (f"{ROLE_FLAGS} --reward bought --task multiclass", "requires --task bandit, got --task multiclass"),
        ("--label offer --task bandit", "needs columns named"),
    ],
)
def test_table_requires_all_column_roles(log, run_cli, options, message):
    assert message in run_cli(f"train log.csv {options} -o model").stderr


@pytest.mark.parametrize(
    ("flags", "text", "message"),
    [
        ("--cb 2", "1:1:0 | a", "above 0 and at most 1"),
        ("--cb 2", "1:1:1.5 | a", "above 0 and at most 1"),
        ("--cb 2", "5:1:0.5 | a", "not one of the classes"),
        ("--cb 2", "0:1:0.5 | a", "not one of the classes"),
        ("--cb 2", "1:1 | a", "has no probability"),
        ("--cb 2", "1:nan:0.5 | a", "not a finite number"),
        ("--cb 2", "1:1:0.5 2:0:0.5 | a", "only one was taken"),
        ("--cb 2", "1 1:1:0.5 | a", "listed twice"),
        ("--cb 2", "shared | a", "a line for each action"),
        ("--cb 2 --eval", "1:1:0.5 | a", "the action to evaluate"),
        ("--cb 2 --loss_function logistic", "1:3:0.5 | a", "not within -1 and 1"),
        ("--cb_adf", "0:1:0.5 | a\n0:1:0.5 | b", "a second action has a cost"),
        ("--cb_adf", "shared | a\n\n0:1:0.5 | b", "no action follows"),
        ("--cb_adf", "0:1:0.5 | a\nshared | b", "must start its decision"),
        ("--cb_adf", '{"c": {"_multi": [{}]}}', "looks like DSJSON"),
    ],
)
def test_invalid_line_is_rejected(run_cli, write_file, flags, text, message):
    result = run_cli(f"vw {flags} -f model -d", write_file("log", text))
    assert result.status
    assert "log, line" in result.stderr
    assert message in result.stderr
    assert not Path("model").exists()


@pytest.mark.parametrize(
    "flags",
    [
        "--epsilon 0.1",
        "--bag 2",
        "--cb 2 --epsilon 0.1",
        "--cb 2 --softmax",
        "--cb 2 --oaa 2",
        "--cb 2 --cb_adf",
        "--cb 0",
        "--cb 2 --eval --cb_type dm",
        "--cb_explore 2 --bag 2 --cover 2",
        "--cb_explore 2 --squarecb --lambda 2",
        "--cb_explore 2 --psi 2",
        "--cb_adf --cb_force_legacy",
        "--dsjson",
    ],
)
def test_incompatible_flags_are_rejected(run_cli, write_file, flags):
    assert run_cli(f"vw {flags} -d", write_file("log", "1:1:0.5 | a\n")).status


@pytest.mark.parametrize("legacy_flag", ["", "--cb_force_legacy"])
def test_only_allowed_actions_are_predicted(run_cli, write_file, legacy_flag):
    write_file("log", "2:-1:0.5 | a\n3:-0.5:0.5 | a\n" * 30 + "| a\n4 3 1 'tag| a\n4 | a\n")
    run_cli(f"vw --cb 4 {legacy_flag} -d log -p predictions")
    assert Path("predictions").read_text().splitlines()[-3:] == ["2", "3 tag", "4"]


def test_numeric_feature_names_have_separate_weights(run_cli, write_file):
    write_file("log", "1:-1:0.5 | 0\n2:0:0.5 | 0\n1:0:0.5 | 1\n2:-1:0.5 | 1\n" * 20 + "| 0\n| 1\n")
    run_cli("vw --cb 2 -d log -p predictions")
    assert Path("predictions").read_text().split()[-2:] == ["1", "2"]


@pytest.mark.parametrize("resume_flags", ["", "--cb_explore 3"])
@pytest.mark.parametrize(
    "explorer", ["--epsilon 0.3", "--bag 3", "--squarecb", "--cover 2 --cb_force_legacy"]
)
def test_resume_matches_uninterrupted_run(run_cli, write_file, explorer, resume_flags):
    lines = [f"{1 + index % 3}:{index % 5}:0.3 | a{index % 4}\n" for index in range(60)]
    run_cli(f"vw --cb_explore 3 {explorer} -p uninterrupted -d", write_file("all", "".join(lines)))
    run_cli(f"vw --cb_explore 3 {explorer} -p start -f model -d", write_file("first", "".join(lines[:30])))
    assert (
        run_cli(f"vw {resume_flags} -i model -p end -d", write_file("second", "".join(lines[30:]))).status
        == 0
    )
    assert Path("start").read_text() + Path("end").read_text() == Path("uninterrupted").read_text()
