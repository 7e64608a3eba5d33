# cython: infer_types=True
"""Cost-sensitive one-against-all: minimizes Σ loss(scoreₖ, costₖ) over the classes with a known cost.

The prediction is the class with the lowest score among those that the line lists, or among all if it lists none.
"""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import SHARED, Line, Range
from cython.cimports.leveret.online.features.row import ALL_OUTPUTS
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.class_names import ClassNames
from cython.cimports.leveret.online.tasks.results import STATUS_LABELED, ExampleResult
from cython.cimports.leveret.online.tasks.task import Task, TaskWorkspace
from cython.cimports.libc.math import INFINITY, isnan

from leveret.online.config import ModelConfig


@cython.cclass
class CostSensitiveTask(Task):
    """The reported loss is the regret: the cost of the prediction minus the lowest cost."""

    def __init__(self, config: ModelConfig, scorer: Scorer, classes: ClassNames) -> None:
        super().__init__(config, scorer, classes, config.task.prediction)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def encode_labels(self, batch: Batch, update_weights: cython.bint) -> cython.int:
        for index in range(batch.line_count):
            if batch.lines[index].kind == SHARED:
                batch.reject_line(
                    index, "a shared line requires a multiline example; set `task='candidates'`"
                )
        return self.classes.encode_labels(batch, update_weights)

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
        costs = workspace.scratch.targets
        importances = workspace.scratch.importances
        for output in range(self.scorer.output_count):
            costs[output] = importances[output] = 0
        min_cost: cython.float = INFINITY
        max_cost: cython.float = -INFINITY
        for index in range(line.entries.start, line.entries.end):
            entry = batch.entries + index
            if not isnan(entry.cost):
                result.status = STATUS_LABELED
                min_cost, max_cost = min(min_cost, entry.cost), max(max_cost, entry.cost)
                if entry.output >= 0:
                    costs[entry.output], importances[entry.output] = entry.cost, line.importance
        result.importance = 1
        update_weights = update_weights and result.status == STATUS_LABELED
        if update_weights:
            self.update_prediction_range(min_cost, max_cost)
        self.load_line(workspace, batch, line, cython.NULL, result, update_weights)
        self.score_line(workspace, batch, line, ALL_OUTPUTS)
        best = self._predict_class(workspace, batch, line, result)
        result.prediction, result.score = best, workspace.scratch.scores[best]
        if result.status == STATUS_LABELED:
            result.loss = (costs[best] if importances[best] else max_cost) - min_cost
        return self.learn(workspace, batch, line) if update_weights else 0

    def _predict_class(
        self,
        workspace: TaskWorkspace,
        batch: Batch,
        line: cython.pointer[Line],
        result: cython.pointer[ExampleResult],
    ) -> cython.int:
        scores = workspace.scratch.scores
        listed_count: cython.Py_ssize_t = line.entries.end - line.entries.start
        best: cython.int = -1
        for index in range(listed_count if listed_count else self.scorer.output_count):
            output: cython.int = batch.entries[line.entries.start + index].output if listed_count else index
            if output < 0:
                continue
            if (
                best < 0
                or scores[output] < scores[best]
                or (scores[output] == scores[best] and output < best)
            ):
                best = output
            if workspace.batch_result.has_class_scores:
                workspace.batch_result.add_class_score(result, output, scores[output], scores[output])
        return max(best, 0)

    def update_prediction_range(self, min_cost: cython.float, max_cost: cython.float) -> cython.void:
        self.scorer.update_prediction_range(min_cost)
        self.scorer.update_prediction_range(max_cost)

    def learn(self, workspace: TaskWorkspace, batch: Batch, line: cython.pointer[Line]) -> cython.int:
        """`scratch.targets` holds the costs, and `scratch.importances` is 0 where they are unknown."""
        return self.scorer.update(workspace.scratch, ALL_OUTPUTS)
