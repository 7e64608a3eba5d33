# cython: infer_types=True
"""Rejects examples whose update could overflow, since that would corrupt the model for every client."""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.libc.math import fabsf, isnan, pow

from leveret.errors import DataError
from leveret.online.settings import Settings
from leveret.online.tasks.registry import BANDIT_TASKS

# An update accumulates importance · (error · feature value)² in single precision.
_MAX_PRODUCT = cython.declare(cython.double, 1e15)


@cython.final
@cython.cclass
class OverflowGuard:
    _max_degree: cython.int  # the largest number of values that are multiplied into one expanded feature
    _is_bandit: cython.bint

    def __init__(self, settings: Settings) -> None:
        degree = 2 if settings.factorize or settings.cross_actions else 1
        self._max_degree = max([degree] + [cross.count(",") + 1 for cross in settings.cross])
        self._is_bandit = settings.task in BANDIT_TASKS

    def check_batch(self, batch: Batch) -> bool:
        """Return whether the batch has a label. Raise DataError if training on it could overflow."""
        is_labeled: cython.bint = batch.entry_count > 0 and not self._is_bandit
        max_label: cython.double = 1
        max_importance: cython.double = 1
        max_value: cython.float = 1
        # `max` ignores a NaN that is not its first argument. So would C's fmax, but here it crashes GCC 12 for ARM.
        for index in range(batch.line_count):
            line = batch.lines + index
            is_labeled |= not isnan(line.label)
            max_label = max(max_label, fabsf(line.initial), 0 if batch.entry_count else fabsf(line.label))
            max_importance = max(
                max_importance, line.importance / line.label if self._is_bandit else line.importance
            )
        if not is_labeled:
            return False
        for index in range(batch.entry_count):
            max_label = max(max_label, fabsf(batch.entries[index].cost))
        for index in range(batch.feature_count):
            magnitude = fabsf(batch.values[index])
            max_value = magnitude if magnitude > max_value else max_value
        self.check_magnitudes(max_label * max_importance, max_value)
        return True

    @cython.ccall
    def check_magnitudes(self, weighted_label: cython.double, max_value: cython.double) -> cython.int:
        if weighted_label * pow(max_value, self._max_degree) > _MAX_PRODUCT:
            raise DataError(
                "the product of the label, its importance and the largest feature value exceeds "
                f"{_MAX_PRODUCT:g}; scale them down"
            )
        return 0
