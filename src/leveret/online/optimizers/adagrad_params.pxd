# The hyperparameters of the AdaGrad kernels.

ctypedef struct AdaGradParams:
    float power  # 0 unless steps are adaptive
    float initial_accumulator  # added to every G
    bint normalized
    bint masked
