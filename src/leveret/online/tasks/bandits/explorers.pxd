from leveret.online.tasks.bandits.workspace cimport BanditWorkspace

cdef class Explorer:
    cdef Py_ssize_t policy_count
    cdef float epsilon
    cdef bint split_ties, has_bonuses, uses_inverse_propensity
    cdef int compute_probabilities(self, BanditWorkspace workspace, double decision_count) noexcept nogil
    cdef int draw_update_counts(self, BanditWorkspace workspace) noexcept nogil
