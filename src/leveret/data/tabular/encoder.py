"""Encodes the rows of a table as a batch, following a schema. Each column is a namespace of the same name.

The feature names in this module are hashed into weights: changing one changes the predictions of saved models.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from leveret.data.batch import Batch
from leveret.data.config import ParserConfig
from leveret.data.hashing import Hasher
from leveret.data.schema import Column, Schema
from leveret.data.tabular.arrow_columns import (
    is_numeric_type,
    read_numeric_column,
    reject_infinite,
    to_arrow_array,
    to_numbers,
    to_string_column,
    to_timestamps,
)
from leveret.data.tabular.category_hashes import hash_integer_categories
from leveret.data.tabular.column_features import ColumnFeatures, ColumnNamespace, assemble_batch
from leveret.data.tabular.label_kernels import add_tags
from leveret.data.tabular.labels import attach_labels
from leveret.data.tabular.scaling import FLAG_NAMES, apply_symmetric_log
from leveret.data.tabular.tables import TableChunk, find_column, resolve_column

_SECONDS_PER_DAY = 86400
_MONTHS = [b"month:%d" % month for month in range(1, 13)]
# Day 0 of Unix time was a Thursday.
_WEEKDAYS = [b"weekday:" + day for day in b"Thursday Friday Saturday Sunday Monday Tuesday Wednesday".split()]
_HOURS = [b"hour:%d" % hour for hour in range(24)]


class TableEncoder:
    """Thread-safe. With `single_span`, each row is one namespace span, which halves the size of a batch."""

    def __init__(self, schema: Schema, config: ParserConfig, *, single_span: bool = False) -> None:
        self._schema, self._config, self._single_span = schema, config, single_span
        # Sorted, so that floating-point sums do not depend on the column order of the input.
        columns = sorted(schema.columns, key=lambda column: column.name.casefold())
        self._encoders = [_ColumnEncoder(column, config, schema.date_format) for column in columns]

    def encode_rows(
        self, rows: TableChunk, *, read_labels: bool = True, is_first_chunk: bool = True
    ) -> Batch:
        columns = [
            features
            for encoder in self._encoders
            for features in encoder.encode_column(rows, is_first_chunk=is_first_chunk)
        ]
        batch = assemble_batch(columns, rows.line_numbers, self._config.keep_names, self._single_span)
        if self._schema.id and find_column(self._schema.id, rows.column_names):
            add_tags(batch, to_string_column(rows.get_column(self._schema.id)))
        return attach_labels(batch, rows, self._schema if read_labels else Schema(), self._config)


class _ColumnEncoder:
    def __init__(self, column: Column, config: ParserConfig, date_format: str | None) -> None:
        self._column, self._keep_names, self._date_format = column, config.keep_names, date_format
        self._hasher = Hasher(
            config.hash_seed, hash_numbers=True, group_by_first_byte=config.group_by_first_byte
        )
        self._namespace = ColumnNamespace(column.name.strip(), self._hasher)

    def encode_column(self, rows: TableChunk, *, is_first_chunk: bool) -> Iterator[ColumnFeatures]:
        column = self._column
        if not find_column(column.name, rows.column_names):
            # A key that was always present in training must occur in the first chunk of JSON Lines.
            if not rows.may_omit_columns or (is_first_chunk and not column.has_missing_values):
                resolve_column(column.name, rows.column_names, rows.source)  # raises
            rows.add_column(column.name, pa.nulls(len(rows)))
        match column.kind:
            case "category":
                yield self._encode_categories(rows.get_column(column.name))
            case "text":
                yield self._encode_text(rows.get_column(column.name))
            case "number":
                yield from self._encode_numbers(rows)
            case "date":
                yield from self._encode_dates(rows)

    def _encode_categories(self, values: pa.Array) -> ColumnFeatures:
        if is_numeric_type(values.type) and not self._keep_names:
            hashes = hash_integer_categories(to_numbers(values), self._namespace.seed)
            if hashes is not None:
                return ColumnFeatures(self._namespace, hashes)
        strings = to_string_column(values)
        names = [name or b"(missing)" for name in strings.get_category_names()] if self._keep_names else None
        return ColumnFeatures(self._namespace, strings.hash_categories(self._namespace.seed), names=names)

    def _encode_text(self, values: pa.Array) -> ColumnFeatures:
        names: list[bytes] | None = [] if self._keep_names else None
        starts, hashes = to_string_column(values).hash_words(self._namespace.seed, names)
        return ColumnFeatures(self._namespace, hashes, starts=starts, names=names)

    def _encode_numbers(self, rows: TableChunk) -> Iterator[ColumnFeatures]:
        column = self._column
        numbers = read_numeric_column(rows, column.name, "fix the value, or list the column in `category`")
        yield from self._encode_scaled(b"value", numbers)
        if column.log_scaling:
            logarithms = apply_symmetric_log(numbers, column.log_unit)
            yield self._encode_values(b"log", column.log_scaling.transform(logarithms))
        if column.has_levels:
            yield self._encode_categories(to_arrow_array(numbers))

    def _encode_dates(self, rows: TableChunk) -> Iterator[ColumnFeatures]:
        name = self._column.name
        values = rows.get_column(name)
        timestamps = to_timestamps(values, self._date_format)
        message = (
            f"in the column {name!r} is not a date like {self._date_format or '2024-01-31'}; fix the value"
        )
        reject_infinite(rows, values, timestamps, message)
        yield from self._encode_scaled(b"trend", timestamps)
        is_valid = ~np.isnan(timestamps)
        seconds = np.where(is_valid, timestamps, 0).astype(np.int64)
        months = seconds.view("M8[s]").astype("M8[M]").view(np.int64) % 12
        yield self._encode_one_hot(_MONTHS, months, is_valid)
        yield self._encode_one_hot(_WEEKDAYS, seconds // _SECONDS_PER_DAY % 7, is_valid)
        if self._column.has_hours:
            yield self._encode_one_hot(_HOURS, seconds % _SECONDS_PER_DAY // 3600, is_valid)

    def _encode_scaled(self, name: bytes, numbers: np.ndarray) -> Iterator[ColumnFeatures]:
        """Yield the standardized values, and indicators for those that are missing or clipped."""
        scaling = self._column.scaling
        assert scaling is not None  # every number and date column has one
        yield self._encode_values(name, scaling.transform(numbers))
        if (flags := scaling.compute_flags(numbers)) is not None:
            yield self._encode_one_hot(FLAG_NAMES, flags, flags > 0)

    def _encode_values(self, name: bytes, values: np.ndarray) -> ColumnFeatures:
        hashes = np.full(len(values), self._hasher.hash_name(name, self._namespace.seed), np.uint32)
        names = [name] * len(values) if self._keep_names else None
        return ColumnFeatures(self._namespace, hashes, values, names=names)

    def _encode_one_hot(
        self, levels: Sequence[bytes], indices: np.ndarray, is_valid: np.ndarray
    ) -> ColumnFeatures:
        hashes = np.array([self._hasher.hash_name(name, self._namespace.seed) for name in levels], np.uint32)
        names = [levels[index] for index in indices.tolist()] if self._keep_names else None
        return ColumnFeatures(self._namespace, hashes[indices], is_valid.astype(np.float32), names=names)
