"""The early-stopping rule of every solver and of model selection."""

import math
import tempfile
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Literal, Self, override

import numpy as np

from leveret.io.model_file import dump_model, parse_model
from leveret.online.learner import Arrays, add_prefix, select_by_prefix
from leveret.online.training.config import TrainConfig
from leveret.online.training.loop import Callback, TrainingRun

_MAX_BYTES_IN_MEMORY = 2**24
_MIN_EXTRA_PATIENCE = 10

type _RestorePolicy = Literal["always", "if_stopped", "never"]


@dataclass(kw_only=True, eq=False)
class EarlyStopping(Callback):
    """Stops after `patience` passes without improvement of the validation loss, and restores the best weights."""

    patience: int
    min_relative_improvement: float = 0.0
    restore_best: _RestorePolicy = "always"
    growing_patience: bool = False  # for a solver whose passes gain little, and ever less

    @classmethod
    def from_config(cls, config: TrainConfig) -> Self:
        restore_best: _RestorePolicy = "if_stopped" if config.keeps_last_pass else "always"
        return cls(
            patience=config.effective_patience,
            min_relative_improvement=config.least_gain,
            restore_best=restore_best if config.update_weights else "never",
        )

    def __post_init__(self) -> None:
        self._best_loss = self._reference_loss = math.inf
        self._last_improved_pass = 0
        self._best_weights: IO[bytes] | None = None  # a file, since a second table might not fit in memory

    @override
    def on_pass_end(self, run: TrainingRun) -> None:
        report, number, loss = run.report, run.current_pass.number, run.current_pass.validation_loss
        if loss < self._reference_loss * (1 - self.min_relative_improvement):
            self._reference_loss, self._last_improved_pass = loss, number
        if is_best := loss < self._best_loss:
            self._best_loss, report.best_pass = loss, number
        stop_pass = self._last_improved_pass + self.patience
        if self.growing_patience:
            stop_pass += max(_MIN_EXTRA_PATIENCE, report.best_pass // 2)
        report.stopped_early = report.best_pass > 0 and number >= stop_pass
        may_restore = self.restore_best == "always" or (
            self.restore_best == "if_stopped" and stop_pass <= run.max_passes
        )
        if is_best and may_restore and number < run.max_passes and not report.stopped_early:
            self._store_weights(run.solver.get_weights())

    @override
    def on_train_end(self, run: TrainingRun) -> None:
        report = run.report
        if self._best_weights is None:
            return
        with self._best_weights:
            if report.best_pass < len(report.passes) and (
                self.restore_best == "always" or report.stopped_early
            ):
                run.solver.set_weights(self._load_weights())

    @override
    def get_state(self) -> Arrays:
        counters = np.array([self._best_loss, self._reference_loss, self._last_improved_pass])
        return {"early stopping": counters, **add_prefix("best ", self._load_weights())}

    @override
    def set_state(self, arrays: Arrays) -> None:
        self._best_loss, self._reference_loss, last_improved_pass = arrays["early stopping"].tolist()
        self._last_improved_pass = int(last_improved_pass)
        if best_weights := select_by_prefix("best ", arrays):
            self._store_weights(best_weights.items())

    def _store_weights(self, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
        if self._best_weights is None:
            self._best_weights = tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
            weakref.finalize(self, self._best_weights.close)  # training may fail before `on_train_end`
        self._best_weights.seek(0)
        dump_model(self._best_weights, "weights", {}, arrays)
        self._best_weights.truncate()

    def _load_weights(self) -> Arrays:
        if self._best_weights is None:
            return {}
        self._best_weights.seek(0)
        return parse_model(self._best_weights.read(), "the best pass").arrays
