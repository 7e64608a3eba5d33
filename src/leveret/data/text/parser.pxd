cimport cython
from libc.stdint cimport uint32_t

from leveret.data.batch cimport Batch
from leveret.data.buffer cimport Buffer
from leveret.data.hashing cimport Hasher
from leveret.data.records cimport ScanContext, Text
from leveret.data.text.labels cimport LabelParser
from leveret.data.text.word_shapes cimport WordShapes

@cython.final
cdef class TextParser:
    cdef Hasher hasher
    cdef LabelParser label_parser
    cdef WordShapes shapes
    cdef Buffer _padded_text, _delimiter_bits
    cdef ScanContext context
    cdef bint is_svmlight, multiline
    cdef readonly bint needs_names
    cdef Text cursor, end
    cdef uint32_t line_number
    cdef int parse_example(self, Batch batch, object text) except -1
    cdef int _start_chunk(self, Batch batch, Text text, Py_ssize_t size) except -1
    cdef int _mark_delimiters(self) except -1 nogil
    cdef int _read_lines(self, Batch batch) except -1 nogil
    cdef Text _read_line(self, Batch batch, Text start) except NULL nogil
    cdef Text _read_svmlight_line(self, Batch batch, Text start, Text label) except NULL nogil
    cdef Text _read_namespace(self, Batch batch, Text name) except NULL nogil
    cdef Text _read_features(self, Batch batch, Text text, uint32_t seed, float scale) except NULL nogil
    cdef Text _read_value(self, Text name, Text text, float scale, uint32_t* hash, float* value) except NULL nogil
    cdef int _raise_missing_pipe(self, Text start) except -1 with gil
