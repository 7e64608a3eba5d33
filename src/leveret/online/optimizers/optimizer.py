# cython: infer_types=True
"""The base class of optimizers."""

from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.leveret.online.losses import Loss
from cython.cimports.leveret.online.weights.scratch import Scratch

if TYPE_CHECKING:
    from leveret.online.weights.table import WeightTable


@cython.cclass
class Optimizer:
    """Owns a weight table, whose rows hold the per-weight state, and `arrays`, which holds all other state.

    A model file stores `arrays` by key; one saved only for inference keeps those in `inference_array_names`.

    If `is_penalized`, L1 and L2 penalties are applied lazily: the effective weight is the stored weight,
    soft-thresholded by its lane's threshold and multiplied by its lane's scale.
    """

    if TYPE_CHECKING:
        weights: WeightTable
        arrays: dict[str, np.ndarray]
        inference_array_names: tuple[str, ...]
        is_penalized: bool

    def __init__(self, weights: WeightTable) -> None:
        self.weights = weights
        self.arrays = weights.get_state_arrays()
        self.thresholds = self.allocate_lane_state("thresholds", 0)
        self.scales = self.allocate_lane_state("scales", 1)
        self.inference_array_names = tuple(self.arrays)
        self.weighted_example_count = self.allocate_double_state("clock", 0, 1)
        self.rate_factor = self.allocate_double_state("rate_factor", 1, 1)

    def allocate_lane_state(self, name: str, value: cython.float) -> cython.p_float:
        """Add one float per lane to `arrays`, and return their address."""
        self.arrays[name] = np.full(self.weights.lane_count, value, np.float32)
        view: cython.float[::1] = self.arrays[name]
        return cython.address(view[0])

    def allocate_double_state(
        self, name: str, value: cython.double, count: cython.Py_ssize_t
    ) -> cython.p_double:
        """Add `count` doubles to `arrays`, and return their address."""
        self.arrays[name] = np.full(count, value, np.float64)
        view: cython.double[::1] = self.arrays[name]
        return cython.address(view[0])

    def prepare_update(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        """Adjust the weights to the loaded row, before it is scored for an update."""
        return 0

    def update(
        self, scratch: Scratch, loss: Loss, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        """Update one lane or all for the loaded row. `scratch.gradients` is set, and is 0 in lanes to skip."""
        return 0

    def flush_penalties(self) -> None:
        """Apply the pending penalties, so that the stored weights are the effective ones."""
        if self.arrays["thresholds"].any() or (self.arrays["scales"] != 1).any():
            self.weights.shrink_weights(self.thresholds, self.scales)
            self.arrays["thresholds"][:] = 0
            self.arrays["scales"][:] = 1
