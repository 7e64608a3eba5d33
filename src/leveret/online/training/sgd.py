"""Online (stochastic gradient) passes of one learner, and the callbacks that only they use."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import override

import numpy as np

from leveret.data.bad_rows import BadRows
from leveret.data.batch import SKIPPED_KIND, Batch
from leveret.data.dataset import IndexedDataset
from leveret.data.samplers import Sampler
from leveret.online.evaluation import MetricsAccumulator
from leveret.online.learner import Learner
from leveret.online.tasks.batch_result import BatchResult, ExampleStatus
from leveret.online.training.loop import Callback, Solver, TrainingRun


@dataclass
class SGDSolver(Solver):
    """Updates the learner on each example, in the sampler's order."""

    learner: Learner
    sampler: Sampler
    _: KW_ONLY
    update_weights: bool = True
    labels_are_encoded: bool = False  # the batches are in memory, and their labels have been registered
    advance_schedules: bool = True  # after each pass: learning-rate decay, and the policy mix of sequences
    prefault_thread_count: int = (
        0  # touch a large table's pages in parallel, once the first batch shows its use
    )

    @override
    def run_pass(self, run: TrainingRun) -> None:
        learner, update_weights = self.learner, self.update_weights
        return_class_scores = any(callback.needs_class_scores for callback in run.callbacks)
        for batch, holdout_mask in self.sampler.iter_pass():
            if not self.labels_are_encoded:
                learner.register_labels(batch, update_weights=update_weights)
            if self.prefault_thread_count and len(batch):
                table = learner.optimizers["weights"].weights
                table.prefault_pages(batch.get_arrays()["hashes"], self.prefault_thread_count)
                self.prefault_thread_count = 0
            if not self.sampler.preserves_line_numbers:
                batch.bad_rows.clear()  # `register_all_labels` has counted them
            batch_result = learner.training_runner.run_batch(
                batch, update_weights, holdout_mask, return_class_scores
            )
            for callback in run.callbacks:
                callback.on_batch_end(run, batch, batch_result)
        if update_weights and self.advance_schedules:
            learner.end_pass()

    @override
    def sync_learner(self) -> Learner:
        return self.learner

    @override
    def get_weights(self) -> Iterable[tuple[str, np.ndarray]]:
        return self.learner.get_state()

    @override
    def set_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.learner.set_state(arrays)


@dataclass(kw_only=True)
class ResultRecorder(Callback):
    """Fills the report with the losses and diagnostics of SGD passes. It must precede callbacks that read them."""

    has_holdout: bool = False
    compute_metrics: bool = False  # of the first pass or, with a holdout, of every pass

    @override
    def on_pass_begin(self, run: TrainingRun) -> None:
        if self.compute_metrics and (self.has_holdout or run.current_pass.number == 1):
            learner = run.solver.sync_learner()
            run.current_pass.evaluation = MetricsAccumulator(learner.config, learner.schema)

    @override
    def on_batch_end(self, run: TrainingRun, batch: Batch, batch_result: BatchResult) -> None:
        metrics, results = run.current_pass, batch_result.get_results()
        metrics.example_count += len(batch)
        run.report.training_curve.add_results(results, metrics.trained)
        if self.has_holdout:
            metrics.held_out.add_results(results, ExampleStatus.HOLDOUT)
        if metrics.evaluation:
            metrics.evaluation.add_results(
                results, ExampleStatus.HOLDOUT if self.has_holdout else ExampleStatus.LABELED
            )
        if metrics.number == 1:
            run.report.diagnostics.bad_rows.add_batch(batch)

    @override
    def on_pass_end(self, run: TrainingRun) -> None:
        run.current_pass.validation_loss = run.current_pass.held_out.loss

    @override
    def on_train_end(self, run: TrainingRun) -> None:
        learner, diagnostics = run.solver.sync_learner(), run.report.diagnostics
        diagnostics.unmatched_crosses = learner.find_unmatched_crosses()
        diagnostics.absent_namespaces = learner.find_absent_namespaces()


class LearningRateAnnealing(Callback):
    """Lowers the learning rate quadratically over the second half of the passes, which removes gradient noise."""

    @override
    def on_pass_begin(self, run: TrainingRun) -> None:
        self._factor = min(2 * (1 - (run.current_pass.number - 1) / run.max_passes), 1) ** 2
        run.solver.sync_learner().scale_learning_rate(self._factor)

    @override
    def on_pass_end(self, run: TrainingRun) -> None:
        run.solver.sync_learner().scale_learning_rate(1 / self._factor)


def register_all_labels(learner: Learner, dataset: IndexedDataset) -> tuple[BadRows, np.ndarray]:
    """Validate the labels in input order, where line numbers are known, as must precede any shuffle.

    Returns the bad rows, and the total importance weight of each class.
    """
    bad_rows, class_totals = BadRows(), np.zeros(0)
    for batch in dataset.iter_batches(allow_empty=True):
        learner.register_labels(batch)
        bad_rows.add_batch(batch)
        if learner.task_spec.has_single_class:
            class_totals = np.pad(class_totals, (0, len(learner.settings.classes) - len(class_totals)))
            class_totals += _sum_class_weights(batch, len(class_totals))
    return bad_rows, class_totals


def _sum_class_weights(batch: Batch, class_count: int) -> np.ndarray:
    arrays = batch.get_arrays()
    lines = arrays["lines"]
    has_class = (lines["entries"]["end"] > lines["entries"]["start"]) & (lines["kind"] != SKIPPED_KIND)
    class_indices = arrays["entries"]["output"][lines["entries"]["start"][has_class]]
    return np.bincount(class_indices, lines["importance"][has_class], class_count)
