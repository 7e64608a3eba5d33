# cython: infer_types=True
"""Growable memory for compiled code, owned by a NumPy array so that it is freed and viewed like one."""

from collections.abc import Callable

import cython
import numpy as np
from cython.cimports.libc.string import memcpy

ALIGNMENT = 64
READ_PADDING = 64  # readers load whole words and vectors, so they may read this many bytes past the end

# Freeing a block this large raises glibc's mmap threshold, so smaller blocks are reused. Otherwise each batch's
# memory is returned to the system, and page faults take a fifth of the run time.
np.empty(2**25 - 2**16, np.uint8)


def allocate_aligned(size: int, allocate: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
    """Return `size` bytes aligned to a cache line and followed by `READ_PADDING` readable bytes."""
    memory = allocate(size + ALIGNMENT + READ_PADDING, np.uint8)
    view: cython.uchar[::1] = memory
    start = -cython.cast(cython.Py_ssize_t, cython.address(view[0])) & (ALIGNMENT - 1)
    return memory[start : start + size]


@cython.final
@cython.cclass
class Buffer:
    def __init__(self) -> None:
        self.capacity = -1

    def _grow(self, size: cython.Py_ssize_t) -> cython.int:
        size = max(size, 2 * self.capacity, 256)
        array = allocate_aligned(size)
        view: cython.uchar[::1] = array
        if self.capacity > 0:
            memcpy(cython.address(view[0]), self.data, self.capacity)
        self.array = array
        self.data = cython.cast(cython.p_char, cython.address(view[0]))
        self.capacity = size
        return 0
