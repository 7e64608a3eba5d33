# cython: infer_types=True
"""Cost-sensitive classification with label-dependent features: minimizes Σ loss(score(candidate), cost).

An example has one line per candidate, `class:cost | features`, after an optional `shared` line. One output scores
all candidates, and the prediction is the one with the lowest score.
"""

from typing import Any

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import SHARED, SKIPPED, LabelEntry, Line, Range
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.results import STATUS_LABELED, ClassScore, ExampleResult
from cython.cimports.leveret.online.tasks.task import Task, TaskWorkspace
from cython.cimports.leveret.vector_math import sigmoid
from cython.cimports.libc.math import INFINITY, isnan
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.stdlib import qsort

from leveret.online.config import ModelConfig
from leveret.online.tasks.class_names import parse_class_name


@cython.cclass
class CandidatesTask(Task):
    """Regresses on each candidate's cost. Predictions and class scores identify a candidate by its line index."""

    def __init__(self, config: ModelConfig, scorer: Scorer) -> None:
        super().__init__(config, scorer, None, config.task.prediction)
        self.outputs_ranking = config.task.prediction == "ranking"
        self.has_probabilities = config.task.prediction == "probabilities"

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def encode_labels(self, batch: Batch, update_weights: cython.bint) -> cython.int:
        for example in range(batch.example_count):
            lines = batch.examples[example]
            first: cython.Py_ssize_t = lines.start + (batch.lines[lines.start].kind == SHARED)
            if first == lines.end:
                batch.reject_line(
                    lines.start, "no candidate follows the shared line; remove the blank line after it"
                )
            for index in range(first, lines.end):
                line: cython.pointer[Line] = batch.lines + index
                if line.kind == SHARED:
                    batch.reject_line(
                        index, "a shared line must start its example; put a blank line before it"
                    )
                elif line.entries.end - line.entries.start != 1:
                    batch.reject_line(
                        index,
                        "a candidate line requires exactly one label: class:cost, or class if unlabeled",
                    )
                elif batch.lines[first].kind == SKIPPED or line.kind == SKIPPED:
                    continue
                elif isnan(_get_label_entry(batch, index).cost) != isnan(_get_label_entry(batch, first).cost):
                    batch.reject_line(
                        index,
                        "only some candidates of the example have a cost; give a cost to all or to none",
                    )
        return 0

    @cython.cfunc
    def get_class_name(self, batch: Batch, index: int32_t) -> bytes:
        return batch.get_text(_get_label_entry(batch, index).name)

    @cython.cfunc
    def get_class_value(self, batch: Batch, index: int32_t) -> Any:
        return parse_class_name(self.get_class_name(batch, index).decode("utf-8", "surrogateescape"))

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
        shared: cython.pointer[Line] = cython.NULL
        if batch.lines[lines.start].kind == SHARED:
            shared = batch.lines + lines.start
            lines.start += 1
        best = lines.start
        for index in range(lines.start, lines.end):
            self.load_line(workspace, batch, batch.lines + index, shared, result, False)
            self.score_line(workspace, batch, batch.lines + index, 0)
            score = workspace.scratch.scores[0]
            if index == lines.start or score < result.score:
                best, result.score = index, score
            if workspace.batch_result.has_class_scores:
                workspace.batch_result.add_class_score(result, index, score, score)
        result.prediction, result.importance = best, 1
        if workspace.batch_result.has_class_scores:
            self._finalize_class_scores(
                workspace.batch_result.class_scores + result.class_scores.start, lines.end - lines.start
            )
        if isnan(_get_label_entry(batch, best).cost):
            return 0
        result.status, result.loss = STATUS_LABELED, _get_label_entry(batch, best).cost
        return self.learn(workspace, batch, lines, shared) if update_weights else 0

    def _finalize_class_scores(
        self, class_scores: cython.pointer[ClassScore], count: cython.Py_ssize_t
    ) -> cython.void:
        if self.outputs_ranking:
            qsort(class_scores, count, cython.sizeof(ClassScore), _compare_scores)
        elif self.has_probabilities:
            total: cython.float = 0
            for index in range(count):
                class_scores[index].value = sigmoid(-class_scores[index].score)
                total += class_scores[index].value
            for index in range(count):
                class_scores[index].value /= total

    def learn(
        self, workspace: TaskWorkspace, batch: Batch, lines: Range, shared: cython.pointer[Line]
    ) -> cython.int:
        for index in range(lines.start, lines.end):
            self.update_candidate(
                workspace, batch, batch.lines + index, shared, _get_label_entry(batch, index).cost, 1
            )
        return 0

    def update_candidate(
        self,
        workspace: TaskWorkspace,
        batch: Batch,
        line: cython.pointer[Line],
        shared: cython.pointer[Line],
        target: cython.float,
        importance: cython.float,
    ) -> cython.int:
        self.scorer.update_prediction_range(target)
        self.load_line(workspace, batch, line, shared, cython.NULL, True)
        self.score_line(workspace, batch, line, 0)
        workspace.scratch.targets[0], workspace.scratch.importances[0] = target, importance
        return self.scorer.update(workspace.scratch, 0)


@cython.cclass
class CandidateClassifierTask(CandidatesTask):
    """Classifies whether a candidate has the lowest cost, with the regret of an error as the importance."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def learn(
        self, workspace: TaskWorkspace, batch: Batch, lines: Range, shared: cython.pointer[Line]
    ) -> cython.int:
        min_cost: cython.float = INFINITY
        max_cost: cython.float = -INFINITY
        for index in range(lines.start, lines.end):
            min_cost = min(min_cost, _get_label_entry(batch, index).cost)
            max_cost = max(max_cost, _get_label_entry(batch, index).cost)
        for index in range(lines.start, lines.end):
            cost = _get_label_entry(batch, index).cost
            is_best: cython.bint = cost == min_cost
            self.update_candidate(
                workspace,
                batch,
                batch.lines + index,
                shared,
                -1 if is_best else 1,
                (max_cost if is_best else cost) - min_cost,
            )
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _get_label_entry(batch: Batch, line: cython.Py_ssize_t) -> cython.pointer[LabelEntry]:
    return batch.entries + batch.lines[line].entries.start


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compare_scores(first: cython.p_const_void, second: cython.p_const_void) -> cython.int:
    a = cython.cast(cython.pointer[ClassScore], first)
    b = cython.cast(cython.pointer[ClassScore], second)
    return a.index - b.index if a.score == b.score else 1 if a.score > b.score else -1
