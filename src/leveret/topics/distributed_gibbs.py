"""Gibbs sampling on a cluster. The documents stay on the workers, and their counts are summed by tree reduction.

Each batch has its own random key and the counts are integers, so the chain equals the one on local threads.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple, override

import numpy as np

from leveret.parallel.executor import Executor, ShardMessage
from leveret.topics.batches import ShuffledBatches
from leveret.topics.gibbs import GibbsSampler, sample_batch
from leveret.topics.kernels.documents import Documents
from leveret.topics.kernels.sampling import add_tokens
from leveret.topics.kernels.topic_word import TopicWordMatrix

type _SweepRequest = dict[int, tuple[Documents | None, int]]  # the state and random key, by batch index


class _BatchShard:
    """Reads its batches only when it is pickled, as a dictionary, so this process need not keep them in memory."""

    def __init__(self, batches: ShuffledBatches, indices: range) -> None:
        self._batches, self._indices = batches, indices

    def __getitem__(self, index: int) -> Documents:
        return self._batches[index]

    def __reduce__(self) -> tuple[object, ...]:
        return dict, ([(index, self[index]) for index in self._indices],)


class _SweepResult(NamedTuple):
    """The word-topic counts are sparse (`cells`) until the dense form (`counts`) is smaller."""

    batch_states: dict[int, Documents]
    cells: list[np.ndarray]  # each token's index in the flattened counts
    counts: np.ndarray | None
    cell_count: int


def _sample_shard(
    shard: tuple[_BatchShard | dict[int, Documents], _SweepRequest], matrix: TopicWordMatrix
) -> _SweepResult:
    batches, request = shard
    result = _SweepResult({}, [], None, matrix.weights.size)
    for index, (state, key) in request.items():
        result.batch_states[index], cells = sample_batch((batches[index], state, key), matrix)
        result.cells.append(cells)
        result = _compact_result(result)
    return result


def _merge_results(results: list[_SweepResult]) -> _SweepResult:
    batch_states = {index: state for result in results for index, state in result.batch_states.items()}
    cells = [batch_cells for result in results for batch_cells in result.cells]
    dense_counts = [result.counts for result in results if result.counts is not None]
    # Always a new array: `_compact_result` writes to it, and the inputs may be needed again for a retry.
    counts = functools.reduce(np.add, dense_counts[1:], dense_counts[0].copy()) if dense_counts else None
    return _compact_result(_SweepResult(batch_states, cells, counts, results[0].cell_count))


def _compact_result(result: _SweepResult) -> _SweepResult:
    if result.counts is None and 2 * sum(map(len, result.cells)) < result.cell_count:
        return result
    counts = np.zeros(result.cell_count, np.int32) if result.counts is None else result.counts
    for cells in result.cells:
        add_tokens(counts, cells)
    return result._replace(cells=[], counts=counts)


class DistributedGibbsSampler(GibbsSampler):
    """Samples the topics on local threads, since transferring them would take longer than sampling them."""

    _cluster: Executor
    _shard_handles: list[tuple[range, object]] | None = None

    @override
    def set_executor(self, executor: Executor) -> None:
        self._cluster = executor

    @override
    def run_pass(self, pass_number: int, batches: ShuffledBatches, indices: range) -> Iterator[int]:
        def build_request(shard_indices: range) -> _SweepRequest:
            return {
                index: self._get_state_and_key(pass_number, index)
                for index in shard_indices
                if index in indices
            }

        messages = [
            ShardMessage(handle, build_request(shard_indices))
            for shard_indices, handle in self._scatter_batches(batches)
        ]
        result = self._cluster.map_reduce(_sample_shard, _merge_results, messages, self.matrix)
        self.batch_states.update(result.batch_states)
        counts = self._counts.reshape(-1)
        if result.counts is not None:
            counts += result.counts
        for cells in result.cells:
            add_tokens(counts, cells)
        yield sum(map(len, result.batch_states.values()))
        self._sample_topics(pass_number)

    def _scatter_batches(self, batches: ShuffledBatches) -> list[tuple[range, object]]:
        """Send the batches to the workers on the first call. Return each shard's batch indices and handle."""
        if self._shard_handles is None:
            for index in batches.all_indices:
                self._get_valid_batch(batches, index)
            shard_count = min(self._cluster.thread_count, len(batches.all_indices))
            partitions = [batches.all_indices[shard::shard_count] for shard in range(shard_count)]
            handles = self._cluster.scatter([_BatchShard(batches, indices) for indices in partitions])
            self._shard_handles = list(zip(partitions, handles, strict=True))
        return self._shard_handles
