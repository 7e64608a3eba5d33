import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import leveret

ARTICLES = Path(__file__).parents[2] / "examples/articles.txt"
FIRST_WORDS = {"match", "shares", "rain", "recipe"}


@pytest.fixture
def train_result(run_cli, write_file):
    write_file("articles.txt", ARTICLES.read_text())
    result = run_cli("topics train articles.txt --topics 4 -o model")
    assert result.status == 0, result.stderr
    return result


def test_train_and_show_print_same_topics(train_result, run_cli):
    assert {line.split()[3] for line in train_result.stdout.splitlines()[1:]} <= FIRST_WORDS | {
        "goal",
        "bank",
        "storm",
        "oven",
    }
    assert re.search(r"held-out perplexity [\d.]+, coherence \(NPMI\) 0\.\d+", train_result.stderr)
    assert run_cli("topics show model").stdout == train_result.stdout
    output = json.loads(run_cli("topics show model --json --words 3").stdout)
    assert [topic["words"] for topic in output["topics"]] == leveret.load("model").top_words(3)
    assert all(len(FIRST_WORDS.intersection(topic["words"])) == 1 for topic in output["topics"])
    assert sum(topic["share"] for topic in output["topics"]) == pytest.approx(1)


def test_command_and_estimator_give_same_model(train_result):
    estimator = leveret.TopicModel(4).fit(ARTICLES.read_text().splitlines())
    assert (estimator.components_ == leveret.load("model").components_).all()


def test_infer_writes_one_row_per_document(train_result, run_cli, write_file):
    texts = ["rain and snow", "", "zebra", "butter"]
    write_file("new.txt", "\n".join(texts))
    result = run_cli("topics infer model new.txt -o shares")
    proportions = np.loadtxt("shares")
    np.testing.assert_allclose(proportions, leveret.load("model").transform(texts), 1e-5)
    assert (proportions[1:3] == 0.25).all() and "skipped 2 of 5 tokens" in result.stderr
    first = run_cli("topics infer model new.txt --top 1 --captions").stdout.splitlines()[0]
    assert first == f"{proportions[0].argmax()}:{proportions[0].max():.6g}\train and snow"


def test_compare_ranks_true_topic_count_best(train_result, run_cli):
    scores = json.loads(run_cli("topics compare articles.txt --topics 1,2,4 --json").stdout)
    assert scores[0]["perplexity"] > scores[1]["perplexity"] > scores[2]["perplexity"]
    assert scores[2]["coherence"] == leveret.load("model").stats.coherence
    assert len(run_cli("topics compare articles.txt --topics 2,4").stdout.splitlines()) == 3


def test_html_page_is_self_contained_and_escaped(train_result, run_cli, write_file):
    write_file("odd.txt", "<script>alert(1)</script> " + "rain storm " * 20 + "\nbutter\n")
    assert run_cli("topics show model articles.txt odd.txt --html page.html").status == 0
    page = Path("page.html").read_text()
    assert page.count("<details") == 4 and page.count("Most typical documents") == 4
    assert "Document 301, 99% this topic.</span> &lt;script&gt;alert(1)" in page
    assert not re.search(r"<script>alert|https?:|src=|href=", page)
    run_cli("topics train odd.txt --topics 2 --html page.html")
    assert "&lt;script&gt;" in Path("page.html").read_text()


def test_stop_words_replace_or_extend_english_list(train_result, run_cli, write_file):
    def get_modeled_words(options):
        run_cli(f"topics train articles.txt --topics 2 -o model {options}")
        return {"the", "rain"}.intersection(leveret.load("model").get_words())

    write_file("mine", "Rain\n")
    assert get_modeled_words("--stop-words none") == {"the", "rain"} and get_modeled_words(
        "--stop-words mine"
    ) == {"the"}
    assert get_modeled_words("--stop-words mine --stop-words english") == set()


def test_resume_matches_uninterrupted_run(train_result, run_cli):
    run_cli("topics train articles.txt -k 4 --passes 3 --checkpoint state --checkpoint-seconds 0")
    resumed = run_cli("topics train articles.txt -k 4 --passes 6 --checkpoint state --resume")
    assert resumed.stdout == run_cli("topics train articles.txt -k 4 --passes 6").stdout != ""


def test_standard_input_and_no_heavy_imports(train_result):
    line = [sys.executable, "-X", "importtime", "-m", "leveret", "topics", "train", "-", "-k", "4"]
    result = subprocess.run(line, input=ARTICLES.read_text(), capture_output=True, text=True, check=True)
    assert result.stdout == train_result.stdout
    assert not re.search(r"\| +(sklearn|scipy|pyarrow|jinja2)$", result.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    "line, message",
    [
        ("train missing.txt -o model", "no such file"),
        ("train empty.txt -o model", "no documents"),
        ("train stop.txt -o model", "no words"),
        ("train articles.txt -o articles.txt", "articles.txt"),
        ("train articles.txt -o model --topics 0", "at least 1"),
        ("train articles.txt -o model --topics 1000000", "at most"),
        ("train articles.txt -o model --doc-topic-prior nan", "prior"),
        ("train articles.txt -o model --minibatch 5", "--minibatch 5 requires --method variational"),
        ("train articles.txt -o model --resume", "nothing to resume"),
        ("compare articles.txt --topics few", "comma-separated integers"),
        ("show articles.txt", "model"),
        ("show model articles.txt", "--html"),
        ("infer model empty.txt", "no documents"),
        ("infer model articles.txt -o model", "model"),
    ],
)
def test_error_is_reported_and_modifies_no_file(line, message, train_result, run_cli, write_file):
    write_file("empty.txt", "")
    write_file("stop.txt", "the of 12\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run_cli(f"topics {line}")
    assert result.status != 0 and message in result.stderr and "Traceback" not in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_fits_one_screen_and_points_to_other_options(run_cli):
    output = run_cli("topics train --help").stdout
    assert output.count("\n") <= 40
    assert "leveret help topics" in output
    assert all(
        flag in run_cli("help topics").stdout for flag in ("--learn-priors", "--max-words", "--resume")
    )


def test_control_characters_in_words_are_escaped(run_cli, write_file):
    write_file("words.vw", "| red\x1b[31m green\n" * 5)
    output = run_cli("topics train words.vw -k 2").stdout
    assert "red\\x1b[31m" in output
