"""Active learning: the sampler, simulations and `leveret label`."""

import io
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leveret
from leveret import ActiveLearner, Model, SettingsError
from leveret.errors import NotFittedError
from leveret.online.tasks.active_learning import UncertaintySampler


def generate_lines(count, seed=0, class_names=("-1", "1")):
    """Each class has its own vocabulary, with a long tail of rare words."""
    rng = random.Random(seed)
    for _ in range(count):
        name = rng.choice(class_names)
        yield f"{name} | " + " ".join(f"w{name}.{int(300 ** rng.random())}" for _ in range(2))


def get_state_bytes(model):
    return {name: array.tobytes() for name, array in model.learner.get_state()}


@given(st.floats(0.02, 1), st.floats(1e-3, 1e3), st.integers(0, 99))
def test_query_fraction_is_independent_of_score_scale(fraction, scale, seed):
    sampler, margins = (
        UncertaintySampler(fraction, seed),
        np.random.default_rng(seed).exponential(scale, 5000),
    )
    is_queried = np.array([sampler.should_query(margin) for margin in margins])
    assert is_queried[1000:].mean() == pytest.approx(fraction, abs=0.02)
    assert margins[1000:][is_queried[1000:]].mean() <= margins[1000:].mean()


@pytest.mark.parametrize(
    "options",
    [
        {"task": "binary", "classes": ("-1", "1")},
        {"task": "binary", "classes": ("-1", "1"), "adaptive": False, "normalized": False, "loss": "hinge"},
        {"task": "multiclass", "classes": ("a", "b", "c"), "prediction": "probabilities"},
        {"task": "multiclass", "classes": ("a", "b", "c"), "hidden": 4},
        {"task": "multiclass", "classes": ("a", "b", "c"), "rule": "ftrl"},
    ],
    ids=str,
)
def test_simulation_matches_manual_query_loop(options):
    lines = list(generate_lines(600, class_names=options["classes"]))
    simulated, manual = ActiveLearner(Model(**options), 0.3), ActiveLearner(Model(**options), 0.3)
    example_count, query_count, _ = simulated.simulate(lines)
    for line in lines:
        if manual.wants(line[line.index("|") :]):
            manual.model.learn(line)
    assert (example_count, query_count) == (600, manual.sampler.query_count)
    assert get_state_bytes(simulated.model) == get_state_bytes(manual.model)
    simulated.model.learn(lines)
    assert simulated.sampler.example_count == 600


def test_margin_is_difference_of_top_two_scores():
    model = Model(prediction="scores")
    model.learn(list(generate_lines(200, class_names="abc")))
    pool = list(generate_lines(30, 1, class_names="abc"))
    expected_margins = [np.diff(sorted(scores.values()))[-1] for scores in model.predict(pool)]
    np.testing.assert_allclose(ActiveLearner(model).compute_margins(pool), expected_margins, atol=1e-5)
    assert ActiveLearner(model).most_doubtful(pool)[0] == np.argmin(expected_margins)


@pytest.mark.parametrize(
    ("flags", "class_names"),
    [
        ("--active_simulation --active_mellowness", ("-1", "1")),
        ("--active --simulation --mellowness", ("0", "1")),
    ],
)
def test_active_learning_outperforms_random_sampling(flags, class_names, run_cli, write_file):
    lines, test_lines = (
        list(generate_lines(4000, class_names=class_names)),
        list(generate_lines(3000, 1, class_names)),
    )
    log = run_cli(f"vw {flags} 0.000001 -f model", write_file("data", "\n".join(lines))).stderr
    query_count = int(re.search(r"total queries = (\d+)", log)[1])
    passive = Model.from_vw_args()
    passive.learn(lines[:query_count])
    threshold = (int(class_names[0]) + 1) / 2
    errors = [
        np.mean((np.array(model.predict(test_lines)) > threshold) != [line[0] == "1" for line in test_lines])
        for model in (leveret.load("model"), passive)
    ]
    assert 450 < query_count < 600
    assert errors[0] < errors[1] / 2


def test_imdb_matches_passive_accuracy_with_one_third_of_labels(shared_data):
    active, passive = (Model.from_vw_args("--loss_function logistic") for _ in range(2))
    ActiveLearner(active, 0.33).simulate(shared_data / "imdb/train.vw.gz")
    passive.learn(shared_data / "imdb/train.vw.gz")
    scores = [model.evaluate(shared_data / "imdb/test.vw.gz")["accuracy"] for model in (active, passive)]
    assert scores[0] >= scores[1]


def test_invalid_options_are_rejected(run_cli, write_file):
    data = write_file("data", "1 | a\n")
    assert "omit -t and --passes" in run_cli("vw --active_simulation --passes 2", data).stderr
    assert "requires --active" in run_cli("vw --mellowness 1", data).stderr
    assert "above 0" in run_cli("vw --active_simulation --mellowness 0", data).stderr
    with pytest.raises(SettingsError, match="two or more classes"):
        ActiveLearner(Model(task="regression", label_scale=1.0))
    with pytest.raises(NotFittedError):
        ActiveLearner(Model())


@pytest.fixture
def run_label(run_cli, write_file, monkeypatch):
    """Return a function that runs `leveret label` with the given standard input, for a cat/dog classifier."""
    write_file("seed.vw", "cat | purr\ndog | bark\n" * 5)
    write_file("pool.vw", "| purr\n'tag| \x1b[2Jwhisker\n| bark\ncat | done\n| bark\n")
    assert run_cli("train seed.vw -o model --quiet").status == 0

    def run_session(stdin_text, command="label model pool.vw"):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin_text))
        return run_cli(command)

    return run_session


def test_session_queries_most_uncertain_example_and_resumes(run_label):
    first = run_label("bird\nd\n:u\nC\n\n:q\n")
    assert first.stdout.count("whisker") == 2
    assert "Unknown class" in first.stdout
    assert "\x1b" not in first.stdout
    assert Path("pool.vw.answers.vw").read_text() == "cat 'tag| \x1b[2Jwhisker\n"
    second = run_label("cat\ncat\ncat\n", "label model pool.vw -o better")
    assert "whisker" not in second.stdout
    assert "answers.vw: 3; examples left: 0" in second.stdout
    assert leveret.load("better").predict("| \x1b[2Jwhisker") < leveret.load("model").predict("| other")


def test_answer_is_persisted_when_process_is_killed(run_label):
    arguments = [sys.executable, "-m", "leveret", "label", "model", "pool.vw"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print("dog", file=process.stdin, flush=True)
        next(line for line in process.stdout if line.startswith("label 1"))
        assert "locked by another labeling session" in run_label("").stderr
        process.kill()
    assert Path("pool.vw.answers.vw").read_text().startswith("dog 'tag|")


def test_session_labels_table_rows(run_label, run_cli, write_file):
    write_file("seed.csv", "sound,legs,kind\n" + "purr,4,big cat\nbark,3,dog\ntweet,2,bird\n" * 5)
    write_file("pool.csv", "sound,legs,kind\npurr,4,\n=hiss,,\nbark,3,dog\n")
    run_cli("train seed.csv --label kind -o model")
    assert "sound: =hiss" in run_label("big\n", "label model pool.csv --count 1").stdout
    assert json.loads(Path("pool.csv.answers.jsonl").read_text())["kind"] == "big cat"
    assert "answers.jsonl: 2; examples left: 0" in run_label("big\n", "label model pool.csv").stdout
    assert run_cli("train pool.csv.answers.jsonl --resume model -o better").status == 0
    result = run_label("", "label model pool.csv --answers " + write_file("other.jsonl", "[1]\n"))
    assert "does not hold answers for this model (expected a JSON object" in result.stderr


def test_session_reports_invalid_inputs(run_label, write_file):
    assert "bad.vw, line 2" in run_label("", "label model " + write_file("bad.vw", "| a\n| b:3kg\n")).stderr
    assert "also an input" in run_label("", "label model pool.vw --answers pool.vw").stderr
    assert (
        "does not hold answers"
        in run_label("", "label model pool.vw --answers " + write_file("other", "bird | a\n")).stderr
    )
    assert "queried 10 of 10" in run_label("", "label model seed.vw --simulate 0.5").stdout


def test_fully_labeled_data_is_rejected_without_creating_answer_file(run_label, run_cli, write_file):
    write_file("seed.csv", "sound,pain\n" + "purr,None\nyelp,Severe\n" * 5)
    run_cli("train seed.csv --label pain -o table.model")
    for command in ("label model seed.vw", "label table.model seed.csv"):
        assert "no example without a label" in run_label("", command).stderr
    assert not list(Path().glob("*answers*"))
