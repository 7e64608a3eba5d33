"""`leveret train`."""

from collections.abc import Mapping, Sequence
from typing import Any, override

import click

from leveret.cli.parameters import (
    DATA_ARGUMENT,
    MORE_OPTIONS_EPILOG,
    add_config_options,
    get_explicit_options,
)
from leveret.cli.summaries import format_baseline_comparison, format_metrics_line, iter_schema_lines
from leveret.data.batch import Batch
from leveret.data.config import ReaderConfig
from leveret.data.dataset import DatasetInfo
from leveret.data.schema import ColumnRoles, Schema
from leveret.data.source import resolve_source
from leveret.errors import SettingsError
from leveret.io.atomic import check_outputs
from leveret.online.base import BaseModel
from leveret.online.loading import load_model
from leveret.online.model import Model
from leveret.online.settings import AUTO_SELECTED_OPTIONS, Settings
from leveret.online.tasks.batch_result import BatchResult
from leveret.online.training.config import TRAIN_OPTION_CLASSES, TrainConfig
from leveret.online.training.loop import Callback, TrainingRun
from leveret.online.training.report import TrainingReport
from leveret.reporting.messages import print_warning
from leveret.reporting.progress import Progress


@add_config_options(
    ColumnRoles, Settings, *TRAIN_OPTION_CLASSES, ReaderConfig, auto_selected=AUTO_SELECTED_OPTIONS
)
@click.command(epilog=MORE_OPTIONS_EPILOG)
@DATA_ARGUMENT
@click.option("-o", "--output", required=True, metavar="MODEL", help="Save the model to this file.")
@click.option("--resume", metavar="MODEL", help="Continue training this model (warm start).")
@click.option("--mask", metavar="MODEL", help="Train only the weights that are nonzero in this model.")
@click.option("--quiet", is_flag=True, help="Print only warnings.")
def command(
    data: tuple[str, ...], output: str, resume: str | None, mask: str | None, quiet: bool, **options: Any
) -> None:
    """Train a model on DATA.

    DATA is CSV, TSV, Parquet, JSON Lines, Vowpal Wabbit text or svmlight; - is standard input.
    """
    train_config, reader_config = create_configs(options, data, output, quiet=quiet)
    settings = get_explicit_options(Settings, options)
    if train_config.patience and train_config.passes and not train_config.holdout:
        raise SettingsError(f"`patience={train_config.patience}` requires `holdout` when `passes` is set")
    column_roles = get_explicit_options(ColumnRoles, options)
    if resume:
        if train_config.lbfgs:
            settings.setdefault("rule", "gradient")  # L-BFGS needs only the weights, from any optimizer
        model = load_model(resume, **settings)
        model.set_column_roles(**column_roles)
    else:
        model = Model(**settings, **column_roles)
    if mask:
        model = model.create_masked_copy(load_model(mask))
    with Progress(quiet=quiet) as progress:
        source = resolve_source(data, reader_config, strings="paths")
        report = model.run_training(
            source, train_config, callbacks=[ProgressCallback(progress)], progress=progress
        )
        save_and_summarize(model, report, output, progress)


def create_configs(
    options: Mapping[str, Any], input_paths: Sequence[str], output_path: str, *, quiet: bool
) -> tuple[TrainConfig, ReaderConfig]:
    """Build the configurations from parsed flags, and check the output files before any data is read."""
    train_options = {
        name: value
        for config_class in TRAIN_OPTION_CLASSES
        for name, value in get_explicit_options(config_class, options).items()
    }
    train_config = TrainConfig.from_options(train_options, compute_metrics=not quiet)
    reader_config = ReaderConfig(**get_explicit_options(ReaderConfig, options))
    # Checked separately, because the checkpoint and the model may be the same file.
    check_outputs([output_path, reader_config.cache], input_paths)
    check_outputs([train_config.checkpoint, reader_config.cache], input_paths)
    return train_config, reader_config


class ProgressCallback(Callback):
    """Logs the kinds of the columns, and then the metrics of each pass."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._total_bytes: int | None = None

    @override
    def on_dataset_open(self, info: DatasetInfo, schema: Schema | None) -> None:
        self._total_bytes = info.total_bytes
        for line in iter_schema_lines(schema) if schema else ():
            self._progress.log_message(line)

    @override
    def on_pass_begin(self, run: TrainingRun) -> None:
        self._progress.start(f"pass {run.current_pass.number}")

    @override
    def on_batch_end(self, run: TrainingRun, batch: Batch, batch_result: BatchResult) -> None:
        self._progress.advance(batch, self._total_bytes)

    @override
    def on_pass_end(self, run: TrainingRun) -> None:
        current_pass = run.current_pass
        if current_pass.evaluation and current_pass.evaluation.example_count:
            metrics = format_metrics_line(current_pass.evaluation.compute_metrics())
            title = "held out" if current_pass.held_out.example_count else "progressive"
            self._progress.log_message(
                f"pass {current_pass.number}: {current_pass.example_count:,} examples; {title}: {metrics}"
            )


def save_and_summarize(
    model: BaseModel, report: TrainingReport, output_path: str, progress: Progress
) -> None:
    model.save(output_path)
    suffix = f" from pass {report.best_pass}, the best on held-out examples" if report.best_pass else ""
    progress.log_message(f"saved {output_path}{suffix}")
    if report.baseline_metrics:
        progress.log_message(
            f"on {report.measured_on}:\n{format_baseline_comparison(report.metrics, report.baseline_metrics)}"
        )
    for warning in report.diagnostics.format_warnings():
        print_warning(warning)
