"""Shards that workers read themselves: byte ranges of files, and partitions of Dask data frames and arrays."""

import contextlib
import heapq
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from leveret.data.batch import Batch
from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.dataset import DatasetInfo, IndexedDataset, IterableDataset
from leveret.data.file_ranges import FileRange, is_url
from leveret.data.outliers import clip_outliers
from leveret.data.schema import NO_TARGETS, Schema, Targets
from leveret.data.source import open_dataset, resolve_source
from leveret.data.tabular.tables import is_table
from leveret.data.text.reader import read_text
from leveret.errors import DataError
from leveret.online.resolution import create_parser_config
from leveret.online.settings import Settings
from leveret.online.training.shards import Shard

_RANGES_PER_SHARD = 16
_MIN_RANGE_BYTES = 2**12


class Partition(NamedTuple):
    name: str
    rows: Any
    labels: Any
    weights: Any


@dataclass(frozen=True)
class ShardReader:
    """How every shard turns its input into batches."""

    schema: Schema | None
    parser_config: ParserConfig
    reader_config: ReaderConfig
    read_labels: bool

    @classmethod
    def create(
        cls,
        settings: Settings,
        schema: Schema | None,
        reader_config: ReaderConfig,
        *,
        read_labels: bool = True,
    ) -> Self:
        """Shards are read in parallel, so each gets one thread."""
        return cls(schema, create_parser_config(settings), replace(reader_config, threads=1), read_labels)

    def iter_batches(self, parts: Sequence[FileRange | Partition]) -> Iterator[Batch]:
        for part in parts:
            if isinstance(part, Partition):
                if part.rows.shape[0]:
                    yield from self._read_table(part.rows, part.name, Targets(part.labels, part.weights))
            elif self.schema is not None and self.schema.columns:
                with open_local_copy(part) as path:
                    yield from self._read_table(path, part.name)
            else:
                yield from read_text(
                    [part.align(multiline=self.parser_config.multiline)],
                    self.parser_config,
                    self.reader_config,
                )

    def _read_table(self, data: Any, name: str, targets: Targets = NO_TARGETS) -> Iterator[Batch]:
        """Batches and errors carry `name`, not that of a temporary copy."""
        try:
            source = resolve_source(data, self.reader_config, targets=targets)
            with open_dataset(
                source, self.schema, self.parser_config, read_labels=self.read_labels
            ) as dataset:
                for batch in dataset.iter_batches(allow_empty=True):
                    batch.source = name
                    yield batch
        except DataError as error:
            raise DataError(error.message, name, error.line, error.column) from None


@dataclass(eq=False)
class SourceShard(Shard):
    parts: Sequence[FileRange | Partition]
    reader: ShardReader
    index: int = 0
    memory_limit_bytes: int = 0
    clip_outliers: bool = False

    def read_dataset(self) -> IndexedDataset:
        parts, reader, outliers = self.parts, self.reader, self.outliers
        info = DatasetInfo(", ".join(dict.fromkeys(part.name for part in parts)))
        dataset = IterableDataset(lambda: reader.iter_batches(parts), info)
        weakref.finalize(self, dataset.close)  # else a reference cycle keeps the batches until a collection
        if self.clip_outliers:
            dataset = dataset.apply(lambda batch: outliers.extend(clip_outliers(batch)))
        return dataset.materialize(self.memory_limit_bytes, allow_empty=True)


@contextlib.contextmanager
def open_local_copy(file: FileRange) -> Iterator[Path]:
    """Yield the file's own path or, for a URL, that of a temporary copy."""
    if not is_url(file.location):
        yield Path(file.location)
        return
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "copy" + "".join(Path(file.name).suffixes[-2:]))
        with file.open() as source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        yield path


def split_files(files: Sequence[FileRange], reader_config: ReaderConfig, max_bytes: int) -> list[FileRange]:
    """Split uncompressed text into ranges of at most `max_bytes`; other files stay whole."""
    ranges = []
    for file in files:
        if len(file) <= max_bytes or is_table(file.name, reader_config.format) or file.is_compressed():
            ranges.append(file)
        else:
            ranges += file.split(max_bytes)
    return ranges


def group_file_ranges(
    files: Sequence[FileRange], reader_config: ReaderConfig, max_groups: int
) -> list[list[FileRange]]:
    """Return groups of equal size. They take ranges in turn, so they have the same distribution in a sorted file."""
    range_bytes = max(-(-sum(map(len, files)) // (max_groups * _RANGES_PER_SHARD)), _MIN_RANGE_BYTES)
    ranges = split_files(files, reader_config, range_bytes)
    groups: list[list[FileRange]] = [[] for _ in range(min(max_groups, len(ranges)))]
    loads = [(0, index) for index in range(len(groups))]
    for file_range in ranges:
        load, index = loads[0]
        groups[index].append(file_range)
        heapq.heapreplace(loads, (load + len(file_range) + 1, index))
    return groups


def align_collection(collection: Any, targets: Targets) -> list[Any]:
    """Return the rows, labels and weights as Dask collections with the same partitions, or None."""
    import dask.array  # noqa: PLC0415 (optional extra)

    is_array = isinstance(collection, dask.array.Array)
    rows = collection.rechunk({1: -1}) if is_array else collection

    def align_column(column: Any) -> Any:
        if is_array and not hasattr(column, "divisions"):  # importing dask.dataframe would require pandas
            column = dask.array.asarray(column)
            if column.chunks[0] != rows.chunks[0] and column.shape == rows.shape[:1]:
                return column.rechunk(rows.chunks[:1])
        if not dask.is_dask_collection(column):
            raise DataError("with a Dask data frame, `label` must be the name of a column or a Dask series")
        return column

    return [rows, *(None if column is None else align_column(column) for column in targets)]


def create_delayed_partitions(collection: Any, targets: Targets) -> list[Any]:
    """Return a delayed `Partition` for each partition of the collection."""
    import dask  # noqa: PLC0415 (optional extra)

    rows, *columns = (
        None if each is None else _list_delayed_parts(each) for each in align_collection(collection, targets)
    )
    assert rows is not None
    if any(column is not None and len(column) != len(rows) for column in columns):
        raise DataError(
            "the labels and importance weights need the same partitions as the rows; repartition them"
        )
    filled_columns = [column or [None] * len(rows) for column in columns]
    return [
        dask.delayed(Partition)(f"partition {index}", *parts)
        for index, parts in enumerate(zip(rows, *filled_columns, strict=True))
    ]


def _list_delayed_parts(collection: Any) -> list[Any]:
    parts = collection.to_delayed()
    return parts if isinstance(parts, list) else list(parts.ravel())


def get_default_client() -> object | None:
    """Return the Dask client that is open in this process, if there is one."""
    distributed = sys.modules.get("distributed")
    with contextlib.suppress(ValueError):
        return distributed.default_client() if distributed else None
    return None
