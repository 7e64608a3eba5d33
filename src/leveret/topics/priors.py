"""Fits the priors by Minka's (2000) fixed-point iteration, which maximizes the Dirichlet-multinomial likelihood."""

import numpy as np
from scipy.special import digamma

from leveret.parallel.executor import Executor
from leveret.topics.batches import ShuffledBatches
from leveret.topics.gibbs import derive_random_key, sample_batch
from leveret.topics.kernels.documents import Documents
from leveret.topics.kernels.topic_word import TopicWordMatrix
from leveret.topics.method import InferenceMethod

_SAMPLE_DOCUMENTS = 2000
_SAMPLE_CELLS = 2**19
_DOCUMENTS_PER_SHARD = 64
_ITERATIONS = 10
_BURN_IN_SWEEPS = 10
_MIN_PRIOR, _MAX_PRIOR = 1e-4, 100


def fit_priors(
    method: InferenceMethod, estimate: TopicWordMatrix, batches: ShuffledBatches, counter: int
) -> None:
    """Update both priors of `method`. `counter` selects the random stream, and must differ between calls."""
    key = derive_random_key(method.settings.seed, counter)
    sample = batches.get_sample(_SAMPLE_DOCUMENTS).slice_rows(0, _SAMPLE_DOCUMENTS)
    method.set_priors(
        _fit_document_priors(sample, estimate.normalize_topics(), key, method.executor),
        _fit_word_prior(estimate, method.word_prior, key),
    )


def _fit_document_priors(
    sample: Documents, matrix: TopicWordMatrix, key: int, executor: Executor
) -> np.ndarray:
    """Return one prior per topic. It samples topic counts, because expected counts understate their variance."""
    rounded = Documents(
        sample.starts, sample.words, np.clip(sample.counts.round(), 1, 1000), sample.word_count
    )
    shards = (
        (documents, None, derive_random_key(key, index))
        for index, documents in enumerate(rounded.iter_slices(_DOCUMENTS_PER_SHARD))
    )
    states = [state for state, _ in executor.map(sample_batch, shards, matrix, _BURN_IN_SWEEPS)]
    topics = np.concatenate([state.words for state in states])
    counts = np.concatenate([state.counts for state in states])
    lengths = rounded.compute_lengths()
    priors = matrix.priors[: matrix.topic_count].astype(float)
    for _ in range(_ITERATIONS):
        numerators = np.bincount(
            topics, digamma(counts + priors[topics]) - digamma(priors)[topics], len(priors)
        )
        priors *= numerators / (digamma(lengths + priors.sum()) - digamma(priors.sum())).sum()
        priors = priors.clip(_MIN_PRIOR, _MAX_PRIOR)
    return priors


def _fit_word_prior(matrix: TopicWordMatrix, prior: float, key: int) -> float:
    """Return one prior for all words, from a sample of rows whose expected counts are rounded stochastically."""
    rng = np.random.default_rng(key)
    words = rng.permutation(matrix.word_count)[: _SAMPLE_CELLS // matrix.topic_count]
    expected = matrix.weights[words, : matrix.topic_count] - np.float32(prior)
    counts, multiplicities = np.unique(
        np.floor(expected + rng.random(expected.shape)).clip(0), return_counts=True
    )
    totals = (matrix.compute_totals()[: matrix.topic_count] - matrix.word_count * prior).clip(1)
    for _ in range(_ITERATIONS):
        numerator = (multiplicities * (digamma(counts + prior) - digamma(prior))).sum() / len(words)
        concentration = matrix.word_count * prior
        denominator = (digamma(totals + concentration) - digamma(concentration)).sum()
        prior = float(np.clip(prior * numerator / denominator, _MIN_PRIOR, _MAX_PRIOR))
    return prior
