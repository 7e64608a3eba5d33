"""One trial: candidates train on a fold together, and predict its held-out part after each pass.

`run_trial` is a pure function with picklable arguments and result, so any executor can run it.
"""

from collections.abc import Sequence
from typing import NamedTuple, override

import numpy as np

from leveret.data.batch import Batch
from leveret.data.folds import Folds
from leveret.data.samplers import BatchShuffleSampler
from leveret.errors import DivergedError
from leveret.online.config import ModelConfig, OptimizerConfig
from leveret.online.learner import Learner
from leveret.online.optimizers.adagrad import NormalizedAdaGrad
from leveret.online.scorers.factory import create_scorer
from leveret.online.settings import Settings
from leveret.online.tasks.batch_result import BatchResult, ExampleStatus
from leveret.online.tasks.multi_candidate import MultiCandidateTask
from leveret.online.tasks.task import Task
from leveret.online.training.early_stopping import EarlyStopping
from leveret.online.training.loop import Callback, TrainingRun, run_passes
from leveret.online.training.sgd import SGDSolver

MAX_CANDIDATES_PER_TRIAL = 32
MIN_RELATIVE_IMPROVEMENT = 1e-3
_LOG_LOSS_TIEBREAK_WEIGHT = 0.05  # error rates are discrete and often tie

type ResultFields = dict[str, np.ndarray]  # each of shape (example, candidate)


class Trial(NamedTuple):
    candidates: tuple[Settings, ...]  # with the same `get_trial_key`
    fold: int


class TrialConfig(NamedTuple):
    """What all trials of a search have in common."""

    max_passes: int
    patience: int
    class_totals: np.ndarray  # total importance weight of each class


class FoldPredictions(NamedTuple):
    """Predictions for a fold's labeled held-out examples."""

    results: np.ndarray  # provides the labels and importance weights
    fields_by_pass: list[ResultFields]  # empty after divergence
    losses: np.ndarray  # (pass, candidate), weighted sums; infinite after divergence

    def get_results(self, pass_index: int, candidate_index: int) -> np.ndarray:
        """Return the results after that pass or, if the trial stopped before it, after its last."""
        results = self.results.copy()
        for name, values in self.get_fields(pass_index).items():
            results[name] = values[:, candidate_index]
        return results

    def get_fields(self, pass_index: int) -> ResultFields:
        return self.fields_by_pass[min(pass_index, len(self.fields_by_pass) - 1)]

    def get_padded_losses(self, pass_count: int) -> np.ndarray:
        """Repeat the last pass's losses up to `pass_count` passes."""
        losses: np.ndarray = self.losses[np.arange(pass_count).clip(max=len(self.losses) - 1)]
        return losses


def get_trial_key(settings: Settings) -> Settings:
    """Candidates with the same key can be trained as SIMD lanes of one table."""
    if _supports_lanes(settings) and settings.rule == "gradient":
        return settings.replace(learning_rate=Settings.learning_rate, l1=0.0, l2=0.0)
    return settings


def _supports_lanes(settings: Settings) -> bool:
    is_plain_regression = settings.task == "regression" and settings.link in ("identity", "poisson")
    return (
        settings.is_linear
        and not settings.random_weights
        and (settings.task == "binary" or is_plain_regression)
    )


def initialize_intercept(learner: Learner, class_totals: np.ndarray) -> None:
    """Set the intercepts to the class priors, so that features need not learn how rare a class is."""
    settings = learner.settings
    is_free = settings.intercept and not (settings.initial_intercept or settings.class_weight)
    is_logistic = settings.is_linear and settings.loss == "logistic" and settings.rule == "gradient"
    if is_free and is_logistic and class_totals.any() and settings.reduction in (None, "softmax"):
        priors = np.clip(class_totals / class_totals.sum(), 1e-6, 1 - 1e-6)
        logits = np.log(priors * len(priors))
        learner.optimizers["weights"].arrays["intercept"][0] = (
            logits[1] - logits[0] if settings.task == "binary" else logits
        )


def run_trial(trial: Trial, folds: Folds, config: TrialConfig) -> FoldPredictions:
    settings = trial.candidates[0]
    learner = _MultiCandidateLearner(trial.candidates) if _supports_lanes(settings) else Learner(settings)
    initialize_intercept(learner, config.class_totals)
    sampler = BatchShuffleSampler(folds.get_training_batches(trial.fold), [settings.seed, trial.fold])
    validator = _FoldValidator(learner, folds.parts[trial.fold])
    early_stopping = EarlyStopping(
        patience=config.patience, min_relative_improvement=MIN_RELATIVE_IMPROVEMENT, restore_best="never"
    )
    try:
        run_passes(
            SGDSolver(learner, sampler, labels_are_encoded=True),
            config.max_passes,
            [validator, early_stopping],
        )
    except DivergedError:
        if len(trial.candidates) == 1:
            return FoldPredictions(np.empty(0), [], np.full((1, 1), np.inf))
        return _stack_predictions(
            [run_trial(Trial((each,), trial.fold), folds, config) for each in trial.candidates]
        )
    losses = np.nan_to_num(np.array(validator.losses), nan=np.inf, posinf=np.inf)
    return FoldPredictions(validator.results, validator.fields_by_pass, losses)


class _MultiCandidateLearner(Learner):
    def __init__(self, candidates: Sequence[Settings]) -> None:
        self._candidates = candidates
        super().__init__(candidates[0])

    @override
    def _create_task(self, config: ModelConfig) -> Task:
        scorer = create_scorer(config, len(self._candidates))
        if len(self._candidates) > 1:
            optimizer = scorer.optimizers["weights"]
            assert isinstance(optimizer, NormalizedAdaGrad)
            optimizer.set_lane_hyperparameters(
                [OptimizerConfig.from_settings(each) for each in self._candidates]
            )
        return MultiCandidateTask(config, scorer, super()._create_task(config))


class _FoldValidator(Callback):
    """The pass's validation loss is that of the best candidate."""

    def __init__(self, learner: Learner, batches: Sequence[Batch]) -> None:
        self._learner, self._batches = learner, batches
        self.results: np.ndarray = np.empty(0)
        self.fields_by_pass: list[ResultFields] = []
        self.losses: list[np.ndarray] = []

    @override
    def on_pass_end(self, run: TrainingRun) -> None:
        runner = self._learner.training_runner
        batch_results = [runner.run_batch(batch, update_weights=False) for batch in self._batches]
        results = np.concatenate([each.get_results() for each in batch_results])
        self.results = results[results["status"] == ExampleStatus.LABELED]
        if isinstance(self._learner, _MultiCandidateLearner):
            fields, losses = self._read_lanes(batch_results)
        else:
            fields, losses = self._read_single_candidate()
        self.fields_by_pass.append(fields)
        self.losses.append(np.einsum("e,ec->c", self.results["importance"], losses, dtype=np.float64))
        run.current_pass.validation_loss = float(self.losses[-1].min())

    def _read_lanes(self, batch_results: list[BatchResult]) -> tuple[ResultFields, np.ndarray]:
        task = self._learner.config.task
        lanes = np.concatenate([each.get_class_scores() for each in batch_results])
        lanes = lanes.reshape(-1, self._learner.scorer.output_count)
        if task.name == "binary":
            return {"score": lanes["score"].copy()}, lanes["value"]
        scores = lanes["score"].astype(np.float64) * task.label_scale + task.label_center
        return {"prediction": np.exp(scores) if task.link == "poisson" else scores}, lanes["value"]

    def _read_single_candidate(self) -> tuple[ResultFields, np.ndarray]:
        fields = {
            name: self.results[name][:, None].copy() for name in ("prediction", "score", "loss", "log_loss")
        }
        if self._learner.config.task.name != "multiclass":
            return fields, fields["loss"]
        return fields, fields["loss"] + _LOG_LOSS_TIEBREAK_WEIGHT * np.nan_to_num(fields["log_loss"])


def _stack_predictions(singles: list[FoldPredictions]) -> FoldPredictions:
    """Combine single-candidate trials. A diverged one borrows another's predictions, but keeps its infinite loss."""
    longest = max(singles, key=lambda single: len(single.fields_by_pass))
    sources = [single if single.fields_by_pass else longest for single in singles]
    fields_by_pass = [
        {name: np.hstack([source.get_fields(pass_index)[name] for source in sources]) for name in fields}
        for pass_index, fields in enumerate(longest.fields_by_pass)
    ]
    losses = np.hstack([single.get_padded_losses(len(longest.losses)) for single in singles])
    return FoldPredictions(longest.results, fields_by_pass, losses)
