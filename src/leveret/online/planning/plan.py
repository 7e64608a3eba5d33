"""The input and the output of planning."""

from typing import TYPE_CHECKING, NamedTuple

from leveret.data.dataset import IterableDataset
from leveret.data.schema import Schema
from leveret.online.learner import Learner
from leveret.online.resolution import is_iid_supervised
from leveret.online.spec import ModelSpec
from leveret.online.training.config import TrainConfig
from leveret.online.training.report import DataDiagnostics
from leveret.reporting.progress import Progress

if TYPE_CHECKING:
    from leveret.online.model_selection.cross_validation import TrialResult
    from leveret.online.model_selection.search import HyperparameterSearch


class TrainingRequest(NamedTuple):
    spec: ModelSpec
    config: TrainConfig
    learner: Learner | None  # None if a setting depends on the data
    schema: Schema | None
    progress: Progress
    search: HyperparameterSearch | None = None

    @property
    def is_new_model(self) -> bool:
        """Whether there are neither trained weights nor a mask, so that the table may still be replaced."""
        return self.learner is None or not (self.learner.is_fitted or self.learner.settings.masked)

    def uses_native_defaults(self, dataset: IterableDataset) -> bool:
        """They do not apply where the order may matter, or to one pass over a pipe, which may be endless."""
        config = self.config
        is_stream = config.passes == 1 and dataset.info.total_bytes is None and self.learner is not None
        is_ordered_stream = is_stream and not config.shuffle and self.search is None
        return config.auto_configure and is_iid_supervised(self.spec.settings) and not is_ordered_stream

    def get_spec_with_text_defaults(self) -> ModelSpec:
        """A new model adds the bigrams of free-text columns."""
        if (
            self.schema is None
            or "ngram" in self.spec.explicit_options
            or not (names := self.schema.get_names("text"))
        ):
            return self.spec
        return self.spec.replace_settings(ngram=tuple(f"2:{name}" for name in names))


class TrainingPlan[Data](NamedTuple):
    learner: Learner
    config: TrainConfig
    data: Data
    diagnostics: DataDiagnostics  # found before or while reading
    trial_result: TrialResult | None = None  # of the selected settings, if candidates were compared
