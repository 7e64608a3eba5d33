# cython: infer_types=True
"""Pairwise similarity of the documents in a small sample."""

import cython
import numpy as np
from cython.cimports.leveret.topics.kernels.documents import Documents
from cython.cimports.libc.math import logf, sqrtf


def compute_similarities(documents: Documents) -> np.ndarray:
    """Return the cosine similarity matrix, weighting each word by sqrt(count) × inverse document frequency."""
    postings: Documents = documents.group_by_word()[2]
    result = np.zeros((documents.size, documents.size), np.float32)
    products: cython.float[:, ::1] = result
    weights: cython.float[::1] = np.empty(postings.entry_count, np.float32)
    with cython.nogil:
        for word in range(postings.size):
            first, end = postings._starts[word], postings._starts[word + 1]
            idf = logf((documents.size + 1.0) / (end - first))
            for entry in range(first, end):
                weight = weights[entry] = idf * sqrtf(postings._counts[entry])
                row = cython.address(products[postings._words[entry], 0])
                for earlier in range(first, entry + 1):
                    row[postings._words[earlier]] += weight * weights[earlier]
    norms = np.sqrt(result.diagonal()).clip(1e-15)
    return np.maximum(result, result.T) / norms / norms[:, None]
