"""The parameters and the base class that `Classifier` and `Regressor` share."""

import dataclasses
import numbers
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from leveret.data.config import InputFormat, ReaderConfig
from leveret.data.schema import ColumnRoles
from leveret.data.source import Matrix
from leveret.errors import ModelError
from leveret.estimators.samples import (
    SampleResolver,
    Samples,
    get_feature_count,
    get_feature_names,
    matches_matrix_schema,
)
from leveret.io.atomic import PathLike
from leveret.online.base import emit_data_warnings
from leveret.online.keywords import DataLike, OneOrMany
from leveret.online.loading import load_model
from leveret.online.model import Model
from leveret.online.prediction import predict_field, predict_small_matrix_field
from leveret.online.settings import (
    Activation,
    LossName,
    OptimizerName,
    Settings,
    TaskName,
    WeightDistribution,
)
from leveret.online.training.config import TRAIN_OPTION_CLASSES, TrainConfig
from leveret.options import get_options
from leveret.parallel.executor import resolve_n_jobs
from leveret.reporting.explanation import Explanation, RowContributions
from leveret.reporting.progress import Progress

_DEFAULT_READER_CONFIG = ReaderConfig()


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class EstimatorParameters:
    """The constructor of the estimators.

    A parameter has the type and the default of the option of that name, except that the default of a repeatable or
    automatically selected option is None. This class has no scikit-learn base, because a type checker accepts any
    keyword for a dataclass with an untyped base.
    """

    # Features
    bits: int | None = None
    cross: OneOrMany | None = None
    ngram: OneOrMany | None = None
    skips: OneOrMany | None = None
    affix: OneOrMany | None = None
    spelling: OneOrMany | None = None
    ignore: OneOrMany | None = None
    keep: OneOrMany | None = None
    ignore_linear: OneOrMany | None = None
    merge: OneOrMany | None = None
    feature_limit: OneOrMany | None = None
    permutations: bool = False
    intercept: bool = True
    sparse_weights: bool = False
    hash: Literal["strings", "all"] = "strings"
    hash_seed: int = 0
    # Networks and factorizations
    hidden: int = 0
    activation: Activation | None = None
    dropout: float = 0.0
    direct: bool = False
    rank: int = 0
    factorize: OneOrMany | None = None
    factor_l2: float | None = None
    # Loss
    loss: LossName | None = None
    quantile: float = 0.5
    min_prediction: float | None = None
    max_prediction: float | None = None
    # Optimizer
    rule: OptimizerName | None = None
    ftrl_alpha: float | None = None
    ftrl_beta: float | None = None
    learning_rate: float | None = None
    adaptive: bool = True
    normalized: bool = True
    invariant: bool = True
    power_t: float = 0.5
    initial_t: float | None = None
    decay: float = 1.0
    l1: float = 0.0
    l2: float = 0.0
    initial_weight: float = 0.0
    random_weights: bool = False
    weight_draw: WeightDistribution = "uniform"
    initial_intercept: float = 0.0
    # Training
    passes: int | None = None
    holdout: float | None = None
    lbfgs: bool = False
    shuffle: bool | None = None
    patience: int | None = None
    keep_names: bool = False
    online_passes: int | None = None
    lbfgs_memory: int = 15
    tolerance: float = 1e-6
    # Input
    label: str | None = None
    weight: str | None = None
    number: OneOrMany | None = None
    category: OneOrMany | None = None
    text: OneOrMany | None = None
    date: OneOrMany | None = None
    date_format: str | None = None
    format: InputFormat = "auto"
    skip_bad_rows: bool = False
    # scikit-learn's conventions
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    verbose: bool = False


_PARAMETER_DEFAULTS = {field.name: field.default for field in dataclasses.fields(EstimatorParameters)}


class OnlineEstimator(EstimatorParameters, BaseEstimator):
    _tasks: ClassVar[tuple[TaskName, ...]]

    model_: Model
    n_iter_: int
    metrics_: dict[str, float]
    n_features_in_: int
    feature_names_in_: np.ndarray

    def save(self, path: PathLike) -> None:
        """Write a model file for `load`, `leveret.load` and the commands.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        self._get_fitted_model().save(path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Create a fitted estimator from a file that `save` or `leveret train` wrote.

        Parameters
        ----------
        path : str or path-like
            The model file.

        Returns
        -------
        Self
            Its parameters are the settings in the file. It has no `n_iter_` or `metrics_`.

        Raises
        ------
        ModelError
            If this class does not support the model's task.

        Examples
        --------
        >>> import leveret
        >>> leveret.Regressor(l2=1e-6).fit("examples/houses-train.vw").save("houses.model")
        >>> leveret.Regressor.load("houses.model").l2
        1e-06
        """
        model = load_model(path)
        if not (isinstance(model, Model) and model.settings.task in cls._tasks):
            raise ModelError(
                f"{path}: {cls.__name__} cannot load a model with `task={model.settings.task!r}`; use leveret.load"
            )
        parameters = {
            name: value
            for name, value in vars(model.settings).items()
            if name in _PARAMETER_DEFAULTS and value not in ((), _PARAMETER_DEFAULTS[name])
        }
        estimator = cls(**parameters, random_state=model.settings.seed)
        estimator._set_fitted_attributes(model)
        return estimator

    def explain(self, X: DataLike | None = None) -> Explanation:
        """Compute the effect of each feature, and find hash collisions.

        Parameters
        ----------
        X : data source, optional
            Rows that supply the feature names and statistics. Without it, those stored by `keep_names=True`
            are used, if any.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> import leveret
        >>> regressor = leveret.Regressor(keep_names=True).fit("examples/houses-train.vw")
        >>> regressor.explain().strongest(1)[0].name
        'house^area'
        """
        model = self._get_fitted_model()
        return model.explain(None if X is None else self._create_resolver(model).resolve_rows(X))

    def shares(self, X: DataLike, row: int = 1) -> RowContributions:
        """Compute each feature's contribution (attribution) to one prediction.

        Parameters
        ----------
        X : data source
            Rows in the form that `fit` received.
        row : int, default=1
            The number of the row within `X`, starting at 1.

        Returns
        -------
        RowContributions

        Examples
        --------
        >>> import leveret
        >>> regressor = leveret.Regressor().fit("examples/houses-train.vw")
        >>> regressor.shares("examples/houses-test.vw", row=2).features[0].name
        'house^area'
        """
        model = self._get_fitted_model()
        return model.shares(self._create_resolver(model).resolve_rows(X), row)

    def _resolve_samples(
        self, X: DataLike, y: ArrayLike | None, sample_weight: ArrayLike | None, model: Model | None = None
    ) -> Samples:
        return self._create_resolver(model).resolve_samples(X, y, sample_weight)

    def _fit(self, samples: Samples, **settings: Any) -> Self:
        model = self._create_model(**settings)
        options = self._get_explicit_options(*TRAIN_OPTION_CLASSES)
        config = TrainConfig.from_options(options, compute_metrics="passes" not in options)
        with Progress(quiet=not self.verbose) as progress:
            report = model.run_training(samples.to_source(), config, progress=progress)
        emit_data_warnings(report, stacklevel=3)
        self.n_iter_, self.metrics_ = report.best_pass or len(report.passes), report.metrics
        self._set_fitted_attributes(model)
        return self

    def _partial_fit(self, samples: Samples, **settings: Any) -> Self:
        """`settings` apply only to the first call."""
        model = self._get_model() or self._create_model(**settings)
        model.learn(samples.to_source(), keep_names=self.keep_names)
        self.n_iter_ = 1
        self._set_fitted_attributes(model)
        return self

    def _predict_field(self, X: DataLike, field: str, *, per_class: bool = False) -> np.ndarray:
        """Return a field of each row's result or, as (row, class), of its class scores. A skipped row has NaN."""
        model = self._get_fitted_model()
        learner = model.learner
        if matches_matrix_schema(X, learner.schema):
            values = predict_small_matrix_field(learner, X, field, per_class=per_class)
            if values is not None:
                return values
        source = self._create_resolver(model).resolve_rows(X)
        if isinstance(source, Matrix):  # validation may have converted a list or a frame
            values = predict_small_matrix_field(learner, source.matrix, field, per_class=per_class)
            if values is not None:
                return values
        with model.open_examples(source, read_labels=False) as dataset:
            return predict_field(learner, dataset, field, per_class=per_class)

    def _create_model(self, **settings: Any) -> Model:
        seed: Any = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        return Model(**self._get_explicit_options(Settings, ColumnRoles) | settings, seed=seed)

    def _create_resolver(self, model: Model | None) -> SampleResolver:
        reader_config = _DEFAULT_READER_CONFIG  # validating a new one would add to the latency of one row
        if self.format != "auto" or self.skip_bad_rows is not False or self.n_jobs is not None:
            threads = None if self.n_jobs is None else resolve_n_jobs(self.n_jobs)
            reader_config = ReaderConfig(
                format=self.format, skip_bad_rows=self.skip_bad_rows, threads=threads
            )
        return SampleResolver(type(self).__name__, model, reader_config, self.label)

    def _get_explicit_options(self, *config_classes: type) -> dict[str, Any]:
        """Return the parameters that these classes declare and that are neither None nor their default."""
        names = [option.name for config_class in config_classes for option in get_options(config_class)]
        values = {name: getattr(self, name) for name in names if name in _PARAMETER_DEFAULTS}
        return {
            name: value
            for name, value in values.items()
            if value is not None and value != _PARAMETER_DEFAULTS[name]
        }

    def _set_fitted_attributes(self, model: Model) -> None:
        self.model_ = model
        attributes = {
            "feature_names_in_": get_feature_names(model.schema),
            "n_features_in_": get_feature_count(model.schema),
        }
        for name, value in attributes.items():
            if value is None:
                self.__dict__.pop(name, None)
            else:
                setattr(self, name, value)

    def _get_model(self) -> Model | None:
        return vars(self).get("model_")

    def _get_fitted_model(self) -> Model:
        if "model_" not in self.__dict__:  # `check_is_fitted` is too slow to call for every row
            check_is_fitted(self, "model_")
        return self.model_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        input_tags = tags.input_tags
        input_tags.sparse = input_tags.allow_nan = input_tags.string = input_tags.dict = True
        return tags
