"""The public API of the online learner."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack, overload

from leveret.online.base import FEATURE_MAPPING_TYPES, BaseModel

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from leveret.online.keywords import DataLike, Features, LearnOptions, Prediction
    from leveret.online.training.report import TrainingReport


class Model(BaseModel):
    """An online model over hashed features: linear, factorized, or a network with one hidden layer.

    The task, the classes and the label scale are inferred from the first training data unless they are set. Any
    number of threads may predict at once; learning takes a lock.

    Parameters
    ----------
    settings : Settings, optional
        The options as one object. Keywords override it.
    **options
        The options of `leveret train` that define a model, such as `task`, `cross`, `loss` and `l2`, and those
        that name the columns of a table, such as `label` and `category`. A repeatable option takes one value or
        a list. The options reference lists them all.

    Examples
    --------
    >>> import leveret
    >>> model = leveret.Model(cross="user,ad")
    >>> report = model.learn("examples/clicks-train.vw", passes=3)
    >>> model.settings.task
    'binary'
    >>> 0 < model.predict({"user": {"likes": "music"}, "ad": {"topic": "games"}}) < 1
    True
    """

    @overload
    def learn(self, data: Features, label: object = None, importance: float = 1.0) -> Prediction: ...
    @overload
    def learn(self, data: str) -> Any: ...  # a line or a path
    @overload
    def learn(
        self,
        data: DataLike,
        label: str | ArrayLike | None = None,
        importance: str | ArrayLike = 1.0,
        **options: Unpack[LearnOptions],
    ) -> TrainingReport: ...
    def learn(
        self, data: Any, label: Any = None, importance: Any = 1.0, **options: Unpack[LearnOptions]
    ) -> Any:
        """Update the model on one example, or train it on a data source.

        Without `passes`, a data source is learned in one incremental pass, in input order, with the settings as
        they are. With `passes`, even `passes=None`, or with `lbfgs=True`, the weights equal those of
        `leveret train` with the same options.

        Parameters
        ----------
        data : dict, str or data source
            One example is a dictionary of features, or a line of Vowpal Wabbit text, which contains "|". A data
            source is a path, a list of paths, a table, a matrix, a Dask collection, or an iterable of lines,
            dictionaries or tuples (features, label[, importance]).
        label : label, str or array-like, optional
            The label of a dictionary, the labels of a table or a matrix, or the name of a table's label column.
        importance : float, str or array-like, default=1.0
            The importance (sample weight), in the same forms as `label`.
        **options
            Training options such as `passes`, `holdout`, `shuffle`, `lbfgs` and `shards`, and reader options
            such as `format` and `skip_bad_rows`. A line with options is a data source of one example.

        Returns
        -------
        prediction or TrainingReport
            For one example, the prediction made before the update. For a data source, the report of the run.

        Raises
        ------
        DataError
            If an example is invalid, or the data source has no labeled example.
        DivergedError
            If training produces values that are not finite.

        Examples
        --------
        >>> import leveret
        >>> model = leveret.Model(task="binary", classes=["ham", "spam"])
        >>> model.learn({"text": ["free", "prize"]}, "spam")
        0.5
        >>> model.learn("spam |text free prize") > 0.5
        True
        >>> report = leveret.Model().learn("examples/adverts.csv", "clicked", passes=3)
        >>> len(report.passes)
        3
        """
        is_line = type(data) is str and "|" in data
        learner = self._learner
        if learner is not None and learner.schema is not None:
            if not isinstance(data, Mapping):
                return self._learn_source(data, label, importance, options)
            prediction = self.predict(data)
            labels = None if label is None else [label]
            importances = None if importance == 1 else [importance]
            self._learn_source([data], labels, importances, options)
            return prediction
        if (
            options
            or (is_line and (label is not None or importance != 1))
            or not (is_line or isinstance(data, FEATURE_MAPPING_TYPES))
        ):
            return self._learn_source(data, label, importance, options)
        return self._learn_example(data, label, importance)
