"""Imported and exported Vowpal Wabbit models predict the same in both programs."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import leveret
from leveret import LeveretError, Model, ModelError
from tests.online.vw.reference import (
    assert_same_numbers,
    create_vw_workspace,
    generate_lines,
    run_vw,
    write_data,
)

EXAMPLES = Path(__file__).parents[3] / "examples"
LABEL_KIND_BY_FLAGS = {
    "": "number",
    "-q wn --cubic wnc -q \\x20c --ngram 2 --ngram c3 --skips 1 --affix +2w,-3w --spelling w": "number",
    "-q :: --hash all --hash_seed 3 --ignore c --ignore_linear w --noconstant -b 9": "number",
    "--keep wn --l1 1e-3 --l2 1e-2": "number",
    "--redefine c:=: --redefine w:=w -q cw": "number",
    "--sgd -l 0.02 --power_t 0.3": "number",
    "--adaptive -l 0.1 --initial_t 2 -b 10": "number",
    "--normalized -l 0.3": "number",
    "-b 31 --sparse_weights": "number",
    "--loss_function logistic --link logistic": "sign",
    "--binary": "sign",
    "--ftrl --ftrl_alpha 0.1": "number",
    "--oaa 5 -q wc": "class",
    "--oaa 5 --named_labels 3,1,5,2,4 --loss_function logistic": "class",
    "--ect 5": "class",
    "--ect 5 --error 2": "class",
    "--csoaa 5": "costs",
    "--multilabel_oaa 4": "classes",
    "--csoaa_ldf m -q un": "candidates",
    "--csoaa_ldf mc --csoaa_rank": "candidates",
    "--wap_ldf m": "candidates",
    "--cb_adf -q un": "decisions",
    "--cb_adf --cb_type dr --rank_all": "decisions",
    "--cb_adf --cb_type dm": "decisions",
    "--cb_explore_adf --epsilon 0.2 --cb_type ips -q ::": "decisions",
    "--cb_explore_adf --first 9": "decisions",
    "--cb_explore_adf --first 99": "decisions",
    "--cb_explore_adf --softmax --lambda 3": "decisions",
    "--cb_explore_adf --squarecb": "decisions",
    "--cb_explore_adf --bag 3": "decisions",
    "--cb_explore_adf --bag 4 --cb_type ips": "decisions",
    "--nn 1": "number",
    "--nn 4 -q wn": "number",
    "--nn 3 --inpass": "number",
    "--nn 2 --oaa 5": "class",
}


@pytest.fixture
def assert_same_predictions(run_cli):
    def compare_predictions(leveret_model, vw_model, flags="-t"):
        result = run_cli(f"vw -d data.vw -i {leveret_model} {flags} -p actual.out")
        assert result.status == 0, result.stderr
        run_vw(f"-d data.vw -i {vw_model} {flags} -p expected.out")
        assert_same_numbers(Path("actual.out").read_text(), Path("expected.out").read_text())

    return compare_predictions


@pytest.mark.parametrize("save_flag", ["", "--predict_only_model"])
@pytest.mark.parametrize("flags", LABEL_KIND_BY_FLAGS)
def test_imported_model_predicts_like_vw(flags, save_flag, write_file, assert_same_predictions):
    run_vw(f"-d {write_data(write_file, LABEL_KIND_BY_FLAGS[flags])} {flags} {save_flag} -f model")
    write_data(write_file, LABEL_KIND_BY_FLAGS[flags], seed=1)
    assert_same_predictions("model", "model", "-t --sparse_weights" if "sparse" in flags else "-t")


@pytest.mark.parametrize("flags", LABEL_KIND_BY_FLAGS)
def test_vw_predicts_like_exported_model(flags, write_file, run_cli, assert_same_predictions):
    run_cli(f"vw -d {write_data(write_file, LABEL_KIND_BY_FLAGS[flags])} {flags} -f model")
    assert run_cli("export model --vw -o exported")[::2] == (0, "")
    write_data(write_file, LABEL_KIND_BY_FLAGS[flags], seed=1)
    for leveret_model in ("model", "exported"):
        assert_same_predictions(
            leveret_model, "exported", "-t --sparse_weights" if "sparse" in flags else "-t"
        )


@pytest.mark.parametrize(
    ("flags", "repeated_flags"),
    [
        ("-q wn", "-q wn"),
        ("--sgd -l 0.02", ""),
        ("--adaptive -l 0.1 --initial_t 2 -b 10", ""),
        ("--loss_function logistic", "--loss_function logistic"),
        ("--ftrl --ftrl_alpha 0.1", "--ftrl_alpha 0.1"),
        ("--oaa 5", ""),
        ("--cb_explore_adf -q un", "--cb_explore_adf"),
    ],
)
def test_imported_model_resumes_like_vw(flags, repeated_flags, write_file, assert_same_predictions):
    label = "class" if "oaa" in flags else "decisions" if "cb" in flags else "sign"
    run_vw(f"-d {write_data(write_file, label)} {flags} -f model")
    write_data(write_file, label, seed=1)
    assert_same_predictions("model", "model", repeated_flags)


@pytest.mark.parametrize("indexing", ["", "--indexing 0"])
@pytest.mark.parametrize("task", ["--oaa 3", "--csoaa 3"])
def test_zero_based_classes_survive_import_and_export(
    task, indexing, write_file, run_cli, assert_same_predictions
):
    labels = [str(index) if "--oaa" in task else f"{index}:0 {(index + 1) % 3}:1" for index in range(3)]
    write_file("data.vw", "".join(f"{label} | f{label[0]}\n" for label in labels) * 9)
    run_vw(f"-d data.vw {task} {indexing} -f vw_model")
    assert run_cli("vw -d data.vw -i vw_model -t -p /dev/stdout").stdout == "0\n1\n2\n" * 9
    run_cli(f"vw -d data.vw {task} {indexing} -f leveret_model")
    run_cli("export leveret_model --vw -o exported")
    assert_same_predictions("leveret_model", "exported")


def test_command_line_supplies_unstored_flags(write_file, assert_same_predictions):
    run_vw(
        f"-d {write_data(write_file, 'class')} --oaa 5 --loss_function logistic -q ww --permutations -f model"
    )
    assert_same_predictions("model", "model", "-t --probabilities --loss_function logistic --permutations")


def test_python_and_native_commands_load_vw_model(write_file, run_cli):
    run_vw(f"-d {write_data(write_file, 'sign')} --loss_function logistic --link logistic -q wn -f model")
    workspace = create_vw_workspace("-i model -t --quiet")
    expected = [workspace.predict(line) for line in generate_lines("sign")]
    assert leveret.load("model").predict("data.vw") == pytest.approx(expected, abs=1e-5)
    assert run_cli("export model -o converted").status == 0
    assert list(map(float, run_cli("predict converted data.vw").stdout.split())) == pytest.approx(
        expected, abs=1e-5
    )
    assert "auc" in run_cli("evaluate model data.vw").stdout
    assert run_cli("train data.vw --resume model -o later").status == 0


@pytest.mark.filterwarnings("ignore:Vowpal Wabbit")
@pytest.mark.parametrize(
    ("stem", "options"),
    [
        ("houses", {"cross": ("place,house", "house,house"), "l2": 1e-4}),
        ("houses", {"rule": "coin"}),
        ("clicks", {"cross": "user,ad"}),
        ("tickets", {"ngram": "2:text", "affix": "-2text"}),
    ],
)
def test_vw_serves_model_with_native_defaults(stem, options, write_file):
    model = Model(bits=18, **options)
    model.learn(EXAMPLES / f"{stem}-train.vw")
    model.export_vw("exported")
    unlabeled = [line[line.index("|") :] for line in (EXAMPLES / f"{stem}-test.vw").read_text().splitlines()]
    run_vw(f"-d {write_file('data.vw', '\n'.join(unlabeled))} -i exported -t -p served")
    served, expected = Path("served").read_text().split(), model.predict(unlabeled)
    assert (
        served == expected if stem == "tickets" else np.allclose(np.array(served, float), expected, atol=1e-3)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": 3}, "network"),
        ({"rank": 2}, "factors"),
        (
            {"task": "regression", "label_center": 5.0, "label_scale": 1.0, "penalize_intercept": True},
            "standardized",
        ),
        ({"task": "regression", "label_scale": 5.0, "hidden": 2, "network_per_output": True}, "standardized"),
        ({"random_weights": True}, "start at zero"),
        ({"cross": "user,unit"}, "same first letter"),
        ({"cross": "*,*"}, "wildcards"),
        ({"task": "multiclass", "classes": ("1", "-1", "a b")}, "space"),
        ({"task": "multiclass", "classes": ("1", "-1", "2"), "bits": 32}, "34 bits"),
    ],
)
def test_export_rejects_unsupported_model(options, message, write_file):
    model = Model(**options)
    model.learn(["1 |user a |unit b", "-1 |user c |unit b"])
    with pytest.raises(ModelError, match=message):
        model.export_vw("exported")
    assert list(Path().iterdir()) == []


def test_export_warns_about_unstored_flags_and_collisions(write_file, run_cli):
    run_cli(f"vw {write_data(write_file, 'number')} -q ww --permutations -f model")
    assert "give Vowpal Wabbit --permutations" in run_cli("export model --vw -o exported").stderr
    run_cli("train data.vw --bits 1 -o model")
    assert "1 feature weights collide" in run_cli("export model --vw -o exported").stderr


@pytest.mark.parametrize(
    "flag",
    ["--lda 2", "--ksvm", "--lrq wn2", "--boosting 2", "--coin", "--cb 3", "--cover 3 --cb_explore_adf"],
)
def test_import_error_names_unsupported_flag(flag, write_file, run_cli):
    run_vw(f"{flag} -b 8 -f model")
    result = run_cli("vw -i model -t", write_file("data.vw", "| a\n"))
    assert result.status == 1
    assert f"models with {flag.split()[0]}" in result.stderr


@pytest.mark.parametrize("flag", ["-b 20", "--oaa 4", "--hash all", "--nn 2"])
def test_import_rejects_conflicting_flag(flag, write_file, run_cli):
    run_vw(f"-d {write_data(write_file, 'class')} --oaa 5 -f model")
    assert "not trained with this" in run_cli(f"vw data.vw -i model {flag}").stderr
    assert run_cli("vw data.vw -i model -b 18 --oaa 5 --hash strings").status == 0


def test_import_detects_corrupt_header_and_truncation(write_file):
    run_vw(f"-d {write_data(write_file, 'number')} -q wn --ngram 2 -f model")
    content = Path("model").read_bytes()
    changed = [
        content[:offset] + bytes([content[offset] ^ 4]) + content[offset + 1 :] for offset in range(11, 70)
    ]
    for corrupt in [*changed, content[:-3], *(content[:size] for size in range(0, 190, 7))]:
        with pytest.raises(ModelError):
            leveret.load(write_file("corrupt", corrupt))


@pytest.mark.parametrize("flags", ["--oaa 5 --l1 1e-4", "--nn 2 --inpass --oaa 5"])
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(changes=st.lists(st.tuples(st.integers(0, 400), st.binary(min_size=1, max_size=8)), max_size=3))
def test_corrupt_file_is_rejected_or_usable(flags, write_file, changes):
    if not Path("model").exists():
        run_vw(f"-d {write_data(write_file, 'class')} {flags} -b 10 -f model")
    content = bytearray(Path("model").read_bytes())
    for offset, replacement in changes:
        content[offset : offset + len(replacement)] = replacement
    try:
        model = leveret.load(write_file("corrupt", bytes(content)))
    except ModelError:
        assert changes
        return
    with contextlib.suppress(LeveretError):  # huge weights diverge
        model.learn("data.vw")
        assert set(model.predict("data.vw")) <= {1, 2, 3, 4, 5}
