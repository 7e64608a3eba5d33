# cython: infer_types=True
"""Formats weights with their feature names, for Vowpal Wabbit's --audit, --readable_model and --invert_hash."""

from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import Line
from cython.cimports.leveret.online.features.row import ALL_OUTPUTS
from cython.cimports.leveret.online.optimizers.optimizer import Optimizer
from cython.cimports.leveret.online.tasks.task import Observer, TaskWorkspace
from cython.cimports.leveret.reporting.text_buffer import TextBuffer
from cython.cimports.leveret.vector_math import soft_threshold
from cython.cimports.libc.math import fabs, floor
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

if TYPE_CHECKING:
    from leveret.online.learner import Learner

_DIGITS = cython.declare(cython.int, 6)


@cython.cclass
class SlotNameCollector(Observer):
    """Records the first feature name that is hashed to each slot."""

    mask: uint32_t
    _is_named: uint8_t[::1]  # bitmap of the slots
    _names: TextBuffer  # concatenated
    _name_ends: Buffer
    _keys: Buffer  # per name: its slot in the high 32 bits, its index in the low 32 bits
    _name_count: cython.Py_ssize_t
    _sorted_keys: uint64_t[::1]

    def __init__(self, mask: int) -> None:
        self.mask, self._is_named = mask, np.zeros(mask // 8 + 1, np.uint8)
        self._names, self._name_ends, self._keys = TextBuffer(), Buffer(), Buffer()
        self._sorted_keys = np.zeros(0, np.uint64)

    @cython.cfunc
    @cython.with_gil
    @cython.exceptval(-1, check=False)
    def observe_row(
        self, workspace: TaskWorkspace, batch: Batch, line: cython.pointer[Line], output: cython.Py_ssize_t
    ) -> cython.int:
        row = cython.address(workspace.expander.row)
        byte_count: cython.Py_ssize_t = 8 * (self._name_count + row.feature_count + 1)
        ends = cython.cast(cython.pointer[int64_t], self._name_ends.reserve(byte_count))
        keys = cython.cast(cython.pointer[uint64_t], self._keys.reserve(byte_count))
        ends[0] = 0
        for feature in range(row.feature_count):
            slot: uint64_t = row.hashes[feature] & self.mask
            if not self._is_named[slot >> 3] & 1 << (slot & 7):
                self._is_named[slot >> 3] |= 1 << (slot & 7)
                workspace.expander.names.format_name(row.feature_count - feature, self._names)
                keys[self._name_count] = slot << 32 | self._name_count
                self._name_count += 1
                ends[self._name_count] = self._names.size
        return 0

    @cython.cfunc
    def find_key_indices(self, slots: object) -> object:
        """Return the `key_index` argument of `add_name` for each slot."""
        if len(self._sorted_keys) != self._name_count:
            self._sorted_keys = np.sort(np.frombuffer(self._keys.array, np.uint64, self._name_count))
        return np.searchsorted(self._sorted_keys, np.asarray(slots, np.uint64) << np.uint64(32))

    @cython.cfunc
    def add_name(self, slot: uint32_t, key_index: int64_t, text: TextBuffer) -> cython.int:
        if key_index == self._name_count or self._sorted_keys[key_index] >> 32 != slot:
            return 0
        bounds = cython.cast(cython.pointer[int64_t], self._name_ends.data) + cython.cast(
            uint32_t, self._sorted_keys[key_index]
        )
        return text.add(self._names._block.data + bounds[0], bounds[1] - bounds[0])


@cython.cclass
class AuditObserver(SlotNameCollector):
    """Also formats each prediction, then `name:index:value:weight@G` per feature, by descending contribution.

    G is the AdaGrad accumulator.
    """

    learner: object
    include_accumulators: cython.bint
    text: TextBuffer
    _sort_buffer: Buffer

    def __init__(self, mask: int, learner: Learner, *, include_accumulators: bool) -> None:
        super().__init__(mask)
        self.learner, self.include_accumulators = learner, include_accumulators
        self.text, self._sort_buffer = TextBuffer(), Buffer()

    def take_text(self) -> bytes:
        """Return the text since the last call."""
        return self.text.take()

    @cython.cfunc
    @cython.with_gil
    @cython.exceptval(-1, check=False)
    def observe_row(
        self, workspace: TaskWorkspace, batch: Batch, line: cython.pointer[Line], output: cython.Py_ssize_t
    ) -> cython.int:
        SlotNameCollector.observe_row(self, workspace, batch, line, output)
        optimizer: Optimizer = self.learner.scorer.optimizer
        for output_index in range(optimizer.weights.output_count) if output == ALL_OUTPUTS else (output,):
            prediction = workspace.scratch.predictions[output_index]
            self.text.add_fixed(prediction, 0 if floor(prediction) == prediction else 6)
            if line.tag.end > line.tag.start:
                self.text.add_bytes(b" " + batch.get_text(line.tag))
            self.text.add_character(ord("\n"))
            self._add_features(workspace, optimizer, output_index)
        return 0

    @cython.cfunc
    def _add_features(
        self, workspace: TaskWorkspace, optimizer: Optimizer, output_index: cython.Py_ssize_t
    ) -> cython.int:
        row = cython.address(workspace.expander.row)
        scratch = workspace.scratch
        keys = cython.cast(cython.pointer[uint64_t], self._sort_buffer.reserve(12 * row.feature_count))
        weights = cython.cast(cython.p_float, keys + row.feature_count)
        bits: uint32_t = 0
        for feature in range(row.feature_count):
            weights[feature] = scratch.weights[feature][output_index]
            if cython.cast(cython.int, feature) != scratch.intercept_index:
                weights[feature] = (
                    soft_threshold(weights[feature], optimizer.thresholds[output_index])
                    * optimizer.scales[output_index]
                )
            contribution: cython.float = fabs(weights[feature] * row.values[feature])
            memcpy(cython.address(bits), cython.address(contribution), 4)  # monotonic for non-negative floats
            keys[feature] = cython.cast(uint64_t, ~bits) << 32 | feature
        np.frombuffer(self._sort_buffer.array, np.uint64, row.feature_count).sort()
        for rank in range(row.feature_count):
            feature = cython.cast(uint32_t, keys[rank])
            self.text.add_character(ord("\t"))
            workspace.expander.names.format_name(row.feature_count - feature, self.text)
            self.text.add_character(ord(":"))
            self.text.add_integer(
                cython.cast(uint64_t, row.hashes[feature] & self.mask) * _get_slot_width(optimizer)
                + output_index
            )
            self.text.add_character(ord(":"))
            self.text.add_significant(row.values[feature], _DIGITS)
            self.text.add_character(ord(":"))
            self.text.add_significant(weights[feature], _DIGITS)
            if self.include_accumulators:
                self.text.add_character(ord("@"))
                self.text.add_significant(
                    scratch.weights[feature][scratch.lane_count + output_index], _DIGITS
                )
        return self.text.add_character(ord("\n"))


@cython.cfunc
def _get_slot_width(optimizer: Optimizer) -> uint64_t:
    return max(optimizer.weights.slot_width, optimizer.weights.output_count)


def format_weight_rows(
    optimizer: Optimizer,
    slots: cython.const[uint32_t][::1],
    rows: cython.const[cython.float][:, :, :],
    names: SlotNameCollector | None,
) -> bytes:
    """Format each non-zero weight as `index:weight state...`, after the slot's name if `names` is given."""
    text: TextBuffer = TextBuffer()
    key_indices: int64_t[::1] = None if names is None else names.find_key_indices(slots)
    for index in range(min(len(slots), len(rows))):
        for output_index in range(rows.shape[2]):
            if rows[index, 0, output_index] == 0:
                continue
            if names is not None:
                names.add_name(slots[index], key_indices[index], text)
                text.add_bytes(b"[%d]:" % output_index if output_index else b":")
            text.add_integer(slots[index] * _get_slot_width(optimizer) + output_index)
            for state_index in range(rows.shape[1]):
                text.add_character(ord(" ") if state_index else ord(":"))
                text.add_significant(rows[index, state_index, output_index], _DIGITS)
            text.add_character(ord("\n"))
    return text.take()
