"""A synthetic corpus with known topics, and helpers to train on it and to compare a model with them."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from leveret.parallel.executor import ThreadExecutor
from leveret.reporting.progress import Progress
from leveret.topics.corpus import Corpus
from leveret.topics.inputs import read_documents, resolve_documents
from leveret.topics.kernels.documents import Documents
from leveret.topics.kernels.topic_word import TopicWordMatrix, allocate_rows
from leveret.topics.settings import TopicSettings, WordLimits
from leveret.topics.training import Checkpoints, ShuffledSolver, train_topics

METHODS = ("em", "gibbs", "variational")


def generate_corpus(
    document_count=600, topic_count=5, word_count=200, length=60, doc_topic_prior=0.1, seed=0
):
    """Return the counts, and the topics that generated them."""
    rng = np.random.default_rng(seed)
    true_topics = rng.dirichlet(np.full(word_count, 0.05), topic_count)
    mixtures = rng.dirichlet(np.full(topic_count, doc_topic_prior), document_count)
    return sparse.csr_array(rng.multinomial(length, mixtures @ true_topics)), true_topics


def compute_topic_distance(components, true_topics):
    """Return the largest total variation distance between a true topic and its optimal match."""
    topics = components / components.sum(1, keepdims=True)
    distances = np.abs(true_topics[:, None] - topics).sum(2) / 2
    return distances[linear_sum_assignment(distances)].max()


def to_documents(counts):
    counts = sparse.csr_array(counts)
    return Documents(counts.indptr, counts.indices, counts.data, counts.shape[1])


def to_dense(documents):
    shape = len(documents), documents.word_count
    return sparse.csr_array((documents.counts, documents.words, documents.starts), shape).toarray()


def to_topic_word_matrix(components, prior=0.1):
    weights = allocate_rows(*components.T.shape)
    weights[:, : len(components)] = components.T
    return TopicWordMatrix(weights, np.broadcast_to(prior, len(components))).normalize_topics()


def create_solver(data, thread_count=2, **settings):
    threads = ThreadExecutor(thread_count)
    return ShuffledSolver(_create_corpus(data, threads), TopicSettings(**settings), threads)


def train_model(data, thread_count=2, checkpoints=None, **settings):
    threads = ThreadExecutor(thread_count)
    corpus = _create_corpus(data, threads)
    return train_topics(
        corpus, TopicSettings(**settings), threads, Progress(quiet=True), checkpoints or Checkpoints()
    )


def _create_corpus(data, threads):
    return Corpus(read_documents(resolve_documents(data), threads), WordLimits(), Progress(quiet=True))
