"""Trains well-known configurations of reductions, networks and factorization, and prints their test results.

python benchmarks/recipes.py DATA [PATTERN]
"""

import itertools
import math
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

import leveret

MNIST_TEST_ROW_COUNT = 10_000
PARITY_PASS_COUNT = 2000
MNIST_FLAGS = "--oaa 10 -l 0.5 --loss_function logistic --hash all -b 22 --adaptive --invariant"
MOVIELENS_FLAGS = "-q ui --rank 10 --l2 0.001 -l 0.015 --decay_learning_rate 0.97 --power_t 0"
# name: (training file, test file, metric)
DATASETS = {
    "MNIST": ("mnist/train.vw.gz", "mnist/test.vw.gz", "errors"),
    "kin8nm": ("kin8nm/train.vw.gz", "kin8nm/test.vw.gz", "rmse"),
    "Amazon": ("amazon-access/train.vw.gz", "amazon-access/test.vw.gz", "auc"),
    "MovieLens": ("ml100k/ua.base.vw.gz", "ml100k/ua.test.vw.gz", "rmse"),
}


class Recipe(NamedTuple):
    dataset: str
    options: str | dict  # Vowpal Wabbit's flags, or Leveret's own settings
    passes: int | None = None
    holdout_period: int = 0


RECIPES = [
    Recipe("MNIST", MNIST_FLAGS, 10),
    Recipe("MNIST", f"{MNIST_FLAGS} --ngram 2 --skips 1", 10),
    Recipe("MNIST", f"{MNIST_FLAGS} -q pp", 10),
    Recipe("MNIST", f"{MNIST_FLAGS} --random_weights --random_seed 14 --nn 40", 10),
    Recipe("MNIST", {"hidden": 256}),
    Recipe("kin8nm", "--nn 30", 100),
    Recipe("kin8nm", "--nn 30 -q mm", 100),
    Recipe("kin8nm", {"hidden": 30}),
    Recipe("kin8nm", {"hidden": 100}),
    Recipe("Amazon", "--loss_function logistic -b 25 -q ee --l2 0.0000005", 20, 10),
    Recipe("MovieLens", MOVIELENS_FLAGS, 20),
    Recipe("MovieLens", "-q ui --rank 10", 1),
    Recipe("MovieLens", {"rank": 10}),
]


def run_recipe(recipe, data_directory):
    train_file, test_file, metric = DATASETS[recipe.dataset]
    start_time = time.perf_counter()
    if isinstance(recipe.options, str):
        model = leveret.Model.from_vw_args(recipe.options)
        report = model.learn(
            data_directory / train_file,
            passes=recipe.passes,
            holdout=0,
            holdout_period=recipe.holdout_period,
            keeps_last_pass=True,
        )
    else:
        model = leveret.Model(**recipe.options)
        report = model.learn(data_directory / train_file, passes=None)
    seconds = time.perf_counter() - start_time
    metrics = model.evaluate(data_directory / test_file)
    result = (1 - metrics["accuracy"]) * MNIST_TEST_ROW_COUNT if metric == "errors" else metrics[metric]
    print(
        f"| {recipe.dataset} | `{recipe.options}` | {len(report.passes)} | {metric} {result:.4g} | {seconds:.1f} s |"
    )


def run_parity(bit_count, flags, seed_count=100):
    """Count the seeds for which the model predicts the parity of every row to within 0.01."""
    rows = list(itertools.product((-1, 1), repeat=bit_count))
    rows = [row[::-1] for row in rows[1:] + rows[:1]]
    labels = [math.prod(row) * (-1) ** bit_count for row in rows]
    lines = [
        f"{label} |f " + " ".join(f"{number}:{bit}" for number, bit in enumerate(row, 1))
        for label, row in zip(labels, rows, strict=True)
    ]
    solved_count = 0
    for seed in range(seed_count):
        model = leveret.Model.from_vw_args(f"{flags} --random_seed {seed}")
        model.learn(lines * PARITY_PASS_COUNT)
        solved_count += all(
            abs(prediction - label) < 0.01
            for prediction, label in zip(model.predict(lines), labels, strict=True)
        )
    print(
        f"| {bit_count}-parity | `{flags}` | {PARITY_PASS_COUNT} | exact on {solved_count} of {seed_count} seeds | |"
    )


def main(data_directory, pattern=""):
    for recipe in RECIPES:
        if re.search(pattern, f"{recipe.dataset} {recipe.options}"):
            run_recipe(recipe, Path(data_directory))
    if re.search(pattern, "parity"):
        run_parity(3, "--nn 2 -l 10 --invariant")
        run_parity(4, "--nn 2 -l 10 --invariant -q ff")


if __name__ == "__main__":
    main(*sys.argv[1:])
