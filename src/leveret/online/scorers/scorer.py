# cython: infer_types=True
"""The base class of scorers."""

import math
from typing import TYPE_CHECKING, NamedTuple

import cython
import numpy as np
from cython.cimports.leveret.online.features.row import Row
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.leveret.vector_math import clip32
from cython.cimports.libc.float import FLT_MAX
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import uint32_t

from leveret.errors import DivergedError

if TYPE_CHECKING:
    from leveret.online.losses import Loss
    from leveret.online.optimizers.optimizer import Optimizer


class PredictionRange(NamedTuple):
    """The range that scores are clipped to. A bound with `extend_*` set grows to include each target."""

    lower: float = -math.inf
    upper: float = math.inf
    extend_lower: bool = False
    extend_upper: bool = False


@cython.cclass
class Scorer:
    """Maps a row to `output_count` scores.

    A task loads a row, computes the scores of one output or of ALL_OUTPUTS, sets `scratch.targets` and
    `scratch.importances`, and updates the outputs that it scored. A model file stores `arrays`, and the arrays and
    tables of `optimizers`, by key.
    """

    if TYPE_CHECKING:
        output_count: int
        loss: Loss
        optimizers: dict[str, Optimizer]
        arrays: dict[str, np.ndarray]

    def __init__(self, output_count: int, loss: Loss, prediction_range: PredictionRange) -> None:
        self.output_count, self.loss = output_count, loss
        self.extend_lower, self.extend_upper = prediction_range.extend_lower, prediction_range.extend_upper
        self.optimizers = {}
        self.arrays = {"limits": np.array([prediction_range.lower, prediction_range.upper], np.float32)}
        view: cython.float[::1] = self.arrays["limits"]
        self.prediction_range = cython.address(view[0])

    def create_scratch(self) -> Scratch:
        return Scratch(self.output_count)

    def update_prediction_range(self, target: cython.float) -> cython.void:
        """Extend the prediction range to include `target`, if the range follows the targets."""
        if self.extend_lower and target < self.prediction_range[0]:
            self.prediction_range[0] = target
        if self.extend_upper and target > self.prediction_range[1]:
            self.prediction_range[1] = target

    def clip_scores(self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t) -> cython.int:
        """Set `scratch.predictions` from `scratch.scores`. Raises `DivergedError` if a score is not finite."""
        lower = self.prediction_range[0]
        upper = self.prediction_range[1]
        are_finite: cython.int = True
        for lane in range(first, end):
            are_finite &= fabsf(scratch.scores[lane]) <= cython.cast(cython.float, FLT_MAX)
            scratch.predictions[lane] = clip32(scratch.scores[lane], lower, upper)
        if not are_finite:
            with cython.gil:
                raise DivergedError(
                    "a score is not finite; lower `learning_rate`, or scale down large values"
                )
        return 0

    def prefetch_weights(
        self, scratch: Scratch, hashes: cython.pointer[uint32_t], count: cython.Py_ssize_t
    ) -> cython.int:
        """Hint that the row after the next one to be loaded has these hashes."""
        return 0

    def load_row(self, scratch: Scratch, row: cython.pointer[Row], update_weights: cython.bint) -> cython.int:
        """Locate the weights of `row`, which must stay valid until its last update.

        `update` may be called only if `update_weights` is set.
        """
        return 0

    def compute_scores(self, scratch: Scratch, output: cython.Py_ssize_t) -> cython.int:
        """Set `scratch.scores` and `scratch.predictions`."""
        return 0

    def update(self, scratch: Scratch, output: cython.Py_ssize_t) -> cython.int:
        """Move the predictions toward `scratch.targets`. An output with importance 0 is unchanged."""
        return 0

    def add_example_weight(self, importance: cython.float) -> cython.void:
        """Add a training example's importance to each optimizer's weighted example count."""
