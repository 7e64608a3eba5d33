"""Shotgun: parallel coordinate descent (Bradley, Kyrola, Bickson and Guestrin 2011).

Up to P* = d/ρ coordinates may be updated at once, where ρ is the spectral radius of BᵀB for d unit-norm columns.
Each round splits at most P* coordinates into a few partitions. A partition updates its own copy of the margins,
and the changes are summed in order. Partitions depend only on the data, so any thread count gives the same result.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from leveret.lasso.column_matrix import inner_product
from leveret.lasso.coordinate_descent import CoordinateDescent
from leveret.lasso.working_set_matrix import WorkingSetMatrix

MAX_PARTITIONS = 8
# The sparse entries that a partition must read per round to amortize waking a thread.
MIN_COST_PER_PARTITION = 1 << 19
_POWER_ITERATIONS = 5


class UpdateSchedule(NamedTuple):
    partition_count: int = 1  # per round
    round_count: int = 1  # per sweep


SEQUENTIAL = UpdateSchedule()


def estimate_parallel_bound(
    matrix: WorkingSetMatrix, stop_below: float = 0, iteration_count: int = _POWER_ITERATIONS
) -> float:
    """Estimate P* by power iteration. The estimate never increases, so it is returned once below `stop_below`."""
    scales = matrix.diagonal**-0.5
    vector = np.random.default_rng(0).uniform(0, 1, matrix.column_count)
    vector /= inner_product(vector, vector) ** 0.5
    for _ in range(iteration_count):
        vector = matrix.multiply_gram(vector * scales) * scales
        spectral_radius: float = max(inner_product(vector, vector) ** 0.5, 1.0)
        vector /= spectral_radius
        if matrix.column_count / spectral_radius < stop_below:
            break
    return max(matrix.column_count / spectral_radius, 1.0)


def create_schedule(matrix: WorkingSetMatrix) -> UpdateSchedule:
    """Use as many partitions as P* and the minimum cost per partition allow."""
    min_columns = matrix.column_count * max(MIN_COST_PER_PARTITION, matrix.row_count) / matrix.read_cost
    if 2 * min_columns > matrix.column_count:
        return SEQUENTIAL
    bound = estimate_parallel_bound(matrix, stop_below=2 * min_columns)
    partition_count = int(min(MAX_PARTITIONS, bound, bound / min_columns))
    if partition_count < 2:
        return SEQUENTIAL
    return UpdateSchedule(partition_count // 2 * 2, int(np.ceil(matrix.column_count / bound)))


class ShotgunExecutor:
    """Runs sweeps on the calling thread and a persistent pool, since a round is too short to start threads for."""

    def __init__(self, thread_count: int) -> None:
        self._thread_count = thread_count
        self._pool: ThreadPoolExecutor | None = None

    def run_sweep(self, descent: CoordinateDescent, schedule: UpdateSchedule) -> float:
        """Update every coordinate once. Return the squared norm of the step."""
        column_count, margin_delta = len(descent.point), descent.margin_delta
        partition_count, round_count = schedule
        if partition_count == 1:
            return descent.update_coordinates(0, column_count, margin_delta)

        def update_partitions(partitions: np.ndarray) -> list[tuple[float, np.ndarray]]:
            copies = [margin_delta.copy() for _ in partitions]
            return [
                (descent.update_coordinates(first, last, copy), copy - margin_delta)
                for (first, last), copy in zip(partitions, copies, strict=True)
            ]

        self._pool = self._pool or ThreadPoolExecutor(MAX_PARTITIONS - 1)
        boundaries = np.linspace(0, column_count, round_count * partition_count + 1, dtype=int)
        ranges = np.column_stack([boundaries[:-1], boundaries[1:]]).reshape(round_count, partition_count, 2)
        ranges_by_thread = np.array_split(ranges, min(self._thread_count, partition_count), axis=1)
        total_squared_norm = 0.0
        for local_ranges, *pool_ranges in zip(*ranges_by_thread, strict=True):
            futures = [self._pool.submit(update_partitions, partitions) for partitions in pool_ranges]
            # No partition may see another's change, so all finish before the first change is applied.
            results = [update_partitions(local_ranges), *(future.result() for future in futures)]
            for squared_norm, change in itertools.chain(*results):
                total_squared_norm += squared_norm
                margin_delta += change
        return total_squared_norm
