"""The native defaults for a new model: read the data, compare a few candidates, and choose the passes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from leveret.data.dataset import IterableDataset
from leveret.data.folds import Folds
from leveret.data.schema import Schema
from leveret.errors import SettingsError
from leveret.online.learner import Learner
from leveret.online.model_selection.cross_validation import CrossValidator, TrialResult
from leveret.online.model_selection.inference import apply_balanced_weights, choose_bits, infer_settings
from leveret.online.model_selection.ordinal_labels import are_labels_linear, are_labels_ratings
from leveret.online.model_selection.stats import read_dataset_stats
from leveret.online.model_selection.trials import MIN_RELATIVE_IMPROVEMENT, TrialConfig
from leveret.online.resolution import BALANCED, apply_task_defaults
from leveret.online.settings import Settings
from leveret.online.spec import ModelSpec
from leveret.online.training.config import DATASET_MEMORY_LIMIT_BYTES, TrainConfig
from leveret.online.training.sgd import register_all_labels
from leveret.parallel.executor import ThreadExecutor
from leveret.reporting.progress import Progress

LEARNING_RATE_GRID = (0.5, 1.0, 0.25, 2.0, 0.1, 4.0, 0.03, 8.0)  # the first wins a tie
INITIAL_T_GRID = (0.0, 4.0)  # the second damps the first updates of rare features whose values are near 1

_CLASSIFICATION_OPTIONS = {"task", "classes", "class_weight", "reduction", "loss", "prediction"}
_MIN_EXAMPLES_FOR_SEARCH = 50
_PASSES_WITHOUT_SEARCH = 50
_MAX_SAMPLE_EXAMPLES, _MAX_SAMPLE_BYTES, _VALIDATION_EXAMPLES = 100_000, 2**26, 2000
_MAX_HOLDOUT_EXAMPLES = 50_000
_NONLINEAR_UPDATE_BUDGET, _NONLINEAR_PATIENCE_EXAMPLES, _MAX_NONLINEAR_PASSES = 4_000_000, 400_000, 500
_MAX_SMALL_PASS_WORK = 10**6  # features times outputs


class Selection(NamedTuple):
    settings: Settings
    config: TrainConfig
    trial_result: TrialResult | None = None  # if candidates were compared


class AutoConfigurator:
    """Reads and stores `dataset`, which may be a random sample of `sample_fraction` of the training data."""

    def __init__(
        self,
        spec: ModelSpec,
        schema: Schema | None,
        dataset: IterableDataset,
        progress: Progress,
        sample_fraction: float = 1.0,
    ) -> None:
        self.schema, self.fixed_options = schema, spec.explicit_options
        self._requested, self._progress, self._sample_fraction = spec.settings, progress, sample_fraction
        recording = dataset.record(DATASET_MEMORY_LIMIT_BYTES)
        self.stats = read_dataset_stats(recording, progress)
        self.dataset = recording.materialize()
        learner = Learner(self.size_table(infer_settings(self._requested, self.stats, dataset.info.name)))
        self.bad_rows, self.class_totals = register_all_labels(learner, self.dataset)
        if self._should_switch_to_regression(learner.settings):
            progress.log_message(
                "the labels look like ratings or quantities; for classes, set `task='multiclass'`"
            )
            learner = Learner(
                self.size_table(infer_settings(self._requested.replace(task="regression"), self.stats))
            )
        self.settings, self._output_count = learner.settings, learner.scorer.output_count
        if self._requested.class_weight == (BALANCED,):
            self.settings = apply_balanced_weights(self.settings, self.class_totals)
            self._requested = self._requested.replace(class_weight=self.settings.class_weight)

    def _should_switch_to_regression(self, settings: Settings) -> bool:
        if settings.task != "multiclass" or self.fixed_options & _CLASSIFICATION_OPTIONS:
            return False
        if not self.stats.string_label_count and are_labels_linear(self.dataset[0]):
            return True
        return are_labels_ratings(settings, self.class_totals, self.dataset)

    def resolve_with_options(self, **options: Any) -> Settings:
        """Return the resolved settings as if these options had been requested too."""
        inferred = {name: getattr(self.settings, name) for name in ("task", "classes", "open_classes")}
        return self.size_table(infer_settings(self._requested.replace(**inferred, **options), self.stats))

    def size_table(self, settings: Settings) -> Settings:
        if "bits" in self.fixed_options:
            return settings
        return settings.replace(bits=choose_bits(settings, self.stats, self._sample_fraction))

    def create_variants(self, base: Settings, variations: list[dict[str, Any]]) -> Iterator[Settings]:
        """Apply each variation, except to fixed options, and skip those that give an invalid combination."""
        for changes in variations:
            try:
                yield apply_task_defaults(
                    base.replace(**{name: changes[name] for name in changes.keys() - self.fixed_options})
                )
            except SettingsError:
                continue

    def iter_candidates(self, base: Settings) -> Iterator[Settings]:
        """The first is the best guess. Learning rates are cheap to compare where they can be SIMD lanes."""
        variations: list[dict[str, Any]] = []
        if base.is_linear and base.task in ("regression", "binary"):
            variations = [
                {"learning_rate": rate, "initial_t": t} for t in INITIAL_T_GRID for rate in LEARNING_RATE_GRID
            ]
            if "learning_rate" not in self.fixed_options:
                variations.append({"rule": "coin"})
        elif base.is_linear and base.task == "multiclass":
            variations = [{"reduction": "one-against-all", "learning_rate": 1.0}, {"learning_rate": 0.25}]
        elif base.is_linear and base.task == "multilabel":
            variations = [{"learning_rate": 1.0}, {"learning_rate": 0.25}]
        variants = self.create_variants(base, variations)
        yield next(variants, base)
        yield from variants

    def create_validator(
        self, config: TrainConfig, max_examples: int, max_bytes: int, validation_examples: int
    ) -> CrossValidator:
        """It runs on a sample, with enough folds to hold out `validation_examples`."""
        folds = Folds.from_dataset(
            self.dataset, np.random.default_rng(self.settings.seed), max_examples, max_bytes
        )
        runner = Learner(self.settings).training_runner
        for batch in folds:
            runner.encode_labels(batch, update_weights=True)
        is_small = self.stats.feature_count * self._output_count <= _MAX_SMALL_PASS_WORK
        trial_config = TrialConfig(
            config.passes or (30 if is_small else 10), config.effective_patience, self.class_totals
        )
        executor = ThreadExecutor(self.dataset.info.thread_count)
        return CrossValidator(
            folds, folds.count_required_folds(validation_examples), trial_config, executor, self._progress
        )

    def select_defaults(self, config: TrainConfig) -> Selection:
        """Select as `leveret train` does."""
        candidates, example_count = self.iter_candidates(self.settings), self.stats.example_count
        if config.passes:
            return Selection(next(candidates), config)
        if not self.settings.is_linear:
            return Selection(next(candidates), _choose_nonlinear_passes(config, example_count, self.settings))
        if example_count < _MIN_EXAMPLES_FOR_SEARCH:
            return Selection(next(candidates), replace(config, passes=_PASSES_WITHOUT_SEARCH))
        validator = self.create_validator(
            config, _MAX_SAMPLE_EXAMPLES, _MAX_SAMPLE_BYTES, _VALIDATION_EXAMPLES
        )
        return select_trial_result(
            validator.rank_candidates(list(candidates), compute_all_metrics=False)[0], validator, config
        )


def select_trial_result(best: TrialResult, validator: CrossValidator, config: TrainConfig) -> Selection:
    """The best number of passes on a sample does not hold for more data, which gets a holdout of its own."""
    if config.passes or config.holdout:
        return Selection(best.settings, config, best)
    if validator.folds.is_complete or config.holdout == 0:
        return Selection(best.settings, replace(config, passes=best.passes), best)
    return Selection(
        best.settings,
        replace(config, patience=config.patience or 1, least_gain=MIN_RELATIVE_IMPROVEMENT),
        best,
    )


def resolve_default_holdout(config: TrainConfig, example_count: int) -> TrainConfig:
    """A holdout that the user did not request is no larger than necessary, and is trained on at the end."""
    resolved = config.resolve_passes(example_count)
    if config.holdout is not None or not resolved.holdout:
        return resolved
    return replace(
        resolved, holdout=min(resolved.holdout, _MAX_HOLDOUT_EXAMPLES / example_count), learns_holdout=True
    )


def _choose_nonlinear_passes(config: TrainConfig, example_count: int, settings: Settings) -> TrainConfig:
    """Networks and factors need a number of updates rather than of passes, and improve after plateaus."""
    resolved = resolve_default_holdout(config, example_count)
    max_passes = _MAX_NONLINEAR_PASSES if resolved.holdout else _PASSES_WITHOUT_SEARCH * 4
    default_patience = min(max(_NONLINEAR_PATIENCE_EXAMPLES // example_count, 2), _MAX_NONLINEAR_PASSES // 5)
    return replace(
        resolved,
        passes=min(max(_NONLINEAR_UPDATE_BUDGET // example_count, resolved.passes or 1), max_passes),
        patience=config.patience or default_patience,
        cools_down=bool(settings.hidden) and example_count <= _NONLINEAR_UPDATE_BUDGET // 10,
    )
