"""Compares the Gibbs sampler with its target distributions."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln

from leveret import DataError, TopicModel
from leveret.topics.kernels.sampling import draw_topics, sample_documents
from tests.topics.synthetic import create_solver, to_dense, to_documents, to_topic_word_matrix


@pytest.mark.parametrize("prior", [0.01, 0.1, 0.6, 1, 2.5])
def test_topics_are_drawn_from_gamma_distributions(prior):
    counts = np.tile(np.array([0, 0, 1, 0, 7, 0, 0, 5000], np.int32), (100_000, 1))
    drawn = draw_topics((0, counts), prior, 1)
    for count in np.unique(counts):
        variates, distribution = drawn[counts == count], stats.gamma(prior + count)
        edges = distribution.ppf([0.01, 0.1, 0.3, 0.5, 0.8, 0.9, 0.99, 0.998, 0.9997])
        edges = np.array([0, *edges[edges > 1e-11], np.inf])
        expected = np.diff(distribution.cdf(edges)) * len(variates)
        assert stats.chisquare(np.histogram(variates, edges)[0], expected).pvalue > 1e-4
    assert np.abs(np.corrcoef(np.log(drawn.T)) - np.eye(8)).max() < 0.02


@pytest.mark.parametrize("topics", [2, 8, 21, 100, 1500])
def test_token_assignments_follow_topic_weights(topics):
    components = np.random.default_rng(0).uniform(1, 9, (topics, 3))
    counts = np.array([[1, 9, 400], [0, 0, 0], [130, 2, 0]] * 200)
    matrix = to_topic_word_matrix(components)
    state, cells = sample_documents(to_documents(counts), None, matrix, 7)
    assert (state.compute_lengths() == counts.sum(1)).all()
    actual = np.bincount(cells, minlength=3 * matrix.width).reshape(3, -1)[:, :topics]
    assert (actual.sum(1) == counts.sum(0)).all() and (actual.sum(0) == to_dense(state).sum(0)).all()
    probabilities = components / components.sum(1, keepdims=True)
    for word in (0, 2):
        expected = probabilities[:, word] / probabilities[:, word].sum() * actual[word].sum()
        assert stats.chisquare(actual[word], expected).pvalue > 1e-4


def test_chain_matches_exact_posterior_of_tiny_corpus():
    counts, alpha, beta, sweeps = np.array([[2, 1, 0], [0, 1, 2]]), 0.6, 0.4, 30_000
    tokens = [cell for cell, count in np.ndenumerate(counts) for _ in range(count)]

    def canonicalize_state(in_first_topic):
        """The posterior is invariant to swapping the two topics."""
        return min(tuple(in_first_topic), tuple(3 - in_first_topic))

    exact = Counter()
    for topics in itertools.product(range(2), repeat=len(tokens)):
        by_document, by_word = np.zeros((2, 2)), np.zeros((2, 3))
        for (document, word), topic in zip(tokens, topics, strict=True):
            by_document[document, topic] += 1
            by_word[topic, word] += 1
        weight = gammaln(by_document + alpha).sum() + gammaln(by_word + beta).sum()
        exact[canonicalize_state(by_document[:, 0])] += np.exp(
            weight - gammaln(by_word.sum(1) + 3 * beta).sum()
        )
    solver = create_solver(counts, 1, topics=2, method="gibbs", doc_topic_prior=alpha, topic_word_prior=beta)
    observed = Counter()
    for pass_number in range(1, sweeps + 1):
        list(solver.method.run_pass(pass_number, solver.batches, solver.batches.all_indices))
        state = solver.method.batch_states[0]
        observed[
            canonicalize_state(np.bincount(state.get_row_indices(), state.counts * (state.words == 0)))
        ] += 1
    assert (
        sum(abs(observed[state] / sweeps - weight / exact.total()) for state, weight in exact.items()) < 0.035
    )


@pytest.mark.parametrize("count, message", [(1.5, "integer counts"), (1e9, "too large")])
def test_fractional_or_huge_counts_raise(count, message):
    with pytest.raises(DataError, match=message):
        TopicModel(2, method="gibbs").fit([[count, 1], [2, 3]])
