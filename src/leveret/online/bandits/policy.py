"""The public API of contextual bandits."""

from __future__ import annotations

import os
import random
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, overload

from leveret.data.batch import Batch
from leveret.data.source import resolve_source
from leveret.errors import DataError, NotFittedError, SettingsError
from leveret.online.bandits.action_sampler import ActionSampler
from leveret.online.base import FEATURE_MAPPING_TYPES, BaseModel
from leveret.online.pool import ObjectPool
from leveret.online.settings import Settings
from leveret.online.tasks.registry import BANDIT_TASKS
from leveret.online.training.report import TrainingReport

if TYPE_CHECKING:
    from leveret.online.keywords import LearnOptions, ModelOptions

# Within the normal range of float32.
_MIN_PROBABILITY = 1e-37
_MAX_MAGNITUDE = 1e37

# Processes that share a model must not share their random numbers, or their logged probabilities would be wrong.
_UNSEEDED_RNG = random.Random()
os.register_at_fork(after_in_child=_UNSEEDED_RNG.seed)

type Actions = Iterable[Any] | Mapping[Any, Mapping[str, Any]]


class Choice(NamedTuple):
    """The result of `Policy.choose`.

    Attributes
    ----------
    action : object
        The sampled action: an item of `actions`, or a key if that is a mapping.
    probability : float
        The probability with which it was sampled (its propensity). Log it: learning and evaluation need it.

    Examples
    --------
    >>> from leveret import Policy
    >>> Policy(actions=["coupon"], explore=None).choose({"visits": 3})
    Choice(action='coupon', probability=1.0)
    """

    action: Any
    probability: float


class Policy(BaseModel):
    """A contextual bandit: it chooses actions, and learns from their costs or rewards.

    Any number of threads may choose at once; learning takes a lock. `predict`, `evaluate`, `save` and the other
    methods are those of `Model`; `evaluate` returns off-policy estimates.

    Parameters
    ----------
    settings : Settings, optional
        Base settings, which `options` override.
    actions : iterable, optional
        The names of all actions, if they are fixed. Such a policy is faster, and needs no `actions` per decision.
    **options
        Options of `Model`. Without `settings`, `explore` defaults to "epsilon" (epsilon-greedy). Sampling is
        reproducible only if `seed` is passed.

    Examples
    --------
    >>> from leveret import Policy
    >>> policy = Policy(seed=0)
    >>> context, topics = {"likes": "games"}, ["garden", "games", "travel"]
    >>> for _ in range(500):
    ...     topic, probability = policy.choose(context, topics)
    ...     policy.learn(context, topics, action=topic, probability=probability, reward=topic == "games")
    >>> policy.replace(explore=None).choose(context, topics).action
    'games'
    """

    _is_bandit = True

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        actions: Iterable[object] | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        if actions is not None:
            options.setdefault("task", "bandit")
            options.setdefault("classes", [str(action) for action in actions])
        if settings is None:
            options.setdefault("explore", "epsilon")
        task = options.get("task", settings.task if settings else None)
        if task not in (None, *BANDIT_TASKS):
            expected = " or ".join(map(repr, BANDIT_TASKS))
            raise SettingsError(
                f"a policy's `task` must be {expected}, got {task!r}; use Model for other tasks"
            )
        super().__init__(settings, **options)
        self._rng = random.Random(options["seed"]) if "seed" in options else _UNSEEDED_RNG
        self._samplers = ObjectPool[ActionSampler]()

    def choose(self, context: Mapping[str, Any], actions: Actions | None = None) -> Choice:
        """Sample an action for a context.

        Parameters
        ----------
        context : mapping
            The features of the context.
        actions : list or mapping, optional
            A list of names, a list of feature mappings, or a mapping from names to features. It may differ
            between decisions. A policy with named actions, from the constructor or a log, uses all by default.

        Returns
        -------
        Choice
            The action and the probability with which it was sampled.

        Examples
        --------
        >>> from leveret import Policy
        >>> articles = {"a17": {"topic": "games"}, "b42": {"topic": "travel"}}
        >>> action, probability = Policy().choose({"likes": "games"}, articles)
        >>> action in articles, 0 < probability <= 1
        (True, True)
        """
        names, features = _split_actions(actions)
        if not names and self._learner is None:
            raise NotFittedError(
                "the policy knows no actions yet; pass `actions`, or train it on a log first"
            )
        sampler = self._acquire_sampler(names)
        batch = self._encode_decision(sampler, context, features)
        classes = sampler.task.classes
        if classes is not None:
            if not names:
                names = classes.values
            elif any(classes.find(str(name)) is None for name in names):
                with self.lock:
                    self.learner.register_labels(batch)  # adds outputs for the new actions
                sampler = self._acquire_sampler(names)
        index, probability = sampler.sample_action(batch, self._rng.random())
        self._samplers.append(sampler)
        return Choice(names[index], probability)

    @overload
    def learn(
        self,
        data: Mapping[str, Any],
        actions: Actions | None = None,
        importance: float = 1.0,
        *,
        action: object,
        probability: float,
        cost: float | None = None,
        reward: float | None = None,
    ) -> None: ...

    # A string is either a path or one line of text, so the type of the result depends on its value.
    @overload
    def learn(self, data: str, /) -> Any: ...

    @overload
    def learn(
        self,
        data: object,
        *,
        importance: Any = 1.0,
        action: str | None = None,
        probability: str | None = None,
        cost: str | None = None,
        reward: str | None = None,
        **options: Unpack[LearnOptions],
    ) -> TrainingReport: ...

    def learn(
        self,
        data: object,
        actions: Actions | None = None,
        importance: Any = 1.0,
        *,
        action: Any = None,
        probability: Any = None,
        cost: Any = None,
        reward: Any = None,
        **options: Unpack[LearnOptions],
    ) -> Any:
        """Learn from the outcome of one decision, or from a log of decisions.

        Parameters
        ----------
        data : mapping, or any data that `Model.learn` accepts
            The context of one decision, or a log.
        actions : list or mapping, optional
            For one decision, the actions that were available, as for `choose`.
        importance : float, str or array, default=1.0
            The weight of the decision. For a table, a column name or an array.
        action : object
            The action that was taken. For a table, the name of its column.
        probability : float or str
            The probability with which it was sampled. For a table, the name of its column.
        cost, reward : float or str
            The outcome, as exactly one of the two. For a table, the name of its column.
        **options
            For a log, the training and reader options of `Model.learn`.

        Returns
        -------
        None, TrainingReport or a prediction
            None for a context, and a report for a log. For one example as text, the prediction before the update.

        Examples
        --------
        >>> from leveret import Policy
        >>> policy = Policy()
        >>> report = policy.learn("examples/offers-train.csv", action="offer", probability="chance", reward="bought")
        >>> context = {"customer": "abroad", "visits": 2}
        >>> offer, probability = policy.choose(context)
        >>> policy.learn(context, action=offer, probability=probability, reward=1)
        """
        if not isinstance(data, FEATURE_MAPPING_TYPES):
            if actions is not None:
                raise SettingsError("`actions` requires a single context; a log contains its own actions")
            roles = {"action": action, "probability": probability, "cost": cost, "reward": reward}
            if column_names := {role: name for role, name in roles.items() if name is not None}:
                self.set_column_roles(**column_names)
            if isinstance(data, str) and "|" in data and not (options or self.schema) and importance == 1:
                return self._learn_example(data, None, importance)
            return self._learn_source(data, None, importance, options)
        if options:
            raise SettingsError(f"`{next(iter(options))}` requires a log, got a single decision")
        cost = _validate_outcome(action, probability, cost, reward, importance)
        names, features = _split_actions(actions)
        with self.lock:
            sampler = self._acquire_sampler(names)
            if not names:
                names = features = [action]
            if action not in names:
                raise DataError(f"`action={action!r:.60}` is not one of `actions`")
            batch = self._encode_decision(sampler, data, features)
            sampler.set_label(batch, names.index(action), cost, probability, importance)
            self.learner.register_labels(batch).run_example(batch, True)  # keywords would be slower
            self._samplers.append(sampler)
        return None

    def _acquire_sampler(self, action_names: list[Any]) -> ActionSampler:
        if self._learner is None and action_names:
            with self.lock:
                self._set_spec(self.spec.replace_settings(task=self.spec.settings.task or "candidate-bandit"))
        if not action_names and (self._learner is None or not self._learner.task_spec.has_classes):
            raise DataError("`actions` is required, because the policy has no fixed list of actions")
        sampler = self._samplers.acquire(self._create_sampler)
        return sampler if sampler.task is self.learner.task else self._create_sampler()

    def _create_sampler(self) -> ActionSampler:
        return ActionSampler(self.learner)

    def _encode_decision(self, sampler: ActionSampler, context: object, action_features: list[Any]) -> Batch:
        if not isinstance(context, FEATURE_MAPPING_TYPES):
            raise DataError(f"`context` must be a dictionary of features, got {context!r:.40}")
        if self.schema is None:
            batch = sampler.read_context(context)
        else:
            with self.open_examples(resolve_source(context), read_labels=False) as dataset:
                (batch,) = dataset.iter_batches()
        if sampler.task.classes is None:
            sampler.add_candidate_actions(batch, action_features)
        else:
            sampler.add_named_actions(batch, action_features)
        return batch


def _split_actions(actions: Actions | None) -> tuple[list[Any], list[Any]]:
    """Return the objects by which the caller identifies the actions, and their features."""
    if actions is None:
        return [], []
    if type(actions) is list:
        names = features = actions
    elif isinstance(actions, Mapping):
        names, features = list(actions), list(actions.values())
    else:
        names = features = [] if isinstance(actions, str) else list(actions)
    if not names:
        raise DataError(f"`actions` must be a list of at least one action, got {actions!r:.40}")
    return names, features


def _validate_outcome(
    action: object, probability: object, cost: Any, reward: Any, importance: object
) -> float:
    """Return the cost; a reward is learned as a negative cost."""
    if action is None or (cost is None) == (reward is None):
        raise DataError("a decision requires `action`, `probability`, and exactly one of `cost` and `reward`")
    if not _is_in_range(probability, _MIN_PROBABILITY, 1):
        raise DataError(f"`probability` must be above 0 and at most 1, got {probability!r:.40}")
    if not _is_in_range(importance, 0, _MAX_MAGNITUDE):
        raise DataError(f"`importance` must be a finite, non-negative number, got {importance!r:.40}")
    name, value = ("reward", reward) if cost is None else ("cost", cost)
    if not _is_in_range(value, -_MAX_MAGNITUDE, _MAX_MAGNITUDE):
        raise DataError(f"`{name}` must be a finite number, got {value!r:.40}")
    return -float(reward) if cost is None else float(cost)


def _is_in_range(value: Any, minimum: float, maximum: float) -> bool:
    try:
        return bool(minimum <= value <= maximum)
    except TypeError, ValueError:
        return False
