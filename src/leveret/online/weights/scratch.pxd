from libc.stdint cimport int32_t, uint32_t

from leveret.data.buffer cimport Buffer
from leveret.online.features.row cimport PREFETCH_PADDING

cdef class Scratch:
    cdef readonly Py_ssize_t lane_count
    # One number per lane. Tasks set `targets` and `importances`, and read `scores` and `predictions`.
    cdef float* scores
    cdef float* predictions  # the scores, clipped
    cdef float* targets
    cdef float* importances
    cdef float* gradients
    cdef float* rates
    cdef float* prediction_per_update  # the change in the score per unit of update
    cdef float* steps
    cdef float* squares
    cdef float* norms
    # The row that was loaded last.
    cdef float** weights
    cdef uint32_t* hashes
    cdef float* values
    cdef Py_ssize_t feature_count
    cdef int32_t intercept_index
    cdef float initial_score, importance
    # Weight addresses of the next row. Kernels prefetch a few at a time, overlapping memory access with arithmetic.
    cdef float** next_rows
    cdef Py_ssize_t next_row_count, prefetched_count
    cdef bint is_prefetched  # the weights of the rows to be loaded have been prefetched
    cdef Buffer _per_lane, _weights, _next_rows, unseen_rows, per_feature
    cdef float** reserve_next_rows(self, Py_ssize_t count) except NULL nogil
    cdef void prefetch_remaining(self) noexcept nogil
    cdef float** reserve_features(self, Py_ssize_t count) except NULL nogil

cdef inline float** take_prefetch_addresses(Scratch scratch, Py_ssize_t count) noexcept nogil:
    """Return the next `count` addresses of the next row or, if too few remain, those of the current row."""
    if scratch.prefetched_count + count > scratch.next_row_count + PREFETCH_PADDING:
        return scratch.weights
    scratch.prefetched_count += count
    return scratch.next_rows + scratch.prefetched_count - count

cdef inline void compute_weighted_gradients(Scratch scratch, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    """Set `steps` to each lane's gradient times its importance."""
    cdef Py_ssize_t lane
    for lane in range(first, end):
        scratch.steps[lane] = scratch.gradients[lane] * scratch.importances[lane]
