cimport cython

from leveret.online.scorers.scorer cimport Scorer

ctypedef struct CostStats:
    double weight, mean, variance, min_cost, max_cost
    double origin, unit

@cython.final
cdef class CostScaler:
    cdef CostStats* stats
    cdef bint is_standardized, is_logistic
    cdef float min_cost, max_cost
    cdef void observe_cost(self, double cost, double weight, Scorer scorer) noexcept nogil
    cdef float to_target(self, float cost) noexcept nogil
    cdef float to_cost(self, float prediction) noexcept nogil
