"""Feature weights and effects for any scorer, in the unit of the labels.

A feature's effect is the standard deviation of its contribution to the score, with the sign of its weight.
"""

from typing import NamedTuple

import numpy as np

from leveret.errors import SettingsError
from leveret.online.explain.feature_counter import FeatureCounter, compute_effective_weights
from leveret.online.explain.feature_names import compute_stds
from leveret.online.explain.integrated_gradients import IntegratedGradients
from leveret.online.learner import Learner
from leveret.online.tasks.registry import TASKS


class EffectArrays(NamedTuple):
    """Both have the shape (features, outputs)."""

    weights: np.ndarray
    effects: np.ndarray


def check_task_is_explainable(learner: Learner) -> None:
    if not learner.task_spec.is_iid_supervised:
        supported = ", ".join(name for name, spec in TASKS.items() if spec.is_iid_supervised)
        raise SettingsError(
            f"explanations are not supported with `task={learner.settings.task!r}`; supported tasks: {supported}"
        )


def get_unsupported_reason(learner: Learner, *, has_data: bool = True) -> str | None:
    """Return why feature weights cannot be computed, or None if they can."""
    settings = learner.settings
    if settings.reduction in ("tournament", "all-pairs") and settings.task != "candidates":
        return (
            f"feature weights are not supported with `reduction={settings.reduction!r}`, "
            "which has no score per class; train with another reduction"
        )
    if not (settings.is_linear or has_data):
        return (
            "in a network or a factorization, a feature's effect depends on the other features; pass `data`"
        )
    return None


def create_feature_counter(learner: Learner) -> FeatureCounter:
    """Create a counter that also accumulates integrated gradients, if the learner's effects require them."""
    if learner.settings.is_linear or get_unsupported_reason(learner):
        return FeatureCounter()
    # A softmax ignores the component common to all scores, which in a network may dominate a gradient.
    is_centered = learner.settings.reduction == "softmax"
    return FeatureCounter(IntegratedGradients(learner.scorer, is_centered=is_centered))


def compute_linear_effects(learner: Learner, hashes: np.ndarray, stds: np.ndarray) -> EffectArrays:
    weights = compute_effective_weights(learner.scorer, hashes) * (learner.settings.label_scale or 1)
    return EffectArrays(weights, weights * stds[:, None])


def compute_gradient_effects(learner: Learner, counter: FeatureCounter, features: slice) -> EffectArrays:
    """Use integrated gradients. A weight is the least-squares fit of a feature's contributions to its values."""
    sums = counter.gradients.get_sums()[features]
    squares = counter.get_sums()["squares"][features, None]
    weights = np.divide(sums["value_products"], squares, out=np.zeros(sums.shape), where=squares > 0)
    stds = compute_stds(sums["contributions"], sums["squared_contributions"], counter.row_count)
    label_scale = learner.settings.label_scale or 1
    return EffectArrays(weights * label_scale, np.copysign(stds, weights) * label_scale)
