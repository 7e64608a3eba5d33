cimport cython

from leveret.data.batch cimport Batch
from leveret.data.records cimport LabelEntry

@cython.final
cdef class ClassNames:
    cdef readonly list names, encoded, values
    cdef readonly bint is_open
    cdef readonly Py_ssize_t active_count
    cdef dict _outputs
    cdef int[1024] _by_integer
    cdef int encode_labels(self, Batch batch, bint update_weights) except -1
    cdef int _encode_entry(self, Batch batch, LabelEntry* entry, bint update_weights) except? -1
