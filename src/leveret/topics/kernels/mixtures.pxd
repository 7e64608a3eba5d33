from leveret.topics.kernels.documents cimport Documents
from leveret.topics.kernels.topic_word cimport TopicWordMatrix

cdef void fit_mixture(
    Documents documents, Py_ssize_t document, TopicWordMatrix matrix, float* gamma, float* scratch,
    int update_rule, int max_steps, float tolerance,
) noexcept nogil
cdef double compute_variational_loss(
    Documents documents, Py_ssize_t document, TopicWordMatrix matrix, float* gamma, float* theta
) noexcept nogil
