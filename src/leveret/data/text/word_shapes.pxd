from libc.stdint cimport uint32_t

from leveret.data.batch cimport Batch
from leveret.data.buffer cimport Buffer
from leveret.data.hashing cimport Hasher
from leveret.data.records cimport ShapeSpec, NamespaceSpan

cdef class WordShapes:
    cdef Hasher hasher
    cdef Buffer _shapes, _name
    cdef ShapeSpec* shapes
    cdef readonly int count
    cdef int add_to_last_line(self, Batch batch) except -1 nogil
    cdef int _add_shapes(self, Batch batch, NamespaceSpan span, uint32_t target_group) except -1 nogil
    cdef int _add_shape(self, Batch batch, NamespaceSpan* span, uint32_t feature, ShapeSpec* shape) except -1 nogil
