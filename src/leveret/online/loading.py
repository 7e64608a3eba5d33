"""Opens a saved online model, Leveret's or Vowpal Wabbit's, as the public class that suits its task."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from leveret.io.atomic import PathLike
from leveret.io.model_file import VW_KIND, StoredModel
from leveret.online.model import Model
from leveret.online.overrides import copy_learner
from leveret.online.serialization import read_online_model, restore_learner

if TYPE_CHECKING:
    from leveret.online.bandits.policy import Policy


def load_model(path: PathLike, **changes: Any) -> Model | Policy:
    """Load a model file. `changes` override its stored settings."""
    return restore_model(read_online_model(path), **changes)


def restore_model(stored: StoredModel, *, only_predicts: bool = False, **changes: Any) -> Model | Policy:
    """Create a model from a file's contents. `only_predicts` drops the optimizer state of a Leveret model."""
    if stored.kind == VW_KIND:
        from leveret.online.vw.importing import import_vw_model  # noqa: PLC0415 (start-up time)

        learner = import_vw_model(stored)
        learner = copy_learner(learner, **changes) if changes else learner
    else:
        learner = restore_learner(stored, changes, inference_only=only_predicts)
    if not learner.task_spec.is_bandit:
        return Model.from_learner(learner)
    from leveret.online.bandits.policy import Policy  # noqa: PLC0415 (start-up time)

    return Policy.from_learner(learner)
