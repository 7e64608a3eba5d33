# cython: infer_types=True
"""Names the features of a row: `user^age`, `text^very^good` for an n-gram, `user^age*item^7` for a cross."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import NamespaceSpan
from cython.cimports.leveret.reporting.text_buffer import TextBuffer
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memchr, memmove

if TYPE_CHECKING:
    from cython.cimports.leveret.online.features.names import (
        FEATURE,
        INTERCEPT,
        NGRAM,
        PRODUCT,
        UNNAMED,
        NameNode,
        NodeKind,
    )

INTERCEPT_NAME = b"Constant"


@cython.final
@cython.cclass
class FeatureNameBuilder:
    """Mirrors each step of an expander. Names are kept as trees and formatted on demand, since few are needed."""

    def __init__(self) -> None:
        self._nodes, self._feature_nodes, self._factors = Buffer(), Buffer(), Buffer()

    def clear(self) -> cython.int:
        self.node_count = self.feature_count = 0
        return 0

    def add_span(self, batch: Batch, span: cython.pointer[NamespaceSpan]) -> cython.int:
        for feature in range(span.features.start, span.features.end):
            node_index = self._add_node(FEATURE if batch.has_names else UNNAMED, batch.hashes[feature], 0)
            node = self.nodes + node_index
            node.text, node.namespace = batch.text, span.name
            if batch.has_names:
                node.name = batch.names[feature]
            self._add_feature(node_index)
        return 0

    def add_ngrams(self, start: uint32_t, count: uint32_t, pattern: cython.pointer[uint32_t]) -> cython.int:
        for first in range(start, start + count):
            ngram: uint32_t = self.feature_nodes[first]
            for step in range(1, pattern[0] + 1):
                ngram = self._add_node(NGRAM, ngram, self.feature_nodes[first + pattern[step]])
            self._add_feature(ngram)
        return 0

    def copy_feature(self, feature: uint32_t) -> cython.int:
        return self._add_feature(self.feature_nodes[feature])

    def remove_features(self, start: uint32_t, end: uint32_t) -> cython.int:
        memmove(self.feature_nodes + start, self.feature_nodes + end, 4 * (self.feature_count - end))
        self.feature_count -= end - start
        return 0

    def add_intercept(self) -> cython.int:
        return self._add_feature(self._add_node(INTERCEPT, 0, 0))

    def start_cross(self, order: uint32_t) -> cython.int:
        self.order = order
        self._factors.reserve(4 * (order + 1))
        return 0

    def set_factor(self, remaining: uint32_t, feature: uint32_t) -> cython.int:
        """Set `feature` as the factor of the current cross that is `remaining` positions from its end."""
        products = cython.cast(cython.pointer[uint32_t], self._factors.data)
        products[remaining] = self.feature_nodes[feature]
        if remaining < self.order:
            products[remaining] = self._add_node(
                PRODUCT, products[remaining + 1], self.feature_nodes[feature]
            )
        return 0

    def add_products(self, start: uint32_t, end: uint32_t) -> cython.int:
        prefix_node = cython.cast(cython.pointer[uint32_t], self._factors.data)[2]
        for feature in range(start, end):
            self._add_feature(self._add_node(PRODUCT, prefix_node, self.feature_nodes[feature]))
        return 0

    def format_name(self, from_end: cython.Py_ssize_t, text: TextBuffer) -> cython.int:
        """Append the name of the row's feature at index `-from_end`. Its batch must be unchanged."""
        return self._format_node(self.nodes + self.feature_nodes[self.feature_count - from_end], text, False)

    def _add_node(self, kind: NodeKind, left: uint32_t, right: uint32_t) -> cython.Py_ssize_t:
        size: cython.Py_ssize_t = (self.node_count + 1) * cython.sizeof(NameNode)
        self.nodes = cython.cast(cython.pointer[NameNode], self._nodes.reserve(size))
        node = self.nodes + self.node_count
        node.kind, node.left, node.right = kind, left, right
        self.node_count += 1
        return self.node_count - 1

    def _add_feature(self, node: uint32_t) -> cython.int:
        self.feature_nodes = cython.cast(
            cython.pointer[uint32_t], self._feature_nodes.reserve(4 * (self.feature_count + 1))
        )
        self.feature_nodes[self.feature_count] = node
        self.feature_count += 1
        return 0

    def _format_node(
        self, node: cython.pointer[NameNode], text: TextBuffer, omit_namespace: cython.bint
    ) -> cython.int:
        if node.kind == INTERCEPT:
            return text.add_bytes(INTERCEPT_NAME)
        if node.kind in (NGRAM, PRODUCT):
            self._format_node(self.nodes + node.left, text, False)
            text.add_character(ord("^") if node.kind == NGRAM else ord("*"))
            return self._format_node(self.nodes + node.right, text, node.kind == NGRAM)
        source: cython.p_char = cython.cast(cython.p_char, node.text)
        if node.namespace.end > node.namespace.start and not omit_namespace:
            text.add(source + node.namespace.start, node.namespace.end - node.namespace.start)
            text.add_character(ord("^"))
        if node.kind == UNNAMED:
            text.add_character(ord("#"))
            return text.add_integer(node.left)
        start: cython.p_char = source + node.name.start
        end: cython.p_char = source + node.name.end
        colon: cython.p_char = cython.cast(cython.p_char, memchr(start, ord(":"), end - start))
        text.add(start, (colon if colon else end) - start)
        if colon and colon + 1 < end and not omit_namespace:  # a string value
            start = colon + 1
            while start < end and start[0] in b" \t\n\r\v\f":
                start += 1
            text.add_character(ord("^"))
            text.add(start, end - start)
        return 0
