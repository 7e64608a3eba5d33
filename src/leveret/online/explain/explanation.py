"""Builds the `Explanation` of a learner: feature ranking, hash collisions, and metrics on labeled data."""

import functools
from dataclasses import dataclass

import numpy as np

from leveret.data.bad_rows import BadRows
from leveret.data.batch import Batch
from leveret.data.sampling import hash_to_unit_interval
from leveret.data.source import Source
from leveret.online.evaluation import MetricsAccumulator
from leveret.online.explain import effects
from leveret.online.explain.feature_counter import FeatureCounter
from leveret.online.explain.feature_names import create_counting_runner, create_name_table
from leveret.online.features.name_table import FeatureNameTable
from leveret.online.inputs import open_examples
from leveret.online.learner import Learner
from leveret.online.settings import Settings
from leveret.online.tasks.batch_result import ExampleStatus
from leveret.online.tasks.runner import Runner
from leveret.reporting.explanation import (
    Explanation,
    FeatureColumn,
    FeatureEffect,
    HashingInfo,
    PredictionSample,
)

_WEIGHTS_PER_CHUNK = 2**22
_MAX_SAMPLED_RESULTS = 200_000
_LINEAR_EFFECT_DEFINITION = "A feature's effect is its weight times the standard deviation of its value."
_NONLINEAR_EFFECT_DEFINITION = (
    "A feature's weight depends on the rest of the row, so this is its average. Its effect is the standard "
    "deviation of its contribution to the score, with the sign of that weight."
)


def explain_learner(learner: Learner, source: Source | None) -> Explanation:
    """Explain a learner by the feature names in `source` or, without it, by the stored ones."""
    effects.check_task_is_explainable(learner)
    settings, name_table = learner.settings, learner.feature_names
    counter = effects.create_feature_counter(learner)
    accumulator, sampler, bad_rows = MetricsAccumulator(learner.config), _ResultSampler(), BadRows()
    if source is not None:
        runner = create_counting_runner(learner, counter)
        with open_examples(source, settings, learner.schema, keep_names=True) as dataset:
            for batch in bad_rows.track_batches(dataset.iter_batches()):
                results = _compute_labeled_results(learner, runner, batch)
                accumulator.add_results(results)
                sampler.add_results(results)
        name_table = create_name_table(counter)

    hashing = None
    if name_table is not None:
        find_collisions = functools.partial(_find_collisions, learner, name_table)
        hashing = HashingInfo(settings.bits, len(name_table.names), find_collisions)
    has_labels = accumulator.example_count > 0
    reports_own_loss = settings.task in ("regression", "binary") and settings.prediction != "decision"
    return Explanation(
        summary=", ".join(settings.describe_model()),
        example_count=accumulator.example_count,
        metrics=accumulator.compute_metrics() if has_labels else {},
        baseline_metrics=accumulator.compute_baseline() if has_labels else {},
        bad_rows=bad_rows,
        rank_features=_FeatureRanker(learner, name_table, counter).rank_features,
        unsupported_reason=effects.get_unsupported_reason(learner, has_data=source is not None),
        has_names=name_table is not None,
        hashing=hashing,
        columns=_select_columns(learner, has_names=name_table is not None),
        notes=_create_notes(settings),
        effect_definition=_LINEAR_EFFECT_DEFINITION if settings.is_linear else _NONLINEAR_EFFECT_DEFINITION,
        learning_curves=learner.learning_curves,
        loss_name=f"{settings.loss} loss" if reports_own_loss else "errors",
        prediction_sample=_create_prediction_sample(settings, sampler.get_results()) if has_labels else None,
    )


class _ResultSampler:
    """A deterministic uniform sample of bounded size. The rate halves whenever the sample would be too large."""

    def __init__(self) -> None:
        self._chunks: list[tuple[np.ndarray, np.ndarray]] = []  # results and their keys in [0, 1)
        self._rate = 1.0
        self._result_count = 0

    def add_results(self, results: np.ndarray) -> None:
        start = self._result_count
        self._result_count += len(results)
        keys = hash_to_unit_interval(np.arange(start, self._result_count, dtype=np.uint64))
        self._chunks.append(self._filter_chunk(results, keys))
        while self._result_count * self._rate > _MAX_SAMPLED_RESULTS:
            self._rate /= 2
            self._chunks = [self._filter_chunk(*chunk) for chunk in self._chunks]

    def get_results(self) -> np.ndarray:
        return np.concatenate([results for results, _ in self._chunks])

    def _filter_chunk(self, results: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_kept = keys < self._rate
        return results[is_kept], keys[is_kept]


@dataclass(frozen=True)
class _FeatureRanker:
    """Ranks the named features or, without `name_table`, the used slots."""

    learner: Learner
    name_table: FeatureNameTable | None
    counter: FeatureCounter

    def rank_features(self, count: int) -> list[FeatureEffect]:
        name_table, scorer = self.name_table, self.learner.scorer
        if name_table:
            hashes, stds = name_table.hashes, name_table.stds
        else:
            slot_chunks = (slots for slots, _ in scorer.optimizers["weights"].weights.iter_chunks())
            hashes = np.concatenate([np.zeros(0, np.uint32), *slot_chunks])
            stds = np.ones(len(hashes))
        indices, weights, feature_effects = self._select_top_features(hashes, stds, count)
        is_listed = self._compute_ranking_keys(weights) > 0
        classes = self.learner.class_values if scorer.output_count > 1 else [None]
        return [
            FeatureEffect(
                name=name_table.get_name(index) if name_table else f"#{hashes[index]}",
                of_class=class_value,
                weight=float(weights[rank, output]),
                effect=float(feature_effects[rank, output]),
                rows=int(name_table.row_counts[index]) if name_table else None,
            )
            for output, class_value in enumerate(classes)
            for rank, index in enumerate(indices[:, output].tolist())
            if is_listed[rank, output]
        ]

    def _compute_ranking_keys(self, values: np.ndarray) -> np.ndarray:
        """Higher ranks first: the magnitude for a single score, otherwise how much a value favors its class."""
        if self.learner.scorer.output_count == 1:
            return abs(values)
        return -values if self.learner.settings.task == "costs" else values

    def _select_top_features(self, hashes: np.ndarray, stds: np.ndarray, count: int) -> list[np.ndarray]:
        """Return the indices, weights and effects, each of shape (rank, outputs).

        Works in chunks, since the weights of all features and classes may not fit in memory.
        """
        learner, output_count = self.learner, self.learner.scorer.output_count
        top = [np.zeros((0, output_count), dtype) for dtype in (int, float, float)]
        chunk_size = max(_WEIGHTS_PER_CHUNK // output_count, 1)
        for start in range(0, len(hashes), chunk_size):
            features = slice(start, start + chunk_size)
            if learner.settings.is_linear:
                chunk = effects.compute_linear_effects(learner, hashes[features], stds[features])
            else:
                chunk = effects.compute_gradient_effects(learner, self.counter, features)
            indices = np.arange(start, start + len(chunk.weights))[:, None].repeat(output_count, axis=1)
            top = [np.vstack(pair) for pair in zip(top, (indices, *chunk), strict=True)]
            order = np.argsort(-self._compute_ranking_keys(top[-1]), axis=0, kind="stable")[:count]
            top = [np.take_along_axis(array, order, 0) for array in top]
        return top


def _find_collisions(learner: Learner, name_table: FeatureNameTable) -> list[list[str]]:
    """Group names by slot. Groups are ordered by the row count of their second most frequent feature."""
    slot_width = max(optimizer.weights.slot_width for optimizer in learner.optimizers.values())
    slots = name_table.hashes & np.uint32(2**learner.settings.bits // slot_width - 1)
    order = np.lexsort((-name_table.row_counts, slots))
    _, starts, counts = np.unique(slots[order], return_index=True, return_counts=True)
    groups = [
        order[start : start + count]
        for start, count in zip(starts[counts > 1], counts[counts > 1], strict=True)
    ]
    groups.sort(key=lambda group: -name_table.row_counts[group[1]])
    return [[name_table.get_name(index) for index in group] for group in groups]


def _has_class_probabilities(settings: Settings) -> bool:
    return settings.task == "multiclass" and settings.has_probabilities


def _compute_labeled_results(learner: Learner, runner: Runner, batch: Batch) -> np.ndarray:
    """With class probabilities, the score of a result becomes the probability of the predicted class."""
    has_probabilities = _has_class_probabilities(learner.settings)
    runner.encode_labels(batch, update_weights=False)
    batch_result = runner.run_batch(batch, update_weights=False, return_class_scores=has_probabilities)
    results = batch_result.get_results()
    if has_probabilities:
        probabilities = batch_result.get_class_scores()["value"].reshape(-1, learner.scorer.output_count)
        results["score"][results["status"] != ExampleStatus.SKIPPED] = probabilities.max(axis=1)
    labeled_results: np.ndarray = results[results["status"] == ExampleStatus.LABELED]
    return labeled_results


def _create_prediction_sample(settings: Settings, results: np.ndarray) -> PredictionSample | None:
    labels, scores, weights = results["label"], results["score"], results["importance"]
    if settings.task == "regression":
        return PredictionSample("regression", labels, results["prediction"], weights)
    if settings.task == "binary":
        return PredictionSample(
            "log-odds" if settings.loss == "logistic" else "margin", labels == 1, scores, weights
        )
    if _has_class_probabilities(settings):
        return PredictionSample("confidence", results["prediction"] == labels, scores, weights)
    return None


def _select_columns(learner: Learner, *, has_names: bool) -> tuple[FeatureColumn, ...]:
    columns: tuple[FeatureColumn, ...] = (
        ("feature", "effect", "weight", "rows") if has_names else ("feature", "weight")
    )
    return ("class", *columns) if learner.scorer.output_count > 1 else columns


def _create_notes(settings: Settings) -> tuple[str, ...]:
    notes = []
    if settings.task == "binary":
        notes.append(f"positive weights favour {settings.classes[1]}")
    if not settings.is_linear:
        notes.append("a feature's weight depends on the rest of the row, so these are averages")
    return tuple(notes)
