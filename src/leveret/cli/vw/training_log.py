"""The callback that reports an online model's training as Vowpal Wabbit does."""

import copy
import math
from typing import override

import numpy as np

from leveret.cli.vw.progress import ProgressTable, format_mean
from leveret.data.batch import Batch
from leveret.data.streams import STDIN
from leveret.online.learner import Learner
from leveret.online.tasks.batch_result import BatchResult, ExampleStatus
from leveret.online.tasks.result_sums import ResultSums, sum_results
from leveret.online.training.loop import Callback, TrainingRun
from leveret.online.training.report import LossAccumulator, TrainingReport
from leveret.online.vw.flags import ParsedFlags
from leveret.reporting.metrics import WeightedMean

_OUTPUT_TITLES = {
    "final_regressor": "final_regressor",
    "predictions": "predictions",
    "raw_predictions": "raw predictions",
}


class TrainingLog(Callback):
    def __init__(self, learner: Learner, flags: ParsedFlags) -> None:
        self.table = ProgressTable(flags)
        self.pass_count = 0
        self._learner, self._flags = learner, flags
        self._needs_totals = "quiet" not in flags or bool(flags.keys() & {"readable_model", "invert_hash"})
        self._distinct_labels: set[float] = set()  # no longer extended once there are more than two
        self._log_loss = WeightedMean()
        self._holdout_loss, self._last_row_holdout_loss = LossAccumulator(), LossAccumulator()

    def print_settings(self, files: list[str], cache: str | None) -> None:
        settings, flags = self._learner.settings, self._flags
        lines = [f"{title} = {flags[name]}" for name, title in _OUTPUT_TITLES.items() if name in flags]
        if "testonly" in flags:
            lines.append("only testing")
        self.table.print_lines(
            *lines,
            f"using cache_file = {cache}" if cache else "using no cache",
            f"Reading datafile = {' '.join('stdin' if name == STDIN else name for name in files) or 'none'}",
            f"num sources = {len(files)}",
            f"Num weight bits = {settings.bits}",
            f"learning rate = {settings.learning_rate:g}",
            f"initial_t = {settings.initial_t:g}",
            f"power_t = {settings.power_t:g}",
        )

    @override
    def on_train_begin(self, run: TrainingRun) -> None:
        self.table.print_header()

    @override
    def on_batch_end(self, run: TrainingRun, batch: Batch, batch_result: BatchResult) -> None:
        if not self._needs_totals or not len(batch):
            return
        results = batch_result.get_results()
        start = 0
        while start < len(results):
            remaining_weight = self.table.next_row_weight - self.table.weight
            sums = sum_results(
                results[start:], ExampleStatus.LABELED, ExampleStatus.UNLABELED, max_weight=remaining_weight
            )
            self._add_results(sums, results[start : start + sums.row_count])
            start += sums.row_count
            if sums.example_count and sums.weight >= remaining_weight:
                prediction = self._learner.training_runner.get_prediction(batch, batch_result, start - 1)
                self._print_row(results[start - 1], prediction)

    @override
    def on_pass_end(self, run: TrainingRun) -> None:
        self.pass_count += 1
        self._holdout_loss, self._last_row_holdout_loss = LossAccumulator(), LossAccumulator()

    def print_summary(self, report: TrainingReport) -> None:
        holdout_loss = report.passes[report.best_pass - 1].held_out.loss if report.best_pass else None
        details = [f"average multiclass log loss = {self._log_loss.value:f}"] if self._log_loss.weight else []
        constant, constant_loss = self._compute_best_constant()
        if constant is not None:
            details.append(f"best constant = {constant:f}")
        if constant_loss is not None:
            details.append(f"best constant's loss = {constant_loss:f}")
        self.table.print_summary(self.pass_count, holdout_loss, details)

    def _add_results(self, sums: ResultSums, results: np.ndarray) -> None:
        table, settings = self.table, self._learner.settings
        table.example_count += sums.example_count
        table.feature_count += sums.feature_count
        table.weight += sums.weight
        table.labeled_weight += sums.labeled_weight
        table.loss_sum += sums.loss_sum
        if sums.example_count < sums.row_count:
            self._holdout_loss.add_results(results, ExampleStatus.HOLDOUT)
        if settings.task in ("regression", "binary"):
            scale, offset = (1, 0) if settings.task == "regression" else (2, -1)  # class indices to -1 and 1
            table.label_sum += scale * sums.label_sum + offset * sums.labeled_weight
            if len(self._distinct_labels) <= 2:
                self._distinct_labels.update(scale * label + offset for label in sums.distinct_labels)
        elif settings.task == "multiclass" and settings.prediction == "probabilities":
            labeled = results[results["status"] == ExampleStatus.LABELED]
            self._log_loss.add(labeled["log_loss"], labeled["importance"])

    def _print_row(self, result: np.void, prediction: object) -> None:
        current, previous, holdout_losses = self._holdout_loss, self._last_row_holdout_loss, None
        if self.pass_count > 0 and current.weight > 0:
            holdout_losses = (
                format_mean(current.loss_sum, current.weight),
                format_mean(current.loss_sum - previous.loss_sum, current.weight - previous.weight),
            )
        self.table.print_row(
            self._format_label(result),
            self._format_prediction(prediction),
            result["feature_count"],
            holdout_losses,
        )
        self._last_row_holdout_loss = copy.copy(current)

    def _format_label(self, result: np.void) -> str:
        task, label = self._learner.settings.task, result["label"]
        if result["status"] != ExampleStatus.LABELED:
            return "unknown"
        if task in ("regression", "binary"):
            return f"{label if task == 'regression' else 2 * label - 1:.4f}"
        if task == "multiclass" and label >= 0:
            return self._learner.settings.classes[int(label)]
        return "known"

    def _format_prediction(self, prediction: object) -> str:
        task = self._learner.settings.task
        if task in ("regression", "binary") and not isinstance(prediction, str):
            return f"{prediction:.4f}"
        if isinstance(prediction, list):
            return " ".join(map(str, prediction))
        if not isinstance(prediction, dict):
            return str(prediction)
        if self._learner.task.prediction_type == "probabilities":
            best = max(prediction, key=prediction.__getitem__)
            return f"{best}({prediction[best]:.0%})"
        select_best = max if task == "multiclass" else min  # of scores, or else of costs
        return str(select_best(prediction, key=prediction.__getitem__))

    def _compute_best_constant(self) -> tuple[float | None, float | None]:
        """Return the best constant prediction and its loss, which is known only for at most two distinct labels."""
        loss, labels = self._learner.settings.loss, self._distinct_labels
        if not labels or not self.table.labeled_weight or loss not in ("squared", "logistic", "hinge"):
            return None, None
        mean = self.table.label_sum / self.table.labeled_weight
        if loss == "squared":
            return mean, (max(labels) - mean) * (mean - min(labels)) if len(labels) <= 2 else None
        if loss == "hinge" or abs(mean) == 1:
            return 1.0 if mean > 0 else -1.0, 1 - abs(mean) if loss == "hinge" else math.log1p(math.exp(-1))
        positive, negative = (1 + mean) / 2, (1 - mean) / 2
        return math.log(positive / negative), -(positive * math.log(positive) + negative * math.log(negative))
