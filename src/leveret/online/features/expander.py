# cython: infer_types=True
"""Expands a line into a row, once for the prediction, the update and all outputs.

The order and the hashes of the features are Vowpal Wabbit's: namespace groups with their n-grams, then the
intercept, then crosses.
"""

from typing import TYPE_CHECKING

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import Line, NamespaceSpan, Range
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.leveret.online.features.row import (
    INTERCEPT_HASH,
    MAX_ROW_FEATURES,
    ExpandedRow,
    FactorPair,
    Row,
)
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.stdlib import qsort
from cython.cimports.libc.string import memcpy

from leveret.errors import DataError
from leveret.online.features.plan import FeaturePlan

if TYPE_CHECKING:
    from leveret.online.features.groups import NamespaceGroups
    from leveret.online.features.names import FeatureNameBuilder

_PREFETCH_DISTANCE = cython.declare(cython.size_t, 256)  # features
_NGRAM_MULTIPLIER = cython.declare(uint32_t, 27942141)
_CROSS_MULTIPLIER = cython.declare(uint32_t, 16777619)

HashPointer = cython.typedef(cython.restrict[cython.pointer[uint32_t]])
FloatPointer = cython.typedef(cython.restrict[cython.p_float])

# A node in the linked list of the spans of one namespace group.
SpanNode = cython.struct(span=cython.pointer[NamespaceSpan], line=cython.pointer[Line], next=int32_t)
SortEntry = cython.struct(slot=uint32_t, value=cython.float, hash=uint32_t, feature=uint32_t)


@cython.final
@cython.cclass
class Expander:
    """Holds one thread's buffers. With `names`, it also records each feature's name, if the batch keeps names."""

    if TYPE_CHECKING:
        groups: NamespaceGroups
        names: FeatureNameBuilder | None

    def __init__(
        self,
        plan: FeaturePlan,
        names: FeatureNameBuilder | None = None,
        groups: NamespaceGroups | None = None,
    ) -> None:
        self.groups = NamespaceGroups(plan) if groups is None else groups
        self.names = names
        self.is_identity, self.has_hidden_groups = plan.is_identity, bool(plan.config.ignore_linear)
        self.has_intercept = plan.config.intercept
        self.slot_mask, self._sort_entries = 2**plan.config.bits - 1, Buffer()
        self.permutations = plan.config.permutations
        self._hashes, self._values, self._span_nodes, self._pairs = Buffer(), Buffer(), Buffer(), Buffer()
        self.row.groups = self.ranges
        self._grow_buffers(1)

    def set_expanded_rows(
        self,
        rows: cython.pointer[ExpandedRow],
        count: cython.size_t,
        first: cython.pointer[Line],
        shared: cython.pointer[Line],
    ) -> cython.void:
        """Cache `rows` for the lines from `first` on or, if `first` is NULL, for one line and its copies."""
        self.expanded = rows
        self.expanded_count = count
        self.expanded_first_line = first
        self.expanded_shared_line = shared

    def expand_line(
        self, batch: Batch, line: cython.pointer[Line], shared: cython.pointer[Line]
    ) -> cython.pointer[Row]:
        """Return the row of `line` plus `shared`, which may be NULL. It is valid until the next call."""
        cache_index: cython.size_t = line - self.expanded_first_line if self.expanded_first_line else 0
        if cache_index < self.expanded_count and shared == self.expanded_shared_line:
            expanded = self.expanded + cache_index
            if expanded.spans == batch.spans + line.spans.start and expanded.end == line.spans.end:
                expanded.row.initial_score, expanded.row.importance = line.initial, line.importance
                return expanded.row
        prefetch(line + 8)  # the batch was written on another core
        prefetch(batch.spans + line.spans.end + 12)
        prefetch(batch.spans + line.spans.end + 14)
        prefetch(batch.entries + line.entries.end + 8)
        self.size = self.retained_count
        if self.names is not None:
            self.names.clear()
        first = self.size
        if self.is_identity:
            for index in range(line.spans.start, line.spans.end):
                self._add_span(batch, batch.spans + index)
            if shared:
                for index in range(shared.spans.start, shared.spans.end):
                    self._add_span(batch, batch.spans + index)
        else:
            for index in range(self.present_count):
                group = self.present_groups[index]
                self.ranges[group].start = self.ranges[group].end = self.first_node[group] = 0
            self.present_count = self.node_count = 0
            self._group_spans(batch, line)
            if shared:
                self._group_spans(batch, shared)
            if self.groups.crosses_are_stale:
                self.groups.register_batch_groups(batch)
                self.groups.rebuild_crosses()
            if self.has_hidden_groups:
                self._add_groups(batch, False)
            first = self.size
            self._add_groups(batch, True)
        self.row.intercept_index = -1
        if self.has_intercept:
            _reserve_features(self, 1)
            self.row.intercept_index = self.size - first
            self.hashes[self.size], self.values[self.size] = INTERCEPT_HASH, 1
            self.size += 1
            if self.names is not None:
                self.names.add_intercept()
        if not self.is_identity:
            self._add_crosses()
        self.row.hashes = self.hashes + first
        self.row.values = self.values + first
        self.row.feature_count = self.size - first
        self.row.hidden_count = first
        self.row.initial_score = line.initial
        self.row.importance = line.importance
        return cython.address(self.row)

    def _group_spans(self, batch: Batch, line: cython.pointer[Line]) -> cython.int:
        """Append each span to its group's linked list. Nodes are numbered from 1, so that 0 ends a list."""
        size_bytes = (self.node_count + line.spans.end - line.spans.start + 1) * cython.sizeof(SpanNode)
        nodes = cython.cast(cython.pointer[SpanNode], self._span_nodes.reserve(size_bytes))
        for index in range(line.spans.start, line.spans.end):
            group = self.groups.merge_targets[self.groups.get_index(batch.spans[index].group)]
            if self.groups.is_ignored[group]:
                continue
            self.node_count += 1
            nodes[self.node_count] = SpanNode(batch.spans + index, line, 0)
            if self.first_node[group]:
                nodes[self.last_node[group]].next = self.node_count
            else:
                self.first_node[group] = self.node_count
                self.present_groups[self.present_count] = group
                self.present_count += 1
            self.last_node[group] = self.node_count
        return 0

    def _add_groups(self, batch: Batch, linear: cython.bint) -> cython.int:
        nodes = cython.cast(cython.pointer[SpanNode], self._span_nodes.data)
        for index in range(self.present_count):
            group = self.present_groups[index]
            if self.groups.is_linear[group] != linear:
                continue
            self.ranges[group].start = self.size
            run_start: uint32_t = self.size
            node_index = self.first_node[group]
            while node_index:
                node = nodes + node_index
                self._add_span(batch, node.span)
                node_index = node.next
                if node_index == 0 or nodes[node_index].line != node.line:  # an n-gram stays within its line
                    if self.groups.patterns[group][0]:
                        self._add_ngrams(run_start, self.groups.patterns[group])
                    run_start = self.size
            if self.size - self.ranges[group].start > self.groups.feature_limits[group]:
                self._apply_feature_limit(self.ranges[group].start, self.groups.feature_limits[group])
            self.ranges[group].end = self.size
        return 0

    def _add_span(self, batch: Batch, span: cython.pointer[NamespaceSpan]) -> cython.int:
        count: cython.size_t = span.features.end - span.features.start
        _reserve_features(self, count)
        for offset in range(_PREFETCH_DISTANCE, _PREFETCH_DISTANCE + min(count, _PREFETCH_DISTANCE), 16):
            prefetch(batch.hashes + span.features.start + offset)
            prefetch(batch.values + span.features.start + offset)
        hashes = self.hashes + self.size
        values = self.values + self.size
        if count <= 16:  # a fixed-size copy is inlined; it overruns into the padding of the buffers
            memcpy(hashes, batch.hashes + span.features.start, 64)
            memcpy(values, batch.values + span.features.start, 64)
        else:
            memcpy(hashes, batch.hashes + span.features.start, 4 * count)
            memcpy(values, batch.values + span.features.start, 4 * count)
        self.size += count
        if self.names is not None:
            self.names.add_span(batch, span)
        return 0

    def _add_ngrams(self, start: uint32_t, patterns: cython.pointer[uint32_t]) -> cython.int:
        length: cython.Py_ssize_t = self.size - start
        while patterns[0]:
            steps: cython.Py_ssize_t = patterns[0]
            count: cython.Py_ssize_t = length - patterns[steps]
            if count > 0:
                _reserve_features(self, count)
                ngrams = self.hashes + self.size
                values = self.values + self.size
                partial_hash = self.hashes + start
                for step in range(1, steps + 1):
                    following = self.hashes + start + patterns[step]
                    for index in range(count):
                        ngrams[index] = partial_hash[index] * _NGRAM_MULTIPLIER + following[index]
                    partial_hash = ngrams
                for index in range(count):
                    values[index] = 1
                self.size += count
                if self.names is not None:
                    self.names.add_ngrams(start, count, patterns)
            patterns += steps + 1
        return 0

    def _apply_feature_limit(self, start: uint32_t, limit: uint32_t) -> cython.int:
        """Of the features from `start` on, keep the `limit` distinct ones with the lowest slots."""
        count: uint32_t = self.size - start
        entries = cython.cast(
            cython.pointer[SortEntry], self._sort_entries.reserve(count * cython.sizeof(SortEntry))
        )
        for index in range(count):
            feature: uint32_t = start + index
            entries[index] = SortEntry(
                self.hashes[feature] & self.slot_mask, self.values[feature], self.hashes[feature], feature
            )
        qsort(entries, count, cython.sizeof(SortEntry), _compare_slots)
        self.size = start
        for index in range(count):
            if self.size - start < limit and (index == 0 or entries[index].hash != entries[index - 1].hash):
                self.hashes[self.size], self.values[self.size] = entries[index].hash, entries[index].value
                self.size += 1
                if self.names is not None:
                    self.names.copy_feature(entries[index].feature)
        return self.names.remove_features(start, start + count) if self.names is not None else 0

    def _add_crosses(self) -> cython.int:
        cross = self.groups.cross_list
        has_matched = self.groups.cross_has_matched
        self.row.pair_count = 0
        while cross[0]:
            order: uint32_t = cross[0] - 1
            rank = cross[order + 1]
            size = self._count_cross_features(cross + 1, order)
            if size and not rank:
                has_matched[0] = True
                _reserve_features(self, size)
                if self.names is not None:
                    self.names.start_cross(order)
                self._add_cross(cross + 1, order, self.ranges[cross[1]].start, 0, 1)
            elif size > (cross[1] == cross[2]):  # a single feature cannot be paired with itself
                has_matched[0] = True
                size_bytes = (self.row.pair_count + 1) * cython.sizeof(FactorPair)
                self.row.pairs = cython.cast(cython.pointer[FactorPair], self._pairs.reserve(size_bytes))
                self.row.pairs[self.row.pair_count] = FactorPair(cross[1], cross[2], rank)
                self.row.pair_count += 1
            cross += cross[0] + 1
            has_matched += 1
        return 0

    def _count_cross_features(self, cross: cython.pointer[uint32_t], order: uint32_t) -> cython.double:
        size: cython.double = 1
        repeats: cython.int = 0
        for index in range(order):
            repeats = (
                repeats + 1 if index and cross[index] == cross[index - 1] and not self.permutations else 0
            )
            features = self.ranges[cross[index]]
            size *= features.end - features.start + repeats
            if repeats:
                size /= repeats + 1
        return size

    def _add_cross(
        self,
        cross: cython.pointer[uint32_t],
        order: uint32_t,
        start: uint32_t,
        hash: uint32_t,
        value: cython.float,
    ) -> cython.int:
        """Extend a partial cross (`hash`, `value`) by each feature of the group `cross[0]` from `start` on."""
        end: uint32_t = self.ranges[cross[0]].end
        is_repeated: cython.bint = cross[1] == cross[0] and not self.permutations
        following = self.ranges[cross[1]]
        for index in range(start, end if order > 2 or self.names is not None else start):
            first: uint32_t = index if is_repeated else following.start
            if self.names is not None:
                self.names.set_factor(order, index)
            if order > 2:
                partial_hash: uint32_t = (hash ^ self.hashes[index]) * _CROSS_MULTIPLIER
                self._add_cross(cross + 1, order - 1, first, partial_hash, value * self.values[index])
            else:
                self.names.add_products(first, following.end)
        if order == 2:
            _add_pairs(self, Range(start, end), following, is_repeated, hash, value)
        return 0

    def _grow_buffers(self, size: cython.double) -> cython.int:
        if size > MAX_ROW_FEATURES:
            raise DataError(
                f"the example expands to {size:,.0f} features or more, and the limit is {MAX_ROW_FEATURES:,}; "
                "use fewer or smaller namespaces in `cross`"
            )
        capacity: uint32_t = min(2 * int(size), MAX_ROW_FEATURES)
        self.hashes = cython.cast(cython.pointer[uint32_t], self._hashes.reserve(4 * capacity))
        self.values = cython.cast(cython.p_float, self._values.reserve(4 * capacity))
        self.capacity = capacity
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _reserve_features(expander: Expander, count: cython.double) -> cython.int:
    return expander._grow_buffers(expander.size + count) if expander.size + count > expander.capacity else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_pairs(
    expander: Expander,
    left: Range,
    right: Range,
    is_repeated: cython.bint,
    hash: uint32_t,
    value: cython.float,
) -> cython.void:
    hashes = expander.hashes
    values = expander.values
    multiplier = _CROSS_MULTIPLIER
    size: cython.Py_ssize_t = expander.size
    for index in range(left.start, left.end):
        first: cython.Py_ssize_t = index if is_repeated else right.start
        partial_hash: uint32_t = (hash ^ hashes[index]) * multiplier
        product: cython.float = value * values[index]
        for start in range(first, right.end, 8):
            target = size + start - first
            _cross_vector(
                partial_hash, product, hashes + start, values + start, hashes + target, values + target
            )
        size += right.end - first
    expander.size = size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _cross_vector(
    hash: uint32_t,
    value: cython.float,
    hashes: HashPointer,
    values: FloatPointer,
    crossed_hashes: HashPointer,
    products: FloatPointer,
) -> cython.void:
    """Cross one feature with eight others. It may overrun into the padding of the buffers."""
    for index in range(8):
        crossed_hashes[index], products[index] = hashes[index] ^ hash, values[index] * value


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compare_slots(first: cython.p_const_void, second: cython.p_const_void) -> cython.int:
    a = cython.cast(cython.pointer[SortEntry], first)
    b = cython.cast(cython.pointer[SortEntry], second)
    if a.slot != b.slot:
        return -1 if a.slot < b.slot else 1
    if a.value != b.value:
        return -1 if a.value < b.value else 1
    return -1 if a.feature < b.feature else a.feature > b.feature
