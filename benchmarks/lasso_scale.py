"""Memory, a second thread and Shotgun's bound P* on the large generated problems. Needs Linux.

OMP_NUM_THREADS=1 python benchmarks/lasso_scale.py text [--ratios 0.01]
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
from lasso_problems import encode_labels, load_problem

from leveret.lasso import shotgun
from leveret.lasso.design_matrix import DesignMatrix
from leveret.lasso.functions import alpha_max
from leveret.lasso.path import PathSolver
from leveret.lasso.problem import build_problem
from leveret.lasso.settings import LassoSettings
from leveret.lasso.working_set_matrix import WorkingSetMatrix
from leveret.parallel.executor import ThreadExecutor


def measure_solve(X, y, alpha, **options):
    """Return the solution, the elapsed seconds and the peak resident bytes of the process."""
    Path("/proc/self/clear_refs").write_text("5")
    start_time = time.perf_counter()
    solution = PathSolver(build_problem(X, y, LassoSettings(**options))).solve(alpha)
    seconds = time.perf_counter() - start_time
    return (
        solution,
        seconds,
        1024 * int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]),
    )


def estimate_parallel_bound(X, features):
    columns = DesignMatrix(X, ThreadExecutor(1), center=False).columns
    matrix = WorkingSetMatrix(columns, features, np.ones(X.shape[0]), False)
    matrix.fill_columns(0, matrix.column_count)
    return shotgun.estimate_parallel_bound(matrix, iteration_count=15)


def main(arguments):
    X, targets = load_problem(arguments.problem, None)
    matrix_bytes = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    print(f"{X.shape[0]:,} × {X.shape[1]:,}, {X.nnz:,} entries, {matrix_bytes / 1e9:.2f} GB")
    print(
        "| Loss | λ/λmax | Features | Their P* | 1 thread, s | 2 threads, s | Speed-up | Peak memory / matrix |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for loss in arguments.losses:
        y, options = encode_labels(targets, loss), {"loss": loss, "fit_intercept": False}
        max_alpha = alpha_max(X, y, **options)
        for ratio in arguments.ratios:
            runs = [measure_solve(X, y, ratio * max_alpha, threads=threads, **options) for threads in (1, 2)]
            (solution, parallel_solution), (serial, parallel), peaks = zip(*runs, strict=True)
            assert solution.converged and np.array_equal(solution.values, parallel_solution.values)
            support_cells = (
                f"{len(solution.features):,} | {estimate_parallel_bound(X, solution.features):,.0f}"
            )
            time_cells = f"{serial:.2f} | {parallel:.2f} | {serial / parallel:.2f}"
            print(
                f"| {loss} | {ratio} | {support_cells} | {time_cells} | {max(peaks) / matrix_bytes:.2f} |",
                flush=True,
            )
    print(f"P* of the whole matrix: {estimate_parallel_bound(X, np.flatnonzero(np.diff(X.indptr))):,.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problem", choices=["text", "sensing"])
    parser.add_argument("--losses", nargs="+", default=["squared", "logistic"])
    parser.add_argument("--ratios", nargs="+", type=float, default=[0.1, 0.01])
    main(parser.parse_args())
