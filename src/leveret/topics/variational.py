"""Online variational Bayes (Hoffman, Blei and Bach 2010), which maximizes the evidence lower bound of LDA.

A step is  λ ← (1 - ρ) λ + ρ (β + D/|batch| counts).  λ is stored as β + scale × statistics, so a step decays
one scalar and writes only the rows of its batch's words.
"""

from collections.abc import Iterator
from typing import override

import numpy as np

from leveret.parallel.executor import ThreadExecutor
from leveret.topics.batches import Minibatch, ShuffledBatches, WordShard
from leveret.topics.kernels.documents import Documents
from leveret.topics.kernels.expectations import compute_variational_counts
from leveret.topics.kernels.mixtures import VARIATIONAL, compute_exp_digamma
from leveret.topics.kernels.single_document import run_single_document_steps
from leveret.topics.kernels.topic_word import TopicWordMatrix, allocate_rows
from leveret.topics.kernels.updates import add_counts, refresh_rows
from leveret.topics.method import InferenceMethod
from leveret.topics.settings import TopicSettings

_MAX_STEPS_PER_DOCUMENT = 100
_MIN_SCALE = 1e-6
_MIN_STATISTIC = 1e-20  # avoids subnormal numbers, which are slow


class VariationalBayes(InferenceMethod):
    """`matrix` holds exp E[log φ], and is current only for the words of the latest batch."""

    initial_smoothing = 1.0  # exp ψ nearly zeroes smaller counts, which would freeze the initial topics

    def __init__(
        self,
        matrix: TopicWordMatrix,
        word_prior: float,
        settings: TopicSettings,
        threads: ThreadExecutor,
        tolerance: float = 0.01,
    ) -> None:
        weights = allocate_rows(matrix.word_count, matrix.topic_count)
        super().__init__(
            TopicWordMatrix(weights, matrix.priors[: matrix.topic_count]), word_prior, settings, threads
        )
        np.maximum(matrix.weights - np.float32(word_prior), 0, out=matrix.weights)
        self._statistics = matrix
        self._totals = matrix.compute_totals()
        self._scale = 1.0
        self._tolerance = tolerance  # for the relative change in a document's γ

    @override
    def run_pass(self, pass_number: int, batches: ShuffledBatches, indices: range) -> Iterator[int]:
        total_documents = self.settings.total_documents or batches.document_count
        for batch in batches.iter_minibatches(indices, self.matrix.topic_count):
            self.update_topics(batch, self.infer_gammas(batch), total_documents)
            yield batch.document_count

    def infer_gammas(self, batch: Minibatch) -> np.ndarray:
        """The E-step: return γ for each document."""
        self.threads.gather(
            refresh_rows, batch.word_shards, self.matrix, self._statistics, self._scale, self.word_prior
        )
        lambda_totals = self.matrix.word_count * self.word_prior + self._scale * self._totals
        self.matrix.normalize_topics(compute_exp_digamma(lambda_totals))
        return self._fit_mixtures(batch, VARIATIONAL, _MAX_STEPS_PER_DOCUMENT, self._tolerance)

    def update_topics(self, batch: Minibatch, gammas: np.ndarray, total_documents: float) -> None:
        """The M-step, for the batch of the latest `infer_gammas` call."""
        self.step_count += 1
        step_size = float(self._compute_step_size(self.step_count))
        self._scale *= 1 - step_size
        if self._scale < _MIN_SCALE:
            self._apply_scale()
        factor = step_size * total_documents / batch.document_count / self._scale
        mixtures = compute_exp_digamma(gammas)
        mixtures *= self.matrix.scales

        def store_counts(shard: WordShard, counts: np.ndarray) -> np.ndarray:
            return add_counts(shard, counts, self._statistics, factor)

        changes = self.executor.gather(
            compute_variational_counts, batch.word_shards, self.matrix, mixtures, store=store_counts
        )
        self._totals += np.add.reduce(changes, dtype=float)

    def run_document_steps(
        self, documents: Documents, total_documents: float, *, update_weights: bool, return_losses: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take one step per document, stopping before the scale would fall below `_MIN_SCALE`.

        Return γ and the loss of the processed documents. There are none if the first step has a size of 1.
        """
        if update_weights:
            step_sizes = self._compute_step_size(self.step_count + 1.0 + np.arange(len(documents)))
        else:
            step_sizes = np.zeros(len(documents))
        if self._scale * (1 - step_sizes[0]) < _MIN_SCALE:
            self._apply_scale()
        scales = np.cumprod(np.append(self._scale, 1 - step_sizes))
        count = int(np.count_nonzero(scales[1:] >= _MIN_SCALE))
        self._scale = float(scales[count])
        if update_weights:
            self.step_count += count
        return run_single_document_steps(
            documents.slice_rows(0, count),
            self._statistics,
            self._totals,
            self.matrix.priors[: self.matrix.topic_count],
            self.word_prior,
            scales[:count],
            step_sizes[:count] * total_documents / scales[1 : count + 1],
            _MAX_STEPS_PER_DOCUMENT,
            self._tolerance,
            return_losses,
        )

    def get_word_weights(self, word_ids: np.ndarray) -> np.ndarray:
        """Return these rows of λ."""
        statistics: np.ndarray = self._statistics.weights[word_ids, : self.matrix.topic_count]
        return self.word_prior + self._scale * statistics

    def rescale_words(self, frequencies: np.ndarray) -> None:
        """Scale each word's counts to its frequency. With small minibatches, rare words decay between uses."""
        self._statistics.rescale_words(frequencies, 0)
        self._totals, self._scale = self._statistics.compute_totals(), 1.0

    @override
    def get_estimate(self) -> TopicWordMatrix:
        np.multiply(self._statistics.weights, self._scale, out=self.matrix.weights)
        np.add(self.matrix.weights, self.word_prior, out=self.matrix.weights)
        return self.matrix

    @override
    def get_state(self) -> dict[str, np.ndarray]:
        return {
            "evidence": self._statistics.weights,
            "totals": self._totals,
            "clock": np.array([self._scale, self.step_count]),
        }

    @override
    def set_state(self, state: dict[str, np.ndarray]) -> None:
        super().set_state(state)
        self._scale, self.step_count = float(state["clock"][0]), int(state["clock"][1])

    @override
    def set_priors(self, document_priors: np.ndarray, word_prior: float) -> None:
        self.matrix.priors[: len(document_priors)], self.word_prior = document_priors, word_prior

    def _apply_scale(self) -> None:
        """Multiply the statistics by the scale, and reset it to 1."""
        self._statistics.decay_counts(self._scale, _MIN_STATISTIC)
        self._totals, self._scale = self._statistics.compute_totals(), 1.0

    def _compute_step_size(self, step_number: int | np.ndarray) -> np.ndarray:
        rate = self.settings.learning_rate or 1
        offset = 10 if self.settings.learning_offset is None else self.settings.learning_offset
        decay = 0.7 if self.settings.learning_decay is None else self.settings.learning_decay
        return np.asarray(np.minimum(rate * (step_number + offset) ** -decay, 1))
