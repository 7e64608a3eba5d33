# cython: infer_types=True
"""Expands rows ahead of time and prefetches their weights, so that memory access overlaps with other work.

The workspace's expander then returns these rows from its cache, as often as the task requests them.
"""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import PLAIN, SHARED, Line, Range
from cython.cimports.leveret.online.features.expander import Expander
from cython.cimports.leveret.online.features.row import MAX_LOOKAHEAD_ROWS, ExpandedRow, Row
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.task import TaskWorkspace
from cython.cimports.libc.stdint import uint32_t

# More would evict the first weights from the CPU cache.
_MAX_LOOKAHEAD_FEATURES = cython.declare(cython.Py_ssize_t, 2**13)


@cython.final
@cython.cclass
class Lookahead:
    def __init__(self, workspace: TaskWorkspace, scorer: Scorer) -> None:
        self._workspace, self._scorer = workspace, scorer
        groups = workspace.expander.groups
        self._even_expander = Expander(groups.plan, None, groups)
        self._odd_expander = Expander(groups.plan, None, groups)

    def prefetch_next_example(self, batch: Batch, current: uint32_t) -> cython.int:
        """Call for each example in order. If it raises, `has_failed` marks the error as the next example's."""
        self._workspace.expander.set_expanded_rows(
            self._expanded + (current & 1), self._has_next, cython.NULL, cython.NULL
        )
        self._has_next = False
        if self.has_failed or current + 1 == batch.example_count:
            self.has_failed = False
            return 0
        lines = batch.examples[current + 1]
        line = batch.lines + lines.start
        if lines.end - lines.start > 1 or line.spans.start == line.spans.end or line.kind != PLAIN:
            self._workspace.scratch.is_prefetched = False
            return 0
        self.has_failed = True
        row = (
            self._even_expander.expand_line(batch, line, cython.NULL)
            if current & 1
            else self._odd_expander.expand_line(batch, line, cython.NULL)
        )
        self.has_failed, self._has_next = False, True
        self._expanded[~current & 1] = ExpandedRow(row, batch.spans + line.spans.start, line.spans.end)
        return self._scorer.prefetch_weights(self._workspace.scratch, row.hashes, row.feature_count)

    def prefetch_candidates(self, batch: Batch, lines: Range) -> cython.int:
        """Expand as many candidates of one example as the limits allow, each with the shared line."""
        self.reset()
        first: cython.pointer[Line] = batch.lines + lines.start
        shared: cython.pointer[Line] = first if first.kind == SHARED else cython.NULL
        first += 1 if shared else 0
        candidate_count: cython.Py_ssize_t = batch.lines + lines.end - first
        count: cython.Py_ssize_t = 0
        while (
            count < min(candidate_count, MAX_LOOKAHEAD_ROWS)
            and self._even_expander.retained_count < _MAX_LOOKAHEAD_FEATURES
        ):
            line = first + count
            row: cython.pointer[Row] = self._rows + count
            row[0] = self._even_expander.expand_line(batch, line, shared)[0]
            if row.pair_count:  # factors need the expander's group ranges, which the next row overwrites
                break
            self._even_expander.retained_count = self._even_expander.size
            self._expanded[count] = ExpandedRow(row, batch.spans + line.spans.start, line.spans.end)
            if count:  # reading features that were just written would stall
                self._prefetch_row(count - 1)
            count += 1
        if count:
            self._prefetch_row(count - 1)
        for index in range(count):  # the expander's buffers may have been reallocated
            row = self._rows + index
            row.hashes = self._even_expander.hashes + row.hidden_count
            row.values = self._even_expander.values + row.hidden_count
            row.hidden_count = 0
        self._workspace.expander.set_expanded_rows(self._expanded, count, first, shared)
        self._workspace.scratch.is_prefetched &= count == candidate_count
        return 0

    def _prefetch_row(self, index: cython.Py_ssize_t) -> cython.int:
        row = self._rows + index
        self._scorer.prefetch_weights(
            self._workspace.scratch, self._even_expander.hashes + row.hidden_count, row.feature_count
        )
        self._workspace.scratch.prefetch_remaining()
        return 0

    def reset(self) -> cython.void:
        self._even_expander.retained_count = 0
        self.has_failed = self._has_next = self._workspace.scratch.is_prefetched = False
        self._workspace.expander.set_expanded_rows(self._expanded, 0, cython.NULL, cython.NULL)
