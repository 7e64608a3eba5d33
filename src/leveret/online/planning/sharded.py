"""Plans parameter averaging or L-BFGS: the task and the classes are fixed for all shards before any of them trains."""

from dataclasses import replace

import numpy as np

from leveret.errors import EmptyDatasetError, SettingsError
from leveret.online.config import FeatureConfig
from leveret.online.features.plan import FeaturePlan
from leveret.online.learner import Learner
from leveret.online.model_selection.inference import apply_balanced_weights, choose_bits, infer_settings
from leveret.online.model_selection.stats import DatasetStats
from leveret.online.planning.plan import TrainingPlan, TrainingRequest
from leveret.online.resolution import BALANCED, is_iid_supervised
from leveret.online.settings import Settings
from leveret.online.tasks.class_names import sort_class_names
from leveret.online.training.averaging import needs_symmetry_breaking
from leveret.online.training.config import TrainConfig
from leveret.online.training.lbfgs.solver import validate_lbfgs_settings
from leveret.online.training.report import DataDiagnostics
from leveret.online.training.sgd import register_all_labels
from leveret.online.training.shards import Shard, ShardedData

_DEFAULT_MAX_AVERAGING_PASSES = 30  # an averaged pass improves less than a sequential one
_DEFAULT_MAX_LBFGS_PASSES = 2000
_SGD_OPTIONS = ("learning_rate", "power_t", "initial_t", "decay")


def validate_sharded_request(request: TrainingRequest) -> None:
    """Reject what can be rejected before any data is read."""
    config, learner = request.config, request.learner
    settings = learner.settings if learner else request.spec.settings
    if not is_iid_supervised(settings):
        raise SettingsError(
            f"`task={settings.task!r}` is not supported with `lbfgs`, `shards`, `workers` or `cluster`"
        )
    if not config.lbfgs:
        return
    if config.passes == 1:
        raise SettingsError(
            "`lbfgs=True` takes its first step after one pass, so `passes` must be at least 2, got 1"
        )
    validate_lbfgs_settings(settings)
    if not (config.lbfgs_config.online_passes or settings.hidden or (learner and learner.is_fitted)):
        settings.reject_options(
            _SGD_OPTIONS, "requires `online_passes` with `lbfgs=True`, which uses a line search"
        )


def plan_sharded_training(request: TrainingRequest, data: ShardedData) -> TrainingPlan[ShardedData]:
    learner, executor = request.learner, data.executor
    should_size_table = "bits" not in request.spec.explicit_options and request.is_new_model
    needs_stats = (
        learner is None
        or should_size_table
        or learner.settings.open_classes
        or learner.settings.classes_may_start_at_zero
    )
    stats = executor.map_reduce(
        _compute_stats if needs_stats else _count_examples, DatasetStats.from_parts, data.shards
    )
    if not stats.example_count:
        raise EmptyDatasetError(data.info.empty_message, data.info.name)
    if learner is None or should_size_table:
        settings = infer_settings(request.get_spec_with_text_defaults().settings, stats, data.info.name)
        if should_size_table:
            settings = settings.replace(bits=choose_bits(settings, stats))
        if request.spec.settings.class_weight == (BALANCED,):
            class_totals = executor.map_reduce(_sum_class_weights, _add_arrays, data.shards, settings)
            settings = apply_balanced_weights(settings, class_totals)
        learner = Learner(settings)
    _register_classes(learner, stats)
    diagnostics = DataDiagnostics(outliers=list(data.outliers))
    find_absent = (
        request.schema is None
        and bool(learner.feature_plan.find_absent_namespaces(()))
        and not learner.is_fitted
    )
    features = learner.config.features if find_absent else None
    shard_diagnostics = executor.map_reduce(
        _diagnose_shard, DataDiagnostics.from_parts, data.shards, features
    )
    diagnostics.outliers += shard_diagnostics.outliers
    diagnostics.absent_namespaces = shard_diagnostics.absent_namespaces
    return TrainingPlan(
        learner, _resolve_passes(request.config, learner, stats.example_count), data, diagnostics
    )


def _resolve_passes(config: TrainConfig, learner: Learner, example_count: int) -> TrainConfig:
    resolved = replace(config.resolve_passes(example_count), shuffle=config.shuffle is not False)
    if not config.lbfgs:
        is_open_ended = config.passes is None and resolved.holdout
        return replace(resolved, passes=_DEFAULT_MAX_AVERAGING_PASSES) if is_open_ended else resolved
    settings, lbfgs_config = learner.settings, config.lbfgs_config
    validate_lbfgs_settings(settings)
    if needs_symmetry_breaking(learner):
        if lbfgs_config.online_passes == 0:
            raise SettingsError(
                "`online_passes=0` requires a trained model: a new network draws its weights in an SGD pass"
            )
        lbfgs_config = replace(lbfgs_config, online_passes=lbfgs_config.online_passes or 1)
    # With a penalty, the optimum is the goal; without one, it would overfit.
    is_penalized = any((settings.l1, settings.l2, lbfgs_config.total_l1, lbfgs_config.total_l2))
    return replace(
        resolved,
        passes=config.passes or _DEFAULT_MAX_LBFGS_PASSES,
        holdout=config.holdout if is_penalized else resolved.holdout,
        lbfgs_config=lbfgs_config,
    )


def _register_classes(learner: Learner, stats: DatasetStats) -> None:
    """Do at once what a single learner does as it meets each label."""
    if learner.settings.classes_may_start_at_zero:
        decisive_label = 0 if 0 in stats.numeric_labels else len(learner.settings.classes)
        learner.register_labels(learner.training_runner.parse_example(f"{decisive_label} |"))
    classes = learner.task.classes
    if learner.settings.open_classes and classes is not None:
        new_names = [name for name in stats.list_class_names() if classes.find(name) is None]
        if new_names:
            learner.update_settings(classes=(*learner.settings.classes, *sort_class_names(new_names)))


def _compute_stats(shard: Shard) -> DatasetStats:
    return DatasetStats.from_batches(shard.dataset.iter_batches(allow_empty=True))


def _count_examples(shard: Shard) -> DatasetStats:
    return DatasetStats(example_count=shard.dataset.example_count)


def _sum_class_weights(shard: Shard, settings: Settings) -> np.ndarray:
    class_totals = register_all_labels(Learner(settings), shard.dataset)[1]
    return np.pad(class_totals, (0, len(settings.classes) - len(class_totals)))


def _add_arrays(arrays: list[np.ndarray]) -> np.ndarray:
    total: np.ndarray = np.sum(arrays, axis=0)
    return total


def _diagnose_shard(shard: Shard, features: FeatureConfig | None) -> DataDiagnostics:
    batches = shard.dataset.iter_batches(allow_empty=True)
    absent_namespaces = FeaturePlan(features).find_absent_namespaces(batches) if features else []
    return DataDiagnostics(outliers=shard.outliers, absent_namespaces=absent_namespaces)
