"""The interface of the three inference methods.

A method works in map steps: a pure, picklable function takes a shard, the model and perhaps a random key, and
returns a result. The method then applies the results to the model. So the steps can run on any `Executor`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from leveret.parallel.executor import Executor, ThreadExecutor
from leveret.topics.batches import Minibatch, ShuffledBatches
from leveret.topics.kernels.mixtures import infer_gammas
from leveret.topics.kernels.topic_word import TopicWordMatrix, allocate_rows
from leveret.topics.settings import TopicSettings

BATCHES_PER_PASS = 16
_MAX_BATCH_ENTRIES = 2**18
_AVERAGING_POWER = 6  # pass t has a weight of about t to this power in the average over passes


class InferenceMethod(ABC):
    """Fits `matrix` to a corpus. On entry it holds each topic's expected counts plus the prior."""

    passes_per_validation: ClassVar[int] = 1
    default_max_passes: ClassVar[int] = 100
    initial_smoothing: ClassVar[float] = 0.0  # added to every count of the initial topics

    def __init__(
        self, matrix: TopicWordMatrix, word_prior: float, settings: TopicSettings, threads: ThreadExecutor
    ) -> None:
        self.matrix = matrix
        self.word_prior = word_prior
        self.settings = settings
        self.threads = threads  # for work that writes to the model
        self.executor: Executor = threads  # for the map steps
        self.step_count = 0  # the position in the step size schedule; only variational Bayes has one

    def set_executor(self, executor: Executor) -> None:
        """Run the map steps on `executor`, which may be remote."""
        self.executor = executor

    @staticmethod
    def get_batch_entry_count(corpus_entry_count: int) -> int:
        return min(-(-corpus_entry_count // BATCHES_PER_PASS), _MAX_BATCH_ENTRIES)

    @abstractmethod
    def run_pass(self, pass_number: int, batches: ShuffledBatches, indices: range) -> Iterator[int]:
        """Learn from the batches at `indices`, and yield the document count of each. Passes count from 1."""

    @abstractmethod
    def get_estimate(self) -> TopicWordMatrix:
        """Return the current estimate of the expected counts plus the prior. The next pass may overwrite it."""

    @abstractmethod
    def get_state(self) -> dict[str, np.ndarray]:
        """Return the arrays that a checkpoint needs. The keys are part of the file format."""

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        for name, array in self.get_state().items():
            array[...] = state[name]

    @abstractmethod
    def set_priors(self, document_priors: np.ndarray, word_prior: float) -> None: ...

    def _fit_mixtures(
        self, batch: Minibatch, update_rule: int, max_steps: int, tolerance: float
    ) -> np.ndarray:
        gammas = self.executor.gather(
            infer_gammas, batch.document_shards, self.matrix, update_rule, max_steps, tolerance
        )
        if len(gammas) == 1:
            return gammas[0]
        return np.concatenate(
            gammas, out=allocate_rows(batch.document_count, self.matrix.topic_count, zeroed=False)
        )


def compute_decay_factor(pass_number: int) -> float:
    """Return the weight of all earlier passes in the moving average over passes."""
    return (1 - 1 / pass_number) ** _AVERAGING_POWER


def create_full_like(matrix: TopicWordMatrix, value: float) -> TopicWordMatrix:
    weights = allocate_rows(matrix.word_count, matrix.topic_count)
    weights.fill(value)
    return TopicWordMatrix(weights, matrix.priors[: matrix.topic_count])
