cimport cython
from libc.stdint cimport uint32_t

from leveret.data.batch cimport Batch
from leveret.data.records cimport Range
from leveret.online.features.expander cimport Expander
from leveret.online.features.row cimport MAX_LOOKAHEAD_ROWS, ExpandedRow, Row
from leveret.online.scorers.scorer cimport Scorer
from leveret.online.tasks.task cimport TaskWorkspace

@cython.final
cdef class Lookahead:
    cdef TaskWorkspace _workspace
    cdef Scorer _scorer
    cdef Expander _even_expander, _odd_expander
    cdef ExpandedRow[MAX_LOOKAHEAD_ROWS] _expanded
    cdef Row[MAX_LOOKAHEAD_ROWS] _rows
    cdef bint has_failed, _has_next
    cdef int prefetch_next_example(self, Batch batch, uint32_t current) except -1 nogil
    cdef int prefetch_candidates(self, Batch batch, Range lines) except -1 nogil
    cdef int _prefetch_row(self, Py_ssize_t index) except -1 nogil
    cdef void reset(self) noexcept nogil
