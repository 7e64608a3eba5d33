cimport cython
from libc.stdint cimport int32_t, uint32_t

from leveret.data.batch cimport Batch
from leveret.data.buffer cimport Buffer
from leveret.online.features.row cimport MAX_GROUPS

@cython.final
cdef class NamespaceGroups:
    cdef object plan
    cdef list keys, crosses
    cdef set matched
    cdef uint32_t[2 * MAX_GROUPS] _bucket_keys
    cdef int32_t[2 * MAX_GROUPS] _bucket_indices  # group index plus one; 0 is an empty bucket
    cdef bint[MAX_GROUPS] is_ignored, is_linear
    cdef int32_t[MAX_GROUPS] merge_targets
    cdef uint32_t[MAX_GROUPS] feature_limits
    cdef uint32_t* patterns[MAX_GROUPS]
    cdef uint32_t* cross_list
    cdef unsigned char* cross_has_matched
    cdef bint crosses_are_stale
    cdef dict _pattern_lists
    cdef Buffer _cross_list, _cross_has_matched
    cdef int32_t get_index(self, uint32_t key) except -1 nogil
    cdef int32_t _add_group(self, uint32_t key, uint32_t bucket) except -1 with gil
    cdef int register_batch_groups(self, Batch batch) except -1 with gil
    cdef int rebuild_crosses(self) except -1 with gil
