# cython: infer_types=True
"""Fast paths for `StringColumn.hash_categories`: vectorized over ASCII cells, and direct for integers."""

import cython
import numpy as np
from cython.cimports.leveret.data.murmur import murmur_finalize, murmur_hash, murmur_scramble, murmur_update
from cython.cimports.leveret.data.records import Text
from cython.cimports.leveret.data.tabular.category_hashes import MAX_CASE_SENSITIVE_BYTES, MAX_FAST_PATH_BYTES
from cython.cimports.libc.math import fabs, floor, isnan
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy


def hash_ascii_cells(
    text: Text,
    offsets: cython.p_const_int,
    count: cython.Py_ssize_t,
    seed: uint32_t,
    hashes: cython.pointer[uint32_t],
    needs_normalization: cython.pointer[uint32_t],
) -> cython.void:
    """Hash up to `TILE_SIZE` cells in lower case. `needs_normalization` flags those left to the slow path."""
    lengths = cython.declare(int32_t[256])
    blocks = cython.declare(uint32_t[256])
    max_length: int32_t = 0
    for cell in range(count):
        lengths[cell] = offsets[cell + 1] - offsets[cell]
        max_length = max(max_length, lengths[cell])
        hashes[cell] = seed
    for cell in range(count):
        blocks[cell] = _load_end_bytes(text + offsets[cell], lengths[cell])
    for cell in range(count):
        needs_normalization[cell] = _may_need_normalization(blocks[cell], lengths[cell])
    start: int32_t = 0
    while start < min(max_length, MAX_FAST_PATH_BYTES):
        for cell in range(count):
            memcpy(blocks + cell, text + offsets[cell] + start, 4)
        for cell in range(count):
            remaining: int32_t = lengths[cell] - start
            shift: uint32_t = 8 * min(max(remaining, 0), 3)
            full_block_mask: uint32_t = -cython.cast(uint32_t, remaining >= 4)
            block: uint32_t = blocks[cell] & (((cython.cast(uint32_t, 1) << shift) - 1) | full_block_mask)
            needs_normalization[cell] |= block >> 7 & 0x01010101
            block = _to_lowercase(block, 0x20202020 if lengths[cell] > MAX_CASE_SENSITIVE_BYTES else 0)
            hashes[cell] = (murmur_update(hashes[cell], block) & full_block_mask) | (
                (hashes[cell] ^ murmur_scramble(block)) & ~full_block_mask
            )
        start += 4
    for cell in range(count):
        hashes[cell] = murmur_finalize(hashes[cell] ^ lengths[cell])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _load_end_bytes(text: Text, length: int32_t) -> uint32_t:
    """Return the first byte in bits 0-7 and the last two in bits 8-23."""
    tail: cython.ushort = 0
    memcpy(cython.address(tail), text + max(length - 2, 0), 2)
    return text[0] | cython.cast(uint32_t, tail) << 8


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _may_need_normalization(ends: uint32_t, length: int32_t) -> uint32_t:
    """True for outer whitespace, a leading zero, a point near the end, or a cell that is too long."""
    first: int32_t = ends & 255
    before_last: int32_t = ends >> 8 & 255
    last: int32_t = ends >> 16
    is_irregular: uint32_t = (
        (first == ord("0")) | (before_last == ord(".")) | (last == ord(".")) | (last <= ord(" "))
    )
    return (
        ((length > 0) & (first <= ord(" "))) | ((length > 1) & is_irregular) | (length > MAX_FAST_PATH_BYTES)
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _to_lowercase(block: uint32_t, case_mask: uint32_t) -> uint32_t:
    """Lower-case four ASCII bytes. The high bits of the two sums test byte >= 'A' and byte > 'Z'."""
    from_a: uint32_t = block + 0x3F3F3F3F
    past_z: uint32_t = block + 0x25252525
    return block | ((from_a & ~past_z) >> 2 & case_mask)


def hash_integer_categories(numbers: cython.const[cython.double][::1], seed: uint32_t) -> np.ndarray | None:
    """Return the category hashes of the numbers' text, or None unless all are integers or NaN."""
    result = np.empty(len(numbers), np.uint32)
    hashes: uint32_t[::1] = result
    small_hashes = cython.declare(uint32_t[256])
    for small in range(256):
        small_hashes[small] = _hash_integer(small, seed)
    missing_hash = murmur_hash(b"    ", 0, seed)
    with cython.nogil:
        for index in range(numbers.shape[0]):
            number = numbers[index]
            if isnan(number):
                hashes[index] = missing_hash
            elif number != floor(number) or fabs(number) >= 2.0**53:
                with cython.gil:
                    return None
            elif 0 <= number < 256:
                hashes[index] = small_hashes[cython.cast(cython.int, number)]
            else:
                hashes[index] = _hash_integer(cython.cast(int64_t, number), seed)
    return result


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _hash_integer(number: int64_t, seed: uint32_t) -> uint32_t:
    text = cython.declare(cython.uchar[28])
    remaining: uint64_t = -number if number < 0 else number
    start: cython.int = 24
    while remaining or start == 24:
        start -= 1
        text[start] = ord("0") + remaining % 10
        remaining //= 10
    text[start - 1] = ord("-")
    start -= number < 0
    return murmur_hash(text + start, 24 - start, seed)
