# cython: infer_types=True
"""One thread's buffers for a bandit decision.

A model has heads, each of which scores every action: one per policy of the explorer, and one that regresses on
costs if the estimator needs it. An update is a target and an importance for one head and action.
"""

import cython
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.online.features.expander import Expander
from cython.cimports.leveret.online.features.row import MAX_ROW_FEATURES, Row
from cython.cimports.leveret.online.tasks.task import Observer, TaskWorkspace
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.string import memcpy, memset

from leveret.errors import DataError


@cython.final
@cython.cclass
class BanditWorkspace(TaskWorkspace):
    def __init__(
        self, head_count: int, expander: Expander, scratch: Scratch, observer: Observer | None
    ) -> None:
        super().__init__(expander, scratch, observer)
        self.head_count = head_count
        self._tables, self._hashes, self._values = Buffer(), Buffer(), Buffer()

    def start_decision(self, count: cython.Py_ssize_t) -> cython.int:
        """Reserve the arrays for `count` actions."""
        cell_count = count * self.head_count
        self.action_count, self.logged_index, self.shared = count, -1, cython.NULL
        self.probabilities = cython.cast(
            cython.p_float, self._tables.reserve(4 * (4 * count + 4 * cell_count + self.head_count))
        )
        self.estimates = self.probabilities + count
        self.costs = self.estimates + count
        self.scores = self.costs + count
        self.bonuses = self.scores + cell_count
        self.targets = self.bonuses + cell_count
        self.importances = self.targets + cell_count
        self.actions = cython.cast(cython.pointer[int32_t], self.importances + cell_count)
        self.update_counts = self.actions + count
        return 0

    def clear_targets(self) -> cython.void:
        memset(self.targets, 0, 8 * self.action_count * self.head_count)

    def copy_row(self, row: cython.pointer[Row], extra_count: cython.Py_ssize_t) -> cython.pointer[Row]:
        """Return a copy of `row` with capacity for `extra_count` more features."""
        count: cython.Py_ssize_t = row.hidden_count + row.feature_count
        if count + extra_count > MAX_ROW_FEATURES:
            with cython.gil:
                raise DataError(
                    f"the context and action cross into {count + extra_count:,} features, and the limit is "
                    f"{MAX_ROW_FEATURES:,}; "
                    "name smaller namespaces in `cross`"
                )
        self.row = row[0]
        self.row.hashes = cython.cast(
            cython.pointer[uint32_t], self._hashes.reserve(4 * (count + extra_count))
        )
        self.row.values = cython.cast(cython.p_float, self._values.reserve(4 * (count + extra_count)))
        memcpy(self.row.hashes, row.hashes - row.hidden_count, 4 * count)
        memcpy(self.row.values, row.values - row.hidden_count, 4 * count)
        self.row.hashes += row.hidden_count
        self.row.values += row.hidden_count
        return cython.address(self.row)
