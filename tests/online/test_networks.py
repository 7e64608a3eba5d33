"""Networks and factors: their scores against NumPy, and the functions that a linear model cannot fit."""

import itertools
import math

import numpy as np
import pytest

from leveret import Model
from leveret.errors import DivergedError
from leveret.online.scorers.network import compute_top_bias_input

PLAIN_SGD = {"adaptive": False, "normalized": False, "invariant": False, "power_t": 0.0}


def get_weights(model, table, slots):
    return model.learner.optimizers[table].weights.get_rows(np.array(slots, np.uint32))[:, 0].astype(float)


def get_intercept(model, table):
    return model.learner.optimizers[table].arrays["intercept"][0].astype(float)


def generate_cost_lines(count, outputs):
    rng = np.random.default_rng(0)
    for x in rng.uniform(-1, 1, (count, 3)).round(2):
        costs = " ".join(f"{k}:{x[0] * x[1] + k * x[2]:.3f}" for k in range(outputs))
        yield f"{costs} | " + " ".join(f"{slot}:{value}" for slot, value in enumerate(x))


def compute_network_scores(model, x, layer=None):
    settings, units = model.settings, model.settings.hidden
    layer = get_weights(model, "weights", range(3)) if layer is None else layer
    sums = x @ layer + get_intercept(model, "weights")
    bound = 3 if settings.network_per_output else np.inf
    hidden = np.maximum(sums, 0) if settings.activation == "relu" else np.tanh(sums.clip(-bound, bound))
    scores = (hidden.reshape(-1, units).T * get_weights(model, "top", range(units))).sum(axis=0)
    if settings.direct:
        scores += x @ get_weights(model, "direct", range(3)) + get_intercept(model, "direct")
    return scores + compute_top_bias_input(units) * get_intercept(model, "top")


@pytest.mark.parametrize("units", [3, 10, 17])
@pytest.mark.parametrize(
    "options", [{}, {"activation": "relu"}, {"network_per_output": True, "direct": True}, {"dropout": 0.5}]
)
def test_network_scores_match_numpy(units, options):
    model = Model(task="costs", classes=list("012"), hidden=units, prediction="scores", **options)
    model.learn(list(generate_cost_lines(1200, 3)))
    scores = list(model.predict("| 0:0.5 1:-1 2:0.25 unseen:7").values())
    np.testing.assert_allclose(scores, compute_network_scores(model, np.array([0.5, -1, 0.25])), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"activation": "relu"}, {"network_per_output": True}])
def test_hidden_update_follows_the_numerical_gradient(options):
    model = Model(task="costs", classes=list("012"), hidden=5, learning_rate=0.002, **PLAIN_SGD, **options)
    model.learn(list(generate_cost_lines(300, 3)))
    x, costs, before = (
        np.array([0.5, -0.4, 0.25]),
        np.array([30, 0, -20]),
        get_weights(model, "weights", range(3)),
    )
    gradient = np.zeros_like(before)
    for index in np.ndindex(before.shape):
        perturbation = np.zeros_like(before)
        perturbation[index] = 1e-6
        above, below = (
            ((compute_network_scores(model, x, before + each) - costs) ** 2).sum()
            for each in (perturbation, -perturbation)
        )
        gradient[index] = (above - below) / 2e-6
    model.learn("0:30 1:0 2:-20 | 0:0.5 1:-0.4 2:0.25")
    step = get_weights(model, "weights", range(3)) - before
    assert np.vdot(step, -gradient) / np.linalg.norm(step) / np.linalg.norm(gradient) > 0.999


@pytest.mark.parametrize(("size", "flags"), [(3, ""), (4, "-q ff")])
def test_two_units_learn_parity_on_most_seeds(size, flags, write_file):
    rows = [row[::-1] for row in itertools.product((-1, 1), repeat=size)]
    rows = rows[1:] + rows[:1]
    labels = [math.prod(row) * (-1) ** size for row in rows]
    lines = [
        f"{label} |f " + " ".join(f"{index + 1}:{bit}" for index, bit in enumerate(row))
        for label, row in zip(labels, rows, strict=True)
    ]
    data, solved = write_file("parity.vw", "\n".join(lines * 2000)), []
    for seed in range(20):
        model = Model.from_vw_args(f"--nn 2 -l 10 --invariant {flags} --random_seed {seed}")
        model.learn(data)
        solved.append(model.predict(lines) == pytest.approx(labels, abs=0.01))
    # The measured rate is about 90%, at which fewer than 14 of 20 has a probability of 0.2%.
    assert sum(solved) >= 14


def test_network_is_invariant_to_label_and_feature_scale():
    model = Model(hidden=8)
    model.learn([f"{1000 * x} | x:{x * 1e6}" for x in (1, 2, 3)] * 200, passes=None)
    assert model.predict(["| x:1e6", "| x:2e6", "| x:3e6"]) == pytest.approx([1000, 2000, 3000], rel=0.05)


def test_diverging_hidden_layer_raises():
    model = Model(task="regression", label_scale=1.0, hidden=4, learning_rate=1e6, **PLAIN_SGD)
    with pytest.raises(DivergedError):
        model.learn([f"{x} | a:{x}" for x in range(1, 200)])


def generate_ratings(count, seed):
    user_factors, item_factors = np.random.default_rng(0).normal(size=(2, 40, 2))
    for user, item in np.random.default_rng(seed).integers(40, size=(count, 2)):
        yield f"{user_factors[user] @ item_factors[item]:.3f} |user {user} |item {item}"


@pytest.mark.parametrize(
    "options", [{"rank": 3}, {"rank": 10, "cross": "user,item"}, {"factorize": "item,user:3"}]
)
def test_factors_generalize_to_unseen_pairs(options):
    model, seen = Model(**options), list(generate_ratings(1200, 1))
    model.learn(seen, passes=40)
    unseen = sorted(set(generate_ratings(500, 2)) - set(seen))
    assert model.evaluate(unseen)["rmse"] < 0.3 * np.std([float(line.split()[0]) for line in unseen])


def test_factorization_scores_match_numpy():
    model = Model(task="costs", classes=["0", "1"], factorize=["1,2:3", "1,3:2"], prediction="scores")
    model.learn([f"0:{n % 3} 1:{n % 2} |1 {10 + n % 2} 20:2 |2 {30 + n % 3} |3 40" for n in range(200)])
    slots, values = [11, 21, 32, 43], np.array([1, 2, 0.5, 1])
    factors = (get_weights(model, "factors", slots) * values[:, None]).reshape(4, 2, 3)
    left = factors[0] + factors[1]
    products = (left * factors[2]).sum(axis=1) + (left * factors[3])[:, :2].sum(axis=1)
    expected = values @ get_weights(model, "weights", slots) + get_intercept(model, "weights") + products
    np.testing.assert_allclose(
        list(model.predict("|1 10 20:2 |2 30:0.5 |3 40").values()), expected, atol=1e-5
    )


def test_factors_cross_a_namespace_with_itself():
    lines = [f"{1 - 2 * (a == b)} | a{a} b{b}" for a in range(2) for b in range(2)]
    model = Model(rank=4)
    model.learn(lines * 300)
    assert model.evaluate(lines)["accuracy"] == 1


def test_new_class_gets_factors_and_an_output():
    for options in ({"rank": 4}, {"hidden": 16}):
        model = Model(task="multiclass", **options)
        model.learn(["a |u 0 |i 0", "b |u 1 |i 1"] * 50)
        lines = ["a |u 0 |i 0", "b |u 1 |i 1", "c |u 0 |i 1", "c |u 1 |i 0"]
        model.learn(lines * 500)
        assert model.predict(lines) == list("abcc")
