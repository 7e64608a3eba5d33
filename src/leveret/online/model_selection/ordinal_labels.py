"""Distinguishes ratings and quantities, which call for regression, from classes that happen to be numbered."""

import numpy as np

from leveret.data.batch import Batch
from leveret.data.dataset import IndexedDataset
from leveret.data.folds import Folds
from leveret.data.samplers import SequentialSampler
from leveret.online.learner import Learner
from leveret.online.settings import Settings
from leveret.online.tasks.class_names import parse_class_name
from leveret.online.training.loop import run_passes
from leveret.online.training.sgd import SGDSolver

_RATING_LEVEL_COUNTS = range(5, 12)
_MAX_SAMPLE_EXAMPLES, _MAX_SAMPLE_BYTES = 20_000, 2**24
_MIN_EXPLAINED_VARIANCE, _MIN_ORDER_CORRELATION = 0.45, 0.85
_MAX_FIT_FEATURES, _MAX_FIT_ROWS, _MAX_FIT_RESIDUAL = 16, 2000, 1e-4


def are_labels_ratings(settings: Settings, class_totals: np.ndarray, dataset: IndexedDataset) -> bool:
    """Ratings are consecutive integers with one interior mode, and the scores of adjacent levels correlate."""
    values = [value for value in map(parse_class_name, settings.classes) if isinstance(value, int)]
    if len(values) != len(settings.classes) or len(values) not in _RATING_LEVEL_COUNTS:
        return False
    mode, increments = int(class_totals.argmax()), np.diff(class_totals)
    is_unimodal = (
        0 < mode < len(increments) and (increments[:mode] > 0).all() and (increments[mode:] < 0).all()
    )
    return bool(is_unimodal and (np.diff(values) == 1).all() and _are_class_scores_ordered(settings, dataset))


def _are_class_scores_ordered(settings: Settings, dataset: IndexedDataset) -> bool:
    """Whether the first principal component of the class scores explains much, and orders the classes."""
    learner = Learner(settings)
    batches = list(
        Folds.from_dataset(dataset, np.random.default_rng(0), _MAX_SAMPLE_EXAMPLES, _MAX_SAMPLE_BYTES)
    )
    run_passes(SGDSolver(learner, SequentialSampler(IndexedDataset.from_batches(batches, dataset.info))), 1)
    runner = learner.training_runner
    batch_results = [
        runner.run_batch(batch, update_weights=False, return_class_scores=True) for batch in batches
    ]
    scores = np.concatenate([each.get_class_scores()["score"] for each in batch_results])
    scores = scores.reshape(-1, len(settings.classes))
    with np.errstate(all="ignore"):
        correlations = np.nan_to_num(np.corrcoef((scores - scores.mean(axis=1, keepdims=True)).T))
        variances, components = np.linalg.eigh(correlations)
        order_correlation = np.corrcoef(components[:, -1], np.arange(len(components)))[0, 1]
    is_dominant = variances[-1] > _MIN_EXPLAINED_VARIANCE * len(components)
    return bool(is_dominant and abs(order_correlation) > _MIN_ORDER_CORRELATION)


def are_labels_linear(batch: Batch) -> bool:
    """Whether the labels are exactly linear in a few numeric features, as arbitrary class numbers are not.

    Only features with three or more distinct values count, since indicators can reproduce any numbering.
    """
    if not len(batch) or batch.bad_rows:
        return False
    arrays = batch.get_arrays()
    lines, spans = arrays["lines"][:_MAX_FIT_ROWS], arrays["spans"]["features"]
    row_ends = np.r_[0, spans["end"]][lines["spans"]["end"]].astype(np.intp)
    features, column_indices = np.unique(arrays["hashes"][: row_ends[-1]], return_inverse=True)
    if len(features) > _MAX_FIT_FEATURES:
        return False
    matrix = np.zeros((len(lines), len(features)))
    row_indices = np.repeat(np.arange(len(lines)), np.diff(row_ends, prepend=0))
    np.add.at(matrix, (row_indices, column_indices), arrays["values"][: row_ends[-1]])
    is_labeled = ~np.isnan(lines["label"])
    labels = lines["label"][is_labeled].astype(np.float64)
    numeric_columns = [column for column in matrix[is_labeled].T if len(np.unique(column)) > 2]
    design = np.column_stack([np.ones(len(labels)), *numeric_columns])
    # With no more distinct rows than coefficients, any labels would fit.
    if len(np.unique(labels)) < 3 or len(np.unique(design, axis=0)) <= design.shape[1]:
        return False
    return bool(np.abs(design @ np.linalg.lstsq(design, labels)[0] - labels).max() < _MAX_FIT_RESIDUAL)
