# cython: infer_types=True
"""Bandits with a fixed set of actions: `action:cost:probability | features`, with any other allowed actions listed."""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import SHARED, SKIPPED, Line, Range
from cython.cimports.leveret.online.features.row import ALL_OUTPUTS, Row
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.bandits.bandit import BanditTask
from cython.cimports.leveret.online.tasks.bandits.workspace import BanditWorkspace
from cython.cimports.leveret.online.tasks.class_names import ClassNames
from cython.cimports.leveret.online.tasks.results import ExampleResult
from cython.cimports.libc.math import isnan
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.string import memset

from leveret.online.config import ModelConfig

_MAX_NUMERIC_NAME = cython.declare(uint32_t, 2**20)


def create_bandit_task(config: ModelConfig, scorer: Scorer, classes: ClassNames) -> BanditTask:
    task_class = PerActionOutputTask if config.bandit.has_outputs_per_action else HashedActionTask
    return task_class(config, scorer, classes)


@cython.cclass
class _NamedActionTask(BanditTask):
    """With `evaluates_other_policy`, a label starts with the action that the evaluated policy would choose."""

    evaluates_other_policy: cython.bint

    def __init__(self, config: ModelConfig, scorer: Scorer, classes: ClassNames) -> None:
        super().__init__(config, scorer, classes)
        self.evaluates_other_policy = config.bandit.evaluate_given_actions

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def encode_labels(self, batch: Batch, update_weights: cython.bint) -> cython.int:
        self.classes.encode_labels(batch, update_weights)
        for index in range(batch.line_count):
            line: cython.pointer[Line] = batch.lines + index
            if line.kind == SHARED:
                batch.reject_line(
                    index, "a shared line requires a line for each action; set `task='candidate-bandit'`"
                )
            elif line.kind != SKIPPED:
                self._validate_label(batch, index, line.entries)
        return 0

    @cython.cfunc
    def _validate_label(self, batch: Batch, line: cython.Py_ssize_t, entries: Range) -> cython.int:
        if self.evaluates_other_policy:
            if entries.end - entries.start < 2 or not isnan(batch.entries[entries.start].cost):
                batch.reject_line(
                    line, "expected the action to evaluate and then the logged one, as in 2 1:0.5:0.25"
                )
                return 0
            entries.start += 1
        is_any_known: cython.bint = self._count_allowed(batch, entries) < 0
        for index in range(entries.start, entries.end):
            entry = batch.entries + index
            self.validate_cost(batch, line, entry.cost)
            is_any_known |= entry.output >= 0
            for earlier in range(entries.start, index if entry.output >= 0 else 0):
                if batch.entries[earlier].output == entry.output:
                    batch.reject_line(
                        line, f"the action {self.classes.names[entry.output]!r} is listed twice"
                    )
        if not is_any_known:
            batch.reject_line(line, "none of the actions that the line allows is known to the model")
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _count_allowed(self, batch: Batch, entries: Range) -> cython.Py_ssize_t:
        """Return -1 if all actions are allowed, as when the label lists only the logged one."""
        listed_count: cython.Py_ssize_t = entries.end - entries.start
        return (
            -1
            if listed_count == 0 or (listed_count == 1 and not isnan(batch.entries[entries.start].cost))
            else listed_count
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def read_decision(
        self,
        workspace: BanditWorkspace,
        batch: Batch,
        lines: Range,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        workspace.line = batch.lines + lines.start
        entries = workspace.line.entries
        entries.start += self.evaluates_other_policy
        listed_count = self._count_allowed(batch, entries)
        workspace.start_decision(listed_count if listed_count >= 0 else self.classes.active_count)
        if listed_count < 0:
            for action_index in range(workspace.action_count):
                workspace.actions[action_index] = action_index
        else:
            workspace.action_count = 0
        logged_action: int32_t = -1
        for index in range(entries.start, entries.end):
            entry = batch.entries + index
            if not isnan(entry.cost):
                result.label, logged_action = entry.cost, entry.output
            if listed_count >= 0 and entry.output >= 0:
                _insert_action(workspace, entry.output)
        for action_index in range(workspace.action_count):
            if workspace.actions[action_index] == logged_action:
                workspace.logged_index = action_index
        if update_weights and logged_action >= 0:
            self.scorer.update_prediction_range(self.estimator.scaler.to_target(result.label))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def compute_probabilities(self, workspace: BanditWorkspace, batch: Batch) -> cython.int:
        if not self.evaluates_other_policy:
            return BanditTask.compute_probabilities(self, workspace, batch)
        for action_index in range(workspace.action_count):
            workspace.probabilities[action_index] = (
                workspace.actions[action_index] == batch.entries[workspace.line.entries.start].output
            )
        return 0


@cython.cclass
class PerActionOutputTask(_NamedActionTask):
    """Each head of each action is an output, so one loop over the features scores all of them."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def read_decision(
        self,
        workspace: BanditWorkspace,
        batch: Batch,
        lines: Range,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        _NamedActionTask.read_decision(self, workspace, batch, lines, result, update_weights)
        return self.load_line(
            workspace,
            batch,
            workspace.line,
            cython.NULL,
            result,
            update_weights and workspace.logged_index >= 0,
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def score_actions(
        self,
        workspace: BanditWorkspace,
        batch: Batch,
        first: cython.Py_ssize_t,
        result: cython.pointer[ExampleResult],
    ) -> cython.int:
        if first:  # updating the logged action has not changed the outputs of the others
            return 0
        self.score_line(workspace, batch, workspace.line, ALL_OUTPUTS)
        for action_index in range(workspace.action_count):
            self.copy_scores(workspace, action_index, workspace.actions[action_index] * self.head_count)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def apply_updates(self, workspace: BanditWorkspace, batch: Batch) -> cython.int:
        memset(workspace.scratch.importances, 0, 4 * self.scorer.output_count)
        update_count: cython.Py_ssize_t = 0
        for action_index in range(workspace.action_count):
            for head in range(self.head_count):
                cell_index = action_index * self.head_count + head
                output = workspace.actions[action_index] * self.head_count + head
                workspace.scratch.targets[output] = workspace.targets[cell_index]
                workspace.scratch.importances[output] = workspace.importances[cell_index]
                update_count += workspace.importances[cell_index] > 0
        workspace.clear_targets()
        return self.update_lanes(workspace, update_count)


@cython.cclass
class HashedActionTask(_NamedActionTask):
    """Vowpal Wabbit's --cb layout: the action index replaces the lowest bits of each hash."""

    action_bits: cython.int

    def __init__(self, config: ModelConfig, scorer: Scorer, classes: ClassNames) -> None:
        super().__init__(config, scorer, classes)
        self.action_bits = len(classes).bit_length()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def read_decision(
        self,
        workspace: BanditWorkspace,
        batch: Batch,
        lines: Range,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        _NamedActionTask.read_decision(self, workspace, batch, lines, result, update_weights)
        row = workspace.copy_row(workspace.expander.expand_line(batch, workspace.line, cython.NULL), 0)
        row.intercept_index = -1
        for index in range(workspace.line.spans.start, workspace.line.spans.end):
            seed = batch.spans[index].seed
            features = batch.spans[index].features
            if _has_numeric_names(batch.hashes + features.start, features.end - features.start, seed):
                _shift_numeric_hashes(row, seed, self.action_bits)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def load_action(
        self,
        workspace: BanditWorkspace,
        batch: Batch,
        action_index: cython.Py_ssize_t,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        hashes = workspace.row.hashes - workspace.row.hidden_count
        hash_mask: uint32_t = ~((1 << self.action_bits) - 1)
        action: uint32_t = workspace.actions[action_index]
        count: cython.Py_ssize_t = workspace.row.hidden_count + workspace.row.feature_count
        for feature in range(count):
            hashes[feature] = hashes[feature] & hash_mask | action
        if result:
            result.feature_count += workspace.row.feature_count
        return self.scorer.load_row(workspace.scratch, cython.address(workspace.row), update_weights)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _insert_action(workspace: BanditWorkspace, action: int32_t) -> cython.void:
    """Keep the actions in class order, so that their order in the label does not decide ties."""
    action_index = workspace.action_count
    while action_index and workspace.actions[action_index - 1] > action:
        workspace.actions[action_index] = workspace.actions[action_index - 1]
        action_index -= 1
    workspace.actions[action_index] = action
    workspace.action_count += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _has_numeric_names(
    hashes: cython.pointer[uint32_t], count: cython.Py_ssize_t, seed: uint32_t
) -> cython.bint:
    found: cython.int = 0
    for index in range(count):
        found |= cython.cast(uint32_t, hashes[index] - seed) < _MAX_NUMERIC_NAME
    return found


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _shift_numeric_hashes(row: cython.pointer[Row], seed: uint32_t, bits: cython.int) -> cython.void:
    """Hashes of numeric names differ only in the bits that the action replaces, and would collide."""
    hashes = row.hashes - row.hidden_count
    count: cython.Py_ssize_t = row.hidden_count + row.feature_count
    max_number = _MAX_NUMERIC_NAME
    for feature in range(count):
        number: uint32_t = hashes[feature] - seed
        hashes[feature] = seed + (number << bits) if number < max_number else hashes[feature]
