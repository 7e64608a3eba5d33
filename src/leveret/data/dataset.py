"""Datasets of batches: `IterableDataset` streams them, and `IndexedDataset` adds random access.

A dataset is a context manager. Closing it stops its reader threads, deletes its temporary files and closes
every dataset derived from it.
"""

import contextlib
import io
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import NamedTuple, Self, override

import numpy as np

from leveret.data.batch import Batch
from leveret.data.batch_codec import BatchCodec, end_batches, read_batches, write_batch
from leveret.data.block_shuffle import BlockShufflePlan
from leveret.data.pipeline import prefetch_items
from leveret.errors import EmptyDatasetError
from leveret.io.spill import SpillStore

DEFAULT_MEMORY_LIMIT_BYTES = 2**25
UNLIMITED_MEMORY = 2**62
NO_EXAMPLES_MESSAGE = "holds no examples; expected one example per line"
NO_LABELS_MESSAGE = (
    "no example has a label; in VW format a token that touches the first '|' is a tag, "
    "so write '1 |a', not '1|a'"
)

type BatchTransform = Callable[[Batch], None]


class DatasetInfo(NamedTuple):
    """What is known about a dataset before it is read."""

    name: str  # for messages
    total_bytes: int | None = None  # `bytes_read` of the last batch (rows, for a matrix); None for a stream
    thread_count: int | None = None  # for any work on the dataset; None selects it automatically
    is_scaled: bool = False  # feature values are standardized
    is_shuffled: bool = False  # examples already come in random order
    empty_message: str = NO_EXAMPLES_MESSAGE
    unlabeled_message: str = NO_LABELS_MESSAGE


class BatchSize(NamedTuple):
    example_count: int
    byte_count: int


class IterableDataset:
    """A stream of batches. Each pass calls `read` again, so a pipe or an iterator supports only one pass.

    `plan_block_shuffle(seed)` is provided by sources with random access; see `BlockShuffleSampler`.
    """

    def __init__(
        self,
        read: Callable[[], Iterator[Batch]],
        info: DatasetInfo,
        *,
        plan_block_shuffle: Callable[[int], BlockShufflePlan | None] | None = None,
    ) -> None:
        self.info = info
        self.plan_block_shuffle = plan_block_shuffle
        self._read = read
        self._resources = contextlib.ExitStack()

    def iter_batches(self, *, allow_empty: bool = False) -> Generator[Batch]:
        """Yield one pass. Unless `allow_empty`, a pass without examples raises `EmptyDatasetError`."""
        example_count = 0
        with contextlib.closing(self._read_pass()) as batches:
            self._resources.callback(batches.close)  # the caller may abandon the pass without closing it
            for batch in batches:
                example_count += len(batch)
                yield batch
        if not (example_count or allow_empty):
            raise EmptyDatasetError(self.info.empty_message, self.info.name)

    def materialize(
        self, memory_limit_bytes: int = DEFAULT_MEMORY_LIMIT_BYTES, *, allow_empty: bool = False
    ) -> IndexedDataset:
        """Read and store all batches; those beyond `memory_limit_bytes` spill to a temporary file.

        A dataset that is already recorded or indexed reuses its store, with that store's limit.
        """
        indexed = self._create_indexed(memory_limit_bytes)
        if not (indexed.example_count or allow_empty):
            raise EmptyDatasetError(self.info.empty_message, self.info.name)
        return indexed

    def record(self, memory_limit_bytes: int = DEFAULT_MEMORY_LIMIT_BYTES) -> IterableDataset:
        """Return a dataset that stores each batch when it is first yielded, and replays it in later passes.

        This is the lazy form of `materialize`: the first pass can learn while the source is being parsed.
        """
        return self._resources.enter_context(_RecordedDataset(self, memory_limit_bytes))

    def make_repeatable(self) -> IterableDataset:
        """Return a dataset that supports several passes while parsing its source only once."""
        return self.record()

    def derive(self, read: Callable[[], Iterator[Batch]], info: DatasetInfo | None = None) -> IterableDataset:
        """Return a dataset of other batches that is closed with this one and, by default, has its `info`."""
        return self._resources.enter_context(IterableDataset(read, info or self.info))

    def apply(self, transform: BatchTransform) -> IterableDataset:
        """Return a dataset that modifies each batch in place with `transform` before yielding it."""

        def read() -> Iterator[Batch]:
            for batch in self.iter_batches(allow_empty=True):
                transform(batch)
                yield batch

        return self.derive(read)

    def take(self, example_count: int) -> IterableDataset:
        """Return a dataset of the first `example_count` examples."""

        def read() -> Iterator[Batch]:
            remaining = example_count
            for batch in self.iter_batches(allow_empty=True):
                yield batch if len(batch) <= remaining else _truncate_batch(batch, remaining)
                remaining -= len(batch)
                if remaining <= 0:
                    return

        return self.derive(read, self.info._replace(total_bytes=None))

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read_pass(self) -> Generator[Batch]:
        yield from self._read()

    def _create_indexed(self, memory_limit_bytes: int) -> IndexedDataset:
        recording = _Recording(self.iter_batches(allow_empty=True), memory_limit_bytes)
        self._resources.callback(recording.close)
        return recording.finish(self.info)


class IndexedDataset(IterableDataset):
    """Stored batches of known sizes, which any thread may fetch by index. It is unpickled into memory."""

    def __init__(
        self,
        store: SpillStore[Batch],
        store_indices: Sequence[int],
        batch_sizes: Iterable[BatchSize],
        info: DatasetInfo,
    ) -> None:
        super().__init__(lambda: _iter_stored_batches(store, store_indices), info)
        self._store, self._store_indices = store, store_indices
        self.batch_sizes = tuple(batch_sizes)
        self.example_count = sum(size.example_count for size in self.batch_sizes)
        self.byte_count = sum(size.byte_count for size in self.batch_sizes)
        self.is_in_memory = all(map(store.is_in_memory, store_indices))

    @staticmethod
    def from_batches(batches: Iterable[Batch], info: DatasetInfo) -> IndexedDataset:
        """Keep all `batches` in memory. There may be none."""
        return IterableDataset(lambda: iter(batches), info).materialize(UNLIMITED_MEMORY, allow_empty=True)

    def __len__(self) -> int:
        return len(self._store_indices)

    def __getitem__(self, index: int) -> Batch:
        return self._store[self._store_indices[index]]

    def select(self, indices: Sequence[int]) -> IndexedDataset:
        """Return a view of the batches at `indices`. Closing the view leaves this dataset open."""
        store_indices = [self._store_indices[index] for index in indices]
        batch_sizes = [self.batch_sizes[index] for index in indices]
        return self._resources.enter_context(
            IndexedDataset(self._store, store_indices, batch_sizes, self.info)
        )

    @override
    def make_repeatable(self) -> Self:
        return self

    @override
    def __reduce__(self) -> tuple[object, ...]:
        stream = io.BytesIO()
        for index in range(len(self)):
            write_batch(stream, self[index])
        end_batches(stream)
        # As an array, the content can be transferred out of band, without a copy.
        return _unpickle_dataset, (np.frombuffer(stream.getbuffer(), np.uint8), self.info)

    @override
    def _create_indexed(self, memory_limit_bytes: int) -> Self:
        return self


class _Recording:
    """Stores batches as they are first read. A pass that stops early loses nothing: the next one resumes."""

    def __init__(self, batches: Generator[Batch], memory_limit_bytes: int) -> None:
        self._unread_batches = batches
        self._store = SpillStore(BatchCodec(), memory_limit_bytes)
        self._batch_sizes: list[BatchSize] = []
        self._error: BaseException | None = None

    def iter_batches(self) -> Iterator[Batch]:
        stored_count = len(self._store)
        yield from _iter_stored_batches(self._store, range(stored_count))
        for index in itertools.count(stored_count):
            batch = self._store[index] if index < len(self._store) else self._record_next_batch()
            if batch is None:
                return
            yield batch

    def finish(self, info: DatasetInfo) -> IndexedDataset:
        """Record the remaining batches, and return all of them."""
        while self._record_next_batch() is not None:
            pass
        indexed = IndexedDataset(self._store, range(len(self._store)), self._batch_sizes, info)
        indexed._resources.callback(self._store.close)
        return indexed

    def close(self) -> None:
        self._unread_batches.close()
        self._store.close()

    def _record_next_batch(self) -> Batch | None:
        if self._error is not None:  # a generator that has raised would look like the end of the data
            raise self._error
        try:
            batch = next(self._unread_batches, None)
            if batch is not None:
                size = BatchSize(len(batch), sum(array.nbytes for array in batch.get_arrays().values()))
                self._store.append(batch, size.byte_count)
                self._batch_sizes.append(size)
        except BaseException as error:
            self._error = error
            raise
        return batch


class _RecordedDataset(IterableDataset):
    def __init__(self, source: IterableDataset, memory_limit_bytes: int) -> None:
        self._recording = _Recording(source.iter_batches(allow_empty=True), memory_limit_bytes)
        super().__init__(self._recording.iter_batches, source.info)
        self._resources.callback(self._recording.close)

    @override
    def make_repeatable(self) -> Self:
        return self

    @override
    def _create_indexed(self, memory_limit_bytes: int) -> IndexedDataset:
        return self._resources.enter_context(self._recording.finish(self.info))


def _iter_stored_batches(store: SpillStore[Batch], indices: Sequence[int]) -> Iterator[Batch]:
    """Spilled batches are prefetched on a background thread."""
    for is_in_memory, run in itertools.groupby(indices, store.is_in_memory):
        batches = map(store.__getitem__, list(run))
        yield from batches if is_in_memory else prefetch_items(batches)


def _unpickle_dataset(content: np.ndarray, info: DatasetInfo) -> IndexedDataset:
    return IndexedDataset.from_batches(read_batches(io.BytesIO(content.data)), info)


def _truncate_batch(batch: Batch, example_count: int) -> Batch:
    arrays = batch.get_arrays()
    examples = arrays["examples"][:example_count]
    lines = arrays["lines"][: examples["end"].max()]
    entries = arrays["entries"][: lines["entries"]["end"].max()]
    truncated = Batch.from_arrays({**arrays, "examples": examples, "lines": lines, "entries": entries})
    truncated.source, truncated.byte_offset = batch.source, batch.byte_offset
    truncated.first_line, truncated.skip_bad_rows = batch.first_line, batch.skip_bad_rows
    truncated.bad_rows = [bad_row for bad_row in batch.bad_rows if bad_row[0] <= lines["number"][-1]]
    return truncated
