"""Pool-based active learning: a session in which a person labels the most uncertain example, one at a time."""

import random
import time
from collections.abc import Iterable

import numpy as np

from leveret.data.batch import Batch
from leveret.data.source import resolve_source
from leveret.data.tabular.tables import is_table
from leveret.errors import DataError
from leveret.online.active.answers import AnswerFile, create_answer_format
from leveret.online.active.learner import ActiveLearner
from leveret.online.model import Model

# The pool is ranked before every query. If that is slow enough to notice, it takes at most a fraction of the time.
_NOTICEABLE_DELAY_SECONDS = 0.2
_MAX_RANKING_TIME_FRACTION = 0.1


class LabelingSession:
    """`model` is a copy of the initial model, trained on all answers, including those of earlier sessions."""

    def __init__(self, initial_model: Model, data_path: str, answer_file: AnswerFile, pool_size: int) -> None:
        self._initial_model, self._answer_file = initial_model, answer_file
        if not is_table(data_path):  # parsing the file itself reports an error with its line number
            ActiveLearner(initial_model).compute_margins(data_path)
        self._format = create_answer_format(initial_model, data_path)
        try:
            self._replay_answers()
            answered_keys = set(map(self._format.get_answer_key, answer_file.answers))
        except ValueError as error:
            reason = error.message if isinstance(error, DataError) else error
            message = (
                f"does not hold answers for this model ({reason}); fix it, or set `answers` to another file"
            )
            raise DataError(message, answer_file.path) from None
        get_key = self._format.get_key
        unanswered = (
            example
            for example in self._format.iter_unlabeled(data_path)
            if get_key(example) not in answered_keys
        )
        self._pool = list(
            {get_key(example): example for example in _sample_reservoir(unanswered, pool_size)}.values()
        )
        if not (self._pool or answered_keys):
            raise DataError(
                "holds no example without a label; pass unlabeled data, or set `simulate`", data_path
            )
        self._batches = self._encode_pool()
        self._is_pending = np.ones(len(self._pool), bool)
        self._answered_indices: list[int] = []
        self._margins = np.zeros(0)
        self._next_ranking_time = 0.0

    @property
    def answer_count(self) -> int:
        return len(self._answer_file.answers)

    @property
    def pending_count(self) -> int:
        """The number of examples in the pool that are neither answered nor skipped."""
        return int(self._is_pending.sum())

    def select_example(self) -> int:
        """Return the index of the most uncertain pending example. There must be one."""
        start_time = time.monotonic()
        if start_time >= self._next_ranking_time:
            self._margins = np.concatenate(
                list(map(self._active_learner.compute_batch_margins, self._batches))
            )
            elapsed = time.monotonic() - start_time
            if elapsed > _NOTICEABLE_DELAY_SECONDS:
                self._next_ranking_time = start_time + elapsed / _MAX_RANKING_TIME_FRACTION
        return int(np.where(self._is_pending, self._margins, np.inf).argmin())

    def format_example(self, index: int) -> str:
        return self._format.format_example(self._pool[index])

    def skip_example(self, index: int) -> None:
        self._is_pending[index] = False

    def add_answer(self, index: int, label: str) -> None:
        answer = self._format.format_answer(self._pool[index], label)
        self._answer_file.append(answer)
        self._is_pending[index] = False
        self._answered_indices.append(index)
        self._learn_answers([answer])

    def undo_answer(self) -> int | None:
        """Remove this session's last answer and return the index of its example; None if there is no answer."""
        if not self._answered_indices:
            return None
        self._answer_file.remove_last()
        self._replay_answers()
        index = self._answered_indices.pop()
        self._is_pending[index] = True
        return index

    def _encode_pool(self) -> list[Batch]:
        if not self._pool:
            return []
        with self.model.open_examples(resolve_source(self._pool), read_labels=False) as dataset:
            return list(dataset.iter_batches())

    def _replay_answers(self) -> None:
        self.model = self._initial_model.replace()
        self._active_learner = ActiveLearner(self.model)
        if self._answer_file.answers:
            self._learn_answers(self._answer_file.answers)

    def _learn_answers(self, answers: list[str]) -> None:
        self.model.learn(list(map(self._format.parse_answer, answers)))


def _sample_reservoir[T](items: Iterable[T], size: int) -> list[T]:
    """Return a reproducible uniform sample of at most `size` items."""
    rng = random.Random(0)
    reservoir: list[T] = []
    for item_index, item in enumerate(items):
        if item_index < size:
            reservoir.append(item)
        elif (slot := rng.randrange(item_index + 1)) < size:
            reservoir[slot] = item
    return reservoir
