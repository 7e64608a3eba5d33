"""The problems of the Lasso benchmarks. Matrices are stored by column, which every solver but liblinear prefers."""

import itertools

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from leveret.data.matrix_market import read_matrix, read_vector

PROBLEM_NAMES = ["20news", "mug05", "arcene", "leukemia", "ipinyou", "tall"]
_SVMLIGHT = {
    "20news": "20news/binary-train.svm.gz",
    "leukemia": "leukemia/leukemia.svm.gz",
    "colon": "colon/colon.svm.gz",
    "ipinyou": "ipinyou/train.svm.gz",
}


def load_problem(name, data_directory):
    if name in GENERATORS:
        return GENERATORS[name](np.random.default_rng(0))
    if name in _SVMLIGHT:
        X, y = load_svmlight_file(data_directory / _SVMLIGHT[name])
    else:
        X, y = (
            read_matrix(data_directory / name / "A.mtx.gz"),
            read_vector(data_directory / name / "y.mtx.gz"),
        )
    if X.nnz > X.shape[0] * X.shape[1] / 3:
        return X.toarray(order="F"), y
    X = sparse.csc_matrix(X)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


def encode_labels(y, loss):
    return y if loss == "squared" else np.where(y > 0, 1.0, -1.0)


def compute_objectives(X, y, loss, alphas, coefficients):
    """Return the objective of each row of coefficients at its alpha; infinite if the path is incomplete."""
    coefficients = sparse.csr_array(coefficients if sparse.issparse(coefficients) else np.array(coefficients))
    if coefficients.shape[0] < len(alphas):
        return np.full(len(alphas), np.inf)
    used = np.unique(coefficients.indices)
    margins = (X[:, used] @ coefficients[:, used].T.toarray()).T
    losses = (margins - y) ** 2 / 2 if loss == "squared" else np.logaddexp(0, -margins * y)
    return losses.mean(1) + alphas * abs(coefficients).sum(1)


def generate_tall(rng, row_count=20_000, column_count=500):
    """Gaussian columns, each correlated with the one before; a fifth are informative."""
    X = np.asfortranarray(rng.standard_normal((row_count, column_count)))
    for j in range(1, column_count):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    return X, _add_noise(rng, X @ (rng.standard_normal(column_count) * (rng.random(column_count) < 0.2)))


def generate_text(rng, row_count=30_465, column_count=5_845_762, entries=100_000_000):
    """Word counts by Zipf's law, as tf-idf, in documents of varied length. 2,000 words are informative."""
    low, high = 1.0, 1e9
    for _ in range(40):
        scale = (low * high) ** 0.5
        lengths = np.ceil(row_count * -np.expm1(-scale / np.arange(1, column_count + 1) / row_count)).astype(
            np.int32
        )
        low, high = (scale, high) if lengths.sum() < entries else (low, scale)
    starts = np.append(0, lengths.cumsum()).astype(np.int32)
    rows, values = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    document_scales = rng.lognormal(0, 0.3, row_count)
    boundaries = np.unique(
        np.append(np.searchsorted(starts, np.arange(0, starts[-1], 1 << 21)), column_count)
    )
    for first, last in itertools.pairwise(boundaries):
        span = slice(starts[first], starts[last])
        length = np.repeat(lengths[first:last], lengths[first:last])
        position = np.arange(span.start, span.stop) - np.repeat(starts[first:last], lengths[first:last])
        # One row from each of `length` equal intervals keeps a column's rows distinct and sorted.
        begin, end = position * row_count // length, (position + 1) * row_count // length
        rows[span] = begin + (rng.random(len(position)) * (end - begin)).astype(int)
        counts = 1 + rng.exponential(document_scales[rows[span]] * (0.3 + length / row_count))
        values[span] = np.log1p(counts) * np.log1p(row_count / length) / 100
    X = sparse.csc_matrix((values, rows, starts), shape=(row_count, column_count))
    informative = np.unique(np.geomspace(10, column_count / 50, 2000).astype(int))
    return X, _add_noise(rng, X[:, informative] @ rng.standard_normal(len(informative)))


def generate_sensing(rng, row_count=100_000, column_count=200_000, entries_per_column=50):
    """Compressed sensing like mug05, but larger: columns are nearly orthogonal, so P* is large."""
    stride = row_count // entries_per_column
    rows = np.arange(entries_per_column) * stride + rng.integers(
        stride, size=(column_count, entries_per_column)
    )
    entries = (
        rng.choice([-1.0, 1.0], rows.size),
        rows.ravel(),
        np.arange(column_count + 1) * entries_per_column,
    )
    X = sparse.csc_matrix(entries, shape=(row_count, column_count))
    return X, _add_noise(rng, X @ (rng.standard_normal(column_count) * (rng.random(column_count) < 0.05)))


def _add_noise(rng, signal):
    return signal - signal.mean() + signal.std() / 2 * rng.standard_normal(len(signal))


GENERATORS = {"tall": generate_tall, "text": generate_text, "sensing": generate_sensing}
