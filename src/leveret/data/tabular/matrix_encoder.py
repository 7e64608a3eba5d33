"""Encodes the rows of a NumPy array or a SciPy sparse matrix as a batch. Column j is the feature named j."""

from typing import Any

import numpy as np

from leveret.data.batch import Batch
from leveret.data.config import ParserConfig
from leveret.data.hashing import Hasher
from leveret.data.sampling import hash_to_unit_interval
from leveret.data.schema import Schema
from leveret.data.sparse_matrices import validate_sparse_matrix
from leveret.data.tabular.column_features import ColumnFeatures, ColumnNamespace, assemble_batch
from leveret.data.tabular.csr_encoder import MATRIX_SOURCE, CSREncoder, create_overflow_error
from leveret.data.tabular.scaling import FLAG_NAMES, FLOAT32_MAX, Scaling, fit_scaling, mask_overflow
from leveret.errors import DataError

_VALUES_PER_BATCH = 2**18
_MAX_ROWS_PER_BATCH = 2**14
_TARGET_SAMPLE_CELLS = 2**21
_MIN_SAMPLE_ROWS = 500
_HASH_MULTIPLIER = 0x9E3779B1  # odd, so columns do not collide in any weight table with enough slots


def is_sparse(data: object) -> bool:
    """Detect a SciPy sparse matrix without importing SciPy."""
    return hasattr(data, "tocsr")


def fit_dense_scaling(matrix: np.ndarray) -> Scaling:
    fraction = max(_TARGET_SAMPLE_CELLS / max(matrix.size, 1), _MIN_SAMPLE_ROWS / len(matrix))
    is_sampled = hash_to_unit_interval(np.arange(len(matrix), dtype=np.uint64)) < fraction
    return fit_scaling(mask_overflow(matrix[is_sampled].astype(np.float64)))


class MatrixEncoder:
    """Encodes an array or a CSR matrix, applying the schema's scaling if it has one. NaN is missing."""

    def __init__(self, matrix: Any, schema: Schema, config: ParserConfig) -> None:
        if schema.width not in (None, matrix.shape[1]):
            message = f"has {matrix.shape[1]:,} columns, and the model needs {schema.width:,}"
            raise DataError(message, MATRIX_SOURCE)
        self._matrix, self._scaling, self._keep_names = matrix, schema.scaling, config.keep_names
        self._namespace = ColumnNamespace("", Hasher(config.hash_seed))
        # Column j has the hash j * factor + offset.
        self._factor, self._offset = 1, self._namespace.seed
        if schema.hashes_columns:
            self._factor, self._offset = _HASH_MULTIPLIER, (_HASH_MULTIPLIER + self._namespace.seed) % 2**32
        self._csr_encoder: CSREncoder | None = None
        if is_sparse(matrix) and not self._scaling:
            self._csr_encoder = CSREncoder(matrix, self._factor, self._offset)
        else:
            validate_sparse_matrix(matrix)

    @property
    def rows_per_batch(self) -> int:
        row_count, column_count = self._matrix.shape
        values_per_row = len(self._matrix.data) / max(row_count, 1) if self._csr_encoder else column_count
        return int(np.clip(_VALUES_PER_BATCH // max(values_per_row, 1), 1, _MAX_ROWS_PER_BATCH))

    def encode_rows(self, indices: np.ndarray) -> Batch:
        """Return an unlabeled batch of the rows at `indices`."""
        if self._csr_encoder:
            namespace = self._namespace
            return self._csr_encoder.encode_rows(indices, namespace.group, namespace.seed, self._keep_names)
        rows = self._matrix[indices]
        features = self._encode_dense(rows.toarray() if is_sparse(rows) else rows, indices)
        return assemble_batch(features, indices + 1, self._keep_names)

    def _encode_dense(self, rows: np.ndarray, indices: np.ndarray) -> list[ColumnFeatures]:
        columns = np.empty(rows.shape, np.uint32)
        columns[:] = np.arange(rows.shape[1])
        flags = self._scaling.compute_flags(rows) if self._scaling else None
        if flags is not None or not self._scaling:  # otherwise all values are within the clipping range
            overflows = np.argwhere(np.abs(rows) > FLOAT32_MAX)
            if len(overflows):
                row, column = overflows[0]
                raise create_overflow_error(rows[row, column], int(indices[row]) + 1)
        values = self._scaling.transform(rows) if self._scaling else np.nan_to_num(rows)
        features = [self._build_features(columns, values)]
        if flags is not None:  # flag f of column j is the virtual column j + f * width
            features.append(
                self._build_features(columns + rows.shape[1] * flags.astype(np.uint32), flags > 0)
            )
        return features

    def _build_features(self, columns: np.ndarray, values: np.ndarray) -> ColumnFeatures:
        starts = np.arange(len(columns) + 1) * columns.shape[1]
        hashes = columns.ravel() * np.uint32(self._factor) + np.uint32(self._offset)
        names = list(map(self._format_name, columns.ravel().tolist())) if self._keep_names else None
        values = np.ascontiguousarray(values, np.float32).ravel()
        return ColumnFeatures(self._namespace, hashes, values, starts, names)

    def _format_name(self, virtual_column: int) -> bytes:
        flag, column = divmod(virtual_column, self._matrix.shape[1])
        return b"%d:%b" % (column, FLAG_NAMES[flag]) if flag else b"%d" % column
