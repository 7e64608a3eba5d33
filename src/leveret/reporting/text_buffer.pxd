cimport cython

from leveret.data.buffer cimport Buffer

@cython.final
cdef class TextBuffer:
    cdef Buffer _block
    cdef Py_ssize_t size
    cdef char* _extend(self, Py_ssize_t size) except NULL
    cdef int add(self, const char* text, Py_ssize_t length) except -1
    cdef int add_bytes(self, bytes text) except -1
    cdef int add_character(self, char character) except -1
    cdef int add_integer(self, unsigned long long number) except -1
    cdef int add_fixed(self, double number, int decimals) except -1
    cdef int add_significant(self, double number, int digits) except -1
    cdef bytes take(self)
