"""Opens tables as datasets."""

import contextlib
import copy
import itertools
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from leveret.data.batch import Batch
from leveret.data.block_shuffle import BlockShufflePlan
from leveret.data.cache import open_cached_dataset
from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.dataset import DatasetInfo, IterableDataset
from leveret.data.pipeline import get_cpu_count, ordered_map
from leveret.data.schema import ColumnRoles, Schema, Targets
from leveret.data.streams import STDIN, InputStream, check_files_exist, format_input_names, get_total_size
from leveret.data.tabular.chunks import CHUNK_BYTES
from leveret.data.tabular.encoder import TableEncoder
from leveret.data.tabular.labels import (
    LABEL_COLUMN,
    WEIGHT_COLUMN,
    add_target_columns,
    build_targets_table,
    get_label_name,
)
from leveret.data.tabular.reader import read_table
from leveret.data.tabular.sample import TableSample, get_sample_size
from leveret.data.tabular.schema_inference import infer_schema
from leveret.data.tabular.tables import IN_MEMORY_SOURCE, TableChunk, get_table_format
from leveret.data.tabular.text_files import RandomAccessTable
from leveret.errors import DataError, EmptyDatasetError

_NO_ROWS_MESSAGE = "holds no rows; a table needs column names and at least one row"
_CELLS_PER_BATCH = 2**18  # so that the features of a batch fit in the CPU cache
_MIN_ROWS_PER_BATCH = 2048
_MAX_ENCODER_THREADS = 4


class TableReader:
    """Reads table files, given as `str` paths, or in-memory tables, in order.

    Files that parse to at most `memory_limit_bytes` are parsed once for schema inference and the first pass.
    """

    def __init__(
        self,
        items: Sequence[Any],
        reader_config: ReaderConfig,
        targets: Targets,
        memory_limit_bytes: int = 2**27,
    ) -> None:
        self._items, self._reader_config, self._targets = list(items), reader_config, targets
        self._memory_limit_bytes = memory_limit_bytes
        self._paths = [item for item in items if isinstance(item, str)]
        check_files_exist(self._paths)
        self.name = format_input_names(self._paths) or IN_MEMORY_SOURCE
        self._parsed_chunks: list[TableChunk] | None = None
        self._pipe_directory: tempfile.TemporaryDirectory[str] | None = None

    def infer_schema(self, roles: ColumnRoles, is_ignored: Callable[[str], bool]) -> Schema:
        if self._pipe_directory is None and get_total_size(self._paths) is None:
            self._copy_pipes()
        sample = self._read_sample()
        if not sample.row_count:
            raise EmptyDatasetError(_NO_ROWS_MESSAGE, self.name)
        target_names = add_target_columns(Schema(label=roles.label, weight=roles.weight), self._targets)
        roles = copy.replace(roles, label=target_names.label, weight=target_names.weight)
        schema = infer_schema(sample, roles, is_ignored)
        label = get_label_name(self._targets, schema.names) if schema.label == LABEL_COLUMN else schema.label
        return copy.replace(
            schema, label=label, weight=None if schema.weight == WEIGHT_COLUMN else schema.weight
        )

    def open_dataset(
        self, schema: Schema, parser_config: ParserConfig, *, read_labels: bool, single_span: bool
    ) -> IterableDataset:
        encoder = TableEncoder(
            add_target_columns(schema, self._targets), parser_config, single_span=single_span
        )

        def encode_chunk(indexed_chunk: tuple[int, TableChunk]) -> Batch:
            index, chunk = indexed_chunk
            return encoder.encode_rows(chunk, read_labels=read_labels, is_first_chunk=index == 0)

        def read() -> Iterator[Batch]:
            chunks, self._parsed_chunks = self._parsed_chunks or self._read_chunks(), None
            indexed_chunks = enumerate(_split_chunks(chunks, len(schema.columns)))
            return encode_in_parallel(encode_chunk, indexed_chunks, self._reader_config.threads)

        def plan_block_shuffle(seed: int) -> BlockShufflePlan | None:
            if (table := self._random_access_table) is None:
                return None

            def parse_blocks(block_indices: np.ndarray, rng: np.random.Generator) -> Batch:
                return encoder.encode_rows(table.read_blocks(block_indices, rng), read_labels=read_labels)

            return table.blocks.plan_shuffle(CHUNK_BYTES, seed, parse_blocks)

        info = DatasetInfo(
            self.name,
            get_total_size(self._paths),
            self._reader_config.threads,
            is_scaled=True,
            empty_message=_NO_ROWS_MESSAGE,
            unlabeled_message=_format_unlabeled_message(schema, parser_config),
        )
        if self._reader_config.cache is not None:
            key = {"schema": schema.to_header(), "read_labels": read_labels, "single_span": single_span}
            return open_cached_dataset(read, info, self._paths, parser_config, self._reader_config, key)
        return IterableDataset(read, info, plan_block_shuffle=plan_block_shuffle)

    @cached_property
    def _random_access_table(self) -> RandomAccessTable | None:
        if not self._paths or self._targets.is_provided:
            return None
        format = get_table_format(self._paths[0], self._reader_config.format)
        return RandomAccessTable.from_paths(self._paths, format, self._reader_config)

    def _read_sample(self) -> TableSample:
        with contextlib.suppress(DataError):  # a sequential read reports the first error in the file
            if (table := self._random_access_table) is not None:
                chunk = table.read_sample(get_sample_size(len(table.dialect.names)))
                if len(chunk):
                    return TableSample([chunk])
        return TableSample(self._read_and_keep_chunks())

    def _copy_pipes(self) -> None:
        """A pipe can be read only once, and schema inference needs a pass of its own."""
        self._pipe_directory = tempfile.TemporaryDirectory()
        for index, path in enumerate(self._paths):
            if get_total_size([path]) is None:
                self._items[index] = f"{self._pipe_directory.name}/{index}{Path(path).name}"
                with (
                    sys.stdin.buffer if path == STDIN else Path(path).open("rb") as pipe,
                    Path(self._items[index]).open("wb") as file,
                ):
                    shutil.copyfileobj(pipe, file)

    def _read_chunks(self) -> Iterator[TableChunk]:
        has_targets = self._targets.is_provided
        if has_targets and self._paths:
            raise DataError(
                "labels and weights cannot be passed as arrays with a file; pass their column names",
                self.name,
            )
        targets = build_targets_table(self._targets, sum(map(len, self._items)) if has_targets else 0)
        previous_bytes = previous_rows = 0
        for index, item in enumerate(self._items):
            file_bytes = 0
            name = InputStream.format_name(self._paths[index]) if self._paths else IN_MEMORY_SOURCE
            for chunk in read_table(item, self._reader_config, name):
                file_bytes = chunk.bytes_read
                chunk.bytes_read += previous_bytes
                for column in targets.column_names:
                    chunk.add_column(column, targets[column].chunk(0).slice(previous_rows, len(chunk)))
                previous_rows += len(chunk)
                yield chunk
            previous_bytes += file_bytes

    def _read_and_keep_chunks(self) -> Iterator[TableChunk]:
        chunks: list[TableChunk] = []
        byte_count = 0
        for chunk in self._read_chunks():
            if self._paths:  # the chunks of an in-memory table are views
                byte_count += chunk.records.nbytes
            if byte_count <= self._memory_limit_bytes:
                chunks.append(chunk)
            yield chunk
        self._parsed_chunks = chunks if byte_count <= self._memory_limit_bytes else None


def encode_in_parallel[T](
    encode: Callable[[T], Batch], items: Iterator[T], thread_count: int | None
) -> Iterator[Batch]:
    """Threads start only at the second item, which saves their start-up time on a small input."""
    yield from map(encode, itertools.islice(items, 1))
    if second_item := list(itertools.islice(items, 1)):
        thread_count = min(thread_count or get_cpu_count(), _MAX_ENCODER_THREADS)
        yield from ordered_map(encode, itertools.chain(second_item, items), thread_count)


def _split_chunks(chunks: Iterable[TableChunk], column_count: int) -> Iterator[TableChunk]:
    max_rows = max(_CELLS_PER_BATCH // column_count, _MIN_ROWS_PER_BATCH)
    for chunk in chunks:
        batch_count = -(-len(chunk) // max_rows)
        row_count = -(-len(chunk) // batch_count)
        for start in range(0, len(chunk), row_count):
            yield chunk.slice(start, row_count)


def _format_unlabeled_message(schema: Schema, parser_config: ParserConfig) -> str:
    if parser_config.labels == "costs":
        return (
            f"no cell of the column {schema.label!r} gives a cost; write CLASS:COST for each class, "
            "as in a:0.5 b:2, or set `task='multiclass'`"
        )
    return f"no row has a label in the column {schema.label!r}"
