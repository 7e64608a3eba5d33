"""Validates a dataset and counts its rows, labels and features, without training on it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from leveret.data.bad_rows import get_row_errors
from leveret.data.batch import SKIPPED_KIND, Batch
from leveret.data.schema import Schema
from leveret.data.source import Source
from leveret.errors import DataError
from leveret.online.inputs import open_examples, resolve_schema
from leveret.online.model_selection.inference import find_inconsistent_labels
from leveret.online.model_selection.stats import DatasetStats, find_unique_hashes
from leveret.online.spec import ModelSpec
from leveret.online.tasks.class_names import sort_class_names

_MIN_HASHES_PER_MERGE = 2**22


@dataclass
class InspectionReport:
    stats: DatasetStats = field(default_factory=DatasetStats)
    schema: Schema | None = None
    error_count: int = 0
    unlabeled_count: int = 0
    feature_count: int = 0
    features_per_namespace: Counter[str] = field(default_factory=Counter)
    distinct_feature_count: int = 0  # by the full 32-bit hash
    colliding_feature_count: int = 0  # distinct features whose slot also holds another

    @property
    def classes(self) -> tuple[str, ...]:
        return sort_class_names(self.stats.list_class_names())

    def add_batch(self, batch: Batch) -> None:
        arrays = batch.get_arrays()
        lines, spans = arrays["lines"], arrays["spans"]
        self.stats.add_batch(batch)
        self.feature_count += batch.feature_count
        has_no_entries = lines["entries"]["start"] == lines["entries"]["end"]
        is_unlabeled = np.isnan(lines["label"]) & has_no_entries & (lines["kind"] != SKIPPED_KIND)
        self.unlabeled_count += int(np.count_nonzero(is_unlabeled))
        _, first_spans, groups = np.unique(spans["group"], return_index=True, return_inverse=True)
        counts = np.bincount(groups, spans["features"]["end"] - spans["features"]["start"])
        for (start, end), count in zip(spans["name"][first_spans].tolist(), counts.tolist(), strict=True):
            namespace = arrays["text"][start:end].tobytes().decode(errors="replace")
            self.features_per_namespace[namespace] += int(count)


def inspect_source(
    source: Source, spec: ModelSpec, on_error: Callable[[DataError], None]
) -> InspectionReport:
    """Read `source` once, and call `on_error` for each error as it is found."""
    spec = spec.infer_bandit_task(source)
    report, settings = InspectionReport(schema=resolve_schema(source, spec, None)), spec.settings

    def report_errors(errors: list[DataError]) -> None:
        report.error_count += len(errors)
        for error in errors:
            on_error(error)

    hashes = np.empty(0, np.uint32)
    pending_hashes: list[np.ndarray] = []
    with open_examples(source, settings, report.schema, keep_names=True) as dataset:
        for batch in dataset.iter_batches():
            report.add_batch(batch)
            report_errors(get_row_errors(batch))
            pending_hashes.append(find_unique_hashes(batch.get_arrays()["hashes"]))
            if sum(map(len, pending_hashes)) > max(_MIN_HASHES_PER_MERGE, len(hashes)):
                hashes, pending_hashes = find_unique_hashes(np.concatenate([hashes, *pending_hashes])), []
    if not (report.stats.numeric_label_count or report.classes or report.error_count):
        report_errors([DataError(dataset.info.unlabeled_message, dataset.info.name)])
    elif settings.task is None:
        report_errors(find_inconsistent_labels(report.stats))
    hashes = find_unique_hashes(np.concatenate([hashes, *pending_hashes]))
    _, features_per_slot = np.unique(hashes & np.uint32(2**settings.bits - 1), return_counts=True)
    report.distinct_feature_count = len(hashes)
    report.colliding_feature_count = int(features_per_slot[features_per_slot > 1].sum())
    return report
