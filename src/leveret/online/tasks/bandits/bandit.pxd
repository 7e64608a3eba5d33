from leveret.data.batch cimport Batch
from leveret.data.records cimport Line, Range
from leveret.online.tasks.bandits.workspace cimport BanditWorkspace
from leveret.online.tasks.bandits.estimator cimport CostEstimator
from leveret.online.tasks.bandits.heads cimport MultiHeadTask
from leveret.online.tasks.results cimport ClassScore, ExampleResult

cdef void sort_by_probability(ClassScore* class_scores, Py_ssize_t count) noexcept nogil

cdef class BanditTask(MultiHeadTask):
    cdef CostEstimator estimator
    cdef bint reports_doubly_robust_loss, reports_loss_after_update, outputs_ranking, outputs_scores, breaks_ties_by_score
    cdef int validate_cost(self, Batch batch, Py_ssize_t line, float cost) except -1
    cdef int read_decision(self, BanditWorkspace workspace, Batch batch, Range lines, ExampleResult* result, bint update_weights) except -1 nogil
    cdef int compute_probabilities(self, BanditWorkspace workspace, Batch batch) except -1 nogil
    cdef int _write_prediction(self, BanditWorkspace workspace, ExampleResult* result) except -1 nogil
    cdef float _estimate_doubly_robust(self, BanditWorkspace workspace, ExampleResult* result) noexcept nogil
