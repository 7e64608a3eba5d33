cimport cython
from libc.stdint cimport uint32_t

from leveret.online.features.row cimport IndexEntry

@cython.final
cdef class SparseRowStore:
    cdef IndexEntry* entries
    cdef readonly Py_ssize_t row_count
    cdef Py_ssize_t stride, _free_row_count
    cdef float* _next_row
    cdef list _allocations
    cdef float* find_row(self, uint32_t slot) noexcept nogil
    cdef void* get_probe_address(self, uint32_t slot) noexcept nogil
    cdef void find_rows(self, uint32_t* hashes, uint32_t mask, Py_ssize_t count, float** rows) noexcept nogil
    cdef void find_probe_addresses(self, uint32_t* hashes, uint32_t mask, Py_ssize_t count, float** addresses) noexcept nogil
    cdef float* add_row(self, uint32_t slot) except NULL nogil
    cdef Py_ssize_t get_capacity(self) noexcept nogil
    cdef void* _allocate_zeros(self, Py_ssize_t size) except NULL with gil
    cdef int _resize_index(self, Py_ssize_t size) except -1 nogil
