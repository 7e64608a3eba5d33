"""Compares the compiled kernels with NumPy, SciPy and scikit-learn."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma, gammaln
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.metrics.pairwise import cosine_similarity

from leveret import DataError
from leveret.parallel.executor import ThreadExecutor
from leveret.topics import evaluation
from leveret.topics.batches import Minibatch, rebatch_documents
from leveret.topics.kernels.documents import Documents, concatenate_documents
from leveret.topics.kernels.expectations import compute_leave_one_out_counts, compute_variational_counts
from leveret.topics.kernels.mixtures import (
    VARIATIONAL,
    compute_exp_digamma,
    compute_variational_losses,
    infer_gammas,
)
from leveret.topics.kernels.similarity import compute_similarities
from leveret.topics.settings import TopicSettings
from leveret.topics.variational import VariationalBayes
from tests.topics.synthetic import generate_corpus, to_dense, to_documents, to_topic_word_matrix


@st.composite
def generate_problems(draw):
    """Counts with empty documents and unused words, and topics of any padding."""
    documents, words, topics = (draw(st.integers(1, maximum)) for maximum in (12, 30, 20))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    counts = rng.poisson(draw(st.sampled_from([0.1, 2])), (documents, words))
    return counts, rng.gamma(0.5, size=(topics, words)) + 0.01


@given(generate_problems(), st.integers(1, 5))
def test_document_operations_match_dense_matrix(problem, size):
    counts = problem[0]
    documents = to_documents(counts)
    assert (documents.compute_lengths() == counts.sum(1)).all()
    assert (to_dense(concatenate_documents(list(documents.iter_slices(size)))) == counts).all()
    assert (to_dense(documents.take_rows(np.arange(len(counts))[::-1])) == counts[::-1]).all()
    groups = list(rebatch_documents(documents.iter_slices(2), size))
    assert (
        all(len(group) == size for group in groups[:-1])
        and (to_dense(concatenate_documents(groups)) == counts).all()
    )
    words, tokens, postings = documents.group_by_word()
    assert sorted(words) == np.flatnonzero(counts.any(0)).tolist()
    assert (tokens == counts.sum(0)[words]).all() and (to_dense(postings) == counts.T[words]).all()
    new_ids = np.arange(counts.shape[1]) % 3 - 1
    merged = np.stack([counts[:, new_ids == new].sum(1) for new in (0, 1)], 1)
    assert (to_dense(documents.remap_words(new_ids, 2)) == merged).all()


@pytest.mark.parametrize(
    "starts, words, counts",
    [
        ([0, 2], [0], [1]),
        ([0, 2, 1], [0], [1]),
        ([0, 1], [3], [1]),
        ([0, 1], [-1], [1]),
        ([0, 1], [0], [np.nan]),
    ],
)
def test_malformed_documents_raise(starts, words, counts):
    with pytest.raises(DataError):
        Documents(starts, words, counts, 3)


@given(generate_problems())
def test_similarities_match_cosine_similarity(problem):
    counts = problem[0]
    weighted = np.sqrt(counts) * np.log((len(counts) + 1) / (counts > 0).sum(0).clip(1))
    np.testing.assert_allclose(
        compute_similarities(to_documents(counts)), cosine_similarity(weighted), atol=1e-5
    )


def test_exp_digamma():
    values = np.geomspace(0.05, 1e12, 1000)
    np.testing.assert_allclose(compute_exp_digamma(values), np.exp(digamma(values)), 2e-5)


@given(generate_problems())
def test_proportions_are_fixed_point_of_em(problem):
    counts, components = problem
    topics = components / components.sum(1, keepdims=True)
    actual = evaluation.infer_proportions(to_documents(counts), to_topic_word_matrix(components))[
        :, : len(topics)
    ]
    updated = 0.1 + actual * (counts / (actual @ topics) @ topics.T)
    assert np.abs(updated / updated.sum(1, keepdims=True) - actual).sum(1).max() < 5e-3


@given(generate_problems())
def test_expected_counts(problem):
    counts, components = problem
    matrix, topics = to_topic_word_matrix(components), len(components)
    (shard,) = Minibatch(to_documents(counts), topics).word_shards
    gammas = infer_gammas(to_documents(counts), matrix, VARIATIONAL, 5, 0)
    probabilities = (components / components.sum(1, keepdims=True)).T
    gamma = gammas[:, None, :topics]

    def distribute_counts(weights):
        return counts[..., None] * weights / weights.sum(2, keepdims=True)

    plain = distribute_counts(gamma * probabilities)
    leave_one_out = distribute_counts(np.maximum(gamma - 1.5 * plain, 0.1) * probabilities)
    for actual, expected in (
        (compute_variational_counts(shard, matrix, gammas * matrix.scales), plain),
        (compute_leave_one_out_counts(shard, matrix, gammas), leave_one_out),
    ):
        np.testing.assert_allclose(actual[:, :topics], expected.sum(0)[shard.words], 1e-3, 1e-5)


def test_variational_steps_and_bound_match_scikit_learn():
    counts, true_topics = generate_corpus(120)
    start = 1 + 500 * true_topics
    reference = LatentDirichletAllocation(
        5, doc_topic_prior=0.5, topic_word_prior=0.2, total_samples=1000, mean_change_tol=1e-7, random_state=0
    )
    reference.set_params(max_doc_update_iter=1000).partial_fit(counts[:1])
    reference.components_, reference.n_batch_iter_ = start.copy(), 1
    reference.exp_dirichlet_component_ = np.exp(digamma(start) - digamma(start.sum(1, keepdims=True)))
    method = VariationalBayes(
        to_topic_word_matrix(start, 0.5),
        0.2,
        TopicSettings(5, "variational"),
        ThreadExecutor(1),
        tolerance=1e-7,
    )
    for batch_counts in (counts[:50], counts[50:100], counts[100:]):
        batch = Minibatch(to_documents(batch_counts), 5)
        gammas = method.infer_gammas(batch)
        gamma = gammas[:, :5].astype(float)
        np.testing.assert_allclose(gamma, reference.transform(batch_counts, normalize=False), atol=0.01)
        logs = digamma(gamma) - digamma(gamma.sum(1, keepdims=True))
        bound = (batch_counts.toarray() * np.log(np.exp(logs) @ reference.exp_dirichlet_component_)).sum(1)
        bound += ((0.5 - gamma) * logs + gammaln(gamma) - gammaln(0.5)).sum(1)
        bound += gammaln(2.5) - gammaln(gamma.sum(1))
        np.testing.assert_allclose(
            compute_variational_losses(to_documents(batch_counts), method.matrix, gammas), -bound / 60, 1e-3
        )
        method.update_topics(batch, gammas, 1000)
        reference.partial_fit(batch_counts)
    np.testing.assert_allclose(method.get_estimate().weights[:, :5].T, reference.components_, 2e-3)


def test_perplexity_matches_reference_on_held_out_half():
    counts, true_topics = generate_corpus(200)
    true_topics = (true_topics + 1e-6) / (true_topics + 1e-6).sum(1, keepdims=True)
    completion = evaluation.DocumentCompletion(to_documents(counts))
    observed, held_out = to_dense(completion.observed), to_dense(completion.held_out)
    assert (observed + held_out == counts.toarray()).all() and abs(held_out.sum() / counts.sum() - 0.5) < 0.02
    mixtures = np.full((200, 5), 0.2)
    for _ in range(200):
        mixtures = 0.1 + mixtures * (observed / (mixtures @ true_topics) @ true_topics.T)
        mixtures /= mixtures.sum(1, keepdims=True)
    expected = np.exp(-(held_out * np.log(mixtures @ true_topics)).sum() / held_out.sum())
    assert completion.compute_perplexity(
        to_topic_word_matrix(true_topics), ThreadExecutor(2)
    ) == pytest.approx(expected, 1e-3)


@given(generate_problems(), st.integers(1, 40))
def test_top_words_and_coherence_match_reference(problem, count):
    counts, components = problem
    top = evaluation.find_top_words(to_topic_word_matrix(components), count)
    assert (top == np.argsort(-components.astype(np.float32), kind="stable")[:, :count]).all()

    def compute_npmi(pair):
        is_present = counts[:, pair] > 0
        joint = is_present.all(1).mean()
        return (
            2 * joint - 1 if joint in (0, 1) else np.log(joint / is_present.mean(0).prod()) / -np.log(joint)
        )

    top = top[:, :5]
    expected = [np.mean([*map(compute_npmi, itertools.combinations(words, 2))] or 0) for words in top]
    np.testing.assert_allclose(evaluation.compute_coherences(top, to_documents(counts)), expected, atol=1e-9)
