cimport cython
from libc.stdint cimport int32_t, uint32_t

from leveret.data.batch cimport Batch
from leveret.data.buffer cimport Buffer
from leveret.data.records cimport Line, Range, NamespaceSpan
from leveret.online.features.groups cimport NamespaceGroups
from leveret.online.features.names cimport FeatureNameBuilder
from leveret.online.features.row cimport MAX_GROUPS, ExpandedRow, Row

@cython.final
cdef class Expander:
    cdef Row row
    cdef ExpandedRow* expanded
    cdef size_t expanded_count
    cdef Line* expanded_first_line
    cdef Line* expanded_shared_line
    cdef readonly NamespaceGroups groups
    cdef readonly FeatureNameBuilder names
    cdef bint is_identity, has_hidden_groups, has_intercept, permutations
    cdef uint32_t* hashes
    cdef float* values
    cdef uint32_t retained_count  # features of earlier rows that stay in the buffers; the next row starts after them
    cdef uint32_t size, capacity, slot_mask
    cdef Range[MAX_GROUPS] ranges
    cdef int32_t[MAX_GROUPS] present_groups, first_node, last_node
    cdef uint32_t present_count, node_count
    cdef Buffer _hashes, _values, _span_nodes, _pairs, _sort_entries

    cdef void set_expanded_rows(self, ExpandedRow* rows, size_t count, Line* first, Line* shared) noexcept nogil
    cdef Row* expand_line(self, Batch batch, Line* line, Line* shared) except NULL nogil
    cdef int _group_spans(self, Batch batch, Line* line) except -1 nogil
    cdef int _add_groups(self, Batch batch, bint linear) except -1 nogil
    cdef int _add_span(self, Batch batch, NamespaceSpan* span) except -1 nogil
    cdef int _add_ngrams(self, uint32_t start, uint32_t* patterns) except -1 nogil
    cdef int _apply_feature_limit(self, uint32_t start, uint32_t limit) except -1 nogil
    cdef int _add_crosses(self) except -1 nogil
    cdef double _count_cross_features(self, uint32_t* cross, uint32_t order) noexcept nogil
    cdef int _add_cross(self, uint32_t* cross, uint32_t order, uint32_t start, uint32_t hash, float value) except -1 nogil
    cdef int _grow_buffers(self, double size) except -1 with gil
