"""Primitives for sampling and shuffling rows."""

from collections.abc import Iterable

import numpy as np

from leveret.data.batch import Batch

_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2
# Rows count as sorted if adjacent label ranks differ by less than this fraction of what random pairs do.
_SORTED_THRESHOLD = 0.5


def hash_to_unit_interval(keys: np.ndarray) -> np.ndarray:
    """Map each uint64 key to a pseudorandom number in [0, 1), after SplitMix64.

    With row numbers as keys, a draw does not depend on how the rows are batched.
    """
    hashes = keys * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(multiplier)
    draws: np.ndarray = hashes / 2.0**64
    return draws


def partition_low_discrepancy(
    item_count: int, partition_count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Partition `range(item_count)` so that each partition is spread evenly over the whole range.

    Items are ordered by the fractional parts of the golden ratio's multiples, a low-discrepancy sequence.
    """
    order = np.argsort((np.arange(item_count) * _INVERSE_GOLDEN_RATIO + rng.random()) % 1)
    return np.array_split(order, min(partition_count, item_count))


def is_sorted_by_label(batches: Iterable[Batch], rows_per_batch: int = 4096) -> bool:
    """Decide by the first rows of `batches`, which together should span the data.

    Shuffling blocks does not undo such an order: the rows of a block share a label, and often a user or a
    source, whose weights would then learn that label in a burst.
    """
    labels = [label for batch in batches for label in _get_label_keys(batch, rows_per_batch)]
    if len(labels) < 2:
        return False
    rank_by_label = {label: rank for rank, label in enumerate(sorted(set(labels)))}
    ranks = np.array([rank_by_label[label] for label in labels])
    shuffled_distance = np.abs(np.diff(np.random.default_rng(0).permutation(ranks))).mean()
    return bool(np.abs(np.diff(ranks)).mean() < _SORTED_THRESHOLD * shuffled_distance)


def _get_label_keys(batch: Batch, row_count: int) -> list[tuple[float, bytes]]:
    """Return sort keys in input order: (value, b"") for a numeric label, and (0, name) for a class name."""
    arrays = batch.get_arrays()
    lines = arrays["lines"][np.argsort(arrays["lines"]["number"])[:row_count]]
    is_numeric = ~np.isnan(lines["label"])
    entries = lines["entries"][~is_numeric]
    name_ranges = arrays["entries"]["name"][entries["start"][entries["end"] > entries["start"]]]
    text = arrays["text"].tobytes()
    numeric_keys = [(value, b"") for value in lines["label"][is_numeric].tolist()]
    return numeric_keys + [(0, text[start:end]) for start, end in name_ranges.tolist()]
