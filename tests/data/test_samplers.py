import numpy as np
import pytest

from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.dataset import DatasetInfo, IndexedDataset
from leveret.data.examples import read_examples
from leveret.data.samplers import (
    NO_HOLDOUT,
    BatchShuffleSampler,
    BlockShuffleSampler,
    HoldoutSplit,
    SequentialSampler,
    WindowShuffleSampler,
    create_sampler,
)
from leveret.data.schema import Schema, Targets
from leveret.data.source import open_dataset, resolve_source

EXAMPLE_COUNT = 2000
HOLDOUT = HoldoutSplit(fraction=0.2, seed=3)


def create_dataset(labels):
    """Each example is identified by its label."""
    batches = [
        next(read_examples([f"{label} | x" for label in group], ParserConfig(), ReaderConfig()))
        for group in np.array_split(labels, 20)
    ]
    return IndexedDataset.from_batches(batches, DatasetInfo("numbers"))


@pytest.fixture
def dataset():
    return create_dataset(np.arange(EXAMPLE_COUNT))


def get_labels(batch):
    return batch.get_arrays()["lines"]["label"].astype(int)


def run_pass(sampler):
    """Return the labels of the training examples and of the held-out examples, in order."""
    training, holdout = [], []
    for batch, mask in sampler.iter_pass():
        is_held_out = np.zeros(len(batch), bool) if mask is None else mask.astype(bool)
        training += get_labels(batch)[~is_held_out].tolist()
        holdout += get_labels(batch)[is_held_out].tolist()
    return training, holdout


@pytest.mark.parametrize(
    ("holdout", "expected"),
    [
        (HoldoutSplit(period=3), [0, 0, 1, 0, 0, 1]),
        (HoldoutSplit(after=4), [0, 0, 0, 0, 1, 1]),
        (HoldoutSplit(fraction=0.9, period=3, after=5), [0, 0, 0, 0, 0, 1]),
    ],
)
def test_holdout_mask_by_period_and_offset(holdout, expected):
    assert holdout.compute_mask(0, 6).tolist() == expected


def test_holdout_mask_does_not_depend_on_batching():
    mask = HOLDOUT.compute_mask(0, 10_000)
    assert mask.mean() == pytest.approx(0.2, abs=0.02)
    np.testing.assert_array_equal(HOLDOUT.compute_mask(1234, 100), mask[1234:1334])
    assert NO_HOLDOUT.compute_mask(0, 10) is None


def test_sequential_sampler_offsets_holdout_of_shard(dataset):
    training, holdout = run_pass(SequentialSampler(dataset, HOLDOUT))
    assert holdout == np.flatnonzero(HOLDOUT.compute_mask(0, EXAMPLE_COUNT)).tolist()
    shard = SequentialSampler(dataset.select(range(10, 20)), HOLDOUT, first_example=1000)
    assert run_pass(shard) == tuple(
        [label for label in part if label >= 1000] for part in (training, holdout)
    )
    assert sorted(np.concatenate(list(map(get_labels, shard.iter_holdout())))) == run_pass(shard)[1]


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("window_count", [1, 4])
def test_window_shuffle_permutes_training_examples_on_each_pass(is_sorted, window_count):
    dataset = create_dataset(
        np.arange(EXAMPLE_COUNT) if is_sorted else np.random.default_rng(0).permutation(EXAMPLE_COUNT)
    )
    options = {"holdout": HOLDOUT, "window_bytes": dataset.byte_count // window_count}
    expected_training, expected_holdout = run_pass(SequentialSampler(dataset, HOLDOUT))
    sampler = WindowShuffleSampler(dataset, 7, **options)
    first_pass, second_pass = run_pass(sampler), run_pass(sampler)
    for training, holdout in (first_pass, second_pass):
        assert (sorted(training), sorted(holdout)) == (sorted(expected_training), sorted(expected_holdout))
    assert expected_training != first_pass[0] != second_pass[0]
    assert run_pass(WindowShuffleSampler(dataset, 7, **options)) == first_pass
    assert run_pass(WindowShuffleSampler(dataset, 7, include_holdout=False, **options)) == (first_pass[0], [])


def test_samplers_accept_empty_indexed_dataset():
    empty = IndexedDataset.from_batches([], DatasetInfo("empty"))
    for sampler in (SequentialSampler(empty, HOLDOUT), WindowShuffleSampler(empty, 0, HOLDOUT)):
        assert list(sampler.iter_pass()) == list(sampler.iter_holdout()) == []


def test_batch_shuffle_reorders_whole_batches(dataset):
    batches = list(dataset.iter_batches())
    shuffled = [batch for batch, _ in BatchShuffleSampler(batches, 0).iter_pass()]
    assert shuffled != batches
    assert sorted(shuffled, key=batches.index) == batches


def test_block_shuffle_yields_each_matrix_row_once():
    row_count = 50_000
    source = resolve_source(np.ones((row_count, 20)), targets=Targets(np.arange(row_count)))
    with open_dataset(source, Schema(), ParserConfig()) as dataset:
        sampler = BlockShuffleSampler.from_dataset(dataset, seed=0)
        labels, _ = run_pass(sampler)
        assert labels != sorted(labels) == list(range(row_count))
        assert isinstance(
            create_sampler(sampler.dataset, NO_HOLDOUT, shuffle=True, seed=0), SequentialSampler
        )


def test_block_shuffle_requires_random_access_source(dataset):
    assert BlockShuffleSampler.from_dataset(dataset, seed=0) is None
