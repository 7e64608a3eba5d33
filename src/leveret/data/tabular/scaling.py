"""Outlier-robust standardization of numeric columns."""

from typing import Any, NamedTuple

import numpy as np

FLOAT32_MAX = float(np.finfo(np.float32).max)
MISSING, LOW, HIGH = 1, 2, 3
FLAG_NAMES = (b"", b"missing", b"low", b"high")  # hashed into weights: a change breaks saved models
_MAX_STANDARD_DEVIATIONS = 30  # values are clipped to this distance from the center
_MAX_SCALED_INLIER = 8
_OUTLIER_INTERDECILE_RANGES = 10
_OUTLIER_GAP_RATIO = 5


class Scaling(NamedTuple):
    """Clips to [`low`, `high`], then standardizes. Fields are floats or, for a matrix, arrays by column."""

    center: Any
    scale: Any
    low: Any
    high: Any

    def transform(self, numbers: np.ndarray) -> np.ndarray:
        """Return standardized float32 values, with 0 for a missing value."""
        values: np.ndarray = np.minimum(np.maximum(numbers, self.low), self.high)
        values -= self.center
        values /= self.scale
        values[np.isnan(values)] = 0
        return values.astype(np.float32)

    def compute_flags(self, numbers: np.ndarray) -> np.ndarray | None:
        """Return MISSING, LOW, HIGH or 0 for each value, or None if no value is missing or clipped."""
        if ((numbers >= self.low) & (numbers <= self.high)).all():
            return None
        is_low, is_high = (numbers < self.low).view(np.uint8), (numbers > self.high).view(np.uint8)
        flags: np.ndarray = MISSING * np.isnan(numbers).view(np.uint8) + LOW * is_low + HIGH * is_high
        return flags

    def validate(self) -> Scaling:
        """Check the fields loaded from a model file, and return them as floats or arrays."""
        fields = np.array(self, np.float64)
        if not (np.isfinite(fields).all() and (fields[1] > 0).all()):
            raise ValueError("the scale of a column is not a positive number")
        return Scaling(*(fields if fields.ndim > 1 else fields.tolist()))


def fit_scaling(sample: np.ndarray) -> Scaling:
    """Fit each column of the matrix `sample`, in which NaN is missing.

    An outlier lies far outside the central 80% of the values and beyond a wide gap. The center and scale exclude
    outliers. A column that is mostly zero is not centered, so that it stays sparse.
    """
    values = np.array(sample.T, np.float64, order="C")
    is_sparse = 2 * (values == 0).sum(axis=1) > (~np.isnan(values)).sum(axis=1)
    values[is_sparse[:, None] & (values == 0)] = np.nan
    values.sort(axis=1)
    counts = (~np.isnan(values)).sum(axis=1)
    values[counts == 0, 0] = 0
    columns, last_indices = np.arange(len(values)), np.maximum(counts - 1, 0)
    first_decile, median, last_decile = (
        values[columns, np.rint(quantile * last_indices).astype(int)] for quantile in (0.1, 0.5, 0.9)
    )
    interdecile_range = np.where(last_decile > first_decile, last_decile - first_decile, np.abs(median))
    fence = _OUTLIER_INTERDECILE_RANGES * interdecile_range[:, None]
    # Each pair of adjacent sorted values is tested for a gap.
    distances = values - median[:, None]
    lower, upper = distances[:, :-1], distances[:, 1:]
    is_upper_gap = upper > np.maximum(fence, _OUTLIER_GAP_RATIO * np.abs(lower))
    is_lower_gap = -lower > np.maximum(fence, _OUTLIER_GAP_RATIO * np.abs(upper))
    high = np.min(values[:, :-1], axis=1, where=is_upper_gap, initial=np.inf)
    low = np.max(values[:, 1:], axis=1, where=is_lower_gap, initial=-np.inf)
    is_inlier = (values >= low[:, None]) & (values <= high[:, None])
    inlier_counts = np.maximum(is_inlier.sum(axis=1), 1)
    center = np.where(is_sparse, 0, np.sum(values, axis=1, where=is_inlier) / inlier_counts)
    deviations = np.where(is_inlier, np.abs(values - center[:, None]), 0)
    std = np.sqrt((deviations**2).sum(axis=1) / inlier_counts)
    scale = np.maximum(std, deviations.max(axis=1) / _MAX_SCALED_INLIER)
    scale = np.where(scale > 1e-13 * np.abs(center), scale, np.where(center, np.abs(center), 1))
    low = np.maximum(low, center - _MAX_STANDARD_DEVIATIONS * scale)
    high = np.minimum(high, center + _MAX_STANDARD_DEVIATIONS * scale)
    return Scaling(center, scale, np.minimum(low, center), np.maximum(high, center))


def fit_column_scaling(sample: np.ndarray) -> Scaling:
    return Scaling(*(float(field[0]) for field in fit_scaling(sample[:, None])))


def apply_symmetric_log(numbers: np.ndarray, unit: float) -> np.ndarray:
    """Return sign(x) * log(1 + |x| / `unit`), which is linear near zero."""
    result: np.ndarray = np.copysign(np.log1p(np.abs(numbers) / unit), numbers)
    return result


def mask_overflow(numbers: np.ndarray) -> np.ndarray:
    """Replace values that are not finite in float32 by NaN."""
    return np.where(np.abs(numbers) <= FLOAT32_MAX, numbers, np.nan)
