# cython: infer_types=True
"""Regression and binary classification: one output minimizes Σ importance·loss(score, target)."""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import Line, Range
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.class_names import ClassNames
from cython.cimports.leveret.online.tasks.results import STATUS_LABELED, ExampleResult
from cython.cimports.leveret.online.tasks.task import Task, TaskWorkspace
from cython.cimports.libc.math import exp, isnan

from leveret.online.config import ModelConfig

_LINKS = ("identity", "logistic", "glf1", "poisson")
_LOGISTIC = cython.declare(cython.int, _LINKS.index("logistic"))
_SIGNED_LOGISTIC = cython.declare(cython.int, _LINKS.index("glf1"))
_EXPONENTIAL = cython.declare(cython.int, _LINKS.index("poisson"))


@cython.cclass
class SingleOutputTask(Task):
    link: cython.int
    predicts_before_update: cython.bint

    def __init__(
        self, config: ModelConfig, scorer: Scorer, classes: ClassNames | None, prediction_type: str
    ) -> None:
        super().__init__(config, scorer, classes, prediction_type)
        self.link = _LINKS.index(config.task.link)
        self.predicts_before_update = (
            config.optimizer.predict_with_previous_bets and config.optimizer.name != "gradient"
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def predict_and_update(
        self,
        workspace: TaskWorkspace,
        batch: Batch,
        line: cython.pointer[Line],
        target: cython.float,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        """Set `result.prediction` to the clipped score. `target` is NaN if the line is unlabeled."""
        is_labeled: cython.bint = not isnan(target)
        result.importance = line.importance * (self.get_class_weight(result.label) if is_labeled else 1)
        update_weights = update_weights and is_labeled and result.importance > 0
        scores_twice: cython.bint = update_weights and self.predicts_before_update
        if update_weights and not scores_twice:
            self.scorer.update_prediction_range(target)
        self.load_line(workspace, batch, line, cython.NULL, result, update_weights and not scores_twice)
        self.score_line(workspace, batch, line, 0)
        result.score, result.prediction = workspace.scratch.scores[0], workspace.scratch.predictions[0]
        # Vowpal Wabbit outputs this prediction, but computes the loss and update from a second.
        if scores_twice:
            self.scorer.update_prediction_range(target)
            self.load_line(workspace, batch, line, cython.NULL, cython.NULL, True)
            self.scorer.compute_scores(workspace.scratch, 0)
        prediction = workspace.scratch.predictions[0]
        if update_weights:
            workspace.scratch.targets[0], workspace.scratch.importances[0] = target, result.importance
            self.scorer.update(workspace.scratch, 0)
        if is_labeled:
            result.status, result.loss = STATUS_LABELED, self.scorer.loss.compute_loss(prediction, target)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def apply_link(self, score: cython.double) -> cython.double:
        if self.link == _LOGISTIC:
            return 1 / (1 + exp(-score))
        if self.link == _SIGNED_LOGISTIC:
            return 2 / (1 + exp(-score)) - 1
        return exp(score) if self.link == _EXPONENTIAL else score


@cython.cclass
class RegressionTask(SingleOutputTask):
    """The target is (label - label_center) / label_scale."""

    label_center: cython.double
    label_scale: cython.double
    requires_counts: cython.bint

    def __init__(self, config: ModelConfig, scorer: Scorer) -> None:
        super().__init__(config, scorer, None, "value")
        self.label_center, self.label_scale = config.task.label_center, config.task.label_scale
        self.requires_counts = config.scorer.loss == "poisson"

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def encode_labels(self, batch: Batch, update_weights: cython.bint) -> cython.int:
        for index in range(batch.line_count):
            line = batch.lines + index
            if isnan(line.label) and line.entries.end > line.entries.start:
                label = batch.get_text(batch.entries[line.entries.start].name).decode(errors="replace")
                batch.reject_line(
                    index, f"the label {label!r} is not a number; fix the label, or set `task` to classify"
                )
            elif self.requires_counts and line.label < 0:
                batch.reject_line(
                    index, f"the label {line.label:g} is negative; `loss='poisson'` requires counts"
                )
        return 0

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
        result.label = line.label
        scaled = line[0]
        scaled.initial /= self.label_scale
        self.predict_and_update(
            workspace,
            batch,
            cython.address(scaled),
            (line.label - self.label_center) / self.label_scale,
            result,
            update_weights,
        )
        result.score = result.score * self.label_scale + self.label_center
        result.prediction = self.apply_link(result.prediction * self.label_scale + self.label_center)
        return 0


@cython.cclass
class BinaryTask(SingleOutputTask):
    """The target is 1 for the second class and -1 for the first. Beside the class 1, "0" and "-1" are aliases."""

    outputs_decision: cython.bint
    has_probabilities: cython.bint

    def __init__(self, config: ModelConfig, scorer: Scorer, classes: ClassNames) -> None:
        self.outputs_decision = config.task.prediction == "decision"
        self.has_probabilities = config.scorer.loss == "logistic"
        if classes.values in ([-1, 1], [0, 1]):
            classes.add_alias("-1", 0)
            classes.add_alias("0", 0)
        super().__init__(config, scorer, classes, "decision" if self.outputs_decision else "value")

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
        if line.entries.end > line.entries.start:
            result.label = batch.entries[line.entries.start].output
        self.predict_and_update(workspace, batch, line, 2 * result.label - 1, result, update_weights)
        if self.has_probabilities and result.status == STATUS_LABELED:
            result.log_loss = result.loss
        if self.outputs_decision:
            result.prediction = result.prediction > 0
            result.loss = result.status == STATUS_LABELED and result.prediction != result.label
        else:
            result.prediction = self.apply_link(result.prediction)
        return 0
