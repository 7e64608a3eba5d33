from leveret.data.records cimport Text

cdef Text scan_number(Text text, double* number) noexcept nogil
cdef bint is_non_finite_literal(Text text, Py_ssize_t length) noexcept nogil
