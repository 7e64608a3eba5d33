# cython: infer_types=True
"""The working memory for scoring and updating one row. The caller owns it, so prediction is thread-safe."""

import cython
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.leveret.online.features.row import PREFETCH_PADDING
from cython.cimports.libc.string import memset

_PER_LANE_ARRAYS = cython.declare(cython.int, 10)


def get_lane_count(output_count: int) -> int:
    """Pad the outputs to whole SIMD vectors. Padding lanes have importance 0, so they are never updated."""
    return 1 if output_count == 1 else 4 if output_count <= 4 else (output_count + 7) // 8 * 8


@cython.cclass
class Scratch:
    def __init__(self, output_count: int) -> None:
        self.lane_count = get_lane_count(output_count)
        self._per_lane = Buffer()
        self._weights = Buffer()
        self.unseen_rows = Buffer()
        self.per_feature = Buffer()
        self._next_rows = Buffer()
        self.reserve_next_rows(0)
        self.prefetch_remaining()
        self.is_prefetched = False
        size = 4 * _PER_LANE_ARRAYS * self.lane_count
        self.scores = cython.cast(cython.p_float, memset(self._per_lane.reserve(size), 0, size))
        self.predictions = self.scores + self.lane_count
        self.targets = self.predictions + self.lane_count
        self.importances = self.targets + self.lane_count
        self.gradients = self.importances + self.lane_count
        self.rates = self.gradients + self.lane_count
        self.prediction_per_update = self.rates + self.lane_count
        self.steps = self.prediction_per_update + self.lane_count
        self.squares = self.steps + self.lane_count
        self.norms = self.squares + self.lane_count

    def reserve_features(self, count: cython.Py_ssize_t) -> cython.pp_float:
        self.feature_count = count
        self.per_feature.reserve(8 * count)
        self.weights = cython.cast(
            cython.pp_float, self._weights.reserve(count * cython.sizeof(cython.p_float))
        )
        return self.weights

    def reserve_next_rows(self, count: cython.Py_ssize_t) -> cython.pp_float:
        size: cython.Py_ssize_t = (count + PREFETCH_PADDING) * cython.sizeof(cython.p_float)
        self.next_rows = cython.cast(cython.pp_float, self._next_rows.reserve(size))
        self.next_row_count, self.prefetched_count, self.is_prefetched = count, 0, True
        return self.next_rows

    def prefetch_remaining(self) -> cython.void:
        for feature in range(self.prefetched_count, self.next_row_count):
            prefetch(self.next_rows[feature])
        self.next_row_count, self.prefetched_count = 0, PREFETCH_PADDING
