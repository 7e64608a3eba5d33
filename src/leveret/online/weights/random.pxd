# Vowpal Wabbit's linear congruential generator, so that random weights are identical to its own.

from libc.math cimport M_PI, cosf, fabsf, logf, sqrtf
from libc.stdint cimport uint64_t

cdef inline float draw_uniform(uint64_t* state) noexcept nogil:
    state[0] = state[0] * 0xeece66d5deece66dULL + 2147483647ULL
    return ((state[0] >> 25) & 0x7fffff) / <float>0x800000

cdef inline float draw_normal(uint64_t state, float bound) noexcept nogil:
    """Box-Muller, truncated to ±bound. It uses a derived stream, so the caller's state does not advance."""
    cdef float radius, value
    state = (state ^ state >> 31) * 0xbf58476d1ce4e5b9ULL
    while True:
        radius = sqrtf(-2 * logf(1 - draw_uniform(&state)))
        value = radius * cosf(2 * M_PI * draw_uniform(&state))
        if fabsf(value) <= bound:
            return value

cdef inline uint64_t advance_state(uint64_t state, uint64_t draws) noexcept nogil:
    """Return the state after `draws` draws, by repeated squaring."""
    cdef uint64_t multiplier = 0xeece66d5deece66dULL, increment = 2147483647ULL
    while draws:
        state = state * multiplier + increment if draws & 1 else state
        increment *= multiplier + 1
        multiplier *= multiplier
        draws >>= 1
    return state
