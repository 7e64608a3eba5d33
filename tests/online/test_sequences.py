"""The task `sequence`, compared with Vowpal Wabbit and with a reference search in Python."""

import gzip
import random
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import leveret
from leveret import Model, SettingsError
from leveret.online.tasks.span_metrics import SpanMetrics, iter_spans
from tests.online.vw.reference import run_vw_subprocess


def generate_sequences(count, seed=0, tag_count=4):
    """Each tag is a noisy function of the word and the previous tag."""
    rng = random.Random(seed)
    for _ in range(count):
        tag, tokens = 0, []
        for _ in range(rng.randint(1, 8)):
            word = rng.randrange(6)
            tag = word % tag_count if word < 4 or rng.random() < 0.1 else (tag + 1) % tag_count
            tokens.append((tag + 1, f"|w word{word} |x n{rng.randrange(9)}:{rng.uniform(0.5, 1.5):.2f}"))
        yield tokens


def format_sequences(sequences):
    return "".join("".join(f"{tag} {features}\n" for tag, features in tokens) + "\n" for tokens in sequences)


def read_tags(path):
    return [line.split() for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--search_history_length 0",
        "--search_history_length 3 --search_max_bias_ngram_length 2",
        "--search_history_length 2 --search_max_quad_ngram_length 2",
        "--search_condition_feature_value 0.5",
        "--search_neighbor_features=-1:w,2:x -q wx",
        "--search_rollin learn",
        "--affix=-1w --spelling w",
    ],
)
def test_search_predictions_match_vw(flags, run_cli, write_file):
    write_file("data.vw", format_sequences(generate_sequences(150)))
    common_flags = f"--search 4 --search_task sequence --search_rollout none -b 24 -d data.vw {flags}"
    run_vw_subprocess(f"{common_flags} -p expected")
    assert run_cli(f"vw {common_flags} -p actual").status == 0
    assert read_tags("actual") == read_tags("expected")


@pytest.mark.parametrize(("history", "steps"), [(1, 1000), (2, 1000), (2, 2)])
def test_roll_out_costs_match_reference_search(history, steps):
    """The reference is a cost-sensitive learner, trained on each state with the roll-out errors of each tag."""
    classes = ("1", "2", "3")
    model = Model(
        task="sequence",
        classes=classes,
        reduction="regression",
        history=history,
        roll_in="truth",
        roll_out="model",
        roll_out_steps=steps,
    )
    reference = Model(task="costs", classes=classes)

    def format_state(tokens, tags):
        previous_tags = ["start", *tags][::-1][:history]
        return f"{tokens[len(tags)][1]} |h " + " ".join(
            f"{lag}={tag}" for lag, tag in enumerate(previous_tags)
        )

    def complete_tags(tokens, tags):
        while len(tags) < len(tokens):
            tags = [*tags, reference.predict(format_state(tokens, tags))]
        return tags

    for tokens in generate_sequences(60, tag_count=3):
        labels = [tag for tag, _ in tokens]
        assert model.learn(format_sequences([tokens])) == complete_tags(tokens, [])
        for index in range(len(tokens)):
            roll_outs = [complete_tags(tokens[: index + steps], [*labels[:index], tag]) for tag in (1, 2, 3)]
            errors = [
                sum(tag != label for tag, label in zip(tags, labels, strict=False)) for tags in roll_outs
            ]
            costs = " ".join(
                f"{tag}:{error_count - min(errors)}" for tag, error_count in enumerate(errors, 1)
            )
            reference.learn(f"{costs} {format_state(tokens, labels[:index])}")


@pytest.mark.parametrize(
    "options",
    [
        {"roll_in": "model"},
        {"roll_in": "mix-per-token", "mix_rate": 0.01},
        {"passes_per_policy": 1},
        {"token_sample": 0.5},
        {"token_sample": 2},
        {"perturbation": 0.2},
        {"reduction": "regression", "roll_out": "mix-per-token", "mix_rate": 0.01},
        {"reduction": "all-pairs", "roll_out": "model"},
        {"hidden": 8},
    ],
    ids=str,
)
def test_search_option_changes_weights_and_stays_accurate(options, write_file):
    train, test = (
        write_file("train.vw", format_sequences(generate_sequences(400))),
        write_file("test.vw", format_sequences(generate_sequences(200, 1))),
    )
    common = {"task": "sequence", "history_cross": 1, "mix_rate": 0.0, "reduction": options.get("reduction")}
    model, baseline = Model(**{**common, **options}), Model(**common)
    for trained in (model, baseline):
        trained.learn(train, passes=3)
    assert model.evaluate(test)["accuracy"] > 0.9
    weights = [
        {name: rows.tobytes() for name, rows in trained.learner.get_state() if "rows" in name}
        for trained in (model, baseline)
    ]
    assert weights[0] != weights[1]


def test_searn_command_reads_stdin(write_file):
    command = "-c --passes 10 --searn 4 --searn_task sequence --searn_passes_per_policy 2 -b 30 -f tags.model"
    history_flags = "--searn_sequencetask_features 1 --searn_sequencetask_history 2"
    arguments = [sys.executable, "-m", "leveret", "vw", *command.split(), *history_flags.split()]
    subprocess.run(
        arguments, input=format_sequences(generate_sequences(300)).encode(), check=True, capture_output=True
    )
    model = leveret.load("tags.model")
    assert (model.settings.history, model.settings.history_cross) == (2, 1)
    assert (
        model.evaluate(write_file("test.vw", format_sequences(generate_sequences(200, 1))))["accuracy"] > 0.9
    )


def test_searn_matches_vw_accuracy_on_twitter(shared_data, run_cli, write_file):
    write_file("train.vw", gzip.decompress((shared_data / "twitter-pos/train.vw.gz").read_bytes()))
    command = (
        "vw -c --passes 10 --searn 25 --searn_task sequence --searn_passes_per_policy 2 -b 30 -f m train.vw"
    )
    assert run_cli(command).status == 0
    assert leveret.load("m").evaluate(shared_data / "twitter-pos/test.vw.gz")["accuracy"] >= 0.749


def test_predictions_use_only_allowed_transitions(run_cli, write_file):
    write_file("data.vw", format_sequences(generate_sequences(100)))
    write_file("allowed", "0:2\n2:1 2:3\n1:4\n")
    assert run_cli("vw --search 4 --search_allowed_transitions allowed data.vw -p out").status == 0
    transitions = {pair for tags in read_tags("out") for pair in zip(["0", *tags], tags, strict=False)}
    assert {pair for pair in transitions if pair[0] in "012"} == {
        ("0", "2"),
        ("2", "1"),
        ("2", "3"),
        ("1", "4"),
    }
    assert len({pair for pair in transitions if pair[0] == "3"}) == 4


def test_native_commands_infer_tags_and_report_span_metrics(run_cli, write_file):
    write_file("data.vw", "B-X |w new\nI-X |w york\nO |w is\n\nO |w is\nB-Y |w york\n\n" * 30)
    write_file("test.vw", "B-X |w new\nI-X |w york\nB-Z |w is\n")
    assert "progressive: accuracy 0.9" in run_cli("train data.vw --task sequence -o m").stderr
    assert run_cli("predict m test.vw").stdout == "B-X I-X O\n"
    metrics = leveret.load("m").evaluate("test.vw")
    assert metrics == pytest.approx(
        {"examples": 1, "accuracy": 2 / 3, "span_precision": 1, "span_recall": 0.5, "span_f1": 2 / 3}
    )


def test_unlabeled_and_zero_weight_tokens_cause_no_update():
    for reduction in ("softmax", "regression"):
        model = Model(task="sequence", classes=("a", "b"), reduction=reduction, history=0, intercept=False)
        model.learn("b | labeled\n| unlabeled\nb 0 | zero_weight")
        assert model.predict("| labeled\n| unlabeled\n| zero_weight") == ["b", "a", "a"]


def test_invert_hash_names_history_and_neighbor_features(run_cli, write_file):
    write_file("data.vw", "1 |w the\n2 |w dog\n")
    flags = "--search 2 --search_neighbor_features=-1:w --search_max_quad_ngram_length 1"
    assert run_cli(f"vw {flags} data.vw --invert_hash names").status == 0
    names = {line.split(":")[0].removesuffix("[1]") for line in Path("names").read_text().splitlines()}
    assert {"w^dog", "neighbor^@-1=the", "neighbor^@-1=<s>", "history^-1=1", "history^-1=1*dog"} <= names


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--search 2", "line 2: the label '3'"),
        ("--oaa 3 --search_rollin learn", "--search_rollin requires --search K"),
        ("--search 3 --search_task dep_parser", "sequence"),
        ("--search 3 --search_neighbor_features w", "expected an offset"),
        ("--search 3 --search_allowed_transitions data.vw", "FROM:TO"),
        ("--search 3 --search_beta 0.1", "requires --search_passes_per_policy"),
        ("--search 3 --oaa 3", "--oaa and --search are mutually exclusive"),
        ("--search 3 --bfgs", "sequence"),
    ],
)
def test_invalid_flags_are_rejected(flags, message, run_cli, write_file):
    result = run_cli(f"vw {flags}", write_file("data.vw", "1 | a\n3 | b\n"))
    assert result.status == 1
    assert message in result.stderr


def test_sequence_options_are_validated():
    with pytest.raises(SettingsError, match="`history=2` is not supported with `task='multiclass'`"):
        Model(task="multiclass", history=2)
    with pytest.raises(SettingsError, match="requires `reduction='regression'`"):
        Model(task="sequence", roll_out="model")


@given(
    st.lists(st.tuples(st.sampled_from(["", "A", "B"]), st.integers(1, 3))),
    st.sampled_from(["BII", "BIE", "BIL"]),
)
def test_spans_round_trip_through_tags(segments, scheme):
    tags, spans = [], []
    for span_type, length in segments:
        prefixes = {"BII": "B", "BIE": "S", "BIL": "U"}[scheme] if length == 1 else "B" + scheme[4 - length :]
        if span_type:
            spans.append((span_type, len(tags), len(tags) + length))
        tags += [f"{prefix}-{span_type}" if span_type else "O" for prefix in prefixes]
    assert list(iter_spans(tags)) == spans


def test_inside_tag_starts_span_and_plain_tags_disable_metrics():
    assert list(iter_spans(["O", "I-A", "I-A", "B-A", "I-B"])) == [("A", 1, 3), ("A", 3, 4), ("B", 4, 5)]
    metrics = SpanMetrics()
    metrics.add_sequences([(["B-A"], ["B-A"]), (["NOUN"], ["NOUN"])])
    assert metrics.compute_metrics() == {}
