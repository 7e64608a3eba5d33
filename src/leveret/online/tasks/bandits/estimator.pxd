cimport cython

from leveret.data.batch cimport Batch
from leveret.online.tasks.bandits.cost_scaler cimport CostScaler
from leveret.online.tasks.bandits.workspace cimport BanditWorkspace
from leveret.online.tasks.bandits.explorers cimport Explorer
from leveret.online.tasks.bandits.heads cimport MultiHeadTask

@cython.final
cdef class CostEstimator:
    cdef Explorer explorer
    cdef CostScaler scaler
    cdef double* counts  # decisions learned; then, per policy, its decisions and their total action count
    cdef float min_probability, typical_weight
    cdef bint is_mtr, is_dm, updates_all_actions, is_vw_legacy, evaluates_only
    cdef int learn(self, MultiHeadTask task, BanditWorkspace workspace, Batch batch, float cost) except -1 nogil
    cdef int _update_regressor(self, MultiHeadTask task, BanditWorkspace workspace, Batch batch, float target) except -1 nogil
    cdef void _estimate_costs(self, MultiHeadTask task, BanditWorkspace workspace, float target) noexcept nogil
    cdef int _update_policies(self, MultiHeadTask task, BanditWorkspace workspace, Batch batch, float target) except -1 nogil
    cdef float _compute_importance(self, BanditWorkspace workspace, Py_ssize_t policy) noexcept nogil
    cdef int _update_cover_policies(self, MultiHeadTask task, BanditWorkspace workspace, Batch batch, float target) except -1 nogil
