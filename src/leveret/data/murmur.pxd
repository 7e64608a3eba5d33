# MurmurHash3 (x86, 32 bits), inlined into the readers. It may read four bytes past the end of its input.

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from leveret.data.records cimport Text

cdef inline uint32_t murmur_scramble(uint32_t block) noexcept nogil:
    block *= 0xcc9e2d51U
    return ((block << 15) | (block >> 17)) * 0x1b873593U

cdef inline uint32_t murmur_update(uint32_t state, uint32_t block) noexcept nogil:
    state ^= murmur_scramble(block)
    return ((state << 13) | (state >> 19)) * 5 + 0xe6546b64U

cdef inline uint32_t murmur_finalize(uint32_t state) noexcept nogil:
    state = (state ^ (state >> 16)) * 0x85ebca6bU
    state = (state ^ (state >> 13)) * 0xc2b2ae35U
    return state ^ (state >> 16)

cdef inline uint32_t load_block(Text text) noexcept nogil:
    cdef uint32_t block = 0
    memcpy(&block, text, 4)
    return block

cdef inline uint32_t murmur_hash(Text text, uint32_t length, uint32_t state) noexcept nogil:
    """Hash eight bytes per iteration. The tail is branch-free because its length is unpredictable."""
    cdef uint32_t remaining = length
    while remaining >= 8:
        state = murmur_update(murmur_update(state, load_block(text)), load_block(text + 4))
        text += 8
        remaining -= 8
        if remaining == 0:  # common for hexadecimal ids
            return murmur_finalize(state ^ length)
    state ^= (state ^ murmur_update(state, load_block(text))) & -(remaining >> 2)
    return murmur_finalize(state ^ murmur_scramble(load_block(text + (remaining & 4)) & ((1U << 8 * (remaining & 3)) - 1)) ^ length)
