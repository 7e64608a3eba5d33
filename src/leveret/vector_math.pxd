# exp and log in single precision, free of calls and branches so that loops over them vectorize.
# The relative error is about 1e-7.

from libc.stdint cimport int32_t

ctypedef union FloatBits:
    float number
    int32_t bits

cdef inline float fmax32(float a, float b) noexcept nogil:
    return a if a > b else b

cdef inline float fmin32(float a, float b) noexcept nogil:
    return a if a < b else b

cdef inline float clip32(float x, float low, float high) noexcept nogil:
    return fmin32(fmax32(x, low), high)

cdef inline float exp_plus(float x, float addend) noexcept nogil:
    """exp(x) + addend, which keeps its precision near x = 0 for an addend of -1."""
    cdef FloatBits power
    x = clip32(x, -87, 88)
    cdef int32_t exponent = <int32_t>(x * <float>1.44269504 + <float>127.5)
    x -= <float>(exponent - 127) * <float>0.693147181
    power.bits = exponent << 23
    cdef float high_order = <float>(1 / 24.0) + x * (<float>(1 / 120.0) + x * (<float>(1 / 720.0) + x * <float>(1 / 5040.0)))
    x += x * x * (<float>0.5 + x * (<float>(1 / 6.0) + x * high_order))
    return x if (exponent == 127) & (addend == -1) else power.number * x + (power.number + addend)

cdef inline float fast_exp(float x) noexcept nogil:
    return exp_plus(x, 0)

cdef inline float fast_log(float x) noexcept nogil:
    """For positive, finite x."""
    cdef FloatBits parts
    parts.number = x
    cdef int32_t exponent = (parts.bits - 0x3f3504f3) >> 23
    parts.bits -= exponent * 0x800000
    cdef float ratio = (parts.number - <float>1) / (parts.number + <float>1), square = ratio * ratio
    cdef float series = <float>2 + square * (<float>(2 / 3.0) + square * (<float>0.4 + square * <float>0.2986))
    return ratio * series + <float>exponent * <float>0.693147181

cdef inline float sigmoid(float x) noexcept nogil:
    return <float>1 / exp_plus(-x, 1)

cdef inline float soft_threshold(float weight, float threshold) noexcept nogil:
    """The L1 proximal operator: shrink `weight` toward zero by `threshold`."""
    return weight - clip32(weight, -threshold, threshold)
