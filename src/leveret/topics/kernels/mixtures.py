# cython: infer_types=True
# distutils: extra_compile_args = -fsingle-precision-constant
"""Infers each document's topic mixture, with the topics held fixed.

All update rules iterate  γ_k = α_k + θ_k Σ_w n_w φ_kw / (θ · φ_w).  EM takes θ = γ, and variational Bayes
θ = exp ψ(γ) (Blei, Ng and Jordan 2003).
"""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.leveret.topics.kernels.documents import Documents
from cython.cimports.leveret.topics.kernels.row_math import exp_digamma
from cython.cimports.leveret.topics.kernels.topic_word import TopicWordMatrix
from cython.cimports.libc.math import fabsf, lgamma, log, logf

from leveret.topics.kernels.topic_word import allocate_rows

Row = cython.typedef(cython.restrict[cython.p_float])
Index = cython.typedef(cython.Py_ssize_t)

# ACCELERATED_EM squares each step's multiplicative factor, which halves the number of steps.
EM, ACCELERATED_EM, VARIATIONAL = range(3)
_ACCELERATED_EM = cython.declare(cython.int, ACCELERATED_EM)
_VARIATIONAL = cython.declare(cython.int, VARIATIONAL)
_EPSILON = cython.declare(cython.float, 1e-28)


def infer_gammas(
    documents: Documents,
    matrix: TopicWordMatrix,
    update_rule: cython.int,
    max_steps: cython.int,
    tolerance: cython.float,
) -> np.ndarray:
    """Return γ per document, after `max_steps` or once its relative change is at most `tolerance`."""
    if documents.word_count > matrix.word_count:
        raise ValueError(f"documents has {documents.word_count} words, but matrix has {matrix.word_count}")
    result = allocate_rows(documents.size, matrix.topic_count)
    output: cython.float[:, ::1] = result
    scratch: cython.float[:, ::1] = allocate_rows(2, matrix.topic_count)
    with cython.nogil:
        for document in range(documents.size):
            gamma = cython.address(output[document, 0])
            fit_mixture(
                documents,
                document,
                matrix,
                gamma,
                cython.address(scratch[0, 0]),
                update_rule,
                max_steps,
                tolerance,
            )
    return result


def fit_mixture(
    documents: Documents,
    document: cython.Py_ssize_t,
    matrix: TopicWordMatrix,
    gamma: cython.p_float,
    scratch: cython.p_float,
    update_rule: cython.int,
    max_steps: cython.int,
    tolerance: cython.float,
) -> cython.void:
    """Fit one document. `gamma` must be zero on entry, and `scratch` must hold two rows."""
    width: Index = matrix.width & -8
    scaled, gradient = scratch, scratch + width
    for k in range(width):
        scaled[k] = matrix._scales[k] * (1 if update_rule == _VARIATIONAL else matrix._priors[k])
    for step in range(max_steps):
        _compute_gradient(documents, document, matrix, scaled, gradient, step == 0)
        if update_rule == _ACCELERATED_EM and step + 1 < max_steps:
            _square_factors(gradient, scaled, matrix._scales, width)
        if _update_gamma(gamma, scaled, gradient, matrix._priors, width) <= tolerance:
            break
        _scale_mixture(scaled, gamma, matrix._scales, width, update_rule == _VARIATIONAL)


def compute_log_likelihoods(
    documents: Documents, matrix: TopicWordMatrix, mixtures: cython.float[:, ::1]
) -> np.ndarray:
    """Return Σ_w n_w log(θ · φ_w) for each document."""
    if documents.word_count > matrix.word_count or np.shape(mixtures) != (documents.size, matrix.width):
        raise ValueError("the shapes of documents, their mixtures and matrix do not match")
    result = np.zeros(documents.size)
    sums: cython.double[::1] = result
    with cython.nogil:
        for document in range(documents.size):
            sums[document] = _compute_log_likelihood(
                documents, document, matrix, cython.address(mixtures[document, 0])
            )
    return result


def compute_exp_digamma(values: np.ndarray) -> np.ndarray:
    result = np.array(values, np.float32, order="C")
    flat: cython.float[::1] = result.reshape(-1)
    for i in range(len(flat)):
        flat[i] = exp_digamma(flat[i])
    return result


def compute_variational_losses(
    documents: Documents, matrix: TopicWordMatrix, gammas: cython.float[:, ::1]
) -> np.ndarray:
    """Return each document's negative evidence lower bound per token; 0 for an empty document."""
    if documents.word_count > matrix.word_count or np.shape(gammas) != (documents.size, matrix.width):
        raise ValueError("the shapes of documents, their mixtures and matrix do not match")
    result = np.zeros(documents.size)
    losses: cython.double[::1] = result
    theta: cython.float[::1] = np.empty(matrix.width, np.float32)
    for document in range(documents.size):
        gamma = cython.address(gammas[document, 0])
        losses[document] = compute_variational_loss(
            documents, document, matrix, gamma, cython.address(theta[0])
        )
    return result


def compute_variational_loss(
    documents: Documents,
    document: cython.Py_ssize_t,
    matrix: TopicWordMatrix,
    gamma: cython.p_float,
    theta: cython.p_float,
) -> cython.double:
    """`theta` is one row of scratch memory."""
    for k in range(matrix.width):
        theta[k] = exp_digamma(gamma[k])
    total: cython.double = 0
    prior_total: cython.double = 0
    loss: cython.double = -_compute_log_likelihood(documents, document, matrix, theta)
    for k in range(matrix.topic_count):
        prior = matrix._priors[k]
        total += gamma[k]
        prior_total += prior
        if gamma[k] > 1.0001 * prior:  # most topics are at their prior, and contribute 0
            loss += (gamma[k] - prior) * log(theta[k]) + lgamma(prior) - lgamma(gamma[k])
    # The mixture's normalizer cancels between the likelihood and the KL divergence.
    loss += lgamma(total) - lgamma(prior_total)
    return loss / (total - prior_total) if total > prior_total else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compute_log_likelihood(
    documents: Documents, document: Index, matrix: TopicWordMatrix, mixture: Row
) -> cython.double:
    total: cython.double = 0
    for entry in range(documents._starts[document], documents._starts[document + 1]):
        weights = matrix._weights + documents._words[entry] * matrix.width
        likelihood: cython.float = _EPSILON
        for k in range(matrix.width & -8):
            likelihood += weights[k] * matrix._scales[k] * mixture[k]
        total += documents._counts[entry] * logf(likelihood)
    return total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compute_gradient(
    documents: Documents,
    document: Index,
    matrix: TopicWordMatrix,
    scaled: Row,
    gradient: Row,
    should_prefetch: cython.bint,
) -> cython.void:
    """gradient_k = Σ_w n_w weights_wk / (scaled · weights_w), four words at a time to hide latency."""
    width: Index = matrix.width & -8
    last = documents._starts[document + 1] - 1
    words, counts = documents._words, documents._counts
    for k in range(width):
        gradient[k] = 0
    entry: Index = documents._starts[document]
    while entry <= last:
        if should_prefetch:
            for next_entry in range(entry + 8, min(entry + 12, documents.entry_count)):
                for k in range(0, min(width, 128), 16):
                    prefetch(matrix._weights + words[next_entry] * width + k)
        a = matrix._weights + words[entry] * width
        b = matrix._weights + words[min(entry + 1, last)] * width
        c = matrix._weights + words[min(entry + 2, last)] * width
        d = matrix._weights + words[min(entry + 3, last)] * width
        ratio_a: cython.float = _EPSILON
        ratio_b: cython.float = _EPSILON
        ratio_c: cython.float = _EPSILON
        ratio_d: cython.float = _EPSILON
        for k in range(width):
            ratio_a += scaled[k] * a[k]
            ratio_b += scaled[k] * b[k]
            ratio_c += scaled[k] * c[k]
            ratio_d += scaled[k] * d[k]
        ratio_a = counts[entry] / ratio_a
        ratio_b = (entry + 1 <= last) * counts[min(entry + 1, last)] / ratio_b
        ratio_c = (entry + 2 <= last) * counts[min(entry + 2, last)] / ratio_c
        ratio_d = (entry + 3 <= last) * counts[min(entry + 3, last)] / ratio_d
        for k in range(width):
            gradient[k] += ratio_a * a[k] + ratio_b * b[k] + ratio_c * c[k] + ratio_d * d[k]
        entry += 4


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _square_factors(gradient: Row, scaled: Row, scales: Row, width: Index) -> cython.void:
    tokens: cython.float = _EPSILON
    squared: cython.float = _EPSILON
    for k in range(width):
        tokens += scaled[k] * gradient[k]
        gradient[k] *= gradient[k] * scales[k]
        squared += scaled[k] * gradient[k]
    for k in range(width):
        gradient[k] *= tokens / squared


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _update_gamma(gamma: Row, scaled: Row, gradient: Row, priors: Row, width: Index) -> cython.float:
    """Return the L1 change in γ as a fraction of its sum."""
    change: cython.float = _EPSILON
    total: cython.float = _EPSILON
    for k in range(width):
        updated = priors[k] + scaled[k] * gradient[k]
        change += fabsf(updated - gamma[k])
        total += updated
        gamma[k] = updated
    return change / total


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _scale_mixture(
    scaled: Row, gamma: Row, scales: Row, width: Index, is_variational: cython.bint
) -> cython.void:
    if is_variational:
        for k in range(width):
            scaled[k] = exp_digamma(gamma[k]) * scales[k]
    else:
        for k in range(width):
            scaled[k] = gamma[k] * scales[k]
