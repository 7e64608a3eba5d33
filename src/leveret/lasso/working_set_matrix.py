# cython: infer_types=True
"""The working set as a compact matrix B, where BᵀB is the Hessian of the loss with the intercept eliminated.

Rows are multiplied by the square root of their curvature, and columns are scaled to similar norms (a diagonal
preconditioner). Sparse columns are stored as float32 and dense columns in 16 bits. That reduces memory traffic
without losing accuracy: B determines only the direction of a step, and the gradient comes from the original data.
"""

from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython.cimports.leveret.lasso import packed_column
from cython.cimports.leveret.lasso.column_matrix import ColumnMatrix
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memcpy, memset

from leveret.data.buffer import allocate_aligned

if TYPE_CHECKING:
    from cython.cimports.leveret.lasso.working_set_matrix import StoredColumn

Index = cython.typedef(cython.Py_ssize_t)
_EXTRA_ROWS = 2
# A dense entry is processed about this many times faster than a sparse one.
_DENSE_SPEEDUP = cython.declare(Index, 8)
_MIN_DIAGONAL = cython.declare(cython.double, 1e-14)


@cython.final
@cython.cclass
class WorkingSetMatrix:
    """Allocates B; `fill_columns` copies the data. `read_cost` is the cost of one pass, in sparse entries."""

    if TYPE_CHECKING:  # declared in the .pxd file
        row_count: int
        column_count: int
        read_cost: int
        sparse_entry_count: int
        dense_count: int
        diagonal: np.ndarray
        scales: np.ndarray
        features: np.ndarray

    def __init__(
        self, source: ColumnMatrix, features: np.ndarray, curvature: np.ndarray, fit_intercept: cython.bint
    ) -> None:
        self.source, self.features, self.feature_indices = source, features, features
        self.row_count, self.column_count, self.norms = source.row_count, len(features), source.norms
        total = curvature.sum()
        self.sqrt_curvature = np.sqrt(curvature * (self.row_count / total))
        self.intercept_norm = self.row_count**0.5 if fit_intercept else 0
        # A coefficient times its scale is the corresponding variable of B.
        self.scales = source.norms[features] * (total / self.row_count) ** 0.5
        self.diagonal = np.empty(self.column_count)
        self.is_dense = source.lengths[features] * _DENSE_SPEEDUP >= self.row_count
        self.columns = cython.cast(
            cython.pointer[StoredColumn], malloc(self.column_count * cython.sizeof(StoredColumn))
        )
        if not self.columns:
            raise MemoryError
        self._allocate_columns()

    def __dealloc__(self) -> None:
        free(self.columns)

    def _allocate_columns(self) -> None:
        is_dense: cython.uchar[::1] = self.is_dense.view(np.uint8)
        dense_count: Index = 0
        for index in range(self.column_count):
            length = (
                self.source.start_ptr[self.feature_indices[index] + 1]
                - self.source.start_ptr[self.feature_indices[index]]
            )
            # Padding to a multiple of 4 removes the remainder loops.
            self.columns[index].length = self.row_count if is_dense[index] else (length + 3) & ~3
            self.sparse_entry_count += 0 if is_dense[index] else self.columns[index].length
            dense_count += is_dense[index]
        self.read_cost = (
            self.sparse_entry_count + dense_count * self.row_count // _DENSE_SPEEDUP + 16 * self.column_count
        )
        self.dense_count, self.word_count = dense_count, (self.row_count + 15) // 16 * 8
        self.packed_words = (
            allocate_aligned(4 * dense_count * self.word_count).view(np.int32).reshape(-1, self.word_count)
        )
        self.quantization_scales = np.empty(self.column_count, np.float32)
        self.sparse_values = np.empty(self.sparse_entry_count + 1, np.float32)
        self.sparse_rows = np.empty(self.sparse_entry_count + 1, np.uint32)
        words: int32_t[:, ::1] = self.packed_words
        values: cython.float[::1] = self.sparse_values
        rows: uint32_t[::1] = self.sparse_rows
        offset: Index = 0
        dense_count = 0
        for index in range(self.column_count):
            column = self.columns + index
            if is_dense[index]:
                column.values = cython.cast(cython.p_float, cython.address(words[dense_count, 0]))
                column.rows, column.mean = cython.NULL, 0
                dense_count += 1
            else:
                column.values, column.rows = cython.address(values[offset]), cython.address(rows[offset])
                offset += column.length

    def fill_columns(self, first: Index, last: Index) -> None:
        scratch: cython.double[::1] = np.empty(2 * self.row_count)
        values32: cython.float[::1] = self.create_row_vector()
        scratch_ptr, values = cython.address(scratch[0]), cython.address(values32[0])
        diagonal: cython.double[::1] = self.diagonal
        with cython.nogil:
            for index in range(first, last):
                if self.columns[index].rows:
                    sum_squares = self._fill_sparse(index, scratch_ptr)
                else:
                    sum_squares = self._expand_dense(index, values, scratch_ptr)
                    self.quantization_scales[index] = packed_column.pack_values(
                        values, self._get_words(index), self.word_count
                    )
                diagonal[index] = max(sum_squares, _MIN_DIAGONAL)

    def _get_words(self, index: Any) -> Any:
        return cython.cast(cython.pointer[int32_t], self.columns[index].values)

    def _expand_dense(self, index: Any, target: Any, scratch: Any) -> Any:
        """Write a dense column to `target` as float32, and return its sum of squares."""
        feature, row_count, sqrt_curvature = (
            self.feature_indices[index],
            self.row_count,
            cython.address(self.sqrt_curvature[0]),
        )
        scale = 1 / self.norms[feature]
        values: cython.pointer[cython.const[cython.double]] = self.source.get_values(
            feature, scratch + row_count
        )
        first, last = self.source.start_ptr[feature], self.source.start_ptr[feature + 1]
        if last - first < row_count:
            memset(scratch, 0, row_count * cython.sizeof(cython.double))
            for i in range(last - first):
                scratch[self.source.rows[first + i]] = values[i]
            values = scratch
        mean = sum_squares = 0.0
        if self.intercept_norm:
            for row in range(row_count):
                mean += values[row] * sqrt_curvature[row] * sqrt_curvature[row]
            mean /= row_count
        for row in range(row_count):
            value = (values[row] - mean) * sqrt_curvature[row] * scale
            target[row] = value
            sum_squares += value * value
        return sum_squares

    def _fill_sparse(self, index: Any, scratch: Any) -> Any:
        column, feature = self.columns + index, self.feature_indices[index]
        sqrt_curvature, scale = cython.address(self.sqrt_curvature[0]), 1 / self.norms[feature]
        values = self.source.get_values(feature, scratch)
        rows = self.source.rows + self.source.start_ptr[feature]
        length = self.source.start_ptr[feature + 1] - self.source.start_ptr[feature]
        for i in range(column.length - 4, column.length):
            column.values[i], column.rows[i] = 0, self.row_count + 1
        memcpy(column.rows, rows, length * cython.sizeof(uint32_t))
        projection = sum_squares = 0.0
        for i in range(length):
            value = values[i] * sqrt_curvature[rows[i]] * scale
            column.values[i] = value
            projection += value * sqrt_curvature[rows[i]]
            sum_squares += value * value
        mean = projection / self.intercept_norm if self.intercept_norm else 0.0
        column.mean = mean
        # The lower bound is the rounding error left in a column that is parallel to the intercept.
        return max(sum_squares - mean * mean, 1e-6 * sum_squares)

    def create_row_vector(self) -> np.ndarray:
        return allocate_aligned(4 * (2 * self.word_count + _EXTRA_ROWS), np.zeros).view(np.float32)

    def dot_column(self, index: Any, vector: Any) -> Any:
        column = self.columns + index
        values, rows = column.values, column.rows
        if not rows:
            return self.quantization_scales[index] * packed_column.dot_column(
                self._get_words(index), vector, self.word_count
            )
        # Four accumulators hide the latency of the additions.
        a: cython.float = 0
        b: cython.float = 0
        c: cython.float = 0
        d: cython.float = 0
        for _ in range(column.length // 4):
            a += values[0] * vector[rows[0]]
            b += values[1] * vector[rows[1]]
            c += values[2] * vector[rows[2]]
            d += values[3] * vector[rows[3]]
            values, rows = values + 4, rows + 4
        return a + b + c + d - column.mean * vector[self.row_count]

    def add_column(self, index: Any, coefficient: Any, vector: Any) -> Any:
        column = self.columns + index
        values, rows = column.values, column.rows
        if not rows:
            packed_column.add_column(
                self._get_words(index), coefficient * self.quantization_scales[index], vector, self.word_count
            )
            return
        for _ in range(column.length // 4):
            a = vector[rows[0]] + coefficient * values[0]
            b = vector[rows[1]] + coefficient * values[1]
            c = vector[rows[2]] + coefficient * values[2]
            d = vector[rows[3]] + coefficient * values[3]
            vector[rows[0]], vector[rows[1]], vector[rows[2]], vector[rows[3]] = a, b, c, d
            values, rows = values + 4, rows + 4
        vector[self.row_count] += coefficient * column.mean

    def add_then_dot(self, added: Any, coefficient: Any, index: Any, vector: Any) -> Any:
        """Fuse `add_column` and `dot_column`. For two dense columns, one pass hides the memory latency."""
        if coefficient and not (self.columns[added].rows or self.columns[index].rows):
            added_words, next_words = self._get_words(added), self._get_words(index)
            return self.quantization_scales[index] * packed_column.add_then_dot(
                added_words,
                coefficient * self.quantization_scales[added],
                next_words,
                vector,
                self.word_count,
            )
        if coefficient:
            self.add_column(added, coefficient, vector)
        return self.dot_column(index, vector)

    def multiply_gram(self, coefficients: cython.const[cython.double][::1]) -> np.ndarray:
        """Return BᵀB `coefficients`, computed in float32."""
        result = np.empty(self.column_count)
        products: cython.double[::1] = result
        vector: cython.float[::1] = self.create_row_vector()
        with cython.nogil:
            for index in range(self.column_count):
                self.add_column(index, coefficients[index], cython.address(vector[0]))
            for index in range(self.column_count):
                products[index] = self.dot_column(index, cython.address(vector[0]))
        return result

    def compute_gram(self) -> np.ndarray:
        """Return BᵀB, accumulated in float64 so that it is positive semidefinite.

        Dense columns are recomputed from the source, because 16 bits cannot separate nearly collinear ones.
        """
        values32: cython.float[:, ::1] = np.zeros(
            (self.dense_count, self.row_count + _EXTRA_ROWS), np.float32
        )
        scratch: cython.double[::1] = np.empty(2 * self.row_count)
        dense_indices: Index[::1] = np.flatnonzero(self.is_dense)
        with cython.nogil:
            for i in range(self.dense_count):
                self._expand_dense(
                    dense_indices[i], cython.address(values32[i, 0]), cython.address(scratch[0])
                )
        dense = np.asarray(values32, np.float64)
        if not self.sparse_entry_count:
            return dense @ dense.T
        result = np.empty((self.column_count, self.column_count))
        result[np.ix_(dense_indices, dense_indices)] = dense @ dense.T
        self._fill_sparse_gram(result, dense)
        return result

    def _fill_sparse_gram(self, gram: cython.double[:, ::1], dense: cython.double[:, ::1]) -> None:
        scratch: cython.double[::1] = np.zeros(self.row_count + _EXTRA_ROWS)
        dense_count: Index = 0
        with cython.nogil:
            for index in range(self.column_count):
                column = self.columns + index
                entry_count: Index = column.length if column.rows else 0
                expanded = (
                    cython.address(scratch[0]) if column.rows else cython.address(dense[dense_count, 0])
                )
                dense_count += not column.rows
                for i in range(entry_count):
                    expanded[column.rows[i]] = column.values[i]
                for other_index in range(index + 1 if column.rows else self.column_count):
                    other = self.columns + other_index
                    if other.rows:
                        product = -cython.cast(cython.double, column.mean) * other.mean
                        for i in range(other.length):
                            product += other.values[i] * expanded[other.rows[i]]
                        gram[index, other_index] = gram[other_index, index] = product
                for i in range(entry_count):
                    expanded[column.rows[i]] = 0
