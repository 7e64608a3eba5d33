"""The latest correction pairs, steps s and gradient changes y, which approximate the inverse Hessian.

The two-loop recursion runs on their inner products (Chen, Wang and Zhou, "Large-scale L-BFGS using MapReduce",
2014), so a direction costs two scans of the history, both on all cores.
"""

import numpy as np

from leveret.online.training.lbfgs.vector_kernels import add_linear_combination, compute_row_products
from leveret.parallel.executor import ThreadExecutor

_COLUMNS_PER_TASK = 2**16


class CorrectionHistory:
    def __init__(self, dimension: int, max_pairs: int, threads: ThreadExecutor) -> None:
        self._rows = np.zeros((2 * max_pairs, dimension), np.float32)  # a ring buffer of pairs (s, y)
        self._y_products = np.zeros(
            (2 * max_pairs, max_pairs)
        )  # of each row with each y that is at least as new
        self._max_pairs = max_pairs
        self._column_ranges = [
            range(start, start + _COLUMNS_PER_TASK) for start in range(0, dimension, _COLUMNS_PER_TASK)
        ]
        self._threads = threads if len(self._column_ranges) > 1 else ThreadExecutor(1)
        self.pair_count = 0  # added so far

    def add_pair(self, step: np.ndarray, gradient_change: np.ndarray) -> None:
        index = self.pair_count % self._max_pairs
        self._rows[2 * index], self._rows[2 * index + 1] = step, gradient_change
        self.pair_count += 1

    def compute_direction(self, gradient: np.ndarray) -> np.ndarray:
        """Return minus the inverse Hessian times `gradient`. It must be called after each `add_pair`."""
        if not self.pair_count:
            return -gradient
        count = min(self.pair_count, self._max_pairs)
        newest_first = [(self.pair_count - 1 - age) % self._max_pairs for age in range(count)]
        rows, newest = self._rows[: 2 * count], newest_first[0]
        parts = self._threads.map(
            compute_row_products, self._column_ranges, rows, rows[2 * newest + 1], gradient
        )
        y_products, gradient_products = np.sum(list(parts), 0).T
        self._y_products[: 2 * count, newest] = y_products
        self._y_products[2 * newest + 1, :count] = y_products[1::2]
        sy, yy = self._y_products[0 : 2 * count : 2, :count], self._y_products[1 : 2 * count : 2, :count]
        sg, yg = gradient_products[0::2], gradient_products[1::2]
        gamma = sy[newest, newest] / yy[newest, newest]
        alphas, s_coefficients = np.zeros(count), np.zeros(count)
        for pair in newest_first:
            alphas[pair] = (sg[pair] - sy[pair] @ alphas) / sy[pair, pair]
        yr = gamma * (yg - yy @ alphas)  # each y times the vector that the second loop starts from
        for pair in reversed(newest_first):
            s_coefficients[pair] = alphas[pair] - (yr[pair] + s_coefficients @ sy[:, pair]) / sy[pair, pair]
        direction: np.ndarray = gradient * np.float32(-gamma)
        coefficients = np.column_stack([-s_coefficients, gamma * alphas]).astype(np.float32).ravel()
        list(self._threads.map(add_linear_combination, self._column_ranges, direction, rows, coefficients))
        return direction

    def get_state(self) -> dict[str, np.ndarray]:
        return {
            "pairs": self._rows[: 2 * self.pair_count],
            "products": self._y_products,
            "count": np.array(self.pair_count),
        }

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self.pair_count = int(state["count"])
        self._rows[: 2 * self.pair_count], self._y_products[:] = state["pairs"], state["products"]
