import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks.topics_peers import format_vw_text
from leveret.parallel.executor import ThreadExecutor
from leveret.topics.evaluation import DocumentCompletion
from tests.online.vw.reference import run_vw_subprocess
from tests.topics.synthetic import compute_topic_distance, generate_corpus, to_documents, to_topic_word_matrix

COUNTS, TRUE_TOPICS = generate_corpus(700, word_count=256)
FLAGS = "-d train.vw --lda 5 --lda_alpha 0.1 --lda_rho 0.05 --lda_D 500 --minibatch 64 -b 8 --initial_t 1"


@pytest.fixture(autouse=True)
def corpus(write_file):
    write_file("train.vw", format_vw_text(COUNTS[:500]))


def read_readable_model(path):
    lines = [line for line in Path(path).read_text().splitlines() if re.match(r"\d+ [\d.]+ ", line)]
    return np.loadtxt(lines)[:, 1:].T


def test_perplexity_is_no_worse_than_vowpal_wabbit(run_cli):
    flags = f"{FLAGS} --passes 8 --holdout_off -k -c --predict_only_model --readable_model"
    run_vw_subprocess(f"{flags} vw.txt --quiet")
    assert run_cli(f"vw {flags} leveret.txt").status == 0
    completion = DocumentCompletion(to_documents(COUNTS[500:]))
    perplexity, vw_perplexity = (
        completion.compute_perplexity(to_topic_word_matrix(read_readable_model(name)), ThreadExecutor(1))
        for name in ("leveret.txt", "vw.txt")
    )
    assert (
        perplexity < 1.01 * vw_perplexity
        and compute_topic_distance(read_readable_model("leveret.txt"), TRUE_TOPICS) < 0.1
    )


def test_predictions_are_gamma_for_every_document_of_every_pass(run_cli):
    result = run_cli(f"vw {FLAGS} --passes 2 -p gammas")
    gammas = np.loadtxt("gammas")
    assert gammas.shape == (1000, 5) and "number of examples = 1000" in result.stderr
    np.testing.assert_allclose(gammas.sum(1), 60 + 5 * 0.1, 1e-4)


def test_invert_hash_matches_vowpal_wabbit_slots(run_cli, write_file):
    write_file("words.vw", "'one| cat:3 dog\n|pets cat\n")
    run_cli("vw words.vw --lda 2 --lda_D 2 --invert_hash words -p gammas")
    rows = dict(line.split(" ", 1) for line in Path("words").read_text().splitlines()[10:])
    audit = run_vw_subprocess("-d words.vw -a")
    assert len(rows) == 3 and all(f"\t{label}:" in audit for label in rows)
    assert [sum(map(float, row.split())) for row in rows.values()] == pytest.approx([3.2, 1.2, 1.2], 1e-4)
    assert Path("gammas").read_text().splitlines()[0].endswith(" one")


def test_saved_model_supports_testing_training_and_native_commands(run_cli, write_file):
    def run_and_get_loss(flags):
        return float(re.search(r"average loss = (\S+)", run_cli(f"vw {flags}").stderr)[1])

    training_loss = run_and_get_loss(f"{FLAGS} -f model")
    test_loss = run_and_get_loss("train.vw -t -i model -p once")
    assert test_loss == run_and_get_loss("train.vw -t -i model --threads 1 -p twice") < training_loss
    assert Path("once").read_text() == Path("twice").read_text()
    run_and_get_loss("train.vw -i model --passes 5 -f better")
    assert run_and_get_loss("train.vw -t -i better") < test_loss
    assert len(run_cli("topics infer better train.vw").stdout.splitlines()) == 500
    write_file("new.vw", "| zebra 3\n")
    assert "\tzebra:" in run_cli("vw new.vw -i model --audit --math-mode 1").stdout


@pytest.mark.parametrize(
    "flags, message",
    [
        ("negative.vw --lda 2", "count"),
        ("train.vw --lda 0", "--lda must be at least 1"),
        ("train.vw --lda 2 --oaa 3", "--oaa is not supported"),
        ("train.vw --lda 2 --lda_epsilon 0", "between 0 and 1"),
        ("train.vw --minibatch 5", "add --lda"),
    ],
)
def test_invalid_flags_and_data_fail_without_output(flags, message, run_cli, write_file):
    write_file("negative.vw", "| cat:-1 dog\n")
    result = run_cli(f"vw {flags} -p gammas")
    assert result.status != 0 and message in result.stderr and not Path("gammas").exists()


@pytest.mark.parametrize("extra_flags", ["", "--passes 2 -l 1 --power_t 0.3", "-t"])
def test_fused_single_document_steps_match_unfused_steps(run_cli, extra_flags):
    flags = f"vw -d train.vw --lda 5 --lda_D 500 -b 8 --initial_t 1 --lda_epsilon 1e-5 {extra_flags}"
    logs = [
        run_cli(f"{flags} -p {name} {extra}").stderr
        for name, extra in (("fused", ""), ("unfused", "--audit"))
    ]
    assert np.abs(np.loadtxt("fused") - np.loadtxt("unfused")).mean() < 0.01
    fused, unfused = (np.array(re.findall(r"(?m)^(\S+) +\S+ +(\d+) .* none", log), float) for log in logs)
    assert len(fused) >= 9
    np.testing.assert_allclose(fused, unfused, 1e-3)
