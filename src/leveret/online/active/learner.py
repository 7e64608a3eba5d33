"""The public API of active learning."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from leveret.data.batch import Batch
from leveret.data.source import resolve_source
from leveret.errors import DataError, SettingsError
from leveret.online.config import ModelConfig
from leveret.online.model import Model
from leveret.online.tasks.active_learning import (
    ActiveLearningTask,
    UncertaintySampler,
    validate_active_learning_config,
)
from leveret.online.tasks.runner import Runner
from leveret.online.tasks.task import Task


class Simulation(NamedTuple):
    """The result of `ActiveLearner.simulate`.

    Attributes
    ----------
    example_count : int
        The number of labeled examples.
    query_count : int
        The number of labels that were queried and learned.
    loss : float
        The progressive loss of all examples: each is predicted before it can be learned.

    Examples
    --------
    >>> from leveret import ActiveLearner, Model
    >>> model = Model(task="binary", classes=("ham", "spam"))
    >>> ActiveLearner(model).simulate(["ham | meeting", "spam | prize"]).query_count
    2
    """

    example_count: int
    query_count: int
    loss: float


def convert_mellowness_to_fraction(mellowness: float) -> float:
    """Return approximately the fraction of labels that Vowpal Wabbit queries, over the useful range."""
    if not mellowness > 0:
        raise SettingsError(f"`mellowness` must be above 0, got {mellowness!r}")
    return min(1.0, 4 * float(mellowness**0.25))


class ActiveLearner:
    """Selects the examples to label by uncertainty sampling. It is not thread-safe.

    Pass the labels that you obtain to `model.learn`.

    Parameters
    ----------
    model : Model
        A binary or multiclass classifier that has been trained, or whose `task` and `classes` are set.
    share : float, default=0.25
        The fraction of a stream's labels to query, above 0 and at most 1.

    Attributes
    ----------
    model : Model
        The classifier, which is not copied.

    Examples
    --------
    >>> from leveret import ActiveLearner, Model
    >>> model = Model(task="binary", classes=("ham", "spam"))
    >>> report = model.learn(["ham | meeting", "spam | prize"] * 10)
    >>> ActiveLearner(model).most_doubtful(["| meeting", "| invoice", "| prize"])
    [1]
    """

    def __init__(self, model: Model, share: float = 0.25) -> None:
        if not 0 < share <= 1:
            raise SettingsError(f"`share` must be above 0 and at most 1, got {share!r}")
        validate_active_learning_config(model.learner.config)
        self.model = model
        self.sampler = UncertaintySampler(share, model.settings.seed)
        self._runner, self._task = self._create_runner_and_task()

    def wants(self, example: str | Mapping[str, Any]) -> bool:
        """Decide whether to query the label of the next example of a stream, and adapt the margin threshold.

        Parameters
        ----------
        example : str or mapping
            A line of Vowpal Wabbit text, or a dictionary of features.

        Returns
        -------
        bool
            True for the first 20 examples, and from then on for about the fraction `share`.

        Examples
        --------
        >>> from leveret import ActiveLearner, Model
        >>> ActiveLearner(Model(task="binary", classes=("ham", "spam"))).wants("| prize")
        True
        """
        margins = self.compute_margins([example])
        if len(margins) != 1:
            raise DataError(f"expected one example, got {len(margins)}")
        return bool(self.sampler.should_query(margins[0]))

    def most_doubtful(self, data: object, count: int = 1) -> list[int]:
        """Find the most uncertain examples of a pool: those with the smallest margins.

        Parameters
        ----------
        data : any data that `Model.predict` accepts
            The pool. Its labels are ignored.
        count : int, default=1
            The maximum number of examples to return.

        Returns
        -------
        list of int
            Indices into the pool, the most uncertain first.

        Examples
        --------
        >>> from leveret import ActiveLearner, Model
        >>> model = Model(task="binary", classes=("ham", "spam"))
        >>> report = model.learn(["ham | meeting", "spam | prize"] * 10)
        >>> ActiveLearner(model).most_doubtful(["| prize", "| invoice"], count=2)
        [1, 0]
        """
        indices: list[int] = np.argsort(self.compute_margins(data), kind="stable")[: max(count, 0)].tolist()
        return indices

    def compute_margins(self, data: object) -> np.ndarray:
        """Compute each example's margin; a smaller margin means more uncertainty.

        Parameters
        ----------
        data : any data that `Model.predict` accepts
            The examples. Their labels are ignored.

        Returns
        -------
        ndarray of shape (n_examples,)
            The distance of the score from the decision boundary or, for more than two classes, the difference
            between the two highest scores.

        Examples
        --------
        >>> from leveret import ActiveLearner, Model
        >>> ActiveLearner(Model(task="binary", classes=("ham", "spam"))).compute_margins(["| prize"]).tolist()
        [0.0]
        """
        with self.model.open_examples(resolve_source(data), read_labels=False) as dataset:
            return np.concatenate([self.compute_batch_margins(batch) for batch in dataset.iter_batches()])

    def simulate(self, data: Any, label: Any = None) -> Simulation:
        """Train the model for one pass over labeled data, on the queried labels only.

        Parameters
        ----------
        data : any data that `Model.learn` accepts
            The labeled examples, in stream order.
        label : str or array, optional
            For a table or a matrix, the name of the label column or the labels.

        Returns
        -------
        Simulation
            The numbers of examples and queries, and the progressive loss.

        Examples
        --------
        >>> from leveret import ActiveLearner, Model
        >>> model = Model(task="multiclass", classes=("account", "billing", "delivery"))
        >>> result = ActiveLearner(model, share=0.2).simulate("examples/tickets-train.vw")
        >>> result.query_count < result.example_count / 2
        True
        """
        initial_query_count = self.sampler.query_count
        is_line = isinstance(data, str) and "|" in data
        self.start_simulation()
        try:
            totals = self.model.learn([data] if is_line else data, label).passes[0].trained
        finally:
            self.model.learner.set_task_wrapper(None)
        return Simulation(totals.example_count, self.sampler.query_count - initial_query_count, totals.loss)

    # The interface for the commands and the servers.

    def start_simulation(self) -> None:
        # From now on the model trains only on the labels that the sampler queries.
        self.model.learner.set_task_wrapper(self._wrap_task)

    def compute_batch_margins(self, batch: Batch) -> np.ndarray:
        if self._runner.task is not self.model.learner.task:  # a new class has rebuilt the task
            self._runner, self._task = self._create_runner_and_task()
        return self._task.compute_margins(self._runner.workspace, batch)

    def _create_runner_and_task(self) -> tuple[Runner, ActiveLearningTask]:
        learner = self.model.learner
        return learner.create_runner(), self._wrap_task(learner.config, learner.task)

    def _wrap_task(self, config: ModelConfig, task: Task) -> ActiveLearningTask:
        return ActiveLearningTask(config, task, self.sampler)
