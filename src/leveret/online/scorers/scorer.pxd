from libc.stdint cimport uint32_t

from leveret.online.features.row cimport Row
from leveret.online.losses cimport Loss
from leveret.online.weights.scratch cimport Scratch

cdef class Scorer:
    cdef readonly Py_ssize_t output_count
    cdef readonly Loss loss
    cdef readonly dict optimizers
    cdef readonly dict arrays
    cdef float* prediction_range
    cdef bint extend_lower, extend_upper
    cdef void update_prediction_range(self, float target) noexcept nogil
    cdef int clip_scores(self, Scratch scratch, Py_ssize_t first, Py_ssize_t end) except -1 nogil
    cdef int prefetch_weights(self, Scratch scratch, uint32_t* hashes, Py_ssize_t count) except -1 nogil
    cdef int load_row(self, Scratch scratch, Row* row, bint update_weights) except -1 nogil
    cdef int compute_scores(self, Scratch scratch, Py_ssize_t output) except -1 nogil
    cdef int update(self, Scratch scratch, Py_ssize_t output) except -1 nogil
    cdef void add_example_weight(self, float importance) noexcept nogil
