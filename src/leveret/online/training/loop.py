"""The pass loop, with the interfaces of the solvers that it runs and the callbacks that observe it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from leveret.data.batch import Batch
from leveret.data.dataset import DatasetInfo
from leveret.data.schema import Schema
from leveret.online.learner import Arrays, Learner
from leveret.online.tasks.batch_result import BatchResult
from leveret.online.training.report import PassMetrics, TrainingReport


class Solver(ABC):
    """Improves a learner's weights, one pass over the data at a time."""

    has_converged = False

    @abstractmethod
    def run_pass(self, run: TrainingRun) -> None: ...

    @abstractmethod
    def sync_learner(self) -> Learner:
        """Return the learner with the current weights, which a solver may otherwise keep in another form."""

    @abstractmethod
    def get_weights(self) -> Iterable[tuple[str, np.ndarray]]:
        """Return what `set_weights` needs to go back to this pass."""

    @abstractmethod
    def set_weights(self, arrays: Mapping[str, np.ndarray]) -> None: ...

    def get_state(self) -> Arrays:
        """Return what resuming needs beyond the learner's own state."""
        return {}

    def set_state(self, arrays: Arrays) -> None:  # noqa: B027 (optional)
        """Resume from the result of `get_state`."""

    def finish(self, run: TrainingRun) -> None:
        self.sync_learner()


class Callback:
    """Hooks into a training run. The batch hook is called only by a solver that sees batches in this process."""

    needs_class_scores = False

    def on_dataset_open(self, info: DatasetInfo, schema: Schema | None) -> None:
        """Called before the data is read."""

    def on_train_begin(self, run: TrainingRun) -> None: ...

    def on_pass_begin(self, run: TrainingRun) -> None: ...

    def on_batch_end(self, run: TrainingRun, batch: Batch, batch_result: BatchResult) -> None: ...

    def on_pass_end(self, run: TrainingRun) -> None: ...

    def on_train_end(self, run: TrainingRun) -> None: ...

    def get_state(self) -> Arrays:
        """Return what a checkpoint must store for this callback."""
        return {}

    def set_state(self, arrays: Arrays) -> None: ...


@dataclass
class TrainingRun:
    """The state of the pass loop, as solvers and callbacks see it."""

    solver: Solver
    max_passes: int
    callbacks: Sequence[Callback]
    report: TrainingReport = field(default_factory=TrainingReport)

    @property
    def current_pass(self) -> PassMetrics:
        return self.report.passes[-1]


def run_passes(solver: Solver, max_passes: int, callbacks: Sequence[Callback] = ()) -> TrainingReport:
    """Run passes until the solver converges, a callback sets `stopped_early`, or `max_passes` is reached."""
    run = TrainingRun(solver, max_passes, callbacks)
    report = run.report
    for callback in callbacks:
        callback.on_train_begin(run)
    while len(report.passes) < max_passes and not (report.stopped_early or solver.has_converged):
        report.passes.append(PassMetrics(len(report.passes) + 1))
        for callback in callbacks:
            callback.on_pass_begin(run)
        solver.run_pass(run)
        for callback in callbacks:
            callback.on_pass_end(run)
    for callback in callbacks:
        callback.on_train_end(run)
    solver.finish(run)
    report.summarize_passes()
    return report
