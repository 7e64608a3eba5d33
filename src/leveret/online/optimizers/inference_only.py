# cython: infer_types=True
"""Replaces the optimizer of a model that only predicts, so that its table holds no optimizer state."""

import cython
from cython.cimports.leveret.online.optimizers.optimizer import Optimizer
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.leveret.online.weights.table import WeightTable

from leveret.errors import SettingsError
from leveret.online.config import OptimizerConfig
from leveret.online.weights.shape import TableShape


@cython.final
@cython.cclass
class InferenceOnly(Optimizer):
    def __init__(self, shape: TableShape, config: OptimizerConfig) -> None:
        super().__init__(WeightTable(shape, 1, 1))
        self.is_penalized = config.name == "gradient" and bool(config.l1 or config.l2)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def prepare_update(
        self, scratch: Scratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        with cython.gil:
            raise SettingsError(
                "the model was loaded only to predict; load it with its optimizer state to train it"
            )
