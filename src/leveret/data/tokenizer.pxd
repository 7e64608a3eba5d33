from libc.stdint cimport uint8_t


cdef class Tokenizer:
    # After `split`, word i is the bytes words[offsets[i] : offsets[i + 1]], until the next call.
    cdef uint8_t* words
    cdef Py_ssize_t* offsets
    # After `split`, the offset of the first invalid UTF-8 byte (it separates words), or -1.
    cdef readonly Py_ssize_t invalid_offset
    cdef Py_ssize_t capacity

    # Returns the word count.
    cdef Py_ssize_t split(self, const uint8_t* text, Py_ssize_t length) except -1 nogil

    cdef int _reserve(self, Py_ssize_t length) except -1 nogil
    cdef Py_ssize_t _compose(self, Py_ssize_t start, Py_ssize_t end) except -1
