"""Count the labels needed to reach the passive learner's test error: Leveret, Vowpal Wabbit and random sampling.

python benchmarks/active.py DATA WORK [DATASET]

Errors and counts are means over shuffles of the training data, because one order is too noisy on a small dataset.
"""

import contextlib
import gzip
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from leveret import ActiveLearner, Model

SHUFFLE_COUNTS = {"rcv1-small": 20, "imdb": 3}
QUERY_FRACTIONS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
MELLOWNESS_GRID = (2e-4, 5e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1)
ERROR_TOLERANCE = 0.002


def compute_error_rate(scores, test_lines):
    return np.mean((np.array(scores) > 0) != [float(line.split()[0]) > 0 for line in test_lines])


def run_leveret(flags, train_lines, test_lines, query_fraction):
    """Return the number of labels used and the test error, as do the other `run_` functions."""
    model = Model.from_vw_args(flags)
    query_count = ActiveLearner(model, query_fraction).simulate(train_lines).query_count
    return query_count, compute_error_rate(model.predict(test_lines), test_lines)


def run_random_sampling(flags, train_lines, test_lines, query_fraction):
    return run_leveret(flags, train_lines[: round(query_fraction * len(train_lines))], test_lines, 1)


def run_vw(flags, train_lines, test_lines, mellowness):
    """VW cannot load the model of a simulation, so the test examples follow in the same run, without labels."""
    unlabeled_lines = (line[line.index("|") :] for line in test_lines)
    Path("stream.vw").write_text("\n".join([*train_lines, *unlabeled_lines, ""]))
    arguments = f"-d stream.vw -p scores {flags} --active --simulation --mellowness {mellowness}".split()
    log = subprocess.run(
        [sys.executable, "-m", "vowpalwabbit", *arguments], capture_output=True, text=True
    ).stderr
    scores = [float(line.split()[0]) for line in Path("scores").read_text().splitlines()]
    query_count = int(re.search(r"total queries = (\d+)", log)[1])
    return query_count, compute_error_rate(scores[-len(test_lines) :], test_lines)


def count_required_labels(run_method, grid, flags, shuffles, test_lines, target_error):
    """Return the mean number of labels at the first grid value that reaches `target_error`, or else at the last."""
    for value in grid:
        label_count, error = np.mean(
            [run_method(flags, lines, test_lines, value) for lines in shuffles], axis=0
        )
        if error <= target_error + ERROR_TOLERANCE:
            break
    return label_count


def main(data_directory, selected_names):
    print(
        "| Data | Loss | Passive error | Random | VW | Leveret | Saving over random |\n|---|---|" + "--:|" * 5
    )
    methods = (
        (run_random_sampling, QUERY_FRACTIONS),
        (run_vw, MELLOWNESS_GRID),
        (run_leveret, QUERY_FRACTIONS),
    )
    for name, shuffle_count in SHUFFLE_COUNTS.items():
        if selected_names and name not in selected_names:
            continue
        train_lines, test_lines = (
            gzip.decompress((data_directory / name / f"{split}.vw.gz").read_bytes()).decode().splitlines()
            for split in ("train", "test")
        )
        shuffles = [
            random.Random(seed).sample(train_lines, len(train_lines)) for seed in range(shuffle_count)
        ]
        for loss in ("squared", "logistic"):
            flags = f"--loss_function {loss}"
            passive_error = np.mean(
                [run_random_sampling(flags, lines, test_lines, 1)[1] for lines in shuffles]
            )
            random_count, vw_count, leveret_count = (
                count_required_labels(*method, flags, shuffles, test_lines, passive_error)
                for method in methods
            )
            print(
                f"| {name} | {loss} | {passive_error:.3f} | {random_count:,.0f} | {vw_count:,.0f} "
                f"| **{leveret_count:,.0f}** | {1 - leveret_count / random_count:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    data_directory, work_directory = (Path(argument).resolve() for argument in sys.argv[1:3])
    work_directory.mkdir(exist_ok=True)
    with contextlib.chdir(work_directory):
        main(data_directory, sys.argv[3:])
