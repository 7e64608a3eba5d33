cimport cython
from libc.stdint cimport int32_t, uint32_t

from leveret.data.batch cimport Batch
from leveret.data.records cimport Line, Range, NamespaceSpan

@cython.final
cdef class StateFeatureBuilder:
    cdef readonly Batch batch
    cdef readonly int history_length
    cdef int linear_length, ngram, cross_length, cross_ngram
    cdef float history_value
    cdef bint has_intercept, keep_names
    cdef uint32_t history_group, neighbor_group
    cdef long long[:, ::1] neighbors
    cdef list tag_names
    cdef Line* build_state(self, Batch source, Range lines, Py_ssize_t position, int32_t* tags) except NULL nogil
    cdef int _add_neighbors(self, Batch source, Range lines, Py_ssize_t position) except -1 nogil
    cdef int _add_history(self, Py_ssize_t position, int32_t* tags) except -1 nogil
    cdef int _open_span(self, uint32_t group, const char* namespace) except -1 nogil
    cdef int _copy_features(self, Batch source, Range features, uint32_t salt, float factor) except -1 nogil
    cdef int _add_feature(self, uint32_t hash, float value) except -1 nogil
    cdef int _name_features(self, uint32_t first, bytes prefix, Batch source, uint32_t source_first) except -1
    cdef int _name_ngram(self, uint32_t first, int32_t* tags, Py_ssize_t position, int distance, int length, bint is_crossed) except -1 with gil
