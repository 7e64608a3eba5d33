# The result of one example. `RESULT_DTYPE` and `CLASS_SCORE_DTYPE` in batch_result.py mirror these structs.

from libc.stdint cimport int32_t, uint32_t

from leveret.data.records cimport Range

cdef enum Status:
    STATUS_UNLABELED = 0
    STATUS_LABELED = 1
    STATUS_HOLDOUT = 2
    STATUS_SKIPPED = 3  # a bad row

cdef enum:
    UNKNOWN_CLASS = -2  # the output index of a label whose class the model has not learned

ctypedef struct ExampleResult:
    double prediction  # a number, or the index of a class
    float score  # before clipping and link
    float label  # a number, or the index of a class
    float loss  # unweighted
    float log_loss  # the negative log probability of the label, or NaN
    float importance
    float importance_ratio  # the policy's probability of the logged action over the logged probability
    uint32_t feature_count
    uint32_t status
    Range class_scores

# The prediction for one class.
ctypedef struct ClassScore:
    int32_t index
    float score
    float value  # its probability, or its clipped score
