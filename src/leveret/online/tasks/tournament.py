# cython: infer_types=True
"""Error-correcting tournaments: a prediction scores about log K binary classifiers instead of K.

Each match that the label reaches minimizes the binary loss of predicting the label's side.

Beygelzimer, Langford and Ravikumar, "Error-Correcting Tournaments", 2009.
"""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import Line, Range
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.class_names import ClassNames
from cython.cimports.leveret.online.tasks.results import STATUS_LABELED, ExampleResult
from cython.cimports.leveret.online.tasks.task import Task, TaskWorkspace
from cython.cimports.libc.stdint import int32_t, uint64_t

from leveret.online.config import ModelConfig
from leveret.online.tasks.brackets import build_brackets

MatchNode = cython.struct(left=int32_t, right=int32_t, after_win=int32_t, after_loss=int32_t, is_last=int32_t)


@cython.cclass
class TournamentTask(Task):
    """A match's score is negative if the left side wins."""

    nodes: cython.pointer[MatchNode]
    last_matches: int32_t[::1]
    brackets: object
    class_count: int32_t
    error_count: int32_t
    final_round_count: int32_t
    first_final: int32_t
    has_separate_outputs: cython.bint  # updating one output leaves the other scores unchanged

    def __init__(self, config: ModelConfig, scorer: Scorer, classes: ClassNames) -> None:
        super().__init__(config, scorer, classes, "decision")
        self.class_count, self.error_count = len(classes), config.task.errors
        self.brackets = build_brackets(self.class_count, self.error_count)
        view: int32_t[:, ::1] = self.brackets.nodes
        self.nodes = cython.cast(cython.pointer[MatchNode], cython.address(view[0, 0]))
        self.last_matches = self.brackets.last_matches
        self.final_round_count = config.task.errors.bit_length() if self.class_count > 1 else 0
        self.first_final = (self.class_count - 1) * (self.error_count + 1) - 1
        self.has_separate_outputs = config.scorer.is_linear and not (
            config.optimizer.l1 or config.optimizer.l2
        )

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
        update_weights = update_weights and label >= 0 and result.importance > 0 and self.class_count > 1
        self.load_line(workspace, batch, line, cython.NULL, result, update_weights)
        result.prediction = self._predict_class(workspace, batch, line)
        result.loss = result.status == STATUS_LABELED and result.prediction != label
        if update_weights:
            self.include_binary_targets()
            is_scored: cython.bint = (
                self.has_separate_outputs and result.prediction == label and not self.error_count
            )
            won_brackets = self._learn_matches(workspace, label, result.importance, is_scored)
            self._learn_finals(workspace, won_brackets, result.importance)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _predict_class(
        self, workspace: TaskWorkspace, batch: Batch, line: cython.pointer[Line]
    ) -> cython.int:
        bracket: int32_t = 0
        for level in range(self.final_round_count - 1, -1, -1):
            rival: int32_t = bracket | 1 << level
            if rival <= self.error_count:
                self.score_line(workspace, batch, line, self.first_final + rival)
                bracket = rival if workspace.scratch.predictions[self.first_final + rival] > 0 else bracket
        node = self.last_matches[bracket]
        while node >= self.class_count:
            self.score_line(workspace, batch, line, node - self.class_count)
            is_right: cython.bint = workspace.scratch.predictions[node - self.class_count] > 0
            node = self.nodes[node].right if is_right else self.nodes[node].left
        return node

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _learn_matches(
        self, workspace: TaskWorkspace, label: int32_t, importance: cython.float, is_scored: cython.bint
    ) -> cython.longlong:
        """Update the label's matches until it is eliminated. Return one bit per bracket that it won."""
        won_brackets: cython.longlong = 0
        decided_count: cython.int = 0
        node = self.nodes[label].after_win
        target: cython.float = -1 if self.nodes[node].left == label else 1
        while node:
            output = node - self.class_count
            if not is_scored:
                self.scorer.compute_scores(workspace.scratch, output)
            self._update_output(workspace, output, target, importance)
            if self.error_count or not self.nodes[node].is_last:
                self.scorer.compute_scores(workspace.scratch, output)
            wins: cython.bint = workspace.scratch.predictions[output] * target > 0
            next_node = self.nodes[node].after_win if wins else self.nodes[node].after_loss
            if self.nodes[node].is_last:
                won_brackets |= cython.cast(cython.longlong, wins) << decided_count
                decided_count += 1
            else:
                target = -1 if self.nodes[next_node].left == node else 1
            node = next_node
        return won_brackets

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _learn_finals(
        self, workspace: TaskWorkspace, won_brackets: uint64_t, importance: cython.float
    ) -> cython.int:
        """Update each final that the label reaches from exactly one side. Earlier rounds have a higher importance."""
        for level in range(self.final_round_count):
            for final in range((self.error_count + (1 << level)) >> (level + 1)):
                left: cython.int = final << (level + 1)
                right: cython.int = left + (1 << level)
                if (won_brackets >> left ^ won_brackets >> right) & 1:
                    weight: cython.float = importance * (1 << self.final_round_count - level - 1)
                    self.scorer.compute_scores(workspace.scratch, self.first_final + right)
                    self._update_output(
                        workspace, self.first_final + right, 1 if won_brackets >> right & 1 else -1, weight
                    )
                    if workspace.scratch.predictions[self.first_final + right] > 0:
                        won_brackets ^= cython.cast(uint64_t, 1) << left
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _update_output(
        self,
        workspace: TaskWorkspace,
        output: cython.Py_ssize_t,
        target: cython.float,
        importance: cython.float,
    ) -> cython.int:
        workspace.scratch.targets[output], workspace.scratch.importances[output] = target, importance
        return self.scorer.update(workspace.scratch, output)
