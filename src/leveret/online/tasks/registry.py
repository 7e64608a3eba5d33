"""The registry of tasks: everything that the rest of the package needs to know about each one."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import NamedTuple, get_args

from leveret.data.config import LabelKind
from leveret.errors import SettingsError
from leveret.online.config import ModelConfig
from leveret.online.scorers.factory import OptimizerFactory, create_scorer
from leveret.online.settings import LossName, Reduction, TaskName
from leveret.online.tasks import metrics
from leveret.online.tasks.brackets import count_tournament_outputs
from leveret.online.tasks.class_names import ClassNames
from leveret.online.tasks.task import Task

# The first entry of each tuple is the default.
_REGRESSION_LOSSES: tuple[LossName, ...] = ("squared", "quantile", "expectile", "poisson")
_COST_LOSSES: tuple[LossName, ...] = ("squared", "quantile", "expectile")
_BINARY_LOSSES: tuple[LossName, ...] = ("logistic", "squared", "hinge", "quantile", "expectile")
_BANDIT_LOSSES: tuple[LossName, ...] = (*_COST_LOSSES, "logistic")
_DECISION = ("decision",)
_COST_PREDICTIONS = ("decision", "scores")
_CLASS_PREDICTIONS = ("decision", "probabilities", "scores")
_RANKED_COST_PREDICTIONS = (*_COST_PREDICTIONS, "ranking")
_RANKED_CLASS_PREDICTIONS = (*_CLASS_PREDICTIONS, "ranking")


class ReductionSpec(NamedTuple):
    """One way to learn a task."""

    factory: str  # "module:name" in this package; imported on first use, since a job needs one task of many
    losses: tuple[LossName, ...]
    predictions: tuple[str, ...]


def _count_class_outputs(config: ModelConfig) -> int:
    task = config.task
    if task.reduction == "tournament":
        return count_tournament_outputs(len(task.classes), task.errors)
    return len(task.classes)


def _count_bandit_outputs(config: ModelConfig) -> int:
    assert config.bandit is not None
    return config.bandit.head_count * (
        len(config.task.classes) if config.bandit.has_outputs_per_action else 1
    )


class TaskSpec(NamedTuple):
    label_kind: LabelKind
    reductions: Mapping[Reduction | None, ReductionSpec]  # the first is the default
    create_metrics: Callable[[ModelConfig], metrics.TaskMetrics]
    count_outputs: Callable[[ModelConfig], int] = _count_class_outputs
    has_classes: bool = True  # a fixed list of classes or actions
    has_candidates: bool = False  # an example has one line per candidate
    has_single_class: bool = False  # a label is exactly one of the classes
    is_bandit: bool = False
    is_sequence: bool = False
    supports_class_weight: bool = False
    default_activation: str = "relu"

    @property
    def is_multiline(self) -> bool:
        return self.has_candidates or self.is_sequence

    @property
    def is_iid_supervised(self) -> bool:
        """Whether examples are fully labeled and independent, as model selection, sharding and L-BFGS require."""
        return not (self.is_bandit or self.is_sequence)


TASKS: dict[TaskName, TaskSpec] = {
    "regression": TaskSpec(
        label_kind="number",
        reductions={None: ReductionSpec("regression:RegressionTask", _REGRESSION_LOSSES, ())},
        create_metrics=metrics.RegressionTaskMetrics,
        count_outputs=lambda config: 1,
        has_classes=False,
        supports_class_weight=True,
        default_activation="tanh",
    ),
    "binary": TaskSpec(
        label_kind="class",
        reductions={
            None: ReductionSpec(
                "regression:BinaryTask", _BINARY_LOSSES, ("probabilities", "decision", "scores")
            )
        },
        create_metrics=metrics.BinaryTaskMetrics,
        count_outputs=lambda config: 1,
        has_single_class=True,
        supports_class_weight=True,
    ),
    "multiclass": TaskSpec(
        label_kind="class",
        reductions={
            "softmax": ReductionSpec("multiclass:SoftmaxTask", ("logistic",), _CLASS_PREDICTIONS),
            "one-against-all": ReductionSpec(
                "multiclass:OneAgainstAllTask", _BINARY_LOSSES, _CLASS_PREDICTIONS
            ),
            "tournament": ReductionSpec("tournament:TournamentTask", _BINARY_LOSSES, _DECISION),
        },
        create_metrics=metrics.MulticlassTaskMetrics,
        has_single_class=True,
        supports_class_weight=True,
    ),
    "multilabel": TaskSpec(
        label_kind="classes",
        reductions={
            "one-against-all": ReductionSpec("multiclass:MultilabelTask", _BINARY_LOSSES, _CLASS_PREDICTIONS)
        },
        create_metrics=lambda config: metrics.MeanLossMetrics("wrong_labels"),
    ),
    "costs": TaskSpec(
        label_kind="costs",
        reductions={
            "regression": ReductionSpec("cost_sensitive:CostSensitiveTask", _COST_LOSSES, _COST_PREDICTIONS),
            "all-pairs": ReductionSpec("all_pairs:AllPairsTask", _BINARY_LOSSES, _COST_PREDICTIONS),
        },
        create_metrics=lambda config: metrics.MeanLossMetrics("regret"),
        default_activation="tanh",
    ),
    "candidates": TaskSpec(
        label_kind="costs",
        reductions={
            "regression": ReductionSpec("candidates:CandidatesTask", _COST_LOSSES, _RANKED_COST_PREDICTIONS),
            "classifier": ReductionSpec(
                "candidates:CandidateClassifierTask", _BINARY_LOSSES, _RANKED_CLASS_PREDICTIONS
            ),
            "all-pairs": ReductionSpec(
                "all_pairs:CandidatePairsTask", _BINARY_LOSSES, _RANKED_COST_PREDICTIONS
            ),
        },
        create_metrics=lambda config: metrics.MeanLossMetrics("cost"),
        count_outputs=lambda config: 1,
        has_classes=False,
        has_candidates=True,
    ),
    "bandit": TaskSpec(
        label_kind="actions",
        reductions={
            None: ReductionSpec(
                "bandits.named_actions:create_bandit_task", _BANDIT_LOSSES, _RANKED_CLASS_PREDICTIONS
            )
        },
        create_metrics=lambda config: metrics.BanditTaskMetrics(),
        count_outputs=_count_bandit_outputs,
        is_bandit=True,
    ),
    "candidate-bandit": TaskSpec(
        label_kind="actions",
        reductions={
            None: ReductionSpec(
                "bandits.action_lines:CandidateBanditTask", _BANDIT_LOSSES, _RANKED_CLASS_PREDICTIONS
            )
        },
        create_metrics=lambda config: metrics.BanditTaskMetrics(),
        count_outputs=_count_bandit_outputs,
        has_classes=False,
        has_candidates=True,
        is_bandit=True,
    ),
    "sequence": TaskSpec(
        label_kind="class",
        # Each reduction names the task that predicts one token's tag.
        reductions={
            "softmax": ReductionSpec("multiclass:SoftmaxTask", ("logistic",), _DECISION),
            "one-against-all": ReductionSpec("multiclass:OneAgainstAllTask", _BINARY_LOSSES, _DECISION),
            "regression": ReductionSpec("cost_sensitive:CostSensitiveTask", _COST_LOSSES, _DECISION),
            "all-pairs": ReductionSpec("all_pairs:AllPairsTask", _BINARY_LOSSES, _DECISION),
        },
        create_metrics=lambda config: metrics.SequenceTaskMetrics(),
        is_sequence=True,
    ),
}
BANDIT_TASKS = tuple(name for name, spec in TASKS.items() if spec.is_bandit)
assert TASKS.keys() == set(get_args(TaskName)), "every TaskName needs a TaskSpec"


def create_task(config: ModelConfig, optimizer_factory: OptimizerFactory | None = None) -> Task:
    """Create the compiled task with its scorer, optimizers and weight tables."""
    spec, task_config = TASKS[config.task.name], config.task
    if spec.has_classes and not task_config.classes:
        raise SettingsError(f"`task={task_config.name!r}` requires `classes`")
    factory = _import_factory(spec.reductions[task_config.reduction].factory)
    scorer = create_scorer(config, spec.count_outputs(config), optimizer_factory)
    if not spec.has_classes:
        return factory(config, scorer)
    task = factory(config, scorer, ClassNames(task_config.classes, task_config.allow_new_classes))
    return _import_factory("sequences:SequenceTask")(config, task) if spec.is_sequence else task


def _import_factory(path: str) -> Callable[..., Task]:
    module, name = path.split(":")
    factory: Callable[..., Task] = getattr(import_module(f"leveret.online.tasks.{module}"), name)
    return factory
