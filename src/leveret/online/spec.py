"""The model that a user asks for, before any data has been seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from leveret.data.schema import ColumnRoles
from leveret.data.source import Source
from leveret.errors import SettingsError
from leveret.online.config import FeatureConfig
from leveret.online.features.plan import FeaturePlan
from leveret.online.learner import Learner
from leveret.online.resolution import apply_task_defaults, needs_dataset_stats
from leveret.online.settings import Settings
from leveret.options import split_options


@dataclass(frozen=True)
class ModelSpec:
    """The options of a model, some of which may still depend on the data."""

    settings: Settings
    explicit_options: frozenset[str]  # model selection leaves these as they are
    columns: ColumnRoles = field(default_factory=ColumnRoles)

    @classmethod
    def from_options(cls, options: Mapping[str, Any], base: Settings | None = None) -> Self:
        """Validate keyword options, so that a mistake is reported before any data is read."""
        model_options, column_options = split_options(options, Settings, ColumnRoles)
        settings = base.replace(**model_options) if base else Settings(**model_options)
        FeaturePlan(FeatureConfig.from_settings(settings))
        if settings.task:
            apply_task_defaults(settings)
        explicit_options = frozenset({*model_options, *settings.get_non_default_options()})
        return cls(settings, explicit_options, ColumnRoles(**column_options))

    @classmethod
    def from_learner(cls, learner: Learner) -> Self:
        """Return the specification of a model that has nothing left to choose."""
        return cls(learner.settings, frozenset(vars(learner.settings)))

    def create_learner(self) -> Learner | None:
        """Return an untrained learner, or None if a setting depends on the data."""
        if needs_dataset_stats(self.settings):
            return None
        settings = apply_task_defaults(self.settings)
        if settings.task == "regression":
            settings = settings.replace(label_center=settings.label_center or 0.0)
        return Learner(settings)

    def infer_bandit_task(self, source: Source, *, is_bandit: bool = False) -> Self:
        """Set the task if the options or the format imply a bandit; labels cannot be parsed without knowing that."""
        settings = self.settings
        if self.columns.action and settings.task not in (None, "bandit"):
            raise SettingsError(
                f"`action={self.columns.action!r}` requires `task='bandit'`, got `task={settings.task!r}`"
            )
        is_bandit = is_bandit or bool(self.columns.action or settings.explore or settings.estimator)
        if settings.task or not (is_bandit or source.is_dsjson):
            return self
        return self.replace_settings(task="candidate-bandit" if source.is_dsjson else "bandit")

    def replace_settings(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.replace(**changes))
