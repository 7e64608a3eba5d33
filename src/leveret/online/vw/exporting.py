"""Writes a learner as a model file that Vowpal Wabbit can predict with."""

import warnings
from collections.abc import Iterator

import numpy as np

from leveret.errors import ModelError
from leveret.io.atomic import PathLike, atomic_write
from leveret.online.learner import Learner
from leveret.online.optimizers.accumulators import get_intercept_slot
from leveret.online.scorers.state import compute_effective_weights
from leveret.online.settings import Settings
from leveret.online.vw.binary_format import (
    EXPLORERS_WITH_COUNTER,
    EXPORT_VERSION,
    ModelHeader,
    write_binary_model,
)
from leveret.online.vw.settings_to_flags import convert_settings, list_unstored_flags
from leveret.online.vw.weight_layout import VWWeightLayout, get_output_bias_input

_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_MAX_BITS = 32


def export_vw_model(learner: Learner, path: PathLike) -> None:
    """Write the file, and warn about what it cannot store or what Vowpal Wabbit does differently."""
    settings = learner.settings
    try:
        _validate_scorer(learner)
        flags, errors = convert_settings(settings)
        if errors:
            raise ValueError(errors[0])
        layout = VWWeightLayout.from_learner(learner)
        if layout.bits > _MAX_BITS:
            raise ValueError(
                f"its classes need {layout.bits} bits, and the limit is {_MAX_BITS}; lower `bits`"
            )
        limits = learner.scorer.arrays["limits"].astype(np.float64)
        min_label, max_label = np.clip(
            limits * _get_label_scale(settings) + (settings.label_center or 0), -_MAX_FLOAT32, _MAX_FLOAT32
        )
        header = ModelHeader(EXPORT_VERSION, layout.bits, (min_label, max_label), flags)
        messages = _list_warnings(settings)
        with atomic_write(path) as stream:
            write_binary_model(
                stream, header, _get_bandit_counters(learner), _iter_weight_chunks(learner, layout, messages)
            )
    except ValueError as error:
        raise ModelError(f"Vowpal Wabbit cannot serve this model: {error}") from None
    for message in messages:
        warnings.warn(message, stacklevel=3)


def _validate_scorer(learner: Learner) -> None:
    settings = learner.settings
    if settings.has_factors:
        raise ValueError("it has latent factors")
    if settings.hidden and not (settings.network_per_output and settings.activation == "tanh"):
        raise ValueError("its network architecture differs from that of `leveret vw --nn`")
    is_centered, is_scaled = bool(settings.label_center), _get_label_scale(settings) != 1
    if (settings.hidden and (is_centered or is_scaled)) or (settings.penalize_intercept and is_centered):
        raise ValueError("its labels are standardized; train with `label_center=0` and `label_scale=1`")
    if settings.direct and not settings.intercept:
        raise ValueError("with --inpass and --noconstant, Vowpal Wabbit's output layer has no intercept")
    if not all(
        optimizer.weights.starts_at_zero for name, optimizer in learner.optimizers.items() if name != "top"
    ):
        raise ValueError("its weights do not start at zero")


def _list_warnings(settings: Settings) -> list[str]:
    messages = []
    if flags := list_unstored_flags(settings):
        messages.append(f"give Vowpal Wabbit {' '.join(flags)}, which its models do not store")
    if settings.reduction == "softmax":
        messages.append("Vowpal Wabbit predicts the same classes, but its probabilities are not a softmax")
    if settings.task == "binary" and settings.classes[0] not in ("-1", "0"):
        messages.append(f"Vowpal Wabbit labels {settings.classes[0]} as -1 and {settings.classes[1]} as 1")
    namespace_options = ("cross", "ngram", "affix", "spelling", "ignore", "keep", "ignore_linear")
    if not settings.groups_by_initial and any(getattr(settings, name) for name in namespace_options):
        messages.append(
            "Vowpal Wabbit identifies a namespace by its first letter, so it predicts the same only on data "
            "whose namespaces have distinct first letters"
        )
    return messages


def _get_bandit_counters(learner: Learner) -> list[int]:
    """Return the explorer's counter, if it has one, then the mtr estimator's numbers of decisions and actions."""
    settings = learner.settings
    if settings.task != "candidate-bandit":
        return []
    decision_count, *mtr_counters = map(int, learner.scorer.arrays["decisions"][:3])
    if settings.explore == "first":  # counts down
        decision_count = max((settings.explore_first or 0) - decision_count, 0)
    return [decision_count, *mtr_counters] if settings.explore in EXPLORERS_WITH_COUNTER else mtr_counters


def _iter_weight_chunks(
    learner: Learner, layout: VWWeightLayout, messages: list[str]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield indices and weights. At the end, add a warning to `messages` if any weights were overwritten."""
    reserved_indices, reserved_weights = _compute_reserved_weights(learner, layout)
    # The skip connection's intercept is not lost: the sum that replaces it includes it.
    colliding_indices = reserved_indices[: len(reserved_indices) - len(layout.offsets.get("direct", ()))]
    collision_count = 0
    for table, offsets in layout.offsets.items():
        optimizer = learner.optimizers[table]
        for slots, rows in optimizer.weights.iter_chunks():
            weights = compute_effective_weights(optimizer, rows)[:, : len(offsets)] * _get_label_scale(
                learner.settings
            )
            indices = layout.compute_indices(table, slots)[weights != 0]
            collision_count += int(np.isin(indices, colliding_indices).sum())
            is_free = ~np.isin(indices, reserved_indices)
            yield indices[is_free], weights[weights != 0][is_free]
    yield reserved_indices, reserved_weights
    if collision_count:
        messages.append(
            f"{collision_count:,} feature weights collide with the intercept or the output layer in Vowpal Wabbit's "
            "table and were dropped, so predictions differ for those features; more bits make that rarer"
        )


def _compute_reserved_weights(learner: Learner, layout: VWWeightLayout) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and values of the weights that only Vowpal Wabbit keeps in the feature table."""
    settings, optimizers = learner.settings, learner.optimizers
    if (indices := layout.output_layer_indices) is not None:
        top = optimizers["top"]
        unit_weights = compute_effective_weights(
            top, top.weights.get_rows(np.arange(settings.hidden, dtype=np.uint32))
        )
        intercept = top.arrays["intercept"][:1] * get_output_bias_input(learner)
        if settings.direct:  # Vowpal Wabbit then has only the skip connection's intercept
            direct = optimizers["direct"]
            slot = np.array([get_intercept_slot(direct.weights)], np.uint32)
            intercept = intercept + compute_effective_weights(direct, direct.weights.get_rows(slot))
            indices = np.vstack([indices[:-1], layout.compute_indices("direct", slot)])
        return indices.ravel(), np.vstack([unit_weights, intercept]).ravel()
    optimizer = optimizers["weights"]
    if not (settings.intercept and optimizer.weights.has_own_intercept):
        return np.empty(0, np.int64), np.empty(0)
    intercept = optimizer.arrays["intercept"][0] * _get_label_scale(settings) + (settings.label_center or 0)
    return layout.compute_indices(
        "weights", np.array([get_intercept_slot(optimizer.weights)])
    ).ravel(), intercept


def _get_label_scale(settings: Settings) -> float:
    return settings.label_scale or 1.0
