# cython: infer_types=True
"""Sums of row-sparse matrices, which store only some of their rows."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import cython
import numpy as np
from cython.cimports.libc.stdint import uint32_t

Keys = cython.typedef(cython.const[uint32_t][::1])


class SparseRowBlock(NamedTuple):
    keys: Any  # ascending uint32 row indices, or None if the block is dense
    values: np.ndarray  # float32, a row for each key


def sum_row_blocks(blocks: Sequence[SparseRowBlock], size: int | None = None) -> SparseRowBlock:
    """Sum `blocks` in order. With `size`, an upper bound on the keys, the result is dense if that is cheaper."""
    is_dense = size is not None and 2 * sum([len(block.values) for block in blocks]) >= size
    keys = None if is_dense else merge_keys([block.keys for block in blocks])
    total = np.zeros(((size or 0) if keys is None else len(keys), blocks[0].values.shape[1]), np.float32)
    for block in blocks:
        if block.keys is None:
            total += block.values
        else:
            _add_rows(total, block.keys if keys is None else find_key_indices(block.keys, keys), block.values)
    return SparseRowBlock(keys, total)


def merge_keys(keys: Sequence[np.ndarray]) -> np.ndarray:
    """Return the sorted union of ascending key arrays."""
    half = len(keys) // 2
    return functools.reduce(
        _merge_two_key_arrays, keys if half < 2 else [merge_keys(keys[:half]), merge_keys(keys[half:])]
    )


def _merge_two_key_arrays(first: Keys, second: Keys) -> np.ndarray:
    merged = np.empty(len(first) + len(second), np.uint32)
    view: uint32_t[::1] = merged
    left: cython.Py_ssize_t = 0
    right: cython.Py_ssize_t = 0
    count: cython.Py_ssize_t = 0
    with cython.nogil:
        while left < first.shape[0] and right < second.shape[0]:
            left_key: uint32_t = first[left]
            right_key: uint32_t = second[right]
            view[count] = min(left_key, right_key)
            left += left_key <= right_key
            right += right_key <= left_key
            count += 1
    remainder = np.asarray(first)[left:] if left < len(first) else np.asarray(second)[right:]
    merged[count : count + len(remainder)] = remainder
    return merged[: count + len(remainder)]


def find_key_indices(keys: Keys, all_keys: Keys) -> np.ndarray:
    """Return the index of each of `keys` in `all_keys`, a superset. Both are ascending."""
    indices = np.empty(len(keys), np.uint32)
    view: uint32_t[::1] = indices
    index: cython.Py_ssize_t = 0
    with cython.nogil:
        for position in range(all_keys.shape[0]):
            if index == keys.shape[0]:
                break
            view[index] = position
            index += keys[index] == all_keys[position]
    if index < len(keys):
        raise ValueError("keys must be an ascending subset of all_keys")
    return indices


def _add_rows(total: cython.float[:, ::1], indices: Keys, values: cython.const[cython.float][:, ::1]) -> None:
    if (
        len(indices) != len(values)
        or total.shape[1] != values.shape[1]
        or (len(indices) and np.max(indices) >= len(total))
    ):
        raise ValueError("indices and values do not match the shape of the total")
    with cython.nogil:
        for index in range(indices.shape[0]):
            for column in range(values.shape[1]):
                total[indices[index], column] += values[index, column]
