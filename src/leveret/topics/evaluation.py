"""Inference with fixed topics, held-out perplexity, top words and coherence."""

import numpy as np

from leveret.parallel.executor import Executor
from leveret.topics.kernels.documents import Documents
from leveret.topics.kernels.mixtures import EM, compute_log_likelihoods, infer_gammas
from leveret.topics.kernels.topic_word import TopicWordMatrix

COHERENCE_WORD_COUNT = 10
_MAX_STEPS, _TOLERANCE = 100, 1e-3
_WORK_PER_SHARD = 2**21  # entries times topics


def infer_proportions(documents: Documents, matrix: TopicWordMatrix) -> np.ndarray:
    """Return each document's topic proportions, padded like `matrix`. An empty document gets the prior mean."""
    gammas = infer_gammas(documents, matrix, EM, _MAX_STEPS, _TOLERANCE)
    gammas /= gammas.sum(1, keepdims=True)
    return gammas


def compute_shard_size(documents: Documents, matrix: TopicWordMatrix) -> int:
    """Return the number of documents per shard for inference."""
    work = (documents.entry_count + len(documents) + 1) * matrix.width
    return max(_WORK_PER_SHARD * len(documents) // work, 1)


class DocumentCompletion:
    """Scores a random half of each document's tokens, given the topic proportions inferred from the other half."""

    def __init__(self, documents: Documents, seed: int = 0) -> None:
        rng = np.random.default_rng([seed, 2])
        fractional, integral = np.modf(documents.counts)
        observed = rng.binomial(integral.astype(np.int64), 0.5) + fractional * rng.integers(
            2, size=len(integral)
        )
        self.observed = _replace_counts(documents, observed)
        self.held_out = _replace_counts(documents, np.maximum(documents.counts - observed, 0))
        self.token_count = float(self.held_out.counts.sum(dtype=np.float64))

    def compute_log_likelihood(self, matrix: TopicWordMatrix, executor: Executor) -> float:
        shard_size = compute_shard_size(self.observed, matrix) // 4 + 1
        shards = zip(
            self.observed.iter_slices(shard_size), self.held_out.iter_slices(shard_size), strict=True
        )
        return float(sum(executor.gather(_score_shard, list(shards), matrix)))

    def compute_perplexity(self, matrix: TopicWordMatrix, executor: Executor) -> float:
        return float(np.exp(-self.compute_log_likelihood(matrix, executor) / (self.token_count or 1)))


def _replace_counts(documents: Documents, counts: np.ndarray) -> Documents:
    replaced = Documents(documents.starts, documents.words, counts, documents.word_count)
    return replaced.remap_words(np.arange(documents.word_count), documents.word_count)  # drops the zeros


def _score_shard(shard: tuple[Documents, Documents], matrix: TopicWordMatrix) -> float:
    observed, held_out = shard
    total: float = compute_log_likelihoods(held_out, matrix, infer_proportions(observed, matrix)).sum()
    return total


def find_top_words(matrix: TopicWordMatrix, count: int) -> np.ndarray:
    """Return the ids of each topic's `count` most probable words, in descending order of probability."""
    weights = matrix.weights[:, : matrix.topic_count]
    count = min(count, len(weights))
    # The maxima of row blocks give a threshold that few words reach, which avoids sorting whole columns.
    maxima = [block.max(0) for block in np.array_split(weights, min(4 * count, len(weights)))]
    words, topics = np.divmod(np.flatnonzero(weights >= np.sort(maxima, 0)[-count]), matrix.topic_count)
    order = np.lexsort((-weights[words, topics], topics))
    starts = np.searchsorted(topics[order], np.arange(matrix.topic_count))
    return np.asarray(words[order][starts[:, None] + np.arange(count)])


def compute_coherences(top_words: np.ndarray, documents: Documents) -> np.ndarray:
    """Return the mean NPMI, from -1 to 1, of the word pairs in each row, by their co-occurrence in documents."""
    if top_words.shape[1] < 2:
        return np.zeros(len(top_words))
    distinct, indices = np.unique(top_words, return_inverse=True)
    new_ids = np.full(documents.word_count, -1)
    new_ids[distinct] = np.arange(len(distinct))
    documents = documents.remap_words(new_ids, len(distinct))
    rows = documents.get_row_indices()
    bitmaps = np.zeros((len(distinct), len(documents) // 32 + 1), np.int64)  # of each word's documents
    np.add.at(bitmaps.reshape(-1), documents.words * np.int64(bitmaps.shape[1]) + rows // 32, 1 << rows % 32)
    left, right = (indices[:, side] for side in np.triu_indices(top_words.shape[1], 1))
    marginal = np.bitwise_count(bitmaps).sum(1) / len(documents)
    joint_counts = [
        np.bitwise_count(bitmaps[a] & bitmaps[b]).sum(1) for a, b in zip(left, right, strict=True)
    ]
    joint = np.array(joint_counts) / len(documents)
    with np.errstate(all="ignore"):
        npmi = np.log(joint / (marginal[left] * marginal[right])) / -np.log(joint)
    return np.asarray(np.select([joint == 0, joint == 1], [-1, 1], npmi).mean(1))
