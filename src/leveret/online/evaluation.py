"""Metrics of a learner's predictions on labeled examples."""

import numpy as np

from leveret.data.bad_rows import BadRows
from leveret.data.dataset import IterableDataset
from leveret.data.schema import Schema
from leveret.errors import DataError
from leveret.online.config import ModelConfig
from leveret.online.learner import Learner
from leveret.online.prediction import iter_batch_results
from leveret.online.tasks.bandits.off_policy import convert_costs_to_rewards
from leveret.online.tasks.batch_result import ExampleStatus
from leveret.online.tasks.registry import TASKS
from leveret.online.tasks.span_metrics import SpanMetrics, iter_labeled_tags

# Each NumPy call may have to wait for a reader thread to release the GIL, so results are processed in bulk.
_MAX_BUFFERED_RESULTS = 2**15


class MetricsAccumulator:
    def __init__(self, config: ModelConfig, schema: Schema | None = None) -> None:
        self.example_count = 0
        self._metrics = TASKS[config.task.name].create_metrics(config)
        self._reports_rewards = schema is not None and schema.reward is not None
        self._buffer: list[np.ndarray] = []
        self._flushed_count = 0

    def add_results(self, results: np.ndarray, status: ExampleStatus = ExampleStatus.LABELED) -> None:
        """Add the results that have this status."""
        is_selected = results["status"] == status
        self._buffer.append(results if is_selected.all() else results[is_selected])
        self.example_count += len(self._buffer[-1])
        if self.example_count - self._flushed_count >= _MAX_BUFFERED_RESULTS:
            self._flush_buffer()

    def compute_metrics(self) -> dict[str, float]:
        self._flush_buffer()
        metrics = self._metrics.compute_metrics()
        return convert_costs_to_rewards(metrics) if self._reports_rewards and metrics else metrics

    def compute_baseline(self) -> dict[str, float]:
        """Return the metrics of the best constant prediction, where they are known."""
        self._flush_buffer()
        return self._metrics.compute_baseline()

    def _flush_buffer(self) -> None:
        if self._buffer:
            # Concatenating bytes is faster than concatenating records.
            results = np.concatenate([each.view(np.uint8) for each in self._buffer]).view(
                self._buffer[0].dtype
            )
            self._buffer, self._flushed_count = [], self.example_count
            self._metrics.add_results(results, results["importance"].copy())


def evaluate_dataset(
    learner: Learner, dataset: IterableDataset, bad_rows: BadRows | None = None
) -> dict[str, float]:
    accumulator, span_metrics = MetricsAccumulator(learner.config, learner.schema), SpanMetrics()
    has_known_label = learner.config.task.name != "multiclass"
    for batch, batch_result, runner in iter_batch_results(learner, dataset, bad_rows):
        has_known_label = has_known_label or bool((batch.get_arrays()["entries"]["output"] >= 0).any())
        accumulator.add_results(batch_result.get_results())
        if learner.task_spec.is_sequence and runner.task.classes is not None:
            span_metrics.add_sequences(iter_labeled_tags(batch, batch_result, runner.task.classes.names))
    source_name = dataset.info.name
    if not accumulator.example_count:
        raise DataError(
            "no example has a label, so there is nothing to compare predictions with", source_name
        )
    if not has_known_label:
        raise DataError(
            "no label is one of the model's classes; spell them as in the training data", source_name
        )
    return {
        "examples": accumulator.example_count,
        **accumulator.compute_metrics(),
        **span_metrics.compute_metrics(),
    }
