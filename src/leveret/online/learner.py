"""A resolved configuration with its compiled objects and its state: everything that a model file holds."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from leveret.data.batch import Batch
from leveret.data.schema import Schema
from leveret.online.config import ModelConfig
from leveret.online.features.expander import Expander
from leveret.online.features.name_table import FeatureNameTable
from leveret.online.features.names import FeatureNameBuilder
from leveret.online.features.plan import FeaturePlan
from leveret.online.optimizers.optimizer import Optimizer
from leveret.online.pool import ObjectPool
from leveret.online.resolution import create_parser_config, resolve_config
from leveret.online.scorers.factory import OptimizerFactory
from leveret.online.scorers.scorer import Scorer
from leveret.online.scorers.state import iter_scorer_state, set_scorer_state
from leveret.online.settings import Settings
from leveret.online.tasks.registry import TASKS, create_task
from leveret.online.tasks.runner import Runner
from leveret.online.tasks.task import Observer, Task

type Arrays = dict[str, np.ndarray]
type TaskWrapper = Callable[[ModelConfig, Task], Task]
type LearningCurves = dict[str, list[tuple[int, float]]]


class Learner:
    """Owns a task, its scorer and its weights.

    `settings` must be fully resolved, and `arrays` is a state from `get_state`. One thread at a time trains, through
    `register_labels`; any number predict, each with a runner of its own.
    """

    def __init__(
        self,
        settings: Settings,
        arrays: Mapping[str, np.ndarray] | None = None,
        *,
        schema: Schema | None = None,
        optimizer_factory: OptimizerFactory | None = None,
    ) -> None:
        self.schema = schema  # of the table or matrix that it is trained on
        self.feature_names: FeatureNameTable | None = None
        self.learning_curves: LearningCurves = {}
        self.observer: Observer | None = None
        self._task_wrapper: TaskWrapper | None = None
        self._optimizer_factory = optimizer_factory
        self._build_components(settings, arrays or {})

    def _build_components(self, settings: Settings, arrays: Mapping[str, np.ndarray]) -> None:
        config = resolve_config(settings)
        feature_plan, task = FeaturePlan(config.features), self._create_task(config)
        set_scorer_state(task.scorer, arrays)
        self.settings, self.config, self.feature_plan, self.task = settings, config, feature_plan, task
        self.task_spec = TASKS[config.task.name]
        # Code that writes weights directly, without a training step, sets this.
        self.has_loaded_weights = any(".slots." in name for name in arrays)
        self._reset_runners()

    def _create_task(self, config: ModelConfig) -> Task:
        return create_task(config, self._optimizer_factory)

    def _reset_runners(self) -> None:
        self.training_runner = self.create_runner(
            self._task_wrapper(self.config, self.task) if self._task_wrapper else None
        )
        self.runner_pool = ObjectPool[Runner]()

    @property
    def scorer(self) -> Scorer:
        return self.task.scorer

    @property
    def optimizers(self) -> dict[str, Optimizer]:
        """By the name of the weight table that each one owns."""
        return self.task.scorer.optimizers

    @property
    def class_values(self) -> list[Any]:
        """The classes as Python values; empty for a task without classes."""
        return [] if self.task.classes is None else list(self.task.classes.values)

    @property
    def is_fitted(self) -> bool:
        """Tables are scanned only as a last resort, since that touches every page of them."""
        optimizers = self.optimizers.values()
        if any(optimizer.arrays["clock"][0] for optimizer in optimizers):
            return True
        return self.has_loaded_weights and any(
            len(slots) for optimizer in optimizers for slots, _ in optimizer.weights.iter_chunks()
        )

    def create_runner(self, task: Task | None = None) -> Runner:
        task, observer = task or self.task, self.observer
        expander = Expander(self.feature_plan, FeatureNameBuilder() if observer else None)
        parser_config = create_parser_config(self.settings, keep_names=observer is not None)
        return Runner(task, task.create_workspace(expander, observer), parser_config)

    def set_task_wrapper(self, wrapper: TaskWrapper | None) -> None:
        """Train through the task that `wrapper` puts around this learner's own."""
        self._task_wrapper = wrapper
        self._reset_runners()

    def set_observer(self, observer: Observer | None) -> None:
        """Show every scored row, with its feature names, to `observer`."""
        self.observer = observer
        self._reset_runners()

    def register_labels(self, batch: Batch, update_weights: bool = True) -> Runner:
        """Validate and encode the batch's labels, add outputs for new classes, and return the training runner."""
        if self.settings.classes_may_start_at_zero:
            self._infer_class_indexing(batch)
        if not self.training_runner.encode_labels(batch, update_weights):
            assert self.task.classes is not None
            self.update_settings(classes=tuple(self.task.classes.names))
            self.training_runner.encode_labels(batch, update_weights)
        return self.training_runner

    def _infer_class_indexing(self, batch: Batch) -> None:
        """K classes are numbered 1 to K or 0 to K - 1; the first label that is 0 or K decides."""
        classes = self.settings.classes
        labels = batch.get_arrays()["entries"]["number"]
        decisive_labels = labels[(labels == 0) | (labels == len(classes))]
        if not len(decisive_labels):
            return
        if decisive_labels[0]:
            self.settings = self.settings.replace(classes_may_start_at_zero=False)
            return
        # Trained outputs keep their classes.
        keep_outputs = self.is_fitted and not self.settings.numbering_is_lost
        zero_based = (*classes[:-1], "0") if keep_outputs else ("0", *classes[:-1])
        self.update_settings(classes=zero_based, classes_may_start_at_zero=False)

    def update_settings(self, **changes: Any) -> None:
        """Rebuild the compiled objects with changed settings and the current state."""
        self._build_components(self.settings.replace(**changes), dict(self.get_state()))

    def end_pass(self) -> None:
        self.task.end_pass()
        self.scale_learning_rate(self.config.optimizer.decay)

    def scale_learning_rate(self, factor: float) -> None:
        for optimizer in self.optimizers.values():
            optimizer.arrays["rate_factor"] *= factor

    def find_unmatched_crosses(self) -> list[str]:
        groups = self.training_runner.workspace.expander.groups
        return self.feature_plan.find_unmatched_crosses(groups.get_matched_crosses())

    def find_absent_namespaces(self) -> list[str]:
        groups = self.training_runner.workspace.expander.groups
        return self.feature_plan.find_absent_namespaces((), groups.get_known_groups())

    def get_state(self, *, resumable: bool = True) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the weights and, if `resumable`, the optimizer state, as named arrays."""
        return iter_scorer_state(self.scorer, resumable=resumable)

    def set_state(self, arrays: Mapping[str, np.ndarray], settings: Settings | None = None) -> None:
        """Replace the state. The current tables are freed first, so that only one set is in memory."""
        del self.task, self.training_runner, self.runner_pool
        self._build_components(settings or self.settings, arrays)


def add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def select_by_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Return the arrays whose names have the prefix, under their names without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
