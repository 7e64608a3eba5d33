"""Ablation of momentum, the diagonal preconditioner and parallel updates, and the size of a disjoint round.

OMP_NUM_THREADS=1 python benchmarks/lasso_ablation.py DATA
"""

import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
from lasso_problems import load_problem

from leveret.lasso import shotgun, subproblem
from leveret.lasso.coordinate_descent import CoordinateDescent
from leveret.lasso.functions import alpha_max
from leveret.lasso.path import PathSolver
from leveret.lasso.problem import build_problem
from leveret.lasso.settings import LassoSettings


class DescentWithoutMomentum:
    def __init__(self, matrix, model):
        self._descent = CoordinateDescent(matrix, model)

    def begin_sweep(self, momentum, previous_step_norm):
        self._descent.begin_sweep(0, previous_step_norm)

    def __getattr__(self, name):
        return getattr(self._descent, name)


def create_unpreconditioned_descent(matrix, model):
    """Use one step size for all features, in their own units."""
    matrix.diagonal[:] = (matrix.diagonal * matrix.scales**2).max() / matrix.scales**2
    return CoordinateDescent(matrix, model)


def measure_solve(X, y, alpha, descent=CoordinateDescent, create_schedule=shotgun.create_schedule):
    """Return the support, and a table cell with the time and the sweep count."""
    sweep = mock.patch.object(
        shotgun.ShotgunExecutor, "run_sweep", autospec=True, side_effect=shotgun.ShotgunExecutor.run_sweep
    )
    with (
        mock.patch.object(subproblem, "CoordinateDescent", descent),
        mock.patch.object(shotgun, "create_schedule", create_schedule),
    ):
        problem = build_problem(X, y, LassoSettings(fit_intercept=False, threads=1))
        with sweep as sweep_mock:
            PathSolver(problem).solve(alpha)
        start_time = time.perf_counter()
        solution = PathSolver(problem).solve(alpha)
    return solution.features, f"{time.perf_counter() - start_time:.2f} s, {sweep_mock.call_count:,} sweeps"


def count_disjoint_entries(X):
    """Count the entries in a greedy set of columns that share no row: one round without interference."""
    is_used = np.zeros(X.shape[0], bool)
    for rows in np.split(X.indices, X.indptr[1:-1]):
        is_used[rows] |= not is_used[rows].any()
    return is_used.sum()


def main(data_directory):
    print("| Problem | Default | No momentum | No preconditioner | No parallel updates | Disjoint round |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, ratio in [("20news", 0.001), ("mug05", 0.001), ("sensing", 0.01)]:
        X, y = load_problem(name, data_directory)
        alpha = ratio * alpha_max(X, y, fit_intercept=False)
        features, default_cell = measure_solve(X, y, alpha)
        cells = [
            measure_solve(X, y, alpha, variant)[1]
            for variant in (DescentWithoutMomentum, create_unpreconditioned_descent)
        ]
        cells.append(measure_solve(X, y, alpha, create_schedule=lambda matrix: shotgun.SEQUENTIAL)[1])
        entries = f"{count_disjoint_entries(X[:, features]):,} entries"
        print("|", " | ".join([f"{name}, {ratio}", default_cell, *cells, entries]), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
