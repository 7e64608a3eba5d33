"""Decomposes the score of one row into a base and one contribution per feature."""

import numpy as np

from leveret.data.batch import SKIPPED_KIND, Batch
from leveret.data.source import Source
from leveret.data.take import take_examples
from leveret.errors import DataError, SettingsError
from leveret.online.explain import effects
from leveret.online.explain.feature_names import create_counting_runner, create_name_table
from leveret.online.inputs import open_examples
from leveret.online.learner import Learner
from leveret.online.overrides import copy_learner
from leveret.online.tasks.batch_result import BatchResult
from leveret.reporting.explanation import FeatureContribution, RowContributions


def compute_contributions(learner: Learner, source: Source, row: int) -> RowContributions:
    """Decompose the score of a row of `source`, counted from 1."""
    settings = learner.settings
    effects.check_task_is_explainable(learner)
    if settings.task == "candidates":
        raise SettingsError(
            "per-row contributions are not supported with `task='candidates'`, which has a score per candidate; "
            "list the strongest features instead"
        )
    if reason := effects.get_unsupported_reason(learner):
        raise SettingsError(reason)

    batch = _read_row(learner, source, row)
    counter = effects.create_feature_counter(learner)
    runner = create_counting_runner(learner, counter)
    runner.encode_labels(batch, update_weights=False)
    batch_result = runner.run_batch(batch, update_weights=False, return_class_scores=True)
    name_table, values = create_name_table(counter), counter.get_sums()["total"]

    output, score = _find_best_output(learner, batch, batch_result)
    if settings.is_linear:
        weights = effects.compute_linear_effects(learner, name_table.hashes, name_table.stds).weights[
            :, output
        ]
    else:
        weights = effects.compute_gradient_effects(learner, counter, slice(None)).weights[:, output]
        if counter.gradients.is_centered:
            score -= float(batch_result.get_class_scores()["score"].mean())
    contributions = values * weights
    features = [
        FeatureContribution(
            name_table.get_name(index),
            float(values[index]),
            float(weights[index]),
            float(contributions[index]),
        )
        for index in np.argsort(-np.abs(contributions), kind="stable").tolist()
    ]
    classes = learner.class_values
    return RowContributions(
        prediction=runner.get_prediction(batch, batch_result, 0),
        of_class=classes[-1 if settings.task == "binary" else output] if classes else None,
        score=score,
        base=score - float(contributions.sum()),
        features=features,
    )


def _find_best_output(learner: Learner, batch: Batch, batch_result: BatchResult) -> tuple[int, float]:
    """Return the index and the score of the output to decompose."""
    settings, (result,) = learner.settings, batch_result.get_results()
    if learner.task_spec.label_kind == "number" or settings.task == "binary":
        return 0, float(result["score"])
    if settings.task != "multilabel":
        return int(result["prediction"]), float(result["score"])
    if settings.prediction == "decision":  # its class scores cover only the predicted classes
        runner = copy_learner(learner, prediction="scores").create_runner()
        batch_result = runner.run_batch(batch, update_weights=False, return_class_scores=True)
    scores = batch_result.get_class_scores()["score"]
    return int(scores.argmax()), float(scores.max())


def _read_row(learner: Learner, source: Source, row: int) -> Batch:
    if row < 1:
        raise SettingsError(f"`row` must be at least 1, got {row!r}")
    preceding_count = 0
    with open_examples(
        source, learner.settings, learner.schema, keep_names=True, read_labels=False
    ) as dataset:
        for batch in dataset.iter_batches():
            if (index := row - preceding_count - 1) < len(batch):
                example = take_examples([batch], np.zeros(1, np.int64), np.array([index]))
                if example.get_arrays()["lines"]["kind"][0] == SKIPPED_KIND:
                    message = f"row {row:,} was skipped as a bad row; choose another `row`"
                    raise DataError(message, dataset.info.name)
                return example
            preceding_count += len(batch)
    message = f"there is no row {row:,}; `row` must be between 1 and {preceding_count:,}"
    raise DataError(message, dataset.info.name)
