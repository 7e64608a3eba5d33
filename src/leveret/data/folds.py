"""A random in-memory sample of a dataset, partitioned for cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leveret.data.batch import Batch
from leveret.data.dataset import IndexedDataset
from leveret.data.sampling import hash_to_unit_interval
from leveret.data.take import take_examples

_BATCHES_PER_PART = 4  # so that their order can change from pass to pass
_MIN_EXAMPLES_FOR_TEN_FOLDS = 50_000

type _FoldsState = tuple[list[list[dict[str, np.ndarray]]], bool]


@dataclass
class Folds:
    """Fold k validates on `parts[k]` and trains on the other parts. It can be pickled."""

    parts: list[list[Batch]]
    is_complete: bool  # the sample is the whole dataset

    @staticmethod
    def from_dataset(
        dataset: IndexedDataset, rng: np.random.Generator, max_examples: int, max_bytes: int
    ) -> Folds:
        fraction = min(max_examples / dataset.example_count, max_bytes / dataset.byte_count)
        batches = list(_sample_batches(dataset, fraction, salt=int(rng.integers(2**62))))
        batch_indices = np.repeat(np.arange(len(batches)), list(map(len, batches)))
        example_indices = np.concatenate([np.arange(len(batch)) for batch in batches])
        fold_count = 10 if len(batch_indices) >= _MIN_EXAMPLES_FOR_TEN_FOLDS else 5
        parts = [
            [
                take_examples(batches, batch_indices[indices], example_indices[indices])
                for indices in np.array_split(part, _BATCHES_PER_PART)
            ]
            for part in np.array_split(rng.permutation(len(batch_indices)), fold_count)
        ]
        folds = Folds(parts, is_complete=fraction >= 1)
        for batch in folds:
            batch.source = dataset.info.name
        return folds

    def __iter__(self) -> Iterator[Batch]:
        return (batch for part in self.parts for batch in part)

    @property
    def example_count(self) -> int:
        return sum(map(len, self))

    def count_required_folds(self, holdout_count: int) -> int:
        """Return how many folds it takes to validate on `holdout_count` examples."""
        return min(-(-holdout_count * len(self.parts) // max(self.example_count, 1)), len(self.parts))

    def get_training_batches(self, fold: int) -> list[Batch]:
        return [batch for index, part in enumerate(self.parts) if index != fold for batch in part]

    def __getstate__(self) -> _FoldsState:
        return [[batch.get_arrays() for batch in part] for part in self.parts], self.is_complete

    def __setstate__(self, state: _FoldsState) -> None:
        parts, self.is_complete = state
        self.parts = [list(map(Batch.from_arrays, part)) for part in parts]


def _sample_batches(dataset: IndexedDataset, fraction: float, salt: int) -> Iterator[Batch]:
    first_key = salt
    for index, (example_count, _) in enumerate(dataset.batch_sizes):
        batch = dataset[index]
        if fraction < 1:
            keys = np.arange(first_key, first_key + example_count, dtype=np.uint64)
            selected = np.flatnonzero(hash_to_unit_interval(keys) < fraction)
            batch = take_examples([batch], np.zeros_like(selected), selected)
        yield batch
        first_key += example_count
