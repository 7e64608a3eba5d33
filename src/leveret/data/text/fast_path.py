# cython: infer_types=True
# distutils: extra_compile_args = --param=max-inline-insns-single=2000
"""The text parser's fast path, for the most common feature forms: `name` and `name:number`.

A vectorized loop first builds a bitmap of the delimiters. The end of each feature is then known without a data
dependency, so the CPU starts on the next feature while it still hashes and converts the current one.
"""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.murmur import murmur_hash
from cython.cimports.leveret.data.records import Range, ScanContext, Text
from cython.cimports.leveret.data.swar import (
    align_digits,
    combine_digits,
    count_leading_digits,
    is_decimal,
    load_word,
    pack_flags,
)
from cython.cimports.leveret.intrinsics import count_trailing_zeros, expect
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t

_NEGATIVE_POWERS_OF_TEN = cython.declare(cython.double[9], [10.0**-digits for digits in range(9)])


def mark_delimiters(text: Text, size: cython.Py_ssize_t, delimiter_bits: cython.p_uchar) -> cython.void:
    """Set one bit for each space, control character, colon and pipe."""
    flags = cython.declare(cython.uchar[512])
    for start in range(0, size, 512):
        word_count: cython.Py_ssize_t = (min(size - start, 512) + 7) >> 3
        for index in range(8 * word_count):
            byte = text[start + index]
            flags[index] = (byte <= ord(" ")) | (byte == ord(":")) | (byte == ord("|"))
        for index in range(word_count):
            delimiter_bits[(start >> 3) + index] = pack_flags(flags + 8 * index)


def read_simple_features(batch: Batch, text: Text, context: cython.pointer[ScanContext]) -> Text:
    """Read features separated by single spaces. Return the position where the general parser continues."""
    if not 1e-20 < fabsf(context.scale) < 1e20:  # values could underflow or overflow
        return text
    if not (batch.has_names or context.is_svmlight) and context.scale == 1:
        return _read_features(batch, text, context, False, False, 1)  # specialized by constant folding
    end: Text = _read_features(batch, text, context, batch.has_names, context.is_svmlight, context.scale)
    if batch.has_names:  # the names are ranges of this copy of the text
        text_range = cython.declare(Range)
        batch.add_text(text, end - text, cython.address(text_range))
    return end


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _read_features(
    batch: Batch,
    start: Text,
    context: cython.pointer[ScanContext],
    has_names: cython.bint,
    is_svmlight: cython.bint,
    scale: cython.float,
) -> Text:
    count: cython.size_t = batch.feature_count
    offset: cython.size_t = start - context.text
    while True:
        text: Text = context.text + offset
        # Two sentinel bits end a feature that is longer than this window of the bitmap.
        delimiter_bits: uint64_t = (
            load_word(context.delimiter_bits + (offset >> 3)) >> (offset & 7) | cython.cast(uint64_t, 3) << 55
        )
        length: cython.size_t = cython.cast(uint32_t, count_trailing_zeros(delimiter_bits))
        word = load_word(text)
        hash: uint32_t
        if length - 1 < 8 and is_decimal(align_digits(word, length)) and context.digits_are_index:
            hash = combine_digits(align_digits(word, length)) + context.seed
        elif is_svmlight or (expect(length - 1 >= 8, False) and (length == 0 or _is_number(text, length))):
            break
        else:
            hash = murmur_hash(text, length, context.seed)
        batch.hashes[count] = hash
        if has_names:
            batch.names[count].start = batch.text_size + (text - start)
            batch.names[count].end = batch.names[count].start + length
        size = length
        is_nonzero: cython.size_t = 1
        if text[length] == ord(":"):
            size = cython.cast(uint32_t, count_trailing_zeros(delimiter_bits & (delimiter_bits - 1)))
            number: cython.double = 0
            status = _read_value(text + length + 1, size - length - 1, cython.address(number))
            if expect(status < 0, False):
                break
            batch.values[count], is_nonzero = number * scale, status != 0
        elif is_svmlight:
            break
        else:
            batch.values[count] = scale
        if expect(text[size] != ord(" "), False):
            if text[size] == ord("\n") or text[size] == ord("\r"):
                count, offset = count + is_nonzero, offset + size
            break
        count += is_nonzero
        offset += size + 1
    batch.feature_count = count
    return context.text + offset


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_number(text: Text, length: cython.size_t) -> cython.bint:
    digits: cython.size_t = count_leading_digits(load_word(text))
    while digits >= 8 and ord("0") <= text[digits] <= ord("9"):
        digits += 1
    return digits >= length


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _read_value(text: Text, size: cython.size_t, number: cython.p_double) -> int32_t:
    """Parse up to eight digits on each side of the point. Return 0 for zero, and -1 for an unsupported form."""
    fraction: int32_t
    if expect(load_word(text) & 0xFFFF == ord("0") | ord(".") << 8, True):  # the most common form
        digits = align_digits(load_word(text + 2), size - 2)
        if expect(size - 3 >= 8 or not is_decimal(digits), False):
            return -1
        fraction = combine_digits(digits)
        number[0] = fraction * _NEGATIVE_POWERS_OF_TEN[size - 2]
        return fraction
    integer_part: int32_t
    digits = align_digits(load_word(text), size)
    if size - 1 < 8 and is_decimal(digits):
        number[0] = integer_part = combine_digits(digits)
        return integer_part
    is_negative: int32_t = text[0] == ord("-")
    text, size = text + is_negative, size - is_negative
    word = load_word(text)
    point: cython.size_t = count_leading_digits(word)
    if point == 0:
        return -1
    integer_part = combine_digits(align_digits(word, point))
    if point == size:
        number[0] = -integer_part
        return integer_part
    size -= point + 1
    digits = align_digits(load_word(text + point + 1), size)
    if text[point] != ord(".") or size - 1 >= 8 or not is_decimal(digits):
        return -1
    fraction = combine_digits(digits)
    number[0] = (integer_part + fraction * _NEGATIVE_POWERS_OF_TEN[size]) * (1 - 2 * is_negative)
    return integer_part | fraction
