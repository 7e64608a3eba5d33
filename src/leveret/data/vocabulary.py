"""Exact ids for byte strings: 0, 1, 2, ... in order of first appearance."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memcmp, memcpy, memset

if TYPE_CHECKING:
    from cython.cimports.leveret.data.vocabulary import VocabularySlot

Bytes = cython.typedef(cython.pointer[cython.const[uint8_t]])
_HASH_MULTIPLIER = cython.declare(uint64_t, 0x9E3779B97F4A7C15)
_MAX_BITS = cython.declare(cython.int, 32)


@cython.final
@cython.cclass
class Vocabulary:
    """A hash table from words to ids. Lookups are thread-safe; only one thread at a time may add words."""

    def __cinit__(self) -> None:
        self._resize(6)
        self.offsets[0] = 0

    def __init__(self, words: Iterable[str | bytes] = ()) -> None:
        self.encode_words(words)

    def __dealloc__(self) -> None:
        free(self.table)
        free(self.text)
        free(self.offsets)

    def __len__(self) -> int:
        return self.size

    def __reduce__(self) -> tuple[Any, ...]:
        return unpack_vocabulary, self.to_arrays()

    def encode_words(self, words: Iterable[str | bytes], grow: cython.bint = True) -> np.ndarray:
        """Return the id of each word. An unknown word is added or, with `grow=False`, gets -1."""
        ids = []
        for word in words:
            encoded: bytes = word.encode(errors="surrogateescape") if isinstance(word, str) else word
            if encoded is None:
                raise TypeError("a word must be str or bytes, got None")
            ids.append(self.add(encoded, len(encoded)) if grow else self.find(encoded, len(encoded)))
        return np.array(ids, np.int32)

    def encode_ranges(self, text: Any, starts: Any, ends: Any, grow: cython.bint = True) -> np.ndarray:
        """Like `encode_words`, for the words `text[start:end]` of a byte buffer. Releases the GIL."""
        content: cython.const[uint8_t][::1] = text
        start_view: cython.const[int64_t][::1] = np.ascontiguousarray(starts, np.int64)
        end_view: cython.const[int64_t][::1] = np.ascontiguousarray(ends, np.int64)
        if content is None or start_view.shape[0] != end_view.shape[0]:
            raise ValueError("text must not be None, and starts and ends must have the same length")
        result = np.empty(start_view.shape[0], np.int32)
        ids: int32_t[::1] = result
        base: Bytes = cython.address(content[0]) if content.shape[0] else cython.NULL
        index: cython.Py_ssize_t
        with cython.nogil:
            for index in range(ids.shape[0]):
                if not 0 <= start_view[index] <= end_view[index] <= content.shape[0]:
                    with cython.gil:
                        raise ValueError(f"word {index} lies outside the text")
                prefetch_index: cython.Py_ssize_t = min(index + 8, ids.shape[0] - 1)
                if 0 <= start_view[prefetch_index] <= end_view[prefetch_index] <= content.shape[0]:
                    key: uint64_t = _compute_key(
                        base + start_view[prefetch_index],
                        end_view[prefetch_index] - start_view[prefetch_index],
                    )
                    prefetch(self.table + ((key * _HASH_MULTIPLIER) >> self.shift))
                word: Bytes = base + start_view[index]
                length: cython.Py_ssize_t = end_view[index] - start_view[index]
                ids[index] = self.add(word, length) if grow else self.find(word, length)
        return result

    def encode_vocabulary(self, other: Vocabulary, grow: bool = True) -> np.ndarray:
        """Return this vocabulary's id for each word of `other`, to merge per-thread vocabularies."""
        if other is None:
            raise TypeError("other must be a Vocabulary, got None")
        text, offsets = other.to_arrays()
        return self.encode_ranges(text, offsets[: len(other)], offsets[1:], grow)

    def to_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the concatenated bytes of the words and their offsets, as `unpack_vocabulary` takes them."""
        offsets = cython.cast(cython.p_char, self.offsets)[: (self.size + 1) * cython.sizeof(int64_t)]
        text = self.text[: self.offsets[self.size]] if self.size else b""
        return np.frombuffer(text, np.uint8), np.frombuffer(offsets, np.int64)

    def get_words(self) -> list[str]:
        """Return the words in id order, for display: invalid UTF-8 bytes are escaped."""
        return [
            self.text[self.offsets[index] : self.offsets[index + 1]].decode("utf-8", "backslashreplace")
            for index in range(self.size)
        ]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def find(self, word: Bytes, length: cython.Py_ssize_t) -> int32_t:
        return _find_slot(self, word, length, _compute_key(word, length)).id

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def add(self, word: Bytes, length: cython.Py_ssize_t) -> int32_t:
        key: uint64_t = _compute_key(word, length)
        entry: cython.pointer[VocabularySlot] = _find_slot(self, word, length, key)
        if entry.id >= 0:
            return entry.id
        bits: cython.int = 64 - self.shift
        if self.size + 1 >= _get_capacity(bits) // 2:
            self._resize(bits + 1)
            entry = _find_slot(self, word, length, key)
        text_size: int64_t = self.offsets[self.size]
        if text_size + length >= self.text_capacity:
            _reallocate(cython.address(self.text), 2 * (text_size + length) + 256)
            self.text_capacity = 2 * (text_size + length) + 256
        memcpy(self.text + text_size, word, length)
        entry.key, entry.length, entry.id = key, cython.cast(uint32_t, length), self.size
        self.size += 1
        self.offsets[self.size] = text_size + length
        return entry.id

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _resize(self, bits: cython.int) -> cython.int:
        if bits > _MAX_BITS:
            with cython.gil:
                raise MemoryError("a vocabulary holds at most 2**31 words")
        capacity: cython.Py_ssize_t = _get_capacity(bits)
        _reallocate(cython.address(self.offsets), capacity // 2 * cython.sizeof(int64_t))
        table: cython.pointer[VocabularySlot] = cython.NULL
        _reallocate(cython.address(table), capacity * cython.sizeof(VocabularySlot))
        memset(table, -1, capacity * cython.sizeof(VocabularySlot))
        index: cython.Py_ssize_t
        for index in range(capacity // 2 if self.table else 0):
            if self.table[index].id >= 0:
                slot: uint64_t = (self.table[index].key * _HASH_MULTIPLIER) >> (64 - bits)
                while table[slot].id >= 0:
                    slot = (slot + 1) & (capacity - 1)
                table[slot] = self.table[index]
        free(self.table)
        self.table, self.shift = table, 64 - bits
        return 0


def unpack_vocabulary(text: np.ndarray, offsets: np.ndarray) -> Vocabulary:
    """Rebuild a vocabulary from the result of `Vocabulary.to_arrays`."""
    vocabulary = Vocabulary()
    if len(vocabulary.encode_ranges(text, offsets[: len(offsets) - 1], offsets[1:])) != len(vocabulary):
        raise ValueError("the vocabulary repeats a word")
    return vocabulary


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_slot(
    vocabulary: Vocabulary, word: Bytes, length: cython.Py_ssize_t, key: uint64_t
) -> cython.pointer[VocabularySlot]:
    """Return the word's slot, or the empty slot where it would be inserted."""
    slot: uint64_t = (key * _HASH_MULTIPLIER) >> vocabulary.shift
    while True:
        entry: cython.pointer[VocabularySlot] = vocabulary.table + slot
        if entry.id < 0:
            return entry
        is_match: cython.bint = entry.key == key and entry.length == length
        if is_match and (
            length <= 8 or memcmp(vocabulary.text + vocabulary.offsets[entry.id], word, length) == 0
        ):
            return entry
        slot = (slot + 1) & (_get_capacity(64 - vocabulary.shift) - 1)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_key(word: Bytes, length: cython.Py_ssize_t) -> uint64_t:
    """Overlapping loads cover a short word without reading past its end."""
    key: uint64_t = 0
    block: uint64_t = 0
    index: cython.Py_ssize_t
    if length < 4:
        return word[0] | word[length >> 1] << 8 | word[length - 1] << 16 if length else 0
    if length <= 8:
        memcpy(cython.address(key), word, 4)
        memcpy(cython.address(block), word + length - 4, 4)
        return key | block << 32
    for index in range(0, length, 8):
        memcpy(cython.address(block), word + min(index, length - 8), 8)
        key = (key ^ block) * _HASH_MULTIPLIER
        key ^= key >> 32
    return key


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _get_capacity(bits: cython.int) -> cython.Py_ssize_t:
    return cython.cast(cython.Py_ssize_t, 1) << bits


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _reallocate(address: cython.p_void, size: cython.size_t) -> cython.int:
    """Reallocate the pointer stored at `address`."""
    pointer = cython.cast(cython.pp_void, address)
    reallocated: cython.p_void = realloc(pointer[0], size)
    if not reallocated:
        with cython.gil:
            raise MemoryError(f"the vocabulary needs {size:,} more bytes")
    pointer[0] = reallocated
    return 0
