# cython: infer_types=True
"""The steps that all bandits share: score the actions, explore, evaluate the policy against the log, and update.

The objective is the policy's expected cost, Σₐ probability(a)·cost(a), of which only one action's cost is logged.
"""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import Range
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.bandits.estimator import CostEstimator
from cython.cimports.leveret.online.tasks.bandits.heads import MultiHeadTask
from cython.cimports.leveret.online.tasks.bandits.workspace import BanditWorkspace
from cython.cimports.leveret.online.tasks.class_names import ClassNames
from cython.cimports.leveret.online.tasks.results import STATUS_LABELED, ClassScore, ExampleResult
from cython.cimports.leveret.online.tasks.task import TaskWorkspace
from cython.cimports.libc.math import isnan
from cython.cimports.libc.stdlib import qsort

from leveret.online.config import ModelConfig


@cython.cclass
class BanditTask(MultiHeadTask):
    """In a result, `label` is the logged cost and `score` the doubly robust estimate of the policy's cost.

    `loss` is the same estimate, except where Vowpal Wabbit reports another one.
    """

    def __init__(self, config: ModelConfig, scorer: Scorer, classes: ClassNames | None = None) -> None:
        super().__init__(config, scorer, classes)
        bandit = config.bandit
        self.estimator = CostEstimator(config, scorer.arrays)
        has_estimates = bandit.estimator == "dr" or (bandit.is_vw_legacy and bandit.estimator == "dm")
        self.reports_doubly_robust_loss = bandit.report_doubly_robust_loss
        self.reports_loss_after_update = has_estimates and (
            bandit.explorer is None or (bandit.is_vw_legacy and bandit.explorer == "cover")
        )
        self.outputs_scores = config.task.prediction != "probabilities"
        self.outputs_ranking = config.task.prediction == "ranking"
        self.breaks_ties_by_score = self.outputs_scores or bandit.explorer != "cover"

    def validate_cost(self, batch: Batch, line: cython.Py_ssize_t, cost: cython.float) -> cython.int:
        scaler = self.estimator.scaler
        if scaler.is_logistic and not (isnan(cost) or scaler.min_cost <= cost <= scaler.max_cost):
            batch.reject_line(
                line,
                f"the cost {cost:g} is not within {scaler.min_cost:g} and {scaler.max_cost:g}, "
                "as `loss='logistic'` requires; set `lowest_cost` and `highest_cost`",
            )
        return 0

    def read_decision(
        self,
        workspace: BanditWorkspace,
        batch: Batch,
        lines: Range,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        """Set the workspace's actions and line, and set `result.label` to the logged cost, if any."""
        return 0

    def compute_probabilities(self, workspace: BanditWorkspace, batch: Batch) -> cython.int:
        return self.estimator.explorer.compute_probabilities(workspace, self.estimator.counts[0])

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
        address = cython.cast(cython.p_void, workspace)
        return _process_example(
            self, cython.cast(BanditWorkspace, address), batch, lines, result, update_weights
        )

    def _write_prediction(
        self, workspace: BanditWorkspace, result: cython.pointer[ExampleResult]
    ) -> cython.int:
        """The prediction is the most probable action. Ties go to the lowest score."""
        offset: cython.int = 0 if self.classes is not None else workspace.actions[0]
        best: ClassScore = ClassScore(0, 0, -1)
        for action_index in range(workspace.action_count):
            score: cython.float = 0
            for policy in range(self.policy_count if self.breaks_ties_by_score else 0):
                score += workspace.scores[action_index * self.head_count + policy] / self.policy_count
            class_score: ClassScore = ClassScore(
                workspace.actions[action_index] - offset, score, workspace.probabilities[action_index]
            )
            if _compare_actions(cython.address(class_score), cython.address(best)) < 0:
                best = class_score
            if workspace.batch_result.has_class_scores:
                workspace.batch_result.add_class_score(
                    result, class_score.index, score, 0 if self.outputs_scores else class_score.value
                )
        result.prediction = best.index
        if workspace.batch_result.has_class_scores:
            class_scores = workspace.batch_result.class_scores + result.class_scores.start
            if self.outputs_ranking:
                sort_by_probability(class_scores, workspace.action_count)
            for action_index in range(workspace.action_count if self.outputs_scores else 0):
                score = class_scores[action_index].score
                class_scores[action_index].value = (
                    self.estimator.scaler.to_cost(score) if self.reports_doubly_robust_loss else score
                )
        return 0

    def _estimate_doubly_robust(
        self, workspace: BanditWorkspace, result: cython.pointer[ExampleResult]
    ) -> cython.float:
        total: cython.float = 0
        for action_index in range(workspace.action_count):
            if workspace.probabilities[action_index] or action_index == workspace.logged_index:
                cost = self.estimator.scaler.to_cost(workspace.estimates[action_index])
                total += workspace.probabilities[action_index] * cost
                if action_index == workspace.logged_index:
                    total += result.importance_ratio * (result.label - cost)
        return total


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _process_example(
    task: BanditTask,
    workspace: BanditWorkspace,
    batch: Batch,
    lines: Range,
    result: cython.pointer[ExampleResult],
    update_weights: cython.bint,
) -> cython.int:
    task.read_decision(workspace, batch, lines, result, update_weights)
    task.score_actions(workspace, batch, 0, result)
    task.compute_probabilities(workspace, batch)
    task._write_prediction(workspace, result)
    result.importance = workspace.line.importance
    if isnan(result.label):
        return 0
    result.status = STATUS_LABELED
    result.importance_ratio = (
        workspace.probabilities[workspace.logged_index] / workspace.line.label
        if workspace.logged_index >= 0
        else 0
    )
    result.score = task._estimate_doubly_robust(workspace, result)
    result.loss = result.score if task.reports_doubly_robust_loss else result.importance_ratio * result.label
    if update_weights and workspace.logged_index >= 0 and result.importance > 0:
        task.estimator.learn(task, workspace, batch, result.label)
        if task.reports_loss_after_update and not task.reports_doubly_robust_loss:
            result.loss = task._estimate_doubly_robust(workspace, result)
    return 0


def sort_by_probability(class_scores: cython.pointer[ClassScore], count: cython.Py_ssize_t) -> cython.void:
    qsort(class_scores, count, cython.sizeof(ClassScore), _compare_actions)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compare_actions(first: cython.p_const_void, second: cython.p_const_void) -> cython.int:
    """Order by descending probability, then by ascending score."""
    a = cython.cast(cython.pointer[ClassScore], first)
    b = cython.cast(cython.pointer[ClassScore], second)
    if a.value != b.value:
        return 1 if a.value < b.value else -1
    return a.index - b.index if a.score == b.score else 1 if a.score > b.score else -1
