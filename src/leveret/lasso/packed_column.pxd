# A dense column with 16 bits per value. Word `i` holds row `i` in its high bits and row `word_count + i` in its
# low bits, so a SIMD vector unpacks with one shift. The high value is read as the whole word, and `pack_values`
# compensates for the low bits.

from libc.stdint cimport int32_t, uint32_t

from leveret.vector_math cimport FloatBits


cdef inline float _unpack_low(int32_t word) noexcept nogil:
    return <int32_t>(<uint32_t>word << 16)


cdef inline float pack_values(
    const float* restrict values, int32_t* restrict words, Py_ssize_t word_count
) noexcept nogil:
    """Return the quantization scale: the value of one unit of a word."""
    cdef FloatBits value, largest
    cdef int32_t max_bits = 0x20000000  # about 1e-19
    cdef uint32_t high, low
    cdef Py_ssize_t i
    for i in range(2 * word_count):  # a float maximum does not vectorize, but an integer one does
        value.number = values[i]
        max_bits = max(max_bits, value.bits & 0x7FFFFFFF)
    largest.bits = max_bits
    cdef float inverse = 0x7FF00000 / largest.number
    for i in range(word_count & -8):
        low = <uint32_t>(<int32_t>(values[word_count + i] * inverse) + 0x8000) >> 16
        high = <uint32_t><int32_t>(values[i] * inverse) - low + 0x8000
        words[i] = (high & 0xFFFF0000U) | low
    return 1 / inverse


cdef inline float dot_column(
    const int32_t* restrict words, const float* restrict vector, Py_ssize_t word_count
) noexcept nogil:
    cdef float high = 0, low = 0
    cdef Py_ssize_t i
    for i in range(word_count & -8):
        high += words[i] * vector[i]
        low += _unpack_low(words[i]) * vector[word_count + i]
    return high + low


cdef inline void add_column(
    const int32_t* restrict words, float coefficient, float* restrict vector, Py_ssize_t word_count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(word_count & -8):
        vector[i] += coefficient * words[i]
        vector[word_count + i] += coefficient * _unpack_low(words[i])


cdef inline float add_then_dot(
    const int32_t* restrict added, float coefficient, const int32_t* restrict words, float* restrict vector,
    Py_ssize_t word_count
) noexcept nogil:
    cdef float high = 0, low = 0
    cdef Py_ssize_t i
    for i in range(word_count & -8):
        vector[i] += coefficient * added[i]
        vector[word_count + i] += coefficient * _unpack_low(added[i])
        high += words[i] * vector[i]
        low += _unpack_low(words[i]) * vector[word_count + i]
    return high + low
