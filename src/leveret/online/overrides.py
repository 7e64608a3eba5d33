"""Copies of a trained learner with other settings, where its weights stay valid under them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leveret.errors import SettingsError
from leveret.online.config import EXPLORER_OPTIONS
from leveret.online.learner import Arrays, Learner
from leveret.online.resolution import apply_task_defaults
from leveret.online.scorers.state import apply_weight_mask
from leveret.online.settings import Settings

# The meaning of the stored weights depends on these.
_IMMUTABLE_OPTIONS = (
    *("task", "reduction", "classes", "bits", "hash", "hash_seed", "label_center", "label_scale"),
    *("groups_by_initial", "classes_share_bits", "penalize_intercept", "initial_weight", "random_weights"),
    *("estimator", "policies", "dialect", "standardizes_costs", "lowest_cost", "highest_cost", "weight_draw"),
    *("errors", "hidden", "activation", "direct", "network_per_output", "rank", "factorize"),
)
# The layout of the optimizer state depends on these.
_OPTIMIZER_STATE_OPTIONS = ("rule", "adaptive", "normalized")
_PREDICTION_RANGE_OPTIONS = ("min_prediction", "max_prediction", "clip_to_labels", "loss")


def apply_overrides(
    settings: Settings, arrays: Mapping[str, np.ndarray], changes: Mapping[str, Any]
) -> tuple[Settings, Arrays]:
    """Return the changed settings, and the part of a trained state that still applies to them."""
    new_settings = apply_task_defaults(_reset_explorer_options(settings, changes).replace(**changes))
    check_weights_compatible(settings, new_settings)
    if not _agree_on_options(settings, new_settings, _OPTIMIZER_STATE_OPTIONS):
        arrays = dict(Learner(settings, arrays).get_state(resumable=False))
    new_arrays = dict(arrays)
    if not _agree_on_options(settings, new_settings, _PREDICTION_RANGE_OPTIONS):
        del new_arrays["limits"]
    return new_settings, new_arrays


def copy_learner(learner: Learner, **changes: Any) -> Learner:
    copy = Learner(
        *apply_overrides(learner.settings, dict(learner.get_state()), changes), schema=learner.schema
    )
    copy.feature_names, copy.learning_curves = learner.feature_names, learner.learning_curves
    return copy


def create_masked_learner(learner: Learner, mask: Learner) -> Learner:
    """Return a copy that trains only the weights that are non-zero in `mask`."""
    check_weights_compatible(mask.settings, learner.settings)
    masked = copy_learner(learner, masked=True)
    masked.schema = learner.schema or mask.schema
    apply_weight_mask(masked.scorer, mask.scorer)
    masked.has_loaded_weights = True
    if not learner.is_fitted and _agree_on_options(masked.settings, mask.settings, _PREDICTION_RANGE_OPTIONS):
        masked.scorer.arrays["limits"][:] = mask.scorer.arrays["limits"]
    return masked


def get_inherited_settings(mask: Settings, requested: Settings) -> Settings:
    """Return the settings of a new model under a mask: the mask's, except where others are requested."""
    changes = requested.get_non_default_options()
    if mask.rule != "gradient":  # the only optimizer that supports a mask
        names = ("rule", "ftrl_alpha", "ftrl_beta", "l1", "l2")
        changes = {name: getattr(Settings, name) for name in names} | changes
    return mask.replace(**changes)


def check_weights_compatible(trained: Settings, requested: Settings) -> None:
    is_unscaled_regression = (trained.task, trained.label_scale, trained.label_center) == ("regression", 1, 0)
    if is_unscaled_regression and requested.task == "binary":  # the sign of a value can serve as a class
        trained = trained.replace(task="binary", classes=requested.classes)
    for name in _IMMUTABLE_OPTIONS:
        if getattr(requested, name) != getattr(trained, name):
            trained_value, value = (_truncate_tuple(getattr(each, name)) for each in (trained, requested))
            raise SettingsError(
                f"the model was trained with `{name}={trained_value!r}`, which cannot change to "
                f"`{name}={value!r}`; omit that option, or train a new model"
            )


def _truncate_tuple(value: object) -> object:
    return (*value[:5], "...") if isinstance(value, tuple) and len(value) > 5 else value


def _agree_on_options(first: Settings, second: Settings, names: tuple[str, ...]) -> bool:
    return all(getattr(first, name) == getattr(second, name) for name in names)


def _reset_explorer_options(trained: Settings, changes: Mapping[str, Any]) -> Settings:
    """A different explorer starts from its own defaults."""
    explorer = changes.get("explore", trained.explore)
    if explorer == trained.explore or trained.estimator is None:
        return trained
    if {explorer, trained.explore} & {"bag", "cover"}:
        raise SettingsError(
            f"`explore={trained.explore!r}` cannot change to `explore={explorer!r}`, because bag and cover "
            "train policies of their own; train a new model"
        )
    return trained.replace(**dict.fromkeys(["prediction", *EXPLORER_OPTIONS]))
