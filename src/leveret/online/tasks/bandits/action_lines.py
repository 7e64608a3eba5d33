# cython: infer_types=True
"""Bandits with action-dependent features: one line per action, after an optional `shared` line with the context.

The line of the logged action starts with `0:cost:probability`. Actions are numbered from 0.
"""

from typing import Any

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import SHARED, Line, NamespaceSpan, Range
from cython.cimports.leveret.online.features.row import Row
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.bandits.bandit import BanditTask
from cython.cimports.leveret.online.tasks.bandits.workspace import BanditWorkspace
from cython.cimports.leveret.online.tasks.results import ExampleResult
from cython.cimports.libc.math import isnan
from cython.cimports.libc.stdint import int32_t, uint32_t

from leveret.online.config import ModelConfig

_CROSS_MULTIPLIER = cython.declare(uint32_t, 0x9E3779B1)


@cython.cclass
class CandidateBanditTask(BanditTask):
    crosses_actions: cython.bint

    def __init__(self, config: ModelConfig, scorer: Scorer) -> None:
        super().__init__(config, scorer)
        self.crosses_actions = config.bandit.cross_actions

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def encode_labels(self, batch: Batch, update_weights: cython.bint) -> cython.int:
        for example in range(batch.example_count):
            lines = batch.examples[example]
            first: cython.Py_ssize_t = lines.start + (batch.lines[lines.start].kind == SHARED)
            if first == lines.end:
                batch.reject_line(lines.start, "no action follows the context; give at least one")
            has_cost: cython.bint = False
            for index in range(first, lines.end):
                line: cython.pointer[Line] = batch.lines + index
                if line.kind == SHARED:
                    batch.reject_line(
                        index, "a shared line must start its decision; put a blank line before it"
                    )
                elif line.entries.end - line.entries.start > 1:
                    batch.reject_line(index, "an action line takes at most one label, 0:cost:probability")
                elif not isnan(line.label) and line.entries.end > line.entries.start:
                    if has_cost:
                        batch.reject_line(
                            index, "a second action has a cost; put a blank line between decisions"
                        )
                    has_cost = True
                    self.validate_cost(batch, index, batch.entries[line.entries.start].cost)
        return 0

    @cython.cfunc
    def get_class_name(self, batch: Batch, index: int32_t) -> bytes:
        return b"%d" % index

    @cython.cfunc
    def get_class_value(self, batch: Batch, index: int32_t) -> Any:
        return index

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
        first: uint32_t = lines.start + (workspace.line.kind == SHARED)
        workspace.start_decision(lines.end - first)
        if first > lines.start:
            workspace.shared = workspace.line
        for action_index in range(workspace.action_count):
            workspace.actions[action_index] = first + action_index
            line: cython.pointer[Line] = batch.lines + first + action_index
            if not isnan(line.label) and line.entries.end > line.entries.start:
                workspace.line, workspace.logged_index = line, action_index
                result.label = batch.entries[line.entries.start].cost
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
        if not (self.crosses_actions and workspace.shared):
            return BanditTask.load_action(self, workspace, batch, action_index, result, update_weights)
        line: cython.pointer[Line] = batch.lines + workspace.actions[action_index]
        cross_count = _count_features(batch, workspace.shared) * _count_features(batch, line)
        row = workspace.copy_row(workspace.expander.expand_line(batch, line, workspace.shared), cross_count)
        for action in range(line.spans.start, line.spans.end):
            for context in range(workspace.shared.spans.start, workspace.shared.spans.end):
                if _is_used(workspace, batch.spans + action) and _is_used(workspace, batch.spans + context):
                    _add_crosses(row, batch, batch.spans[action].features, batch.spans[context].features)
        workspace.scratch.is_prefetched = False
        if result:
            result.feature_count += row.feature_count
        return self.scorer.load_row(workspace.scratch, row, update_weights)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _count_features(batch: Batch, line: cython.pointer[Line]) -> cython.Py_ssize_t:
    feature_count: cython.Py_ssize_t = 0
    for index in range(line.spans.start, line.spans.end):
        feature_count += batch.spans[index].features.end - batch.spans[index].features.start
    return feature_count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _is_used(workspace: BanditWorkspace, span: cython.pointer[NamespaceSpan]) -> cython.int:
    if workspace.expander.is_identity:
        return True
    return not workspace.expander.groups.is_ignored[workspace.expander.groups.get_index(span.group)]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_crosses(row: cython.pointer[Row], batch: Batch, action: Range, context: Range) -> cython.void:
    count: cython.Py_ssize_t = context.end - context.start
    context_hashes = batch.hashes + context.start
    context_values = batch.values + context.start
    for feature in range(action.start, action.end):
        hash: uint32_t = batch.hashes[feature] * _CROSS_MULTIPLIER
        value = batch.values[feature]
        hashes = row.hashes + row.feature_count
        values = row.values + row.feature_count
        for index in range(count):
            hashes[index], values[index] = context_hashes[index] ^ hash, context_values[index] * value
        row.feature_count += count
