"""Reads a `Source` into a matrix: Matrix Market by column index, and all other formats by feature name."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from leveret.data.bad_rows import BadRows
from leveret.data.batch import Batch
from leveret.data.config import LabelKind, ParserConfig, ReaderConfig
from leveret.data.matrix_market import BANNER, read_matrix, read_vector
from leveret.data.named_matrix import build_named_matrix
from leveret.data.schema import ColumnRoles, Schema
from leveret.data.source import TABLE_FILES_HINT, Source, infer_source_schema, open_dataset
from leveret.data.streams import InputStream, format_input_names
from leveret.data.tabular.tables import find_column, resolve_column
from leveret.errors import DataError, SettingsError
from leveret.lasso.design_matrix import FloatMatrix
from leveret.lasso.labels import Labels, extract_labels
from leveret.lasso.tables import to_linear_schema

# A categorical column is an identifier if this fraction of the rows, and at least this many, have unique values.
_MIN_UNIQUE_FRACTION = 0.9
_MIN_UNIQUE_COUNT = 10


class LabeledMatrix(NamedTuple):
    matrix: FloatMatrix
    labels: list[Labels]  # for consecutive chunks of rows
    get_feature_name: Callable[[int], str] | None = None  # None if the columns have no names
    schema: Schema | None = None  # for a table


def is_matrix_market(source: Source) -> bool:
    if not source.paths:
        return False
    path = source.paths[0]
    if ".mtx" in Path(path).suffixes:
        return True
    if not Path(path).is_file():  # a pipe can be read only once
        return False
    with InputStream(path) as reader, reader.translate_read_errors():
        return BANNER.lower().encode() in reader.stream.read(len(BANNER) + 3).lower()


def read_matrix_market(paths: Sequence[str], config: ReaderConfig, *, read_labels: bool) -> LabeledMatrix:
    """Read the matrix from the first path and, with `read_labels`, the label vector from the second."""
    if config != ReaderConfig(threads=config.threads):
        raise SettingsError(f"{paths[0]}: Matrix Market supports no input option except `threads`")
    if len(paths) != (2 if read_labels else 1):
        expected = "two files, the matrix and then the labels" if read_labels else "one file, the matrix"
        raise SettingsError(f"{paths[0]}: Matrix Market input must be {expected}; got {len(paths)}")
    matrix = read_matrix(paths[0])
    if not read_labels:
        return LabeledMatrix(matrix, [])
    values = read_vector(paths[1])
    if len(values) != matrix.shape[0]:
        message = (
            f"has {len(values):,} labels for the {matrix.shape[0]:,} rows of {paths[0]}; pass one per row"
        )
        raise DataError(message, paths[1])
    return LabeledMatrix(matrix, [Labels(values, np.ones(len(values)), paths[1])])


def infer_linear_schema(
    source: Source, roles: ColumnRoles, ignored: Sequence[str], *, center: bool
) -> Schema | None:
    """Infer the schema of a table without its `ignored` columns. Return None for text."""
    ignored_keys = {name.strip().casefold() for name in ignored}
    schema = infer_source_schema(
        source, roles, is_ignored=lambda name: name.strip().casefold() in ignored_keys
    )
    if schema is None:
        if ignored:
            raise SettingsError(
                f"`ignore` and the other options that name columns are for tables; {TABLE_FILES_HINT}"
            )
        return None
    for name in ignored:  # a misspelled name would silently keep the column
        resolve_column(name, schema.names, format_input_names(source.paths))
    return to_linear_schema(schema, center=center)


def iter_named_batches(
    source: Source, schema: Schema | None, label_kind: LabelKind, bad_rows: BadRows
) -> Iterator[Batch]:
    """Yield batches that keep their feature names, and count skipped rows in `bad_rows`."""
    parser_config = ParserConfig(labels=label_kind, keep_names=True)
    with open_dataset(source, schema, parser_config, read_labels=label_kind != "ignored") as dataset:
        yield from bad_rows.track_batches(dataset.iter_batches())


def build_labeled_matrix(batches: Iterable[Batch], schema: Schema | None) -> LabeledMatrix:
    """Concatenate the batches into a CSC matrix with a column for each distinct feature name."""
    labels = []

    def collect_labels() -> Generator[Batch]:
        for batch in batches:
            labels.append(extract_labels(batch))
            yield batch

    with contextlib.closing(collect_labels()) as tracked_batches:
        named = build_named_matrix(tracked_batches)
    text, offsets = named.vocabulary.to_arrays()

    def get_feature_name(column: int) -> str:
        return text[offsets[column] : offsets[column + 1]].tobytes().decode(errors="surrogateescape")

    if not named.matrix.shape[1]:
        raise DataError("no example has a feature; training requires at least one", labels[0].source)
    return LabeledMatrix(sparse.csc_array(named.matrix), labels, get_feature_name, schema)


def drop_identifiers(
    data: LabeledMatrix, explicit_categories: Sequence[str]
) -> tuple[LabeledMatrix, list[str]]:
    """Drop the singleton values of identifier columns, and return the names of those columns too.

    An identifier gives each row its own feature, which can only fit noise. `explicit_categories` are exempt.
    """
    matrix: sparse.csc_array = data.matrix
    _, labels, get_feature_name, schema = data
    if not (schema and get_feature_name):
        return data, []
    min_unique_count = max(_MIN_UNIQUE_FRACTION * matrix.shape[0], _MIN_UNIQUE_COUNT)
    singletons = np.flatnonzero(np.diff(matrix.indptr) == 1)
    if len(singletons) < min_unique_count:
        return data, []
    names = list(map(get_feature_name, singletons.tolist()))
    is_kept, identifiers = np.ones(matrix.shape[1], bool), []
    for column in schema.get_names("category"):
        prefix = f"{column.strip()}^"
        indices = [index for index, name in enumerate(names) if name.startswith(prefix)]
        if len(indices) >= min_unique_count and not find_column(column, list(explicit_categories)):
            is_kept[singletons[indices]] = False
            identifiers.append(column)
    if not identifiers:
        return data, []
    kept = np.flatnonzero(is_kept)
    if not len(kept):
        raise DataError(f"{identifiers[0]!r} only identifies the rows; add feature columns", labels[0].source)
    return LabeledMatrix(
        matrix[:, kept], labels, lambda index: get_feature_name(int(kept[index])), schema
    ), identifiers
