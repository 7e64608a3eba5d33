# cython: infer_types=True
"""Features derived from the names of other features: prefixes, suffixes and spelling patterns."""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.hashing import Hasher
from cython.cimports.leveret.data.records import (
    AFFIX_GROUP,
    SPELLING_GROUP,
    NamespaceSpan,
    Range,
    ShapeSpec,
    Text,
)
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memchr, memcpy, strlen

from leveret.data.config import ParserConfig, encode_namespace, parse_affix

# Vowpal Wabbit's multipliers.
_AFFIX_BASE = cython.declare(uint32_t, 13903957)
_AFFIX_STEP = cython.declare(uint32_t, 27942141)


@cython.cclass
class WordShapes:
    """Adds affix and spelling features. Requires batches with feature names."""

    def __init__(self, config: ParserConfig, hasher: Hasher) -> None:
        specs = [
            (hasher.get_namespace_group(namespace), AFFIX_GROUP, length, is_prefix)
            for is_prefix, length, namespace in map(parse_affix, reversed(config.affixes))
        ]
        spelling_groups = {hasher.get_namespace_group(encode_namespace(name)) for name in config.spellings}
        specs += [(group, SPELLING_GROUP, 0, False) for group in sorted(spelling_groups)]
        self.hasher = hasher
        self.count = len(specs)
        self._shapes, self._name = Buffer(), Buffer()
        self.shapes = cython.cast(
            cython.pointer[ShapeSpec], self._shapes.reserve(self.count * cython.sizeof(ShapeSpec))
        )
        for index in range(self.count):
            shape = self.shapes + index
            shape.source_group, shape.target_group, shape.length, shape.is_prefix = specs[index]

    def add_to_last_line(self, batch: Batch) -> cython.int:
        spans = batch.lines[batch.line_count - 1].spans
        for index in range(spans.start, spans.end):
            self._add_shapes(batch, batch.spans[index], AFFIX_GROUP)
            self._add_shapes(batch, batch.spans[index], SPELLING_GROUP)
        return 0

    def _add_shapes(self, batch: Batch, span: NamespaceSpan, target_group: uint32_t) -> cython.int:
        name = cython.declare(Range)
        namespace_name: cython.p_const_char = b"affix" if target_group == AFFIX_GROUP else b"spelling"
        batch.add_text(cython.cast(Text, namespace_name), strlen(namespace_name), cython.address(name))
        batch.open_span(target_group, span.seed, name)
        for feature in range(span.features.start, span.features.end):
            for index in range(self.count):
                shape = self.shapes + index
                if shape.source_group == span.group and shape.target_group == target_group:
                    self._add_shape(batch, cython.address(span), feature, shape)
        batch.close_span()
        return 0

    def _add_shape(
        self,
        batch: Batch,
        span: cython.pointer[NamespaceSpan],
        feature: uint32_t,
        shape: cython.pointer[ShapeSpec],
    ) -> cython.int:
        """The new feature is named like `word-2=ed` for an affix and `word_Aaaa` for a spelling."""
        word: Text = batch.text + batch.names[feature].start
        length: uint32_t = batch.names[feature].end - batch.names[feature].start
        colon = cython.cast(Text, memchr(word, ord(":"), length))
        if colon:
            length = colon - word
        namespace_length: uint32_t = span.name.end - span.name.start
        if self.hasher.group_by_first_byte:
            namespace_length = min(namespace_length, 1)
        name = cython.cast(cython.p_uchar, self._name.reserve(namespace_length + length + 3))
        memcpy(name, batch.text + span.name.start, namespace_length)
        characters = name + namespace_length
        multiplier: uint32_t = 1
        if shape.target_group == AFFIX_GROUP:
            characters[0] = ord("+") if shape.is_prefix else ord("-")
            characters[1], characters[2] = ord("0") + shape.length, ord("=")
            characters += 3
            affix_length: uint32_t = min(length, shape.length)
            memcpy(characters, word if shape.is_prefix else word + length - affix_length, affix_length)
            length = affix_length
            multiplier = _AFFIX_BASE + (2 * shape.length + shape.is_prefix) * _AFFIX_STEP
        else:
            if namespace_length:
                characters[0] = ord("_")
                characters += 1
            for position in range(length):
                characters[position] = _classify_character(word[position])
        name_range = cython.declare(Range)
        batch.add_text(name, characters + length - name, cython.address(name_range))
        return batch.add_feature(
            self.hasher.hash(characters, length, span.seed) * multiplier, batch.values[feature], name_range
        )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _classify_character(byte: cython.uchar) -> cython.uchar:
    if ord("0") <= byte <= ord("9"):
        return ord("0")
    if ord("a") <= byte <= ord("z"):
        return ord("a")
    if ord("A") <= byte <= ord("Z"):
        return ord("A")
    return byte if byte == ord(".") else ord("#")
