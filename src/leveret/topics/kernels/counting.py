# cython: infer_types=True
"""Tokenizes texts into bags of words, without the GIL."""

from __future__ import annotations

from collections.abc import Sequence

import cython
import numpy as np
from cython.cimports.leveret.data.tokenizer import Tokenizer
from cython.cimports.leveret.data.vocabulary import Vocabulary
from cython.cimports.libc.stdint import int32_t, int64_t

from leveret.topics.kernels.documents import Documents


def count_words(texts: Sequence[str]) -> tuple[Documents, Vocabulary]:
    """Return the word counts of `texts`, and a new vocabulary that defines their word ids."""
    encoded = [text.encode(errors="replace") for text in texts]
    content: bytes = b"".join(encoded)
    base: cython.p_const_uchar = content
    ends: int64_t[::1] = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    starts_array = np.zeros(len(encoded) + 1, np.int64)
    words_array = np.empty(len(content) // 2 + len(encoded), np.int32)
    starts: int64_t[::1] = starts_array
    words: int32_t[::1] = words_array
    tokenizer: Tokenizer = Tokenizer()
    vocabulary: Vocabulary = Vocabulary()
    size: int64_t = 0
    with cython.nogil:
        for text in range(len(starts) - 1):
            for token in range(tokenizer.split(base + ends[text], ends[text + 1] - ends[text])):
                start = tokenizer.offsets[token]
                words[size] = vocabulary.add(tokenizer.words + start, tokenizer.offsets[token + 1] - start)
                size += 1
            starts[text + 1] = size
    return count_tokens(starts_array, words_array[:size], len(vocabulary)), vocabulary


def count_tokens(starts: np.ndarray, tokens: np.ndarray, word_count: int) -> Documents:
    """Count the word ids in `tokens[starts[d] : starts[d + 1]]` for each document `d`."""
    token_documents = Documents(starts, tokens, np.ones(len(tokens), np.float32), word_count)
    return token_documents.remap_words(np.arange(word_count, dtype=np.int32), word_count)
