"""Selects the formatter for predictions in Vowpal Wabbit's output formats."""

from typing import Protocol

from leveret.data.batch import Batch
from leveret.online.learner import Learner
from leveret.online.tasks.batch_result import BatchResult
from leveret.online.tasks.prediction_formatter import VWPredictionFormatter


class BatchFormatter(Protocol):
    def format_batch(self, batch: Batch, batch_result: BatchResult) -> bytes: ...


def create_prediction_formatter(learner: Learner, *, raw: bool = False) -> BatchFormatter:
    """Return the formatter for -p or, if `raw`, for -r. It is valid until the learner's task is rebuilt."""
    if learner.task_spec.is_bandit:
        from leveret.online.vw.bandit_formatter import VWBanditFormatter  # noqa: PLC0415 (start-up time)

        return VWBanditFormatter(learner.settings, raw=raw)
    return VWPredictionFormatter(learner.task, learner.settings.task == "candidates", raw)


def ends_with_blank_line(learner: Learner) -> bool:
    """Whether a blank line follows each prediction."""
    if learner.task_spec.is_bandit:
        from leveret.online.vw.bandit_formatter import VWBanditFormatter  # noqa: PLC0415 (start-up time)

        return bool(VWBanditFormatter(learner.settings).adds_blank_line)
    return learner.settings.task == "candidates"
