# SWAR (SIMD within a register): eight bytes of text per 64-bit word, on a little-endian machine.
# A match is the high bit of a byte. Loads may read past the last byte that is used.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from leveret.data.records cimport Text
from leveret.intrinsics cimport count_trailing_zeros

cdef inline uint64_t load_word(Text text) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, text, 8)
    return word

cdef inline uint32_t find_first_match(uint64_t matches) noexcept nogil:
    """Return the index of the first byte whose high bit is set, or 8."""
    return (count_trailing_zeros((matches & 0x8080808080808080ULL) >> 7 | 1ULL << 63) + 1) >> 3

cdef inline uint64_t pack_flags(Text flags) noexcept nogil:
    """Pack eight bytes, each 0 or 1, into the bits of one byte."""
    return load_word(flags) * 0x0102040810204080ULL >> 56

cdef inline uint64_t match_below(uint64_t word, unsigned char limit) noexcept nogil:
    """Match bytes below `limit`. Borrows make all but the first match unreliable."""
    return (word - 0x0101010101010101ULL * limit) & ~word

cdef inline uint64_t match_equal(uint64_t word, unsigned char byte) noexcept nogil:
    return match_below(word ^ (0x0101010101010101ULL * byte), 1)

cdef inline uint32_t count_leading_digits(uint64_t word) noexcept nogil:
    word ^= 0x3030303030303030ULL
    return find_first_match((word + 0x7676767676767676ULL) | word)

cdef inline uint64_t align_digits(uint64_t word, size_t count) noexcept nogil:
    """Convert the first `count` (1 to 8) bytes to digit values, padded with leading zeros."""
    return (word ^ 0x3030303030303030ULL) << (-8 * count & 63)

cdef inline bint is_decimal(uint64_t digits) noexcept nogil:
    return ((digits + 0x7676767676767676ULL) | digits) & 0x8080808080808080ULL == 0

cdef inline uint32_t combine_digits(uint64_t digits) noexcept nogil:
    digits = (digits * 2561 >> 8) & 0x00ff00ff00ff00ffULL
    digits = (digits * 6553601 >> 16) & 0x0000ffff0000ffffULL
    return digits * 42949672960001ULL >> 32

cdef inline bint is_blank(unsigned char byte) noexcept nogil:
    return byte == 32 or byte == 9 or byte == 13
