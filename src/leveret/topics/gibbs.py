"""Uncollapsed Gibbs sampling from the LDA posterior  p(z, θ, φ | words).

A sweep has two map steps: sample every document given the topics, then sample the topics. The tokens' topic
assignments are not stored. The result is the moving average of the counts over sweeps.
"""

from collections.abc import Iterator
from typing import override

import numpy as np

from leveret.errors import DataError
from leveret.parallel.executor import ThreadExecutor
from leveret.topics.batches import ShuffledBatches
from leveret.topics.kernels.documents import Documents
from leveret.topics.kernels.sampling import add_tokens, draw_topics, sample_documents
from leveret.topics.kernels.topic_word import TopicWordMatrix, allocate_rows
from leveret.topics.kernels.updates import store_topic_sample
from leveret.topics.method import InferenceMethod, compute_decay_factor, create_full_like
from leveret.topics.settings import TopicSettings

MAX_TOKENS_PER_BATCH = 10**8
_ENTRIES_PER_BATCH = 2**14
_BURN_IN_SWEEPS = 5
_CELLS_PER_SHARD = 2**17
_TOPICS_KEY = 2**32  # replaces the batch index in the random key for sampling the topics


def derive_random_key(*entropy: int) -> int:
    return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])


def sample_batch(
    shard: tuple[Documents, Documents | None, int],
    matrix: TopicWordMatrix,
    burn_in_sweeps: int = _BURN_IN_SWEEPS,
) -> tuple[Documents, np.ndarray]:
    """Sample a batch from its documents, topic counts and random key. Without counts, it is burned in first."""
    documents, state, key = shard
    if state is None:
        for sweep in range(burn_in_sweeps - 1):
            state, _ = sample_documents(documents, state, matrix, derive_random_key(key, sweep))
    return sample_documents(documents, state, matrix, key)


class GibbsSampler(InferenceMethod):
    """`matrix` holds the latest sample of the topics, and `batch_states` each document's topic counts."""

    passes_per_validation = 10
    default_max_passes = 1000

    def __init__(
        self, matrix: TopicWordMatrix, word_prior: float, settings: TopicSettings, threads: ThreadExecutor
    ) -> None:
        super().__init__(matrix.normalize_topics(), word_prior, settings, threads)
        self._counts = allocate_rows(matrix.word_count, matrix.topic_count, np.int32)
        self._average = create_full_like(matrix, word_prior)
        self.batch_states: dict[int, Documents] = {}

    @staticmethod
    @override
    def get_batch_entry_count(corpus_entry_count: int) -> int:
        return _ENTRIES_PER_BATCH

    @override
    def run_pass(self, pass_number: int, batches: ShuffledBatches, indices: range) -> Iterator[int]:
        shards = (
            (self._get_valid_batch(batches, index), *self._get_state_and_key(pass_number, index))
            for index in indices
        )
        results = self.executor.map(sample_batch, shards, self.matrix)
        for index, (state, cells) in zip(indices, results, strict=True):
            self.batch_states[index] = state
            add_tokens(self._counts.reshape(-1), cells)
            yield len(state)
        self._sample_topics(pass_number)

    def _get_state_and_key(self, pass_number: int, index: int) -> tuple[Documents | None, int]:
        return self.batch_states.get(index), derive_random_key(self.settings.seed, pass_number, index)

    def _get_valid_batch(self, batches: ShuffledBatches, index: int) -> Documents:
        batch = batches[index]
        if index not in self.batch_states:
            if (batch.counts % 1).any():
                raise DataError("`method='gibbs'` requires integer counts; round them, or set `method='em'`")
            if batch.counts.sum() > MAX_TOKENS_PER_BATCH:
                raise DataError(
                    f"the counts are too large for `method='gibbs'`: a batch has over {MAX_TOKENS_PER_BATCH:,} "
                    "tokens; set `method='em'`"
                )
        return batch

    def _sample_topics(self, pass_number: int) -> None:
        decay = compute_decay_factor(pass_number)

        def store_sample(shard: tuple[int, np.ndarray], sample: np.ndarray) -> np.ndarray:
            first_word, counts = shard
            return store_topic_sample(
                first_word, sample, counts, self.matrix, self._average, self.word_prior, decay
            )

        words_per_shard = max(_CELLS_PER_SHARD // self.matrix.width, 1)
        shards = [
            (first_word, self._counts[first_word : first_word + words_per_shard])
            for first_word in range(0, len(self._counts), words_per_shard)
        ]
        key = derive_random_key(self.settings.seed, pass_number, _TOPICS_KEY)
        totals = self.executor.gather(draw_topics, shards, self.word_prior, key, store=store_sample)
        self.matrix.normalize_topics(np.add.reduce(totals, dtype=float))

    @override
    def get_estimate(self) -> TopicWordMatrix:
        return self._average

    @override
    def get_state(self) -> dict[str, np.ndarray]:
        arrays = {"drawn": self.matrix.weights, "scales": self.matrix.scales, "tally": self._average.weights}
        for index, state in self.batch_states.items():
            arrays[f"starts {index}"] = state.starts
            arrays[f"topics {index}"] = state.words
            arrays[f"counts {index}"] = state.counts
        return arrays

    @override
    def set_state(self, state: dict[str, np.ndarray]) -> None:
        super().set_state(state)
        for index in range(sum(name.startswith("starts ") for name in state)):
            starts, topics, counts = (state[f"{name} {index}"] for name in ("starts", "topics", "counts"))
            self.batch_states[index] = Documents(starts, topics, counts, self.matrix.topic_count)

    @override
    def set_priors(self, document_priors: np.ndarray, word_prior: float) -> None:
        self._average.replace_priors(document_priors, self.word_prior, word_prior)
        self.matrix.priors[: len(document_priors)], self.word_prior = document_priors, word_prior
