"""`leveret train`, `predict`, `evaluate`, `check` and `help` on Vowpal Wabbit text and svmlight."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import leveret
from leveret.cli.help import TOPICS

EXAMPLES = Path(__file__).parents[2] / "examples"
ONLINE_COMMANDS = ("train", "predict", "evaluate", "check", "vw")


@pytest.fixture
def train_on_example(run_cli):
    """Train on an example data set, and return its test file, labels, predictions and metrics."""

    def train_and_evaluate(stem, options=""):
        assert run_cli(f"train -o model {options}", EXAMPLES / f"{stem}-train.vw").status == 0
        test_path = EXAMPLES / f"{stem}-test.vw"
        labels = np.array([line.split()[0] for line in test_path.read_text().splitlines()])
        predictions = np.array(run_cli("predict model", test_path).stdout.splitlines())
        return test_path, labels, predictions, json.loads(run_cli("evaluate model --json", test_path).stdout)

    return train_and_evaluate


def test_regression_metrics_match_scikit_learn(train_on_example):
    _, labels, predictions, reported = train_on_example("houses")
    labels, predictions = labels.astype(float), predictions.astype(float)
    assert reported["rmse"] == pytest.approx(metrics.root_mean_squared_error(labels, predictions), rel=1e-4)
    assert reported["mae"] == pytest.approx(metrics.mean_absolute_error(labels, predictions), rel=1e-4)
    assert reported["rmse"] < 25  # the noise is 12, and the prices spread by 125


def test_binary_metrics_match_scikit_learn(train_on_example):
    _, labels, predictions, reported = train_on_example("clicks", "--cross user,ad")
    is_positive, probabilities = labels == "1", predictions.astype(float)
    assert reported["accuracy"] == pytest.approx(metrics.accuracy_score(is_positive, probabilities > 0.5))
    assert reported["auc"] == pytest.approx(metrics.roc_auc_score(is_positive, probabilities), abs=1e-3)
    assert reported["log_loss"] == pytest.approx(metrics.log_loss(is_positive, probabilities), rel=1e-4)
    assert reported["auc"] > 0.85 > train_on_example("clicks")[3]["auc"]


def test_multiclass_metrics_match_scikit_learn(train_on_example, run_cli):
    test_path, labels, predictions, reported = train_on_example("tickets")
    assert reported["accuracy"] == np.mean(labels == predictions) > 0.95
    rows = [
        dict(pair.split(":") for pair in line.split())
        for line in run_cli("predict model --probabilities", test_path).stdout.splitlines()
    ]
    probabilities = np.array([[float(row[name]) for name in sorted(row)] for row in rows])
    assert reported["log_loss"] == pytest.approx(metrics.log_loss(labels, probabilities), rel=1e-3)


def test_predict_writes_tags_and_blank_line_for_skipped_row(write_file, run_cli):
    run_cli("train -o model", write_file("train.vw", "cat | purr\ndog | bark\nowl | hoot\n" * 20))
    write_file("new.vw", "'first| purr\n| a:3kg\n'third| hoot\n")
    result = run_cli("predict model new.vw --skip-bad-rows --tags")
    assert result.stdout == "cat first\n\nowl third\n"
    assert "line 2" in result.stderr
    assert run_cli("predict model new.vw -o out").status == 1
    assert not Path("out").exists()


def test_svmlight_format_is_detected(write_file, run_cli):
    run_cli("train -o text", write_file("data.vw", "1 | 3:0.5 7:1\n-1 | 2:1\n" * 9))
    run_cli(
        "train -o svmlight",
        write_file("data.svm", "# a comment\n" + "1 qid:4 3:0.5 7:1 # more\n-1 2:1\n" * 9),
    )
    assert Path("svmlight").read_bytes() == Path("text").read_bytes()


def test_resume_keeps_settings_and_rejects_incompatible_ones(train_on_example, run_cli):
    test_path, _, _, before = train_on_example("clicks", "--cross user,ad --passes 1")
    assert run_cli("train --resume model -o later --passes 1", test_path).status == 0
    assert leveret.load("later").settings == leveret.load("model").settings
    assert leveret.load("later").evaluate(test_path)["log_loss"] < before["log_loss"]
    assert "cannot change" in run_cli("train --resume model -o later --bits 9", test_path).stderr


def test_early_stopping_restores_best_pass(write_file, run_cli):
    rng = np.random.default_rng(0)
    rows = (f"{rng.normal():.3f} | " + " ".join(map(str, rng.integers(500, size=9))) for _ in range(900))
    write_file("noise.vw", "\n".join(rows))
    log = run_cli("train noise.vw -o stopped --passes 50 --holdout 0.2").stderr
    best = int(re.search(r"from pass (\d+)", log)[1])
    assert f"pass {best + 3}:" in log
    assert f"pass {best + 4}:" not in log
    run_cli(f"train noise.vw -o short --passes {best} --holdout 0.2")
    assert run_cli("predict stopped noise.vw").stdout == run_cli("predict short noise.vw").stdout


@pytest.mark.parametrize(
    "line", ["train -o model --learning-rate 0 --no-intercept", "vw -f model -l 0 --noconstant"]
)
def test_zero_and_false_option_values_are_kept(line, write_file, run_cli):
    run_cli(line, write_file("data.vw", "1 | a\n2.5 | b\n"))
    settings = leveret.load("model").settings
    assert (settings.learning_rate, settings.intercept) == (0, False)


def test_check_lists_errors_and_counts(write_file, run_cli):
    write_file("data.vw", "1 |user a b |item c\n2 | a:3kg\n|user a\n1.5 |item nan:nan\n3 |item d\n")
    result = run_cli("check data.vw --bits 1")
    assert result.status == 1
    assert re.findall(r"line (\d)", result.stdout) == ["2", "4"]
    for expected in ("1 have no label", "user 3", "item 2", "4 distinct", "features share a slot"):
        assert expected in result.stdout
    assert run_cli("check", EXAMPLES / "clicks-train.vw").status == 0


@pytest.mark.parametrize(
    "line", [f"{name} --help" for name in ONLINE_COMMANDS] + [f"help {name}" for name in TOPICS]
)
def test_help_fits_one_screen(line, run_cli):
    result = run_cli(line)
    assert result.status == 0
    assert 2 <= result.stdout.count("\n") <= 60


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ksvm", "--ksvm"),
        ("--minibatch 4", "--minibatch"),
        ("--oaa 3 --csoaa 3", "--csoaa"),
        ("-q abc", "--quadratic"),
        ("--quantile_tau 0.2", "quantile"),
        ("--probabilities", "probabilities"),
        ("--save_per_pass", "-f"),
        ("--multilabel_oaa 3 -r raw", "--scores"),
    ],
)
def test_vw_rejects_unsupported_flags(flags, message, write_file, run_cli):
    result = run_cli(f"vw {flags}", write_file("data.vw", "1 | a\n"))
    assert result.status == 1
    assert message in result.stderr


def test_vw_accepts_legacy_flag_forms_and_saves_each_pass(write_file, run_cli):
    write_file("data.vw", "1 | a\n2 | b\n")
    run_cli("vw --random_weights 1 --cache-file cache --passes 2 --save_per_pass -f old data.vw")
    run_cli("vw -d data.vw --random_weights -f new")
    assert Path("old.0").read_bytes() == Path("new").read_bytes()
    assert Path("old.1").read_bytes() == Path("old").read_bytes()


@pytest.mark.parametrize("flags", ["", "-c"])
def test_vw_examples_flag_limits_input(flags, write_file, run_cli):
    lines = [f"{number % 7} | f{number % 101} some more features\n" for number in range(90_000)]
    run_cli(f"vw --passes 2 --examples 70000 {flags} -f limited", write_file("all.vw", "".join(lines)))
    run_cli("vw --passes 2 -f short", write_file("short.vw", "".join(lines[:70_000])))
    assert Path("limited").read_bytes() == Path("short").read_bytes()
    assert "examples = 90000" in run_cli(f"vw all.vw {flags}").stderr


def test_help_without_topic_lists_commands_and_topics(run_cli):
    assert all(topic in run_cli("help").stdout for topic in TOPICS)
    assert all(topic in run_cli("train --help").stdout for topic in TOPICS if topic != "topics")
    assert "predict" in run_cli("help").stdout


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--compress-cache", "--compress-cache requires --cache"),
        ("--checkpoint-seconds 5", "--checkpoint-seconds requires --checkpoint"),
        ("--patience 2 --passes 3", "--patience .*--holdout"),
    ],
)
def test_option_without_effect_is_rejected(write_file, run_cli, option, message):
    result = run_cli(f"train {write_file('data.vw', '1 | a')} -o model {option}")
    assert result.status == 1
    assert re.search(message, result.stderr)


def test_lbfgs_resumes_from_other_optimizer(write_file, run_cli):
    data = write_file("data.vw", "1.5 | a\n-2.5 | b\n")
    run_cli(f"train {data} --rule coin --passes 1 -o coin")
    assert run_cli(f"train {data} --resume coin --lbfgs -o model").status == 0
    assert leveret.load("model").predict(data) == pytest.approx([1.5, -2.5], abs=1e-3)


def test_matrix_market_input_suggests_lasso(write_file, run_cli):
    assert (
        "leveret lasso"
        in run_cli("train -o model", write_file("A.mtx", "%%MatrixMarket matrix array\n")).stderr
    )


@pytest.mark.parametrize("rule", ["ftrl", "coin"])
def test_mask_may_use_any_optimizer(write_file, run_cli, rule):
    data = write_file("few.vw", "1.5 | a\n-2.5 | b\n" * 9)
    run_cli(f"train {data} --rule {rule} --passes 1 -o mask")
    assert run_cli(f"train {write_file('more.vw', '9 | a c')} --mask mask --passes 3 -o model").status == 0
    model = leveret.load("model")
    assert model.predict("| c") == model.predict("| unseen") != model.predict("| a")


def test_evaluate_requires_a_known_class(write_file, run_cli):
    run_cli("train -o model", write_file("data.vw", "cat | a\ndog | b\nhen | c\n"))
    assert "model's classes" in run_cli("evaluate model", write_file("test.vw", "1 | a\n2 | b\n")).stderr
    result = run_cli("evaluate model --json", write_file("test.vw", "cat | a\nfox | b\n"))
    assert json.loads(result.stdout)["accuracy"] == 0.5


@pytest.mark.parametrize("name", ["serve", "vw", "predict"])
def test_help_for_command_name_prints_its_usage(name, run_cli):
    assert run_cli(f"help {name}").stdout.split()[:3] == ["Usage:", "leveret", name]


def test_tags_require_id_column(write_file, run_cli):
    data = write_file("data.csv", "x,y\n" + "".join(f"{x},{2.5 * x}\n" for x in range(40)))
    assert run_cli(f"train {data} --label y -o model").status == 0
    result = run_cli(f"predict model {data} --tags")
    assert result.status == 1
    assert "--tags requires a model that was trained with an id column" in result.stderr


def test_labels_differing_only_in_case_require_task(write_file, run_cli):
    data = write_file("data.csv", "x,y\n" + "1,yes\n2,no\n" * 20 + "1,YES\n")
    result = run_cli(f"train {data} --label y -o model")
    assert result.status == 1
    assert "line 42: the label 'YES' differs from 'yes' only in letter case" in result.stderr
    assert run_cli(f"train {data} --label y -o model --task multiclass").status == 0
    assert leveret.load("model").classes == ["YES", "no", "yes"]
    assert run_cli("train -o model", write_file("letters.vw", "a | x\nA | y\nb | z\n")).status == 0
