"""Label and feature statistics, from which unset options are inferred."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from leveret.data.batch import SKIPPED_KIND, Batch
from leveret.data.dataset import IterableDataset
from leveret.errors import DataError
from leveret.online.settings import MAX_CLASSES
from leveret.reporting.progress import Progress

_MAX_SAMPLED_FEATURES = 2**21
_HASH_SAMPLING_RATIO = 64
_MAX_CLASSES_FOR_FAST_CHECK = 32


class Location(NamedTuple):
    source: str
    line: int
    byte_offset: int

    def create_error(self, message: str) -> DataError:
        return DataError(message, self.source, self.line, 0, self.byte_offset)


@dataclass
class DatasetStats:
    """What task inference and automatic configuration need to know about the data."""

    example_count: int = 0
    feature_count: int = 0
    numeric_label_count: int = 0
    label_mean: float = 0.0
    label_squared_deviations: float = 0.0
    string_label_count: int = 0
    # Each distinct label with its first occurrence. Collection stops once there are more than MAX_CLASSES.
    numeric_labels: dict[float, Location] = field(default_factory=dict)
    string_labels: dict[str, Location] = field(default_factory=dict)
    numeric_label_texts: dict[float, str] = field(default_factory=dict)
    sampled_hashes: list[np.ndarray] = field(default_factory=list)  # a fixed fraction of the first features'

    @classmethod
    def from_batches(cls, batches: Iterable[Batch]) -> Self:
        stats = cls()
        for batch in batches:
            stats.add_batch(batch)
        return stats

    @classmethod
    def from_parts(cls, parts: list[DatasetStats]) -> Self:
        """Combine the statistics of shards. The largest one provides the sample of hashes."""
        total = cls(sampled_hashes=max(parts, key=lambda part: part.feature_count).sampled_hashes)
        for part in parts:
            total._add_moments(part.numeric_label_count, part.label_mean, part.label_squared_deviations)
            total.example_count += part.example_count
            total.feature_count += part.feature_count
            total.string_label_count += part.string_label_count
            total.numeric_labels = part.numeric_labels | total.numeric_labels
            total.string_labels = part.string_labels | total.string_labels
            total.numeric_label_texts = part.numeric_label_texts | total.numeric_label_texts
        return total

    @property
    def label_std(self) -> float:
        return math.sqrt(self.label_squared_deviations / max(self.numeric_label_count, 1))

    @property
    def distinct_label_count(self) -> int:
        return len(self.numeric_labels) + len(self.string_labels)

    @property
    def has_labels(self) -> bool:
        return bool(self.numeric_label_count or self.distinct_label_count)

    def list_class_names(self) -> list[str]:
        return [*self.numeric_label_texts.values(), *self.string_labels]

    def estimate_distinct_features(self, sample_fraction: float = 1.0) -> float:
        """Extrapolate by Heaps' law to data of which these statistics cover `sample_fraction`."""
        hashes = np.concatenate([np.zeros(0, np.uint32), *self.sampled_hashes])
        half_count, full_count = (
            len(find_unique_hashes(hashes[: len(hashes) // 2])),
            len(find_unique_hashes(hashes)),
        )
        doublings = math.log2(max(self.feature_count / _MAX_SAMPLED_FEATURES, 1) / sample_fraction)
        return (
            _HASH_SAMPLING_RATIO * full_count * math.pow(min(full_count / max(half_count, 1), 2), doublings)
        )

    def add_batch(self, batch: Batch) -> None:
        hashes = batch.get_arrays()["hashes"]
        if self.feature_count < _MAX_SAMPLED_FEATURES:
            first = hashes[: _MAX_SAMPLED_FEATURES - self.feature_count]
            self.sampled_hashes.append(first.take(np.flatnonzero(first & (_HASH_SAMPLING_RATIO - 1) == 0)))
        self.feature_count += len(hashes)
        self.add_labels(batch)

    def add_labels(self, batch: Batch) -> None:
        arrays = batch.get_arrays()
        lines = (
            arrays["lines"][arrays["lines"]["kind"] != SKIPPED_KIND] if batch.bad_rows else arrays["lines"]
        )
        self.example_count += len(batch)
        if len(labels := lines["label"][~np.isnan(lines["label"])].astype(np.float64)):
            self._add_moments(len(labels), float(labels.mean()), float(labels.var()) * len(labels))
        known = list(self.numeric_labels) if len(self.numeric_labels) <= _MAX_CLASSES_FOR_FAST_CHECK else []
        are_all_known = np.isin(np.ascontiguousarray(arrays["entries"]["number"]), known).all()
        if not are_all_known and self.distinct_label_count <= MAX_CLASSES:
            self._add_distinct_labels(batch, lines, arrays["entries"], arrays["text"].tobytes())

    def _add_moments(self, count: int, mean: float, squared_deviations: float) -> None:
        if count:
            total, shift = self.numeric_label_count + count, mean - self.label_mean
            self.label_squared_deviations += (
                squared_deviations + shift**2 * self.numeric_label_count * count / total
            )
            self.label_mean += shift * count / total
            self.numeric_label_count = total

    def _add_distinct_labels(self, batch: Batch, lines: np.ndarray, entries: np.ndarray, text: bytes) -> None:
        starts = lines["entries"]["start"]
        counts = (lines["entries"]["end"] - starts).astype(np.int64)
        entries = entries[np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())]
        line_numbers = np.repeat(lines["number"], counts).astype(np.int64) + batch.first_line
        is_string = np.isnan(entries["number"])
        self.string_label_count += int(is_string.sum())
        values, first_indices = np.unique(entries["number"][~is_string], return_index=True)
        for value, index in zip(
            values.tolist(), np.flatnonzero(~is_string)[first_indices].tolist(), strict=True
        ):
            if value not in self.numeric_labels:
                start, end = entries["name"][index]
                self.numeric_labels[value] = Location(
                    batch.source, int(line_numbers[index]), batch.byte_offset
                )
                self.numeric_label_texts[value] = text[start:end].decode()
        names = [text[start:end] for start, end in entries["name"][is_string].tolist()]
        first_lines = dict(zip(names[::-1], line_numbers[is_string][::-1].tolist(), strict=True))
        for name, line in first_lines.items():
            location = Location(batch.source, line, batch.byte_offset)
            self.string_labels.setdefault(name.decode(errors="surrogateescape"), location)


def read_dataset_stats(dataset: IterableDataset, progress: Progress) -> DatasetStats:
    progress.start("reading")
    return DatasetStats.from_batches(progress.track_batches(dataset.iter_batches(), dataset.info.total_bytes))


def find_unique_hashes(hashes: np.ndarray) -> np.ndarray:
    """Sorting is several times faster than np.unique's hash table."""
    ordered = np.sort(hashes)
    return ordered.compress(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)])
