# cython: infer_types=True
"""Trains several regression or binary models at once, one per SIMD lane, in one loop over the features."""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import Range
from cython.cimports.leveret.online.features.row import ALL_OUTPUTS
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.results import STATUS_LABELED, ExampleResult
from cython.cimports.leveret.online.tasks.task import Task, TaskWorkspace
from cython.cimports.libc.math import isnan

from leveret.online.config import ModelConfig


@cython.cclass
class MultiCandidateTask(Task):
    """The labels of a batch must have been encoded by `task`, the task of a single candidate.

    Without `update_weights`, each candidate gets a class score: `score` is its prediction and `value` its loss.
    """

    label_center: cython.double
    label_scale: cython.double

    def __init__(self, config: ModelConfig, scorer: Scorer, task: Task) -> None:
        super().__init__(config, scorer, task.classes, "scores")
        self.label_center, self.label_scale = config.task.label_center, config.task.label_scale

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
        line = batch.lines[lines.start]
        line.initial /= self.label_scale
        target: cython.float = (line.label - self.label_center) / self.label_scale
        if self.classes is not None:
            target = 2 * self.read_class_label(batch, cython.address(line), result) - 1
        elif not isnan(target):
            result.status, result.label = STATUS_LABELED, line.label
            result.importance = line.importance * self.get_class_weight(line.label)
        if result.status != STATUS_LABELED or (update_weights and result.importance <= 0):
            return 0
        if update_weights:
            self.scorer.update_prediction_range(target)
        self.load_line(workspace, batch, cython.address(line), cython.NULL, result, update_weights)
        self.scorer.compute_scores(workspace.scratch, ALL_OUTPUTS)
        if update_weights:
            for lane in range(self.scorer.output_count):
                workspace.scratch.targets[lane] = target
                workspace.scratch.importances[lane] = result.importance
            return self.scorer.update(workspace.scratch, ALL_OUTPUTS)
        for lane in range(self.scorer.output_count):
            score = workspace.scratch.predictions[lane]
            workspace.batch_result.add_class_score(
                result, lane, score, self.scorer.loss.compute_loss(score, target)
            )
        return 0
