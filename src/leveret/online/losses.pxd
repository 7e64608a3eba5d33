from leveret.online.weights.scratch cimport Scratch

cdef class Loss:
    cdef float compute_loss(self, float prediction, float target) noexcept nogil
    cdef void compute_gradients(self, Scratch scratch, Py_ssize_t first, Py_ssize_t end) noexcept nogil
    cdef void compute_invariant_step(self, Scratch scratch, Py_ssize_t first, Py_ssize_t end) noexcept nogil

cdef class BackpropagatedLoss(Loss):
    pass
