"""Small learning problems that established tools get wrong."""

from pathlib import Path

import pytest

import leveret
from leveret import Model

PARITY_TEXT = "".join(
    f"{1 if (a + b + c) % 2 else -1} |f 1:{a} 2:{b} 3:{c}\n" for a in (0, 1) for b in (0, 1) for c in (0, 1)
)
NOISY_TEXT = "".join(
    f"{2 * (number % 2) - 1} | sign{number % 2} noise{number % 51}\n" for number in range(500)
)


@pytest.fixture
def train_model(write_file, run_cli):
    """Run `leveret train` on a text, and return the model."""

    def train_on_text(text, options=""):
        result = run_cli(f"train {write_file('data.vw', text)} -o model {options}")
        assert result.status == 0, result.stderr
        return leveret.load("model")

    return train_on_text


def read_weight_indices(path):
    return [line.split(":")[0] for line in Path(path).read_text().splitlines() if line[:1].isdigit()][2:]


def test_logistic_labels_zero_and_minus_one_are_equivalent():
    zero, minus_one = (Model.from_vw_args("--loss_function logistic --link logistic") for _ in range(2))
    zero.learn(["0 | a", "1 | b"] * 1000)
    minus_one.learn(["-1 | a", "1 | b"] * 1000)
    assert zero.predict("| a") == minus_one.predict("| a") < 0.02


def test_link_does_not_change_binary_decision():
    model = Model.from_vw_args("--loss_function logistic --link logistic --binary")
    model.learn(["-1 | a", "1 | b"] * 20)
    assert model.predict(["| a", "| b"]) == [-1, 1]


def test_unknown_label_is_rejected_unless_classes_are_inferred(train_model, run_cli):
    assert train_model("1 | a\n2 | b\n7 | c\n" * 20).predict("| c") == 7
    result = run_cli("vw --oaa 3 data.vw")
    assert result.status == 1
    assert "line 3: the label '7'" in result.stderr


def test_saved_model_keeps_loss_and_penalties(write_file, run_cli):
    write_file("data.vw", NOISY_TEXT)
    flags = "--loss_function logistic --l1 1e-3 --l2 1e-3"
    run_cli(f"vw data.vw data.vw {flags} -f uninterrupted")
    run_cli(f"vw data.vw {flags} -f half")
    run_cli("vw data.vw -i half -f resumed")
    assert Path("resumed").read_bytes() == Path("uninterrupted").read_bytes()


def test_pruned_weights_are_unlisted_and_stay_masked(write_file, run_cli):
    write_file("data.vw", NOISY_TEXT)
    run_cli("vw data.vw --readable_model all")
    run_cli("vw data.vw --l1 1e-2 -f mask --readable_model pruned")
    run_cli("vw data.vw --feature_mask mask --readable_model masked")
    assert 2 <= len(read_weight_indices("pruned")) < len(read_weight_indices("all")) / 4
    assert read_weight_indices("masked") == read_weight_indices("pruned")


@pytest.mark.parametrize("line", ["vw data.vw -q xy", "train data.vw --cross x,y -o model"])
def test_unmatched_cross_is_reported(line, write_file, run_cli):
    write_file("data.vw", "1 |a b\n2 |x c\n")
    assert "the cross 'x,y' never matched" in run_cli(line).stderr


def test_invert_hash_is_identical_with_and_without_cache(write_file, run_cli):
    write_file("data.vw", NOISY_TEXT)
    run_cli("vw data.vw --passes 3 --invert_hash direct")
    run_cli("vw data.vw --passes 3 -c")
    for name in ("writing", "reading"):
        assert "passes used = 3" in run_cli(f"vw data.vw --passes 3 -c --invert_hash {name}").stderr
        assert Path(name).read_text() == Path("direct").read_text()
    assert "\nsign0:" in Path("direct").read_text()


def test_empty_holdout_does_not_stop_early(write_file, run_cli):
    assert "passes used = 2000" in run_cli("vw --passes 2000", write_file("data.vw", PARITY_TEXT)).stderr


def test_predictions_extrapolate_beyond_label_range(train_model):
    assert train_model("1 | x:1\n2 | x:2\n3 | x:3\n" * 200).predict("| x:10") == pytest.approx(10, rel=0.05)


def test_large_labels_are_fitted(train_model):
    model = train_model("1000 | x:1\n2000 | x:2\n3000 | x:3\n" * 200)
    assert model.predict(["| x:1", "| x:2", "| x:3"]) == pytest.approx([1000, 2000, 3000], rel=0.05)


def test_intercept_is_not_penalized(train_model):
    assert train_model("10 | a\n" * 100, "--l2 0.1").predict("| a") == pytest.approx(10, rel=0.01)


def test_class_on_every_tenth_row_is_learned(train_model):
    model = train_model(("cat | purr\ndog | bark\n" * 4 + "cat | purr\nowl | hoot\n") * 100)
    assert model.predict("| hoot") == "owl"


def test_divergence_fails_and_keeps_existing_model(write_file, run_cli):
    write_file("data.vw", "1 | x:1e6\n-2.5 | x:3e6\n" * 200)
    write_file("model", "the old model")
    result = run_cli("train data.vw -o model --no-adaptive --no-normalized --no-invariant")
    assert result.status == 1
    assert "diverged" in result.stderr
    assert Path("model").read_text() == "the old model"


@pytest.mark.parametrize("labels", [(1, 2), ("no", "yes")])
def test_binary_task_accepts_any_labels_and_fractional_importances(labels, train_model):
    model = train_model(f"{labels[0]} 0.5 | a\n{labels[1]} 0.125 | a\n" * 500)
    assert model.classes == list(labels)
    assert model.predict("| a") == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("flags", ["-q aa", "-q aa --oaa 3"])
def test_overflow_reports_line_and_saves_no_model(flags, write_file, run_cli):
    result = run_cli(f"vw {flags} -f model", write_file("data.vw", "1 |a x y\n2 |a x z:9e9\n"))
    assert result.status == 1
    assert "data.vw, line 2" in result.stderr or "data.vw:2" in result.stderr
    assert not Path("model").exists()


@pytest.mark.parametrize(
    "rows",
    ["1 | a\n2 | b\n3 | c\n", "1 | x:1\n2 | x:2\n3 | x:4\n", "1 | x:1 y:5\n2 | x:2 y:9\n3 | x:4 y:7\n"],
)
def test_integer_classes_are_inferred_as_multiclass(train_model, rows):
    assert train_model(rows * 50, "--passes 1").settings.task == "multiclass"


def test_linear_integer_label_is_inferred_as_regression(write_file, run_cli):
    table = write_file(
        "sums.csv", "a,b,y\n" + "".join(f"{a},{b},{a + 2 * b}\n" for a in range(4) for b in range(3)) * 5
    )
    assert "task regression" in run_cli(f"train {table} --label y -o model").stderr


@pytest.mark.parametrize("option", ["--ignore usr", "--keep ad,usr", "--ignore-linear usr", "--ngram 2:usr"])
@pytest.mark.parametrize("mode", ["", "--resume old", "--task costs"])
def test_misspelled_namespace_is_reported(write_file, run_cli, option, mode):
    write_file("data.vw", "1:2 |user a |ad b" if "costs" in mode else "1 |user a |ad b")
    run_cli("train data.vw -o old")
    line = f"train data.vw -o model {option} {mode}"
    assert "the namespace 'usr' is not in the data" in run_cli(line).stderr
    assert "warning" not in run_cli(line.replace("usr", "user")).stderr


def test_misspelled_namespace_is_reported_by_vw_and_python(write_file, run_cli):
    assert (
        "the namespace 'x' is not in" in run_cli("vw --ignore x", write_file("data.vw", "1 |user a")).stderr
    )
    with pytest.warns(UserWarning, match="the namespace 'usr' is not in"):
        Model(ignore="usr").learn("data.vw")
