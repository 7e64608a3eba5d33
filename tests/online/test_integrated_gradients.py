"""Explanations of networks and factorisations, compared with attributions computed from predictions alone."""

import functools
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret import Model, SettingsError

NAMES = ["u^a", "u^b", "i^c", "i^d"]
ROWS = np.random.default_rng(0).normal(size=(600, 4))
LABELS = 30 + 20 * np.abs(ROWS[:, 0]) + 5 * ROWS[:, 1] * ROWS[:, 2] + 3 * ROWS[:, 2]  # d is noise
VALUES = st.lists(st.integers(-20, 20).filter(bool).map(lambda tenths: tenths / 10), min_size=4, max_size=4)


def format_line(values):
    return "|u a:{} b:{} |i c:{} d:{}".format(*values)


@functools.cache
def train_model(has_classes, flags=None, **options):
    labels = 1 + np.digitize(LABELS, (38, 50)) if has_classes else LABELS
    if has_classes and not flags:
        options.update(task="multiclass", prediction="scores")
    model = Model.from_vw_args(flags) if flags else Model(**options)
    model.learn([f"{label} {format_line(row)}" for label, row in zip(labels, ROWS, strict=True)], passes=20)
    return model


def compute_score(model, values, of_class):
    prediction = model.predict(format_line(values))
    if of_class is None:
        return prediction
    return prediction[of_class] - np.mean([*prediction.values()]) * (model.settings.reduction == "softmax")


@pytest.mark.parametrize(
    ("has_classes", "options"),
    [
        (False, {"hidden": 7}),
        (False, {"hidden": 1, "intercept": False}),
        (False, {"hidden": 6, "activation": "relu", "direct": True, "l1": 1e-4, "l2": 1e-3}),
        (True, {"hidden": 9, "dropout": 0.1}),
        (True, {"flags": "--oaa 3 --nn 3 --inpass --scores --min_prediction -99 --max_prediction 99"}),
    ],
)
def test_network_contributions_match_numerical_integration(has_classes, options):
    model, step_count = train_model(has_classes, **options), 200
    for values in ROWS[:3]:
        contributions = model.shares(format_line(values))
        score_at = functools.partial(compute_score, model, of_class=contributions.of_class)
        expected = {
            name: sum(
                score_at(values * (step + 0.5 + direction / 2) / step_count)
                - score_at(values * (step + 0.5 - direction / 2) / step_count)
                for step in range(step_count)
            )
            for name, direction in zip(NAMES, np.eye(4), strict=True)
        }
        assert {item.name: item.share for item in contributions.features} == pytest.approx(expected, abs=0.03)
        assert (contributions.base, contributions.score) == pytest.approx(
            (score_at(values * 0), score_at(values)), abs=2e-3
        )


@pytest.mark.parametrize(
    ("has_classes", "options"),
    [
        (False, {"cross": "u,i", "rank": 3, "l2": 1e-3}),
        (False, {"cross": ("u,i", "u,u"), "rank": 2, "ignore_linear": "u"}),
        (True, {"cross": "u,i", "rank": 2}),
    ],
)
@given(values=VALUES)
def test_factorization_contributions_are_shapley_values(has_classes, options, values):
    model = train_model(has_classes, **options)
    contributions = model.shares(format_line(values))

    def score_subset(present):
        return compute_score(
            model,
            [value if index in present else 1e-9 for index, value in enumerate(values)],
            contributions.of_class,
        )

    expected = dict.fromkeys(NAMES, 0)
    for order in itertools.permutations(range(4)):
        for position, feature in enumerate(order):
            expected[NAMES[feature]] += (
                score_subset(order[: position + 1]) - score_subset(order[:position])
            ) / math.factorial(4)
    assert {item.name: item.share for item in contributions.features} == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("options", [{"hidden": 16}, {"cross": "u,i", "rank": 3}])
def test_effect_ranking_matches_feature_ablation(options):
    model, lines = train_model(False, **options), list(map(format_line, ROWS))
    predictions = np.array(model.predict(lines))
    ablation_stds = {
        name: np.std(predictions - model.predict([format_line(row * (1 - mask)) for row in ROWS]))
        for name, mask in zip(NAMES, np.eye(4), strict=True)
    }
    assert [item.name for item in model.explain(lines).strongest()] == sorted(NAMES, key=ablation_stds.get)[
        ::-1
    ]


def test_sparse_feature_effect_is_std_of_contributions():
    model = Model(hidden=5)
    lines = ["3 | a a b", "1 | a", "-2 | b c", "0 | c:2 a:-1", "1 | b"]
    model.learn(lines * 50)
    rows = [{item.name: item for item in model.shares(text).features} for text in lines]
    features = model.explain(lines).strongest()
    assert len(features) == 3
    for feature in features:
        values, contributions = np.array(
            [row[feature.name][1::2] if feature.name in row else (0, 0) for row in rows]
        ).T
        assert feature.weight == pytest.approx(values @ contributions / (values @ values), rel=1e-4)
        assert feature.effect == pytest.approx(np.sign(feature.weight) * contributions.std(), rel=1e-4)


def test_features_times_classes_limit_is_enforced(monkeypatch):
    monkeypatch.setattr("leveret.online.explain.integrated_gradients._MAX_SUMS", 11)
    with pytest.raises(SettingsError, match="limit of 11"):
        train_model(True, hidden=9, dropout=0.1).explain([format_line(ROWS[0])])
