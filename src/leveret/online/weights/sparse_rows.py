# cython: infer_types=True
"""Weight rows that are allocated on first use and found through an open-addressing hash index.

Rows never move and an outgrown index is never freed, so one thread may predict while another adds rows. The entry
before the first holds the capacity, so that one pointer store publishes both the index and its capacity.
"""

import cython
import numpy as np
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.leveret.online.features.row import IndexEntry
from cython.cimports.libc.stdint import uint32_t, uint64_t

from leveret.data.buffer import allocate_aligned

_INITIAL_CAPACITY = cython.declare(cython.int, 1024)
_MAX_PAGE_BYTES = cython.declare(cython.Py_ssize_t, 2**25)


@cython.final
@cython.cclass
class SparseRowStore:
    def __init__(self, stride: int) -> None:
        self.stride = stride
        self._allocations = []
        self._resize_index(_INITIAL_CAPACITY)

    def get_capacity(self) -> cython.Py_ssize_t:
        return _get_capacity(self.entries) if self.entries else 0

    def find_row(self, slot: uint32_t) -> cython.p_float:
        return _find_entry(self.entries, slot).row

    def get_probe_address(self, slot: uint32_t) -> cython.p_void:
        """Return the address of the first index entry that is probed for `slot`."""
        return self.entries + _hash_slot(self.entries, slot)

    def find_rows(
        self,
        hashes: cython.pointer[uint32_t],
        mask: uint32_t,
        count: cython.Py_ssize_t,
        rows: cython.pp_float,
    ) -> cython.void:
        entries = self.entries
        for feature in range(count):
            prefetch(entries + _hash_slot(entries, hashes[feature] & mask))
        for feature in range(count):
            rows[feature] = _find_entry(entries, hashes[feature] & mask).row
            prefetch(rows[feature])

    def find_probe_addresses(
        self,
        hashes: cython.pointer[uint32_t],
        mask: uint32_t,
        count: cython.Py_ssize_t,
        addresses: cython.pp_float,
    ) -> cython.void:
        """Set `addresses` to the first index entry that is probed for each hash, for prefetching."""
        entries = self.entries
        for feature in range(count):
            addresses[feature] = cython.cast(
                cython.p_float, entries + _hash_slot(entries, hashes[feature] & mask)
            )

    def add_row(self, slot: uint32_t) -> cython.p_float:
        """Add and return a row of zeros for a slot that has no row."""
        if 2 * self.row_count >= self.get_capacity():
            self._resize_index(2 * _get_capacity(self.entries))
        if self._free_row_count == 0:
            rows: cython.Py_ssize_t = max(1, min(self.row_count + 16, _MAX_PAGE_BYTES // (4 * self.stride)))
            self._next_row = cython.cast(cython.p_float, self._allocate_zeros(4 * self.stride * rows))
            self._free_row_count = rows
        entry = _find_entry(self.entries, slot)
        entry.slot, entry.row = slot, self._next_row
        self._next_row += self.stride
        self._free_row_count -= 1
        self.row_count += 1
        return entry.row

    def reserve_rows(self, count: cython.Py_ssize_t) -> None:
        """Grow the index once for `count` more rows."""
        size: cython.Py_ssize_t = self.get_capacity()
        while 2 * (self.row_count + count) >= size:
            size *= 2
        if size > self.get_capacity():
            self._resize_index(size)

    def get_slots(self) -> np.ndarray:
        """Return the slots that have a row, in ascending order."""
        slots = np.empty(self.row_count, np.uint32)
        view: uint32_t[::1] = slots
        found_count: cython.Py_ssize_t = 0
        for index in range(self.get_capacity()):
            if self.entries[index].row and found_count < len(view):
                view[found_count] = self.entries[index].slot
                found_count += 1
        return np.sort(slots)

    def _resize_index(self, size: cython.Py_ssize_t) -> cython.int:
        entries = cython.cast(
            cython.pointer[IndexEntry], self._allocate_zeros((size + 1) * cython.sizeof(IndexEntry))
        )
        entries[0].slot = size
        entries += 1
        for index in range(self.get_capacity()):
            if self.entries[index].row:
                _find_entry(entries, self.entries[index].slot)[0] = self.entries[index]
        self.entries = entries
        return 0

    def _allocate_zeros(self, size: cython.Py_ssize_t) -> cython.p_void:
        try:
            view: cython.uchar[::1] = allocate_aligned(size, np.zeros)
        except MemoryError:
            required_megabytes = (size + sum([len(allocation) for allocation in self._allocations])) / 2**20
            raise MemoryError(
                f"The weights need {required_megabytes:,.0f} MB or more; lower `bits` or use fewer crosses."
            ) from None
        self._allocations.append(view)
        return cython.address(view[0])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _get_capacity(entries: cython.pointer[IndexEntry]) -> uint64_t:
    return (entries - 1).slot


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _hash_slot(entries: cython.pointer[IndexEntry], slot: uint32_t) -> uint64_t:
    """Fibonacci hashing, since numeric feature names give consecutive slots."""
    return cython.cast(uint32_t, slot * cython.cast(uint32_t, 2654435769)) * _get_capacity(entries) >> 32


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_entry(entries: cython.pointer[IndexEntry], slot: uint32_t) -> cython.pointer[IndexEntry]:
    """Return the entry of `slot`, or the empty entry where it would be inserted."""
    index = _hash_slot(entries, slot)
    while entries[index].row and entries[index].slot != slot:
        index = (index + 1) & (_get_capacity(entries) - 1)
    return entries + index
