# cython: infer_types=True
"""Column-wise access to a dense or sparse matrix, in place and in its own precision.

A dense matrix is the special case in which every column is full. For a model with an intercept, the mean of a
full column (its *shift*) is subtracted on access. That causes no fill-in. A column with implicit zeros needs no
shift, because its mean cannot exceed its standard deviation by enough to lose many digits.
"""

from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython.cimports.libc.math import fabs, sqrt
from cython.cimports.libc.stdint import int64_t, uint32_t

if TYPE_CHECKING:
    from cython.cimports.leveret.lasso.column_matrix import Real

Index = cython.typedef(cython.Py_ssize_t)
Vector = cython.typedef(cython.pointer[cython.const[cython.double]])


@cython.final
@cython.cclass
class ColumnMatrix:
    """A CSC view. The caller validates `starts`, and calls `compute_norms` before any other method."""

    if TYPE_CHECKING:  # declared in the .pxd file
        row_count: int
        column_count: int
        lengths: np.ndarray
        norms: np.ndarray
        shifts: np.ndarray

    def __init__(self, row_count: int, values: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> None:
        self.row_count, self.column_count = row_count, len(starts) - 1
        self.arrays = values, rows
        self.starts = starts
        self.lengths = np.diff(starts)
        self.norms = np.zeros(self.column_count)
        self.shifts = np.zeros(self.column_count)
        self.values32 = cython.cast(
            cython.p_float, _get_address(values) if values.dtype == np.float32 else cython.NULL
        )
        self.values64 = cython.cast(cython.p_double, _get_address(values))
        self.rows = cython.cast(cython.pointer[uint32_t], _get_address(rows))
        self.start_ptr = cython.cast(cython.pointer[int64_t], _get_address(starts))
        self.shift_ptr = cython.cast(cython.p_double, _get_address(self.shifts))

    def compute_norms(self, first: Index, last: Index, center: cython.bint) -> bool:
        """Set `norms` and `shifts`. Return False if a column has out-of-range, unsorted or duplicate rows."""
        norms: cython.double[::1] = self.norms
        scratch: cython.double[::1] = np.empty(self.row_count)
        is_sparse: cython.bint = len(self.arrays[1])
        is_valid: cython.bint = True
        with cython.nogil:
            for column in range(first, last):
                length = self.start_ptr[column + 1] - self.start_ptr[column]
                if is_sparse and not self.has_valid_rows(column):
                    is_valid = False
                    break
                values = self.get_values(column, cython.address(scratch[0]))
                total = sum_squares = 0.0
                if center and length == self.row_count:
                    # Summing offsets from the first value makes the mean of a constant column exact.
                    for i in range(length):
                        total += values[i] - values[0]
                    self.shift_ptr[column] = values[0] + total / length
                    values = self.get_values(column, cython.address(scratch[0]))
                for i in range(length):
                    sum_squares += values[i] * values[i]
                norms[column] = sqrt(sum_squares)
        return is_valid

    def compute_variances(self, weights: cython.const[cython.double][::1]) -> np.ndarray:
        """Return the variance of each column, for row weights that sum to 1."""
        result = np.empty(self.column_count)
        variances: cython.double[::1] = result
        scratch: cython.double[::1] = np.empty(self.row_count)
        with cython.nogil:
            for column in range(self.column_count):
                length = self.start_ptr[column + 1] - self.start_ptr[column]
                is_full: cython.bint = length == self.row_count
                values = self.get_values(column, cython.address(scratch[0]))
                mean = self.dot_column(column, cython.address(weights[0]))
                stored_weight = sum_squares = 0.0
                for i in range(length):
                    weight = weights[i if is_full else self.rows[self.start_ptr[column] + i]]
                    stored_weight += weight
                    sum_squares += weight * (values[i] - mean) * (values[i] - mean)
                variances[column] = sum_squares + (0 if is_full else max(1 - stored_weight, 0) * mean * mean)
        return result

    def multiply_transposed(
        self, features: cython.const[Index][::1], vector: cython.const[cython.double][::1]
    ) -> np.ndarray:
        """Return `X[:, features].T @ vector`."""
        result = np.empty(features.shape[0])
        products: cython.double[::1] = result
        with cython.nogil:
            for i in range(features.shape[0]):
                products[i] = self.dot_column(features[i], cython.address(vector[0]))
        return result

    def multiply_columns(
        self, features: cython.const[Index][::1], coefficients: cython.const[cython.double][::1]
    ) -> np.ndarray:
        """Return `X[:, features] @ coefficients`."""
        result = np.zeros(self.row_count)
        total: cython.double[::1] = result
        scratch: cython.double[::1] = np.empty(self.row_count)
        with cython.nogil:
            for index in range(features.shape[0]):
                column, coefficient = features[index], coefficients[index]
                if coefficient == 0:
                    continue
                length = self.start_ptr[column + 1] - self.start_ptr[column]
                values = self.get_values(column, cython.address(scratch[0]))
                if length == self.row_count:
                    for i in range(length):
                        total[i] += coefficient * values[i]
                else:
                    rows = self.rows + self.start_ptr[column]
                    for i in range(length):
                        total[rows[i]] += coefficient * values[i]
        return result

    def screen_columns(
        self,
        first: Index,
        last: Index,
        vector: cython.const[cython.double][::1],
        bounds: cython.double[::1],
        inverse_factors: cython.const[cython.double][::1],
        distance: cython.double,
        threshold: cython.double,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns j with |xⱼᵀ vector| inverse_factors[j] > `threshold`, and their products xⱼᵀ vector.

        `bounds` holds upper bounds on that quantity from the previous call, and `distance` is how far `vector`
        has moved since. By Cauchy-Schwarz, most columns then need not be read. A column with an infinite
        bound is always returned.
        """
        result_columns, products = np.empty(last - first, np.intp), np.empty(last - first)
        columns: Index[::1] = result_columns
        product: cython.double[::1] = products
        norms: cython.const[cython.double][::1] = self.norms
        candidate_count: Index = 0
        result_count: Index = 0
        with cython.nogil:
            for column in range(first, last):
                bounds[column] += distance * norms[column] * inverse_factors[column]
                columns[candidate_count] = column
                candidate_count += bounds[column] > threshold
            for i in range(candidate_count):
                column = columns[i]
                is_forced: cython.bint = bounds[column] > 1e308
                columns[result_count] = column
                product[result_count] = self.dot_column(column, cython.address(vector[0]))
                bounds[column] = fabs(product[result_count]) * inverse_factors[column]
                result_count += is_forced | (bounds[column] > threshold)
        return result_columns[:result_count], products[:result_count]

    def dot_column(self, column: Any, vector: Any) -> Any:
        first = self.start_ptr[column]
        length = self.start_ptr[column + 1] - first
        rows: cython.pointer[cython.const[uint32_t]] = cython.NULL
        if length != self.row_count:
            rows = self.rows + first
        if self.values32:
            return _compute_dot(self.values32 + first, rows, length, self.shift_ptr[column], vector)
        return _compute_dot(self.values64 + first, rows, length, self.shift_ptr[column], vector)

    def get_values(self, column: Any, scratch: Any) -> Any:
        first = self.start_ptr[column]
        length = self.start_ptr[column + 1] - first
        shift = self.shift_ptr[column] if length == self.row_count else 0.0
        if self.values32:
            for i in range(length):
                scratch[i] = self.values32[first + i] - shift
        elif shift:
            for i in range(length):
                scratch[i] = self.values64[first + i] - shift
        else:
            return self.values64 + first
        return scratch

    def has_valid_rows(self, column: Any) -> Any:
        rows = self.rows + self.start_ptr[column]
        length = self.start_ptr[column + 1] - self.start_ptr[column]
        is_invalid: cython.int = length > 0 and rows[length - 1] >= self.row_count
        for i in range(1, length):
            is_invalid |= rows[i - 1] >= rows[i]
        return not is_invalid


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_dot(
    values: cython.pointer[cython.const[Real]],
    rows: cython.pointer[cython.const[uint32_t]],
    length: Index,
    shift: cython.double,
    vector: Vector,
) -> cython.double:
    # Two accumulators hide the latency of the additions.
    first = second = 0.0
    half = length // 2
    if rows:
        for i in range(half):
            first += values[i] * vector[rows[i]]
            second += values[half + i] * vector[rows[half + i]]
    else:
        for i in range(half):
            first += (values[i] - shift) * vector[i]
            second += (values[half + i] - shift) * vector[half + i]
    if length % 2:
        last = length - 1
        first += values[last] * vector[rows[last]] if rows else (values[last] - shift) * vector[last]
    return first + second


@cython.cfunc
def _get_address(array: np.ndarray) -> cython.p_void:
    return cython.cast(cython.p_void, cython.cast(cython.size_t, array.ctypes.data))


def inner_product(left: cython.const[cython.double][::1], right: cython.const[cython.double][::1]) -> float:
    """Return `left @ right`. Unlike in BLAS, the rounding does not depend on the thread count."""
    if left.shape[0] == 0:
        return 0.0
    return _compute_dot(cython.address(left[0]), cython.NULL, left.shape[0], 0, cython.address(right[0]))
