cimport cython
from libc.stdint cimport uint32_t

from leveret.data.batch cimport Batch
from leveret.data.buffer cimport Buffer
from leveret.data.records cimport Range, NamespaceSpan, Text
from leveret.reporting.text_buffer cimport TextBuffer

cdef enum NodeKind:
    FEATURE, UNNAMED, INTERCEPT, NGRAM, PRODUCT

# A node in the tree of a feature's name.
ctypedef struct NameNode:
    NodeKind kind
    uint32_t left  # the left child of an n-gram or product; the hash of an unnamed feature
    uint32_t right
    Text text
    Range namespace
    Range name

@cython.final
cdef class FeatureNameBuilder:
    cdef Buffer _nodes, _feature_nodes, _factors
    cdef NameNode* nodes
    cdef uint32_t* feature_nodes  # the root node of each feature
    cdef Py_ssize_t node_count, feature_count
    cdef uint32_t order
    cdef int clear(self) except -1 nogil
    cdef int add_span(self, Batch batch, NamespaceSpan* span) except -1 nogil
    cdef int add_ngrams(self, uint32_t start, uint32_t count, uint32_t* pattern) except -1 nogil
    cdef int copy_feature(self, uint32_t feature) except -1 nogil
    cdef int remove_features(self, uint32_t start, uint32_t end) except -1 nogil
    cdef int add_intercept(self) except -1 nogil
    cdef int start_cross(self, uint32_t order) except -1 nogil
    cdef int set_factor(self, uint32_t remaining, uint32_t feature) except -1 nogil
    cdef int add_products(self, uint32_t start, uint32_t end) except -1 nogil
    cdef int format_name(self, Py_ssize_t from_end, TextBuffer text) except -1
    cdef Py_ssize_t _add_node(self, NodeKind kind, uint32_t left, uint32_t right) except -1 nogil
    cdef int _add_feature(self, uint32_t node) except -1 nogil
    cdef int _format_node(self, NameNode* node, TextBuffer text, bint omit_namespace) except -1
