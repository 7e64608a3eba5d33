"""From settings with a known task to the resolved configuration, by way of the task's defaults."""

from collections.abc import Sequence

from leveret.data.config import ParserConfig
from leveret.errors import SettingsError
from leveret.online.config import (
    BANDIT_OPTIONS,
    EXPLORER_DEFAULTS,
    SEQUENCE_OPTIONS,
    BanditConfig,
    FeatureConfig,
    ModelConfig,
    OptimizerConfig,
    ScorerConfig,
    SequenceConfig,
    TaskConfig,
    WeightConfig,
)
from leveret.online.settings import Settings
from leveret.online.tasks.registry import TASKS, TaskSpec

BALANCED = "balanced"


def needs_dataset_stats(settings: Settings) -> bool:
    """Whether an option can only be resolved from the data."""
    if settings.task is None or BALANCED in settings.class_weight:
        return True
    if settings.task == "regression":
        return settings.label_scale is None
    return TASKS[settings.task].has_classes and not settings.classes


def apply_task_defaults(settings: Settings) -> Settings:
    """Fill in the options that follow from the task, and validate the result. A model file stores this form."""
    assert settings.task is not None
    spec = TASKS[settings.task]
    if spec.is_bandit:
        settings = _apply_bandit_defaults(settings, spec)
    context = f"`task={settings.task!r}`"
    supporting_loss = [name for name, each in spec.reductions.items() if settings.loss in each.losses]
    reduction = settings.reduction or next(iter(supporting_loss or spec.reductions))
    reduction = _resolve_choice("reduction", reduction, list(spec.reductions), context)
    if reduction:
        context += f", `reduction={reduction!r}`"
    _, losses, predictions = spec.reductions[reduction]
    loss = _resolve_choice("loss", settings.loss, losses, context)
    if settings.task == "binary" and loss != "logistic":
        predictions = ("decision", "scores")
    prediction = _resolve_choice(
        "prediction", settings.prediction, predictions, f"{context}, `loss={loss!r}`"
    )
    if settings.task == "binary" and prediction == "probabilities":
        default_link = "logistic"
    else:
        default_link = "poisson" if loss == "poisson" else "identity"
    settings = settings.replace(
        reduction=reduction,
        loss=loss,
        prediction=prediction,
        link=settings.link or default_link,
        activation=settings.activation or (spec.default_activation if settings.hidden else None),
    )
    resolve_config(settings)
    return settings


def resolve_config(settings: Settings) -> ModelConfig:
    """Compose the configuration from settings that have their task defaults. Raises on an invalid combination."""
    assert settings.task is not None and settings.loss is not None
    spec = TASKS[settings.task]
    unsupported = f"is not supported with `task={settings.task!r}`"
    for is_supported, names in (
        (spec.is_bandit, BANDIT_OPTIONS),
        (spec.is_sequence, SEQUENCE_OPTIONS),
        (spec.has_classes, ["classes"]),
        (spec.supports_class_weight, ["class_weight"]),
    ):
        if not is_supported:
            settings.reject_options(names, unsupported)
    return ModelConfig(
        features=FeatureConfig.from_settings(settings),
        task=TaskConfig.from_settings(settings, settings.task, has_candidates=spec.has_candidates),
        scorer=ScorerConfig.from_settings(settings, settings.loss),
        weights=WeightConfig.from_settings(settings),
        optimizer=OptimizerConfig.from_settings(settings),
        bandit=BanditConfig.from_settings(settings, has_candidates=spec.has_candidates)
        if spec.is_bandit
        else None,
        sequence=SequenceConfig.from_settings(settings) if spec.is_sequence else None,
        seed=settings.seed,
    )


def create_parser_config(settings: Settings, *, keep_names: bool = False) -> ParserConfig:
    """While the task is unknown, labels are parsed as classes, which keeps both their text and their value."""
    spec = TASKS[settings.task] if settings.task else None
    return FeatureConfig.from_settings(settings).create_parser_config(
        spec.label_kind if spec else "class",
        multiline=spec is not None and spec.is_multiline,
        keep_names=keep_names,
    )


def is_iid_supervised(settings: Settings) -> bool:
    """A task that is inferred from labels always is."""
    return settings.task is None or TASKS[settings.task].is_iid_supervised


def _resolve_choice[T](name: str, value: T | None, choices: Sequence[T | None], context: str) -> T | None:
    if value is None:
        return choices[0] if choices else None
    if value not in choices:
        names = ", ".join(str(choice) for choice in choices if choice)
        remedy = f"choose from {names}" if names else "omit it"
        raise SettingsError(f"`{name}={value!r}` is not supported with {context}; {remedy}")
    return value


def _apply_bandit_defaults(settings: Settings, spec: TaskSpec) -> Settings:
    defaults: dict[str, object] = {
        **EXPLORER_DEFAULTS[settings.explore],
        "estimator": "mtr",
        "prediction": "probabilities" if settings.explore else "decision",
    }
    if settings.explore == "cover":
        defaults["explores_unchosen"] = settings.epsilon is not None
    if spec.has_candidates:
        defaults["cross_actions"] = not settings.cross
    return settings.replace(
        **{name: value for name, value in defaults.items() if getattr(settings, name) is None}
    )
