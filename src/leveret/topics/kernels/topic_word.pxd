cimport cython
from libc.stdint cimport int32_t

from leveret.intrinsics cimport prefetch


@cython.final
cdef class TopicWordMatrix:
    cdef float* _weights
    cdef float* _scales
    cdef float* _priors
    cdef readonly object weights, scales, priors
    cdef readonly Py_ssize_t word_count, topic_count, width

    cdef int check_word_ids(self, const int32_t[::1] words) except -1


cdef inline void prefetch_row(TopicWordMatrix matrix, Py_ssize_t word) noexcept nogil:
    """Prefetch up to 128 weights; the hardware prefetcher follows a longer row."""
    cdef Py_ssize_t line
    for line in range((min(matrix.width, 128) + 15) >> 4):
        prefetch(matrix._weights + word * matrix.width + 16 * line)
