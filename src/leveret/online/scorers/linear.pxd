from leveret.online.optimizers.optimizer cimport Optimizer
from leveret.online.scorers.scorer cimport Scorer
from leveret.online.weights.scratch cimport Scratch

cdef class LinearScorer(Scorer):
    cdef readonly Optimizer optimizer
    cdef void _score_lane(self, Scratch scratch, Py_ssize_t lane) noexcept nogil
    cdef bint compute_gradients(self, Scratch scratch, Py_ssize_t first, Py_ssize_t end) noexcept nogil

cdef void compute_dot_products(Scratch scratch, float* thresholds, Py_ssize_t first, Py_ssize_t end) noexcept nogil
