# cython: infer_types=True
"""The base class of tasks. A task validates one label type, and reduces an example to calls of its scorer."""

import math
from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import Line, Range
from cython.cimports.leveret.online.tasks.results import STATUS_LABELED, ExampleResult
from cython.cimports.libc.stdint import int32_t

from leveret.errors import SettingsError
from leveret.online.config import ModelConfig

if TYPE_CHECKING:
    from leveret.online.features.expander import Expander
    from leveret.online.scorers.scorer import Scorer
    from leveret.online.tasks.batch_result import BatchResult
    from leveret.online.tasks.class_names import ClassNames
    from leveret.online.weights.scratch import Scratch


@cython.cclass
class Observer:
    """Receives each row after it is scored and before the weights are updated."""

    def observe_row(
        self,
        workspace: TaskWorkspace,
        batch: Batch,
        line: cython.pointer[Line],
        output: cython.Py_ssize_t,
    ) -> cython.int:
        return 0


@cython.cclass
class TaskWorkspace:
    """The buffers that one thread needs to run a task."""

    if TYPE_CHECKING:
        expander: Expander
        scratch: Scratch
        batch_result: BatchResult
        observer: Observer | None

    def __init__(self, expander: Expander, scratch: Scratch, observer: Observer | None = None) -> None:
        self.expander, self.scratch, self.observer = expander, scratch, observer
        self.batch_result = BatchResult()


@cython.cclass
class Task:
    """`prediction_type` is one of "value", "decision", "probabilities", "scores", "ranking", "labels" and "tags".

    The last two are a set of classes and the tags of a sequence.
    """

    if TYPE_CHECKING:
        scorer: Scorer
        classes: ClassNames | None
        prediction_type: str

    def __init__(
        self, config: ModelConfig, scorer: Scorer, classes: ClassNames | None, prediction_type: str
    ) -> None:
        self.scorer, self.classes, self.prediction_type = scorer, classes, prediction_type
        self.needs_class_scores = prediction_type not in ("value", "decision")
        self.has_candidates = config.task.has_candidates
        pairs = [_parse_class_weight(text, classes) for text in config.task.class_weight]
        self._class_weights = np.array(pairs, np.float32).reshape(len(pairs), 2)

    def create_workspace(self, expander: Expander, observer: Observer | None = None) -> TaskWorkspace:
        return TaskWorkspace(expander, self.scorer.create_scratch(), observer)

    def end_pass(self) -> None:
        """Called after each training pass."""

    def encode_labels(self, batch: Batch, update_weights: cython.bint) -> cython.int:
        """Validate the labels in input order, set their output indices, and reject invalid lines."""
        return self.classes.encode_labels(batch, update_weights) if self.classes is not None else 0

    def process_example(
        self,
        workspace: TaskWorkspace,
        batch: Batch,
        lines: Range,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        """Predict an example into `result`. Then, if it is labeled and `update_weights` is set, learn it."""
        return 0

    def get_prediction(
        self, batch_result: BatchResult, batch: Batch, result: cython.pointer[ExampleResult]
    ) -> Any:
        """Return the prediction as a Python value."""
        if self.prediction_type == "value":
            return result.prediction
        if self.prediction_type == "decision":
            return self.get_class_value(batch, cython.cast(int32_t, result.prediction))
        values = {}
        for index in range(result.class_scores.start, result.class_scores.end):
            values[self.get_class_value(batch, batch_result.class_scores[index].index)] = (
                batch_result.class_scores[index].value
            )
        return list(values) if self.prediction_type == "labels" else values

    def get_class_name(self, batch: Batch, index: int32_t) -> bytes:
        """Return the name, as written in the data, for the index in a prediction or a class score."""
        return self.classes.encoded[index]

    def get_class_value(self, batch: Batch, index: int32_t) -> Any:
        return self.classes.values[index]

    def load_line(
        self,
        workspace: TaskWorkspace,
        batch: Batch,
        line: cython.pointer[Line],
        shared: cython.pointer[Line],
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        row = workspace.expander.expand_line(batch, line, shared)
        if result:
            result.feature_count += row.feature_count
        return self.scorer.load_row(workspace.scratch, row, update_weights)

    def score_line(
        self, workspace: TaskWorkspace, batch: Batch, line: cython.pointer[Line], output: cython.Py_ssize_t
    ) -> cython.int:
        self.scorer.compute_scores(workspace.scratch, output)
        if workspace.observer is not None:
            workspace.observer.observe_row(workspace, batch, line, output)
        return 0

    def include_binary_targets(self) -> cython.void:
        self.scorer.update_prediction_range(-1)
        self.scorer.update_prediction_range(1)

    def read_class_label(
        self, batch: Batch, line: cython.pointer[Line], result: cython.pointer[ExampleResult]
    ) -> cython.int:
        """Return the index of the line's class, or a negative number, and set the result's label and importance."""
        label: cython.int = -1
        if line.entries.end > line.entries.start:
            label = batch.entries[line.entries.start].output
            result.status, result.label = STATUS_LABELED, label
        result.importance = line.importance * self.get_class_weight(label)
        return label

    def get_class_weight(self, label: cython.float) -> cython.float:
        """`label` is a number or a class index, as in `ExampleResult`."""
        weight: cython.float = 1
        for index in range(self._class_weights.shape[0]):
            if self._class_weights[index, 0] == label:
                weight = self._class_weights[index, 1]
        return weight


def _parse_class_weight(text: str, classes: ClassNames | None) -> tuple[float, float]:
    name, _, weight_text = text.rpartition(":")
    try:
        label, weight = float(name) if classes is None else classes.find(name), float(weight_text)
    except ValueError:
        label, weight = None, 0
    if label is None or not 0 <= weight < math.inf:
        raise SettingsError(
            f"`class_weight={text!r}` is invalid; expected CLASS:WEIGHT, with a known class and a weight of 0 or more"
        )
    return label, weight
