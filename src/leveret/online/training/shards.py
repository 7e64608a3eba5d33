"""Shards: the parts of the data that a map-reduce solver processes independently."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from xxhash import xxh3_64

from leveret.data.batch import Batch
from leveret.data.dataset import DatasetInfo, IndexedDataset
from leveret.data.file_ranges import FileRange
from leveret.data.take import take_examples
from leveret.errors import DataError
from leveret.parallel.executor import Executor

_TYPICAL_SHARD_COUNT = 8
_MIN_BYTES_PER_SHARD, _MAX_BYTES_PER_SHARD = 2**20, 2**29
_MAX_DEFAULT_SHARD_COUNT = 4096
_MIN_BATCHES_PER_SHARD = 8


class Shard(ABC):
    """Read where it is first needed, and kept there.

    Whatever it caches follows from its definition, so a copy on another worker gives the same results.
    """

    index = 0
    first_example = 0  # its offset in the whole data, where that is known; the holdout split depends on it

    @abstractmethod
    def read_dataset(self) -> IndexedDataset:
        """Unlike the whole data, it may be empty."""

    @cached_property
    def dataset(self) -> IndexedDataset:
        return self.read_dataset()

    @cached_property
    def outliers(self) -> list[DataError]:
        """Values that `read_dataset` has clipped."""
        return []

    @cached_property
    def _cache(self) -> dict[Hashable, Any]:
        return {}

    def get_cached[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = compute()
        value: T = self._cache[key]
        return value

    def iter_batches(self) -> Iterator[tuple[int, Batch]]:
        """Yield each batch with the offset of its first example."""
        offset = self.first_example
        for index in range(len(self.dataset)):
            batch = self.dataset[index]
            yield offset, batch
            offset += len(batch)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("dataset", "outliers", "_cache")
        }


@dataclass(eq=False)
class DatasetShard(Shard):
    """Batches that this process has read. They are pickled with the shard."""

    batches: IndexedDataset
    index: int = 0
    first_example: int = 0

    def read_dataset(self) -> IndexedDataset:
        return self.batches


@dataclass(frozen=True)
class ShardedData:
    """Shards as `executor.scatter` returned them."""

    executor: Executor
    shards: Sequence[Any]
    info: DatasetInfo
    files: Sequence[
        FileRange
    ] = ()  # if workers read byte ranges of these, line numbers are relative to a range
    local_dataset: IndexedDataset | None = None  # all of the data, if this process has read it
    outliers: Sequence[DataError] = ()  # clipped before the data was split

    def compute_fingerprint(self) -> str:
        fingerprint: str = self.executor.map_reduce(_hash_shard, _hash_strings, self.shards)
        return fingerprint


def choose_shard_count(byte_count: int) -> int:
    """It does not depend on the number of workers, so neither does the model."""
    if byte_count < _TYPICAL_SHARD_COUNT * _MAX_BYTES_PER_SHARD:
        return min(max(byte_count // _MIN_BYTES_PER_SHARD, 1), _TYPICAL_SHARD_COUNT)
    return min(-(-byte_count // _MAX_BYTES_PER_SHARD), _MAX_DEFAULT_SHARD_COUNT)


def split_contiguous(dataset: IndexedDataset, shard_count: int) -> list[Shard]:
    """Split into runs of consecutive examples."""
    dataset = _ensure_enough_batches(dataset, shard_count)
    offsets = [0, *itertools.accumulate(size.example_count for size in dataset.batch_sizes)]
    runs = np.array_split(np.arange(len(dataset)), min(shard_count, len(dataset)))
    return [
        DatasetShard(dataset.select(run.tolist()), index, offsets[run[0]]) for index, run in enumerate(runs)
    ]


def split_round_robin(dataset: IndexedDataset, shard_count: int) -> list[Shard]:
    """Split into shards that each span the data, so that they have the same distribution even if it is sorted."""
    dataset = _ensure_enough_batches(dataset, shard_count)
    indices = range(len(dataset))
    return [
        DatasetShard(dataset.select(indices[index::shard_count]), index) for index in indices[:shard_count]
    ]


def select_examples(batch: Batch, indices: np.ndarray) -> Batch:
    selection = take_examples([batch], np.zeros_like(indices), indices)
    selection.source, selection.byte_offset = batch.source, batch.byte_offset
    return selection


def _ensure_enough_batches(dataset: IndexedDataset, shard_count: int) -> IndexedDataset:
    target_count = shard_count * _MIN_BATCHES_PER_SHARD
    if shard_count == 1 or len(dataset) >= target_count:
        return dataset
    batch_size, batches = -(-dataset.example_count // target_count), []
    for batch in dataset.iter_batches():
        for start in range(0, len(batch), batch_size):
            batches.append(select_examples(batch, np.arange(start, min(start + batch_size, len(batch)))))
            if not start:
                batches[-1].bad_rows = [
                    (batch.first_line + line, column, message) for line, column, message in batch.bad_rows
                ]
    return IndexedDataset.from_batches(batches, dataset.info)


def _hash_shard(shard: Shard) -> str:
    digest = xxh3_64()
    for _, batch in shard.iter_batches():
        arrays = batch.get_arrays()
        for name in ("hashes", "values", "lines", "text"):
            digest.update(arrays[name].tobytes())
        digest.update(arrays["entries"]["cost"].tobytes())
    return digest.hexdigest()


def _hash_strings(strings: list[str]) -> str:
    return xxh3_64("".join(strings).encode()).hexdigest()
