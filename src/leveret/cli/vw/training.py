"""`leveret vw` for an online model: calls `train` with callbacks that write Vowpal Wabbit's outputs."""

import contextlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, override

from leveret.cli.vw.flags import list_given_flags
from leveret.cli.vw.progress import print_warning
from leveret.cli.vw.training_log import TrainingLog
from leveret.data.batch import Batch
from leveret.data.config import ReaderConfig
from leveret.data.source import resolve_source
from leveret.errors import SettingsError
from leveret.io.atomic import atomic_write
from leveret.online.inputs import open_examples
from leveret.online.learner import Learner
from leveret.online.serialization import save_learner
from leveret.online.spec import ModelSpec
from leveret.online.tasks.batch_result import BatchResult
from leveret.online.train import train
from leveret.online.training.config import TrainConfig
from leveret.online.training.loop import Callback, TrainingRun
from leveret.online.training.report import TrainingReport
from leveret.online.vw.flags import ParsedFlags
from leveret.online.vw.output import create_prediction_formatter
from leveret.online.vw.translation import create_learner_from_flags

if TYPE_CHECKING:
    from leveret.online.vw.audit import AuditObserver

_DEFAULT_HOLDOUT_PERIOD = 10
_DEFAULT_PATIENCE = 3


def run_training(flags: ParsedFlags, files: list[str], reader_config: ReaderConfig) -> None:
    config, job, active_learner = _create_train_config(flags), None, None
    if list_given_flags(flags, "bfgs", "cluster"):
        from leveret.cli.vw.distributed import MapReduceJob  # noqa: PLC0415 (start-up time)

        job = MapReduceJob(flags, config)
    learner = create_learner_from_flags(job.model_flags if job else flags)
    if "raw_predictions" in flags and learner.task.prediction_type == "labels":
        raise SettingsError("-r requires a score for every class; add --scores or --probabilities")
    log = TrainingLog(learner, flags)
    log.print_settings(files, reader_config.cache)
    if "simulation" in flags:
        from leveret.cli.vw.active import create_active_learner  # noqa: PLC0415 (start-up time)

        active_learner = create_active_learner(learner, flags)
        active_learner.start_simulation()
    output_callbacks: list[Callback] = [log]
    if flags.keys() & {"audit", "invert_hash"}:
        output_callbacks += _attach_name_observer(learner, flags)
    resumable = "predict_only_model" not in flags
    savers = [_PassSaver(flags["final_regressor"], resumable)] if "save_per_pass" in flags else []
    report = TrainingReport()
    with contextlib.ExitStack() as stack:
        for name in ("predictions", "raw_predictions"):
            if name in flags:
                stream = stack.enter_context(atomic_write(flags[name], durable=False))
                output_callbacks.append(_PredictionWriter(learner, stream, raw=name == "raw_predictions"))
        if files or (reader_config.cache and Path(reader_config.cache).is_file()):
            source = resolve_source(files, reader_config, strings="paths")
            keep_names = learner.observer is not None
            with open_examples(source, learner.settings, learner.schema, keep_names=keep_names) as examples:
                dataset = examples.take(flags["examples"]) if "examples" in flags else examples
                if job and config.update_weights:
                    report = job.train_learner(learner, dataset, savers, output_callbacks)
                else:
                    spec, callbacks = ModelSpec.from_learner(learner), [*output_callbacks, *savers]
                    report = train(dataset, spec, config, learner=learner, callbacks=callbacks).report
        for name in ("readable_model", "invert_hash"):
            if name in flags:
                stream = stack.enter_context(atomic_write(flags[name], durable=False))
                _write_weights(stream, learner, log, resumable=resumable, include_names=name == "invert_hash")
        if "final_regressor" in flags:
            save_learner(learner, flags["final_regressor"], resumable=resumable)
    report.diagnostics.unlabeled_count = 0  # unlabeled lines are ordinary input, and the summary counts them
    for message in report.diagnostics.format_warnings():
        print_warning(message)
    log.print_summary(report)
    if active_learner:
        log.table.print_lines(f"total queries = {active_learner.sampler.query_count}")


def _create_train_config(flags: ParsedFlags) -> TrainConfig:
    passes, holdout_period = flags.get("passes", 1), flags.get("holdout_period", _DEFAULT_HOLDOUT_PERIOD)
    if holdout_period < 2:
        raise SettingsError(
            f"--holdout_period must be at least 2 to leave training examples, got {holdout_period}"
        )
    has_holdout = "holdout_off" not in flags
    if "searn" in flags:  # this flag predates holdouts
        has_holdout &= bool(flags.keys() & {"holdout_period", "holdout_after", "early_terminate"})
    discards_updates = "initial_regressor" in flags and "final_regressor" not in flags
    return TrainConfig(
        passes=passes,
        patience=flags.get("early_terminate", _DEFAULT_PATIENCE),
        holdout_period=holdout_period if has_holdout and passes > 1 else 0,
        holdout_after=flags.get("holdout_after", 0) if has_holdout else 0,
        keeps_last_pass=True,
        auto_configure=False,
        update_weights="testonly" not in flags,
        require_labels="testonly" not in flags and not discards_updates,
    )


def _attach_name_observer(learner: Learner, flags: ParsedFlags) -> list[Callback]:
    """Make the learner record feature names, and return the callback that --audit needs."""
    from leveret.online.vw.audit import AuditObserver, SlotNameCollector  # noqa: PLC0415 (start-up time)

    mask = learner.optimizers["weights"].weights.mask
    if "audit" not in flags:
        learner.set_observer(SlotNameCollector(mask))
        return []
    if len(learner.optimizers) > 1:
        raise SettingsError("--audit requires a linear model, without --nn, --rank or --lrq")
    observer = AuditObserver(
        mask, learner, include_accumulators="testonly" not in flags and learner.settings.adaptive
    )
    learner.set_observer(observer)
    return [_AuditPrinter(observer)]


def _write_weights(
    stream: BinaryIO, learner: Learner, log: TrainingLog, *, resumable: bool, include_names: bool
) -> None:
    from leveret.online.vw.readable_model import RunCounters, write_readable_model  # noqa: PLC0415 (start-up time)

    table = log.table
    counters = RunCounters(
        example_count=table.example_count,
        feature_count=table.feature_count,
        pass_count=log.pass_count,
        weight=table.weight,
        labeled_weight=table.labeled_weight,
        label_sum=table.label_sum,
        loss_sum=table.loss_sum,
        loss_since_last_row=table.loss_since_last_row,
        next_row_weight=table.next_row_weight,
    )
    write_readable_model(stream, learner, counters if resumable else None, include_names=include_names)
    stream.flush()  # a write error must surface before the model file is replaced


@dataclass
class _PassSaver(Callback):
    """Saves the model after each pass."""

    path: str
    resumable: bool

    @override
    def on_pass_end(self, run: TrainingRun) -> None:
        path = f"{self.path}.{run.current_pass.number - 1}"
        save_learner(run.solver.sync_learner(), path, resumable=self.resumable)


class _PredictionWriter(Callback):
    def __init__(self, learner: Learner, stream: BinaryIO, *, raw: bool) -> None:
        self._learner, self._stream, self._raw = learner, stream, raw
        self.needs_class_scores = raw or learner.settings.task == "candidates"

    @override
    def on_batch_end(self, run: TrainingRun, batch: Batch, batch_result: BatchResult) -> None:
        # A batch's labels may renumber the classes, so the formatter is not reused.
        formatter = create_prediction_formatter(self._learner, raw=self._raw)
        self._stream.write(formatter.format_batch(batch, batch_result))
        self._stream.flush()


class _AuditPrinter(Callback):
    def __init__(self, observer: AuditObserver) -> None:
        self._observer = observer

    @override
    def on_batch_end(self, run: TrainingRun, batch: Batch, batch_result: BatchResult) -> None:
        sys.stdout.buffer.write(self._observer.take_text())
