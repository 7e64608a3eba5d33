"""Time to a relative objective error of 1e-6, for Leveret and the fastest peer on each problem.

    OMP_NUM_THREADS=1 python benchmarks/lasso.py DATA [--problems arcene tall] [--ratios 0.01 path]

Each solver gets the loosest tolerance, in powers of ten, that reaches the error; on a path, at all 100
values. The optimum is certified by a duality gap of 1e-9. The search for tolerances is slow, so `--trials`
caches it in a file. The times in the table are always measured again.
"""

import argparse
import heapq
import json
import math
import multiprocessing
import resource
import statistics
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lasso_problems import PROBLEM_NAMES, compute_objectives, encode_labels, load_problem
from lasso_solvers import SOLVERS

from leveret.lasso.path import PathSolver
from leveret.lasso.problem import build_problem
from leveret.lasso.settings import LassoSettings

TARGET_ERROR = 1e-6
RATIOS = ["0.1", "0.01", "0.001", "path"]
RETIMING_FACTOR = 1.5  # a peer within this factor of the fastest in the search is also timed again


class Timing(NamedTuple):
    seconds: float
    error: float
    tol: float


TIMED_OUT = Timing(math.inf, math.inf, 0)


class TrialCache:
    """Results of the tolerance search, optionally persisted in a JSON file."""

    def __init__(self, file):
        self._path = file
        self._results = json.loads(file.read_text()) if file and file.exists() else {}

    def get_or_compute(self, key, compute, *arguments):
        if key not in self._results:
            self._results[key] = compute(*arguments)
            if self._path:
                self._path.write_text(json.dumps(self._results))
        return self._results[key]


class Case:
    def __init__(self, name, X, y, loss, ratio, cache):
        self._key, self._problem, self._cache = f"{name} {loss} {ratio}", (X, y, loss), cache
        self._alphas, self._optima = map(
            np.array, cache.get_or_compute(self._key, solve_exactly, X, y, loss, ratio)
        )

    def search_tolerances(self, fits, timeout):
        """Return the tolerance of each solver that is among the fastest to reach `TARGET_ERROR`.

        The solver with the lowest time so far tries its next tolerance, until no other can be faster.
        """
        queue, found, tried = sorted((0, solver, SOLVERS[solver][1]) for solver in fits), {}, set()
        while queue and queue[0][0] <= timeout:
            _, solver, tol = heapq.heappop(queue)
            if (key := f"{self._key} {solver} {tol:.0e}") in tried or not 1e-17 < tol < 0.5:
                continue
            tried.add(key)
            timing = Timing(
                *self._cache.get_or_compute(key, self.measure_fit, fits[solver], tol, timeout, 0.04)
            )
            if timing.error <= TARGET_ERROR:
                seconds = min(
                    timing.seconds, found.get(solver, TIMED_OUT).seconds
                )  # one of them may be noise
                found[solver], timeout = (
                    timing._replace(seconds=seconds),
                    min(timeout, RETIMING_FACTOR * seconds),
                )
            is_too_loose = timing.error > TARGET_ERROR and timing != TIMED_OUT
            heapq.heappush(
                queue, (timing.seconds, solver, tol / 10) if is_too_loose else (0, solver, tol * 10)
            )
        return {solver: timing.tol for solver, timing in found.items() if timing.seconds <= timeout}

    def time_fastest(self, fits, timeout):
        """Return a new timing of the fastest solver, and its name."""
        timings = [
            (self.measure_fit(fits[name], tol, 2 * timeout), name)
            for name, tol in self.search_tolerances(fits, timeout).items()
        ]
        return min(timings, default=(Timing(timeout, math.nan, 0), "none"))

    def measure_fit(self, fit, tol, timeout, time_budget=0.5):
        """Return the best of up to 5 runs within `time_budget`, in a process that is killed soon after `timeout`."""
        receiver, sender = multiprocessing.Pipe(duplex=False)
        arguments = fit, tol, timeout, time_budget, sender
        child = multiprocessing.get_context("fork").Process(target=self._run_in_child, args=arguments)
        child.start()
        sender.close()
        try:
            return receiver.recv()
        except EOFError:
            return TIMED_OUT
        finally:
            child.join()

    def _run_in_child(self, fit, tol, timeout, time_budget, sender):
        resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(timeout) + 2,) * 2)
        times = []
        while len(times) < 5 and sum(times) < time_budget:
            start_time = time.perf_counter()
            result = fit(self._alphas, tol)
            times.append(time.perf_counter() - start_time)
            if isinstance(result, tuple):
                result, times = result[0], [result[1]] * 5
        objectives = compute_objectives(*self._problem, self._alphas, result)
        sender.send(Timing(min(times), max(objectives / self._optima - 1), tol))


def solve_exactly(X, y, loss, ratio):
    """Return the alphas, and the optimal objective at each."""
    path = PathSolver(build_problem(X, y, LassoSettings(loss=loss, fit_intercept=False, tol=1e-9, threads=1)))
    alphas = (
        path.create_alpha_grid(100, 0.01) if ratio == "path" else path.create_alpha_grid(1, 1) * float(ratio)
    )
    solutions = [path.solve(alpha) for alpha in alphas]
    assert all(solution.converged for solution in solutions)
    return alphas.tolist(), [solution.objective for solution in solutions]


def select_peers(ratio, fits):
    return {name: fit for name, fit in fits.items() if fit and (name != "glmnet" or ratio == "path")}


def format_cells(leveret_timing, peer_timing, peer):
    prefix = f"{leveret_timing.seconds * 1000:,.1f} | {abs(leveret_timing.error):.0e} | {peer}"
    peer_ms, speedup = peer_timing.seconds * 1000, peer_timing.seconds / leveret_timing.seconds
    if not peer_timing.tol:
        return f"{prefix} | over {peer_ms:,.0f} | | over {speedup:.1f}"
    return f"{prefix} | {peer_ms:,.1f} | {abs(peer_timing.error):.0e} | {speedup:.1f}"


def main(arguments):
    print("| Problem | Loss | λ/λmax | Leveret, ms | Error | Fastest peer | ms | Error | Speed-up |")
    print("|---|---|---|--:|--:|---|--:|--:|--:|")
    cache, speedups = TrialCache(arguments.trials), {}
    for name in arguments.problems:
        X, targets = load_problem(name, arguments.data)
        for loss in arguments.losses:
            y = encode_labels(targets, loss)
            fits = {solver: SOLVERS[solver][0](X, y, loss) for solver in arguments.peers}
            fit = SOLVERS["leveret"][0](X, y, loss)
            for ratio in arguments.ratios:
                case = Case(name, X, y, loss, ratio, cache)
                peer_timing, peer = case.time_fastest(select_peers(ratio, fits), arguments.timeout)
                leveret_timing, _ = case.time_fastest({"leveret": fit}, arguments.timeout)
                speedup = peer_timing.seconds / leveret_timing.seconds
                speedups.setdefault("Paths" if ratio == "path" else "Single fits", []).append(speedup)
                print(
                    f"| {name} | {loss} | {ratio} | {format_cells(leveret_timing, peer_timing, peer)} |",
                    flush=True,
                )
    for kind, values in speedups.items():
        print(
            f"{kind}: {statistics.geometric_mean(values):.1f}× in geometric mean, minimum {min(values):.2f}×"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--problems", nargs="+", default=PROBLEM_NAMES)
    parser.add_argument("--losses", nargs="+", default=["squared", "logistic"])
    parser.add_argument("--ratios", nargs="+", default=RATIOS)
    parser.add_argument("--peers", nargs="*", default=list(SOLVERS)[1:])
    parser.add_argument(
        "--limit", dest="timeout", type=float, default=2.5, help="timeout of one fit, in seconds"
    )
    parser.add_argument("--trials", type=Path, help="cache the tolerance search in this JSON file")
    warnings.simplefilter("ignore")
    main(parser.parse_args())
