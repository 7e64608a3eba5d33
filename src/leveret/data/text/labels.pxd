from leveret.data.batch cimport Batch
from leveret.data.records cimport LabelEntry, Line, Text

cdef class LabelParser:
    cdef int kind
    cdef Text line_start
    cdef int read_label(self, Batch batch, Line* line, Text start, Text end, bint allow_tag) except -1 nogil
    cdef int read_value(self, Batch batch, Line* line, Text start, Text end) except -1 nogil
    cdef int _read_single(self, Batch batch, Line* line, Text start, Text end) except -1 nogil
    cdef int _read_classes(self, Batch batch, Text start, Text end) except -1 nogil
    cdef int _read_costs(self, Batch batch, Line* line, Text start, Text end) except -1 nogil
    cdef int _read_actions(self, Batch batch, Line* line, Text start, Text end) except -1 nogil
    cdef LabelEntry* _add_class(self, Batch batch, Text start, Text end) except NULL nogil
    cdef int _read_number(self, Text start, Text end, float* number, const char* subject) except -1 nogil
    cdef int raise_error(self, Text start, Text end, const char* subject, const char* message) except -1 with gil
