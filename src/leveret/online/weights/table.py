# cython: infer_types=True
"""The weight table, which maps a feature's slot (its masked hash) to a row of floats.

A row is `state_count` arrays of `lane_count` floats: the weights of all outputs, then the optimizer's state. A small
or narrow table that starts at zero is dense. Any other is sparse: a row is created on first use, with initial
values that depend only on the seed and the slot.
"""

import collections
from collections.abc import Iterator
from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.leveret.intrinsics import atomic_or, prefetch
from cython.cimports.leveret.online.features.row import INTERCEPT_HASH, Row
from cython.cimports.leveret.online.weights.random import advance_state, draw_normal, draw_uniform
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.leveret.online.weights.sparse_rows import SparseRowStore
from cython.cimports.leveret.vector_math import soft_threshold
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from leveret.data.buffer import allocate_aligned
from leveret.data.pipeline import ordered_map
from leveret.errors import DivergedError, SettingsError
from leveret.online.weights.scratch import get_lane_count
from leveret.online.weights.shape import TableShape

_MAX_NARROW_STRIDE = 16  # floats
_MAX_NARROW_DENSE_BYTES = 2**29
_MAX_WIDE_DENSE_BYTES = 2**25
# The kernels finish shorter rows too soon to interleave their prefetches.
_MAX_IMMEDIATE_PREFETCHES = cython.declare(cython.int, 64)
_HUGE_PAGE_BYTES = 2**21
_PREFAULT_SAMPLE_SIZE = 4096
_CHUNK_BYTES = 2**23


@cython.final
@cython.cclass
class WeightTable:
    """Each row has `state_count` arrays. Those after the first `stored_state_count` are temporary and not saved."""

    if TYPE_CHECKING:
        output_count: int
        lane_count: int
        state_count: int
        stored_state_count: int
        stride: int
        slot_width: int
        mask: int
        has_own_intercept: bool
        starts_at_zero: bool

    def __init__(self, shape: TableShape, state_count: int, stored_state_count: int) -> None:
        self.output_count, self.lane_count = shape.output_count, get_lane_count(shape.output_count)
        self.state_count, self.stored_state_count = state_count, stored_state_count
        size = self.lane_count * state_count
        self.stride = 1 << (size - 1).bit_length() if size < 16 else (size + 15) // 16 * 16
        self.slot_width = shape.slot_width
        slot_count = 2**shape.bits // shape.slot_width
        if slot_count == 0:
            raise SettingsError(
                f"`bits={shape.bits}` leaves no slot for {shape.slot_width} outputs; use more bits"
            )
        self.mask = slot_count - 1
        self.init_center, self.init_scale, self.seed = shape.init_center, shape.init_scale, shape.seed
        self.normal_bound = shape.normal_bound
        # The accumulated threshold and scale, which apply to the initial values of rows created later.
        self._shrinkage = np.repeat(np.array([[0], [1]], np.float32), self.output_count, axis=1)
        max_dense_bytes = (
            _MAX_NARROW_DENSE_BYTES if self.stride <= _MAX_NARROW_STRIDE else _MAX_WIDE_DENSE_BYTES
        )
        self.starts_at_zero = not (shape.init_center or shape.init_scale)
        if 4 * self.stride * slot_count <= max_dense_bytes and self.starts_at_zero and not shape.is_sparse:
            self._dense = allocate_aligned(4 * self.stride * slot_count, np.zeros).view(np.float32)
            self.dense = _get_address(self._dense)
        else:
            self.sparse = SparseRowStore(self.stride)
        self.has_own_intercept = shape.has_own_intercept
        self._intercept = allocate_aligned(4 * self.stride, np.zeros).view(np.float32)
        self.intercept = _get_address(self._intercept)
        if shape.intercept:
            self._intercept[: self.output_count] = shape.intercept
            if not shape.has_own_intercept:
                memcpy(self.get_row(INTERCEPT_HASH & self.mask), self.intercept, 4 * self.output_count)

    def locate_rows(self, row: cython.pointer[Row], scratch: Scratch, create_rows: cython.bint) -> cython.int:
        """Point `scratch.weights` at each feature's row. Without `create_rows`, the table is not modified."""
        weights = scratch.reserve_features(row.feature_count)
        scratch.hashes, scratch.values = row.hashes, row.values
        scratch.initial_score, scratch.importance = row.initial_score, row.importance
        scratch.intercept_index = row.intercept_index if self.has_own_intercept else -1
        if self.dense:
            _locate_dense_rows(self, row.hashes, row.feature_count, weights)
            if not scratch.is_prefetched:
                for feature in range(row.feature_count):
                    prefetch(weights[feature])
        else:
            self._locate_sparse_rows(row, scratch, create_rows)
        if scratch.intercept_index >= 0:
            weights[scratch.intercept_index] = self.intercept
        return 0

    def _locate_sparse_rows(
        self, row: cython.pointer[Row], scratch: Scratch, create_rows: cython.bint
    ) -> cython.int:
        weights = scratch.weights
        self.sparse.find_rows(row.hashes, self.mask, row.feature_count, weights)
        unseen_rows: cython.p_float = cython.NULL
        for feature in range(row.feature_count):
            if weights[feature] or cython.cast(cython.int, feature) == scratch.intercept_index:
                continue
            slot: uint32_t = row.hashes[feature] & self.mask
            if create_rows:
                weights[feature] = self.get_row(slot)
                continue
            if not unseen_rows:
                size: cython.Py_ssize_t = (
                    4 * self.stride * (row.feature_count - feature if self.init_scale else 1)
                )
                unseen_rows = cython.cast(cython.p_float, memset(scratch.unseen_rows.reserve(size), 0, size))
                self._initialize_row(slot, unseen_rows)
            elif self.init_scale:
                unseen_rows += self.stride
                self._initialize_row(slot, unseen_rows)
            weights[feature] = unseen_rows
        return 0

    def prefetch_weights(
        self, scratch: Scratch, hashes: cython.pointer[uint32_t], count: cython.Py_ssize_t
    ) -> cython.int:
        if self.dense:
            _locate_dense_rows(self, hashes, count, scratch.reserve_next_rows(count))
        else:
            self.sparse.find_probe_addresses(hashes, self.mask, count, scratch.reserve_next_rows(count))
        if count <= _MAX_IMMEDIATE_PREFETCHES:
            scratch.prefetch_remaining()
        return 0

    def get_row(self, slot: uint32_t) -> cython.p_float:
        """Return the row of `slot`, creating it if necessary."""
        if self.dense:
            return self.dense + slot * self.stride
        weights = self.sparse.find_row(slot)
        if not weights:
            weights = self.sparse.add_row(slot)
            self._initialize_row(slot, weights)
        return weights

    def _initialize_row(self, slot: uint32_t, weights: cython.p_float) -> cython.void:
        if self.starts_at_zero:
            return
        draws_per_slot: uint64_t = max(self.slot_width, self.output_count)
        state: uint64_t = advance_state(self.seed, slot * draws_per_slot) if self.init_scale else 0
        for lane in range(self.output_count):
            draw: cython.float = draw_uniform(cython.address(state)) - 0.5
            weight: cython.float = self.init_center + self.init_scale * (
                draw_normal(state, self.normal_bound) if self.normal_bound else draw
            )
            weights[lane] = soft_threshold(weight, self._shrinkage[0, lane]) * self._shrinkage[1, lane]

    def shrink_weights(self, thresholds: cython.p_float, scales: cython.p_float) -> cython.int:
        """Soft-threshold and then scale each output's weights. A separately stored intercept is unchanged."""
        if self.dense:
            for slot in range(cython.cast(cython.Py_ssize_t, self.mask) + 1):
                self._shrink_row(self.dense + slot * self.stride, thresholds, scales)
            return 0
        for index in range(self.sparse.get_capacity()):
            if self.sparse.entries[index].row:
                self._shrink_row(self.sparse.entries[index].row, thresholds, scales)
        for lane in range(self.output_count):
            if self._shrinkage[1, lane]:
                self._shrinkage[0, lane] += thresholds[lane] / self._shrinkage[1, lane]
                self._shrinkage[1, lane] *= scales[lane]
        return 0

    def _shrink_row(
        self, weights: cython.p_float, thresholds: cython.p_float, scales: cython.p_float
    ) -> cython.void:
        for lane in range(self.output_count):
            if weights[lane]:  # a write would make an untouched page resident
                weights[lane] = soft_threshold(weights[lane], thresholds[lane]) * scales[lane]

    def prefault_pages(self, hashes: np.ndarray, thread_count: int) -> None:
        """Fault in the huge pages of `hashes` on all threads, instead of one at a time during training."""
        if self.sparse is None and thread_count > 1 and len(hashes) >= _PREFAULT_SAMPLE_SIZE:
            slots = hashes[:_PREFAULT_SAMPLE_SIZE] & self.mask
            _, first_indices = np.unique(
                slots // max(_HUGE_PAGE_BYTES // (4 * self.stride), 1), return_index=True
            )
            if len(first_indices) >= 16:
                partitions = np.array_split(slots[first_indices], thread_count)
                collections.deque(ordered_map(self._touch_pages, partitions, thread_count), 0)

    def _touch_pages(self, slots: uint32_t[::1]) -> None:
        with cython.nogil:
            for index in range(slots.shape[0]):
                atomic_or(cython.cast(cython.pointer[uint32_t], self.dense + slots[index] * self.stride), 0)

    def iter_chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the used slots in order, a few megabytes at a time, with their rows (slot, state, output)."""
        chunk_size = max(1, _CHUNK_BYTES // (4 * self.stride))
        if self.dense:
            for start in range(0, int(self.mask) + 1, chunk_size):
                slots = _find_used_slots(self, start, min(start + chunk_size, int(self.mask) + 1))
                yield slots, self.get_rows(slots)
        else:
            slots = self.sparse.get_slots()
            for start in range(0, len(slots), chunk_size):
                yield slots[start : start + chunk_size], self.get_rows(slots[start : start + chunk_size])

    def get_rows(self, slots: np.ndarray) -> np.ndarray:
        """Return a copy (slot, state, output) of the rows of `slots`, creating them if necessary."""
        rows = np.empty((len(slots), self.stored_state_count, self.output_count), np.float32)
        _copy_rows(self, slots & self.mask, rows, False)
        if not np.isfinite(rows[:, 0]).all():
            raise DivergedError("training diverged: some weights are not finite; lower `learning_rate`")
        return rows

    def get_intercept_row(self) -> np.ndarray:
        """Return a view (state, output) of the intercept's row, which is used only if `has_own_intercept`."""
        return self._intercept[: self.stored_state_count * self.lane_count].reshape(-1, self.lane_count)[
            :, : self.output_count
        ]

    def get_state_arrays(self) -> dict[str, np.ndarray]:
        return {"intercept": self.get_intercept_row(), "shrinkage": np.asarray(self._shrinkage)}

    def reserve_rows(self, row_count: int) -> None:
        """Hint that `row_count` rows are about to be set."""
        if self.sparse is not None:
            self.sparse.reserve_rows(row_count)

    def set_rows(self, slots: np.ndarray, rows: np.ndarray) -> None:
        """Set the leading state arrays and outputs of the rows of `slots`."""
        has_valid_shape = (
            rows.ndim == 3 and rows.shape[1] <= self.stored_state_count and rows.shape[2] <= self.output_count
        )
        if not has_valid_shape or len(rows) != len(slots) or not ((slots >= 0) & (slots <= self.mask)).all():
            raise ValueError("the weights do not fit the table: their shape or a slot is out of range")
        _copy_rows(self, np.ascontiguousarray(slots, np.uint32), np.ascontiguousarray(rows, np.float32), True)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _locate_dense_rows(
    weights: WeightTable, hashes: cython.pointer[uint32_t], count: cython.Py_ssize_t, rows: cython.pp_float
) -> cython.void:
    table = weights.dense
    mask = weights.mask
    stride: uint32_t = weights.stride
    for feature in range((count + 7) & ~7):  # whole vectors overrun into the padding of the buffers
        rows[feature] = table + cython.cast(uint32_t, (hashes[feature] & mask) * stride)


@cython.cfunc
def _get_address(array: cython.float[::1]) -> cython.p_float:
    return cython.address(array[0])


@cython.cfunc
def _find_used_slots(weights: WeightTable, start: cython.Py_ssize_t, end: cython.Py_ssize_t) -> object:
    slots = np.empty(end - start, np.uint32)
    view: uint32_t[::1] = slots
    found_count: cython.Py_ssize_t = 0
    stride = weights.stride
    stored_size: cython.Py_ssize_t = weights.stored_state_count * weights.lane_count
    bits = cython.cast(cython.pointer[uint32_t], weights.dense)
    with cython.nogil:
        for slot in range(start, end):
            row = bits + slot * stride
            content: uint32_t = row[0] | row[stored_size // 2] | row[stored_size - 1]
            if stored_size > 3:
                for index in range(stored_size):
                    content |= row[index]
            view[found_count] = slot
            found_count += content != 0
    return slots[:found_count]


@cython.cfunc
def _copy_rows(
    weights: WeightTable,
    slots: cython.const[uint32_t][::1],
    rows: cython.const[cython.float][:, :, ::1],
    into_table: cython.bint,
) -> cython.int:
    with cython.nogil:
        for index in range(slots.shape[0]):
            row = weights.get_row(slots[index])
            next_slot = slots[min(index + 16, slots.shape[0] - 1)]
            if weights.dense:
                prefetch(weights.dense + next_slot * weights.stride)
            else:
                prefetch(weights.sparse.get_probe_address(next_slot))
            for state_index in range(rows.shape[1] if rows.shape[2] else 0):
                table_values = row + state_index * weights.lane_count
                array_values = cython.cast(cython.p_float, cython.address(rows[index, state_index, 0]))
                source = array_values if into_table else table_values
                target = table_values if into_table else array_values
                target[0] = source[0]
                if rows.shape[2] > 1:
                    memcpy(target, source, 4 * rows.shape[2])
    return 0
