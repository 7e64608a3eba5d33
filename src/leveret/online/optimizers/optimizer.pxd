from leveret.online.losses cimport Loss
from leveret.online.weights.scratch cimport Scratch
from leveret.online.weights.table cimport WeightTable

cdef class Optimizer:
    cdef readonly WeightTable weights
    cdef readonly dict arrays
    cdef readonly tuple inference_array_names
    cdef readonly bint is_penalized
    cdef float* thresholds
    cdef float* scales
    cdef double* weighted_example_count
    cdef double* rate_factor
    cdef float* allocate_lane_state(self, str name, float value) except NULL
    cdef double* allocate_double_state(self, str name, double value, Py_ssize_t count) except NULL
    cdef int prepare_update(self, Scratch scratch, Py_ssize_t first, Py_ssize_t end) except -1 nogil
    cdef int update(self, Scratch scratch, Loss loss, Py_ssize_t first, Py_ssize_t end) except -1 nogil
