# cython: infer_types=True
"""Multiclass and multilabel classification with one output per class.

One-against-all and multilabel minimize Σₖ loss(scoreₖ, ±1). Softmax minimizes the cross-entropy
log Σₖ exp(scoreₖ) - score of the label.
"""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import Range
from cython.cimports.leveret.online.features.row import ALL_OUTPUTS
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.class_names import ClassNames
from cython.cimports.leveret.online.tasks.results import STATUS_LABELED, ExampleResult
from cython.cimports.leveret.online.tasks.task import Task, TaskWorkspace
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.leveret.vector_math import fast_exp, fast_log, fmax32, sigmoid

from leveret.online.config import ModelConfig

_MIN_PROBABILITY = cython.declare(cython.float, 1e-30)


@cython.cclass
class OneAgainstAllTask(Task):
    """One binary classifier per class. The probabilities are their sigmoids, normalized to sum to 1."""

    has_probabilities: cython.bint
    outputs_probabilities: cython.bint

    def __init__(self, config: ModelConfig, scorer: Scorer, classes: ClassNames) -> None:
        super().__init__(config, scorer, classes, config.task.prediction)
        self.has_probabilities = config.scorer.loss == "logistic" or config.task.prediction == "probabilities"
        self.outputs_probabilities = self.has_probabilities and config.task.prediction != "scores"

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def process_example(
        self,
        workspace: TaskWorkspace,
        batch: Batch,
        lines: Range,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        line = batch.lines + lines.start
        label = self.read_class_label(batch, line, result)
        update_weights = update_weights and label >= 0 and result.importance > 0
        self.load_line(workspace, batch, line, cython.NULL, result, update_weights)
        self.score_line(workspace, batch, line, ALL_OUTPUTS)
        best = _find_argmax(workspace.scratch.predictions, self.scorer.output_count)
        result.prediction, result.score = best, workspace.scratch.scores[best]
        result.loss = result.status == STATUS_LABELED and best != label
        if self.has_probabilities:
            # The targets are not yet set, so they can hold the probabilities.
            self.set_probabilities(workspace.scratch, best, workspace.scratch.targets)
            if result.status == STATUS_LABELED:
                result.log_loss = -fast_log(
                    fmax32(workspace.scratch.targets[label] if label >= 0 else 0, _MIN_PROBABILITY)
                )
        if workspace.batch_result.has_class_scores:
            values = (
                workspace.scratch.targets if self.outputs_probabilities else workspace.scratch.predictions
            )
            for output in range(self.scorer.output_count):
                workspace.batch_result.add_class_score(
                    result, output, workspace.scratch.scores[output], values[output]
                )
        if update_weights:
            self.include_binary_targets()
            self.set_margins(workspace.scratch, best)
            _set_negative_targets(self.scorer, workspace.scratch, result.importance)
            workspace.scratch.targets[label] = 1
            self.scorer.update(workspace.scratch, ALL_OUTPUTS)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def set_probabilities(
        self, scratch: Scratch, best: cython.Py_ssize_t, probabilities: cython.p_float
    ) -> cython.void:
        for lane in range(scratch.lane_count):
            probabilities[lane] = sigmoid(scratch.predictions[lane])
        _normalize_probabilities(probabilities, self.scorer.output_count)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def set_margins(self, scratch: Scratch, best: cython.Py_ssize_t) -> cython.void:
        """Replace `scratch.predictions` by the input of each class's binary loss."""


@cython.cclass
class SoftmaxTask(OneAgainstAllTask):
    """A class's score minus the log-sum-exp of the other scores is the logit of its probability.

    Logistic loss on that margin has the softmax gradient, and provides the importance-invariant step.
    """

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def set_probabilities(
        self, scratch: Scratch, best: cython.Py_ssize_t, probabilities: cython.p_float
    ) -> cython.void:
        max_score = scratch.predictions[best]
        for lane in range(scratch.lane_count):
            probabilities[lane] = fast_exp(fmax32(scratch.predictions[lane] - max_score, -60))
        _normalize_probabilities(probabilities, self.scorer.output_count)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def set_margins(self, scratch: Scratch, best: cython.Py_ssize_t) -> cython.void:
        one: cython.float = 1
        min_probability = _MIN_PROBABILITY
        probabilities = scratch.targets
        best_probability = probabilities[best]
        probabilities[best] = 0  # 1 - best_probability would lose the others to rounding
        other_probability: cython.float = min_probability
        for lane in range(self.scorer.output_count):
            other_probability += probabilities[lane]
        for lane in range(self.scorer.output_count):
            scratch.predictions[lane] = fast_log(
                fmax32(probabilities[lane], min_probability) / (one - probabilities[lane])
            )
        scratch.predictions[best] = fast_log(best_probability / other_probability)


@cython.cclass
class MultilabelTask(Task):
    """Predicts every class with a positive score. The reported loss is the number of wrong classes.

    A line without classes is labeled with the empty set, and is learned like any other.
    """

    outputs_labels: cython.bint
    outputs_probabilities: cython.bint

    def __init__(self, config: ModelConfig, scorer: Scorer, classes: ClassNames) -> None:
        self.outputs_labels = config.task.prediction == "decision"
        self.outputs_probabilities = config.task.prediction == "probabilities"
        super().__init__(config, scorer, classes, "labels" if self.outputs_labels else config.task.prediction)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def process_example(
        self,
        workspace: TaskWorkspace,
        batch: Batch,
        lines: Range,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        line = batch.lines + lines.start
        result.status, result.importance = STATUS_LABELED, line.importance
        self.load_line(workspace, batch, line, cython.NULL, result, update_weights)
        self.score_line(workspace, batch, line, ALL_OUTPUTS)
        targets = workspace.scratch.targets
        _set_negative_targets(self.scorer, workspace.scratch, line.importance)
        for index in range(line.entries.start, line.entries.end):
            if batch.entries[index].output >= 0:
                targets[batch.entries[index].output] = 1
            else:
                result.loss += 1
        for output in range(self.scorer.output_count):
            score = workspace.scratch.predictions[output]
            result.loss += (score > 0) != (targets[output] > 0)
            if score > 0 or not self.outputs_labels:
                value = sigmoid(score) if self.outputs_probabilities else score
                workspace.batch_result.add_class_score(
                    result, output, workspace.scratch.scores[output], value
                )
        if update_weights:
            self.include_binary_targets()
            self.scorer.update(workspace.scratch, ALL_OUTPUTS)
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _set_negative_targets(scorer: Scorer, scratch: Scratch, importance: cython.float) -> cython.void:
    for lane in range(scorer.output_count):
        scratch.targets[lane], scratch.importances[lane] = -1, importance


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _normalize_probabilities(values: cython.p_float, count: cython.Py_ssize_t) -> cython.void:
    total: cython.float = 0
    for index in range(count):
        total += values[index]
    factor: cython.float = 1 / total
    for index in range(count):
        values[index] *= factor


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_argmax(values: cython.p_float, count: cython.Py_ssize_t) -> cython.Py_ssize_t:
    best: cython.Py_ssize_t = 0
    max_value: cython.float = values[0]
    for index in range(1, count):
        if values[index] > max_value:
            best, max_value = index, values[index]
    return best
