# cython: infer_types=True
"""Template-based feature extraction for tagging.

Each token has hashed attributes: its word, shape, affixes and feature columns. A template combines attributes of
the tokens at fixed offsets from the one being tagged into one feature.

Saved taggers depend on every hash here, so a change requires a new `FEATURE_VERSION`.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.murmur import murmur_finalize, murmur_update
from cython.cimports.leveret.data.records import DEFAULT_GROUP, Range
from cython.cimports.libc.math import NAN
from cython.cimports.libc.stdint import uint32_t

from leveret.errors import DataError

FEATURE_VERSION = 1
MAX_TOKEN_COLUMNS = 32

_MAX_AFFIX_LENGTH = cython.declare(cython.int, 5)
_MAX_TEMPLATE_LENGTH = cython.declare(cython.int, 3)

# The indices of a token's attributes.
_WORD = cython.declare(cython.int, 0)
_LOWER = cython.declare(cython.int, 1)  # lowercase, with every digit replaced by 0
_COLLAPSED = cython.declare(cython.int, 2)  # without repeated characters: "sooo" is "so"
_SHAPE = cython.declare(cython.int, 3)  # "McDonald's" is "AaAa'a"
_CASE = cython.declare(cython.int, 4)  # bit mask of the classes of the first and of the other characters
_PREFIX = cython.declare(cython.int, 4)  # plus the affix length
_SUFFIX = cython.declare(cython.int, _PREFIX + _MAX_AFFIX_LENGTH)
_FIRST_COLUMN = cython.declare(cython.int, _SUFFIX + _MAX_AFFIX_LENGTH + 1)


def _create_templates(column_count: int) -> list[list[tuple[int, int]]]:
    """Return each template as a list of (offset, attribute). Its index seeds its hash, so the order matters."""
    affixes = [*range(_PREFIX + 1, _PREFIX + 5), *range(_SUFFIX + 1, _SUFFIX + 6)]
    templates = [[(0, attribute)] for attribute in (_WORD, _LOWER, _COLLAPSED, _SHAPE, _CASE, *affixes)]
    templates += [[(offset, _LOWER)] for offset in (-2, -1, 1, 2)] + [[(-1, _LOWER), (1, _LOWER)]]
    neighbor_attributes = (_SHAPE, _PREFIX + 1, _SUFFIX + 1, _SUFFIX + 2, _SUFFIX + 3)
    for side in (-1, 1):
        templates += [[(side, attribute)] for attribute in neighbor_attributes]
        templates += [[(0, attribute), (side, attribute)] for attribute in (_LOWER, _SHAPE, _SUFFIX + 2)]
    for column in range(_FIRST_COLUMN, _FIRST_COLUMN + column_count - 1):
        for size in range(1, _MAX_TEMPLATE_LENGTH + 1):
            templates += [[(start + step, column) for step in range(size)] for start in range(-2, 4 - size)]
        for side in (-1, 1):
            templates += [[(0, _LOWER), (side, column)], [(0, column), (side, _LOWER)]]
    return templates


@cython.final
@cython.cclass
class WordFeatureExtractor:
    """Not thread-safe. With `words_only`, a token may have any number of feature columns, which are ignored."""

    _column_count: cython.Py_ssize_t
    _words_only: cython.bint
    _attribute_count: cython.Py_ssize_t  # per token
    _templates: cython.int[:, :, ::1]  # (template, part, offset or attribute); the attribute -1 is padding
    _attributes: Buffer

    def __init__(self, column_count: int, words_only: bool) -> None:
        padded = [
            template + [(0, -1)] * (_MAX_TEMPLATE_LENGTH - len(template))
            for template in _create_templates(column_count)
        ]
        self._templates = np.array(padded, np.intc)
        self._column_count, self._words_only = column_count, words_only
        self._attribute_count = _FIRST_COLUMN + column_count - 1
        self._attributes = Buffer()

    def refill_batch(self, batch: Batch, tokens: list) -> None:
        """Replace the batch's content with one unlabeled sentence."""
        batch.clear(False)
        self.add_sentence(batch, tokens, None, 1)

    def add_sentence(self, batch: Batch, tokens: list, tags: list | None, first_line: uint32_t) -> None:
        """Append one example. A token whose tag is None has no label."""
        length: cython.Py_ssize_t = len(tokens)
        if tags is not None and len(tags) != length:
            raise ValueError(f"`tags` has {len(tags)} items for {length} tokens")
        attributes = cython.cast(
            cython.pointer[uint32_t], self._attributes.reserve(4 * length * self._attribute_count)
        )
        for position in range(length):
            self._compute_attributes(tokens[position], attributes + position * self._attribute_count)
        tag_range = cython.declare(Range)
        for position in range(length):
            batch.open_line(first_line + position)
            if tags is not None and tags[position] is not None:
                tag: bytes = str(tags[position]).encode("utf-8", "surrogateescape")
                batch.add_text(tag, len(tag), cython.address(tag_range))
                batch.add_entry(NAN, tag_range)
            batch.open_span(DEFAULT_GROUP, 0, Range(0, 0))
            self._add_features(batch, attributes, position, length)
            batch.close_span()
        batch.close_example()

    @cython.cfunc
    def _compute_attributes(self, token: Any, attributes: cython.pointer[uint32_t]) -> cython.int:
        is_word: cython.bint = isinstance(token, str)
        column_count: cython.Py_ssize_t = (
            1 if is_word else len(token) if isinstance(token, (tuple, list)) else 0
        )
        if column_count != self._column_count and not (self._words_only and column_count):
            expected = (
                "a word"
                if self._column_count == 1
                else f"{self._column_count} columns, starting with the word"
            )
            raise DataError(f"invalid token {token!r:.60}; the tagger expects {expected}")
        for column in range(1, self._column_count):
            attributes[_FIRST_COLUMN + column - 1] = _hash_string(str(token[column]))
        word: str = str(token if is_word else token[0])
        attributes[_WORD] = _hash_string(word)
        _compute_shape_attributes(word, attributes)
        return _compute_lowercase_attributes(word.lower(), attributes)

    @cython.cfunc
    def _add_features(
        self,
        batch: Batch,
        attributes: cython.pointer[uint32_t],
        position: cython.Py_ssize_t,
        length: cython.Py_ssize_t,
    ) -> cython.int:
        batch.reserve_features(self._templates.shape[0])
        for template in range(self._templates.shape[0]):
            state: uint32_t = murmur_finalize(template + 1)
            for part in range(_MAX_TEMPLATE_LENGTH):
                neighbor: cython.Py_ssize_t = position + self._templates[template, part, 0]
                attribute: cython.int = self._templates[template, part, 1]
                if attribute >= 0:
                    state = murmur_update(
                        state,
                        attributes[neighbor * self._attribute_count + attribute]
                        if 0 <= neighbor < length
                        else 0,
                    )
            batch.hashes[batch.feature_count], batch.values[batch.feature_count] = murmur_finalize(state), 1
            batch.feature_count += 1
        return 0


@cython.cfunc
def _hash_string(text: str) -> uint32_t:
    state: uint32_t = 1
    for character in text:
        state = murmur_update(state, ord(character))
    return state


@cython.cfunc
@cython.inline
def _normalize_digit(character: cython.Py_UCS4) -> uint32_t:
    return ord("0") if character.isdigit() else ord(character)


@cython.cfunc
def _compute_shape_attributes(word: str, attributes: cython.pointer[uint32_t]) -> cython.int:
    shape: uint32_t = 1
    class_mask: uint32_t = 0
    previous: uint32_t = 0
    for character in word:
        class_bit: uint32_t = (
            1 if character.isupper() else 2 if character.isalpha() else 4 if character.isdigit() else 8
        )
        symbol: uint32_t = 8 + ord(character) if class_bit == 8 else class_bit
        shape = shape if symbol == previous else murmur_update(shape, symbol)
        class_mask |= (class_bit if previous else class_bit << 8) | (16 if character == "-" else 0)
        previous = symbol
    attributes[_SHAPE], attributes[_CASE] = shape, class_mask
    return 0


@cython.cfunc
def _compute_lowercase_attributes(lower: str, attributes: cython.pointer[uint32_t]) -> cython.int:
    word_hash: uint32_t = 1
    collapsed_hash: uint32_t = 1
    previous: uint32_t = 0
    for character in lower:
        code = _normalize_digit(character)
        word_hash = murmur_update(word_hash, code)
        collapsed_hash = collapsed_hash if code == previous else murmur_update(collapsed_hash, code)
        previous = code
    attributes[_LOWER], attributes[_COLLAPSED] = word_hash, collapsed_hash
    prefix: uint32_t = 1
    suffix: uint32_t = 1
    length: cython.Py_ssize_t = len(lower)
    for size in range(1, _MAX_AFFIX_LENGTH + 1):
        if size <= length:
            prefix = murmur_update(prefix, _normalize_digit(lower[size - 1]))
            suffix = murmur_update(suffix, _normalize_digit(lower[length - size]))
        attributes[_PREFIX + size], attributes[_SUFFIX + size] = prefix, suffix
    return 0
