"""Validation of the design matrix, and multithreaded passes over its columns."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from leveret.data.sparse_matrices import validate_sparse_matrix
from leveret.errors import DataError
from leveret.lasso.column_matrix import ColumnMatrix
from leveret.parallel.executor import Executor

type MatrixLike = ArrayLike | sparse.sparray | sparse.spmatrix
type FloatMatrix = np.ndarray | sparse.csc_array  # float32 or float64

MAX_ROWS = 2**31 - 8
_ENTRIES_PER_SHARD = 1 << 21
_MAX_SHARDS = 32
_ROWS_PER_TRANSPOSE_BLOCK = 256


def to_float_matrix(data: MatrixLike) -> FloatMatrix:
    """Convert a real matrix to a NumPy array or to CSC, copying it only if necessary."""
    matrix: FloatMatrix = data if sparse.issparse(data) else np.asarray(data)
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise DataError(
            f"the matrix must be real, two-dimensional and non-empty, got {matrix.dtype} of shape {matrix.shape}"
        )
    if matrix.shape[0] > MAX_ROWS:
        raise DataError(f"the matrix must have at most {MAX_ROWS:,} rows, got {matrix.shape[0]:,}")
    if matrix.dtype not in (np.float32, np.float64):
        matrix = validate_sparse_matrix(matrix).astype(np.float64)
    if isinstance(matrix, np.ndarray) or matrix.format == "csc":
        return matrix  # `DesignMatrix` validates it in its first pass
    return validate_sparse_matrix(matrix).tocsc()


def to_column_major(matrix: FloatMatrix) -> FloatMatrix:
    """Return the matrix with contiguous columns."""
    if not isinstance(matrix, np.ndarray) or matrix.flags.f_contiguous:
        return matrix
    result = np.empty(matrix.shape, matrix.dtype, order="F")
    # Copying in blocks that fit the cache is several times faster than one assignment.
    for first in range(0, len(matrix), _ROWS_PER_TRANSPOSE_BLOCK):
        rows = slice(first, first + _ROWS_PER_TRANSPOSE_BLOCK)
        result[rows] = matrix[rows]
    return result


def check_finite_columns(norms: np.ndarray) -> None:
    """Raise unless every column's norm, or squared norm, is finite."""
    if not np.isfinite(norms).all():
        column = np.flatnonzero(~np.isfinite(norms))[0]
        raise DataError(
            f"column {column} (from 0) contains NaN, infinity or a value beyond 1e150; replace or drop it"
        )


class DesignMatrix:
    """A validated matrix, with the norms and shifts of its `columns` computed."""

    def __init__(self, matrix: FloatMatrix, executor: Executor, *, center: bool) -> None:
        self.executor = executor
        if not self._load_columns(matrix, center=center):
            canonical: sparse.csc_array = validate_sparse_matrix(matrix).copy()
            canonical.has_canonical_format = canonical.has_sorted_indices = False
            canonical.sum_duplicates()
            self._load_columns(canonical, center=center)
        check_finite_columns(self.columns.norms)

    def _load_columns(self, matrix: FloatMatrix, *, center: bool) -> bool:
        """Return False if a column has out-of-range, unsorted or duplicate row indices."""
        row_count, column_count = matrix.shape
        if isinstance(matrix, np.ndarray):
            values, rows = to_column_major(matrix).ravel("F"), np.empty(0, np.int32)
            starts = np.arange(column_count + 1) * row_count
        else:
            values, rows, starts = matrix.data, matrix.indices, matrix.indptr.astype(np.int64)
            if (
                len(starts) != column_count + 1
                or starts[0] != 0
                or starts[-1] > min(len(values), len(rows))
                or (starts[1:] < starts[:-1]).any()
            ):
                raise DataError("the sparse matrix is malformed: its index pointers do not match its entries")
            if rows.dtype != np.int32:
                rows = validate_sparse_matrix(matrix).indices.astype(np.int32)
        values, rows = (np.require(array, requirements=["C", "A"]) for array in (values, rows))
        self.columns = ColumnMatrix(row_count, values, rows, starts)
        self._shards = _split_columns(starts[1:])
        return all(self.map_columns(self.columns.compute_norms, center))

    def map_columns[Result](self, kernel: Callable[..., Result], *shared: object) -> list[Result]:
        """Call `kernel(first, last, *shared)` on ranges that cover all columns."""
        return self._map_shards(kernel, self._shards, *shared)

    def map_features[Result](
        self, kernel: Callable[[int, int], Result], features: np.ndarray
    ) -> list[Result]:
        """Call `kernel(first, last)` on ranges of indices into `features`."""
        if len(self._shards) == 1:
            return [kernel(0, len(features))]
        return self._map_shards(kernel, _split_columns(self.columns.lengths[features].cumsum()))

    def multiply_columns(self, features: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return `X[:, features] @ coefficients`."""
        head, *tail = self.map_features(
            lambda first, last: self.columns.multiply_columns(features[first:last], coefficients[first:last]),
            features,
        )
        return sum(tail, head)

    def compute_variances(self, weights: np.ndarray) -> np.ndarray:
        """Return the weighted variance of each column, or 0 if it is within rounding error."""
        variances = self.columns.compute_variances(weights / weights.sum())
        variances *= variances > 1e-26 * self.columns.norms**2 / self.columns.row_count
        return variances

    def _map_shards[Result](
        self, kernel: Callable[..., Result], shards: list[tuple[int, int]], *shared: object
    ) -> list[Result]:
        if len(shards) == 1:
            return [kernel(*shards[0], *shared)]
        return list(self.executor.map(lambda shard: kernel(*shard, *shared), shards))


def _split_columns(cumulative_entries: np.ndarray) -> list[tuple[int, int]]:
    """Return column ranges with about equal numbers of entries."""
    entry_count = int(cumulative_entries[-1]) if len(cumulative_entries) else 0
    shard_count = min(entry_count // _ENTRIES_PER_SHARD + 1, _MAX_SHARDS)
    targets = np.arange(1, shard_count) * (entry_count // shard_count)
    boundaries = np.searchsorted(cumulative_entries, targets).tolist()
    return list(zip([0, *boundaries], [*boundaries, len(cumulative_entries)], strict=True))
