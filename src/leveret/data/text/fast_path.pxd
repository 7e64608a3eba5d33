from leveret.data.batch cimport Batch
from leveret.data.records cimport ScanContext, Text

cdef void mark_delimiters(Text text, Py_ssize_t size, unsigned char* delimiter_bits) noexcept nogil
cdef Text read_simple_features(Batch batch, Text text, ScanContext* context) except NULL nogil
