# cython: infer_types=True
"""The loss and the gradient of a linear model with one output, on rows that are a sparse matrix already."""

from typing import NamedTuple

import cython
import numpy as np
from cython.cimports.leveret.online.losses import Loss
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.leveret.vector_math import clip32
from cython.cimports.libc.stdint import uint32_t

Indices = cython.typedef(cython.const[uint32_t][::1])
Floats = cython.typedef(cython.const[cython.float][::1])
_ROWS_PER_BLOCK = cython.declare(
    cython.int, 16
)  # their losses are lanes, and their entries stay in the cache


class LabeledRows(NamedTuple):
    ends: np.ndarray  # of each row's entries
    columns: np.ndarray
    values: np.ndarray
    initial_scores: np.ndarray
    targets: np.ndarray
    importances: np.ndarray  # 0 for a row that is held out


def renumber_columns(columns: uint32_t[::1], new_columns: Indices) -> None:
    """Afterwards every column is in range, so `accumulate_gradient` needs no bounds check."""
    last: uint32_t = len(new_columns) - 1
    with cython.nogil:
        for entry in range(columns.shape[0]):
            columns[entry] = new_columns[min(columns[entry], last)]


def accumulate_gradient(
    rows: LabeledRows, table: cython.float[:, ::1], loss: Loss, lower: cython.float, upper: cython.float
) -> tuple[float, float, np.ndarray, np.ndarray]:
    """The table has a weight and its gradient for each column. Returns the sum of the losses, that of their
    linear extrapolations beyond the prediction range, and each row's prediction and loss.
    """
    ends: Indices = rows.ends
    all_columns: Indices = rows.columns
    all_values: Floats = rows.values
    initial_scores: Floats = rows.initial_scores
    targets: Floats = rows.targets
    importances: Floats = rows.importances
    count: cython.Py_ssize_t = len(ends)
    predictions: cython.float[::1] = np.empty(count, np.float32)
    losses: cython.float[::1] = np.empty(count, np.float32)
    scratch: Scratch = Scratch(_ROWS_PER_BLOCK)
    columns = cython.address(all_columns[0])
    values = cython.address(all_values[0])
    pairs: cython.p_float = cython.address(table[0, 0])
    total: cython.double = 0
    extrapolated_loss: cython.double = 0
    first: cython.Py_ssize_t = 0
    with cython.nogil:
        while first < count:
            lane_count: cython.Py_ssize_t = min(_ROWS_PER_BLOCK, count - first)
            for lane in range(lane_count):
                row = first + lane
                start: cython.Py_ssize_t = ends[row - 1] if row else 0
                scratch.scores[lane] = initial_scores[row] + _compute_score(
                    pairs, columns + start, values + start, ends[row] - start
                )
                scratch.predictions[lane] = clip32(scratch.scores[lane], lower, upper)
                scratch.targets[lane] = targets[row]
            loss.compute_gradients(scratch, 0, lane_count)
            for lane in range(lane_count):
                row = first + lane
                predictions[row] = scratch.predictions[lane]
                losses[row] = loss.compute_loss(scratch.predictions[lane], targets[row])
                step: cython.float = importances[row] * scratch.gradients[lane]
                total += importances[row] * losses[row]
                extrapolated_loss += step * (scratch.scores[lane] - scratch.predictions[lane])
                for entry in range(ends[row - 1] if row else 0, ends[row] if step else 0):
                    pairs[2 * cython.cast(cython.size_t, columns[entry]) + 1] += step * values[entry]
            first += lane_count
    return total, extrapolated_loss, np.asarray(predictions), np.asarray(losses)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_score(
    pairs: cython.p_float,
    columns: cython.pointer[cython.const[uint32_t]],
    values: cython.p_const_float,
    count: cython.Py_ssize_t,
) -> cython.float:
    total: cython.float = 0
    for entry in range(count):
        total += pairs[2 * cython.cast(cython.size_t, columns[entry])] * values[entry]
    return total
