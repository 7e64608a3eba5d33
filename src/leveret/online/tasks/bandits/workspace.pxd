cimport cython
from libc.stdint cimport int32_t

from leveret.data.buffer cimport Buffer
from leveret.data.records cimport Line
from leveret.online.features.row cimport Row
from leveret.online.tasks.task cimport TaskWorkspace

@cython.final
cdef class BanditWorkspace(TaskWorkspace):
    cdef Line* line  # the labeled line, if any
    cdef Line* shared
    cdef Py_ssize_t action_count, head_count
    cdef Py_ssize_t logged_index  # the index of the logged action, or -1
    # One number for each action.
    cdef int32_t* actions  # its class index or line index
    cdef float* probabilities  # the probability of choosing it
    cdef float* estimates  # its cost as predicted by the model
    cdef float* costs  # its cost as estimated from the logged cost
    # One number per action and head, indexed by action_index * head_count + head.
    cdef float* scores
    cdef float* bonuses
    cdef float* targets
    cdef float* importances
    cdef int32_t* update_counts  # for each head
    cdef Row row  # a modified copy of the expander's row
    cdef Buffer _tables, _hashes, _values
    cdef int start_decision(self, Py_ssize_t count) except -1 nogil
    cdef void clear_targets(self) noexcept nogil
    cdef Row* copy_row(self, Row* row, Py_ssize_t extra_count) except NULL nogil
