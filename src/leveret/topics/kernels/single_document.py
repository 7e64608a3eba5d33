# cython: infer_types=True
# distutils: extra_compile_args = -fsingle-precision-constant
"""Variational steps with a minibatch size of 1, in one call, because Python overhead would dominate them."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.leveret.topics.kernels.documents import Documents
from cython.cimports.leveret.topics.kernels.mixtures import compute_variational_loss, fit_mixture
from cython.cimports.leveret.topics.kernels.row_math import exp_digamma, exp_digamma_in_place
from cython.cimports.leveret.topics.kernels.topic_word import TopicWordMatrix, prefetch_row

from leveret.topics.kernels.mixtures import VARIATIONAL
from leveret.topics.kernels.topic_word import allocate_rows

Index = cython.typedef(cython.Py_ssize_t)

_EPSILON = cython.declare(cython.float, 1e-28)


def run_single_document_steps(
    documents: Documents,
    statistics: TopicWordMatrix,
    totals: cython.double[::1],
    priors: np.ndarray,
    word_prior: cython.float,
    scales: cython.double[::1],
    step_weights: cython.double[::1],
    max_steps: cython.int,
    tolerance: cython.float,
    return_losses: cython.bint,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each document's γ and loss under λ = word_prior + scale × statistics, updating after each."""
    is_compatible = documents.word_count <= statistics.word_count and len(totals) == statistics.width
    if (
        not is_compatible
        or len(priors) != statistics.topic_count
        or not len(scales) == len(step_weights) == documents.size
    ):
        raise ValueError("the shapes of documents, statistics, totals, priors and the steps do not match")
    # A document's rows are gathered into a small matrix that stays in the CPU cache.
    lengths = np.diff(documents.starts)
    local: TopicWordMatrix = TopicWordMatrix(allocate_rows(lengths.max(initial=1), len(priors)), priors)
    local_ids = np.arange(documents.entry_count) - np.repeat(documents.starts[: documents.size], lengths)
    local_documents: Documents = Documents(documents.starts, local_ids, documents.counts, local.word_count)
    result = allocate_rows(documents.size, len(priors)), np.zeros(documents.size)
    gammas: cython.float[:, ::1] = result[0]
    losses: cython.double[::1] = result[1]
    buffer: cython.float[:, ::1] = allocate_rows(2, len(priors))
    update_rule: cython.int = VARIATIONAL
    with cython.nogil:
        for document in range(documents.size):
            gamma, scratch = cython.address(gammas[document, 0]), cython.address(buffer[0, 0])
            _gather_rows(documents, document, statistics, local, scales[document], word_prior)
            for k in range(local.topic_count):
                local._scales[k] = 1 / exp_digamma(
                    statistics.word_count * word_prior + scales[document] * totals[k]
                )
            fit_mixture(local_documents, document, local, gamma, scratch, update_rule, max_steps, tolerance)
            if return_losses:
                losses[document] = compute_variational_loss(local_documents, document, local, gamma, scratch)
            if step_weights[document]:
                _add_counts(documents, document, statistics, local, gamma, scratch, step_weights[document])
                for k in range(local.width):
                    totals[k] += scratch[local.width + k]
    return result


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _gather_rows(
    documents: Documents,
    document: Index,
    statistics: TopicWordMatrix,
    local: TopicWordMatrix,
    scale: cython.float,
    prior: cython.float,
) -> cython.void:
    width: Index = local.width & -8
    first: Index = documents._starts[document]
    for entry in range(first, documents._starts[document + 1]):
        prefetch_row(statistics, documents._words[min(entry + 6, documents.entry_count - 1)])
        source, weights = (
            statistics._weights + documents._words[entry] * width,
            local._weights + (entry - first) * width,
        )
        for k in range(width):
            weights[k] = prior + scale * source[k]
    exp_digamma_in_place(local._weights, (documents._starts[document + 1] - first) * width)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_counts(
    documents: Documents,
    document: Index,
    statistics: TopicWordMatrix,
    local: TopicWordMatrix,
    gamma: cython.p_float,
    scratch: cython.p_float,
    step_weight: cython.float,
) -> cython.void:
    """Writes the change in each topic's total to the second row of `scratch`."""
    width: Index = local.width & -8
    first: Index = documents._starts[document]
    mixture, change = scratch, scratch + width
    for k in range(width):
        mixture[k], change[k] = exp_digamma(gamma[k]) * local._scales[k], 0
    for entry in range(first, documents._starts[document + 1]):
        target, weights = (
            statistics._weights + documents._words[entry] * width,
            local._weights + (entry - first) * width,
        )
        likelihood: cython.float = _EPSILON
        for k in range(width):
            likelihood += weights[k] * mixture[k]
        ratio: cython.float = documents._counts[entry] / likelihood
        for k in range(width):
            increment: cython.float = step_weight * (ratio * mixture[k] * weights[k])
            target[k] += increment
            change[k] += increment
