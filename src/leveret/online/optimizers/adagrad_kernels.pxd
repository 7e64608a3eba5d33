from leveret.online.optimizers.adagrad_params cimport AdaGradParams
from leveret.online.weights.scratch cimport Scratch

cdef void accumulate_lane(AdaGradParams params, Scratch scratch, Py_ssize_t lane) noexcept nogil
cdef void step_lane(Scratch scratch, Py_ssize_t lane) noexcept nogil
cdef void accumulate_all_lanes(AdaGradParams params, Scratch scratch) noexcept nogil
cdef void step_all_lanes(Scratch scratch) noexcept nogil
cdef float* get_rate_address(Scratch scratch, Py_ssize_t feature, Py_ssize_t lane, bint is_single_lane) noexcept nogil
