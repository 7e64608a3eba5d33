from libc.stdint cimport int64_t, uint32_t

ctypedef fused Real:
    float
    double


cdef class ColumnMatrix:
    cdef readonly Py_ssize_t row_count, column_count
    cdef readonly object lengths, norms, shifts, starts
    cdef object arrays
    # `values32` is NULL unless the values are float32.
    cdef const float* values32
    cdef const double* values64
    cdef const uint32_t* rows
    cdef const int64_t* start_ptr
    cdef double* shift_ptr

    cdef double dot_column(self, Py_ssize_t column, const double* vector) noexcept nogil
    # The stored values of a column minus its shift: in place if possible, otherwise in `scratch`.
    cdef const double* get_values(self, Py_ssize_t column, double* scratch) noexcept nogil
    cdef bint has_valid_rows(self, Py_ssize_t column) noexcept nogil
