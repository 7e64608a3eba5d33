"""Ranks candidate settings by cross-validation, each at its best number of passes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leveret.data.folds import Folds
from leveret.errors import DivergedError, SettingsError
from leveret.online.evaluation import MetricsAccumulator
from leveret.online.model_selection.trials import (
    MAX_CANDIDATES_PER_TRIAL,
    FoldPredictions,
    Trial,
    TrialConfig,
    get_trial_key,
    run_trial,
)
from leveret.online.resolution import resolve_config
from leveret.online.settings import Settings
from leveret.parallel.executor import Executor
from leveret.reporting.progress import Progress

_HIGHER_IS_BETTER = ("accuracy", "auc")


@dataclass
class TrialResult:
    """The cross-validated performance of one candidate.

    Attributes
    ----------
    settings : Settings
        The candidate.
    passes : int
        Its best number of passes; 0 if it diverged.
    validation_loss : float
        The value that candidates are ranked by: the loss, or the chosen metric, negated if higher is better.
    losses : list of float
        The held-out loss after each pass.
    metrics : dict
        The held-out metrics after the best pass.
    baseline_metrics : dict
        The same metrics for the best constant prediction.
    example_count : int
        Number of held-out examples behind the metrics.

    Examples
    --------
    >>> import leveret
    >>> best = leveret.tune("examples/houses-train.vw", grid={"l2": [0, 1]}).standings[0]
    >>> best.settings.l2, sorted(best.metrics)
    (0.0, ['mae', 'rmse'])
    """

    settings: Settings
    passes: int = 0
    validation_loss: float = math.inf
    losses: list[float] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    baseline_metrics: dict[str, float] = field(default_factory=dict)
    example_count: int = 0


@dataclass
class CrossValidator:
    """Measures the held-out loss of candidate settings."""

    folds: Folds
    fold_count: int
    trial_config: TrialConfig
    executor: Executor
    progress: Progress
    metric: str | None = None  # by default, candidates are ranked by their training loss function

    def rank_candidates(
        self, candidates: Sequence[Settings], *, compute_all_metrics: bool = True
    ) -> list[TrialResult]:
        """Return the best first. Unless `compute_all_metrics`, only the best of each trial group gets metrics."""
        groups = list(_group_candidates(candidates))
        trials = [Trial(group, fold) for group in groups for fold in range(self.fold_count)]
        predictions = iter(self.executor.map(run_trial, trials, self.folds, self.trial_config))
        results: list[TrialResult] = []
        self.progress.start("comparing")
        for done_count, group in enumerate(groups, 1):
            pooled = _PooledFolds(group, list(itertools.islice(predictions, self.fold_count)))
            group_results = [pooled.create_result(index, self.metric) for index in range(len(group))]
            best_loss = min(result.validation_loss for result in group_results)
            for index, result in enumerate(group_results):
                if result.passes and (compute_all_metrics or result.validation_loss == best_loss):
                    accumulator = pooled.accumulate_metrics(result.passes - 1, index)
                    result.metrics, result.baseline_metrics = (
                        accumulator.compute_metrics(),
                        accumulator.compute_baseline(),
                    )
                    result.example_count = accumulator.example_count
            results += group_results
            self.progress.update(
                done_count * self.fold_count * self.folds.example_count, done_count / len(groups)
            )
        if not any(result.passes for result in results):
            raise DivergedError("training diverged; lower `learning_rate`, or scale down very large values")
        return sorted(results, key=lambda result: result.validation_loss)


def _group_candidates(candidates: Sequence[Settings]) -> Iterator[tuple[Settings, ...]]:
    groups: dict[Settings, list[Settings]] = {}
    for candidate in dict.fromkeys(candidates):
        groups.setdefault(get_trial_key(candidate), []).append(candidate)
    for group in groups.values():
        yield from itertools.batched(group, MAX_CANDIDATES_PER_TRIAL, strict=False)


@dataclass
class _PooledFolds:
    """The folds of one group of candidates, taken together."""

    candidates: tuple[Settings, ...]
    folds: list[FoldPredictions]

    @cached_property
    def mean_losses(self) -> np.ndarray:
        pass_count = max(len(fold.losses) for fold in self.folds)
        weight = sum(float(fold.results["importance"].sum()) for fold in self.folds if fold.fields_by_pass)
        loss_sums = np.sum([fold.get_padded_losses(pass_count) for fold in self.folds], axis=0)
        mean_losses: np.ndarray = loss_sums / (weight or 1)
        return mean_losses

    def accumulate_metrics(self, pass_index: int, candidate_index: int) -> MetricsAccumulator:
        accumulator = MetricsAccumulator(resolve_config(self.candidates[candidate_index]))
        for fold in self.folds:
            accumulator.add_results(fold.get_results(pass_index, candidate_index))
        return accumulator

    def create_result(self, candidate_index: int, metric: str | None) -> TrialResult:
        settings = self.candidates[candidate_index]
        scores = losses = self.mean_losses[:, candidate_index]
        if not np.isfinite(losses).all():
            return TrialResult(settings)
        if metric:
            by_pass = (
                self.accumulate_metrics(index, candidate_index).compute_metrics()
                for index in range(len(losses))
            )
            scores = np.array([_convert_metric_to_loss(metrics, metric) for metrics in by_pass])
        best_index = int(scores.argmin())
        return TrialResult(settings, best_index + 1, float(scores[best_index]), losses.tolist())


def _convert_metric_to_loss(metrics: dict[str, float], metric: str) -> float:
    if math.isnan(metrics.get(metric, math.nan)):
        choices = ", ".join(name for name, value in metrics.items() if not math.isnan(value))
        raise SettingsError(
            f"`metric={metric!r}` is not defined for this task and data; choose from {choices}"
        )
    return -metrics[metric] if metric in _HIGHER_IS_BETTER else metrics[metric]
