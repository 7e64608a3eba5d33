# cython: infer_types=True
"""Integrated gradients, which replace weights in the explanation of a network or a factorization.

For a score f and a row x, feature i gets gᵢ = ∫₀¹ ∂f/∂xᵢ(t·x) dt, so that Σ gᵢ·xᵢ = f(x) − f(0) (Sundararajan,
Taly and Yan, "Axiomatic Attribution for Deep Networks", 2017). With one hidden layer or with factors the integral
has a closed form.
"""

from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.online.features.row import Row
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.leveret.vector_math import soft_threshold
from cython.cimports.libc.string import memset

from leveret.errors import SettingsError

if TYPE_CHECKING:
    from cython.cimports.leveret.online.explain.integrated_gradients import GradientSums

_MAX_SUMS = 2**26
_SUMS_DTYPE = np.dtype(
    [(name, "f8") for name in ("contributions", "squared_contributions", "value_products")]
)


@cython.final
@cython.cclass
class IntegratedGradients:
    """Accumulates `GradientSums` over rows. If `is_centered`, each score is taken minus the mean of all outputs."""

    if TYPE_CHECKING:
        is_centered: bool

    def __init__(self, scorer: Any, *, is_centered: bool) -> None:
        self.is_centered = is_centered
        self._add_nonlinear_gradients = scorer.add_integrated_gradients
        self._output_count = scorer.output_count
        self._uses_hidden_features = "factors" in scorer.optimizers
        if optimizer := scorer.optimizers.get("weights" if self._uses_hidden_features else "direct"):
            self._linear_optimizer, self._scratch = optimizer, Scratch(scorer.output_count)
        self._gradients, self._sums = Buffer(), Buffer()
        self._sums.reserve(0)

    def get_sums(self) -> np.ndarray:
        """Return a view of shape (features, outputs) with the fields of `GradientSums`."""
        sums = np.frombuffer(self._sums.array, _SUMS_DTYPE, self._feature_count * self._output_count)
        return sums.reshape(-1, self._output_count)

    def compute_row_gradients(self, scratch: Scratch, row: cython.pointer[Row]) -> cython.Py_ssize_t:
        """Compute the gradients of the row that was just scored.

        Return the index of the first feature that has one. The row's hidden features have negative indices.
        """
        hidden_count: cython.Py_ssize_t = row.hidden_count
        size: cython.Py_ssize_t = 4 * (hidden_count + row.feature_count) * self._output_count
        self._row_gradients = cython.cast(cython.p_float, memset(self._gradients.reserve(size), 0, size))
        self._row_gradients += hidden_count * self._output_count
        if self._linear_optimizer is not None:
            optimizer = self._linear_optimizer
            optimizer.weights.locate_rows(row, self._scratch, False)
            for index in range(row.feature_count):
                for output in range(self._output_count):
                    weight = soft_threshold(
                        self._scratch.weights[index][output], optimizer.thresholds[output]
                    )
                    self._row_gradients[index * self._output_count + output] = (
                        weight * optimizer.scales[output]
                    )
        self._add_nonlinear_gradients(scratch, self._gradients)
        for offset in range(hidden_count + row.feature_count if self.is_centered else 0):
            self._subtract_mean(self._row_gradients + (offset - hidden_count) * self._output_count)
        return -hidden_count if self._uses_hidden_features else 0

    def _subtract_mean(self, gradients: cython.p_float) -> cython.int:
        mean: cython.float = 0
        for output in range(self._output_count):
            mean += gradients[output]
        mean /= self._output_count
        for output in range(self._output_count):
            gradients[output] -= mean
        return 0

    def add_feature(
        self,
        index: cython.Py_ssize_t,
        feature_id: cython.Py_ssize_t,
        value: cython.double,
        square_increase: cython.double,
    ) -> cython.int:
        """Add the feature at `index` of the current row. Ids are assigned in order of first occurrence.

        A feature may occur several times in a row; `value` raises the square of its total by `square_increase`.
        """
        if feature_id == self._feature_count:
            self._feature_count += 1
            if self._feature_count * self._output_count > _MAX_SUMS:
                raise SettingsError(
                    f"the number of features times the number of classes exceeds the limit of {_MAX_SUMS:,}; "
                    "explain a sample of the data"
                )
            size: cython.Py_ssize_t = self._output_count * cython.sizeof(GradientSums)
            start = cython.cast(cython.p_char, self._sums.reserve(self._feature_count * size))
            memset(start + feature_id * size, 0, size)
        sums = cython.cast(cython.pointer[GradientSums], self._sums.data) + feature_id * self._output_count
        for output in range(self._output_count):
            gradient: cython.double = self._row_gradients[index * self._output_count + output]
            sums[output].contributions += gradient * value
            sums[output].squared_contributions += gradient * gradient * square_increase
            sums[output].value_products += gradient * square_increase
        return 0
