from libc.stdint cimport uint32_t

from leveret.data.records cimport Text

cdef class Hasher:
    cdef readonly uint32_t seed
    cdef readonly bint hash_numbers
    cdef readonly bint group_by_first_byte
    cdef uint32_t hash(self, Text name, uint32_t length, uint32_t seed) noexcept nogil
    cdef uint32_t compute_seed(self, Text name, uint32_t length) noexcept nogil
    cdef uint32_t compute_group(self, Text name, uint32_t length) noexcept nogil
