# cython: infer_types=True
"""Builds the features of a search state: those of the token, of its neighbors and of the previous tags."""

import cython
import numpy as np
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.murmur import murmur_finalize, murmur_update
from cython.cimports.leveret.data.records import Line, Range, Text
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.string import strlen

from leveret.data.config import encode_namespace
from leveret.data.hashing import Hasher
from leveret.online.config import ModelConfig

# With `group_by_first_byte`, these groups use bytes that start no UTF-8 name, as in Vowpal Wabbit.
_NEIGHBOR_GROUP, _HISTORY_GROUP = 131, 134
_NEIGHBOR_SALT = cython.declare(uint32_t, 1)
_HISTORY_SALT = cython.declare(uint32_t, 2)
_CROSS_SALT = cython.declare(uint32_t, 3)
_UNNAMED = cython.declare(Range, Range(0, 0))


@cython.final
@cython.cclass
class StateFeatureBuilder:
    """Holds one thread's buffer. A state depends on the previous `history_length` tags."""

    def __init__(self, config: ModelConfig, tag_names: list[bytes], keep_names: bool) -> None:
        sequence = config.sequence
        hasher = Hasher(group_by_first_byte=config.features.group_by_first_byte)
        self.batch, self.tag_names, self.keep_names = Batch(keep_names), tag_names, keep_names
        self.linear_length, self.ngram = sequence.history_length, sequence.history_ngram
        self.cross_length, self.cross_ngram = sequence.history_cross, sequence.history_cross_ngram
        self.history_value = sequence.history_value
        self.history_length = max(self.linear_length, self.cross_length) if self.history_value else 0
        self.has_intercept = config.features.intercept
        if hasher.group_by_first_byte:
            self.neighbor_group, self.history_group = _NEIGHBOR_GROUP, _HISTORY_GROUP
        else:
            self.neighbor_group = hasher.get_namespace_group(b"neighbor")
            self.history_group = hasher.get_namespace_group(b"history")
        neighbors = [
            (offset, hasher.get_namespace_group(encode_namespace(namespace)))
            for offset, namespace in sequence.neighbors
        ]
        self.neighbors = np.array(neighbors, np.longlong).reshape(len(neighbors), 2)

    def build_state(
        self, source: Batch, lines: Range, position: cython.Py_ssize_t, tags: cython.pointer[int32_t]
    ) -> cython.pointer[Line]:
        """Make the state at `position`, given the previous `tags`, the only line of `batch`. It is unlabeled."""
        self.batch.line_count = self.batch.span_count = self.batch.entry_count = 0
        self.batch.feature_count = self.batch.text_size = 0
        token = source.lines + lines.start + position
        line = self.batch.open_line(token.number)
        line.importance, line.initial = token.importance, token.initial
        for index in range(token.spans.start, token.spans.end):
            span = source.spans + index
            name = _UNNAMED
            first = self.batch.feature_count
            if self.keep_names:
                length = span.name.end - span.name.start
                self.batch.add_text(source.text + span.name.start, length, cython.address(name))
            self.batch.open_span(span.group, span.seed, name)
            self._copy_features(source, span.features, 0, 1)
            self.batch.close_span()
            if self.keep_names:
                with cython.gil:
                    self._name_features(first, b"", source, span.features.start)
        if self.neighbors.shape[0]:
            self._add_neighbors(source, lines, position)
        if self.history_length:
            self._add_history(position, tags)
        return line

    def _add_neighbors(self, source: Batch, lines: Range, position: cython.Py_ssize_t) -> cython.int:
        self._open_span(self.neighbor_group, b"neighbor")
        for neighbor_index in range(self.neighbors.shape[0]):
            offset: cython.longlong = self.neighbors[neighbor_index, 0]
            group: uint32_t = self.neighbors[neighbor_index, 1]
            salt: uint32_t = murmur_finalize(murmur_update(murmur_update(_NEIGHBOR_SALT, offset), group)) | 1
            first = self.batch.feature_count
            if not 0 <= position + offset < lines.end - lines.start:
                self._add_feature(salt, 1)
                if self.keep_names:
                    with cython.gil:
                        self._name_features(
                            first, b"@%+d=%s" % (offset, b"<s>" if offset < 0 else b"</s>"), None, 0
                        )
                continue
            spans = source.lines[lines.start + position + offset].spans
            for index in range(spans.start, spans.end):
                if source.spans[index].group == group:
                    first = self.batch.feature_count
                    self._copy_features(source, source.spans[index].features, salt, 1)
                    if self.keep_names:
                        with cython.gil:
                            self._name_features(
                                first, b"@%+d=" % offset, source, source.spans[index].features.start
                            )
        self.batch.close_span()
        return 0

    def _add_history(self, position: cython.Py_ssize_t, tags: cython.pointer[int32_t]) -> cython.int:
        """Add each n-gram of previous tags, and its crosses with the other features and the intercept."""
        other_features: Range = Range(0, self.batch.feature_count)
        self._open_span(self.history_group, b"history")
        # The start of the sequence counts as one tag.
        history_length: cython.int = min(self.history_length, position + 1)
        for distance in range(1, history_length + 1):
            ngram_hash: uint32_t = murmur_update(_HISTORY_SALT, distance)
            for length in range(1, min(max(self.ngram, self.cross_ngram), history_length + 1 - distance) + 1):
                oldest: cython.int = distance + length - 1
                ngram_hash = murmur_update(ngram_hash, tags[position - oldest] if oldest <= position else -1)
                if length <= self.ngram and oldest <= self.linear_length:
                    self._add_feature(murmur_finalize(ngram_hash), self.history_value)
                    if self.keep_names:
                        self._name_ngram(
                            self.batch.feature_count - 1, tags, position, distance, length, False
                        )
                if length <= self.cross_ngram and oldest <= self.cross_length:
                    first = self.batch.feature_count
                    salt: uint32_t = murmur_finalize(murmur_update(ngram_hash, _CROSS_SALT)) | 1
                    self._copy_features(self.batch, other_features, salt, self.history_value)
                    if self.keep_names:
                        self._name_ngram(first, tags, position, distance, length, True)
                    if self.has_intercept:
                        self._add_feature(salt, self.history_value)
                        if self.keep_names:
                            self._name_ngram(
                                self.batch.feature_count - 1, tags, position, distance, length, False
                            )
        self.batch.close_span()
        return 0

    def _open_span(self, group: uint32_t, namespace: cython.p_const_char) -> cython.int:
        name = _UNNAMED
        if self.keep_names:
            self.batch.add_text(cython.cast(Text, namespace), strlen(namespace), cython.address(name))
        return self.batch.open_span(group, 0, name)

    def _copy_features(
        self, source: Batch, features: Range, salt: uint32_t, factor: cython.float
    ) -> cython.int:
        """A nonzero `salt` rehashes the copies, which makes them distinct features."""
        count: cython.Py_ssize_t = features.end - features.start
        self.batch.reserve_features(count)
        hashes = self.batch.hashes + self.batch.feature_count
        values = self.batch.values + self.batch.feature_count
        source_hashes = source.hashes + features.start
        source_values = source.values + features.start
        for index in range(count):
            hashes[index] = murmur_finalize(source_hashes[index] + salt) if salt else source_hashes[index]
            values[index] = source_values[index] * factor
        self.batch.feature_count += count
        return 0

    def _add_feature(self, hash: uint32_t, value: cython.float) -> cython.int:
        return self.batch.add_feature(hash, value, _UNNAMED)

    def _name_features(
        self, first: uint32_t, prefix: bytes, source: Batch | None, source_first: uint32_t
    ) -> cython.int:
        """Name the features from `first` on with `prefix` and the names of their source features."""
        feature: uint32_t
        for feature in range(first, self.batch.feature_count):
            name: bytes = prefix
            if source is not None and source.has_names:
                name += source.get_text(source.names[source_first + feature - first])
            self.batch.add_text(name, len(name), self.batch.names + feature)
        return 0

    def _name_ngram(
        self,
        first: uint32_t,
        tags: cython.pointer[int32_t],
        position: cython.Py_ssize_t,
        distance: cython.int,
        length: cython.int,
        is_crossed: cython.bint,
    ) -> cython.int:
        parts = []
        for offset in range(distance, distance + length):
            parts.append(
                b"-%d=%s"
                % (offset, self.tag_names[tags[position - offset]] if offset <= position else b"<s>")
            )
        if is_crossed:
            return self._name_features(first, b",".join(parts) + b"*", self.batch, 0)
        return self._name_features(first, b",".join(parts), None, 0)
