# cython: infer_types=True
"""A task's results for the examples of one batch."""

from enum import IntEnum
from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.online.tasks.results import (
    STATUS_HOLDOUT,
    STATUS_LABELED,
    STATUS_SKIPPED,
    STATUS_UNLABELED,
    ClassScore,
    ExampleResult,
)
from cython.cimports.libc.stdint import int32_t, uint32_t

from leveret.data.batch import RANGE_DTYPE

RESULT_DTYPE = np.dtype(
    [
        ("prediction", "f8"),
        *[(name, "f4") for name in ("score", "label", "loss", "log_loss", "importance", "importance_ratio")],
        *[(name, "u4") for name in ("feature_count", "status")],
        ("class_scores", RANGE_DTYPE),
    ],
    align=True,
)
CLASS_SCORE_DTYPE = np.dtype([("index", "i4"), ("score", "f4"), ("value", "f4")])


class ExampleStatus(IntEnum):
    """The values of the `status` field of a result."""

    UNLABELED = STATUS_UNLABELED
    LABELED = STATUS_LABELED
    HOLDOUT = STATUS_HOLDOUT
    SKIPPED = STATUS_SKIPPED


@cython.final
@cython.cclass
class BatchResult:
    """One result per example and, if `has_class_scores`, the score of every class."""

    if TYPE_CHECKING:
        example_count: int
        class_score_count: int
        has_class_scores: bool

    def __init__(self) -> None:
        self._results, self._class_scores = Buffer(), Buffer()

    def clear(self, count: uint32_t, has_class_scores: cython.bint) -> cython.int:
        self.results = cython.cast(
            cython.pointer[ExampleResult], self._results.reserve(count * cython.sizeof(ExampleResult))
        )
        self.example_count, self.class_score_count, self.has_class_scores = count, 0, has_class_scores
        return 0

    def add_class_score(
        self, result: cython.pointer[ExampleResult], index: int32_t, score: cython.float, value: cython.float
    ) -> cython.int:
        size = (self.class_score_count + 1) * cython.sizeof(ClassScore)
        self.class_scores = cython.cast(cython.pointer[ClassScore], self._class_scores.reserve(size))
        self.class_scores[self.class_score_count] = ClassScore(index, score, value)
        self.class_score_count += 1
        result.class_scores.end = self.class_score_count
        return 0

    def get_results(self) -> np.ndarray:
        """Return a view with `RESULT_DTYPE`."""
        return np.frombuffer(self._results.array, RESULT_DTYPE, self.example_count)

    def get_class_scores(self) -> np.ndarray:
        """Return a view with `CLASS_SCORE_DTYPE`, which the `class_scores` range of each result indexes."""
        return np.frombuffer(
            self._class_scores.array if self.class_score_count else b"",
            CLASS_SCORE_DTYPE,
            self.class_score_count,
        )
