"""`Policy`: exploration, learning from single decisions, and argument validation."""

import collections
import multiprocessing
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leveret
from leveret import DataError, Model, Policy, SettingsError
from leveret.errors import NotFittedError

EXPLORERS = ["epsilon", "first", "softmax", "squarecb", "bag", "cover"]
ACTIONS = ["red", "green", "dark blue"]
FIXTURE_PATH = Path(__file__).parents[2] / "fixtures" / "models" / "policy.leveret"


def run_simulation(
    policy, actions=ACTIONS, decision_count=1500, outcome=lambda is_optimal: {"reward": is_optimal}
):
    """Return the accuracy over the last third of the decisions. The context determines the optimal action."""
    rng, hits = random.Random(0), []
    for _ in range(decision_count):
        optimal_index = rng.randrange(3)
        context = {"likes": ACTIONS[optimal_index], "noise": rng.random()}
        action, probability = policy.choose(context, actions)
        hits.append(action == list(actions or ACTIONS)[optimal_index])
        policy.learn(context, actions, action=action, probability=probability, **outcome(hits[-1]))
    return np.mean(hits[-decision_count // 3 :])


@pytest.mark.parametrize("explore", EXPLORERS)
@pytest.mark.parametrize("fixed_actions", [None, ACTIONS])
def test_explorer_learns_optimal_action(explore, fixed_actions):
    assert run_simulation(Policy(actions=fixed_actions, explore=explore, seed=1, bits=12)) > 0.9


@pytest.mark.parametrize(
    "options", [{"estimator": name} for name in ("dr", "ips", "dm")] + [{"loss": "logistic"}]
)
@pytest.mark.parametrize("fixed_actions", [None, ACTIONS])
def test_estimator_learns_optimal_action(options, fixed_actions):
    assert run_simulation(Policy(actions=fixed_actions, epsilon=0.3, seed=1, bits=12, **options)) > 0.72


@pytest.mark.parametrize(
    "actions",
    [
        [{"item": {"colour": name}} for name in ACTIONS],
        {name: {"colour": name} for name in ACTIONS},
        (7, 8, 9),
    ],
)
def test_action_objects_are_preserved_and_crossed_with_context(actions):
    assert run_simulation(Policy(seed=1, bits=12), actions) > 0.9
    assert run_simulation(Policy(seed=1, bits=12, cross_actions=False), actions) < 0.5


def test_ignored_namespace_is_not_crossed():
    assert (
        run_simulation(Policy(seed=1, bits=12, ignore="item"), [{"item": [name]} for name in ACTIONS]) < 0.5
    )


@pytest.mark.parametrize("explore", ["epsilon", "softmax"])
def test_learning_is_invariant_to_outcome_scale_and_sign(explore):
    outcomes = (
        lambda is_optimal: {"reward": is_optimal},
        lambda is_optimal: {"cost": 5000 - 1024 * is_optimal},
    )
    accuracies = [
        run_simulation(Policy(explore=explore, seed=1, bits=12), decision_count=300, outcome=outcome)
        for outcome in outcomes
    ]
    assert accuracies[0] == accuracies[1] > 0.8


@pytest.mark.parametrize("fixed_actions", [None, ACTIONS])
def test_sampling_frequency_matches_returned_probability(fixed_actions):
    policy = Policy(actions=fixed_actions, explore="softmax", sharpness=1, sharpening=0, seed=1, bits=12)
    run_simulation(policy, decision_count=100)
    samples = collections.Counter(policy.choose({"likes": "red"}, ACTIONS[::-1]) for _ in range(20_000))
    assert len(samples) == 3
    assert samples.most_common(1)[0][0].action == "red"
    for choice, count in samples.items():
        assert count / 20_000 == pytest.approx(choice.probability, abs=0.012)


@given(
    st.sampled_from(EXPLORERS),
    st.sampled_from([0.01, 0.3, 1.0]),
    st.lists(st.tuples(st.integers(1, 5), st.floats(-100, 100), st.floats(0.01, 1)), max_size=20),
    st.sets(st.integers(1, 5), min_size=1),
)
def test_probabilities_sum_to_one_and_respect_epsilon_floor(explore, epsilon, log, allowed):
    policy = Policy(actions=range(1, 6), explore=explore, epsilon=epsilon, bits=6)
    for action, cost, probability in log:
        policy.learn(f"{action}:{cost}:{probability} | a b{action % 2}")
    probabilities = policy.predict(f"{' '.join(map(str, allowed))} | a b1")
    assert set(probabilities) == allowed
    assert sum(probabilities.values()) == pytest.approx(1, abs=1e-5)
    assert min(probabilities.values()) >= epsilon / len(allowed) - 1e-6


def test_importance_weighting_corrects_confounded_log():
    """Action 1 costs 0.3 less for everyone, but was mostly logged for users whose cost is higher by 1."""
    rng, log = random.Random(0), []
    for _ in range(6000):
        is_costly = rng.random() < 0.5
        is_typical_action = rng.random() < 0.8
        action = 1 if is_costly == is_typical_action else 2
        log.append(f"{action}:{is_costly + 0.3 * (action == 2)}:{0.8 if is_typical_action else 0.2} | x")
    for estimator, expected_action in (("mtr", 1), ("ips", 1), ("dr", 1), ("dm", 2)):
        model = Model(estimator=estimator, bits=6)
        model.learn(log)
        assert model.predict("| x") == expected_action


def test_scores_are_unscaled_costs():
    model = Model(task="bandit", prediction="ranking", bits=6)
    model.learn(["a:300:0.5 | x", "b:100:0.25 | x", "c:200:0.25 | x"] * 50)
    ranking = model.predict("| x")
    assert list(ranking) == ["b", "c", "a"]
    assert ranking == pytest.approx({"a": 300, "b": 100, "c": 200}, abs=5)


def test_new_action_is_added_to_policy_trained_on_log():
    policy = Policy(epsilon=0.3, seed=0, bits=8)
    policy.learn(["a:0:0.5 | x", "b:1:0.5 | x"] * 20)
    assert {policy.choose({"x": 1}, ["a", "new"]).action for _ in range(200)} == {"a", "new"}
    assert policy.predict("| x") == pytest.approx({"a": 0.8, "b": 0.1, "new": 0.1})


def test_context_vector_is_read_as_numeric_features():
    policy = Policy(actions="ab", explore=None, bits=8)
    for sign in (1.0, -1.0) * 30:
        for action in "ab":
            policy.learn(
                {"v": [0, sign]}, action=action, probability=0.5, reward=(action == "a") == (sign > 0)
            )
    assert [policy.choose({"v": [0, value]}) for value in (0.9, -0.9)] == [("a", 1), ("b", 1)]


def sample_actions(policy, queue=None):
    samples = [policy.choose({}, range(1000)).action for _ in range(5)]
    return queue.put(samples) if queue else samples


def test_copies_and_forks_sample_independently_unless_seeded():
    policy = Policy(bits=8)
    sample_actions(policy)
    pickled = pickle.dumps(policy)
    assert sample_actions(pickle.loads(pickled)) != sample_actions(pickle.loads(pickled))
    fork_context = multiprocessing.get_context("fork")
    queue = fork_context.SimpleQueue()
    child = fork_context.Process(target=sample_actions, args=(policy, queue))
    child.start()
    child.join()
    assert queue.get() != sample_actions(policy)
    assert sample_actions(Policy(seed=3, bits=8)) == sample_actions(Policy(seed=3, bits=8))


def test_concurrent_choose_and_learn():
    policy = Policy(bits=12)
    with ThreadPoolExecutor(4) as pool:
        assert min(pool.map(lambda _: run_simulation(policy), range(4))) > 0.9
    assert dict(policy.learner.get_state())["decisions"][0] == 6000


def test_explorer_of_trained_policy_can_be_replaced():
    policy = Policy(seed=1, bits=12)
    run_simulation(policy)
    assert policy.replace(explore=None).choose({"likes": "green"}, ACTIONS) == ("green", 1)
    assert policy.replace(explore="squarecb").settings.epsilon == 0
    for changes in ({"explore": "bag"}, {"estimator": "dr"}):
        with pytest.raises(SettingsError, match="new model"):
            policy.replace(**changes)


def test_saved_fixture_policy_predictions_are_unchanged():
    policy = leveret.load(FIXTURE_PATH)
    assert [
        policy.replace(explore=None).choose({"likes": name}, ACTIONS).action for name in ACTIONS
    ] == ACTIONS
    assert policy.choose({"likes": "red"}, ACTIONS).probability in map(
        pytest.approx, (0.05 / 3, 0.95 + 0.05 / 3)
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"probability": 0}, "above 0 and at most 1"),
        ({"probability": 1.5}, "above 0 and at most 1"),
        ({"probability": None}, "above 0 and at most 1"),
        ({"reward": float("nan")}, "`reward` must be a finite number"),
        ({"reward": "1"}, "`reward` must be a finite number"),
        ({"cost": 1}, "exactly one of `cost` and `reward`"),
        ({"action": "pink"}, "not one of `actions`"),
        ({"actions": []}, "at least one action"),
        ({"actions": "red"}, "at least one action"),
        ({"actions": None}, "`actions` is required"),
        ({"importance": -1}, "`importance` must be a finite, non-negative"),
    ],
)
def test_invalid_decision_is_rejected(changes, message):
    with pytest.raises(DataError, match=message):
        Policy(bits=4).learn(
            {}, **{"actions": ACTIONS, "action": "red", "probability": 0.5, "reward": 1, **changes}
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": 3}, "`policies=3` is not supported with `explore='epsilon'`"),
        ({"explore": None, "epsilon": 0.1}, "requires `explore`"),
        ({"explore": "cover", "estimator": "dm"}, "unbiased"),
        ({"estimator": "ips", "loss": "logistic"}, "bounded costs"),
        ({"cross_actions": True}, "actions have no features"),
        ({"task": "binary"}, "use Model"),
    ],
)
def test_incompatible_options_are_rejected(options, message):
    with pytest.raises(SettingsError, match=message):
        Policy(actions=ACTIONS, **options)


def test_untrained_policy_without_actions_raises_not_fitted_error():
    with pytest.raises(NotFittedError, match="pass `actions`"):
        Policy().choose({"likes": "red"})
