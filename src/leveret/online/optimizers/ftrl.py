# cython: infer_types=True
"""FTRL-Proximal: each weight minimizes the linearized losses so far, plus l1·|w| + l2·w²/2 and a proximal term.

The state arrays are the paper's w, z and √n.

McMahan et al., "Ad Click Prediction: a View from the Trenches", 2013.
"""

import cython
from cython.cimports.leveret.online.losses import Loss
from cython.cimports.leveret.online.optimizers.optimizer import Optimizer
from cython.cimports.leveret.online.weights.scratch import Scratch, compute_weighted_gradients
from cython.cimports.leveret.online.weights.table import WeightTable
from cython.cimports.leveret.vector_math import soft_threshold
from cython.cimports.libc.math import sqrtf

from leveret.online.config import OptimizerConfig
from leveret.online.weights.shape import TableShape

FTRLParams = cython.struct(inverse_alpha=cython.float, beta=cython.float, l1=cython.float, l2=cython.float)
FloatPointer = cython.typedef(cython.restrict[cython.p_float])


@cython.final
@cython.cclass
class FTRLProximal(Optimizer):
    params: FTRLParams

    def __init__(self, shape: TableShape, config: OptimizerConfig) -> None:
        super().__init__(WeightTable(shape, 3, 3))
        self.params = FTRLParams(1 / config.ftrl_alpha, config.ftrl_beta, config.l1, config.l2)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def update(
        self, scratch: Scratch, loss: Loss, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        compute_weighted_gradients(scratch, first, end)
        state_stride = scratch.lane_count
        gradients = scratch.steps + first
        for feature in range(scratch.feature_count):
            params = self.params
            if feature == scratch.intercept_index:
                params.l1 = params.l2 = 0
            row = scratch.weights[feature] + first
            if end - first == 1:  # a constant count avoids the setup of a vector loop
                _update_feature(
                    params,
                    row,
                    row + state_stride,
                    row + 2 * state_stride,
                    gradients,
                    scratch.values[feature],
                    1,
                )
            else:
                _update_feature(
                    params,
                    row,
                    row + state_stride,
                    row + 2 * state_stride,
                    gradients,
                    scratch.values[feature],
                    state_stride & ~3,
                )
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _update_feature(
    params: FTRLParams,
    weights: FloatPointer,
    duals: FloatPointer,
    gradient_norms: FloatPointer,
    gradients: FloatPointer,
    value: cython.float,
    lane_count: cython.Py_ssize_t,
) -> cython.void:
    for lane in range(lane_count):
        gradient = gradients[lane] * value
        gradient_norm = sqrtf(gradient_norms[lane] * gradient_norms[lane] + gradient * gradient)
        duals[lane] += (
            gradient - (gradient_norm - gradient_norms[lane]) * params.inverse_alpha * weights[lane]
        )
        gradient_norms[lane] = gradient_norm
        weight = -soft_threshold(duals[lane], params.l1) / (
            params.l2 + (params.beta + gradient_norm) * params.inverse_alpha
        )
        weights[lane] = weight if gradient_norm > 0 else weights[lane]
