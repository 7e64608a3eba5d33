# cython: infer_types=True
"""The rows that a pass has changed, and their weighted averages. Rows have the shape (slot, state, output)."""

from collections.abc import Sequence
from typing import NamedTuple

import cython
import numpy as np
from cython.cimports.leveret.online.weights.table import WeightTable
from cython.cimports.leveret.vector_math import fmax32
from cython.cimports.libc.stdint import uint32_t

from leveret.parallel.sparse import SparseRowBlock, find_key_indices, merge_keys

Keys = cython.typedef(cython.const[uint32_t][::1])
ConstRows = cython.typedef(cython.const[cython.float][:, :, ::1])
_MIN_AVERAGING_WEIGHT = cython.declare(cython.float, 1e-30)


class StateLayout(NamedTuple):
    """Which of an optimizer's per-weight state arrays need special treatment."""

    weight_index: int  # grows with what a weight has learned, and serves as its averaging weight
    maximum_indices: tuple[int, ...]  # running maxima, which are merged by maximum


class WeightedAverage(NamedTuple):
    layout: StateLayout
    rows: SparseRowBlock
    averaging_weights: np.ndarray | None = None  # None for a single shard, whose state has them


def find_changed_rows(table: WeightTable, before: SparseRowBlock) -> SparseRowBlock:
    """Return the rows that differ from those that were loaded into the table.

    It scans the table in chunks that fit the cache: it marks the non-zero rows, corrects the marks of the loaded
    ones, and copies the marked ones.
    """
    sparse_slots: Keys = np.zeros(0, np.uint32) if table.dense else table.sparse.get_slots()
    count: cython.Py_ssize_t = int(table.mask) + 1 if table.dense else len(sparse_slots)
    # Only the pages that are written take memory.
    slots = np.empty(count, np.uint32)
    rows = np.empty((count, table.stored_state_count, table.output_count), np.float32)
    if len(before.values) and before.values.shape[1:] != rows.shape[1:]:
        raise ValueError("the rows' shape differs from the table's")
    slot_view: uint32_t[::1] = slots
    row_view: cython.float[:, :, ::1] = rows
    old_positions: Keys = before.keys if table.dense else find_key_indices(before.keys, sparse_slots)
    old_rows: ConstRows = before.values
    marks = cython.declare(cython.uchar[2048])
    chunk_size: cython.Py_ssize_t = max(2048 * 4 // max(table.stride, 4), 1)
    start: cython.Py_ssize_t = 0
    changed_count: cython.Py_ssize_t = 0
    old_index: cython.Py_ssize_t = 0
    with cython.nogil:
        while start < count:
            size = min(chunk_size, count - start)
            if table.dense:
                _mark_nonzero_rows(table, start, size, marks)
            else:
                for index in range(size):
                    marks[index] = _has_changed(
                        table, table.sparse.find_row(sparse_slots[start + index]), cython.NULL
                    )
            while old_index < old_positions.shape[0] and old_positions[old_index] < start + size:
                position = old_positions[old_index]
                row = (
                    table.dense + position * table.stride
                    if table.dense
                    else table.sparse.find_row(sparse_slots[position])
                )
                marks[position - start] = _has_changed(table, row, cython.address(old_rows[old_index, 0, 0]))
                old_index += 1
            first = changed_count
            for index in range(size):
                slot_view[changed_count] = start + index if table.dense else sparse_slots[start + index]
                changed_count += marks[index]
            for index in range(first, changed_count):
                slot = slot_view[index]
                row = table.dense + slot * table.stride if table.dense else table.sparse.find_row(slot)
                _copy_row(table, row, cython.address(row_view[index, 0, 0]))
            start += size
    return SparseRowBlock(slots[:changed_count], rows[:changed_count])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _mark_nonzero_rows(
    table: WeightTable, start: cython.Py_ssize_t, size: cython.Py_ssize_t, marks: cython.p_uchar
) -> cython.void:
    rows = table.dense + start * table.stride
    if table.output_count == 1 and table.stored_state_count == 3:  # the usual case
        stride = table.stride
        for index in range(size):
            row = cython.cast(cython.pointer[uint32_t], rows + index * stride)
            marks[index] = (row[0] | row[1] | row[2]) << 1 != 0  # without the sign of a zero
    else:
        for index in range(size):
            marks[index] = _has_changed(table, rows + index * table.stride, cython.NULL)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _has_changed(table: WeightTable, row: cython.p_float, old: cython.p_const_float) -> cython.bint:
    """Compare with a row in stored form or, if `old` is NULL, with zeros."""
    differs: cython.int = False
    if table.output_count == 1:
        for state_index in range(table.stored_state_count):
            differs |= row[state_index] != (old[state_index] if old else 0)
        return differs
    for state_index in range(table.stored_state_count):
        for output_index in range(table.output_count):
            differs |= row[state_index * table.lane_count + output_index] != (
                old[state_index * table.output_count + output_index] if old else 0
            )
    return differs


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _copy_row(table: WeightTable, row: cython.p_float, new: cython.p_float) -> cython.void:
    for state_index in range(table.stored_state_count):
        new[state_index * table.output_count] = row[state_index * table.lane_count]
        for output_index in range(1, table.output_count):
            new[state_index * table.output_count + output_index] = row[
                state_index * table.lane_count + output_index
            ]


def merge_averages(parts: Sequence[WeightedAverage]) -> WeightedAverage:
    layout, shape = parts[0].layout, parts[0].rows.values.shape
    keys = merge_keys([part.rows.keys for part in parts])
    rows, averaging_weights = (
        np.zeros((len(keys), *shape[1:]), np.float32),
        np.zeros((len(keys), shape[2]), np.float32),
    )
    for part in parts:
        source_rows = part.rows.values
        part_weights = (
            source_rows[:, layout.weight_index] if part.averaging_weights is None else part.averaging_weights
        )
        _add_to_average(
            rows,
            averaging_weights,
            find_key_indices(part.rows.keys, keys),
            source_rows,
            part_weights,
            sum([1 << each for each in layout.maximum_indices]),
        )
    return WeightedAverage(layout, SparseRowBlock(keys, rows), averaging_weights)


def _add_to_average(
    rows: cython.float[:, :, ::1],
    averaging_weights: cython.float[:, ::1],
    positions: Keys,
    source_rows: ConstRows,
    part_weights: cython.const[cython.float][:, :],
    maximum_indices: cython.int,
) -> None:
    if np.shape(source_rows) != (len(positions), rows.shape[1], rows.shape[2]) or np.shape(part_weights) != (
        len(positions),
        rows.shape[2],
    ):
        raise ValueError("the row blocks differ in shape")
    with cython.nogil:
        for index in range(positions.shape[0]):
            position = positions[index]
            for output_index in range(rows.shape[2]):
                part_weight = fmax32(part_weights[index, output_index], _MIN_AVERAGING_WEIGHT)
                averaging_weights[position, output_index] += part_weight
                fraction = part_weight / averaging_weights[position, output_index]
                for state_index in range(rows.shape[1]):
                    old = rows[position, state_index, output_index]
                    new = source_rows[index, state_index, output_index]
                    rows[position, state_index, output_index] = (
                        fmax32(old, new)
                        if maximum_indices >> state_index & 1
                        else old + fraction * (new - old)
                    )


def overlay_rows(base: SparseRowBlock, update: SparseRowBlock) -> SparseRowBlock:
    if not len(base.values) or np.array_equal(base.keys, update.keys):
        return update
    keys = merge_keys([base.keys, update.keys])
    rows = np.empty((len(keys), *update.values.shape[1:]), np.float32)
    for layer in (base, update):
        _scatter_rows(rows.reshape(len(keys), -1), find_key_indices(layer.keys, keys), layer.values)
    return SparseRowBlock(keys, rows)


def _scatter_rows(rows: cython.float[:, ::1], positions: Keys, source_rows: ConstRows) -> None:
    """`rows[positions] = source_rows`, which takes five times as long in NumPy."""
    if len(positions) != len(source_rows) or source_rows.shape[1] * source_rows.shape[2] != rows.shape[1]:
        raise ValueError("the row blocks differ in shape")
    with cython.nogil:
        for index in range(positions.shape[0]):
            row = cython.address(source_rows[index, 0, 0])
            for column in range(rows.shape[1]):
                rows[positions[index], column] = row[column]
