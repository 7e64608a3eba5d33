cimport cython
from libc.string cimport memcmp, strlen

from leveret.data.buffer cimport Buffer
from leveret.data.records cimport Text, StringView

cdef inline bint equals_literal(StringView word, const char* text) noexcept nogil:
    return word.length == strlen(text) and memcmp(word.text, text, strlen(text)) == 0

@cython.final
cdef class JsonScanner:
    cdef Text position, line_start, line_end
    cdef int depth
    cdef unsigned char* unescaped  # write position for the next string that has escapes
    cdef Buffer _unescape_buffer, _join_buffer
    cdef int start_line(self, Text end) except -1 nogil
    cdef int end_line(self) except -1 nogil
    cdef unsigned char peek_byte(self) noexcept nogil
    cdef int enter_container(self, unsigned char bracket) except -1 nogil
    cdef int next_item(self, unsigned char bracket) except -1 nogil
    cdef int read_key(self, StringView* word) except -1 nogil
    cdef int read_string(self, StringView* word) except -1 nogil
    cdef int _read_escaped_string(self, StringView* word) except -1 nogil
    cdef int _read_code_unit(self) except -1 nogil
    cdef double read_number(self) except? -1 nogil
    cdef int skip_value(self) except -1 nogil
    cdef StringView join_strings(self, StringView first, StringView second) noexcept nogil
    cdef int raise_error(self, const char* message) except -1 with gil
