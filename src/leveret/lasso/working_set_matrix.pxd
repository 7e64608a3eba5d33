from libc.stdint cimport int32_t, uint32_t

from leveret.lasso.column_matrix cimport ColumnMatrix


cdef struct StoredColumn:
    float* values  # for a dense column, the words of packed_column.pxd
    uint32_t* rows  # NULL for a dense column
    int length
    float mean  # the component along the intercept's direction, if it is subtracted lazily


cdef class WorkingSetMatrix:
    cdef readonly Py_ssize_t row_count, column_count, read_cost, sparse_entry_count, dense_count
    cdef Py_ssize_t word_count  # per dense column
    cdef readonly object diagonal, scales, is_dense, features
    cdef object packed_words, sparse_values, sparse_rows
    cdef StoredColumn* columns
    cdef ColumnMatrix source
    cdef const Py_ssize_t[::1] feature_indices
    cdef const double[::1] sqrt_curvature, norms
    cdef float[::1] quantization_scales
    cdef double intercept_norm

    # `vector` is a linear combination of columns. Its entry `row_count` is the component along the intercept's
    # direction, and the next entry stays zero.
    cdef double dot_column(self, Py_ssize_t index, const float* vector) noexcept nogil
    cdef void add_column(self, Py_ssize_t index, float coefficient, float* vector) noexcept nogil
    cdef double add_then_dot(self, Py_ssize_t added, float coefficient, Py_ssize_t index, float* vector) noexcept nogil

    cdef int32_t* _get_words(self, Py_ssize_t index) noexcept nogil
    cdef double _expand_dense(self, Py_ssize_t index, float* target, double* scratch) noexcept nogil
    cdef double _fill_sparse(self, Py_ssize_t index, double* scratch) noexcept nogil
