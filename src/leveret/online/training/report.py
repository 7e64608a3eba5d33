"""What a training run measures and warns about."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from leveret.data.bad_rows import BadRows
from leveret.data.batch import Batch
from leveret.data.outliers import clip_outliers
from leveret.errors import DataError
from leveret.online.evaluation import MetricsAccumulator
from leveret.online.learner import LearningCurves
from leveret.online.tasks.batch_result import ExampleStatus
from leveret.online.tasks.result_sums import ResultSums, sum_results

_FIRST_CURVE_POINT = 16
_CURVE_POINT_RATIO = 1.4


@dataclass
class LossAccumulator:
    """A mean loss, weighted by the examples' importance.

    Attributes
    ----------
    example_count : int
        Number of labeled examples.
    weight : float
        Sum of their importance weights.
    loss_sum : float
        Weighted sum of their losses.

    Examples
    --------
    >>> import leveret
    >>> trained = leveret.Model().learn("examples/clicks-train.vw").passes[0].trained
    >>> trained.example_count, trained.loss < 0.69
    (2000, True)
    """

    example_count: int = 0
    weight: float = 0.0
    loss_sum: float = 0.0

    @property
    def loss(self) -> float:
        """The mean loss; NaN without examples."""
        return self.loss_sum / self.weight if self.weight else math.nan

    def add_results(self, results: np.ndarray, status: ExampleStatus) -> None:
        self.add_sums(sum_results(results, status))

    def add_sums(self, sums: ResultSums | LossAccumulator) -> None:
        self.example_count += sums.example_count
        self.weight += sums.weight
        self.loss_sum += sums.loss_sum

    def add_losses(self, importances: np.ndarray, losses: np.ndarray) -> None:
        self.add_sums(
            LossAccumulator(len(losses), float(importances.sum()), float((importances * losses).sum()))
        )

    @classmethod
    def from_parts(cls, parts: Sequence[LossAccumulator]) -> Self:
        total = cls()
        for part in parts:
            total.add_sums(part)
        return total


@dataclass
class HoldoutLosses:
    """The task's own loss on held-out examples, and their log loss, which is NaN without probabilities."""

    task_loss: LossAccumulator = field(default_factory=LossAccumulator)
    log_loss: LossAccumulator = field(default_factory=LossAccumulator)

    def add_results(self, results: np.ndarray) -> None:
        """Overwrites the `loss` field of `results`."""
        self.task_loss.add_results(results, ExampleStatus.HOLDOUT)
        results["loss"] = results["log_loss"]
        self.log_loss.add_results(results, ExampleStatus.HOLDOUT)

    @classmethod
    def from_parts(cls, parts: Sequence[HoldoutLosses]) -> Self:
        return cls(
            LossAccumulator.from_parts([part.task_loss for part in parts]),
            LossAccumulator.from_parts([part.log_loss for part in parts]),
        )


@dataclass
class PassMetrics:
    """The measurements of one pass.

    Attributes
    ----------
    number : int
        Position of the pass, from 1.
    example_count : int
        Number of examples read, with or without a label.
    trained : LossAccumulator
        Progressive loss: each example is predicted before its update. For L-BFGS, the objective.
    held_out : LossAccumulator
        Loss on the held-out examples.
    validation_loss : float
        The value that early stopping monitors; NaN if there is none.

    Examples
    --------
    >>> import leveret
    >>> report = leveret.Model().learn("examples/clicks-train.vw", passes=3, holdout=0.2)
    >>> report.passes[0].number, report.passes[0].example_count
    (1, 2000)
    """

    number: int
    example_count: int = 0
    trained: LossAccumulator = field(default_factory=LossAccumulator)
    held_out: LossAccumulator = field(default_factory=LossAccumulator)
    validation_loss: float = math.nan
    evaluation: MetricsAccumulator | None = (
        None  # of the held-out examples if there are any, else of the others
    )


@dataclass
class LearningCurve:
    """The progressive loss, averaged over exponentially growing intervals."""

    points: list[tuple[int, float]] = field(default_factory=list)  # examples trained on, loss
    _example_count: int = 0
    _interval_end: int = _FIRST_CURVE_POINT
    _interval_loss: LossAccumulator = field(default_factory=LossAccumulator)

    def add_results(self, results: np.ndarray, pass_loss: LossAccumulator) -> None:
        """Also adds to `pass_loss`, which saves a second scan of the results."""
        while len(results):
            sums = sum_results(
                results, ExampleStatus.LABELED, max_examples=self._interval_end - self._example_count
            )
            self._interval_loss.add_sums(sums)
            pass_loss.add_sums(sums)
            self._example_count += sums.example_count
            results = results[sums.row_count :]
            if self._example_count == self._interval_end:
                self.close_interval()

    def close_interval(self) -> None:
        if math.isfinite(self._interval_loss.loss):
            self.points.append((self._example_count, _round_loss(self._interval_loss.loss)))
        self._interval_end, self._interval_loss = (
            int(self._interval_end * _CURVE_POINT_RATIO),
            LossAccumulator(),
        )


@dataclass
class DataDiagnostics:
    """Properties of the training data that deserve a warning."""

    bad_rows: BadRows = field(default_factory=BadRows)
    unlabeled_count: int = 0
    outliers: list[DataError] = field(default_factory=list)
    unmatched_crosses: list[str] = field(default_factory=list)
    absent_namespaces: list[str] = field(default_factory=list)

    def clip_outliers(self, batch: Batch) -> None:
        """A dataset transform that records what it clips."""
        self.outliers += clip_outliers(batch)

    def count_unlabeled_examples(self, metrics: PassMetrics) -> None:
        labeled_count = metrics.trained.example_count + metrics.held_out.example_count
        self.unlabeled_count = max(metrics.example_count - labeled_count - self.bad_rows.count, 0)

    @classmethod
    def from_parts(cls, parts: Sequence[DataDiagnostics]) -> Self:
        """Combine the diagnostics of shards."""
        first_errors = next((part.bad_rows.errors for part in parts if part.bad_rows.count), [])
        return cls(
            BadRows(sum(part.bad_rows.count for part in parts), list(first_errors)),
            sum(part.unlabeled_count for part in parts),
            [outlier for part in parts for outlier in part.outliers],
            _intersect_lists([part.unmatched_crosses for part in parts]),
            _intersect_lists([part.absent_namespaces for part in parts]),
        )

    def format_warnings(self) -> list[str]:
        warnings = []
        if self.bad_rows.count:
            warnings.append(str(self.bad_rows))
        if self.unlabeled_count:
            warnings.append(f"{self.unlabeled_count:,} of the rows had no label, so they were not trained on")
        if self.outliers:
            suffix = f" (and {len(self.outliers) - 1:,} more)" if len(self.outliers) > 1 else ""
            warnings.append(f"{self.outliers[0]}{suffix}")
        warnings += [
            f"the cross {cross!r} never matched; check its namespaces" for cross in self.unmatched_crosses
        ]
        warnings += [
            f"the namespace {name!r} is not in the data; check its spelling"
            for name in self.absent_namespaces
        ]
        return warnings


@dataclass
class TrainingReport:
    """The result of a training run.

    Attributes
    ----------
    passes : list of PassMetrics
        The measurements of each pass.
    best_pass : int
        Number of the pass with the lowest validation loss; 0 if nothing was held out.
    stopped_early : bool
        Whether early stopping ended the run.
    metrics : dict
        Held-out or progressive metrics, if the number of passes was chosen automatically.
    baseline_metrics : dict
        The same metrics for the best constant prediction.
    measured_on : str
        The examples that `metrics` were computed on.

    Examples
    --------
    >>> import leveret
    >>> report = leveret.Model().learn("examples/clicks-train.vw", passes=3, holdout=0.2)
    >>> len(report.passes), report.best_pass > 0
    (3, True)
    """

    passes: list[PassMetrics] = field(default_factory=list)
    best_pass: int = 0
    stopped_early: bool = False
    metrics: dict[str, float] = field(default_factory=dict)
    baseline_metrics: dict[str, float] = field(default_factory=dict)
    measured_on: str = ""
    diagnostics: DataDiagnostics = field(default_factory=DataDiagnostics)
    training_curve: LearningCurve = field(default_factory=LearningCurve)
    holdout_losses: list[float] = field(default_factory=list)  # after each pass

    def summarize_passes(self) -> None:
        self.training_curve.close_interval()
        self.holdout_losses = [metrics.held_out.loss for metrics in self.passes if metrics.held_out.weight]
        evaluation = self.passes[max(self.best_pass - 1, 0)].evaluation
        if evaluation and evaluation.example_count:
            self.metrics, self.baseline_metrics = evaluation.compute_metrics(), evaluation.compute_baseline()
            kind = "held-out examples" if self.best_pass else "examples, each before its update"
            self.measured_on = f"{evaluation.example_count:,} {kind}"

    def get_learning_curves(self) -> LearningCurves:
        """Return them under the keys that a model file stores."""
        examples_per_pass = self.passes[0].trained.example_count
        holdout_curve = [
            (number * examples_per_pass, _round_loss(loss))
            for number, loss in enumerate(self.holdout_losses, 1)
        ]
        return {"training": self.training_curve.points, "held out": holdout_curve}


def _round_loss(loss: float) -> float:
    return float(f"{loss:.4g}")


def _intersect_lists(lists: list[list[str]]) -> list[str]:
    return [name for name in lists[0] if all(name in each for each in lists)]
