cimport cython

from leveret.data.buffer cimport Buffer

@cython.final
cdef class StringColumn:
    cdef const int[::1] _offsets
    cdef const unsigned char[::1] _bytes, _is_valid
    cdef bint _has_nulls
    cdef Buffer _cell_buffer
    cdef readonly Py_ssize_t count
    # After `load_cell`: the stripped cell, NUL-terminated and padded.
    cdef unsigned char* text

    cdef Py_ssize_t load_cell(self, Py_ssize_t index) noexcept nogil
    cdef inline bint _is_null(self, Py_ssize_t index) noexcept nogil
    cdef Py_ssize_t _load_category(self, Py_ssize_t index) except -1 nogil
    cdef Py_ssize_t _normalize_unicode(self, Py_ssize_t length) except -1
