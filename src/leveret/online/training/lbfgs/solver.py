"""Minimizes the mean loss and its penalties by L-BFGS, with one map-reduce over the shards per evaluation."""

import math
from collections.abc import Iterable, Mapping
from typing import override

import numpy as np

from leveret.data.dataset import IndexedDataset
from leveret.errors import DataError, SettingsError
from leveret.online.learner import Arrays, Learner, add_prefix, select_by_prefix
from leveret.online.optimizers.accumulators import get_intercept_slot
from leveret.online.scorers.network import compute_top_bias_input
from leveret.online.scorers.state import merge_prediction_ranges
from leveret.online.settings import Settings
from leveret.online.training.config import TrainConfig
from leveret.online.training.lbfgs.feature_stats import TOP_TABLE, FeatureStats, get_feature_stats
from leveret.online.training.lbfgs.minimizer import LBFGSMinimizer, Regularization
from leveret.online.training.lbfgs.objective import Objective, ObjectiveValue, ParameterLayout, evaluate_shard
from leveret.online.training.loop import Solver, TrainingRun
from leveret.online.training.report import LossAccumulator
from leveret.online.training.shards import ShardedData, select_examples
from leveret.parallel.executor import ThreadExecutor
from leveret.parallel.sparse import find_key_indices, merge_keys
from leveret.reporting.progress import Progress

_SCALE_PRIOR_COUNT = 50  # occurrences after which a feature's own magnitude counts as much as the typical one
_WORK_PER_SHARD = 2**19  # features times lanes
_WORK_SAMPLE_SIZE = 64


def validate_lbfgs_settings(settings: Settings) -> None:
    """L-BFGS needs a loss that is a fixed function of the weights."""
    unsupported = "is not supported with `lbfgs=True`"
    if settings.reduction in ("tournament", "all-pairs"):
        raise SettingsError(f"`reduction={settings.reduction!r}` {unsupported}")
    settings.reject_options(["dropout", "rank", "factorize", "rule"], unsupported)


def choose_gradient_shard_count(learner: Learner, dataset: IndexedDataset) -> int:
    """Return as many shards as are worth their overhead, judged by the work that the first examples take."""
    batch = dataset[next(index for index, size in enumerate(dataset.batch_sizes) if size.example_count)]
    sample, runner = (
        select_examples(batch, np.arange(min(_WORK_SAMPLE_SIZE, len(batch)))),
        learner.create_runner(),
    )
    runner.encode_labels(sample, update_weights=False)
    features_per_example = float(
        runner.run_batch(sample, update_weights=False).get_results()["feature_count"].mean()
    )
    lane_count = sum(optimizer.weights.lane_count for optimizer in learner.optimizers.values())
    work = dataset.example_count * (features_per_example + 8) * (1 + lane_count / 8)
    return 1 << min(int((work / _WORK_PER_SHARD) ** 0.5).bit_length(), 6)


class LBFGSSolver(Solver):
    def __init__(self, learner: Learner, data: ShardedData, config: TrainConfig, progress: Progress) -> None:
        self._learner, self._data, self._config, self._progress = learner, data, config, progress
        self._holdout = config.create_holdout_split(learner.settings.seed)
        self._stats: FeatureStats = data.executor.map_reduce(
            get_feature_stats, FeatureStats.from_parts, data.shards, learner.settings, self._holdout
        )
        if not self._stats.trained.weight:
            raise DataError(data.info.unlabeled_message, data.info.name)
        self._prepare_learner()
        slots = self._stats.get_slots()
        if learner.settings.l1 or learner.settings.l2:  # they also reach weights that the data does not use
            for table_name, optimizer in learner.optimizers.items():
                slots[table_name] = merge_keys(
                    [slots[table_name], *(each for each, _ in optimizer.weights.iter_chunks())]
                )
        self._initialize_minimizer(slots)

    def _prepare_learner(self) -> None:
        """Penalties on the summed loss become the model's own, which are per example."""
        learner, config = self._learner, self._config.lbfgs_config
        for optimizer in learner.optimizers.values():
            optimizer.flush_penalties()
        totals = {"l1": config.total_l1, "l2": config.total_l2}
        if penalties := {
            name: total / self._stats.trained.weight for name, total in totals.items() if total is not None
        }:
            learner.set_state(dict(learner.get_state()), learner.settings.replace(**penalties))
        prediction_range = learner.scorer.arrays["limits"]
        prediction_range[:] = merge_prediction_ranges([prediction_range, self._stats.prediction_range])

    def _initialize_minimizer(self, slots: dict[str, np.ndarray], scales: np.ndarray | None = None) -> None:
        learner, config = self._learner, self._config.lbfgs_config
        self._layout = ParameterLayout(
            slots, {name: each.weights.output_count for name, each in learner.optimizers.items()}
        )
        start = self._layout.read_weights(learner)
        self._scales = self._compute_preconditioner(start) if scales is None else scales
        exempt_indices = self._find_intercept_indices(include_hashed=config.frees_intercept)
        penalty = Regularization(learner.settings.l1, learner.settings.l2, exempt_indices)
        self._minimizer = LBFGSMinimizer(
            start, self._scales, penalty, config, ThreadExecutor(self._data.info.thread_count)
        )
        self._objective = self._data.executor.broadcast(
            Objective(learner.settings, self._holdout, self._layout, learner.scorer.arrays["limits"])
        )

    @override
    def run_pass(self, run: TrainingRun) -> None:
        data, minimizer, trained = self._data, self._minimizer, self._stats.trained
        value: ObjectiveValue = data.executor.map_reduce(
            evaluate_shard, ObjectiveValue.from_parts, data.shards, self._objective, minimizer.trial_point
        )
        gradient = value.compute_mean_gradient(self._layout, trained.weight)
        is_accepted = minimizer.report_evaluation(value.loss_sum / trained.weight, gradient)
        self.has_converged = minimizer.has_converged
        metrics, objective = run.current_pass, minimizer.objective_values[-1]
        metrics.example_count, metrics.held_out = self._stats.example_count, value.holdout_losses.task_loss
        metrics.held_out.example_count = self._stats.holdout_count  # a design matrix omits rows of weight 0
        metrics.trained = LossAccumulator(trained.example_count, trained.weight, objective * trained.weight)
        line = f"pass {metrics.number}: objective {objective:.7g}"
        if is_accepted and metrics.held_out.weight:
            line += f"; held-out loss {metrics.held_out.loss:.6g}"
            log_loss = value.holdout_losses.log_loss.loss  # unlike the error rate, it changes smoothly
            use_log_loss = not (math.isnan(log_loss) or self._config.keeps_last_pass)
            metrics.validation_loss = log_loss if use_log_loss else metrics.held_out.loss
        elif not (is_accepted or self.has_converged):
            line += "; trying another step length"
        self._progress.log_message(line)

    @override
    def sync_learner(self) -> Learner:
        self._layout.write_weights(self._learner, self._minimizer.point)
        return self._learner

    @override
    def get_weights(self) -> Iterable[tuple[str, np.ndarray]]:
        return [("point", self._minimizer.point)]

    @override
    def set_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._minimizer.point = arrays["point"]

    @override
    def get_state(self) -> Arrays:
        return {
            **self._minimizer.get_state(),
            **add_prefix("slots ", self._layout.slots),
            "scales": self._scales,
        }

    @override
    def set_state(self, arrays: Arrays) -> None:
        self._initialize_minimizer(select_by_prefix("slots ", arrays), arrays["scales"])
        self._minimizer.set_state(arrays)
        self.has_converged = self._minimizer.has_converged

    @override
    def finish(self, run: TrainingRun) -> None:
        point = self._minimizer.point
        del self._minimizer  # frees the correction history before the table is filled
        self._layout.write_weights(self._learner, point)
        for optimizer in self._learner.optimizers.values():
            optimizer.arrays["clock"] += self._stats.trained.weight
        run.report.diagnostics = self._stats.diagnostics
        if not (self.has_converged or run.report.stopped_early):
            self._progress.log_message("L-BFGS has not converged yet; more passes would lower the objective")

    def _compute_preconditioner(self, start: np.ndarray) -> np.ndarray:
        """Estimate 1/√curvature from the features' magnitudes. The constants suit a dozen public data sets."""
        settings, example_count = self._learner.settings, self._stats.example_count
        scales = np.empty_like(start)
        loss_curvature = 2.0 if settings.loss in ("squared", "expectile") else 0.03
        pseudo_count = 1000 if settings.l2 else 20
        for table_name, rows in self._layout.iter_table_views(scales):
            mean_squares = np.zeros(len(rows), np.float32)
            slots, sums = self._stats.sums[table_name]
            mean_squares[find_key_indices(slots, self._layout.slots[table_name])] = (
                _smooth_square_sums(sums[:, 0], sums[:, 1], pseudo_count) / example_count
            )
            mean_squares[-1] = 1 + pseudo_count / example_count
            if table_name == TOP_TABLE:
                mean_squares[:], mean_squares[-1] = 0.3, compute_top_bias_input(settings.hidden) ** 2
            elif table_name == "weights" and settings.hidden:
                mean_squares *= 10 / settings.hidden
            curvatures = loss_curvature * mean_squares + np.float32(
                settings.l2 or settings.l1 * (mean_squares == 0)
            )
            rows[:] = np.divide(
                1, np.sqrt(curvatures), where=curvatures > 0, out=np.zeros_like(mean_squares)
            )[:, None]
        if settings.masked:
            is_masked = start == 0
            is_masked[self._find_intercept_indices(include_hashed=False)] = False
            scales[is_masked] = 0
        return scales

    def _find_intercept_indices(self, *, include_hashed: bool) -> np.ndarray:
        """`include_hashed` adds an intercept that lies in the table like any feature."""
        is_intercept = np.zeros(self._layout.size, bool)
        for table_name, rows in self._layout.iter_table_views(is_intercept):
            rows[-1] = True
            table = self._learner.optimizers[table_name].weights
            if include_hashed and not table.has_own_intercept:
                rows[:-1][self._layout.slots[table_name] == get_intercept_slot(table)] = True
        return np.flatnonzero(is_intercept)


def _smooth_square_sums(square_sums: np.ndarray, counts: np.ndarray, pseudo_count: int) -> np.ndarray:
    """Return each feature's sum of x² as if it had `pseudo_count` more occurrences of the typical magnitude.

    Rare features then share one scale. With their own, steps would drift in directions that no example constrains.
    """
    means = square_sums / counts.clip(min=1)
    log_means = np.log(means.clip(min=1e-30))
    typical = np.median(log_means[:: len(log_means) // 2**16 + 1]) if len(log_means) else 0
    shrunk_means = np.exp((counts * log_means + _SCALE_PRIOR_COUNT * typical) / (counts + _SCALE_PRIOR_COUNT))
    smoothed: np.ndarray = np.maximum(shrunk_means * (counts + pseudo_count), square_sums) * (square_sums > 0)
    return smoothed
