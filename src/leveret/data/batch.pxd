cimport cython
from libc.stdint cimport uint32_t

from leveret.data.buffer cimport Buffer
from leveret.data.records cimport LabelEntry, Line, Range, NamespaceSpan, Text

@cython.final
cdef class Batch:
    cdef Range* examples  # ranges of `lines`
    cdef Line* lines
    cdef NamespaceSpan* spans
    cdef LabelEntry* entries
    cdef uint32_t* hashes
    cdef float* values
    cdef Range* names  # ranges of `text`, one per feature, if `has_names`
    cdef unsigned char* text
    cdef readonly uint32_t example_count, line_count, span_count, entry_count, feature_count, text_size
    cdef readonly bint has_names
    cdef Buffer _examples, _lines, _spans, _entries, _hashes, _values, _names, _text

    cdef public str source
    cdef public long long first_line, lines_read, bytes_read, byte_offset
    cdef public bint skip_bad_rows
    cdef public list bad_rows

    cdef int clear(self, bint has_names) except -1
    cdef int reserve_features(self, Py_ssize_t count) except -1 nogil
    cdef int reserve_lines(self, double factor) except -1 nogil
    cdef Line* open_line(self, uint32_t number) except NULL nogil
    cdef int open_span(self, uint32_t group, uint32_t seed, Range name) except -1 nogil
    cdef void close_span(self) noexcept nogil
    cdef int add_feature(self, uint32_t hash, float value, Range name) except -1 nogil
    cdef LabelEntry* add_entry(self, float number, Range name) except NULL nogil
    cdef int add_text(self, Text text, Py_ssize_t length, Range* text_range) except -1 nogil
    cdef int close_example(self) except -1 nogil
    cdef bytes get_text(self, Range text_range)
    cpdef reject_line(self, uint32_t line, str message, int column=*)
