from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

cdef struct VocabularySlot:
    uint64_t key  # the bytes of a word of up to eight, or the hash of a longer one
    uint32_t length
    int32_t id  # -1 in an empty slot


cdef class Vocabulary:
    cdef VocabularySlot* table
    cdef int shift
    cdef uint8_t* text
    cdef Py_ssize_t text_capacity
    cdef int64_t* offsets
    cdef Py_ssize_t size

    # Returns the word's id, or -1 when it is unknown.
    cdef int32_t find(self, const uint8_t* word, Py_ssize_t length) noexcept nogil
    # Returns the word's id; a new word gets `size`.
    cdef int32_t add(self, const uint8_t* word, Py_ssize_t length) except -1 nogil

    cdef int _resize(self, int bits) except -1 nogil
