"""The contract of every online model. To cover a new task, scorer, loss, optimizer or feature, add a table entry.

The cases cover every pair of table entries that is a valid combination.
"""

import functools
import itertools
import pickle
import random
import tracemalloc
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import leveret
from leveret import Model, Settings, SettingsError
from leveret.online.resolution import apply_task_defaults
from leveret.online.scorers.factory import OPTIMIZERS as OPTIMIZER_CLASSES
from leveret.online.settings import LossName, TaskName
from leveret.online.training.averaging import STATE_LAYOUTS
from leveret.options import get_options

CLASSES = ("1", "2", "3")

# Each function formats an example whose features reveal `hidden_class`, which is 0, 1 or 2.


def format_costs(hidden_class, features):
    return " ".join(f"{name}:{int(name != CLASSES[hidden_class])}" for name in CLASSES) + f" {features}"


def format_candidates(hidden_class, features):
    lines = [f"{name}:{int(name != CLASSES[hidden_class])} {features.replace('=', name)}" for name in CLASSES]
    return "\n".join(["shared |user known", *lines, ""])


def format_sequence(hidden_class, features):
    return f"{CLASSES[hidden_class]} {features}\n{CLASSES[hidden_class - 1]} |word next\n"


def draw_logged_action(hidden_class, features):
    """Return the index of a uniformly random action, and its cost and probability."""
    action = random.Random(features).randrange(3)
    return action, f"{-1 if action == hidden_class else 1}:0.3333"


def format_bandit(hidden_class, features):
    action, outcome = draw_logged_action(hidden_class, features)
    return f"{CLASSES[action]}:{outcome} {features}"


def format_candidate_bandit(hidden_class, features):
    action, outcome = draw_logged_action(hidden_class, features)
    lines = [features.replace("=", name) for name in CLASSES]
    lines[action] = f"0:{outcome} {lines[action]}"
    return "\n".join(["shared |user known", *lines, ""])


def create_formatter(*labels):
    return lambda hidden_class, features: f"{labels[hidden_class]} {features}"


MULTICLASS = {"task": "multiclass", "classes": CLASSES}
BANDIT = {"task": "bandit", "classes": CLASSES}
SEQUENCE = {"task": "sequence", "classes": CLASSES}
TASKS = {
    "regression": ({"task": "regression", "label_scale": 1.0}, create_formatter(1, 2, 3)),
    "binary": ({"task": "binary", "classes": ("-1", "1")}, create_formatter(-1, 1, 1)),
    "softmax": ({**MULTICLASS, "reduction": "softmax"}, create_formatter(*CLASSES)),
    "one-against-all": ({**MULTICLASS, "reduction": "one-against-all"}, create_formatter(*CLASSES)),
    "tournament": ({**MULTICLASS, "reduction": "tournament", "errors": 1}, create_formatter(*CLASSES)),
    "all-pairs": ({"task": "costs", "reduction": "all-pairs", "classes": CLASSES}, format_costs),
    "paired-candidates": ({"task": "candidates", "reduction": "all-pairs"}, format_candidates),
    "multilabel": ({"task": "multilabel", "classes": CLASSES}, create_formatter("1", "2,3", "1,3")),
    "costs": ({"task": "costs", "classes": CLASSES}, format_costs),
    "candidates": ({"task": "candidates"}, format_candidates),
    "classified-candidates": ({"task": "candidates", "reduction": "classifier"}, format_candidates),
    "bandit": ({**BANDIT, "explore": "epsilon"}, format_bandit),
    "covering-bandit": ({**BANDIT, "explore": "cover", "estimator": "dr"}, format_bandit),
    "hashed-bandit": ({**BANDIT, "dialect": "vw"}, format_bandit),
    "candidate-bandit": ({"task": "candidate-bandit", "explore": "squarecb"}, format_candidate_bandit),
    "bagged-candidate-bandit": ({"task": "candidate-bandit", "explore": "bag"}, format_candidate_bandit),
    "sequence": ({**SEQUENCE, "neighbor": "-1:word", "mix_rate": 0.01}, format_sequence),
    "searched-sequence": ({**SEQUENCE, "reduction": "regression", "roll_out": "model"}, format_sequence),
}
SCORERS = {
    "linear": {},
    "packed": {"bits": 28},
    "random-start": {"random_weights": True},
    "network": {"hidden": 10},
    "network-per-output": {"hidden": 5, "network_per_output": True, "activation": "tanh", "direct": True},
    "dropout": {"hidden": 17, "dropout": 0.3},
    "factors": {"rank": 3},
    "low-rank-pair": {"factorize": "word,number:5"},
    "shared-bits": {"classes_share_bits": True, "penalize_intercept": True, "clip_to_labels": True},
}
LOSSES = {
    "squared": {"loss": "squared"},
    "logistic": {"loss": "logistic"},
    "hinge": {"loss": "hinge"},
    "quantile": {"loss": "quantile", "quantile": 0.4},
    "expectile": {"loss": "expectile", "quantile": 0.4},
    "poisson": {"loss": "poisson"},
}
OPTIMIZERS = {
    "default": {},
    "adaptive": {"normalized": False, "invariant": False, "learning_rate": 0.1},
    "normalized": {"adaptive": False, "power_t": 0.3},
    "sgd": {"adaptive": False, "normalized": False, "invariant": False, "learning_rate": 0.05},
    "ftrl": {"rule": "ftrl"},
    "coin": {"rule": "coin"},
    "penalized": {"l1": 1e-5, "l2": 1e-4},
}
FEATURES = {
    "plain": {},
    "crosses": {"cross": ("word,number", "*,*")},
    "n-grams": {"ngram": "2:word", "skips": "1:word"},
    "shapes": {"affix": "-2word", "spelling": "word"},
    "merged": {"merge": "rest=number,noise", "cross": "rest,rest", "feature_limit": "3:rest"},
    "filters": {"ignore": "noise", "intercept": False, "hash": "all", "hash_seed": 7},
}
TABLES = ({name: settings for name, (settings, _) in TASKS.items()}, SCORERS, LOSSES, OPTIMIZERS, FEATURES)


def create_settings(case):
    merged = {"bits": 14}
    for table, name in zip(TABLES, case, strict=True):
        merged.update(table[name])
    return Settings(**merged)


def is_valid_case(case):
    try:
        apply_task_defaults(create_settings(case))
    except SettingsError:
        return False
    return True


def generate_pairwise_cases():
    """Select greedily from a random order: first cases that cover many new pairs, then any that covers one."""
    all_cases = list(itertools.product(*TABLES))
    random.Random(0).shuffle(all_cases)
    covered, invalid, cases = set(), set(), []
    for min_new_pairs in (8, 5, 3, 1):
        for case in all_cases:
            new_pairs = set(itertools.combinations(enumerate(case), 2)) - covered
            if len(new_pairs) < min_new_pairs or case in invalid:
                continue
            if is_valid_case(case):
                covered |= new_pairs
                cases.append(case)
            else:
                invalid.add(case)
    return cases


CASES = generate_pairwise_cases()
parametrize_cases = pytest.mark.parametrize("case", CASES, ids="/".join)


def generate_examples(case, count, seed=0):
    rng = random.Random(seed)
    return format_examples(case, (rng.randrange(3) for _ in range(count)), rng)


def format_examples(case, hidden_classes, rng):
    for hidden_class in hidden_classes:
        words = f"Sign={hidden_class} " + " ".join(f"w{rng.randrange(20)}" for _ in range(3))
        features = f"|word {words} |number x:{rng.uniform(-1, 1):.2f} |noise n{rng.randrange(5)}"
        yield TASKS[case[0]][1](hidden_class, features)


def train_model(case, count=150, **changes):
    model = Model(create_settings(case), **changes)
    model.learn(list(generate_examples(case, count)))
    return model


def predict_test_examples(model, case):
    return model.predict(list(generate_examples(case, 30, seed=1)))


def get_state_bytes(model):
    return {name: array.tobytes() for name, array in model.learner.get_state()}


def test_tables_cover_every_task_loss_and_optimizer():
    assert {options["task"] for options, _ in TASKS.values()} == set(get_args(TaskName))
    assert set(LOSSES) == set(get_args(LossName))
    (rule,) = (option for option in get_options(Settings) if option.name == "rule")
    covered = {options.get("rule", rule.default) for options in OPTIMIZERS.values()}
    assert covered == set(rule.choices) == set(OPTIMIZER_CLASSES) == set(STATE_LAYOUTS)


def test_every_table_entry_is_in_a_case():
    assert [set(names) for names in zip(*CASES, strict=True)] == [set(table) for table in TABLES]


def get_expected_decision(task, hidden_class):
    """The correct prediction for an example of this hidden class, in the form of `get_decision`."""
    if task == "regression":
        return hidden_class + 1
    if task == "binary":
        return hidden_class > 0
    if task == "multilabel":
        return ([1], [2, 3], [1, 3])[hidden_class]
    if task == "sequence":
        return [hidden_class + 1, (hidden_class - 1) % 3 + 1]
    return hidden_class if task == "candidate-bandit" else hidden_class + 1


def get_decision(settings, prediction):
    if settings.task == "regression":
        return round(prediction)
    if settings.task == "binary":
        return prediction > (0.5 if settings.prediction == "probabilities" else 0)
    return max(prediction, key=prediction.get) if isinstance(prediction, dict) else prediction


def compute_relative_error(model, case):
    """Return the error rate on a fixed test set, divided by that of the best constant prediction."""
    hidden_classes = [0, 1, 2] * 100
    predictions = model.predict(list(format_examples(case, hidden_classes, random.Random(1))))
    settings = model.settings
    expected = [get_expected_decision(settings.task, hidden_class) for hidden_class in hidden_classes]
    decisions = [get_decision(settings, prediction) for prediction in predictions]
    error_count = sum(decision != correct for decision, correct in zip(decisions, expected, strict=True))
    return error_count / (len(expected) - max(map(expected.count, expected)))


@functools.cache
def get_training_examples(task):
    # A bandit observes the cost of one action in three.
    return list(generate_examples((task,), 18_000 if "bandit" in task else 6000))


@parametrize_cases
def test_trained_model_halves_the_error_of_any_constant(case):
    model = Model(create_settings(case))
    model.learn(get_training_examples(case[0]))
    assert compute_relative_error(model, case) <= 0.5


@pytest.mark.parametrize("task", TASKS)
def test_model_that_does_not_learn_fails_the_error_bound(task):
    model = Model(**TASKS[task][0], learning_rate=0.0)
    model.learn(get_training_examples(task))
    assert compute_relative_error(model, (task,)) > 0.5


@parametrize_cases
def test_saved_or_pickled_model_predicts_the_same(case, tmp_path):
    model = train_model(case)
    model.save(tmp_path / "whole")
    model.save(tmp_path / "small", resumable=False)
    copies = [leveret.load(tmp_path / "whole"), leveret.load(tmp_path / "small")]
    for copy in [*copies, pickle.loads(pickle.dumps(model))]:
        assert copy.settings == model.settings
        np.testing.assert_equal(predict_test_examples(copy, case), predict_test_examples(model, case))


@parametrize_cases
def test_resumed_training_matches_uninterrupted_training(case, tmp_path):
    data = list(generate_examples(case, 150))
    first_part = Model(create_settings(case))
    first_part.learn(data[:70])
    first_part.save(tmp_path / "model")
    resumed = leveret.load(tmp_path / "model")
    resumed.learn(data[70:])
    assert get_state_bytes(resumed) == get_state_bytes(train_model(case))


@parametrize_cases
def test_single_examples_match_file_training(case, write_file):
    data = list(generate_examples(case, 150))
    one_by_one, from_file = Model(create_settings(case)), Model(create_settings(case))
    for example in data:
        one_by_one.learn(example)
    from_file.learn(Path(write_file("data.vw", "\n".join(data))), threads=2)
    assert get_state_bytes(one_by_one) == get_state_bytes(from_file)


@parametrize_cases
def test_prediction_leaves_state_unchanged(case):
    model = train_model(case)
    before = get_state_bytes(model)
    assert predict_test_examples(model, case)
    assert get_state_bytes(model) == before


@parametrize_cases
def test_seed_determines_the_state(case):
    first, again, other = (get_state_bytes(train_model(case, seed=seed)) for seed in (1, 1, 2))
    assert first == again
    settings = create_settings(case)
    if settings.random_weights or settings.hidden or any(name.startswith("factors.rows") for name in first):
        assert first != other


@parametrize_cases
def test_memory_is_bounded(case):
    data = list(generate_examples(case, 300))
    model = train_model(case, 300)

    def measure_memory_after(passes):
        for _ in range(passes):
            model.learn(data)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = measure_memory_after(2), measure_memory_after(12)
    finally:
        tracemalloc.stop()
    assert late - early < 100_000


@parametrize_cases
def test_inference_only_model_predicts_the_same(case, tmp_path):
    model = train_model(case)
    model.save(tmp_path / "model")
    inference_only = leveret.load(tmp_path / "model", only_predicts=True)
    np.testing.assert_equal(predict_test_examples(inference_only, case), predict_test_examples(model, case))


def test_inference_only_model_rejects_updates(tmp_path):
    Model.from_vw_args("").save(tmp_path / "model")
    with pytest.raises(SettingsError, match="only to predict"):
        leveret.load(tmp_path / "model", only_predicts=True).learn("1 | a")
