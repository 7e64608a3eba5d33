"""Explains a sparse linear model: each feature's effect on a dataset, and its contribution to one prediction."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from leveret.data.bad_rows import BadRows
from leveret.data.batch import Batch
from leveret.errors import DataError
from leveret.lasso.labels import ClassLabel, Labels
from leveret.reporting.explanation import Explanation, FeatureContribution, FeatureEffect, RowContributions

_EFFECT_DEFINITION = (
    "With data, a feature's effect is its weight times its standard deviation; without, just its weight."
)


class LinearPredictor(NamedTuple):
    """What the explainer needs to know about a model."""

    feature_names: list[str]
    coefficients: np.ndarray
    centers: np.ndarray  # what the reader subtracts from each feature
    intercept: float
    link: Callable[[np.ndarray], np.ndarray]  # from margins to predictions
    classes: list[ClassLabel] | None
    summary: str


class ScoredRows(NamedTuple):
    """Consecutive rows and their margins."""

    columns: np.ndarray | sparse.sparray  # the model's features minus their centers
    margins: np.ndarray  # NaN for a skipped row
    labels: Labels | None = None
    batch: Batch | None = None


def explain_predictor(model: LinearPredictor, chunks: Iterable[ScoredRows], bad_rows: BadRows) -> Explanation:
    """Measure the features' effects on `chunks`. Without rows, an effect is the coefficient."""
    row_count = 0
    nonzero_counts, sums, sum_squares = np.zeros((3, len(model.coefficients)))
    for chunk in chunks:
        columns = sparse.csr_array(chunk.columns, dtype=np.float64)
        columns.sum_duplicates()
        row_count += int(np.count_nonzero(~np.isnan(chunk.margins)))
        nonzero_counts += (columns != 0).sum(0)
        sums += columns.sum(0)
        sum_squares += (columns * columns).sum(0)
    stds = np.sqrt(np.maximum(sum_squares - sums**2 / row_count, 0) / row_count) if row_count else 1.0
    effects = model.coefficients * stds
    class_note = f"; positive weights favour {model.classes[1]!r}" if model.classes else ""
    return Explanation(
        summary=f"{'logistic' if model.classes else 'squared'} loss, {model.summary}",
        bad_rows=bad_rows,
        rank_features=functools.partial(
            _rank_features, model, effects, nonzero_counts if row_count else None
        ),
        columns=("feature", "weight", "effect", "rows") if row_count else ("feature", "weight"),
        notes=(model.summary + class_note,),
        effect_definition=_EFFECT_DEFINITION,
    )


def _rank_features(
    model: LinearPredictor, effects: np.ndarray, row_counts: np.ndarray | None, count: int
) -> list[FeatureEffect]:
    return [
        FeatureEffect(
            name=model.feature_names[index],
            of_class=None,
            weight=float(model.coefficients[index]),
            effect=float(effects[index]),
            rows=None if row_counts is None else int(row_counts[index]),
        )
        for index in np.argsort(-abs(effects), kind="stable")[:count]
    ]


def compute_contributions(model: LinearPredictor, chunks: Iterable[ScoredRows], row: int) -> RowContributions:
    """Split the margin of a row, counted from 1, into the intercept and one term per feature."""
    preceding_count = 0
    for chunk in chunks:
        if 0 <= (index := row - preceding_count - 1) < len(chunk.margins):
            margin = chunk.margins[index]
            if np.isnan(margin):
                raise DataError(f"row {row:,} was skipped as a bad row; choose another `row`")
            values = sparse.csr_array(chunk.columns[[index]]).toarray()[0] + model.centers
            terms = zip(model.feature_names, values.tolist(), model.coefficients.tolist(), strict=True)
            contributions = [
                FeatureContribution(name, value, weight, value * weight)
                for name, value, weight in terms
                if value
            ]
            contributions.sort(key=lambda contribution: -abs(contribution.share))
            positive_class = model.classes[1] if model.classes else None
            prediction = float(model.link(margin))
            return RowContributions(prediction, positive_class, float(margin), model.intercept, contributions)
        preceding_count += len(chunk.margins)
    raise DataError(f"there is no row {row:,}; `row` must be between 1 and {preceding_count:,}")
