"""Replies to one example of Vowpal Wabbit text at a time, as its daemon and its active learner do."""

import re
from collections import deque
from typing import override

from leveret.data.batch import Batch
from leveret.errors import SettingsError
from leveret.online.active.learner import ActiveLearner
from leveret.online.model import Model
from leveret.online.resolution import create_parser_config
from leveret.online.tasks.batch_result import BatchResult
from leveret.online.vw.output import create_prediction_formatter, ends_with_blank_line
from leveret.serving.overflow_guard import OverflowGuard

_LABEL_WITH_UNQUOTED_TAG = re.compile(rb"(\S+ \S+ )([^\s'|]\S*) \|")
_MAX_QUERIED_TAGS = 1024


class PredictHandler:
    """Replies with what -p would write. With `update_weights`, it then trains on a labeled example."""

    def __init__(self, model: Model, update_weights: bool) -> None:
        if model.schema is not None:
            raise SettingsError(
                "the line protocol requires a model trained on text, got one trained on a table or a matrix; "
                "use `leveret serve`"
            )
        self._learner, self._update_weights = model.learner, update_weights
        self._overflow_guard = OverflowGuard(model.settings)
        self._task, self._formatter = self._learner.task, create_prediction_formatter(self._learner)
        self._needs_class_scores = model.settings.task == "candidates"
        # Clients read such replies up to a blank line, so an error must end with one too.
        self._error_terminator = b"\n\n" if ends_with_blank_line(self._learner) else b"\n"
        self.is_multiline = create_parser_config(model.settings).multiline
        self.update_count = 0

    def handle_example(self, example: bytes) -> bytes:
        batch, batch_result, _ = self._run_example(example)
        return self._format_prediction(batch, batch_result)

    def format_error(self, message: str) -> bytes:
        return f"error: {' '.join(message.split())}".encode(errors="replace") + self._error_terminator

    def _run_example(self, example: bytes) -> tuple[Batch, BatchResult, bool]:
        """Return the parsed example, its result, and whether the model was trained on it."""
        learner = self._learner
        batch = learner.training_runner.parse_example(example)
        update_weights = self._update_weights and self._overflow_guard.check_batch(batch)
        runner = learner.register_labels(batch, update_weights=update_weights)
        self.update_count += update_weights
        if self._needs_class_scores:
            return batch, runner.run_batch(batch, update_weights, return_class_scores=True), update_weights
        runner.run_example(batch, update_weights)
        return batch, runner.workspace.batch_result, update_weights

    def _format_prediction(self, batch: Batch, batch_result: BatchResult) -> bytes:
        if self._task is not self._learner.task:  # a new class rebuilds the task
            self._task, self._formatter = self._learner.task, create_prediction_formatter(self._learner)
        text: bytes = self._formatter.format_batch(batch, batch_result)
        return text


class ActiveLearningHandler(PredictHandler):
    """Replies with `prediction tag`. A third field queries the label, and is the importance to send back."""

    def __init__(self, active_learner: ActiveLearner) -> None:
        super().__init__(active_learner.model, update_weights=True)
        if self._learner.task.prediction_type not in ("value", "decision"):
            raise SettingsError(
                "an active learning reply contains a single prediction; omit the options for class scores"
            )
        self._active_learner = active_learner
        self._queried_tags: deque[bytes] = deque(maxlen=_MAX_QUERIED_TAGS)

    @override
    def handle_example(self, example: bytes) -> bytes:
        # Vowpal Wabbit's client returns a tag without its apostrophe, in the position of an initial prediction.
        if (match := _LABEL_WITH_UNQUOTED_TAG.match(example)) and match[2] in self._queried_tags:
            example = match[1] + b"'" + example[match.start(2) :]
        batch, batch_result, is_labeled = self._run_example(example)
        prediction, _, tag = self._format_prediction(batch, batch_result)[:-1].partition(b" ")
        if is_labeled or not self._active_learner.sampler.should_query(
            self._active_learner.compute_batch_margins(batch)[0]
        ):
            return b"%s %s\n" % (prediction, tag)
        self._queried_tags.append(tag)
        return b"%s %s 1.000000\n" % (prediction, tag)
