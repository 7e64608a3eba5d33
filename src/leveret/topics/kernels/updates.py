# cython: infer_types=True
# distutils: extra_compile_args = -fsingle-precision-constant
"""Applies a shard's result to the model. Each call writes only the rows of its own words, so it needs no lock."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.leveret.topics.kernels.row_math import add_multiple, exp_digamma
from cython.cimports.leveret.topics.kernels.topic_word import TopicWordMatrix, prefetch_row
from cython.cimports.libc.stdint import int32_t

Row = cython.typedef(cython.restrict[cython.p_float])
Index = cython.typedef(cython.Py_ssize_t)

_MIN_HISTORY_TOKENS = cython.declare(cython.float, 4)


def update_em_rows(
    shard: Any,
    counts: cython.float[:, ::1],
    matrix: TopicWordMatrix,
    prior: cython.float,
    frequencies: cython.float[::1],
    history_fraction: cython.float,
    average: TopicWordMatrix | None,
    average_weight: cython.float,
) -> np.ndarray:
    """Online EM. Return the change in each topic's total.

    A row becomes a weighted mean of the new counts and its old value, scaled to the word's frequency. The old
    value weighs `_MIN_HISTORY_TOKENS + history_fraction * frequency` tokens. The counts are also added to
    `average`. If that is None, they come from a stream, and are added to `frequencies`.
    """
    words: cython.const[int32_t][::1] = shard.words
    tokens: cython.const[cython.float][::1] = shard.tokens
    _check_shapes(words, counts, matrix)
    _check_shapes(words, counts, matrix if average is None else average)
    if len(tokens) != len(words) or len(frequencies) != matrix.word_count:
        raise ValueError("shard.tokens and frequencies must have one element per word")
    result = np.zeros(matrix.width, np.float32)
    change: cython.float[::1] = result
    width: Index = matrix.width & -8
    with cython.nogil:
        for row in range(len(words)):
            word, new_counts = words[row], cython.address(counts[row, 0])
            old_frequency: cython.float = frequencies[word]
            history_tokens: cython.float = _MIN_HISTORY_TOKENS + history_fraction * old_frequency
            if average is None:
                history_tokens = min(history_tokens, old_frequency)
                frequencies[word] += tokens[row]
            else:
                prefetch_row(average, words[min(row + 6, len(words) - 1)])
                add_multiple(average._weights + word * width, new_counts, average_weight, width)
            factor: cython.float = frequencies[word] / (history_tokens + tokens[row])
            decay: cython.float = factor * history_tokens / old_frequency if old_frequency > 0 else 0
            _blend_row(
                matrix._weights + word * width,
                cython.address(change[0]),
                new_counts,
                decay,
                factor,
                prior,
                width,
            )
    return result


def add_counts(
    shard: Any, counts: cython.float[:, ::1], statistics: TopicWordMatrix, factor: cython.float
) -> np.ndarray:
    """Variational Bayes: add `factor * counts`, and return the change in each topic's total."""
    words: cython.const[int32_t][::1] = shard.words
    _check_shapes(words, counts, statistics)
    result = np.zeros(statistics.width, np.float32)
    change: cython.float[::1] = result
    width: Index = statistics.width & -8
    with cython.nogil:
        for row in range(len(words)):
            prefetch_row(statistics, words[min(row + 6, len(words) - 1)])
            add_multiple(
                statistics._weights + words[row] * width, cython.address(counts[row, 0]), factor, width
            )
            add_multiple(cython.address(change[0]), cython.address(counts[row, 0]), factor, width)
    return result


def refresh_rows(
    shard: Any, matrix: TopicWordMatrix, statistics: TopicWordMatrix, scale: cython.float, prior: cython.float
) -> None:
    """Variational Bayes: set the shard's rows of `matrix` to exp ψ(λ), with λ = prior + scale × statistics."""
    words: cython.const[int32_t][::1] = shard.words
    matrix.check_word_ids(words)
    if statistics.word_count != matrix.word_count or statistics.width != matrix.width:
        raise ValueError("the shapes of statistics and matrix do not match")
    width: Index = matrix.width & -8
    with cython.nogil:
        for row in range(len(words)):
            prefetch_row(statistics, words[min(row + 3, len(words) - 1)])
            source, weights = statistics._weights + words[row] * width, matrix._weights + words[row] * width
            for k in range(width):
                weights[k] = exp_digamma(prior + scale * source[k])


def store_topic_sample(
    first: Index,
    drawn: cython.float[:, ::1],
    counts: int32_t[:, ::1],
    matrix: TopicWordMatrix,
    average: TopicWordMatrix,
    prior: cython.float,
    decay: cython.float,
) -> np.ndarray:
    """Gibbs sampling: copy `drawn` to the rows of `matrix` from `first` on, and return its column sums.

    `counts` is added to the moving `average`, whose old value has the weight `decay`, and is then zeroed.
    """
    shape = (drawn.shape[0], drawn.shape[1])
    if not matrix.weights[first:][: shape[0]].shape == (counts.shape[0], counts.shape[1]) == shape:
        raise ValueError("the shapes of drawn, counts and matrix do not match")
    if first < 0 or average.weights.shape != matrix.weights.shape:
        raise ValueError("first must not be negative, and average must have the shape of matrix")
    result = np.zeros(matrix.width, np.float32)
    totals: cython.float[::1] = result
    width: Index = matrix.width & -8
    with cython.nogil:
        for row in range(drawn.shape[0]):
            weights, averaged = (
                matrix._weights + (first + row) * width,
                average._weights + (first + row) * width,
            )
            for k in range(width):
                weights[k] = drawn[row, k]
                totals[k] += drawn[row, k]
            for k in range(width):
                excess: cython.float = decay * (averaged[k] - prior) + (1 - decay) * counts[row, k]
                averaged[k], counts[row, k] = max(prior + excess, prior), 0
    return result


@cython.cfunc
def _check_shapes(
    words: cython.const[int32_t][::1], counts: cython.float[:, ::1], matrix: TopicWordMatrix
) -> cython.int:
    if counts.shape[0] != len(words) or counts.shape[1] != matrix.width:
        raise ValueError("the shapes of shard, counts and matrix do not match")
    return matrix.check_word_ids(words)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _blend_row(
    weights: Row,
    change: Row,
    counts: Row,
    decay: cython.float,
    factor: cython.float,
    prior: cython.float,
    width: Index,
) -> cython.void:
    for k in range(width):
        updated = max(prior + decay * (weights[k] - prior) + factor * counts[k], prior)
        change[k] += updated - weights[k]
        weights[k] = updated
