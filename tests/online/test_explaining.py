import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leveret
from leveret import Model
from leveret.reporting.explanation import Explanation

ANIMALS = ["cat |t purr the", "dog |t bark the", "owl |t hoot the"] * 40


@pytest.fixture(scope="module")
def prices():
    X = np.random.default_rng(0).normal(size=(800, 3)) * (1, 100, 1)
    return X, [f"{5 * a - 0.02 * b + 3} | a:{a} b:{b} c:{c}" for a, b, c in X]


def test_weights_and_effects_use_label_units(prices):
    X, lines = prices
    model = Model()
    model.learn(lines, passes=None)
    first, second = model.explain(lines).strongest(2)
    assert (first.name, second.name, first.rows) == ("a", "b", 800)
    assert (first.weight, second.weight) == pytest.approx((5, -0.02), rel=0.01)
    assert (first.effect, second.effect) == pytest.approx(X.std(axis=0)[:2] * (5, -0.02), rel=0.01)


def test_features_are_ranked_per_class():
    model = Model()
    model.learn(ANIMALS, passes=5)
    best = {feature.of_class: feature.name for feature in model.explain(ANIMALS).strongest(1)}
    assert best == {"cat": "t^purr", "dog": "t^bark", "owl": "t^hoot"}
    assert model.shares("|t the hoot")[:2] == ("owl", "owl")


def test_column_crosses_are_named():
    table = pd.DataFrame(np.random.default_rng(0).choice(["x", "y", "z"], (900, 2)), columns=["a", "b"])
    model = Model(cross="a,b")
    model.learn(table, ((table.a == "x") & (table.b == "z")).to_numpy(), passes=None)
    assert max(model.explain(table).strongest(), key=lambda feature: feature.weight).name == "a^x*b^z"


@pytest.mark.parametrize(
    "options", [{}, {"l1": 1e-3, "l2": 1e-3}, {"rule": "coin"}, {"rule": "ftrl"}, {"cross": ","}]
)
@given(values=st.lists(st.integers(-9, 9).filter(bool), min_size=3, max_size=3))
def test_contributions_sum_to_prediction(options, values, prices):
    model = Model(bits=10, **options)
    model.learn(prices[1][:50])
    line = "| a:{} b:{} a:{}".format(*values)
    contributions = model.shares(line)
    assert contributions.score == pytest.approx(model.predict(line), abs=1e-4)
    assert sum(feature.share for feature in contributions.features) == pytest.approx(
        model.predict(line) - model.predict("| "), abs=1e-3
    )
    assert contributions.base == pytest.approx(model.predict("| "), abs=1e-3)


def test_collisions_group_features_by_slot():
    model = Model(bits=4)
    model.learn(lines := ["1 | 3 19 35 4", "0 | 3 5 21"])
    assert sorted(map(sorted, model.explain(lines).collisions())) == [["19", "3", "35"], ["21", "5"]]


def test_names_are_stored_only_with_keep_names(write_file, run_cli):
    write_file("data.vw", "\n".join(ANIMALS))
    run_cli("train data.vw -o private")
    run_cli("train data.vw -o named --keep-names")
    assert b"purr" not in Path("private").read_bytes()
    assert "pass DATA, or train with --keep-names" in run_cli("explain private").stdout
    assert run_cli("explain named").stdout == run_cli("explain private data.vw").stdout
    run_cli(
        "train",
        write_file("more.vw", "cat |t meow\n" * 40 + "dog |t bark\n" * 40),
        *["--resume", "named", "-o", "more", "--keep-names"],
    )
    names = {
        feature.name for feature in pickle.loads(pickle.dumps(leveret.load("more"))).explain().strongest()
    }
    assert names >= {"t^meow", "t^hoot"}


def test_command_explains_row_and_validates_options(write_file, run_cli):
    run_cli("train", write_file("data.vw", "\n".join(ANIMALS)), "-o", "model")
    contributions = json.loads(run_cli("explain model data.vw --row 2 --json").stdout)
    assert (contributions["prediction"], contributions["features"][0]["name"]) == ("dog", "t^bark")
    assert "score for dog" in run_cli("explain model data.vw --row 2").stdout
    assert "--row must be between 1 and 120" in run_cli("explain model data.vw --row 121").stderr
    assert "--row requires DATA" in run_cli("explain model --row 1").stderr
    assert "--cache requires DATA" in run_cli("explain model --cache parsed").stderr
    assert "no weight for any" in run_cli("explain model", write_file("other.vw", "| unheard\n")).stdout


@pytest.mark.parametrize(
    ("labels", "charts"),
    [
        ("01", ["ROC", "Calibration"]),
        ("abc", ["Calibration of the best class"]),
        (["0.5", "7"], ["Residuals"]),
    ],
)
def test_page_is_self_contained_and_escapes_names(labels, charts, write_file, run_cli):
    write_file(
        "data.vw", "".join(f"{label} | <script>{index}\x1b[0m\n" for index, label in enumerate(labels)) * 60
    )
    run_cli("train data.vw -o model")
    assert run_cli("explain model data.vw --html page.html").status == 0
    page = Path("page.html").read_text()
    assert re.findall(r'<img src="data:image/svg[^"]+" alt="([^"]+)"', page) == ["Learning curve", *charts]
    assert "&lt;script&gt;0" in page
    assert not re.search("<script|https?:", page)
    assert "\x1b" not in run_cli("explain model data.vw").stdout


def test_cost_contributions_use_best_listed_class():
    model = Model(task="costs", classes=("a", "b", "c"))
    model.learn(["a:0 b:2 c:1 | x"] * 50)
    contributions = model.shares("b c | x")
    assert (contributions.prediction, contributions.of_class, contributions.score) == (
        "c",
        "c",
        pytest.approx(1, abs=0.05),
    )


def test_network_requires_data_for_features_but_not_for_page(write_file, run_cli):
    run_cli("train", write_file("data.vw", "\n".join(ANIMALS)), *["-o", "model", "--hidden", "4"])
    assert re.search(r"dog +t\^bark", run_cli("explain model data.vw --top 1").stdout)
    assert "score for dog" in run_cli("explain model data.vw --row 2").stdout
    assert "pass DATA" in run_cli("explain model").stderr
    run_cli("explain model --html bare.html")
    assert "Learning curve" in Path("bare.html").read_text()
    run_cli("explain model data.vw --html page.html")
    assert "t^bark" in Path("page.html").read_text()


@pytest.mark.parametrize(("command", "collisions"), [("train", []), ("lasso", None)])
def test_online_and_lasso_models_return_same_type(command, collisions, prices, write_file, run_cli):
    run_cli(command, write_file("data.vw", "\n".join(prices[1])), "-o", "model")
    explanation = leveret.load("model").explain("data.vw")
    assert type(explanation) is Explanation
    assert [feature.name for feature in explanation.strongest(2)] == ["a", "b"]
    assert explanation.collisions() == []
    with pytest.raises(leveret.SettingsError, match="`count` must be at least 1"):
        explanation.strongest(0)
    assert json.loads(run_cli("explain model data.vw --top 2 --json").stdout) == {
        "features": [feature._asdict() for feature in explanation.strongest(2)],
        "collisions": collisions,
    }
