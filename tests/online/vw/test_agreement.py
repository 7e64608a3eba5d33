"""On well-formed input, `leveret vw` gives the same numbers as the vowpalwabbit package."""

import re
from pathlib import Path

import pytest

from leveret import Model
from tests.online.vw.reference import (
    assert_same_numbers,
    create_vw_workspace,
    generate_lines,
    run_vw,
    run_vw_subprocess,
    write_data,
)

UPDATE_FLAGS = [
    "",
    "--sgd -l 0.02",
    "--adaptive -l 0.1",
    "--normalized -l 0.3",
    "--invariant -l 0.1",
    "--adaptive --normalized",
    "--adaptive --invariant -l 0.5",
    "--normalized --invariant -l 1",
]
LABEL_KIND_BY_LOSS = {
    "squared": "number",
    "classic": "number",
    "quantile": "number",
    "quantile --quantile_tau 0.2": "number",
    "expectile --expectile_q 0.3": "number",
    "poisson": "count",
    "logistic": "sign",
    "hinge": "sign",
}
FEATURE_FLAGS = [
    "-b 4",
    "-b 26 --sparse_weights",
    "--hash all",
    "--hash_seed 5",
    "-q wn",
    "-q nw -q wn",
    "-q nw -q wn --leave_duplicate_interactions",
    "-q ww",
    "-q ww --permutations",
    "-q ::",
    "-q w:",
    "--cubic wnc",
    "--cubic wnw",
    "--cubic :::",
    "--cubic n::",
    "--interactions c:n -q :w",
    "--cubic :c: --leave_duplicate_interactions",
    "-q :: --permutations",
    "-q :: --leave_duplicate_interactions",
    "-q :: -q wn --ignore c",
    "--interactions wwnc",
    "--ngram 2",
    "--ngram 3 --skips 2",
    "--ngram w2 --skips w1 -q wc",
    "--affix +2w,-3w",
    "--spelling w",
    "--ignore w",
    "--keep n --keep c",
    "--ignore_linear w -q wn",
    "--redefine c:=n -q cw",
    "--redefine a:=: --redefine n:=n --redefine :=c -q an --ngram a2",
    "--redefine n:=w --redefine w:=c -q wn -q c: --ignore_linear n",
    "--feature_limit 2 -q wn",
    "--feature_limit w3 --ngram 2 -b 10",
    "--noconstant",
    "--constant 1.5",
]
LEARNING_FLAGS = [
    "--l1 1e-3",
    "--l2 1e-2",
    "--l1 1e-4 --l2 1e-3 --sgd -l 0.02",
    "-l 3",
    "--power_t 0.3",
    "--power_t 0",
    "--initial_t 4",
    "--initial_t 4 --sgd -l 0.02",
    "--initial_weight 0.1",
    "--random_weights --random_seed 3",
    "--min_prediction 0 --max_prediction 1.5",
    "--link logistic",
    "--link glf1",
    "--coin --min_prediction -9 --max_prediction 9",
    "--ftrl --min_prediction -9 --max_prediction 9",
    "--ftrl --ftrl_alpha 0.1 --l1 0.5",
]
LABEL_KIND_BY_TASK_FLAGS = {
    "--binary": "sign",
    "--loss_function logistic --link logistic": "sign",
    "--loss_function logistic --classweight -1:0.3": "sign",
    "--oaa 5": "class",
    "--oaa 5 -b 6 -q wc": "class",
    "--oaa 5 --loss_function logistic --probabilities": "class",
    "--oaa 5 --scores --l2 1e-3": "class",
    "--csoaa 5": "costs",
    "--multilabel_oaa 4": "classes",
}


@pytest.fixture
def assert_agreement(run_cli):
    """Run both programs and compare {}.out, where {} in the arguments is a file prefix for each program."""

    def compare_programs(arguments, run=run_vw):
        result = run_cli("vw " + arguments.replace("{}", "actual"))
        assert result.status == 0, result.stderr
        log = run(arguments.replace("{}", "expected"))
        assert_same_numbers(Path("actual.out").read_text(), Path("expected.out").read_text())
        return result.stdout + result.stderr, log

    return compare_programs


@pytest.mark.parametrize("update", UPDATE_FLAGS)
@pytest.mark.parametrize("loss", LABEL_KIND_BY_LOSS)
def test_losses_and_updates_match_vw(loss, update, write_file, assert_agreement):
    assert_agreement(
        f"-d {write_data(write_file, LABEL_KIND_BY_LOSS[loss])} --loss_function {loss} {update} -p {{}}.out"
    )


@pytest.mark.parametrize("flags", FEATURE_FLAGS + LEARNING_FLAGS)
def test_feature_and_learning_flags_match_vw(flags, write_file, assert_agreement):
    assert_agreement(f"-d {write_data(write_file, 'number')} {flags} -p {{}}.out")


@pytest.mark.parametrize("flags", LABEL_KIND_BY_TASK_FLAGS)
def test_tasks_match_vw(flags, write_file, assert_agreement):
    assert_agreement(f"-d {write_data(write_file, LABEL_KIND_BY_TASK_FLAGS[flags])} {flags} -p {{}}.out")


@pytest.mark.parametrize("flags", ["--loss_function logistic --link logistic", "--oaa 5", "--csoaa 5"])
def test_raw_predictions_match_vw(flags, write_file, assert_agreement):
    wide_limits = "--min_prediction -50 --max_prediction 50"
    assert_agreement(
        f"-d {write_data(write_file, LABEL_KIND_BY_TASK_FLAGS[flags])} {flags} {wide_limits} -r {{}}.out"
    )


@pytest.mark.parametrize("flags", ["m", "mc --loss_function logistic", "m -q un", "m --csoaa_rank"])
def test_multiline_costs_match_vw(flags, write_file, assert_agreement):
    assert_agreement(f"-d {write_data(write_file, 'candidates')} --csoaa_ldf {flags} -p {{}}.out")


def test_initial_predictions_and_unlabeled_lines_match_vw(write_file, assert_agreement):
    write_file("data.vw", "1 1 0.5 | a\n| a b\n2 0 | a\n3 2 -1 'tag| b :2 :3\n'only| b\n" * 20)
    assert_agreement("-d data.vw -p {}.out")


@pytest.mark.parametrize("save_flag", ["", "--predict_only_model"])
def test_saved_model_predicts_and_resumes_like_vw(save_flag, write_file, assert_agreement):
    assert_agreement(
        f"-d {write_data(write_file, 'number')} -q wn --ngram 2 {save_flag} -f {{}}.model -p {{}}.out"
    )
    write_data(write_file, "number", seed=1)
    assert_agreement("-d data.vw -i {}.model -t -p {}.out")
    assert_agreement("-d data.vw -i {}.model -p {}.out")


def test_feature_mask_matches_vw(write_file, assert_agreement):
    assert_agreement(
        f"-d {write_data(write_file, 'number')} --l1 3e-2 --predict_only_model -f {{}}.mask -p {{}}.out"
    )
    assert_agreement("-d data.vw --feature_mask {}.mask -p {}.out")


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--passes 3 --holdout_off --decay_learning_rate 0.8",
        "--passes 30 -l 4 --early_terminate 2",
        "--passes 3 --holdout_period 4",
        "--examples 77",
        "--passes 3 --holdout_after 150",
    ],
)
def test_passes_and_summary_match_vw(flags, write_file, assert_agreement):
    write_data(write_file, "number")
    logs = assert_agreement(
        f"-d data.vw --cache_file {{}}.cache {flags} -f {{}}.model -p {{}}.out", run_vw_subprocess
    )
    assert_same_numbers(*(log.partition("finished run")[2] for log in logs))
    assert_agreement("-d data.vw -i {}.model -t -p {}.out")


@pytest.mark.parametrize(("flags", "label_kind"), [("", "number"), ("-P 25", "sign"), ("--oaa 5", "class")])
def test_progress_table_matches_vw(flags, label_kind, write_file, assert_agreement):
    logs = assert_agreement(f"-d {write_data(write_file, label_kind)} {flags} -p {{}}.out", run_vw_subprocess)
    assert_same_numbers(*(re.sub(" +", " ", log[log.index("average  since") :]) for log in logs))


@pytest.mark.parametrize("output_flag", ["--readable_model", "--invert_hash"])
@pytest.mark.parametrize(("flags", "label_kind"), [("-q wn", "number"), ("--oaa 5", "class")])
def test_readable_weights_match_vw(output_flag, flags, label_kind, write_file, run_cli):
    arguments = f"-d {write_data(write_file, label_kind)} {flags} --predict_only_model {output_flag}"
    run_cli(f"vw {arguments} actual")
    run_vw(f"{arguments} expected")
    assert_same_numbers(*(Path(name).read_text().partition("\n:0\n")[2] for name in ("actual", "expected")))


@pytest.mark.parametrize(
    "flags", ["", "-q wn --cubic ncc --ngram w2", "--affix -2w --spelling w -b 24", "--feature_limit 2 -q wn"]
)
def test_audit_names_and_indices_match_vw(flags, write_file, run_cli):
    arguments = f"-d {write_data(write_file, 'number', count=20)} {flags} --audit --quiet"
    actual, expected = (
        [sorted(re.findall(r"(\S+?):(\d+):", line)) for line in text.splitlines()]
        for text in (run_cli(f"vw {arguments}").stdout, run_vw_subprocess(arguments))
    )
    assert len(actual) == 40
    assert actual == expected


def test_single_example_calls_match_vw():
    model, workspace = Model.from_vw_args("-q wn"), create_vw_workspace("-q wn --quiet")
    for line in generate_lines("number"):
        assert model.predict(line) == pytest.approx(workspace.predict(line), abs=1e-3)
        model.learn(line)
        workspace.learn(line)


def test_boston_audit_matches_reference_values(shared_data, run_cli):
    result = run_cli("vw --audit -d", shared_data / "boston" / "boston.vw.gz")
    assert "AGE:104042:" in result.stdout
    assert "Constant:116060:" in result.stdout
    assert float(re.search(r"average loss = (\S+)", result.stderr)[1]) == pytest.approx(125.121917, rel=1e-5)
