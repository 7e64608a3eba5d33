from leveret.data.batch cimport Batch
from leveret.online.tasks.bandits.workspace cimport BanditWorkspace
from leveret.online.tasks.results cimport ExampleResult
from leveret.online.tasks.task cimport Task

cdef class MultiHeadTask(Task):
    cdef Py_ssize_t head_count, policy_count
    cdef bint range_follows_targets
    cdef int load_action(self, BanditWorkspace workspace, Batch batch, Py_ssize_t action_index, ExampleResult* result, bint update_weights) except -1 nogil
    cdef int score_actions(self, BanditWorkspace workspace, Batch batch, Py_ssize_t first, ExampleResult* result) except -1 nogil
    cdef void copy_scores(self, BanditWorkspace workspace, Py_ssize_t action_index, Py_ssize_t output) noexcept nogil
    cdef int apply_updates(self, BanditWorkspace workspace, Batch batch) except -1 nogil
    cdef int update_lanes(self, BanditWorkspace workspace, Py_ssize_t update_count) except -1 nogil
