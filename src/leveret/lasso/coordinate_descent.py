# cython: infer_types=True
"""Accelerated coordinate descent on the quadratic model of a working set:

    minimize  gᵀ(x - x₀) + ½‖B(x - x₀)‖² + Σ l1ⱼ|xⱼ| + ½ Σ l2ⱼxⱼ²

Each sweep visits the coordinates in a new random order, starting from a point extrapolated with momentum as in
FISTA (Beck and Teboulle 2009). A sweep that increases the objective is reverted. Dense columns are expensive to
read, so if B has any, a zero coordinate far from its threshold is skipped until the others have moved enough.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.leveret.lasso.working_set_matrix import WorkingSetMatrix
from cython.cimports.libc.math import fabs, sqrt
from cython.cimports.libc.stdint import uint64_t

Index = cython.typedef(cython.Py_ssize_t)
# A step of norm 1 changes a unit column's gradient by at most 1, and rarely by more than this.
_TYPICAL_GRADIENT_CHANGE = cython.declare(cython.double, 0.1)
_LCG_MULTIPLIER = cython.declare(uint64_t, 6364136223846793005)  # of Knuth's linear congruential generator


@cython.final
@cython.cclass
class CoordinateDescent:
    """A sweep is `begin_sweep`, `update_coordinates`, then `finish_sweep`. `margin_delta` is B(x - x₀)."""

    point: np.ndarray = cython.declare(object, visibility="readonly")
    margin_delta: np.ndarray = cython.declare(object, visibility="readonly")
    _matrix: WorkingSetMatrix
    _positive: cython.bint
    _gradient: cython.const[cython.double][::1]
    _origin: cython.const[cython.double][::1]
    _l1: cython.const[cython.double][::1]
    _l2: cython.const[cython.double][::1]
    _diagonal: cython.const[cython.double][::1]
    _x: cython.double[::1]
    _previous_x: cython.double[::1]
    _margin_delta: cython.float[::1]
    _previous_delta: cython.float[::1]
    _order: Index[::1]
    _skip_until: cython.double[::1]  # the `_total_distance` at which a coordinate is visited again
    _total_distance: cython.double
    _random_state: uint64_t
    _objective: cython.double

    def __init__(self, matrix: WorkingSetMatrix, model: Any) -> None:
        self._matrix = matrix
        self._gradient, self._origin, self._l1, self._l2, self._positive = model
        self._diagonal = matrix.diagonal
        self._x = self.point = model.origin.copy()
        self._previous_x = model.origin.copy()
        self._margin_delta = self.margin_delta = matrix.create_row_vector()
        self._previous_delta = matrix.create_row_vector()
        self._order = np.arange(matrix.column_count)
        self._skip_until = np.zeros(matrix.column_count)

    def begin_sweep(self, momentum: cython.double, previous_step_norm: cython.double) -> None:
        self._total_distance += previous_step_norm
        momentum32: cython.float = momentum
        x, previous_x = cython.address(self._x[0]), cython.address(self._previous_x[0])
        margin_delta, previous_delta = (
            cython.address(self._margin_delta[0]),
            cython.address(self._previous_delta[0]),
        )
        for i in range(self._x.shape[0]):
            x[i], previous_x[i] = x[i] + momentum * (x[i] - previous_x[i]), x[i]
        for i in range(self._margin_delta.shape[0]):
            margin_delta[i], previous_delta[i] = (
                margin_delta[i] + momentum32 * (margin_delta[i] - previous_delta[i]),
                margin_delta[i],
            )
        for i in range(1, self._order.shape[0]):
            self._random_state = self._random_state * _LCG_MULTIPLIER + 1
            other = (self._random_state >> 32) * cython.cast(uint64_t, i + 1) >> 32
            self._order[i], self._order[other] = self._order[other], self._order[i]

    def update_coordinates(self, first: Index, last: Index, margin_delta: cython.float[::1]) -> float:
        """Minimize along the coordinates `_order[first:last]`. Return the squared norm of the step."""
        matrix = self._matrix
        squared_norm = step = 0.0
        pending: Index = 0  # the coordinate whose step is not yet in `margin_delta`
        with cython.nogil:
            for position in range(first, last):
                if position + 2 < last:
                    prefetched = matrix.columns + self._order[position + 2]
                    prefetch(prefetched.values)
                    prefetch(prefetched.rows)
                j = self._order[position]
                if matrix.dense_count and self._skip_until[j] > self._total_distance:
                    continue
                gradient = self._gradient[j] + matrix.add_then_dot(
                    pending, step, j, cython.address(margin_delta[0])
                )
                correlation = self._diagonal[j] * self._x[j] - gradient
                curvature = self._diagonal[j] + self._l2[j]
                minimizer = max(correlation - self._l1[j], 0.0)
                if not self._positive:
                    minimizer += min(correlation + self._l1[j], 0.0)
                minimizer /= curvature
                pending, step = j, minimizer - self._x[j]
                self._x[j] = minimizer
                squared_norm += curvature * step * step
                if (
                    matrix.dense_count
                    and minimizer == step == self._previous_x[j] == 0
                    and self._total_distance
                ):
                    slack = self._l1[j] - (correlation if self._positive else fabs(correlation))
                    self._skip_until[j] = self._total_distance + slack / (
                        _TYPICAL_GRADIENT_CHANGE * sqrt(self._diagonal[j])
                    )
            if step:
                matrix.add_column(pending, step, cython.address(margin_delta[0]))
        return squared_norm

    def finish_sweep(self) -> bool:
        """Return whether the sweep decreased the objective, and revert it otherwise."""
        row_count = self._matrix.row_count
        margin_delta = cython.address(self._margin_delta[0])
        sum_squares = -cython.cast(cython.double, margin_delta[row_count]) * margin_delta[row_count]
        for i in range(row_count):
            sum_squares += cython.cast(cython.double, margin_delta[i]) * margin_delta[i]
        objective = sum_squares / 2
        for j in range(self._x.shape[0]):
            x, origin = self._x[j], self._origin[j]
            objective += (x - origin) * (self._gradient[j] + self._l2[j] * (x + origin) / 2)
            objective += self._l1[j] * (fabs(x) - fabs(origin))
        if objective < self._objective:
            self._objective = objective
            return True
        self._x[:] = self._previous_x
        self._margin_delta[:] = self._previous_delta
        return False
