"""Off-policy estimates and their confidence intervals."""

import json

import numpy as np
import pytest
from scipy.stats import binomtest

from leveret import Policy
from leveret.online.tasks.bandits.off_policy import ESTIMATES

EXPECTED_COSTS = np.array(
    [[0.1, 0.5, 0.9], [0.8, 0.6, 0.05]]
)  # the probability of a cost of 1, by context and action


def sample_log(count, logging_policy, seed, cost_rate=1.0):
    rng = np.random.default_rng(seed)
    contexts, actions = rng.integers(2, size=count), rng.choice(3, count, p=logging_policy)
    return (
        contexts,
        actions,
        np.array(logging_policy)[actions],
        1.0 * (rng.random(count) < EXPECTED_COSTS[contexts, actions] * cost_rate),
    )


def format_log(contexts, actions, probabilities, costs):
    return [
        f"{action + 1}:{cost}:{probability} | c{context}"
        for context, action, probability, cost in zip(contexts, actions, probabilities, costs, strict=True)
    ]


def predict_table(policy):
    return np.array([list(prediction.values()) for prediction in policy.predict(["| c0", "| c1"])])


@pytest.fixture(scope="module")
def policy():
    policy = Policy(actions=[1, 2, 3], epsilon=0.1, bits=8)
    policy.learn(format_log(*sample_log(600, [1 / 3] * 3, 1000)))
    return policy


def test_estimates_match_reference_formulas(policy):
    contexts, actions, probabilities, costs = log = sample_log(500, [0.2, 0.5, 0.3], 0)
    target_policy, estimates = (
        predict_table(policy),
        predict_table(policy.replace(prediction="scores")).clip(0, 1),
    )
    ratios = target_policy[contexts, actions] / probabilities
    dr_terms = (target_policy * estimates).sum(axis=1)[contexts] + ratios * (
        costs - estimates[contexts, actions]
    )
    expected = {
        "logged_cost": costs.mean(),
        "ips": (ratios * costs).mean(),
        "snips": np.average(costs, weights=ratios),
        "dr": dr_terms.mean(),
        "effective_sample_size": ratios.sum() ** 2 / (ratios**2).sum(),
    }
    metrics = policy.evaluate(format_log(*log))
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("count", "logging_policy", "cost_rate"),
    [(1000, [0.2, 0.5, 0.3], 1), (200, [0.02, 0.96, 0.02], 1), (1000, [1 / 3] * 3, 0.03)],
)
def test_intervals_cover_true_cost(policy, count, logging_policy, cost_rate):
    true_cost = cost_rate * (predict_table(policy) * EXPECTED_COSTS).sum(axis=1).mean()
    results = [
        policy.evaluate(format_log(*sample_log(count, logging_policy, seed, cost_rate)))
        for seed in range(150)
    ]
    for name in ESTIMATES:
        assert (
            np.mean([metrics[f"{name}_low"] <= true_cost <= metrics[f"{name}_high"] for metrics in results])
            >= 0.9
        )


def test_on_policy_interval_approximates_wilson_interval():
    metrics = Policy(actions=[1, 2], bits=4).evaluate(["1:1:0.5 | a"] * 30 + ["2:0:0.5 | a"] * 970)
    wilson = binomtest(30, 1000).proportion_ci(method="wilson")
    assert (metrics["snips_low"], metrics["snips_high"]) == pytest.approx(wilson, abs=0.002)


def test_log_without_support_gives_widest_interval(policy):
    metrics = policy.replace(explore=None).evaluate(format_log(*sample_log(500, [0, 1, 0], 0)))
    assert metrics["effective_sample_size"] == 0
    assert np.isnan(metrics["snips"])
    assert [metrics[name] for name in ("ips_low", "ips_high", "dr_low", "dr_high")] == pytest.approx(
        [0, 1, 0, 1]
    )


def test_constant_cost_gives_no_interval(policy, run_cli, write_file):
    policy.save("policy")
    metrics = json.loads(
        run_cli("evaluate --json policy", write_file("log", "1:0:0.5 | c0\n2:0:0.5 | c1\n")).stdout
    )
    assert (metrics["ips"], metrics["ips_low"], metrics["dr_high"]) == (0, None, None)


def test_open_bandit_intervals_cover_uniform_policy_value(shared_data):
    uniform = Policy(actions=range(1, 81), bits=10)
    on_policy, off_policy = (
        uniform.evaluate(shared_data / "open-bandit" / f"{name}.vw.gz") for name in ("random", "bts")
    )
    assert on_policy["ips"] == pytest.approx(-38 / 10_000)
    assert all(
        off_policy[f"{name}_low"] < on_policy["ips"] < off_policy[f"{name}_high"] for name in ESTIMATES
    )
