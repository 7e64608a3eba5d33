# Inline helpers without branches or lookup tables, so that the calling loops vectorize.
# A module that uses them must be compiled with -fsingle-precision-constant.

from leveret.vector_math cimport fast_exp

cdef inline float _digamma_recurrence(float x) noexcept nogil:
    x = min(x, <float>1e9)
    return -min((2 + x * (6 + 3 * x)) / (x * (x + 1) * (x + 2)), <float>28)

cdef inline float _digamma_series(float x) noexcept nogil:
    cdef float shifted = x + <float>2.5
    cdef float inverse = 1 / shifted
    return shifted + inverse * (<float>0.04166667 - inverse * inverse * <float>0.0060)

cdef inline float exp_digamma(float x) noexcept nogil:
    """exp(ψ(x)), at least 1e-12: ψ(x) = ψ(x + 3) - 1/x - 1/(x + 1) - 1/(x + 2), then a series in 1/(x + 2.5)."""
    return _digamma_series(x) * fast_exp(_digamma_recurrence(x))

cdef inline void exp_digamma_in_place(float* values, Py_ssize_t size) noexcept nogil:
    """`size` is a multiple of 8. Two short loops pipeline better than one long loop."""
    cdef float[256] exponents
    cdef Py_ssize_t i, count
    while size > 0:
        count = min(size, 256) & -8
        for i in range(count):
            exponents[i] = _digamma_recurrence(values[i])
            values[i] = _digamma_series(values[i])
        for i in range(count):
            values[i] *= fast_exp(exponents[i])
        values += 256
        size -= 256

cdef inline void add_multiple(
    float* restrict target, const float* restrict source, float factor, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        target[i] += factor * source[i]
