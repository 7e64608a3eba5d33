# cython: infer_types=True
"""Active-set method for the quadratic model of coordinate_descent.py: exact, whatever the conditioning.

With the signs of the nonzero coordinates fixed, the minimum solves a linear system. Each step moves toward that
solution. If a coordinate reaches zero first, it leaves the active set; otherwise the coordinate with the largest
KKT violation enters (Osborne, Presnell and Turlach 2000). The system's Cholesky factor R is updated, not recomputed.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import copysign, fabs, sqrt
from cython.cimports.libc.string import memmove

Index = cython.typedef(cython.Py_ssize_t)
# Damps the step, not the solution. With linearly dependent columns it turns a singular system into a long
# step, which ends where one of their coordinates reaches zero.
_DAMPING = cython.declare(cython.double, 1e-12)
_MAX_WORK_PER_CALL = cython.declare(Index, 100_000_000)


@cython.final
@cython.cclass
class ActiveSetSolver:
    """Minimizes `model` from the point `start`. `gram` is BᵀB, and is overwritten."""

    point: np.ndarray = cython.declare(object, visibility="readonly")
    _positive: cython.bint
    _hessian: cython.double[:, ::1]
    _factor: cython.double[:, ::1]
    _l1: cython.const[cython.double][::1]
    _x: cython.double[::1]
    _gradient: cython.double[::1]  # of the smooth terms, at x
    _sign: cython.double[::1]  # 0 outside the active set
    _step: cython.double[::1]
    _active: Index[::1]
    _active_count: Index
    _next_to_factor: Index  # the first coordinate of `start` that is not yet in the factor
    _remaining_steps: Index

    def __init__(self, gram: np.ndarray, model: Any, start: np.ndarray) -> None:
        column_count: Index = len(start)
        self._hessian = gram
        self._l1, self._positive = model.l1, model.positive
        self._x = self.point = start.copy()
        gradient = model.gradient + model.l2 * start
        self._gradient = (
            gradient if start is model.origin else gradient + (gram * (start - model.origin)).sum(1)
        )
        self._factor = np.empty((column_count, column_count))
        self._sign, self._step, self._active = (
            np.zeros(column_count),
            np.empty(column_count),
            np.empty(column_count, np.intp),
        )
        self._remaining_steps = 20 * column_count + 100
        l2: cython.const[cython.double][::1] = model.l2
        for j in range(column_count):
            self._hessian[j, j] += l2[j] + _DAMPING * max(self._hessian[j, j], 0.01)

    def run_steps(self) -> bool:
        """Run a bounded amount of work, so that Ctrl-C is handled. Return whether the solve is finished."""
        column_count = self._x.shape[0]
        work: Index = 0
        with cython.nogil:
            while self._remaining_steps and work < _MAX_WORK_PER_CALL:
                work += column_count * self._active_count
                if self._next_to_factor < column_count:
                    if self._x[self._next_to_factor] != 0:
                        self._add_coordinate(self._next_to_factor, self._x[self._next_to_factor])
                    self._next_to_factor += 1
                    continue
                self._remaining_steps -= 1
                if self._take_newton_step() and not self._activate_worst_violator():
                    self._remaining_steps = 0
        return not self._remaining_steps

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _take_newton_step(self) -> cython.bint:
        """Step toward the minimum over the active set. Return whether the step was not truncated."""
        step, gradient = cython.address(self._step[0]), cython.address(self._gradient[0])
        for i in range(self._active_count):
            j = self._active[i]
            step[i] = -gradient[j] - self._l1[j] * self._sign[j]
        self._solve_forward(step)
        self._solve_backward(step)
        step_size = 1.0
        leaving: Index = -1
        for i in range(self._active_count):
            j = self._active[i]
            is_nonsmooth: cython.bint = self._l1[j] > 0 or self._positive
            if is_nonsmooth and -step_size * step[i] * self._sign[j] > fabs(self._x[j]):
                step_size, leaving = fabs(self._x[j] / step[i]), i
        for i in range(self._active_count):
            change, row = step_size * step[i], cython.address(self._hessian[self._active[i], 0])
            self._x[self._active[i]] += change
            for j in range(self._x.shape[0]):
                gradient[j] += change * row[j]
        if leaving >= 0:
            self._remove_coordinate(leaving)
        return leaving < 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _activate_worst_violator(self) -> cython.bint:
        """Activate the coordinate with the largest KKT violation. Return False if it is within rounding error."""
        max_violation, rounding_error = 0.0, 0.0
        entering: Index = -1
        for j in range(self._x.shape[0]):
            if self._sign[j]:
                rounding_error = max(rounding_error, fabs(self._gradient[j] + self._l1[j] * self._sign[j]))
                continue
            violation = (-self._gradient[j] if self._positive else fabs(self._gradient[j])) - self._l1[j]
            if violation > max_violation and violation > 1e-14 * self._l1[j]:
                max_violation, entering = violation, j
        if max_violation <= 2 * rounding_error:
            return False
        self._add_coordinate(entering, -self._gradient[entering])
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_coordinate(self, j: Index, direction: cython.double) -> cython.void:
        column = cython.address(self._step[0])
        for i in range(self._active_count):
            column[i] = self._hessian[j, self._active[i]]
        self._solve_forward(column)
        pivot = self._hessian[j, j]
        for i in range(self._active_count):
            self._factor[i, self._active_count] = column[i]
            pivot -= column[i] * column[i]
        self._factor[self._active_count, self._active_count] = sqrt(
            max(fabs(pivot), _DAMPING * self._hessian[j, j])
        )
        self._active[self._active_count], self._sign[j] = j, copysign(1, direction)
        self._active_count += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _remove_coordinate(self, position: Index) -> cython.void:
        self._x[self._active[position]] = self._sign[self._active[position]] = 0
        self._active_count -= 1
        byte_count = (self._active_count - position) * cython.sizeof(cython.double)
        for i in range(self._active_count + 1):
            row = cython.address(self._factor[i, 0])
            memmove(row + position, row + position + 1, byte_count)
        # Removing a column leaves a subdiagonal entry in each later one; Givens rotations eliminate them.
        for i in range(position, self._active_count):
            self._active[i] = self._active[i + 1]
            upper, lower = cython.address(self._factor[i, 0]), cython.address(self._factor[i + 1, 0])
            norm = sqrt(upper[i] * upper[i] + lower[i] * lower[i])
            cos, sin = upper[i] / norm, lower[i] / norm
            for k in range(i, self._active_count):
                upper[k], lower[k] = cos * upper[k] + sin * lower[k], cos * lower[k] - sin * upper[k]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _solve_forward(self, vector: cython.p_double) -> cython.void:
        for i in range(self._active_count):
            row = cython.address(self._factor[i, 0])
            solved = vector[i] / row[i]
            vector[i] = solved
            for k in range(i + 1, self._active_count):
                vector[k] -= solved * row[k]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _solve_backward(self, vector: cython.p_double) -> cython.void:
        i: Index
        for i in range(self._active_count - 1, -1, -1):
            row = cython.address(self._factor[i, 0])
            partial_sum = 0.0
            for k in range(i + 1, self._active_count):
                partial_sum += row[k] * vector[k]
            vector[i] = (vector[i] - partial_sum) / row[i]
