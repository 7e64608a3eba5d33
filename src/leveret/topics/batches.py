"""Shuffles a corpus into batches, so that its order does not affect training, and splits batches into shards."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from leveret.io.spill import SpillStore
from leveret.parallel.executor import ThreadExecutor
from leveret.topics.corpus import BYTES_PER_ENTRY, Corpus, create_spill_store
from leveret.topics.kernels.documents import Documents, concatenate_documents

SHUFFLE_BUFFER_ENTRIES = 2**23
MIN_HOLDOUT_DOCUMENTS = 10
MAX_HOLDOUT_DOCUMENTS = 1000
_MAX_SAMPLE_ENTRIES = 2**22
_WORK_PER_SHARD = 2**19  # entries times topics
_MAX_SHARDS = 128
_ROW_OVERHEAD = 3  # in entries


class WordShard(NamedTuple):
    words: np.ndarray
    tokens: np.ndarray  # per word
    postings: Documents  # one row per word, listing the documents that contain it


class Minibatch:
    """A batch sharded twice: by document to infer mixtures, and by word to update the topics.

    The shards depend only on the documents and the topic count, never on the thread count.
    """

    def __init__(self, documents: Documents, topic_count: int) -> None:
        self.document_count = len(documents)
        words, tokens, postings = documents.group_by_word()
        shard_count = min(documents.entry_count * (topic_count + 16) // _WORK_PER_SHARD, _MAX_SHARDS)
        if shard_count < 2:
            self.document_shards, self.word_shards = [documents], [WordShard(words, tokens, postings)]
            return
        shard_count = 2 ** (shard_count.bit_length() - 1)  # divides evenly among most core counts
        self.document_shards = [
            documents.slice_rows(*bounds) for bounds in _partition_rows(documents, shard_count)
        ]
        self.word_shards = [
            WordShard(words[first:end], tokens[first:end], postings.slice_rows(first, end))
            for first, end in _partition_rows(postings, shard_count)
        ]


class ShuffledBatches:
    """The non-empty documents of a corpus in random order: the training batches, then those of the holdout."""

    def __init__(
        self, corpus: Corpus, batch_size: int, holdout_fraction: float, seed: int, threads: ThreadExecutor
    ) -> None:
        self._store: SpillStore[Documents] = create_spill_store()
        self._threads = threads
        self._minibatch_cache: dict[int, Minibatch] = {}
        self.document_count = 0
        self.holdout: Documents | None = None
        for documents, order in _iter_shuffled_buckets(corpus, np.random.default_rng([seed, 0]), threads):
            self.document_count += len(order)
            if not self._store:
                holdout_count = min(
                    int(holdout_fraction * corpus.document_count), MAX_HOLDOUT_DOCUMENTS, len(order) // 2
                )
                if holdout_count >= MIN_HOLDOUT_DOCUMENTS:
                    self.holdout, order = documents.take_rows(order[:holdout_count]), order[holdout_count:]
            self._append_batches(documents, order, batch_size)
        self.training_indices = range(len(self._store))
        if self.holdout is not None:
            self._append_batches(self.holdout, np.arange(len(self.holdout)), batch_size)
        self.all_indices = range(len(self._store))

    def __getitem__(self, index: int) -> Documents:
        return self._store[index]

    def iter_minibatches(self, indices: range, topic_count: int) -> Iterable[Minibatch]:
        """In-memory batches are sharded once and cached. Spilled ones are read and sharded ahead of their use."""

        def get_minibatch(index: int) -> Minibatch:
            minibatch = self._minibatch_cache.get(index) or Minibatch(self[index], topic_count)
            if self._store.is_in_memory(index):
                self._minibatch_cache[index] = minibatch
            return minibatch

        if all(map(self._store.is_in_memory, indices)):
            return self._threads.gather(get_minibatch, indices)
        return self._threads.map(get_minibatch, indices)

    def get_sample(self, document_count: int) -> Documents:
        """Return the first training batches, until `document_count` or `_MAX_SAMPLE_ENTRIES` is reached."""
        batches = []
        remaining_documents, remaining_entries = document_count, _MAX_SAMPLE_ENTRIES
        for index in self.training_indices:
            batches.append(self[index])
            remaining_documents -= len(batches[-1])
            remaining_entries -= batches[-1].entry_count
            if remaining_documents <= 0 or remaining_entries <= 0:
                break
        return concatenate_documents(batches)

    def _append_batches(self, documents: Documents, order: np.ndarray, batch_size: int) -> None:
        if not len(order):
            return
        batch_count = -(-len(order) // batch_size)
        for batch in self._threads.map(documents.take_rows, np.array_split(order, batch_count)):
            self._store.append(batch, 2 * BYTES_PER_ENTRY * batch.entry_count)  # with its cached transpose


def iter_corpus_batches(corpus: Corpus, batch_size: int, threads: ThreadExecutor) -> Iterator[Documents]:
    """Yield the documents in input order, `batch_size` at a time."""
    chunks = threads.map(corpus.get_chunk, corpus.chunk_indices)
    return rebatch_documents((chunk.documents for chunk in chunks), batch_size)


def rebatch_documents(batches: Iterable[Documents], batch_size: int) -> Iterator[Documents]:
    """Yield the same documents in the same order, `batch_size` at a time; the last batch may be smaller."""
    pending: list[Documents] = []
    pending_count = 0
    for documents in batches:
        pending.append(documents)
        pending_count += len(documents)
        if pending_count >= batch_size:
            combined, pending = concatenate_documents(pending), []
            for batch in combined.iter_slices(batch_size):
                if len(batch) == batch_size:
                    yield batch
                else:
                    pending.append(batch)
            pending_count %= batch_size
    if pending_count:
        yield concatenate_documents(pending)


def _iter_shuffled_buckets(
    corpus: Corpus, rng: np.random.Generator, threads: ThreadExecutor
) -> Iterator[tuple[Documents, np.ndarray]]:
    """An external shuffle: yield random buckets that fit in memory, with a permutation of their non-empty rows."""
    bucket_count = -(-corpus.entry_count // SHUFFLE_BUFFER_ENTRIES)
    buckets = iter_corpus_batches(corpus, -(-corpus.document_count // bucket_count), threads)
    if bucket_count > 1:
        store: SpillStore[Documents] = create_spill_store()
        for documents in buckets:
            assignments = rng.integers(bucket_count, size=len(documents))
            for bucket in range(bucket_count):
                selected = documents.take_rows(assignments == bucket)
                store.append(selected, BYTES_PER_ENTRY * selected.entry_count)
        buckets = (
            concatenate_documents([store[index] for index in range(bucket, len(store), bucket_count)])
            for bucket in range(bucket_count)
        )
    for documents in buckets:
        yield documents, rng.permutation(np.flatnonzero(documents.compute_lengths()))


def _partition_rows(rows: Documents, partition_count: int) -> list[tuple[int, int]]:
    """Return the bounds of up to `partition_count` row ranges of about equal work."""
    work = rows.starts + _ROW_OVERHEAD * np.arange(len(rows) + 1)
    bounds = work.searchsorted(np.arange(partition_count + 1) * work[-1] // partition_count).tolist()
    return [(first, end) for first, end in itertools.pairwise(bounds) if first < end]
