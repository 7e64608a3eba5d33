from libc.stdint cimport int32_t

from leveret.data.batch cimport Batch
from leveret.data.records cimport Line, Range
from leveret.online.features.expander cimport Expander
from leveret.online.features.row cimport Row
from leveret.online.scorers.scorer cimport Scorer
from leveret.online.weights.scratch cimport Scratch
from leveret.online.tasks.class_names cimport ClassNames
from leveret.online.tasks.batch_result cimport BatchResult
from leveret.online.tasks.results cimport ExampleResult

cdef class Observer:
    cdef int observe_row(self, TaskWorkspace workspace, Batch batch, Line* line, Py_ssize_t output) except -1 with gil

cdef class TaskWorkspace:
    cdef readonly Expander expander
    cdef readonly Scratch scratch
    cdef public BatchResult batch_result
    cdef readonly Observer observer

cdef class Task:
    cdef readonly Scorer scorer
    cdef readonly ClassNames classes
    cdef readonly str prediction_type
    cdef bint needs_class_scores, has_candidates
    cdef float[:, ::1] _class_weights
    cdef int encode_labels(self, Batch batch, bint update_weights) except -1
    cdef int process_example(self, TaskWorkspace workspace, Batch batch, Range lines, ExampleResult* result, bint update_weights) except -1 nogil
    cdef object get_prediction(self, BatchResult batch_result, Batch batch, ExampleResult* result)
    cdef bytes get_class_name(self, Batch batch, int32_t index)
    cdef object get_class_value(self, Batch batch, int32_t index)
    cdef int load_line(self, TaskWorkspace workspace, Batch batch, Line* line, Line* shared, ExampleResult* result, bint update_weights) except -1 nogil
    cdef int score_line(self, TaskWorkspace workspace, Batch batch, Line* line, Py_ssize_t output) except -1 nogil
    cdef int read_class_label(self, Batch batch, Line* line, ExampleResult* result) noexcept nogil
    cdef float get_class_weight(self, float label) noexcept nogil
    cdef void include_binary_targets(self) noexcept nogil
