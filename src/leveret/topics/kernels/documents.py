# cython: infer_types=True
"""Bags of words in CSR layout. They are validated on construction, so kernels skip bounds checks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t
from cython.cimports.libc.string import memcpy

from leveret.errors import DataError

MAX_COUNT = 1e9


@cython.final
@cython.cclass
class Documents:
    """Document `d` has `counts[i]` tokens of `words[i]`, for `i` from `starts[d]` up to `starts[d + 1]`."""

    if TYPE_CHECKING:
        starts: np.ndarray
        words: np.ndarray
        counts: np.ndarray
        size: int
        entry_count: int
        word_count: int

    def __init__(self, starts: Any, words: Any, counts: Any, word_count: int) -> None:
        starts, words, counts = np.asarray(starts), np.asarray(words), np.asarray(counts)
        is_consistent = (
            len(starts) and starts[0] == 0 and starts[len(starts) - 1] == len(words) == len(counts)
        )
        if not is_consistent or (np.diff(starts) < 0).any():
            raise DataError("the row offsets of the matrix do not match its entries")
        if not 0 <= word_count < 2**31 or (len(words) and not 0 <= words.min() <= words.max() < word_count):
            raise DataError(f"a column index of the matrix is out of range for {word_count:,} columns")
        if len(counts) and not 0 <= counts.min() <= counts.max() <= MAX_COUNT:
            raise DataError(f"a word count must be a number from 0 to {MAX_COUNT:,.0f}")
        self._set_arrays(
            starts.astype(np.int64), words.astype(np.int32), counts.astype(np.float32), word_count
        )

    def _set_arrays(self, starts: Any, words: Any, counts: Any, word_count: cython.Py_ssize_t) -> cython.int:
        starts_view: cython.const[int64_t][::1] = starts
        ids: cython.const[int32_t][::1] = words
        counts_view: cython.const[cython.float][::1] = counts
        self.size, self.word_count = len(starts_view) - 1, word_count
        self.entry_count = starts_view[self.size]
        self._starts = cython.address(starts_view[0])
        if self.entry_count:
            self._words, self._counts = cython.address(ids[0]), cython.address(counts_view[0])
        self.starts, self.words, self.counts = starts, words[: self.entry_count], counts[: self.entry_count]
        return 0

    def __len__(self) -> int:
        return self.size

    def __reduce__(self) -> tuple[Any, ...]:
        return Documents, (self.starts, self.words, self.counts, self.word_count)

    def get_row_indices(self) -> np.ndarray:
        """Return the document index of each entry."""
        return np.repeat(np.arange(self.size), np.diff(self.starts))

    def compute_lengths(self) -> np.ndarray:
        """Return the token count of each document."""
        result = np.zeros(self.size)
        sums: cython.double[::1] = result
        with cython.nogil:
            for document in range(self.size):
                for entry in range(self._starts[document], self._starts[document + 1]):
                    sums[document] += self._counts[entry]
        return result

    def add_word_totals(self, tokens: cython.double[::1], documents: int64_t[::1]) -> None:
        """Add each word's token count to `tokens`, and its document frequency to `documents`."""
        if min(len(tokens), len(documents)) < self.word_count:
            raise ValueError(f"tokens and documents must have at least {self.word_count} elements")
        for entry in range(self.entry_count):
            tokens[self._words[entry]] += self._counts[entry]
            documents[self._words[entry]] += 1

    def iter_slices(self, size: int) -> Iterator[Documents]:
        """Yield consecutive slices of `size` documents; the last may be shorter."""
        for first in range(0, self.size, size):
            yield self.slice_rows(first, first + size)

    def slice_rows(self, first: int, end: int) -> Documents:
        starts = self.starts[first : end + 1]
        start = starts[0]
        return _wrap_unchecked(starts - start, self.words[start:], self.counts[start:], self.word_count)

    def take_rows(self, indices: Any) -> Documents:
        sources: int64_t[::1] = self.starts[: self.size][indices]
        starts = np.append(0, np.cumsum(self.starts[1:][indices] - np.asarray(sources)))
        taken: Documents = _allocate_documents(starts, self.word_count)
        with cython.nogil:
            for document in range(taken.size):
                start = taken._starts[document]
                size = 4 * (taken._starts[document + 1] - start)
                memcpy(
                    cython.cast(cython.p_void, taken._words + start), self._words + sources[document], size
                )
                memcpy(
                    cython.cast(cython.p_void, taken._counts + start), self._counts + sources[document], size
                )
        return taken

    def extend_vocabulary(self, word_count: int) -> Documents:
        """Return the same documents with a vocabulary of at least `word_count` words."""
        return _wrap_unchecked(self.starts, self.words, self.counts, max(word_count, self.word_count))

    def remap_words(self, new_ids: np.ndarray, word_count: int) -> Documents:
        """Map word `w` to `new_ids[w]`, or drop it if that is -1. Duplicates are summed, and zeros dropped."""
        if len(new_ids) < self.word_count or new_ids.max(initial=-1) >= word_count:
            raise ValueError(f"new_ids must have {self.word_count} elements, each below {word_count}")
        ids: cython.const[int32_t][::1] = np.ascontiguousarray(new_ids, np.int32)
        arrays = np.zeros(self.size + 1, np.int64), np.empty_like(self.words), np.empty_like(self.counts)
        starts: int64_t[::1] = arrays[0]
        words: int32_t[::1] = arrays[1]
        counts: cython.float[::1] = arrays[2]
        last_entry_end: int64_t[::1] = np.zeros(word_count, np.int64)  # its index plus one
        size: int64_t = 0
        with cython.nogil:
            for document in range(self.size):
                for entry in range(self._starts[document], self._starts[document + 1]):
                    word = ids[self._words[entry]]
                    if word >= 0 and self._counts[entry] > 0:
                        is_new: int64_t = last_entry_end[word] <= starts[document]
                        words[size], counts[size] = word, 0
                        size += is_new
                        last_entry_end[word] += is_new * (size - last_entry_end[word])
                        counts[last_entry_end[word] - 1] += self._counts[entry]
                starts[document + 1] = size
        if size < self.entry_count:
            arrays = arrays[0], arrays[1][:size].copy(), arrays[2][:size].copy()
        return _wrap_unchecked(arrays[0], arrays[1], arrays[2], word_count)

    def group_by_word(self) -> tuple[np.ndarray, np.ndarray, Documents]:
        """Return the distinct word ids, their token counts, and their postings: a row of documents per word."""
        return _transpose_documents(self)


def concatenate_documents(parts: Sequence[Documents]) -> Documents:
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum(np.concatenate([[0], *[np.diff(part.starts) for part in parts]]))
    words = np.concatenate([part.words for part in parts])
    counts = np.concatenate([part.counts for part in parts])
    return _wrap_unchecked(starts, words, counts, max([part.word_count for part in parts]))


@cython.cfunc
def _wrap_unchecked(starts: Any, words: Any, counts: Any, word_count: cython.Py_ssize_t) -> Documents:
    documents: Documents = Documents.__new__(Documents)
    documents._set_arrays(starts, words, counts, word_count)
    return documents


@cython.cfunc
def _allocate_documents(starts: Any, word_count: cython.Py_ssize_t) -> Documents:
    entry_count = starts[len(starts) - 1]
    return _wrap_unchecked(
        starts, np.empty(entry_count, np.int32), np.empty(entry_count, np.float32), word_count
    )


@cython.cfunc
def _transpose_documents(documents: Documents) -> tuple:
    capacity = min(documents.entry_count, documents.word_count) + 1
    arrays = np.zeros(capacity, np.int32), np.zeros(capacity, np.float32), np.zeros(capacity + 2, np.int64)
    distinct: int32_t[::1] = arrays[0]
    tokens: cython.float[::1] = arrays[1]
    ends: int64_t[::1] = arrays[2]
    # Uninitialized, since zeroing it would dominate a small batch; `distinct` validates each lookup.
    row_by_word: uint32_t[::1] = np.empty(documents.word_count, np.uint32)
    size: cython.Py_ssize_t = 0
    with cython.nogil:
        for entry in range(documents.entry_count):
            word = documents._words[entry]
            row: cython.Py_ssize_t = min(row_by_word[word], size)
            distinct[size] = word
            row = row if distinct[row] == word else size
            size += row == size
            row_by_word[word] = row
            tokens[row] += documents._counts[entry]
            ends[row + 2] += 1
        for row in range(size):
            ends[row + 2] += ends[row + 1]
    row_indices_array, counts_array = np.empty_like(documents.words), np.empty_like(documents.counts)
    row_indices: int32_t[::1] = row_indices_array
    counts: cython.float[::1] = counts_array
    with cython.nogil:
        for document in range(documents.size):
            for entry in range(documents._starts[document], documents._starts[document + 1]):
                row = row_by_word[documents._words[entry]]
                row_indices[ends[row + 1]], counts[ends[row + 1]] = document, documents._counts[entry]
                ends[row + 1] += 1
    transpose = _wrap_unchecked(arrays[2][: size + 1], row_indices_array, counts_array, documents.size)
    return arrays[0][:size], arrays[1][:size], transpose
