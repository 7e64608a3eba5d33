cimport cython

from leveret.data.buffer cimport Buffer
from leveret.online.features.row cimport Row
from leveret.online.optimizers.optimizer cimport Optimizer
from leveret.online.weights.scratch cimport Scratch

# Sums over the rows for one feature and output, where x is the feature's value and g its path-averaged gradient.
ctypedef struct GradientSums:
    double contributions  # g·x
    double squared_contributions  # (g·x)²
    double value_products  # g·x²

@cython.final
cdef class IntegratedGradients:
    cdef object _add_nonlinear_gradients
    cdef Optimizer _linear_optimizer  # None if the scorer has no linear part
    cdef Scratch _scratch
    cdef Py_ssize_t _output_count, _feature_count
    cdef bint _uses_hidden_features
    cdef readonly bint is_centered
    cdef float* _row_gradients
    cdef Buffer _gradients, _sums
    cdef Py_ssize_t compute_row_gradients(self, Scratch scratch, Row* row) except 1
    cdef int _subtract_mean(self, float* gradients) except -1
    cdef int add_feature(
        self, Py_ssize_t index, Py_ssize_t feature_id, double value, double square_increase
    ) except -1
