"""Small random problems, as matrices for scikit-learn and as text for Leveret."""

import numpy as np


def make_problem(row_count=400, feature_count=12, seed=0):
    """Return a half-empty matrix with columns of very different scales, and three noisy linear scores per row."""
    rng, shape = np.random.default_rng(seed), (row_count, feature_count)
    scales = np.geomspace(0.1, 10, feature_count)
    matrix = (rng.normal(size=shape) * (rng.random(shape) < 0.5) * scales).round(3)
    scores = matrix / scales @ rng.normal(size=(feature_count, 3)) + 0.5
    return matrix, scores + rng.normal(size=scores.shape)


def format_lines(matrix, labels, weights=None):
    prefixes = labels if weights is None else map("{} {}".format, labels, weights, strict=True)
    return [
        f"{prefix} | " + " ".join(f"{column}:{value}" for column, value in enumerate(row) if value)
        for prefix, row in zip(prefixes, matrix, strict=True)
    ]


def make_text(label_kind, row_count=3000, seed=0):
    matrix, scores = make_problem(row_count, seed=seed)
    labels = {
        "numbers": scores[:, 0].round(2),
        "signs": np.where(scores[:, 0] > 0, 1, -1),
        "classes": np.array(["ash", "elm", "oak"])[scores.argmax(1)],
    }[label_kind]
    return "\n".join(format_lines(matrix, labels)) + "\n"
