import pickle

import numpy as np
import pytest

from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.dataset import UNLIMITED_MEMORY, DatasetInfo, IndexedDataset, IterableDataset
from leveret.data.examples import read_examples
from leveret.data.folds import Folds
from leveret.errors import DataError, EmptyDatasetError

INFO = DatasetInfo("numbers", total_bytes=100, thread_count=1, is_scaled=True)
LABELS = [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11]]
MEMORY_LIMITS = [0, 600, UNLIMITED_MEMORY]


def create_batch(labels):
    (batch,) = read_examples([f"{label} | x" for label in labels], ParserConfig(), ReaderConfig())
    return batch


def create_single_use_dataset():
    batches = map(create_batch, LABELS)
    return IterableDataset(lambda: batches, INFO)


def get_labels(batches):
    return [batch.get_arrays()["lines"]["label"].tolist() for batch in batches]


@pytest.mark.parametrize("memory_limit_bytes", MEMORY_LIMITS)
def test_materialize_supports_random_access_and_repeated_passes(memory_limit_bytes):
    with create_single_use_dataset().materialize(memory_limit_bytes) as dataset:
        assert (len(dataset), dataset.example_count, dataset.info) == (4, 12, INFO)
        assert dataset.is_in_memory == (dataset.byte_count <= memory_limit_bytes)
        assert get_labels([dataset[3], dataset[0]]) == [LABELS[3], LABELS[0]]
        assert get_labels(dataset.iter_batches()) == get_labels(dataset.iter_batches()) == LABELS
        assert get_labels(dataset.select([1, 3]).iter_batches()) == LABELS[1::2]
        assert dataset.materialize() is dataset.make_repeatable() is dataset


def test_record_reads_source_lazily():
    batches = map(create_batch, LABELS)
    with IterableDataset(lambda: batches, INFO).record() as dataset:
        next(dataset.iter_batches())
        assert get_labels(batches) == LABELS[1:]


@pytest.mark.parametrize("memory_limit_bytes", MEMORY_LIMITS)
@pytest.mark.parametrize("consumed_count", range(5))
def test_recording_resumes_after_partial_pass(memory_limit_bytes, consumed_count):
    with create_single_use_dataset().record(memory_limit_bytes) as dataset:
        batches = dataset.iter_batches()
        for _ in range(consumed_count):
            next(batches)
        batches.close()
        assert get_labels(dataset.iter_batches()) == LABELS
        assert get_labels(dataset.materialize().iter_batches()) == LABELS


def test_recording_reraises_source_error_instead_of_truncating():
    def read():
        yield create_batch(LABELS[0])
        raise DataError("invalid row")

    with IterableDataset(read, INFO).record() as dataset:
        for _ in range(2):
            with pytest.raises(DataError, match="invalid row"):
                dataset.materialize()


def test_empty_dataset_raises_unless_allowed():
    dataset = IterableDataset(lambda: iter(()), INFO)
    with pytest.raises(EmptyDatasetError, match="numbers: holds no examples"):
        list(dataset.iter_batches())
    with pytest.raises(EmptyDatasetError):
        dataset.materialize()
    assert list(dataset.iter_batches(allow_empty=True)) == []
    assert dataset.materialize(allow_empty=True).example_count == 0


def test_take_truncates_last_batch():
    assert get_labels(create_single_use_dataset().take(5).iter_batches()) == [[0, 1, 2], [3, 4]]


def test_transform_runs_once_per_recorded_batch():
    def negate_labels(batch):
        batch.get_arrays()["lines"]["label"] *= -1

    with create_single_use_dataset().apply(negate_labels).record(0) as dataset:
        expected = [[-label for label in labels] for labels in LABELS]
        assert get_labels(dataset.iter_batches()) == get_labels(dataset.iter_batches()) == expected


def test_close_finalizes_abandoned_pass_of_derived_dataset():
    events = []

    def read():
        try:
            yield from map(create_batch, LABELS)
        finally:
            events.append("closed")

    with IterableDataset(read, INFO) as dataset:
        batches = dataset.take(10).record().iter_batches()
        next(batches)
        assert not events
    assert events == ["closed"]


def test_spilled_selection_is_unpickled_into_memory():
    with create_single_use_dataset().materialize(0) as dataset:
        restored = pickle.loads(pickle.dumps(dataset.select([0, 2])))
    assert isinstance(restored, IndexedDataset)
    assert restored.is_in_memory
    assert (get_labels(restored.iter_batches()), restored.info) == (LABELS[::2], INFO)


def test_folds_partition_examples_and_survive_pickling():
    dataset = create_single_use_dataset().materialize()
    folds = Folds.from_dataset(dataset, np.random.default_rng(0), max_examples=100, max_bytes=2**20)
    assert sorted(label for labels in get_labels(folds) for label in labels) == list(range(12))
    restored = pickle.loads(pickle.dumps(folds))
    assert restored.is_complete
    assert list(map(get_labels, restored.parts)) == list(map(get_labels, folds.parts))
