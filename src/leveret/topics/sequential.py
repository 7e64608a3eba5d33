"""Variational Bayes over a corpus in input order, with each document's γ and progressive loss."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leveret.parallel.executor import ThreadExecutor
from leveret.topics.batches import Minibatch, iter_corpus_batches
from leveret.topics.corpus import Corpus
from leveret.topics.initialization import get_sample_size, initialize_topics
from leveret.topics.kernels.documents import Documents, concatenate_documents
from leveret.topics.kernels.mixtures import compute_variational_losses
from leveret.topics.model import Topics, TrainingStats, check_vocabulary, extend_matrix
from leveret.topics.settings import TopicSettings
from leveret.topics.variational import VariationalBayes

_MAX_FUSED_STEPS = 512


class InferenceResult(NamedTuple):
    """One or more minibatches, with each document's γ and loss from before the model learned from it."""

    documents: Documents
    gammas: np.ndarray
    losses: np.ndarray


class SequentialSolver:
    """Continues from `initial_model`, if there is one; `corpus` must then have its words as `known_words`.

    With `fuse_steps`, minibatches of one document run many at a time in one kernel call, and are yielded after
    their updates. Otherwise every minibatch is yielded before its update.
    """

    def __init__(
        self,
        corpus: Corpus,
        settings: TopicSettings,
        initial_model: Topics | None,
        threads: ThreadExecutor,
        *,
        tolerance: float,
        update_weights: bool,
        return_losses: bool,
        fuse_steps: bool,
    ) -> None:
        self._corpus, self._settings, self._threads = corpus, settings, threads
        self._update_weights, self._return_losses, self._fuse_steps = (
            update_weights,
            return_losses,
            fuse_steps,
        )
        self._total_documents = settings.total_documents or corpus.document_count
        self._initial_stats = initial_model.stats if initial_model else TrainingStats(0, 0)
        self._vocabulary = corpus.vocabulary
        self._pass_count = 0
        self._frequencies: np.ndarray | None = None  # extrapolated to `total_documents`, for a new model
        word_prior = settings.topic_word_prior
        if initial_model is None:
            corpus.check_not_empty()
            self._frequencies = corpus.frequencies * (self._total_documents / corpus.document_count)
            smoothing = VariationalBayes.initial_smoothing
            matrix = initialize_topics(self._sample_documents(), self._frequencies, settings, smoothing)
        else:
            self._vocabulary = corpus.vocabulary or initial_model.vocabulary
            check_vocabulary(initial_model, self._vocabulary, initial_model.matrix.word_count)
            matrix = extend_matrix(initial_model, corpus.word_count)
            # Learned priors are kept unless the setting has changed.
            if settings.doc_topic_prior != initial_model.settings.doc_topic_prior:
                matrix.priors[: settings.topics] = settings.doc_topic_prior
            if word_prior == initial_model.settings.topic_word_prior:
                word_prior = initial_model.topic_word_prior
            matrix.replace_priors(
                matrix.priors[: settings.topics], initial_model.topic_word_prior, word_prior
            )
        self.method = VariationalBayes(matrix, word_prior, settings, threads, tolerance)
        self.method.step_count = self._initial_stats.step_count

    @property
    def is_finished(self) -> bool:
        return self._pass_count >= (self._settings.passes or 1)

    def run_pass(self) -> Iterator[InferenceResult]:
        batch_size = self._settings.minibatch or 1
        if batch_size == 1 and self._fuse_steps:
            for documents in iter_corpus_batches(self._corpus, _MAX_FUSED_STEPS, self._threads):
                yield from self._run_fused_steps(documents)
        else:
            for documents in iter_corpus_batches(self._corpus, batch_size, self._threads):
                yield from self._run_step(documents)
        self._pass_count += 1

    def build_model(self) -> Topics:
        document_count, pass_count = self._initial_stats.document_count, self._initial_stats.pass_count
        if self._update_weights:
            document_count += self._corpus.document_count
            pass_count += self._pass_count
        if self._frequencies is not None:
            self.method.rescale_words(self._frequencies)
        matrix = self.method.get_estimate().normalize_topics()
        stats = TrainingStats(document_count, pass_count, self.method.step_count)
        return Topics(matrix, self.method.word_prior, self._vocabulary, self._settings, stats)

    def _sample_documents(self) -> Documents:
        rng = np.random.default_rng([self._settings.seed, 0])
        count_per_chunk = get_sample_size(self._settings.topics) // len(self._corpus.chunk_indices) + 1
        samples = []
        for chunk in self._corpus:
            order = rng.permutation(np.flatnonzero(chunk.documents.compute_lengths()))
            samples.append(chunk.documents.take_rows(order[:count_per_chunk]))
        return concatenate_documents(samples)

    def _run_step(self, documents: Documents) -> Iterator[InferenceResult]:
        batch = Minibatch(documents, self._settings.topics)
        gammas = self.method.infer_gammas(batch)
        losses = np.zeros(0)
        if self._return_losses:
            losses = compute_variational_losses(documents, self.method.matrix, gammas)
        yield InferenceResult(documents, gammas[:, : self._settings.topics], losses)
        if self._update_weights:
            self.method.update_topics(batch, gammas, self._total_documents)

    def _run_fused_steps(self, documents: Documents) -> Iterator[InferenceResult]:
        while len(documents):
            gammas, losses = self.method.run_document_steps(
                documents,
                self._total_documents,
                update_weights=self._update_weights,
                return_losses=self._return_losses,
            )
            count = len(gammas)
            if count:
                yield InferenceResult(
                    documents.slice_rows(0, count), gammas[:, : self._settings.topics], losses
                )
            else:
                yield from self._run_step(documents.slice_rows(0, 1))
            documents = documents.slice_rows(max(count, 1), len(documents))
