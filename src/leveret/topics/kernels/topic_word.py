# cython: infer_types=True
"""The topic-word matrix: one contiguous row of topic weights per word, padded to the SIMD width."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t

from leveret.data.buffer import allocate_aligned

LANES = 8


def allocate_rows(
    row_count: int, topic_count: int, dtype: Any = np.float32, zeroed: bool = True
) -> np.ndarray:
    """Return an aligned array of a 4-byte `dtype`, with `topic_count` columns padded to a multiple of 8."""
    width = -(-topic_count // LANES) * LANES
    return (
        allocate_aligned(4 * row_count * width, np.zeros if zeroed else np.empty)
        .view(dtype)
        .reshape(row_count, width)
    )


@cython.final
@cython.cclass
class TopicWordMatrix:
    """Topic `k` gives word `w` the probability `weights[w, k] * scales[k]`.

    `priors` are the Dirichlet parameters of a document's mixture. They and `scales` are zero on the padding.
    """

    if TYPE_CHECKING:
        weights: np.ndarray
        scales: np.ndarray
        priors: np.ndarray
        word_count: int
        topic_count: int
        width: int

    def __init__(self, weights: np.ndarray, priors: np.ndarray) -> None:
        self.word_count, self.topic_count = len(weights), len(priors)
        self.weights = weights
        self.scales, self.priors = vectors = allocate_rows(2, self.topic_count)
        self.priors[: self.topic_count] = priors
        self.width = len(self.scales)
        if weights.shape != (self.word_count, self.width) or weights.size == 0:
            raise ValueError(
                f"weights must be non-empty with {self.width} columns, got shape {weights.shape}"
            )
        self._weights = _get_address(weights)
        self._scales, self._priors = _get_address(vectors), _get_address(vectors[1:])

    def __reduce__(self) -> tuple[Any, ...]:
        return TopicWordMatrix, (self.weights, self.priors[: self.topic_count]), self.scales

    def __setstate__(self, scales: np.ndarray) -> None:
        self.scales[:] = scales

    def check_word_ids(self, words: cython.const[int32_t][::1]) -> cython.int:
        min_id: int32_t = 0
        max_id: int32_t = 0
        for i in range(len(words)):
            min_id, max_id = min(min_id, words[i]), max(max_id, words[i])
        if min_id < 0 or max_id >= self.word_count:
            raise ValueError(f"word ids must be from 0 to {self.word_count - 1}")
        return 0

    def compute_totals(self) -> np.ndarray:
        """Return the column sums of `weights`."""
        result = np.zeros(self.width)
        sums: cython.double[::1] = result
        with cython.nogil:
            for word in range(self.word_count):
                for topic in range(self.width):
                    sums[topic] += self._weights[word * self.width + topic]
        return result

    def decay_counts(self, decay: cython.float, prior: cython.float) -> None:
        """Multiply the counts, `weights - prior`, by `decay`."""
        with cython.nogil:
            for cell in range(self.word_count * self.width):
                self._weights[cell] = max(prior + decay * (self._weights[cell] - prior), prior)

    def rescale_words(self, frequencies: cython.const[cython.double][::1], prior: cython.float) -> None:
        """Scale each word's counts, `weights - prior`, to sum to its frequency, unless they are all zero."""
        with cython.nogil:
            for word in range(min(self.word_count, len(frequencies))):
                weights = self._weights + word * self.width
                total: cython.float = 0
                for topic in range(self.topic_count):
                    total += weights[topic] - prior
                factor: cython.double = frequencies[word] / total if total > 0 else 0
                for topic in range(self.topic_count):
                    weights[topic] = max(prior + factor * (weights[topic] - prior), prior)

    def reorder_topics(self, order: np.ndarray) -> None:
        """Move topic `order[k]` to index `k`."""
        sources: cython.Py_ssize_t[::1] = np.arange(self.topic_count)[order]
        self.priors[: self.topic_count] = self.priors[sources]
        row: cython.float[::1] = np.empty(self.topic_count, np.float32)
        with cython.nogil:
            for word in range(self.word_count):
                weights = self._weights + word * self.width
                for topic in range(self.topic_count):
                    row[topic] = weights[sources[topic]]
                for topic in range(self.topic_count):
                    weights[topic] = row[topic]

    def replace_priors(self, priors: np.ndarray, old_word_prior: float, new_word_prior: float) -> None:
        self.priors[: self.topic_count] = priors
        np.maximum(
            self.weights + np.float32(new_word_prior - old_word_prior), new_word_prior, out=self.weights
        )

    def normalize_topics(self, totals: np.ndarray | None = None) -> TopicWordMatrix:
        """Set `scales` to the reciprocals of `totals`, by default the column sums, and return `self`."""
        self.scales[: self.topic_count] = (
            1 / (self.compute_totals() if totals is None else totals)[: self.topic_count]
        )
        return self


@cython.cfunc
@cython.exceptval(check=True)
def _get_address(array: cython.const[cython.float][:, ::1]) -> cython.p_float:
    return cython.cast(cython.p_float, cython.address(array[0, 0]))
