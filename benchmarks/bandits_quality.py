"""Measure regret against Vowpal Wabbit, the coverage of off-policy intervals, and estimates on Open Bandit logs.

python benchmarks/bandits_quality.py DATA regret|coverage|open-bandit [--only PATTERN] [--runs N]
"""

import argparse
import gzip
import itertools
import random
import re
import statistics
from functools import partial
from pathlib import Path

import numpy as np

from leveret import Model, Policy
from leveret.online.tasks.bandits.off_policy import ESTIMATES

ROW_COUNT = 10_000
# The directory and the number of actions of each dataset.
DATASETS = {
    "MNIST": ("mnist", 10),
    "20 Newsgroups": ("20news", 20),
    "IMDB": ("imdb", 2),
    "CLINC": ("clinc150", 15),
}
EXPLORER_FLAGS = {
    "epsilon": "--epsilon 0.05",
    "first": "--first 1000",
    "softmax": "--softmax --lambda 10",
    "squarecb": "--squarecb",
    "bag": "--bag 4",
    "cover": "--cover 4",
}


def load_rows(data_directory, title):
    """Return (class from 1, features) for a dataset's first rows. CLINC's 150 classes are merged into 15."""
    directory, action_count = DATASETS[title]
    with gzip.open(data_directory / directory / "train.vw.gz", "rt") as lines:
        rows = [line.rstrip("\n").partition("|") for line in itertools.islice(lines, ROW_COUNT)]
    return [(max(int(label.split()[0]), 0) % action_count + 1, f"|{features}") for label, _, features in rows]


def measure_regret(learner, rows, error_cost, seed):
    """Return the mean probability of a wrong action. That is the regret, since the correct one costs 1 less."""
    rng, total_regret = random.Random(seed), 0.0
    for label, features in rng.sample(rows, len(rows)):
        prediction = learner.predict(features)
        probabilities = dict(
            enumerate(prediction, 1) if isinstance(prediction, list) else sorted(prediction.items())
        )
        (action,) = rng.choices(list(probabilities), list(probabilities.values()))
        learner.learn(f"{action}:{error_cost - (action == label)}:{min(probabilities[action], 1)} {features}")
        total_regret += 1 - probabilities[label]
    return total_regret / len(rows)


def measure_mean_regret(create_learner, rows, error_cost, run_count):
    return statistics.mean(
        measure_regret(create_learner(), rows, error_cost, seed) for seed in range(run_count)
    )


def compare_regret(data_directory, pattern, run_count):
    import vowpalwabbit

    print("| Dataset | Explorer | VW | `leveret vw` | `Policy` |\n|---|---|--:|--:|--:|")
    for title, (_, action_count) in DATASETS.items():
        explorers = [name for name in EXPLORER_FLAGS if re.search(pattern, f"{title} {name}")]
        rows = load_rows(data_directory, title) if explorers else []
        for explorer in explorers:
            flags = f"--cb_explore {action_count} -b 22 --quiet {EXPLORER_FLAGS[explorer]}"
            vw_regret, error_cost = min(
                (measure_mean_regret(partial(vowpalwabbit.Workspace, flags), rows, cost, run_count), cost)
                for cost in (0, 1)
            )
            drop_in_regret = measure_mean_regret(
                partial(Model.from_vw_args, flags), rows, error_cost, run_count
            )
            create_policy = partial(Policy, actions=range(1, action_count + 1), explore=explorer)
            policy_regret = measure_mean_regret(create_policy, rows, error_cost, run_count)
            print(
                f"| {title} | {explorer} | {vw_regret:.3f} | {drop_in_regret:.3f} | {policy_regret:.3f} |",
                flush=True,
            )


def sample_log(rows, probabilities, rng, click_rate=1.0):
    """Sample an action per row. The correct one costs -1 with probability `click_rate`; all other costs are 0."""
    actions = (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(rows), 1))).sum(axis=1)
    clicks = rng.random(len(rows)) < click_rate
    return [
        f"{action + 1}:{-int(action + 1 == label and click)}:{distribution[action]:.7g} {features}"
        for (label, features), action, distribution, click in zip(
            rows, actions, probabilities, clicks, strict=True
        )
    ]


def measure_coverage(data_directory, pattern, run_count):
    print(
        "| Dataset | Log | Decisions | Click rate | ips | snips | dr | Mean width of dr |\n|---|---|"
        + "--:|" * 6
    )
    for title, (_, action_count) in DATASETS.items():
        if not re.search(pattern, title):
            continue
        rows, rng = load_rows(data_directory, title), np.random.default_rng(0)
        uniform = np.full((ROW_COUNT // 2, action_count), 1 / action_count)
        train_rows, test_rows = rows[: ROW_COUNT // 2], rows[ROW_COUNT // 2 :]
        target_policy, weak_policy = (
            Policy(actions=range(1, action_count + 1), epsilon=epsilon) for epsilon in (0, 0.05)
        )
        target_policy.learn(sample_log(train_rows, uniform, rng))
        weak_policy.learn(sample_log(train_rows[:200], uniform[:200], rng))
        contexts = [features for _, features in test_rows]
        predictions = zip(target_policy.predict(contexts), test_rows, strict=True)
        accuracy = np.mean([prediction[label] for prediction, (label, _) in predictions])
        logging_policies = {
            "uniform": uniform,
            "weak policy": np.array(
                [list(prediction.values()) for prediction in weak_policy.predict(contexts)]
            ),
        }
        for log_name, probabilities in logging_policies.items():
            for log_size, click_rate in ((300, 1.0), (3000, 1.0), (3000, 0.05)):
                true_cost = -accuracy * click_rate
                covered_counts, widths = np.zeros(len(ESTIMATES)), []
                for _ in range(run_count):
                    indices = rng.integers(len(test_rows), size=log_size)
                    log = sample_log(
                        [test_rows[index] for index in indices], probabilities[indices], rng, click_rate
                    )
                    metrics = target_policy.evaluate(log)
                    covered_counts += [
                        metrics[f"{name}_low"] <= true_cost <= metrics[f"{name}_high"] for name in ESTIMATES
                    ]
                    widths.append(metrics["dr_high"] - metrics["dr_low"])
                cells = " | ".join(f"{count / run_count:.1%}" for count in covered_counts)
                print(
                    f"| {title} | {log_name} | {log_size:,} | {click_rate:g} | {cells} | {np.nanmean(widths):.3f} |",
                    flush=True,
                )


def evaluate_open_bandit(data_directory, *_):
    """Print clicks per thousand. The uniform policy's true rate is approximately the mean of its own log."""
    paths = {name: data_directory / "open-bandit" / f"{name}.vw.gz" for name in ("random", "bts")}
    print("| Policy | Log | Logged rate | ips | snips | dr | Effective size |\n|---|---|" + "--:|" * 5)
    for epsilon, train_log, test_log in (
        (1, "random", "bts"),
        (0.05, "random", "bts"),
        (0.05, "bts", "random"),
    ):
        policy = Policy(actions=range(1, 81), epsilon=epsilon)
        policy.learn(paths[train_log])
        metrics = policy.evaluate(paths[test_log])
        rates = {name: 0 - 1000 * cost for name, cost in metrics.items()}
        cells = " | ".join(
            f"{rates[name]:.1f} ({rates[f'{name}_high']:.1f} to {rates[f'{name}_low']:.1f})"
            for name in ESTIMATES
        )
        title = "uniform" if epsilon == 1 else f"trained on `{train_log}`"
        effective_size = metrics["effective_sample_size"]
        print(f"| {title} | `{test_log}` | {rates['logged_cost']:.1f} | {cells} | {effective_size:.0f} |")


if __name__ == "__main__":
    jobs = {
        "regret": (compare_regret, 3),
        "coverage": (measure_coverage, 200),
        "open-bandit": (evaluate_open_bandit, 1),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--only", default="")
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    run_job, default_run_count = jobs[arguments.job]
    run_job(arguments.data, arguments.only, arguments.runs or default_run_count)
