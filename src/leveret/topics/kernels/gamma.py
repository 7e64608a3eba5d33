# cython: infer_types=True
# distutils: extra_compile_args = -fsingle-precision-constant
"""Vectorized sampling of gamma variates.

Most shapes are far below 1, where Ahrens and Dieter's method GS (1974) is cheap and seldom rejects. Every
SIMD lane tries it once. The rejected lanes are packed and resampled by Marsaglia and Tsang's method (2000).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.leveret.vector_math import fast_exp, fast_log
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.stdint import int32_t, uint64_t

from leveret.topics.kernels.topic_word import allocate_rows

if TYPE_CHECKING:
    from cython.cimports.leveret.topics.kernels.gamma import fill_uniform, mix_counter

Row = cython.typedef(cython.restrict[cython.p_float])
Real = cython.typedef(cython.float)
Index = cython.typedef(cython.Py_ssize_t)

_VARIATES_PER_CALL = 1024
_TAIL_MARKER = cython.declare(cython.float, -2)


@cython.final
@cython.cclass
class GammaSampler:
    """Per-thread sampler. Variates are at least 1e-12, so the product of two is never subnormal."""

    def __init__(self, width: int) -> None:
        self.rows_per_call = max(_VARIATES_PER_CALL // width, 1)
        self.scratch = allocate_rows(4, self.rows_per_call * width)
        self.pending = np.zeros(self.scratch.shape[1] + 1, np.int32)

    def draw_rows(
        self, target: cython.p_float, shapes: cython.p_float, size: Index, key: uint64_t
    ) -> cython.void:
        """Fill `target` with `size` variates: at most `rows_per_call` padded rows."""
        retry_shapes, drawn = cython.address(self.scratch[0, 0]), cython.address(self.scratch[1, 0])
        work, pending = cython.address(self.scratch[2, 0]), cython.address(self.pending[0])
        tails = cython.address(self.scratch[3, 0])
        key = mix_counter(key)
        _sample_gs_head(target, shapes, work, size, key)
        pending_count: Index = 0
        for k in range(size):
            pending[pending_count] = k
            pending_count += target[k] < 0
        while pending_count:
            has_tails: cython.int = 0
            for i in range(pending_count):
                retry_shapes[i], tails[i] = shapes[pending[i]], target[pending[i]]
                has_tails |= tails[i] == _TAIL_MARKER
            key = mix_counter(key + 4)
            _sample_marsaglia_tsang(drawn, retry_shapes, work, pending_count + 7, key)
            if has_tails:
                _sample_gs_tail(drawn, retry_shapes, tails, work, pending_count + 7, key + 5)
            attempt_count, pending_count = pending_count, 0
            for i in range(attempt_count):
                target[pending[i]] = drawn[i]
                pending[pending_count] = pending[i]
                pending_count += drawn[i] < 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sample_gs_head(target: Row, shapes: Row, work: Row, size: int32_t, key: uint64_t) -> cython.void:
    """Method GS: write a variate up to 1, or -1 if rejected, or `_TAIL_MARKER` to propose from the tail."""
    floor: Real = 1e-12
    size &= -8
    fill_uniform(target, size, key)
    for k in range(size):
        target[k] = fast_log(target[k] * (1 + 0.36787944 * shapes[k])) / max(shapes[k], floor)
    for k in range(size):
        variate: Real = max(fast_exp(max(target[k], -28)), floor)
        target[k] = variate if target[k] <= 0 else _TAIL_MARKER
    fill_uniform(work, size, mix_counter(key + 1))
    for k in range(size):
        x: Real = target[k]
        # exp(-x), to within 1e-6
        acceptance: Real = 1 - x * (
            0.999976 - x * (0.499675 - x * (0.165162 - x * (0.038518 - x * 0.005176)))
        )
        is_rejected: cython.int = (shapes[k] >= 1) | ((x > 0) & (work[k] > acceptance))
        target[k] = -1 if is_rejected else x


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sample_gs_tail(
    target: Row, shapes: Row, markers: Row, work: Row, size: int32_t, key: uint64_t
) -> cython.void:
    """Method GS: write a variate above 1 to the marked lanes. A rejected lane keeps its value."""
    size &= -8
    fill_uniform(work, size, mix_counter(key))
    for k in range(size):
        proposed: Real = 1 - fast_log(work[k])
        markers[k] = proposed if markers[k] == _TAIL_MARKER else 1
    fill_uniform(work, size, mix_counter(key + 1))
    for k in range(size):
        is_accepted: cython.int = (markers[k] > 1) & (
            fast_log(work[k]) < (shapes[k] - 1) * fast_log(markers[k])
        )
        target[k] = markers[k] if is_accepted else target[k]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sample_marsaglia_tsang(target: Row, shapes: Row, work: Row, size: int32_t, key: uint64_t) -> cython.void:
    """Write a variate to each lane, or -1 if rejected. For a shape a < 1 it is Gamma(a + 1) U^(1/a).

    The loops are short so that the processor can overlap their iterations.
    """
    floor: Real = 1e-12
    min_boost: Real = -40
    size &= -8
    fill_uniform(work, size, key)
    fill_uniform(target, size, mix_counter(key + 1))
    for k in range(size):
        target[k] = sqrtf(-2 * fast_log(work[k])) * _approximate_sin_pi(target[k] - 0.5)
    fill_uniform(work, size, mix_counter(key + 2))
    for k in range(size):
        work[k] = fast_log(work[k]) - 0.5 * target[k] * target[k]
        root: Real = 1 + target[k] / sqrtf(9 * _compute_offset(shapes[k]))
        target[k] = max(root * root * root, floor)
    for k in range(size):
        d: Real = _compute_offset(shapes[k])
        is_accepted: cython.int = (work[k] < d * (1 - target[k] + fast_log(target[k]))) & (target[k] > floor)
        target[k] = d * target[k] if is_accepted else -1
    fill_uniform(work, size, mix_counter(key + 3))
    for k in range(size):
        boost: Real = fast_log(work[k]) / max(shapes[k], floor)
        work[k] = max(boost, min_boost) if shapes[k] < 1 else 0
    for k in range(size):
        variate = max(target[k] * fast_exp(work[k]), floor)
        target[k] = variate if target[k] > 0 else -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_offset(shape: Real) -> Real:
    return shape + (2 / 3.0 if shape < 1 else -1 / 3.0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _approximate_sin_pi(x: Real) -> Real:
    """sin(πx), for x from -1/2 to 1/2."""
    square = x * x
    return x * (3.141582 + square * (-5.167143 + square * (2.541899 - square * 0.554636)))
