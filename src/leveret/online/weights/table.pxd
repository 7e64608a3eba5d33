cimport cython
from libc.stdint cimport uint32_t, uint64_t

from leveret.online.features.row cimport Row
from leveret.online.weights.sparse_rows cimport SparseRowStore
from leveret.online.weights.scratch cimport Scratch

@cython.final
cdef class WeightTable:
    cdef readonly Py_ssize_t output_count, lane_count, state_count, stored_state_count, stride, slot_width
    cdef readonly uint32_t mask
    cdef readonly bint has_own_intercept, starts_at_zero
    cdef float* dense
    cdef float* intercept
    cdef SparseRowStore sparse
    cdef float init_center, init_scale, normal_bound
    cdef uint64_t seed
    cdef float[:, ::1] _shrinkage
    cdef object _dense, _intercept
    cdef int locate_rows(self, Row* row, Scratch scratch, bint create_rows) except -1 nogil
    cdef int _locate_sparse_rows(self, Row* row, Scratch scratch, bint create_rows) except -1 nogil
    cdef int prefetch_weights(self, Scratch scratch, uint32_t* hashes, Py_ssize_t count) except -1 nogil
    cdef float* get_row(self, uint32_t slot) except NULL nogil
    cdef void _initialize_row(self, uint32_t slot, float* weights) noexcept nogil
    cdef int shrink_weights(self, float* thresholds, float* scales) except -1 nogil
    cdef void _shrink_row(self, float* weights, float* thresholds, float* scales) noexcept nogil
