cimport cython
from libc.stdint cimport int32_t, uint32_t, uint64_t


cdef inline uint64_t mix_counter(uint64_t counter) noexcept nogil:
    """SplitMix64: random bits as a function of a counter, so that no thread's draws depend on another's."""
    counter = (counter + 1) * 0x9E3779B97F4A7C15ULL
    counter = (counter ^ counter >> 30) * 0xBF58476D1CE4E5B9ULL
    counter = (counter ^ counter >> 27) * 0x94D049BB133111EBULL
    return counter ^ counter >> 31


cdef inline void fill_uniform(float* target, int32_t size, uint64_t key) noexcept nogil:
    """Uniform variates in (0, 1): Wellons's `lowbias32` hash of a counter, keyed at its input and midway."""
    cdef uint32_t bits, low = <uint32_t>key, high = key >> 32
    cdef int32_t i
    for i in range(size):
        bits = low + i
        bits = (bits ^ bits >> 16) * 0x7FEB352DU + high
        bits = (bits ^ bits >> 15) * 0x846CA68BU
        bits = (bits ^ bits >> 16) * 0x7FEB352DU
        target[i] = <int32_t>(bits >> 8 | 1) * <float>(1 / 16777216.0)


@cython.final
cdef class GammaSampler:
    cdef float[:, ::1] scratch
    cdef int32_t[::1] pending
    cdef readonly Py_ssize_t rows_per_call

    cdef void draw_rows(self, float* target, float* shapes, Py_ssize_t size, uint64_t key) noexcept nogil
