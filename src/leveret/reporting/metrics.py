"""Streaming metrics, whose memory does not grow with the number of predictions."""

import math

import numpy as np

_AUC_BIN_BITS = 22
_MAX_PENDING_SCORES = 2**18


class WeightedMean:
    def __init__(self) -> None:
        self.total = self.weight = 0.0

    def add(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.total += float(np.sum(values * weights, dtype=np.float64))
        self.weight += float(np.sum(weights, dtype=np.float64))

    @property
    def value(self) -> float:
        return self.total / self.weight if self.weight else math.nan


class RegressionMetrics:
    """Root mean squared error and mean absolute error."""

    def __init__(self) -> None:
        self._squared_error, self._absolute_error = WeightedMean(), WeightedMean()

    def add(self, predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        errors = predictions.astype(np.float64) - labels
        self._squared_error.add(errors**2, weights)
        self._absolute_error.add(np.abs(errors), weights)

    def result(self) -> dict[str, float]:
        return {"rmse": math.sqrt(self._squared_error.value), "mae": self._absolute_error.value}


class BaselineMetrics:
    """The metrics of the best constant prediction: the mean label, or the class frequencies."""

    def __init__(self) -> None:
        self._class_weights: np.ndarray = np.zeros(0)
        self._shift = 0.0  # the first label; subtracting it avoids cancellation in the variance
        self._mean, self._mean_square = WeightedMean(), WeightedMean()

    def add(self, labels: np.ndarray, weights: np.ndarray, *, is_classification: bool) -> None:
        if is_classification:
            is_known = labels >= 0
            class_count = len(self._class_weights)
            totals = np.bincount(labels[is_known].astype(np.intp), weights[is_known], class_count)
            self._class_weights = totals + np.pad(self._class_weights, (0, len(totals) - class_count))
        elif len(labels):
            if not self._mean.weight:
                self._shift = float(labels[0])
            shifted = labels.astype(np.float64) - self._shift
            self._mean.add(shifted, weights)
            self._mean_square.add(shifted**2, weights)

    def result(self) -> dict[str, float]:
        if self._mean.weight:
            return {"rmse": math.sqrt(max(self._mean_square.value - self._mean.value**2, 0))}
        if not self._class_weights.any():
            return {}
        frequencies = self._class_weights[self._class_weights > 0] / self._class_weights.sum()
        return {
            "accuracy": float(frequencies.max()),
            "auc": 0.5,
            "log_loss": float((frequencies * np.log(1 / frequencies)).sum()),
        }


class BinaryMetrics:
    """Accuracy, AUC and, with `from_logits`, log loss. A score above 0 predicts the positive class.

    The AUC comes from a sparse histogram: scores with the same sign, exponent and first 13 mantissa bits are ties.
    """

    def __init__(self, *, from_logits: bool = True) -> None:
        self._from_logits = from_logits
        self._accuracy, self._log_loss = WeightedMean(), WeightedMean()
        # The histogram: sorted keys and their total weights. A key is a score's bin, then one bit for the class.
        self._keys: np.ndarray = np.zeros(0, np.uint64)
        self._key_weights: np.ndarray = np.zeros(0)
        # Each uint64 packs a key above the bits of a float32 weight, which sorts much faster than pairs.
        self._pending: list[np.ndarray] = []
        self._pending_count = 0

    def add(self, scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> None:
        self._accuracy.add((scores > 0) == is_positive, weights)
        negative_margins = scores * (1 - 2 * is_positive.astype(np.int8))
        losses = np.maximum(negative_margins, 0) + np.log1p(np.exp(-np.abs(negative_margins)))
        self._log_loss.add(losses, weights)
        bits = (scores.astype(np.float32) + np.float32(0)).view(np.int32)  # adding 0 turns -0.0 into 0.0
        sortable_bits = (bits ^ ((bits >> 31) | np.int32(-(2**31)))).view(np.uint32)
        keys = sortable_bits >> (32 - _AUC_BIN_BITS) << 1 | is_positive
        self._pending.append(keys.astype(np.uint64) << 32 | weights.astype(np.float32).view(np.uint32))
        self._pending_count += len(keys)
        if self._pending_count > _MAX_PENDING_SCORES:
            self._merge_pending()

    def _merge_pending(self) -> None:
        if not self._pending_count:
            return
        packed = np.sort(np.concatenate(self._pending))
        keys, weights = _sum_by_key(packed >> 32, packed.astype(np.uint32).view(np.float32))
        keys, weights = np.append(self._keys, keys), np.append(self._key_weights, weights)
        order = np.argsort(keys, kind="stable")
        self._keys, self._key_weights = _sum_by_key(keys[order], weights[order])
        self._pending, self._pending_count = [], 0

    def result(self) -> dict[str, float]:
        self._merge_pending()
        bins, positive_weights = self._keys >> 1, self._key_weights * (self._keys & 1)
        _, negatives = _sum_by_key(bins, self._key_weights - positive_weights)
        _, positives = _sum_by_key(bins, positive_weights)
        pair_weight = negatives.sum() * positives.sum()
        concordant_weight = (positives * (np.cumsum(negatives) - negatives / 2)).sum()
        metrics = {
            "accuracy": self._accuracy.value,
            "auc": float(concordant_weight / pair_weight) if pair_weight else math.nan,
        }
        if self._from_logits:
            metrics["log_loss"] = self._log_loss.value
        return metrics


def _sum_by_key(sorted_keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique keys and the total weight of each."""
    starts = np.flatnonzero(np.append(True, sorted_keys[1:] != sorted_keys[:-1])[: len(sorted_keys)])
    return sorted_keys[starts], np.add.reduceat(weights, starts, dtype=np.float64)
