# cython: infer_types=True
"""Products of long vectors. Unlike with BLAS, their rounding does not depend on the number of threads."""

import cython
import numpy as np

Vector = cython.typedef(cython.const[cython.float][::1])
Matrix = cython.typedef(cython.const[cython.float][:, ::1])
_BLOCK_SIZE = cython.declare(cython.Py_ssize_t, 2048)  # fits the L1 cache while the rows are streamed


def compute_dot(first: Vector, second: Vector) -> float:
    if len(first) != len(second):
        raise ValueError("the vectors differ in length")
    total: cython.double = 0
    with cython.nogil:
        for index in range(first.shape[0]):
            total += cython.cast(cython.double, first[index]) * second[index]
    return total


def compute_row_products(columns: range, rows: Matrix, first: Vector, second: Vector) -> np.ndarray:
    """Return each row's dot products with two vectors, over a range of columns."""
    start: cython.Py_ssize_t = columns.start
    stop: cython.Py_ssize_t = min(columns.stop, rows.shape[1], len(first), len(second))
    totals = np.zeros((len(rows), 2))
    view: cython.double[:, ::1] = totals
    with cython.nogil:
        while start < stop:
            for row in range(rows.shape[0]):
                a: cython.float = 0
                b: cython.float = 0
                for index in range(start, min(start + _BLOCK_SIZE, stop)):
                    a += rows[row, index] * first[index]
                    b += rows[row, index] * second[index]
                view[row, 0] += a
                view[row, 1] += b
            start += _BLOCK_SIZE
    return totals


def add_linear_combination(
    columns: range, total: cython.float[::1], rows: Matrix, coefficients: Vector
) -> None:
    """total += coefficients · rows, over a range of columns, for an even number of rows."""
    start: cython.Py_ssize_t = columns.start
    stop: cython.Py_ssize_t = min(columns.stop, rows.shape[1], len(total))
    with cython.nogil:
        while start < stop:
            for row in range(0, min(rows.shape[0], coefficients.shape[0]) - 1, 2):
                a: cython.float = coefficients[row]
                b: cython.float = coefficients[row + 1]
                for index in range(start, min(start + _BLOCK_SIZE, stop)):
                    total[index] += a * rows[row, index] + b * rows[row + 1, index]
            start += _BLOCK_SIZE
