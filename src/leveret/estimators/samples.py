"""Validates scikit-learn's `X`, `y` and `sample_weight`, and converts them to a `Source` for the online learner."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from leveret.data.config import ReaderConfig
from leveret.data.schema import Schema, Targets
from leveret.data.source import Matrix, Records, Source, Table, resolve_source
from leveret.data.sparse_matrices import to_csr
from leveret.data.tabular.tables import is_table, table_from_columns, table_from_dicts
from leveret.errors import DataError
from leveret.online.base import BaseModel
from leveret.online.keywords import DataLike

_TEXT_COLUMN = "text"  # holds a list of documents; the name is hashed into the weights of saved models
_MIN_TABLE_DENSITY = 0.25  # of dictionaries: the mean fraction of all keys that a row has


class Samples(NamedTuple):
    """Training rows with their labels and sample weights."""

    rows: Source
    labels: np.ndarray | None  # None if the rows contain them
    weights: Any

    def to_source(self) -> Source:
        if isinstance(self.rows, Records) and self.labels is not None:
            weights = np.ones(len(self.labels)) if self.weights is None else self.weights
            examples = zip(self.rows.items, self.labels.tolist(), weights.tolist(), strict=True)
            return replace(self.rows, items=list(examples))
        return replace(self.rows, targets=Targets(self.labels, self.weights))


class SampleResolver(NamedTuple):
    """Interprets the input of one estimator."""

    estimator_name: str
    model: BaseModel | None  # None before the first fit
    reader_config: ReaderConfig
    label_column: str | None

    def resolve_samples(self, X: DataLike, y: ArrayLike | None, sample_weight: ArrayLike | None) -> Samples:
        X = list(X) if isinstance(X, Iterator) else X
        if y is None:
            return Samples(self._resolve_labeled_rows(X), None, sample_weight)
        if self.label_column:
            raise DataError(f"`y` must be omitted with `label={self.label_column!r}`")
        if isinstance(X, str | os.PathLike) or _has_items_of_type(X, os.PathLike):
            raise DataError("`y` must be omitted when `X` is a path, since the file contains the labels")
        if isinstance(y, str):
            raise DataError(f"`y` must contain the labels; to name their column, set `label={y!r}`")
        rows, labels = self.resolve_rows(X), column_or_1d(y, warn=True)
        weights = None if sample_weight is None else _validate_sample_weight(sample_weight, len(labels))
        check_consistent_length(range(_count_rows(rows)), labels, weights)
        return Samples(rows, labels, weights)

    def resolve_rows(self, X: DataLike) -> Source:
        """Resolve features without labels."""
        X = list(X) if isinstance(X, Iterator) else X
        schema = self._schema
        are_strings_documents = self._accepts_documents and not isinstance(X, str)
        source = resolve_source(X, self.reader_config, strings="records" if are_strings_documents else "auto")
        if source.paths or isinstance(X, str):
            return source
        match source:
            case Table() if (schema is None or schema.columns) and _has_column_names(X):
                return source
            case Records() if converted := self._convert_records(source):
                return converted
        matrix = X if matches_matrix_schema(X, schema) else self._validate_matrix(X, schema)
        return Matrix(matrix, reader_config=self.reader_config)

    @property
    def _schema(self) -> Schema | None:
        return self.model.schema if self.model else None

    @property
    def _accepts_documents(self) -> bool:
        return self.model is None or (self._schema is not None and len(self._schema.names) == 1)

    def _resolve_labeled_rows(self, X: DataLike) -> Source:
        schema = self._schema
        has_label_column = self.label_column or (schema and schema.label and is_table(X))
        is_path_or_text = isinstance(X, str | os.PathLike) or _has_items_of_type(X, (str, os.PathLike))
        if not (has_label_column or is_path_or_text):
            # scikit-learn's estimator checks match this text.
            raise DataError(f"{self.estimator_name} requires y to be passed, but the target y is None")
        return resolve_source(X, self.reader_config)

    def _convert_records(self, source: Records) -> Source | None:
        """Resolve dictionaries, token lists and strings. Return None for anything else, which may be a matrix."""
        schema, items = self._schema, source.items
        if _has_items_of_type(items, Mapping):
            rows = list(items)
            if schema is None and (self.model or _are_sparse_features(rows)):
                return Records(rows, reader_config=self.reader_config)
            return Table((table_from_dicts(rows),), reader_config=self.reader_config)
        if self._are_token_lists(items):
            items = [list(tokens) for tokens in items]
        elif not _has_items_of_type(items, str):
            return None
        elif not self._accepts_documents:
            lines_or_paths = items.tolist() if isinstance(items, np.ndarray) else list(items)
            return resolve_source(lines_or_paths, self.reader_config)
        table = table_from_columns({schema.names[0] if schema else _TEXT_COLUMN: items})
        return Table((table,), reader_config=self.reader_config)

    def _are_token_lists(self, items: Iterable[Any]) -> bool:
        """Lists of strings that all have one length are table rows, unless the model was trained on documents."""
        if not _has_items_of_type(items, (list, tuple, np.ndarray)):
            return False
        if self.model:
            schema = self.model.schema
            return schema is not None and schema.get_names("text") == list(schema.names) == [_TEXT_COLUMN]
        if not all(isinstance(item, list | tuple | np.ndarray) for item in items):
            return False
        may_be_table = isinstance(items, list | tuple) and len(set(map(len, items))) == 1
        return not may_be_table and all(isinstance(token, str) for item in items for token in item)

    def _validate_matrix(self, X: Any, schema: Schema | None) -> Any:
        X = to_csr(X) if _is_sparse_matrix(X) else X
        matrix = check_array(
            X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=self.estimator_name
        )
        if matrix.dtype.kind in "OUS" and not isinstance(X, np.ndarray):
            matrix = np.array(X, object)  # otherwise numbers beside strings would become strings
        expected_count = get_feature_count(schema)
        if expected_count and matrix.shape[1] != expected_count:
            # scikit-learn's estimator checks match this text.
            raise DataError(
                f"X has {matrix.shape[1]} features, but {self.estimator_name} is expecting {expected_count} "
                "features as input"
            )
        return matrix


def matches_matrix_schema(X: Any, schema: Schema | None) -> bool:
    """Whether `X` can skip scikit-learn's validation, which takes longer than predicting a row."""
    if schema is None or schema.columns or not (type(X) is np.ndarray or getattr(X, "format", None) == "csr"):
        return False
    shape = X.shape
    return bool(len(shape) == 2 and shape[0] > 0 and shape[1] == schema.width and X.dtype.kind == "f")


def get_feature_count(schema: Schema | None) -> int | None:
    if schema is None:
        return None
    return len(schema.names) if schema.columns else schema.width


def get_feature_names(schema: Schema | None) -> np.ndarray | None:
    """Return None unless the model was trained on named columns."""
    if schema is None or not schema.columns or schema.names == tuple(map(str, range(len(schema.names)))):
        return None
    return np.array(schema.names, object)


def _validate_sample_weight(sample_weight: ArrayLike, row_count: int) -> np.ndarray:
    weights: np.ndarray = check_array(
        np.full(row_count, sample_weight) if np.isscalar(sample_weight) else sample_weight,
        ensure_2d=False,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.ndim != 1:
        raise DataError(f"`sample_weight` must have one value per row, got shape {weights.shape}")
    if not weights.any():
        raise DataError("`sample_weight` must not be all zero")
    return weights


def _count_rows(source: Source) -> int:
    match source:
        case Matrix(matrix):
            return int(matrix.shape[0])
        case Table((table,)) if not source.paths:
            return len(table)
        case Records(list(items)) if _has_items_of_type(items, Mapping):
            return len(items)
    raise DataError("`y` must be omitted when `X` is paths or lines of text, since they contain the labels")


def _has_column_names(X: Any) -> bool:
    """As in scikit-learn, a numeric pandas frame without string column names is a matrix."""
    is_numbered = hasattr(X, "iloc") and not any(isinstance(name, str) for name in X.columns)
    return is_table(X) and not (is_numbered and all(dtype.kind in "biuf" for dtype in X.dtypes))


def _is_sparse_matrix(X: object) -> bool:
    return hasattr(type(X), "tocsr")


def _has_items_of_type(X: Any, item_type: type | tuple[type, ...]) -> bool:
    """Whether `X` is one-dimensional and its first item that is not missing (None or NaN) has this type."""
    if not (isinstance(X, list | tuple) or (len(getattr(X, "shape", ())) == 1 and not _is_sparse_matrix(X))):
        return False
    first_item = next((item for item in X if item is not None and not isinstance(item, float)), None)
    return isinstance(first_item, item_type)


def _are_sparse_features(rows: list[Any]) -> bool:
    """Whether the keys are features that each row has few of, such as words, rather than columns."""
    key_count = len({key for row in rows for key in row})
    return sum(map(len, rows)) < _MIN_TABLE_DENSITY * key_count * len(rows)
