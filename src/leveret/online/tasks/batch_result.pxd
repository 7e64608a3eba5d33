cimport cython
from libc.stdint cimport int32_t, uint32_t

from leveret.data.buffer cimport Buffer
from leveret.online.tasks.results cimport ClassScore, ExampleResult

@cython.final
cdef class BatchResult:
    cdef ExampleResult* results
    cdef ClassScore* class_scores
    cdef readonly uint32_t example_count, class_score_count
    cdef readonly bint has_class_scores
    cdef Buffer _results, _class_scores
    cdef int clear(self, uint32_t count, bint has_class_scores) except -1
    cdef int add_class_score(self, ExampleResult* result, int32_t index, float score, float value) except -1 nogil
