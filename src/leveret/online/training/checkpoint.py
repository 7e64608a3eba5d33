"""Checkpoints: the model file, and for a map-reduce solver also the state that lets the same command resume."""

import time
from pathlib import Path
from typing import override

import numpy as np

from leveret.data.batch import Batch
from leveret.errors import SettingsError
from leveret.io.model_file import StoredModel, read_model, write_model
from leveret.online.learner import Learner, add_prefix, select_by_prefix
from leveret.online.serialization import save_learner
from leveret.online.tasks.batch_result import BatchResult
from leveret.online.training.loop import Callback, TrainingRun
from leveret.online.training.report import LossAccumulator, PassMetrics

_RESUME_KIND = "rounds"
_TRAINING_TIME_PER_SAVING_TIME = 10


class ResumeFile:
    """The state of an unfinished run. `identity` describes the run, so that a different one does not resume it."""

    def __init__(self, checkpoint_path: str, identity: dict[str, str]) -> None:
        self._path, self._identity = Path(f"{checkpoint_path}.rounds"), identity
        self._stored: StoredModel | None = None
        self.stage = ""  # the solver that was interrupted
        self.pass_count = 0

    def restore_learner(self, learner: Learner) -> None:
        """Load the file, if there is one, and give the learner the weights at which it was written."""
        if not self._path.exists():
            return
        stored = read_model(self._path)
        with stored.translate_errors():
            differing = [
                name for name, value in self._identity.items() if stored.header["identity"][name] != value
            ]
            if not differing:
                self._stored, self.stage = stored, stored.header["stage"]
                self.pass_count = len(stored.header["passes"])
                learner.set_state(select_by_prefix("model ", stored.arrays))
        if differing:
            raise SettingsError(
                f"{self._path}: holds an unfinished run that differs in its {' and '.join(differing)}; "
                "repeat that run's command, or delete this file to start again"
            )

    def restore_run(self, run: TrainingRun) -> None:
        stored, self._stored = self._stored, None
        assert stored is not None
        with stored.translate_errors():
            run.report.best_pass, run.report.stopped_early = (
                stored.header["best_pass"],
                stored.header["stopped_early"],
            )
            run.report.passes += [
                PassMetrics(number, example_count, LossAccumulator(*trained), LossAccumulator(*held_out))
                for number, (example_count, trained, held_out) in enumerate(stored.header["passes"], 1)
            ]
            for metrics, loss in zip(run.report.passes, stored.arrays["validation losses"], strict=True):
                metrics.validation_loss = float(loss)
            run.solver.set_state(select_by_prefix("solver ", stored.arrays))
            for callback in run.callbacks:
                callback.set_state(select_by_prefix("callback ", stored.arrays))

    def save_run(self, run: TrainingRun, stage: str, learner: Learner) -> None:
        def to_list(loss: LossAccumulator) -> list[float]:
            return [loss.example_count, loss.weight, loss.loss_sum]

        report = run.report
        header = {
            "identity": self._identity,
            "stage": stage,
            "passes": [
                [each.example_count, to_list(each.trained), to_list(each.held_out)] for each in report.passes
            ],
            "best_pass": report.best_pass,
            "stopped_early": report.stopped_early,
        }
        arrays = add_prefix("model ", dict(learner.get_state())) | add_prefix(
            "solver ", run.solver.get_state()
        )
        arrays["validation losses"] = np.array([metrics.validation_loss for metrics in report.passes])
        for callback in run.callbacks:
            arrays |= add_prefix("callback ", callback.get_state())
        write_model(self._path, _RESUME_KIND, header, arrays.items())

    def delete_file(self) -> None:
        self._path.unlink(missing_ok=True)


class CheckpointWriter(Callback):
    """Saves the model at the first batch or pass boundary after each interval. It must follow `EarlyStopping`.

    With a `resume_file` it also resumes and saves the run's state, under the name `stage`, and does so after every
    pass unless that would take more than a tenth of the time.
    """

    def __init__(
        self, path: str, interval_seconds: float, resume_file: ResumeFile | None = None, stage: str = ""
    ) -> None:
        self._path, self._interval_seconds = path, interval_seconds
        self._resume_file, self._stage = resume_file, stage
        self._due_time = time.monotonic() + (0 if resume_file else interval_seconds)

    @override
    def on_train_begin(self, run: TrainingRun) -> None:
        if self._resume_file and self._resume_file.stage == self._stage:
            self._resume_file.restore_run(run)

    @override
    def on_batch_end(self, run: TrainingRun, batch: Batch, batch_result: BatchResult) -> None:
        self._save_if_due(run)

    @override
    def on_pass_end(self, run: TrainingRun) -> None:
        self._save_if_due(run)

    def _save_if_due(self, run: TrainingRun) -> None:
        start_time = time.monotonic()
        if start_time < self._due_time:
            return
        learner, delay = run.solver.sync_learner(), self._interval_seconds
        save_learner(learner, self._path)
        if self._resume_file:
            self._resume_file.save_run(run, self._stage, learner)
            delay = min(_TRAINING_TIME_PER_SAVING_TIME * (time.monotonic() - start_time), delay)
        self._due_time = time.monotonic() + delay
