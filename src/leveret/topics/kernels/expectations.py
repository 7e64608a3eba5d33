# cython: infer_types=True
# distutils: extra_compile_args = -fsingle-precision-constant
"""The E-step's expected topic counts for a shard of words, given the documents' mixtures; one row per word."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.leveret.topics.kernels.documents import Documents
from cython.cimports.leveret.topics.kernels.row_math import add_multiple
from cython.cimports.leveret.topics.kernels.topic_word import TopicWordMatrix, prefetch_row
from cython.cimports.libc.stdint import int32_t

from leveret.topics.kernels.topic_word import allocate_rows

Row = cython.typedef(cython.restrict[cython.p_float])
Index = cython.typedef(cython.Py_ssize_t)

_EPSILON = cython.declare(cython.float, 1e-28)
# A word also biases the other words toward its topics, so more than its own count is subtracted.
_SELF_COUNT_FACTOR = cython.declare(cython.float, 1.5)


def compute_leave_one_out_counts(
    shard: Any, matrix: TopicWordMatrix, gammas: cython.float[:, ::1]
) -> np.ndarray:
    """Online EM: assign each word to topics using its document's mixture without that word."""
    words: cython.const[int32_t][::1] = shard.words
    postings: Documents = shard.postings
    _check_shapes(words, postings, matrix, gammas)
    result = allocate_rows(postings.size + 2, matrix.topic_count, zeroed=False)
    output: cython.float[:, ::1] = result
    probabilities, posterior = (
        cython.address(output[postings.size, 0]),
        cython.address(output[postings.size + 1, 0]),
    )
    width: Index = matrix.width & -8
    with cython.nogil:
        for row in range(postings.size):
            prefetch_row(matrix, words[min(row + 3, postings.size - 1)])
            weights, counts = matrix._weights + words[row] * width, cython.address(output[row, 0])
            for k in range(width):
                probabilities[k], counts[k] = weights[k] * matrix._scales[k], 0
            for entry in range(postings._starts[row], postings._starts[row + 1]):
                gamma = cython.address(gammas[postings._words[entry], 0])
                _add_leave_one_out(
                    counts, posterior, probabilities, gamma, matrix._priors, postings._counts[entry], width
                )
    return result[: postings.size]


def compute_variational_counts(
    shard: Any, matrix: TopicWordMatrix, mixtures: cython.float[:, ::1]
) -> np.ndarray:
    """Variational Bayes. `mixtures` holds exp ψ(γ) times `matrix.scales`."""
    words: cython.const[int32_t][::1] = shard.words
    postings: Documents = shard.postings
    _check_shapes(words, postings, matrix, mixtures)
    result = allocate_rows(postings.size, matrix.topic_count)
    output: cython.float[:, ::1] = result
    width: Index = matrix.width & -8
    with cython.nogil:
        for row in range(postings.size):
            prefetch_row(matrix, words[min(row + 3, postings.size - 1)])
            weights, counts = matrix._weights + words[row] * width, cython.address(output[row, 0])
            for entry in range(postings._starts[row], postings._starts[row + 1]):
                mixture = cython.address(mixtures[postings._words[entry], 0])
                likelihood: cython.float = _EPSILON
                for k in range(width):
                    likelihood += weights[k] * mixture[k]
                add_multiple(counts, mixture, postings._counts[entry] / likelihood, width)
            for k in range(width):
                counts[k] *= weights[k]
    return result


@cython.cfunc
def _check_shapes(
    words: cython.const[int32_t][::1],
    postings: Documents,
    matrix: TopicWordMatrix,
    mixtures: cython.float[:, ::1],
) -> cython.int:
    if (
        len(words) != postings.size
        or mixtures.shape[0] != postings.word_count
        or mixtures.shape[1] != matrix.width
    ):
        raise ValueError("the shapes of shard, mixtures and matrix do not match")
    return matrix.check_word_ids(words)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_leave_one_out(
    counts: Row,
    posterior: Row,
    probabilities: Row,
    gamma: Row,
    priors: Row,
    tokens: cython.float,
    width: Index,
) -> cython.void:
    total: cython.float = _EPSILON
    for k in range(width):
        posterior[k] = probabilities[k] * gamma[k]
        total += posterior[k]
    self_weight = _SELF_COUNT_FACTOR * tokens / total
    total = _EPSILON
    for k in range(width):
        posterior[k] = probabilities[k] * max(gamma[k] - self_weight * posterior[k], priors[k])
        total += posterior[k]
    add_multiple(counts, posterior, tokens / total, width)
