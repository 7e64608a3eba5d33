from leveret.data.batch cimport Batch
from leveret.data.records cimport Line
from leveret.online.tasks.results cimport ExampleResult
from leveret.online.tasks.task cimport TaskWorkspace, Task

cdef class CostSensitiveTask(Task):
    cdef int _predict_class(self, TaskWorkspace workspace, Batch batch, Line* line, ExampleResult* result) except -1 nogil
    cdef void update_prediction_range(self, float min_cost, float max_cost) noexcept nogil
    cdef int learn(self, TaskWorkspace workspace, Batch batch, Line* line) except -1 nogil
