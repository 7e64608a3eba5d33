# cython: infer_types=True
# GCC vectorizes a loop over the lanes of one vector only if it is inlined, and neither unrolled nor jammed.
# distutils: extra_compile_args = --param=max-completely-peel-times=2 --param=max-inline-insns-single=2000 --param=unroll-jam-max-unroll=1
# ruff: noqa: E501
"""The two loops of `NormalizedAdaGrad` over a row: one updates G and N and computes the rates, one takes the step.

A slot that occurs twice in a row is visited twice. As in Vowpal Wabbit, `prediction_per_update` uses the running
rate and the step uses the final rate. The fourth state array carries that between the loops. When all lanes are
updated, it holds the rates. When one lane is, SIMD runs along the features, the rates are in `scratch.per_feature`,
and it holds the index of the slot's last occurrence.
"""

import cython
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.leveret.online.optimizers.adagrad_params import AdaGradParams
from cython.cimports.leveret.online.weights.scratch import Scratch, take_prefetch_addresses
from cython.cimports.leveret.vector_math import FloatBits, fast_exp, fast_log, fmax32, fmin32
from cython.cimports.libc.math import fabsf, sqrtf
from cython.cimports.libc.stdint import int32_t

FloatPointer = cython.typedef(cython.restrict[cython.p_float])
# Positive floats compare like their bits, which is faster.
BitsPointer = cython.typedef(cython.pointer[FloatBits])

_MIN_MAGNITUDE = cython.declare(cython.float, 1.1e-19)  # its square is the smallest normal float


def accumulate_lane(params: AdaGradParams, scratch: Scratch, lane: cython.Py_ssize_t) -> cython.void:
    count = scratch.feature_count
    accumulators = cython.cast(cython.p_float, scratch.per_feature.data)
    max_magnitudes = accumulators + count
    # Constant arguments specialize the loop for the common case.
    if scratch.lane_count == 1 and not params.masked:
        _accumulate_features(
            AdaGradParams(params.power, 0, params.normalized, False),
            scratch,
            accumulators,
            max_magnitudes,
            0,
            1,
        )
    else:
        _accumulate_features(params, scratch, accumulators, max_magnitudes, lane, scratch.lane_count)
    if params.power == 0.5 and not params.masked:
        _compute_rates(
            AdaGradParams(0.5, params.initial_accumulator, params.normalized, False),
            scratch,
            accumulators,
            max_magnitudes,
            lane,
        )
    else:
        _compute_rates(params, scratch, accumulators, max_magnitudes, lane)


def step_lane(scratch: Scratch, lane: cython.Py_ssize_t) -> cython.void:
    step = scratch.steps[lane]
    rows = scratch.weights
    values = scratch.values
    rates = cython.cast(cython.p_float, scratch.per_feature.data)
    last_feature_offset = 3 * scratch.lane_count
    next_rows = take_prefetch_addresses(scratch, scratch.feature_count >> 2)
    for quad in range(scratch.feature_count >> 2):
        prefetch(next_rows[quad])
        for pair in range(2):
            feature = 4 * quad + 2 * pair
            _step_weight(rows[feature] + lane, last_feature_offset, rates, step * values[feature])
            _step_weight(rows[feature + 1] + lane, last_feature_offset, rates, step * values[feature + 1])
    for feature in range(scratch.feature_count & ~3, scratch.feature_count):
        _step_weight(rows[feature] + lane, last_feature_offset, rates, step * values[feature])


def get_rate_address(
    scratch: Scratch, feature: cython.Py_ssize_t, lane: cython.Py_ssize_t, is_single_lane: cython.bint
) -> cython.p_float:
    """Return where the step reads the rate of a feature whose slot occurs once."""
    if is_single_lane:
        return cython.cast(cython.p_float, scratch.per_feature.data) + feature
    return scratch.weights[feature] + 3 * scratch.lane_count + lane


def accumulate_all_lanes(params: AdaGradParams, scratch: Scratch) -> cython.void:
    if params.power == 0.5 and scratch.lane_count == 4:
        _accumulate_vector(
            AdaGradParams(0.5, params.initial_accumulator, params.normalized, False), scratch, 0, 4
        )
    elif params.power == 0.5:
        for first in range(0, scratch.lane_count, 8):
            _accumulate_vector(
                AdaGradParams(0.5, params.initial_accumulator, params.normalized, False), scratch, first, 8
            )
    else:
        for first in range(0, scratch.lane_count, 4):
            _accumulate_vector(params, scratch, first, 4)


def step_all_lanes(scratch: Scratch) -> cython.void:
    if scratch.lane_count == 4:
        _step_vector(scratch, 0, 4)
    else:
        for first in range(0, scratch.lane_count, 8):
            _step_vector(scratch, first, 8)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _step_weight(
    weight: cython.p_float, last_feature_offset: cython.Py_ssize_t, rates: cython.p_float, step: cython.float
) -> cython.void:
    weight[0] += step * rates[cython.cast(BitsPointer, weight)[last_feature_offset].bits]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _accumulate_features(
    params: AdaGradParams,
    scratch: Scratch,
    accumulators: cython.p_float,
    max_magnitudes: cython.p_float,
    lane: cython.Py_ssize_t,
    state_stride: cython.Py_ssize_t,
) -> cython.void:
    """Update each feature's G and N. `accumulators` receives the new G, and `max_magnitudes` the previous N."""
    rows = scratch.weights
    values = scratch.values
    count = scratch.feature_count
    square = scratch.squares[lane]
    next_rows = take_prefetch_addresses(scratch, count >> 1)
    for pair in range(count >> 1):
        prefetch(next_rows[pair])
        _accumulate_feature(
            params,
            rows[2 * pair] + lane,
            state_stride,
            values,
            square,
            accumulators,
            max_magnitudes,
            2 * pair,
        )
        _accumulate_feature(
            params,
            rows[2 * pair + 1] + lane,
            state_stride,
            values,
            square,
            accumulators,
            max_magnitudes,
            2 * pair + 1,
        )
    if count & 1:
        _accumulate_feature(
            params,
            rows[count - 1] + lane,
            state_stride,
            values,
            square,
            accumulators,
            max_magnitudes,
            count - 1,
        )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _accumulate_feature(
    params: AdaGradParams,
    weight: cython.p_float,
    state_stride: cython.Py_ssize_t,
    values: cython.p_float,
    square: cython.float,
    accumulators: cython.p_float,
    max_magnitudes: cython.p_float,
    feature: cython.Py_ssize_t,
) -> cython.void:
    bits = cython.cast(BitsPointer, weight)
    value = values[feature]
    magnitude: int32_t = cython.cast(BitsPointer, values)[feature].bits & 0x7FFFFFFF
    previous_max = bits[2 * state_stride].bits
    accumulator = weight[state_stride] + square * value * value
    bits[3 * state_stride].bits = feature
    if params.masked and weight[0] == 0:
        accumulators[feature], max_magnitudes[feature] = 0, -1
        return
    weight[state_stride] = accumulators[feature] = accumulator
    bits[2 * state_stride].bits = max(magnitude, previous_max)
    cython.cast(BitsPointer, max_magnitudes)[feature].bits = previous_max


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_rates(
    params: AdaGradParams,
    scratch: Scratch,
    accumulators: FloatPointer,
    max_magnitudes: FloatPointer,
    lane: cython.Py_ssize_t,
) -> cython.void:
    """The rates overwrite `accumulators`."""
    values = scratch.values
    min_magnitude = _MIN_MAGNITUDE
    prediction_change: cython.float = 0
    norm: cython.float = 0
    growth: cython.float = 0
    for feature in range(scratch.feature_count):
        magnitude = fmax32(fabsf(values[feature]), max_magnitudes[feature])
        growth += fmax32(fmin32(magnitude - max_magnitudes[feature], max_magnitudes[feature]), 0)
        is_used: cython.float = (
            0 if params.masked and max_magnitudes[feature] < 0 else _is_positive(magnitude)
        )
        magnitude = fmax32(magnitude, min_magnitude)
        accumulator = fmin32(accumulators[feature] + params.initial_accumulator, 3e38)
        rate = _compute_rate(params, accumulator, magnitude) * is_used
        normalized_value = (
            values[feature] * is_used * _compute_inverse_scale(params, accumulator, magnitude, rate)
        )
        accumulators[feature] = rate
        prediction_change += values[feature] * rate * values[feature]
        norm += normalized_value * normalized_value
    scratch.prediction_per_update[lane], scratch.norms[lane] = prediction_change, norm
    for feature in range(scratch.feature_count if growth > 0 else 0):
        if 0 < max_magnitudes[feature] < fabsf(values[feature]):
            scratch.weights[feature][lane] *= _compute_rescale_factor(
                params, max_magnitudes[feature] / fabsf(values[feature])
            )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _accumulate_vector(
    params: AdaGradParams, scratch: Scratch, first: cython.Py_ssize_t, width: cython.Py_ssize_t
) -> cython.void:
    """Process one vector of lanes for all features, so that its totals stay in registers."""
    squares = cython.declare(cython.float[8])
    prediction_per_update = cython.declare(cython.float[8])
    norms = cython.declare(cython.float[8])
    for lane in range(width):
        squares[lane], prediction_per_update[lane], norms[lane] = scratch.squares[first + lane], 0, 0
    state_stride = scratch.lane_count
    rows = scratch.weights
    values = scratch.values
    min_magnitude = _MIN_MAGNITUDE
    for feature in range(scratch.feature_count):
        _record_scale_growth(
            rows[feature] + first + 2 * state_stride, squares, norms, fabsf(values[feature]), width
        )
    growth: cython.float = 0
    for lane in range(width):
        growth += norms[lane]
        norms[lane] = 0
    for feature in range(scratch.feature_count):
        row = rows[feature] + first
        magnitude = fmax32(fabsf(values[feature]), min_magnitude)
        if width == 8 and first + 32 < state_stride:  # too many streams for the hardware prefetcher
            prefetch(row + state_stride + 32)
            prefetch(row + 2 * state_stride + 32)
            prefetch(row + 3 * state_stride + 32)
        if growth > 0:
            _rescale_feature(params, row, row + 2 * state_stride, squares, magnitude, width)
        _accumulate_feature_vector(
            params,
            row + state_stride,
            row + 2 * state_stride,
            row + 3 * state_stride,
            squares,
            prediction_per_update,
            norms,
            magnitude,
            width,
        )
    for lane in range(width):
        scratch.prediction_per_update[first + lane] = prediction_per_update[lane]
        scratch.norms[first + lane] = norms[lane]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _record_scale_growth(
    max_magnitudes: FloatPointer,
    squares: FloatPointer,
    growth: FloatPointer,
    magnitude: cython.float,
    width: cython.Py_ssize_t,
) -> cython.void:
    for lane in range(width):
        growth[lane] = fmax32(growth[lane], fmin32(magnitude - max_magnitudes[lane], squares[lane]))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _rescale_feature(
    params: AdaGradParams,
    weights: FloatPointer,
    max_magnitudes: FloatPointer,
    squares: FloatPointer,
    magnitude: cython.float,
    width: cython.Py_ssize_t,
) -> cython.void:
    one: cython.float = 1
    for lane in range(width):
        previous_max = max_magnitudes[lane]
        max_magnitudes[lane] = fmax32(previous_max, magnitude * _is_positive(squares[lane]))
        has_grown = _is_positive(fmin32(previous_max, max_magnitudes[lane] - previous_max))
        weights[lane] *= fmin32(
            fmax32(_compute_rescale_factor(params, previous_max * (one / magnitude)), one - has_grown), one
        )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _accumulate_feature_vector(
    params: AdaGradParams,
    accumulators: FloatPointer,
    max_magnitudes: FloatPointer,
    rates: FloatPointer,
    squares: FloatPointer,
    prediction_per_update: FloatPointer,
    norms: FloatPointer,
    magnitude: cython.float,
    width: cython.Py_ssize_t,
) -> cython.void:
    for lane in range(width):
        scale = fmax32(max_magnitudes[lane], magnitude)
        accumulators[lane] += squares[lane] * (magnitude * magnitude)
        accumulator = fmin32(accumulators[lane] + params.initial_accumulator, 3e38)
        rates[lane] = _compute_rate(params, accumulator, scale)
        normalized_value = magnitude * _compute_inverse_scale(params, accumulator, scale, rates[lane])
        prediction_per_update[lane] += (magnitude * magnitude) * rates[lane]
        norms[lane] += normalized_value * normalized_value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _step_vector(scratch: Scratch, first: cython.Py_ssize_t, width: cython.Py_ssize_t) -> cython.void:
    steps = cython.declare(cython.float[8])
    for lane in range(width):
        steps[lane] = scratch.steps[first + lane]
    rows = scratch.weights
    values = scratch.values
    state_stride = scratch.lane_count
    for feature in range(scratch.feature_count):
        _step_feature_vector(
            rows[feature] + first, rows[feature] + first + 3 * state_stride, steps, values[feature], width
        )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _step_feature_vector(
    weights: FloatPointer,
    rates: FloatPointer,
    steps: FloatPointer,
    value: cython.float,
    width: cython.Py_ssize_t,
) -> cython.void:
    for lane in range(width):
        weights[lane] += steps[lane] * value * rates[lane]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_positive(number: cython.float) -> cython.float:
    """Return 1 or 0 for a non-negative number. Unlike a branch, this never prevents vectorization."""
    result = cython.declare(FloatBits, FloatBits(number=number))
    result.bits = -result.bits >> 31 & 0x3F800000
    return result.number


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_rate(
    params: AdaGradParams, accumulator: cython.float, max_magnitude: cython.float
) -> cython.float:
    """Return G^-a · N^(2a-2) for a = `params.power`, with special cases for the common powers."""
    one: cython.float = 1
    magnitude = max_magnitude if params.normalized else one
    if params.power == 0.5:
        return one / (magnitude * sqrtf(accumulator))
    if params.power == 0:
        return one / (magnitude * magnitude)
    return fast_exp(
        (params.power + params.power - one - one) * fast_log(magnitude) - params.power * fast_log(accumulator)
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_inverse_scale(
    params: AdaGradParams, accumulator: cython.float, max_magnitude: cython.float, rate: cython.float
) -> cython.float:
    """Return 1/N, which the default rate gives without a second division. It is unused unless `normalized`."""
    return rate * sqrtf(accumulator) if params.power == 0.5 else cython.cast(cython.float, 1) / max_magnitude


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_rescale_factor(params: AdaGradParams, ratio: cython.float) -> cython.float:
    """When N grows, the weight shrinks as if the new N had been known from the start."""
    one: cython.float = 1
    if params.power != 0.5:
        ratio = fast_exp((one - params.power) * (one + one) * fast_log(fmax32(ratio, 1e-37)))
    return ratio if params.normalized else one
