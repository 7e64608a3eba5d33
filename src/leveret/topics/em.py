"""Online EM (Cappé and Moulines 2009) for the likelihood  Σ_dw n_dw log Σ_k θ_dk φ_kw,  smoothed by the priors.

It differs from the standard algorithm in three ways:

- As in CVB0 (Asuncion et al. 2009), a word is assigned using its document's mixture without that word.
- Each word has its own step size: its row retains the weight of a few tokens, so frequent words adapt at once
  and rare words do not decay between their batches. The noise helps the topics to escape poor local optima.
- The result is the moving average of the counts over passes, not those noisy rows.
"""

from collections.abc import Iterator
from typing import override

import numpy as np

from leveret.parallel.executor import ThreadExecutor
from leveret.topics.batches import Minibatch, ShuffledBatches, WordShard
from leveret.topics.kernels.expectations import compute_leave_one_out_counts
from leveret.topics.kernels.mixtures import ACCELERATED_EM
from leveret.topics.kernels.topic_word import TopicWordMatrix
from leveret.topics.kernels.updates import update_em_rows
from leveret.topics.method import BATCHES_PER_PASS, InferenceMethod, compute_decay_factor, create_full_like
from leveret.topics.settings import TopicSettings

_STEPS_PER_DOCUMENT = 4
_STREAM_HISTORY_FRACTION = 0.15


class OnlineEM(InferenceMethod):
    """`matrix` holds the noisy recent counts."""

    def __init__(
        self, matrix: TopicWordMatrix, word_prior: float, settings: TopicSettings, threads: ThreadExecutor
    ) -> None:
        super().__init__(matrix, word_prior, settings, threads)
        topic_count = matrix.topic_count
        self._totals = matrix.compute_totals()
        self._frequencies = np.maximum(matrix.weights[:, :topic_count].sum(1) - topic_count * word_prior, 0)
        self._average: TopicWordMatrix | None = None
        self._update_count = np.zeros((), np.int64)  # an array, so that `set_state` can restore it in place

    @override
    def run_pass(self, pass_number: int, batches: ShuffledBatches, indices: range) -> Iterator[int]:
        decay = compute_decay_factor(pass_number)
        self.get_estimate().decay_counts(decay, self.word_prior)
        batch_count = len(indices)
        for batch in batches.iter_minibatches(indices, self.matrix.topic_count):
            # With many small batches, the history grows until it spans as many tokens as one large batch.
            window = min(int(self._update_count) / 8 / batch_count, 1 / BATCHES_PER_PASS)
            self._update_topics(batch, max(window - 1 / batch_count, 0), 1 - decay)
            yield batch.document_count

    def learn_stream_batch(self, batch: Minibatch) -> None:
        """Learn from documents that are seen only once. The estimate is then `matrix`, not the average."""
        self._update_topics(batch, _STREAM_HISTORY_FRACTION, 0)

    def _update_topics(self, batch: Minibatch, history_fraction: float, average_weight: float) -> None:
        matrix, prior = self.matrix, self.word_prior

        def store_counts(shard: WordShard, counts: np.ndarray) -> np.ndarray:
            return update_em_rows(
                shard,
                counts,
                matrix,
                prior,
                self._frequencies,
                history_fraction,
                self._average,
                average_weight,
            )

        matrix.normalize_topics(np.maximum(self._totals, matrix.word_count * prior))
        gammas = self._fit_mixtures(batch, ACCELERATED_EM, _STEPS_PER_DOCUMENT, 0)
        changes = self.executor.gather(
            compute_leave_one_out_counts, batch.word_shards, matrix, gammas, store=store_counts
        )
        self._totals += np.add.reduce(changes, dtype=float)
        self._update_count += 1

    @override
    def get_estimate(self) -> TopicWordMatrix:
        if self._average is None:
            self._average = create_full_like(self.matrix, self.word_prior)
        return self._average

    @override
    def get_state(self) -> dict[str, np.ndarray]:
        return {
            "recent": self.matrix.weights,
            "tally": self.get_estimate().weights,
            "totals": self._totals,
            "steps": self._update_count,
        }

    @override
    def set_priors(self, document_priors: np.ndarray, word_prior: float) -> None:
        for matrix in (self.matrix, self.get_estimate()):
            matrix.replace_priors(document_priors, self.word_prior, word_prior)
        self._totals, self.word_prior = self.matrix.compute_totals(), word_prior
