"""What the public classes `Model` and `Policy` share: everything except how one example is learned."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack, overload

from leveret.data.bad_rows import BadRows
from leveret.data.batch import Batch
from leveret.data.config import ReaderConfig, ReaderOptions
from leveret.data.dataset import IterableDataset
from leveret.data.schema import NO_TARGETS, Schema, Targets
from leveret.data.source import DaskCollection, Records, Source, resolve_source
from leveret.errors import ModelError, NotFittedError, SettingsError
from leveret.io.atomic import PathLike
from leveret.online.evaluation import evaluate_dataset
from leveret.online.inputs import open_examples, resolve_schema
from leveret.online.learner import Learner
from leveret.online.overrides import copy_learner, create_masked_learner, get_inherited_settings
from leveret.online.prediction import iter_batch_results
from leveret.online.resolution import BALANCED, apply_task_defaults
from leveret.online.serialization import deserialize_learner, save_learner, serialize_learner
from leveret.online.settings import Settings
from leveret.online.spec import ModelSpec
from leveret.online.tasks.batch_result import BatchResult
from leveret.online.tasks.prediction_formatter import PredictionFormatter
from leveret.online.tasks.runner import Runner
from leveret.online.training.config import TRAIN_OPTION_CLASSES, TrainConfig
from leveret.options import split_options
from leveret.parallel.config import LOCAL_EXECUTOR_CONFIG, ExecutorConfig
from leveret.reporting.progress import Progress

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from leveret.online.keywords import DataLike, Features, ModelOptions, Prediction, PredictOptions
    from leveret.online.model_selection.search import HyperparameterSearch
    from leveret.online.training.loop import Callback
    from leveret.online.training.report import TrainingReport
    from leveret.reporting.explanation import Explanation, RowContributions

FEATURE_MAPPING_TYPES = (dict, Mapping)  # the first is much faster to check

type _PickleState = tuple[ModelSpec, bytes | None, bool]


class BaseModel:
    """Holds a `ModelSpec` and, once no option depends on unseen data, a `Learner`."""

    _is_bandit: ClassVar[bool] = False

    def __init__(self, settings: Settings | None = None, **options: Unpack[ModelOptions]) -> None:
        self.spec = ModelSpec.from_options(options, settings)
        self.lock = threading.RLock()  # held while the weights change or are saved
        self._learner = self.spec.create_learner()
        self._follows_vw = False

    @classmethod
    def from_learner(cls, learner: Learner) -> Self:
        model = cls()
        model.spec, model._learner = ModelSpec.from_learner(learner), learner
        return model

    @classmethod
    def from_vw_args(cls, arguments: str = "") -> Self:
        """Create a model that behaves as Vowpal Wabbit does with these flags.

        Parameters
        ----------
        arguments : str, default=""
            Flags that define a model, as on Vowpal Wabbit's command line. `-i FILE` starts from a saved model.

        Returns
        -------
        Self
            A model whose `learn` keeps the input order and these settings for any number of passes.

        Examples
        --------
        >>> import leveret
        >>> leveret.Model.from_vw_args("-q ua -b 20").settings.cross
        ('u,a',)
        """
        from leveret.online.vw.translation import create_learner_from_command_line  # noqa: PLC0415 (start-up time)

        model = cls.from_learner(create_learner_from_command_line(arguments))
        model._follows_vw = True
        return model

    @property
    def settings(self) -> Settings:
        """The requested options and, after training, the ones that were chosen from the data."""
        return self._learner.settings if self._learner else self.spec.settings

    @property
    def classes(self) -> list[Any]:
        """The classes or named actions, in the order of the model's outputs."""
        return self.learner.class_values

    @property
    def learner(self) -> Learner:
        if self._learner is None:
            raise NotFittedError("the model has not been trained yet; call learn first")
        return self._learner

    @property
    def schema(self) -> Schema | None:
        return self._learner.schema if self._learner else None

    @property
    def has_probabilities(self) -> bool:
        return self.settings.has_probabilities

    @overload
    def predict(self, data: Features, **options: Unpack[PredictOptions]) -> Prediction: ...
    @overload
    def predict(self, data: str) -> Any: ...  # a line or a path
    @overload
    def predict(self, data: DataLike, **options: Unpack[PredictOptions]) -> list[Prediction]: ...
    def predict(self, data: Any, **options: Unpack[PredictOptions]) -> Any:
        """Predict one example, or every example of a data source.

        Parameters
        ----------
        data : dict, str or data source
            One example, as a dictionary or as a line that contains "|"; or a data source, as for `learn`.
            Labels are not required. A line with `options` is a data source of one example.
        **options
            Reader options such as `format` and `skip_bad_rows`; `workers`, `cluster` or `client` to predict
            on Dask.

        Returns
        -------
        prediction or list of predictions
            For a data source, one prediction per example in input order, with None for a skipped row. By default
            a prediction is the value for regression, the probability of the second class for binary
            classification, and the class for multiclass; the option `prediction` selects other outputs.

        Raises
        ------
        NotFittedError
            If the task or the classes are not known yet.

        Examples
        --------
        >>> import leveret
        >>> model = leveret.Model()
        >>> report = model.learn("examples/tickets-train.vw", passes=3)
        >>> model.predict("|text parcel late courier")
        'delivery'
        >>> model.predict([{"text": ["password", "locked"]}, {"text": ["payment", "receipt"]}])
        ['account', 'billing']
        """
        is_line = type(data) is str and "|" in data
        learner = self._learner
        if (
            options
            or learner is None
            or learner.schema is not None
            or not (is_line or isinstance(data, FEATURE_MAPPING_TYPES))
        ):
            return self._predict_source(data, options)
        pool = learner.runner_pool
        try:  # `ObjectPool.acquire`, inlined: a call would be a twentieth of the latency
            runner = pool.pop()
        except IndexError:
            runner = learner.create_runner()
        batch = runner.parse_example(data) if is_line else runner.read_dict(data, None, 1)
        runner.encode_labels(batch, False)  # keywords would be slower
        prediction = runner.run_example(batch, False)
        pool.append(runner)
        return prediction

    def _predict_source(self, data: Any, options: Mapping[str, Any]) -> Any:
        reader_options, executor_options = split_options(options, ReaderConfig, ExecutorConfig)
        source = resolve_source(data, ReaderConfig(**reader_options))
        parts = self._iter_predictions(source, ExecutorConfig(**executor_options), BadRows(), _decode_batch)
        predictions = [prediction for part in parts for prediction in part]
        return predictions[0] if isinstance(data, Mapping) and isinstance(source, Records) else predictions

    def evaluate(
        self, data: DataLike, label: ArrayLike | None = None, **options: Unpack[ReaderOptions]
    ) -> dict[str, float]:
        """Compute the task's metrics on labeled data, without updating the model.

        Parameters
        ----------
        data : data source
            Labeled examples, in the form that the model was trained on.
        label : array-like, optional
            The labels of a matrix, or of a table that lacks the label column.
        **options
            Reader options: `format`, `skip_bad_rows`, `cache`, `threads` and others.

        Returns
        -------
        dict of str to float
            The metrics by name, as `leveret evaluate --json` prints them.

        Examples
        --------
        >>> import leveret
        >>> model = leveret.Model(cross="user,ad")
        >>> report = model.learn("examples/clicks-train.vw", passes=3)
        >>> model.evaluate("examples/clicks-test.vw")["auc"] > 0.7
        True
        """
        return self.compute_metrics(resolve_data(data, options, Targets(label)), BadRows())

    def explain(
        self, data: DataLike | None = None, label: ArrayLike | None = None, **options: Unpack[ReaderOptions]
    ) -> Explanation:
        """Compute the effect of each feature, and find hash collisions.

        Parameters
        ----------
        data : data source, optional
            Examples that supply the feature names and statistics. Without it, those stored by
            `learn(keep_names=True)` are used, if any.
        label : array-like, optional
            The labels of a matrix, or of a table that lacks the label column.
        **options
            Reader options: `format`, `skip_bad_rows`, `cache`, `threads` and others.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> import leveret
        >>> model = leveret.Model()
        >>> report = model.learn("examples/houses-train.vw", passes=3)
        >>> model.explain("examples/houses-train.vw").strongest(1)[0].name
        'house^area'
        """
        from leveret.online.explain.explanation import explain_learner  # noqa: PLC0415 (start-up time)

        reader_config = _create_reader_config(options)
        source = None if data is None else resolve_source(data, reader_config, targets=Targets(label))
        return explain_learner(self.learner, source)

    def shares(self, data: DataLike, row: int = 1, **options: Unpack[ReaderOptions]) -> RowContributions:
        """Compute each feature's contribution (attribution) to one prediction.

        Parameters
        ----------
        data : dict, str or data source
            One example, or a data source.
        row : int, default=1
            The number of the example within `data`, starting at 1.
        **options
            Reader options: `format`, `skip_bad_rows`, `cache`, `threads` and others.

        Returns
        -------
        RowContributions

        Examples
        --------
        >>> import leveret
        >>> model = leveret.Model()
        >>> report = model.learn("examples/houses-train.vw", passes=3)
        >>> contributions = model.shares("|house area:200 age:10")
        >>> [feature.name for feature in contributions.features]
        ['house^area', 'house^age']
        """
        from leveret.online.explain.contributions import compute_contributions  # noqa: PLC0415 (start-up time)

        return compute_contributions(self.learner, resolve_data(data, options), row)

    def save(self, path: PathLike, *, resumable: bool = True) -> None:
        """Write a model file atomically, for `leveret.load` and the commands.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        resumable : bool, default=True
            Whether to store the optimizer state. Without it the file is smaller and predicts the same.

        Examples
        --------
        >>> import leveret
        >>> model = leveret.Model()
        >>> report = model.learn("examples/tickets-train.vw")
        >>> model.save("tickets.model")
        >>> leveret.load("tickets.model").classes
        ['account', 'billing', 'delivery']
        """
        with self.lock:
            save_learner(self.learner, path, resumable=resumable)

    def export_vw(self, path: PathLike) -> None:
        """Write a model file that Vowpal Wabbit can predict with. Warnings name any flags that it also needs.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Raises
        ------
        ModelError
            If Vowpal Wabbit has no equivalent model, as for one trained on a table or a matrix.

        Examples
        --------
        >>> import leveret
        >>> model = leveret.Model.from_vw_args("-b 18")
        >>> report = model.learn("examples/houses-train.vw")
        >>> model.export_vw("houses.vwmodel")
        >>> leveret.load("houses.vwmodel").settings.bits
        18
        """
        from leveret.online.vw.exporting import export_vw_model  # noqa: PLC0415 (start-up time)

        if self.schema is not None:
            raise ModelError("Vowpal Wabbit cannot serve this model: it was trained on a table or a matrix")
        with self.lock:
            export_vw_model(self.learner, path)

    def replace(self, **changes: Unpack[ModelOptions]) -> Self:
        """Return an independent copy with other values for some options.

        Parameters
        ----------
        **changes
            The options to change. After training, only those that leave the meaning of the weights unchanged
            are allowed, such as `learning_rate`, `prediction` and `epsilon`.

        Returns
        -------
        Self

        Examples
        --------
        >>> import leveret
        >>> model = leveret.Model()
        >>> report = model.learn("examples/tickets-train.vw")
        >>> probabilities = model.replace(prediction="probabilities").predict("|text parcel late")
        >>> len(probabilities)
        3
        """
        with self.lock:
            if self._learner is None:
                return type(self)(self.spec.settings, **{**vars(self.spec.columns), **changes})
            split_options(changes, Settings)
            return self._wrap_learner(copy_learner(self._learner, **changes))

    def create_masked_copy(self, mask: BaseModel) -> Self:
        """Return a copy that trains only the weights that are non-zero in `mask`."""
        learner = self._learner or Learner(
            apply_task_defaults(get_inherited_settings(mask.settings, self.spec.settings))
        )
        return self._wrap_learner(create_masked_learner(learner, mask.learner))

    def _wrap_learner(self, learner: Learner) -> Self:
        model = self.from_learner(learner)
        model.spec, model._follows_vw = replace(model.spec, columns=self.spec.columns), self._follows_vw
        return model

    # The interface for the commands, the estimators and the servers.

    def run_training(
        self,
        source: Source,
        config: TrainConfig,
        *,
        callbacks: Sequence[Callback] = (),
        progress: Progress | None = None,
        search: HyperparameterSearch | None = None,
    ) -> TrainingReport:
        from leveret.online.train import train  # noqa: PLC0415 (start-up time)

        with self.lock:
            self._infer_bandit_task(source)
            self._learner, report = train(
                source,
                self.spec,
                config,
                learner=self._learner,
                callbacks=callbacks,
                progress=progress,
                search=search,
            )
        return report

    def set_column_roles(self, **roles: Any) -> None:
        # `roles` are options of `ColumnRoles`. The column kinds of a trained model cannot change.
        with self.lock:
            columns = replace(self.spec.columns, **roles)
            if self._learner and self._learner.schema:
                self._learner.schema = self._learner.schema.with_roles(columns)
            self.spec = replace(self.spec, columns=columns)

    def create_targets(self, label: Any, importance: Any) -> Targets:
        """Each argument is an array, or else the name of a column, which the model then remembers."""
        is_default_importance = isinstance(importance, int | float) and importance == 1
        roles = {"label": label, "weight": None if is_default_importance else importance}
        if column_names := {role: name for role, name in roles.items() if isinstance(name, str)}:
            self.set_column_roles(**column_names)
        return Targets(*(None if role in column_names else values for role, values in roles.items()))

    def open_examples(
        self, source: Source, *, read_labels: bool = True, keep_names: bool = False
    ) -> IterableDataset:
        """Open a source with the model's settings and schema."""
        self._infer_bandit_task(source)
        learner = self.learner
        return open_examples(
            source, learner.settings, learner.schema, keep_names=keep_names, read_labels=read_labels
        )

    def compute_metrics(self, source: Source, bad_rows: BadRows) -> dict[str, float]:
        with self.open_examples(source) as dataset:
            return evaluate_dataset(self.learner, dataset, bad_rows)

    def iter_prediction_text(
        self,
        source: Source,
        bad_rows: BadRows,
        *,
        tags: bool,
        executor_config: ExecutorConfig = LOCAL_EXECUTOR_CONFIG,
    ) -> Iterator[bytes]:
        if tags and self.schema and self.schema.columns and not self.schema.id:
            raise SettingsError("`tags=True` requires a model that was trained with an id column")
        return self._iter_predictions(
            source, executor_config, bad_rows, functools.partial(_format_batch, tags=tags)
        )

    def _iter_predictions[T](
        self,
        source: Source,
        executor_config: ExecutorConfig,
        bad_rows: BadRows,
        format_batch: Callable[[Batch, BatchResult, Runner], T],
    ) -> Iterator[T]:
        if executor_config.is_remote or isinstance(source, DaskCollection):
            from leveret.online import distributed_prediction  # noqa: PLC0415 (start-up time)

            yield from distributed_prediction.iter_distributed_predictions(
                self.learner, source, executor_config, bad_rows, format_batch
            )
            return
        with self.open_examples(source, read_labels=False) as dataset:
            for batch, batch_result, runner in iter_batch_results(self.learner, dataset, bad_rows):
                yield format_batch(batch, batch_result, runner)

    def _infer_bandit_task(self, source: Source) -> None:
        if self._learner is None:
            with self.lock:
                self._set_spec(self.spec.infer_bandit_task(source, is_bandit=self._is_bandit))

    def _set_spec(self, spec: ModelSpec) -> None:
        self.spec = spec
        self._learner = self._learner or spec.create_learner()

    def _learn_example(self, example: str | Mapping[str, Any], label: Any, importance: Any) -> Any:
        """Update on one line or dictionary, and return the prediction made before the update."""
        with self.lock:
            if isinstance(example, str):
                learner = self._learner or self._configure_from_example(example)
                batch = learner.training_runner.parse_example(example)
            else:
                learner = self._learner or self._configure_from_example((example, label, importance))
                batch = learner.training_runner.read_dict(example, label, importance)
            return learner.register_labels(batch, True).run_example(batch, True)  # keywords would be slower

    def _configure_from_example(self, example: object) -> Learner:
        from leveret.online.model_selection import inference, stats  # noqa: PLC0415 (start-up time)

        source = Records([example])
        self._infer_bandit_task(source)
        if self._learner is None:
            settings = self.spec.settings
            if BALANCED in settings.class_weight:
                raise SettingsError("`class_weight='balanced'` requires a dataset, got a single example")
            with open_examples(source, settings, resolve_schema(source, self.spec, None)) as dataset:
                example_stats = stats.DatasetStats.from_batches(dataset.iter_batches())
                self._learner = Learner(inference.infer_settings(settings, example_stats, dataset.info.name))
        return self._learner

    def _learn_source(
        self, data: Any, label: Any, importance: Any, options: Mapping[str, Any]
    ) -> TrainingReport:
        """Without `passes` this is an incremental update; with it, the same as `leveret train`."""
        *train_parts, reader_options = split_options(options, *TRAIN_OPTION_CLASSES, ReaderConfig)
        train_options = {name: value for part in train_parts for name, value in part.items()}
        is_incremental = "passes" not in options and not options.get("lbfgs")
        if is_incremental:
            train_options["passes"] = 1
        passes = train_options.get("passes")
        auto_configure = not (is_incremental or (self._follows_vw and passes is not None))
        config = TrainConfig.from_options(
            train_options, auto_configure=auto_configure, compute_metrics=passes is None
        )
        source = resolve_source(
            data, ReaderConfig(**reader_options), targets=self.create_targets(label, importance)
        )
        report = self.run_training(source, config)
        emit_data_warnings(report, stacklevel=3)
        return report

    def __reduce__(self) -> tuple[type[Self], tuple[()], _PickleState]:
        with self.lock:
            content = serialize_learner(self._learner) if self._learner else None
        return type(self), (), (self.spec, content, self._follows_vw)

    def __setstate__(self, state: _PickleState) -> None:
        self.spec, content, self._follows_vw = state
        self._learner = deserialize_learner(content) if content else None

    def __repr__(self) -> str:
        options = (f"{name}={value!r:.60}" for name, value in self.settings.get_non_default_options().items())
        return f"{type(self).__name__}({', '.join(options)})"


def resolve_data(data: Any, options: Mapping[str, Any], targets: Targets = NO_TARGETS) -> Source:
    """Resolve `data` with keyword options, which must be those of `ReaderConfig`."""
    return resolve_source(data, _create_reader_config(options), targets=targets)


def _create_reader_config(options: Mapping[str, Any]) -> ReaderConfig:
    return ReaderConfig(**split_options(options, ReaderConfig)[0])


def emit_data_warnings(report: TrainingReport, *, stacklevel: int) -> None:
    """Warn about the training data. `stacklevel` counts from the caller, as in `warnings.warn`."""
    for message in report.diagnostics.format_warnings():
        warnings.warn(message, stacklevel=stacklevel + 1)


def _decode_batch(batch: Batch, batch_result: BatchResult, runner: Runner) -> list[Any]:
    return runner.get_predictions(batch, batch_result)


def _format_batch(batch: Batch, batch_result: BatchResult, runner: Runner, *, tags: bool) -> bytes:
    return PredictionFormatter(runner.task, tags).format_batch(batch, batch_result)
