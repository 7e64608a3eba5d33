cimport cython
from libc.stdint cimport int32_t, int64_t


@cython.final
cdef class Documents:
    cdef const int64_t* _starts
    cdef const int32_t* _words
    cdef const float* _counts
    cdef readonly object starts, words, counts
    cdef readonly Py_ssize_t size, entry_count, word_count

    cdef int _set_arrays(self, starts, words, counts, Py_ssize_t word_count) except -1
