"""The training entry point: open the data, resolve a plan, and run its solvers through the pass loop."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from leveret.data.dataset import DatasetInfo, IterableDataset
from leveret.data.file_ranges import resolve_error_line
from leveret.data.source import DaskCollection, Source
from leveret.errors import DataError
from leveret.online.inputs import open_examples, resolve_schema
from leveret.online.learner import Learner
from leveret.online.planning.fixed import plan_with_fixed_settings
from leveret.online.planning.plan import TrainingPlan, TrainingRequest
from leveret.online.spec import ModelSpec
from leveret.online.training.config import TrainConfig
from leveret.online.training.loop import Callback
from leveret.online.training.report import TrainingReport
from leveret.online.training.shards import ShardedData
from leveret.online.training.stages import run_sgd_stages
from leveret.parallel.config import LOCAL_EXECUTOR_CONFIG
from leveret.reporting.progress import Progress, format_count

if TYPE_CHECKING:
    from leveret.online.model_selection.search import HyperparameterSearch


class TrainResult(NamedTuple):
    learner: Learner
    report: TrainingReport


def train(
    source: Source | IterableDataset | ShardedData,
    spec: ModelSpec,
    config: TrainConfig,
    *,
    learner: Learner | None = None,
    callbacks: Sequence[Callback] = (),
    progress: Progress | None = None,
    search: HyperparameterSearch | None = None,
) -> TrainResult:
    """Train `learner`, or a new one from `spec`. Use the returned learner, since an untrained one may be replaced.

    A source that is already open, as a dataset or as shards, must suit the learner's settings and schema.
    `search` selects the settings in place of the default comparison, and takes over the workers.
    """
    if not isinstance(source, IterableDataset | ShardedData):
        spec = spec.infer_bandit_task(source)
    if search:
        config = replace(config, executor=LOCAL_EXECUTOR_CONFIG)
    learner = learner or spec.create_learner()
    schema = learner.schema if learner else None
    request = TrainingRequest(spec, config, learner, schema, progress or Progress(quiet=True), search)
    if (
        isinstance(source, ShardedData)
        or config.uses_map_reduce
        or (isinstance(source, DaskCollection) and not search)
    ):
        return _train_on_shards(source, request, callbacks)
    if isinstance(source, IterableDataset):
        return _train_on_dataset(source, request, callbacks)
    may_add_crosses = search is not None
    keep_names = config.keep_names or (
        search is not None and search.needs_namespace_names and not source.has_columns
    )
    schema = resolve_schema(source, spec, learner, may_add_crosses=may_add_crosses)
    with open_examples(
        source, spec.settings, schema, keep_names=keep_names, may_add_crosses=may_add_crosses
    ) as dataset:
        return _train_on_dataset(dataset, request._replace(schema=schema), callbacks)


def _train_on_dataset(
    dataset: IterableDataset, request: TrainingRequest, callbacks: Sequence[Callback]
) -> TrainResult:
    def run_plan(plan: TrainingPlan[IterableDataset]) -> TrainResult:
        plan.learner.schema = request.schema
        request.progress.log_message(_describe_plan(plan.learner, plan.config))
        report = run_sgd_stages(plan.learner, plan.data, plan.config, callbacks)
        return _finish_training(plan, report, plan.data.info, plan.data)

    for callback in callbacks:
        callback.on_dataset_open(dataset.info, request.schema)
    if not (request.uses_native_defaults(dataset) and request.is_new_model):
        return run_plan(plan_with_fixed_settings(request, dataset))
    from leveret.online.planning import automatic  # noqa: PLC0415 (start-up time)

    try:
        with automatic.plan_streaming_pass(request, dataset) as plan:
            if plan is not None:
                return run_plan(plan)
    except automatic.SampleMismatchError:
        request.progress.log_message("later labels differ from the sample's, so all the data is read first")
    except DataError:
        # Only a read in input order finds the first bad row, or shows that the sample alone was at fault.
        request.progress.log_message(
            "the shuffled pass met invalid data, so all the data is read in order first"
        )
    return run_plan(automatic.plan_stored_passes(request, dataset))


def _train_on_shards(
    source: Source | IterableDataset | ShardedData, request: TrainingRequest, callbacks: Sequence[Callback]
) -> TrainResult:
    from leveret.online.planning import sharded, sharded_inputs  # noqa: PLC0415 (start-up time)
    from leveret.online.training.sharded_stages import run_sharded_stages  # noqa: PLC0415 (start-up time)

    if isinstance(source, DaskCollection):
        request = request._replace(config=sharded_inputs.apply_collection_defaults(source, request.config))
    sharded.validate_sharded_request(request)
    with contextlib.ExitStack() as stack:
        if isinstance(source, ShardedData):
            data = source
        else:
            request, data = stack.enter_context(sharded_inputs.open_sharded_data(source, request))
        for callback in callbacks:
            callback.on_dataset_open(data.info, request.schema)
        plan = sharded.plan_sharded_training(request, data)
        plan.learner.schema = request.schema
        report = run_sharded_stages(plan.learner, data, plan.config, callbacks, request.progress)
        report.diagnostics.absent_namespaces = plan.diagnostics.absent_namespaces
        result = _finish_training(plan, report, data.info, data.local_dataset)
    for errors in (report.diagnostics.bad_rows.errors, report.diagnostics.outliers):
        if errors:
            errors[0] = resolve_error_line(errors[0], data.files)  # only the first is shown
    return result


def _finish_training[Data](
    plan: TrainingPlan[Data], report: TrainingReport, info: DatasetInfo, dataset: IterableDataset | None
) -> TrainResult:
    learner, config, diagnostics, first_pass = plan.learner, plan.config, report.diagnostics, report.passes[0]
    if config.require_labels and not (first_pass.trained.example_count or first_pass.held_out.example_count):
        raise DataError(info.unlabeled_message, info.name)
    # A shuffle drops bad rows before the passes see them, so planning may have counted more.
    diagnostics.bad_rows = max(
        diagnostics.bad_rows, plan.diagnostics.bad_rows, key=lambda bad_rows: bad_rows.count
    )
    diagnostics.outliers = plan.diagnostics.outliers
    if config.require_labels and learner.task_spec.is_iid_supervised:
        diagnostics.count_unlabeled_examples(first_pass)
    if learner.schema and learner.schema.columns:  # ignored columns never reach the learner
        diagnostics.absent_namespaces = learner.schema.find_unknown_namespaces(diagnostics.absent_namespaces)
    if (trial := plan.trial_result) and not report.best_pass:
        report.metrics, report.baseline_metrics = trial.metrics, trial.baseline_metrics
        report.measured_on, report.holdout_losses = f"{trial.example_count:,} held-out examples", trial.losses
    if config.auto_configure:  # a small incremental update must not replace the curves of the main run
        learner.learning_curves = report.get_learning_curves()
    if config.keep_names and dataset is not None:
        from leveret.online.explain.feature_names import collect_feature_names  # noqa: PLC0415 (start-up time)

        learner.feature_names = collect_feature_names(learner, dataset.iter_batches()).merge_older(
            learner.feature_names
        )
    return TrainResult(learner, report)


def _describe_plan(learner: Learner, config: TrainConfig) -> str:
    passes = format_count(config.passes or 1, "pass", "passes")
    order = "shuffled" if config.shuffle else "in order"
    return ", ".join(
        [*learner.settings.describe_model(), f"{'up to ' if config.holdout else ''}{passes} {order}"]
    )
