"""Clips extreme feature values. One such value would make all later normalized steps of its feature vanish."""

import numpy as np

from leveret.data.batch import Batch
from leveret.errors import DataError

_OUTLIER_RATIO = 1000.0
_MIN_INLIER_COUNT = 20
_MAX_OUTLIER_COUNT = 3  # per feature and batch
_MAX_EXAMINED_FEATURES = 16
_PRECHECK_VALUE_COUNT = 4096  # for most features, the first values already rule out an outlier


def clip_outliers(batch: Batch) -> list[DataError]:
    """Clip, in place, values of at least 1,000 that are at least 1,000 times all others of their feature.

    Returns a warning with the location of each.
    """
    arrays = batch.get_arrays()
    hashes, values = arrays["hashes"], arrays["values"]
    warnings = []
    max_magnitude = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    threshold = _OUTLIER_RATIO
    while threshold <= max_magnitude:
        features, counts = np.unique(hashes[np.abs(values) >= threshold], return_counts=True)
        for feature in features[counts <= _MAX_OUTLIER_COUNT][:_MAX_EXAMINED_FEATURES]:
            leading = np.abs(values[:_PRECHECK_VALUE_COUNT][hashes[:_PRECHECK_VALUE_COUNT] == feature])
            if ((leading < threshold) & (leading * _OUTLIER_RATIO > max_magnitude)).any():
                continue
            indices = np.flatnonzero(hashes == feature)
            magnitudes = np.abs(values[indices])
            inliers = magnitudes[magnitudes < threshold]
            if len(inliers) >= _MIN_INLIER_COUNT and (limit := float(inliers.max())):
                for index in indices[magnitudes >= max(threshold, _OUTLIER_RATIO * limit)].tolist():
                    clipped = np.copysign(limit, values[index])
                    message = (
                        f"outlier clipped: value {values[index]:g} is at least {_OUTLIER_RATIO:g} times "
                        f"the feature's other values; clipped to {clipped:g}"
                    )
                    line = _find_line_number(batch, index)
                    warnings.append(DataError(message, batch.source, line, byte_offset=batch.byte_offset))
                    values[index] = clipped
        threshold *= _OUTLIER_RATIO
    return warnings


def _find_line_number(batch: Batch, feature_index: int) -> int:
    arrays = batch.get_arrays()
    span_index = np.searchsorted(arrays["spans"]["features"]["end"], feature_index, "right")
    line_index = np.searchsorted(arrays["lines"]["spans"]["end"], span_index, "right")
    return int(batch.first_line + int(arrays["lines"]["number"][line_index]))
