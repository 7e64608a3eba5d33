"""Finds the namespace pairs whose crosses best explain a model's residuals.

For each feature of a cross, M sums the residuals times its value, and V their squares. M² - V has mean zero if the
feature is noise, so the sum of (M² - V) / (V + prior) over features estimates the loss reduction: a score test.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from leveret.data.batch import Batch
from leveret.online.learner import Learner
from leveret.online.tasks.batch_result import ExampleStatus

_MAX_NAMESPACES = 64
_MAX_ADDED_FEATURES = 600  # per row
_MAX_ROWS = 30_000
_MAX_CLASSES = 4
_PRIOR_ROW_COUNT = 3
_MIN_Z_SCORE = 3


class _NamespaceMatrix(NamedTuple):
    name: str
    values: Any  # a SciPy sparse matrix (row, feature)
    mean_feature_count: float


def propose_cross_sets(
    learner: Learner, batches: Sequence[Batch], group_names: Mapping[int, str]
) -> list[tuple[str, ...]]:
    """Return growing sets of crosses, for a learner that has been trained on these batches."""
    row_counts = np.cumsum(list(map(len, batches)))
    batches = batches[: int(np.searchsorted(row_counts, _MAX_ROWS)) + 1]
    residuals = np.vstack([_compute_residuals(learner, batch) for batch in batches])
    residuals = residuals[:, np.argsort(-(residuals**2).sum(axis=0), kind="stable")[:_MAX_CLASSES]]
    added_counts, improvements = {}, {}
    for left, right in itertools.combinations_with_replacement(
        _build_namespace_matrices(batches, group_names), 2
    ):
        left_count, right_count = left.mean_feature_count, right.mean_feature_count
        added_count = left_count * (right_count - 1) / 2 if left is right else left_count * right_count
        if 0 < added_count <= _MAX_ADDED_FEATURES:
            cross = f"{left.name},{right.name}"
            added_counts[cross] = added_count
            if improvement := _estimate_improvement(left.values, right.values, residuals):
                improvements[cross] = improvement
    ranked = sorted(improvements, key=improvements.__getitem__, reverse=True)
    cross_sets = [ranked[: 2**power] for power in range(7)] + [list(added_counts)]
    affordable = (
        each for each in cross_sets if 0 < sum(added_counts[cross] for cross in each) <= _MAX_ADDED_FEATURES
    )
    return list(dict.fromkeys(tuple(sorted(each)) for each in affordable))


def _build_namespace_matrices(
    batches: Sequence[Batch], group_names: Mapping[int, str]
) -> list[_NamespaceMatrix]:
    from scipy import sparse  # noqa: PLC0415 (start-up time)

    parts, row_count = [], 0
    for arrays in (batch.get_arrays() for batch in batches):
        spans, line_spans = arrays["spans"], arrays["lines"]["spans"]
        lengths = spans["features"]["end"] - spans["features"]["start"]
        span_rows = np.arange(row_count, row_count + len(line_spans)).repeat(
            line_spans["end"] - line_spans["start"]
        )
        parts.append(
            (spans["group"].repeat(lengths), span_rows.repeat(lengths), arrays["hashes"], arrays["values"])
        )
        row_count += len(line_spans)
    groups, rows, hashes, values = map(np.concatenate, zip(*parts, strict=True))
    matrices = []
    for group, name in itertools.islice(group_names.items(), _MAX_NAMESPACES):
        if len(indices := np.flatnonzero(groups == group)):
            columns = np.unique(hashes[indices], return_inverse=True)[1]
            entries = values[indices].astype(np.float64), (rows[indices], columns)
            matrix = sparse.csr_array(entries, (row_count, columns.max() + 1))
            matrix.data /= abs(matrix).max(axis=0).toarray().ravel()[matrix.indices] + 1e-300
            matrices.append(_NamespaceMatrix(name, matrix, len(indices) / len(np.unique(rows[indices]))))
    return matrices


def _compute_residuals(learner: Learner, batch: Batch) -> np.ndarray:
    """Return (row, output) residuals; no columns for a task whose errors have no sign."""
    settings = learner.settings
    batch_result = learner.training_runner.run_batch(batch, update_weights=False, return_class_scores=True)
    results = batch_result.get_results()
    if settings.task == "regression":
        residuals = (results["label"] - results["prediction"])[:, None]
    elif settings.task == "binary":
        residuals = (results["label"] - (1 + np.tanh(results["score"] / 2)) / 2)[:, None]
    elif settings.task == "multiclass" and settings.loss == "logistic" and settings.reduction != "tournament":
        residuals = (results["label"][:, None] == np.arange(len(settings.classes))).astype(np.float32)
        probabilities = batch_result.get_class_scores()["value"].reshape(-1, residuals.shape[1])
        residuals[results["status"] != ExampleStatus.SKIPPED] -= probabilities
    else:
        return np.zeros((len(batch), 0))
    is_labeled = results["status"] == ExampleStatus.LABELED
    weighted: np.ndarray = np.where(is_labeled[:, None], residuals * results["importance"][:, None], 0)
    return weighted


def _estimate_improvement(left: Any, right: Any, residuals: np.ndarray) -> float:
    """Return 0 unless the improvement is statistically significant."""
    improvement = variance = 0.0
    for column in residuals.T.astype(np.float64):
        weighted = left.multiply(column[:, None]).tocsr()
        sums, squares = weighted.T @ right, weighted.power(2).T @ right.power(2)
        inverses = squares.copy()
        inverses.data = 1 / (inverses.data + _PRIOR_ROW_COUNT * np.mean(column**2))
        shrinkage = squares.data * inverses.data
        improvement += sums.power(2).multiply(inverses).sum() - shrinkage.sum()
        variance += 2 * (shrinkage**2).sum()
    return improvement if improvement > _MIN_Z_SCORE * variance**0.5 else 0.0
