"""Samplers decide the order of the examples in a pass, and which of them are held out."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from leveret.data.batch import Batch
from leveret.data.dataset import BatchTransform, IndexedDataset, IterableDataset
from leveret.data.pipeline import get_cpu_count, get_parser_thread_count, ordered_map
from leveret.data.sampling import hash_to_unit_interval, is_sorted_by_label, partition_low_discrepancy
from leveret.data.take import take_examples

DEFAULT_WINDOW_BYTES = 2**27
_MIN_BATCH_BYTES, _MAX_BATCH_BYTES = 2**19, 2**21
_MIN_BATCH_COUNT = 8  # so that learning starts while later batches are being assembled
_PROBED_BATCH_COUNT, _PROBED_ROWS_PER_BATCH = 16, 256
_MAX_READS_PER_BATCH = 8

# A batch and its holdout mask: one uint8 per example, or None if no example is held out.
type MaskedBatch = tuple[Batch, np.ndarray | None]
type Seed = int | Sequence[int]


class HoldoutSplit(NamedTuple):
    """Selects held-out examples by their position in the input, so every pass holds out the same ones.

    `after` takes precedence over `period`, and `period` over `fraction`.
    """

    fraction: float = 0.0  # hold out each example with this probability
    period: int = 0  # hold out the examples whose 1-based position is a multiple of this
    after: int = 0  # hold out all but this many leading examples
    seed: int = 0

    @property
    def is_enabled(self) -> bool:
        return bool(self.fraction or self.period or self.after)

    def compute_mask(self, first_example: int, example_count: int) -> np.ndarray | None:
        """Return the holdout mask of `example_count` examples from index `first_example`; None if disabled."""
        return self._is_held_out(first_example, example_count).view(np.uint8) if self.is_enabled else None

    def _is_held_out(self, first_example: int, example_count: int) -> np.ndarray:
        positions = np.arange(first_example + 1, first_example + example_count + 1, dtype=np.uint64)
        if self.after:
            return positions > self.after
        if self.period:
            return np.equal(positions % self.period, 0)
        return hash_to_unit_interval(positions + np.uint64(self.seed)) < self.fraction


NO_HOLDOUT = HoldoutSplit()


class Sampler(Protocol):
    @property
    def preserves_line_numbers(self) -> bool:
        """Whether an error in a yielded batch can be traced to its line in the input."""

    def iter_pass(self) -> Iterator[MaskedBatch]:
        """Yield the batches of the next pass."""

    def iter_holdout(self) -> Iterator[Batch]:
        """Yield only the held-out examples, in a random order that is the same on every call."""


class SequentialSampler:
    """Yields batches in dataset order. For a shard, `first_example` is its offset in the whole input."""

    preserves_line_numbers = True

    def __init__(
        self,
        dataset: IterableDataset,
        holdout: HoldoutSplit = NO_HOLDOUT,
        *,
        first_example: int = 0,
        window_bytes: int = DEFAULT_WINDOW_BYTES,
    ) -> None:
        self.dataset = dataset
        self._holdout, self._first_example, self._window_bytes = holdout, first_example, window_bytes

    def iter_pass(self) -> Iterator[MaskedBatch]:
        first_example = self._first_example
        # `materialize` has already decided whether an indexed dataset may be empty.
        for batch in self.dataset.iter_batches(allow_empty=isinstance(self.dataset, IndexedDataset)):
            yield batch, self._holdout.compute_mask(first_example, len(batch))
            first_example += len(batch)

    def iter_holdout(self) -> Iterator[Batch]:
        if self._holdout.is_enabled:
            dataset = self.dataset.materialize(allow_empty=True)
            yield from _shuffle_holdout(dataset, self._holdout, self._window_bytes, self._first_example)


class BlockShuffleSampler(SequentialSampler):
    """Shuffles while reading, so that a single pass stores nothing. Every pass has the same order.

    Each batch of `dataset` is a random sample of the whole source; see `leveret.data.block_shuffle`.
    """

    @classmethod
    def from_dataset(
        cls, dataset: IterableDataset, seed: int, transform: BatchTransform | None = None
    ) -> Self | None:
        """Return None if the source is small, is sorted by label or has no random access.

        `transform` modifies each batch in place, on the reader threads.
        """
        if dataset.plan_block_shuffle is None or (plan := dataset.plan_block_shuffle(seed)) is None:
            return None
        info = dataset.info._replace(is_shuffled=True)

        def read_batch(index: int) -> Batch:
            batch = plan.read_batch(index)
            batch.bytes_read = (info.total_bytes or 0) * (index + 1) // plan.batch_count
            if transform is not None:
                transform(batch)
            return batch

        def read() -> Iterator[Batch]:
            thread_count = get_parser_thread_count(info.thread_count)
            return ordered_map(read_batch, range(plan.batch_count), thread_count, prefetch=3, use_caller=True)

        return cls(dataset.derive(read, info))


class WindowShuffleSampler:
    """Yields the examples in a new random order on each pass, in memory that does not grow with the data.

    Batches are drawn evenly from the whole dataset until they fill a window of `window_bytes`, whose examples
    are then shuffled together (after CorgiPile: Xu et al., SIGMOD 2022). A dataset that fits in one window is
    shuffled exactly. If the rows are sorted by label, a window takes a fraction of the examples of more
    batches, which are then read several times.

    With `include_holdout`, the held-out examples come last, so they measure the model at the end of the pass.
    """

    preserves_line_numbers = False

    def __init__(
        self,
        dataset: IndexedDataset,
        seed: Seed,
        holdout: HoldoutSplit = NO_HOLDOUT,
        *,
        include_holdout: bool = True,
        window_bytes: int = DEFAULT_WINDOW_BYTES,
    ) -> None:
        self.dataset = dataset
        self._holdout, self._include_holdout, self._window_bytes = holdout, include_holdout, window_bytes
        self._rng = np.random.default_rng(seed)

    def iter_pass(self) -> Iterator[MaskedBatch]:
        def select_training(first_example: int, example_count: int) -> np.ndarray:
            mask = self._holdout.compute_mask(first_example, example_count)
            return np.arange(example_count) if mask is None else np.flatnonzero(mask == 0)

        for batch in _shuffle_in_windows(self.dataset, self._rng, select_training, self._window_bytes):
            yield batch, None
        if self._include_holdout:
            for batch in self.iter_holdout():
                batch.bytes_read = self.dataset.info.total_bytes or 0
                yield batch, np.ones(len(batch), np.uint8)

    def iter_holdout(self) -> Iterator[Batch]:
        if self._holdout.is_enabled:
            yield from _shuffle_holdout(self.dataset, self._holdout, self._window_bytes)


class BatchShuffleSampler:
    """Yields whole batches in a new random order on each pass. It copies nothing and holds out nothing."""

    preserves_line_numbers = True

    def __init__(self, batches: Sequence[Batch], seed: Seed) -> None:
        self._batches = batches
        self._rng = np.random.default_rng(seed)

    def iter_pass(self) -> Iterator[MaskedBatch]:
        for index in self._rng.permutation(len(self._batches)).tolist():
            yield self._batches[index], None

    def iter_holdout(self) -> Iterator[Batch]:
        return iter(())


def create_sampler(
    dataset: IterableDataset,
    holdout: HoldoutSplit,
    *,
    shuffle: bool,
    seed: int,
    window_bytes: int = DEFAULT_WINDOW_BYTES,
) -> Sampler:
    """To `shuffle` a dataset that is not shuffled already, it is materialized."""
    if shuffle and not dataset.info.is_shuffled:
        return WindowShuffleSampler(dataset.materialize(), seed, holdout, window_bytes=window_bytes)
    return SequentialSampler(dataset, holdout, window_bytes=window_bytes)


# Maps a batch's (first_example, example_count) to the indices of the examples to include.
type _ExampleSelector = Callable[[int, int], np.ndarray]


class _Window(NamedTuple):
    """Batches to shuffle together. Of their examples, it contains one of `bucket_count` hash buckets."""

    batch_indices: np.ndarray
    bucket: int = 0
    bucket_count: int = 1
    salt: int = 0


class _OutputBatch(NamedTuple):
    """Example `i` of the output is example `example_indices[i]` of `batches[batch_indices[i]]`."""

    batches: list[Batch]
    batch_indices: np.ndarray
    example_indices: np.ndarray
    bytes_read: int


def _shuffle_holdout(
    dataset: IndexedDataset, holdout: HoldoutSplit, window_bytes: int, example_offset: int = 0
) -> Iterator[Batch]:
    def select_holdout(first_example: int, example_count: int) -> np.ndarray:
        return np.flatnonzero(holdout._is_held_out(example_offset + first_example, example_count))

    return _shuffle_in_windows(dataset, np.random.default_rng(holdout.seed), select_holdout, window_bytes)


def _shuffle_in_windows(
    dataset: IndexedDataset, rng: np.random.Generator, select_examples: _ExampleSelector, window_bytes: int
) -> Iterator[Batch]:
    if not dataset.example_count:
        return iter(())
    example_counts = np.array([size.example_count for size in dataset.batch_sizes])
    first_examples = np.cumsum(example_counts) - example_counts
    batch_bytes = np.clip(dataset.byte_count // _MIN_BATCH_COUNT, _MIN_BATCH_BYTES, _MAX_BATCH_BYTES)
    examples_per_batch = max(int(batch_bytes * dataset.example_count / dataset.byte_count), 1)

    def load_batch(index: int, window: _Window) -> tuple[Batch, np.ndarray]:
        batch, first_example = dataset[index], int(first_examples[index])
        selected = select_examples(first_example, len(batch))
        if window.bucket_count == 1:
            return batch, selected
        hashes = hash_to_unit_interval((selected + first_example + window.salt).astype(np.uint64))
        selected = selected[(hashes * window.bucket_count).astype(int) == window.bucket]
        return take_examples([batch], np.zeros_like(selected), selected), np.arange(len(selected))

    def plan_batches() -> Iterator[_OutputBatch]:
        planned_count = 0
        for window in _plan_windows(dataset, rng, window_bytes):
            loaded = [load_batch(index, window) for index in window.batch_indices]
            batches = [batch for batch, _ in loaded]
            batch_indices = np.repeat(np.arange(len(loaded)), [len(selected) for _, selected in loaded])
            example_indices = np.concatenate([selected for _, selected in loaded])
            permutation = rng.permutation(len(batch_indices))
            for start in range(0, len(permutation), examples_per_batch):
                indices = permutation[start : start + examples_per_batch]
                planned_count += len(indices)
                bytes_read = (dataset.info.total_bytes or 0) * planned_count // dataset.example_count
                yield _OutputBatch(batches, batch_indices[indices], example_indices[indices], bytes_read)
            del loaded, batches  # release this window before the next one is loaded

    def assemble_batch(output: _OutputBatch) -> Batch:
        batch: Batch = take_examples(output.batches, output.batch_indices, output.example_indices)
        batch.source, batch.bytes_read = dataset.info.name, output.bytes_read
        return batch

    if dataset.example_count <= examples_per_batch:
        return map(assemble_batch, plan_batches())
    thread_count = min(dataset.info.thread_count or get_cpu_count(), 2)
    return ordered_map(assemble_batch, plan_batches(), thread_count, use_caller=True)


def _plan_windows(dataset: IndexedDataset, rng: np.random.Generator, window_bytes: int) -> list[_Window]:
    window_count = -(-dataset.byte_count // window_bytes)
    if window_count == 1:
        return [_Window(np.arange(len(dataset)))]
    probed_indices = np.unique(np.linspace(0, len(dataset) - 1, _PROBED_BATCH_COUNT).astype(int))
    bucket_count, salt = 1, 0
    if is_sorted_by_label((dataset[index] for index in probed_indices), _PROBED_ROWS_PER_BATCH):
        bucket_count, salt = min(window_count, _MAX_READS_PER_BATCH), int(rng.integers(2**60))
    return [
        _Window(batch_indices, bucket, bucket_count, salt)
        for bucket in range(bucket_count)
        for batch_indices in partition_low_discrepancy(len(dataset), -(-window_count // bucket_count), rng)
    ]
