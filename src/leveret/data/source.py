"""Classifies the data that a user passes, and opens it as a dataset.

`resolve_source` returns a `Source`, `infer_source_schema` finds its columns for a new model, and `open_dataset`
parses it into batches. Arrow is imported only for tables and matrices; SciPy, pandas and Dask objects are
recognized by their interfaces, without an import.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, override

import numpy as np

from leveret.data.batch import Batch
from leveret.data.cache import open_cached_dataset
from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.dataset import DatasetInfo, IterableDataset
from leveret.data.examples import EXAMPLES_SOURCE, read_examples
from leveret.data.file_ranges import expand_local_pattern, is_url
from leveret.data.formats import is_dsjson
from leveret.data.schema import NO_TARGETS, ColumnRoles, Schema, Targets
from leveret.data.sparse_matrices import validate_sparse_matrix
from leveret.data.streams import check_files_exist, format_input_names, get_total_size
from leveret.data.tabular.tables import format_names, is_table, table_from_columns, table_from_dicts
from leveret.data.text.block_reader import plan_text_block_shuffle
from leveret.data.text.reader import read_text
from leveret.errors import DataError, SettingsError

if TYPE_CHECKING:
    from leveret.data.tabular.datasets import TableReader

TABLE_FILES_HINT = (
    "a file is read as a table if its name ends in .csv, .tsv, .parquet or .jsonl, or by `format`"
)
_DEFAULT_READER_CONFIG = ReaderConfig()
_NO_ROLES = ColumnRoles()

# Which strings are paths. An `os.PathLike` always is.
type StringPolicy = Literal[
    "auto",  # those that do not look like a line of VW or svmlight text
    "paths",  # all
    "records",  # a single string, but none in a list, where they are documents or tokens
]
type Source = TextFiles | Table | Matrix | Records | DaskCollection


@dataclass(frozen=True, eq=False, kw_only=True)
class _BaseSource:
    """The fields that every kind of source has."""

    reader_config: ReaderConfig = _DEFAULT_READER_CONFIG
    targets: Targets = NO_TARGETS

    has_columns: ClassVar[bool] = False

    @property
    def is_dsjson(self) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class TextFiles(_BaseSource):
    """Files that are not tables, to be read in order. "-" is standard input. With no path, a cache is read."""

    paths: tuple[str, ...]

    @property
    @override
    def is_dsjson(self) -> bool:
        return bool(self.paths) and is_dsjson(self.paths[0], self.reader_config.format)


@dataclass(frozen=True, eq=False)
class Table(_BaseSource):
    """Paths of table files, or else pandas, Polars or Arrow tables, to be read in order."""

    items: tuple[Any, ...]

    has_columns = True

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(item for item in self.items if isinstance(item, str))

    @cached_property
    def _reader(self) -> TableReader:
        """Shared by schema inference and the first pass, so that the table is parsed once."""
        from leveret.data.tabular.datasets import TableReader  # noqa: PLC0415 (start-up time)

        return TableReader(self.items, self.reader_config, self.targets)


@dataclass(frozen=True, eq=False)
class Matrix(_BaseSource):
    """A two-dimensional NumPy array, or a SciPy sparse array or matrix."""

    matrix: Any

    paths: ClassVar[tuple[str, ...]] = ()
    has_columns = True

    @property
    def is_numeric(self) -> bool:
        return self.matrix.dtype.kind in "biuf"

    @cached_property
    def _numbered_table(self) -> Table:
        return self._convert_to_table(self._column_numbers)

    @property
    def _column_numbers(self) -> tuple[str, ...]:
        return tuple(map(str, range(self.matrix.shape[-1])))

    def _get_table(self, column_names: tuple[str, ...]) -> Table:
        if not self.is_numeric and column_names == self._column_numbers:
            return self._numbered_table
        return self._convert_to_table(column_names)

    def _convert_to_table(self, column_names: Sequence[str]) -> Table:
        is_dense = isinstance(self.matrix, np.ndarray)
        array = np.asarray(self.matrix) if is_dense else validate_sparse_matrix(self.matrix).toarray()
        if array.shape[1] != len(column_names):
            raise DataError(
                f"the matrix has {array.shape[1]:,} columns, and the model needs {format_names(column_names)}"
            )
        table = table_from_columns(dict(zip(column_names, array.T, strict=True)))
        return Table((table,), reader_config=self.reader_config, targets=self.targets)


@dataclass(frozen=True, eq=False)
class Records(_BaseSource):
    """Python objects, one per example: lines, dictionaries, tuples, documents or sentences. May be an iterator."""

    items: Iterable[Any]

    paths: ClassVar[tuple[str, ...]] = ()

    @cached_property
    def _table(self) -> Table | None:
        """The records as rows of a table, if all are dictionaries. Cached because it consumes an iterator."""
        rows = list(self.items)
        if not (rows and all(isinstance(row, Mapping) for row in rows)):
            return None
        return Table((table_from_dicts(rows),), reader_config=self.reader_config, targets=self.targets)


@dataclass(frozen=True, eq=False)
class DaskCollection(_BaseSource):
    """A Dask array or data frame. Each worker resolves and opens its own partitions."""

    collection: Any

    paths: ClassVar[tuple[str, ...]] = ()


def resolve_source(
    data: Any,
    reader_config: ReaderConfig = _DEFAULT_READER_CONFIG,
    *,
    targets: Targets = NO_TARGETS,
    strings: StringPolicy = "auto",
    detect_tables: bool = True,
) -> Source:
    """Classify `data` without reading it. Local glob patterns are expanded; a `Source` is returned as is.

    Without `detect_tables`, every file is text, as a CoNLL file is even if its name ends in .tsv.
    """
    if isinstance(data, TextFiles | Table | Matrix | Records | DaskCollection):
        return data
    paths = _find_paths(data, strings)
    if reader_config.cache and isinstance(data, list | tuple) and not data:
        paths = ()
    if paths is not None:
        table_count = sum(is_table(path, reader_config.format) for path in paths)
        if not (detect_tables and table_count):
            return TextFiles(paths, reader_config=reader_config, targets=targets)
        if table_count < len(paths):
            raise SettingsError(f"tables and other files cannot be mixed; {TABLE_FILES_HINT}")
        return Table(paths, reader_config=reader_config, targets=targets)
    if reader_config.cache:
        raise SettingsError(
            f"`cache={reader_config.cache!r}` requires file paths, got data of type {type(data).__name__}"
        )
    if _has_method(data, "to_delayed"):
        return DaskCollection(data, reader_config=reader_config, targets=targets)
    if _has_method(data, "tocsr") or (isinstance(data, np.ndarray) and data.ndim == 2):
        return Matrix(data, reader_config=reader_config, targets=targets)
    if _is_in_memory_table(data):
        return Table((data,), reader_config=reader_config, targets=targets)
    if isinstance(data, list | tuple) and data and all(map(_is_in_memory_table, data)):
        return Table(tuple(data), reader_config=reader_config, targets=targets)
    items = [data] if isinstance(data, str | Mapping) else data
    return Records(items, reader_config=reader_config, targets=targets)


def infer_source_schema(
    source: Source,
    roles: ColumnRoles,
    *,
    is_ignored: Callable[[str], bool] = lambda name: False,
    is_crossed: bool = False,
) -> Schema | None:
    """Infer the schema of a table or a matrix; text has none. `is_crossed` applies to a matrix.

    Pass the same `source` object to `open_dataset`, which then reuses what was read here.
    """
    has_roles = roles != _NO_ROLES
    match source:
        case Table():
            return source._reader.infer_schema(roles, is_ignored)
        case Matrix() if not source.is_numeric:
            return source._numbered_table._reader.infer_schema(roles, is_ignored)
        case Records() if has_roles and source._table is not None:
            return source._table._reader.infer_schema(roles, is_ignored)
        case _ if has_roles:
            raise SettingsError(
                f"`label` and the other options that name columns are for tables; {TABLE_FILES_HINT}"
            )
        case Matrix(matrix):
            from leveret.data.tabular.matrices import infer_matrix_schema  # noqa: PLC0415 (start-up time)

            return infer_matrix_schema(matrix, is_crossed=is_crossed)
        case _:
            return None


def open_dataset(
    source: Source,
    schema: Schema | None,
    parser_config: ParserConfig,
    *,
    read_labels: bool = True,
    single_span: bool = False,
) -> IterableDataset:
    """Open `source` for a model with this `schema`. Use the result in a `with` block.

    `read_labels` and `single_span` apply to tables: the latter puts all features of a row in one namespace,
    which is faster for a model that does not distinguish namespaces.
    """
    reader_config = source.reader_config
    match _adapt_to_schema(source, schema, parser_config):
        case Table() as table:
            assert schema is not None
            return table._reader.open_dataset(
                schema, parser_config, read_labels=read_labels, single_span=single_span
            )
        case Matrix(matrix):
            from leveret.data.tabular.matrices import open_matrix  # noqa: PLC0415 (start-up time)

            return open_matrix(matrix, schema or Schema(), parser_config, reader_config, source.targets)
        case TextFiles(paths):
            return _open_text_files(paths, parser_config, reader_config)
        case Records(items):
            info = DatasetInfo(EXAMPLES_SOURCE, thread_count=reader_config.threads)
            return IterableDataset(lambda: read_examples(items, parser_config, reader_config), info)


def check_source_matches_schema(source: Source, schema: Schema | None, parser_config: ParserConfig) -> None:
    """Raise if a model with this `schema` cannot read this type of `source`. No file is accessed."""
    _adapt_to_schema(source, schema, parser_config)


def _adapt_to_schema(
    source: Source, schema: Schema | None, parser_config: ParserConfig
) -> TextFiles | Table | Matrix | Records:
    if isinstance(source, DaskCollection):
        raise DataError("this operation does not support a Dask collection; call its compute() method first")
    if schema is not None and schema.columns:
        table = _convert_to_table(source, schema)
        if parser_config.affixes or parser_config.spellings or parser_config.multiline:
            raise SettingsError("affixes, spellings and candidates require Vowpal Wabbit text, not a table")
        return table
    if isinstance(source, Matrix):
        if not source.is_numeric:
            raise DataError(f"the model needs a numeric matrix, got dtype {source.matrix.dtype}")
        return source
    if schema is not None and (schema.hashes_columns or isinstance(source, Table)):
        raise DataError(f"the model was trained on a matrix, and needs one with {schema.width:,} columns")
    if isinstance(source, Table):
        raise DataError(
            "the model did not learn from a table; pass data in the format that it was trained on"
        )
    if source.targets.is_provided:
        raise SettingsError("separate labels and importances require one dictionary, a table or a matrix")
    return source


def _convert_to_table(source: Source, schema: Schema) -> Table:
    match source:
        case Table():
            return source
        case Matrix():
            return source._get_table(schema.names)
        case Records() if source._table is not None:
            return source._table
    names = format_names([column.name for column in schema.columns])
    raise DataError(f"the model needs a table with the columns {names}; {TABLE_FILES_HINT}")


def _open_text_files(
    paths: Sequence[str], parser_config: ParserConfig, reader_config: ReaderConfig
) -> IterableDataset:
    check_files_exist(paths)
    info = DatasetInfo(format_input_names(paths), get_total_size(paths), reader_config.threads)

    def read() -> Iterator[Batch]:
        return read_text(paths, parser_config, reader_config)

    if reader_config.cache is not None:
        return open_cached_dataset(read, info, paths, parser_config, reader_config)
    return IterableDataset(
        read,
        info,
        plan_block_shuffle=lambda seed: plan_text_block_shuffle(paths, parser_config, reader_config, seed),
    )


def _find_paths(data: Any, strings: StringPolicy) -> tuple[str, ...] | None:
    """Return the files that `data` names, or None unless it is a path or a non-empty list or tuple of paths."""
    is_sequence = isinstance(data, list | tuple)
    items = data if isinstance(data, list | tuple) else [data]

    def is_path(item: object) -> bool:
        if not isinstance(item, str):
            return isinstance(item, os.PathLike)
        if strings == "auto":
            return _looks_like_path(item)
        return strings == "paths" or not is_sequence

    if not (items and all(map(is_path, items))):
        return None
    return tuple(
        path for name in map(str, map(os.fspath, items)) for path in expand_local_pattern(name) or [name]
    )


def _looks_like_path(text: str) -> bool:
    """A line of VW text contains "|", and a line of svmlight contains `index:value` after a space."""
    if "|" in text:
        return False
    may_be_svmlight = " " in text and ":" in text
    return (bool(text.strip()) and not may_be_svmlight) or is_url(text) or os.path.exists(text)  # noqa: PTH110


def _is_in_memory_table(data: object) -> bool:
    return not isinstance(data, str | os.PathLike) and is_table(data)


def _has_method(data: object, name: str) -> bool:
    """Checks the type, because a data frame exposes its columns as attributes."""
    return callable(getattr(type(data), name, None))
