# cython: infer_types=True
"""Reads a string column as numbers, categories or words, without a Python object per cell."""

import unicodedata

import cython
import numpy as np
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.murmur import murmur_hash
from cython.cimports.leveret.data.numbers import scan_number
from cython.cimports.leveret.data.records import Text
from cython.cimports.leveret.data.swar import align_digits, combine_digits, count_leading_digits, load_word
from cython.cimports.leveret.data.tabular.category_hashes import (
    MAX_CASE_SENSITIVE_BYTES,
    MAX_FAST_PATH_BYTES,
    TILE_SIZE,
    hash_ascii_cells,
)
from cython.cimports.leveret.data.tokenizer import Tokenizer
from cython.cimports.libc.math import INFINITY, NAN
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t
from cython.cimports.libc.string import memchr, memcpy, memmove
from cython.cimports.posix.strings import strcasecmp

_MISSING_LITERALS = cython.declare(
    cython.p_const_char[8], [b"na", b"n/a", b"nan", b"null", b"none", b"#n/a", b"?", b"-"]
)


@cython.final
@cython.cclass
class StringColumn:
    """A view of the buffers of an Arrow string array. Not thread-safe."""

    def __init__(self, offsets: np.ndarray, content: np.ndarray, is_valid: np.ndarray | None = None) -> None:
        self.count, self._offsets, self._bytes = len(offsets) - 1, offsets, content
        self._is_valid, self._has_nulls = is_valid, is_valid is not None
        min_length: int32_t = 0
        max_length: int32_t = 0
        for index in range(self.count):
            length: int32_t = self._offsets[index + 1] - self._offsets[index]
            min_length = min(min_length, length, self._offsets[index + 1])
            max_length = max(max_length, length)
        if (
            self.count < 0
            or self._offsets[0] < 0
            or self._offsets[self.count] > len(content)
            or min_length < 0
        ):
            raise ValueError("offsets are out of bounds for content")
        if is_valid is not None and len(is_valid) != self.count:
            raise ValueError("is_valid must have one flag per cell")
        self._cell_buffer = Buffer()
        self.text = cython.cast(cython.p_uchar, self._cell_buffer.reserve(max_length + 1))

    def load_cell(self, index: cython.Py_ssize_t) -> cython.Py_ssize_t:
        start: cython.Py_ssize_t = self._offsets[index]
        end: cython.Py_ssize_t = start if self._is_null(index) else self._offsets[index + 1]
        while start < end and self._bytes[start] <= 32:
            start += 1
        while start < end and self._bytes[end - 1] <= 32:
            end -= 1
        if end - start <= 32 and start + 32 <= self._bytes.shape[0]:  # a fixed-size copy is inlined
            memcpy(self.text, cython.address(self._bytes[start]), 32)
        elif start < end:
            memcpy(self.text, cython.address(self._bytes[start]), end - start)
        self.text[end - start] = 0
        return end - start

    def parse_numbers(self, has_decimal_commas: cython.bint = False) -> np.ndarray:
        """Return float64 values: NaN for a missing value, infinity for a cell that is not a number."""
        result = np.empty(self.count)
        numbers: cython.double[::1] = result
        with cython.nogil:
            for index in range(self.count):
                start = self._offsets[index]
                if start + 8 < self._bytes.shape[0] and not self._is_null(index):
                    text: Text = cython.address(self._bytes[start])
                    if _parse_short_integer(
                        text, self._offsets[index + 1] - start, cython.address(numbers[index])
                    ):
                        continue
                length = self.load_cell(index)
                comma = memchr(self.text, ord(","), length) if has_decimal_commas else cython.NULL
                if comma:
                    cython.cast(cython.p_char, comma)[0] = ord(".")
                if (
                    length == 0
                    or scan_number(self.text, cython.address(numbers[index])) != self.text + length
                ):
                    numbers[index] = NAN if _is_missing_literal(self.text, length) else INFINITY
        return result

    def hash_categories(self, seed: uint32_t) -> np.ndarray:
        """Return a hash of each normalized cell: 7, 007 and 7.0 are equal, as are Paris and PARIS."""
        result = np.empty(self.count, np.uint32)
        hashes: uint32_t[::1] = result
        needs_normalization = cython.declare(uint32_t[256])
        first: cython.Py_ssize_t = 0
        with cython.nogil:
            while first < self.count:
                count: cython.Py_ssize_t = min(self.count - first, TILE_SIZE)
                while count and self._offsets[first + count] + MAX_FAST_PATH_BYTES >= self._bytes.shape[0]:
                    count -= 1
                if count:
                    offsets = cython.address(self._offsets[first])
                    text: Text = cython.address(self._bytes[0])
                    hash_ascii_cells(
                        text, offsets, count, seed, cython.address(hashes[first]), needs_normalization
                    )
                end: cython.Py_ssize_t = first + count if count else self.count
                for index in range(first, end):
                    if not count or needs_normalization[index - first] or self._is_null(index):
                        length = self._load_category(index)
                        hashes[index] = murmur_hash(self.text, length, seed)
                first = end
        return result

    def get_category_names(self) -> list[bytes]:
        names = []
        for index in range(self.count):
            length = self._load_category(index)
            names.append(self.text[:length])
        return names

    def hash_words(self, seed: uint32_t, names: list[bytes] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the offset of each cell's words, and their hashes. Append the words to `names` if it is given."""
        tokenizer: Tokenizer = Tokenizer()
        result = np.zeros(self.count + 1, np.int64)
        starts: int64_t[::1] = result
        buffer: Buffer = Buffer()
        buffer.reserve(0)
        keep_names: cython.bint = names is not None
        with cython.nogil:
            for index in range(self.count):
                length = self.load_cell(index)
                count = tokenizer.split(self.text, length)
                starts[index + 1] = starts[index] + count
                hashes = (
                    cython.cast(cython.pointer[uint32_t], buffer.reserve(4 * starts[index + 1]))
                    + starts[index]
                )
                for word in range(count):
                    start, end = tokenizer.offsets[word], tokenizer.offsets[word + 1]
                    hashes[word] = murmur_hash(tokenizer.words + start, end - start, seed)
                    if keep_names:
                        with cython.gil:
                            names.append(tokenizer.words[start:end])
        return result, np.frombuffer(buffer.array, np.uint32, starts[self.count])

    def _is_null(self, index: cython.Py_ssize_t) -> cython.bint:
        return self._has_nulls and not self._is_valid[index]

    def _load_category(self, index: cython.Py_ssize_t) -> cython.Py_ssize_t:
        length: cython.Py_ssize_t = self.load_cell(index)
        text = self.text
        length -= length > 1 and text[length - 1] == ord(".")
        combined_bits: cython.uchar = 0
        for position in range(length):
            combined_bits |= text[position]
        if combined_bits >= 0x80:
            with cython.gil:
                return self._normalize_unicode(length)
        if length > MAX_CASE_SENSITIVE_BYTES and combined_bits >= 0x40:
            for position in range(length):
                text[position] += 32 * (ord("A") <= text[position] <= ord("Z"))
        return _normalize_integer(text, length) if combined_bits < 0x40 else length

    def _normalize_unicode(self, length: cython.Py_ssize_t) -> cython.Py_ssize_t:
        text = self.text[:length].decode("utf-8", "replace")
        folded: bytes = unicodedata.normalize("NFKC", text).strip().lower().encode()
        self.text = cython.cast(cython.p_uchar, self._cell_buffer.reserve(len(folded) + 1))
        memcpy(self.text, cython.cast(cython.p_char, folded), len(folded))
        return len(folded)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _parse_short_integer(text: Text, length: cython.Py_ssize_t, number: cython.p_double) -> cython.bint:
    """Parse an integer of up to eight digits. Return False if the cell needs `scan_number`."""
    sign_length: cython.Py_ssize_t = text[0] == ord("-")
    word = load_word(text + sign_length)
    if not 0 < length - sign_length <= count_leading_digits(word):
        return False
    number[0] = (1 - 2 * sign_length) * cython.cast(
        int64_t, combine_digits(align_digits(word, length - sign_length))
    )
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _normalize_integer(text: cython.p_uchar, length: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Strip the leading zeros and the trailing .0 of an integer, and return the new length."""
    end: cython.Py_ssize_t = (
        length - 2 if length > 2 and text[length - 2] == ord(".") and text[length - 1] == ord("0") else length
    )
    if end == length and text[0] != ord("0"):
        return length
    position: cython.Py_ssize_t
    for position in range(text[0] == ord("-"), end):
        if not ord("0") <= text[position] <= ord("9"):
            return length
    zero_count: cython.Py_ssize_t = 0
    while zero_count < end - 1 and text[zero_count] == ord("0"):
        zero_count += 1
    memmove(text, text + zero_count, end - zero_count)
    return end - zero_count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _is_missing_literal(text: Text, length: cython.Py_ssize_t) -> cython.bint:
    is_missing: cython.bint = length == 0
    for index in range(8 if 0 < length <= 4 else 0):
        is_missing |= strcasecmp(cython.cast(cython.p_const_char, text), _MISSING_LITERALS[index]) == 0
    return is_missing
