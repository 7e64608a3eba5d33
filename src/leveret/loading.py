"""Loads a saved model of any kind. Only the learner that the file needs is imported."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from leveret.errors import ModelError
from leveret.io.atomic import PathLike
from leveret.io.model_file import VW_KIND, StoredModel, read_model

if TYPE_CHECKING:
    from leveret.lasso.model import LassoModel
    from leveret.online.bandits.policy import Policy
    from leveret.online.model import Model
    from leveret.online.tagging.tagger import Tagger
    from leveret.topics.model import Topics

type LoadedModel = Model | Policy | Tagger | Topics | LassoModel
type KindName = Literal["online", "tagger", "topics", "lasso"]


class ModelKind(NamedTuple):
    name: KindName
    description: str  # for messages, with its article
    restore_model: Callable[[StoredModel, bool], LoadedModel]  # the second argument is `only_predicts`


def _restore_online_model(stored: StoredModel, only_predicts: bool) -> Model | Policy:
    from leveret.online.loading import restore_model  # noqa: PLC0415 (start-up time)

    return restore_model(stored, only_predicts=only_predicts)


def _restore_tagger(stored: StoredModel, only_predicts: bool) -> Tagger:
    from leveret.online.tagging.tagger import restore_model  # noqa: PLC0415 (start-up time)

    return restore_model(stored)


def _restore_topics(stored: StoredModel, only_predicts: bool) -> Topics:
    from leveret.topics.model import restore_model  # noqa: PLC0415 (start-up time)

    return restore_model(stored)


def _restore_lasso_model(stored: StoredModel, only_predicts: bool) -> LassoModel:
    from leveret.lasso.model import restore_model  # noqa: PLC0415 (start-up time)

    return restore_model(stored)


# By the kind that the file stores.
_MODEL_KINDS = {
    "online": ModelKind("online", "an online model", _restore_online_model),
    VW_KIND: ModelKind("online", "a Vowpal Wabbit model", _restore_online_model),
    "tagger": ModelKind("tagger", "a tagger", _restore_tagger),
    "topics": ModelKind("topics", "a topic model", _restore_topics),
    "lasso": ModelKind("lasso", "a Lasso model", _restore_lasso_model),
}


def load(path: PathLike, *, only_predicts: bool = False) -> Model | Policy | Tagger | Topics | LassoModel:
    """Load a saved model of any kind, or a Vowpal Wabbit model. No code from the file is executed.

    Parameters
    ----------
    path : str or path-like
        The model file.
    only_predicts : bool, default=False
        Load a linear online model for inference only, without its optimizer state. It then takes a quarter
        of the memory and cannot be trained. Other models ignore this option.

    Returns
    -------
    Model, Policy, Tagger, Topics or LassoModel
        According to the file. An online model with a bandit task is a `Policy`. A file that a scikit-learn
        estimator saved gives the underlying model; the estimator's own `load` gives the estimator.

    Raises
    ------
    ModelError
        If the file is not a model, is damaged, or requires a newer version of Leveret.

    Examples
    --------
    >>> import leveret
    >>> model = leveret.Model()
    >>> report = model.learn("examples/tickets-train.vw")
    >>> model.save("tickets.model")
    >>> leveret.load("tickets.model").predict("|text refund invoice")
    'billing'
    """
    return load_with_kind(path, only_predicts=only_predicts)[0]


def load_with_kind(path: PathLike, *, only_predicts: bool = False) -> tuple[LoadedModel, ModelKind]:
    """Like `load`, but also return the kind, so that callers can dispatch without importing every learner."""
    stored = read_model(path)
    kind = _MODEL_KINDS.get(stored.kind)
    if kind is None:
        raise ModelError(f"{path}: has the unknown model kind {stored.kind!r}; upgrade Leveret to load it")
    with stored.translate_errors():
        return kind.restore_model(stored, only_predicts), kind
