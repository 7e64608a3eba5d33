from leveret.data.batch cimport Batch
from leveret.data.records cimport Line, Range
from leveret.online.tasks.results cimport ClassScore
from leveret.online.tasks.task cimport TaskWorkspace, Task

cdef class CandidatesTask(Task):
    cdef bint outputs_ranking, has_probabilities
    cdef void _finalize_class_scores(self, ClassScore* class_scores, Py_ssize_t count) noexcept nogil
    cdef int learn(self, TaskWorkspace workspace, Batch batch, Range lines, Line* shared) except -1 nogil
    cdef int update_candidate(self, TaskWorkspace workspace, Batch batch, Line* line, Line* shared, float target, float importance) except -1 nogil
