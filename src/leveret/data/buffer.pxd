cimport cython

@cython.final
cdef class Buffer:
    cdef readonly object array
    cdef char* data
    cdef Py_ssize_t capacity
    cdef int _grow(self, Py_ssize_t size) except -1 with gil

    cdef inline void* reserve(self, Py_ssize_t size) except NULL nogil:
        """Return the memory, grown to at least `size` bytes. It may move; its content is preserved."""
        if size > self.capacity:
            self._grow(size)
        return self.data
