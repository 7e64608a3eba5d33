"""A fitted Lasso model: prediction, evaluation, explanation and serialization."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from leveret.data.bad_rows import BadRows
from leveret.data.batch import SKIPPED_KIND, Batch
from leveret.data.config import LabelKind, ReaderConfig, ReaderOptions
from leveret.data.named_matrix import to_csr_batch
from leveret.data.schema import Schema
from leveret.data.source import Matrix, Records, Source, resolve_source
from leveret.data.sparse_matrices import validate_sparse_matrix
from leveret.data.vocabulary import Vocabulary
from leveret.errors import DataError
from leveret.io.atomic import PathLike
from leveret.io.model_file import StoredModel, write_model
from leveret.lasso import tables
from leveret.lasso.design_matrix import MatrixLike, to_float_matrix
from leveret.lasso.explanation import LinearPredictor, ScoredRows, compute_contributions, explain_predictor
from leveret.lasso.inputs import is_matrix_market, iter_named_batches, read_matrix_market
from leveret.lasso.labels import ClassLabel, Labels, convert_label_array, encode_targets, extract_labels
from leveret.lasso.path import Solution
from leveret.lasso.settings import LassoSettings
from leveret.options import split_options
from leveret.reporting.explanation import Explanation, RowContributions
from leveret.reporting.metrics import BinaryMetrics, RegressionMetrics

type Example = str | Mapping[str, object]
type InputData = PathLike | Sequence[PathLike] | Example | Iterable[Example] | MatrixLike

KIND = "lasso"
_DEFAULT_READER_CONFIG = ReaderConfig()


@dataclass(frozen=True, eq=False)
class LassoModel:
    """A fitted Lasso, elastic net or L1 logistic regression model, as returned by `leveret.load`.

    A model trained on a table or on text finds its features by name. One trained on a matrix finds them by
    column index.

    Attributes
    ----------
    settings : LassoSettings
        The loss and the other options that it was trained with.
    alpha : float
        The penalty strength.
    feature_count : int
        The number of features in the training data.
    features : ndarray of int
        The indices of the features with a nonzero coefficient.
    coefficients : ndarray of float
        Their coefficients, in the units of the data.
    intercept : float
        The intercept.
    names : list of str or None
        The reader's names for `features`; None for a model trained on a matrix.
    classes : list or None
        The negative and the positive class; None for regression.
    schema : Schema or None
        The columns to read, for a model trained on a table.

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> leveret.Lasso(alpha=1.0).fit(X, y).save("diabetes.model")
    >>> model = leveret.load("diabetes.model")
    >>> list(model.weights())
    ['bmi', 's5', 'bp']
    >>> model.predict({"bmi": 0.0, "s5": 0.0, "bp": 0.0}).round()
    array([152.])
    >>> round(model.evaluate(X, y)["rmse"])
    62
    >>> len(model.shares(X, row=1).features)
    3
    """

    settings: LassoSettings
    alpha: float
    feature_count: int
    features: np.ndarray
    coefficients: np.ndarray
    intercept: float
    names: list[str] | None = None
    classes: list[ClassLabel] | None = None
    schema: Schema | None = None

    def weights(self, scales: float | np.ndarray = 1) -> dict[str, float]:
        """Return the nonzero coefficients by feature name.

        Parameters
        ----------
        scales : float or ndarray, default=1
            A factor for each of `features`. It affects only the order.

        Returns
        -------
        dict of str to float
            In decreasing order of `abs(coefficient * scale)`. Matrix columns are numbered from 1.
        """
        names, order = self._get_display_names(), np.argsort(-abs(self.coefficients * scales), kind="stable")
        return {names[index]: float(self.coefficients[index]) for index in order}

    def predict(self, data: InputData, **options: Unpack[ReaderOptions]) -> np.ndarray:
        """Predict the value, or the probability of the positive class.

        Parameters
        ----------
        data : path, list of paths, table, matrix, dict, str, or list of dicts or str
            Data of the kind that the model was trained on. A string is a path unless it looks like a line
            of Vowpal Wabbit or svmlight text.
        **options
            Input options: `format`, `skip_bad_rows`, `cache`, `refresh_cache`, `compress_cache`, `threads`.

        Returns
        -------
        ndarray of shape (n_samples,)
            NaN for a skipped row.
        """
        return self._apply_link(self.decision_function(data, **options))

    def decision_function(self, data: InputData, **options: Unpack[ReaderOptions]) -> np.ndarray:
        """Compute the margins xᵀβ + b: the predicted value, or the log odds of the positive class.

        Parameters
        ----------
        data, **options
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_samples,)
            NaN for a skipped row.
        """
        chunks = self._score_data(data, _create_reader_config(options), BadRows())
        return np.concatenate([chunk.margins for chunk in chunks])

    def evaluate(
        self, data: InputData, label: ArrayLike | None = None, **options: Unpack[ReaderOptions]
    ) -> dict[str, float]:
        """Compute the metrics that `leveret evaluate` prints. Unlabeled and skipped rows are not counted.

        Parameters
        ----------
        data
            As for `predict`. Without `label` it must contain the labels; for Matrix Market, pass the paths
            of the matrix and of the labels.
        label : array-like of shape (n_samples,), optional
            The labels. Labels and sample weights in `data` are then ignored.
        **options
            As for `predict`.

        Returns
        -------
        dict of str to float
            The number of `examples`, then `rmse` and `mae` for regression, or `accuracy`, `auc` and
            `log_loss` for classification.
        """
        if label is None:
            chunks = self._score_data(data, _create_reader_config(options), BadRows(), read_labels=True)
            return self._accumulate_metrics((chunk.margins, chunk.labels) for chunk in chunks)
        margins = self.decision_function(data, **options)
        labels = convert_label_array(label, len(margins), is_classification=bool(self.classes))
        labels.values[np.isnan(margins)] = np.nan
        return self._accumulate_metrics([(margins, labels)])

    def explain(self, data: InputData | None = None, **options: Unpack[ReaderOptions]) -> Explanation:
        """Rank the features by their effect: the coefficient times the standard deviation in `data`.

        Parameters
        ----------
        data : optional
            As for `predict`. Without it, the effect is the coefficient.
        **options
            As for `predict`.

        Returns
        -------
        Explanation
            Its `strongest` method lists the features.
        """
        bad_rows = BadRows()
        chunks = () if data is None else self._score_data(data, _create_reader_config(options), bad_rows)
        return explain_predictor(self._create_predictor(), chunks, bad_rows)

    def shares(self, data: InputData, row: int = 1, **options: Unpack[ReaderOptions]) -> RowContributions:
        """Compute each feature's contribution to one prediction.

        Parameters
        ----------
        data, **options
            As for `predict`.
        row : int, default=1
            The row of `data`, counted from 1.

        Returns
        -------
        RowContributions
            Its `base` is the intercept.
        """
        chunks = self._score_data(data, _create_reader_config(options), BadRows())
        return compute_contributions(self._create_predictor(), chunks, row)

    def save(self, path: PathLike) -> None:
        """Write a model file atomically.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        write_model(
            path, KIND, self.to_header(), [("features", self.features), ("values", self.coefficients)]
        )

    # Construction and serialization.

    @classmethod
    def from_solution(
        cls,
        solution: Solution,
        settings: LassoSettings,
        feature_count: int,
        *,
        get_feature_name: Callable[[int], str] | None = None,
        classes: list[ClassLabel] | None = None,
        schema: Schema | None = None,
    ) -> Self:
        """Create a model. `schema` is the one that the training data was read, and so centered, with."""
        names = None if get_feature_name is None else list(map(get_feature_name, solution.features))
        intercept = solution.intercept
        if schema and names is not None:
            intercept -= float(tables.get_centers(schema, names) @ solution.values)
            schema = tables.drop_unused_columns(schema, names)
        return cls(
            settings=replace(settings, threads=None),
            alpha=float(solution.alpha),
            feature_count=feature_count,
            features=solution.features,
            coefficients=solution.values,
            intercept=intercept,
            names=names,
            classes=classes,
            schema=schema,
        )

    def to_header(self) -> dict[str, Any]:
        """Serialize everything but the arrays. The keys are part of the file format."""
        return {
            "alpha": self.alpha,
            "width": self.feature_count,
            "intercept": self.intercept,
            "names": self.names,
            "classes": self.classes,
            "settings": self.settings.to_header(),
            "schema": self.schema.to_header() if self.schema else None,
        }

    @classmethod
    def from_header(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `to_header`. Raise ValueError or TypeError if the content is inconsistent."""
        model = cls(
            settings=LassoSettings.from_header(header["settings"]),
            alpha=header["alpha"],
            feature_count=header["width"],
            features=arrays["features"].astype(np.intp),
            coefficients=arrays["values"].astype(np.float64),
            intercept=header["intercept"],
            names=header["names"],
            classes=header["classes"],
            schema=Schema.from_header(header["schema"]) if header["schema"] else None,
        )
        model._check_consistency()
        return model

    def _check_consistency(self) -> None:
        features, names = self.features, self.names
        distinct = features if names is None else {name for name in names if isinstance(name, str)}
        if not features.shape == self.coefficients.shape == (len(distinct),) == (len(names or features),):
            raise ValueError("its features, names and coefficients differ in length")
        is_finite = np.isfinite([*self.coefficients, self.intercept, self.alpha]).all()
        if not (is_finite and ((features >= 0) & (features < self.feature_count)).all()):
            raise ValueError("a coefficient or a feature index is out of range")
        if self.schema and not (self.schema.columns and names is not None):
            raise ValueError("its schema has no columns, or its features have no names")
        if len(set(self.classes or ())) != (2 if self.settings.loss == "logistic" else 0):
            raise ValueError("its classes do not match its loss")

    # Used by the commands, through `leveret.protocols`.

    def format_summary(self) -> str:
        return (
            f"{len(self.features):,} of {self.feature_count:,} features at alpha {self.alpha:.4g}, "
            f"intercept {self.intercept:.6g}"
        )

    @property
    def has_probabilities(self) -> bool:
        """Whether `predict` returns probabilities."""
        return bool(self.classes)

    def iter_prediction_text(self, source: Source, bad_rows: BadRows, *, tags: bool) -> Iterator[bytes]:
        """Yield the output of `leveret predict`: one line per row, empty for a skipped one."""
        for chunk in self._score_data(source, source.reader_config, bad_rows):
            predictions = self._apply_link(chunk.margins).tolist()
            lines = [b"%.7g" % value if value == value else b"" for value in predictions]
            if tags and chunk.batch is not None:
                lines = [
                    b"%s %s" % (line, tag) if line and tag else line
                    for line, tag in zip(lines, _extract_tags(chunk.batch), strict=True)
                ]
            yield b"\n".join([*lines, b""])

    def compute_metrics(self, source: Source, bad_rows: BadRows) -> dict[str, float]:
        """Evaluate on labeled data, and count skipped rows in `bad_rows`."""
        chunks = self._score_data(source, source.reader_config, bad_rows, read_labels=True)
        return self._accumulate_metrics((chunk.margins, chunk.labels) for chunk in chunks)

    # Scoring.

    def _accumulate_metrics(self, chunks: Iterable[tuple[np.ndarray, Labels | None]]) -> dict[str, float]:
        metrics = BinaryMetrics() if self.classes else RegressionMetrics()
        example_count, source_name = 0, ""
        for margins, labels in chunks:
            if labels is None:
                raise DataError("a matrix contains no labels; pass `label`")
            is_labeled, source_name = labels.is_labeled, source_name or labels.source
            targets = encode_targets(labels, self.classes)[is_labeled]
            metrics.add(
                margins[is_labeled], targets > 0 if self.classes else targets, labels.weights[is_labeled]
            )
            example_count += len(targets)
        if not example_count:
            column = f" in the column {self.schema.label!r}" if self.schema and source_name else ""
            raise DataError(
                f"no example has a label{column}; evaluation requires labeled examples", source_name
            )
        return {"examples": example_count, **metrics.result()}

    def _score_data(
        self, data: InputData | Source, config: ReaderConfig, bad_rows: BadRows, *, read_labels: bool = False
    ) -> Iterable[ScoredRows]:
        source = resolve_source(data, config)
        if self.names is not None:
            return self._score_by_name(_require_feature_names(source), bad_rows, read_labels=read_labels)
        if not source.paths:
            return [self._score_by_index(source.matrix if isinstance(source, Matrix) else data)]
        if not is_matrix_market(source):
            message = "this model finds its features by position; pass a matrix or a Matrix Market file"
            raise DataError(message, source.paths[0])
        matrix, labels, *_ = read_matrix_market(source.paths, source.reader_config, read_labels=read_labels)
        return [self._score_by_index(matrix)._replace(labels=labels[0] if labels else None)]

    def _score_by_name(self, source: Source, bad_rows: BadRows, *, read_labels: bool) -> Iterator[ScoredRows]:
        label_kind: LabelKind = "ignored"
        if read_labels:
            label_kind = "class" if self.classes else "number"
        intercept = self.intercept + self._centers @ self.coefficients
        for batch in iter_named_batches(source, self.schema, label_kind, bad_rows):
            starts, features, values, lines = to_csr_batch(batch, self._vocabulary, grow=False)
            columns = sparse.csr_array((values, features, starts), (len(lines), len(self.coefficients)))
            margins = np.where(lines["kind"] == SKIPPED_KIND, np.nan, columns @ self.coefficients + intercept)
            yield ScoredRows(columns, margins, extract_labels(batch) if read_labels else None, batch)

    def _score_by_index(self, data: MatrixLike) -> ScoredRows:
        matrix = to_float_matrix(validate_sparse_matrix(data))
        if matrix.shape[1] != self.feature_count:
            raise DataError(
                f"the matrix has {matrix.shape[1]:,} columns, but the model expects {self.feature_count:,}"
            )
        columns = matrix[:, self.features]
        margins = columns @ self.coefficients + self.intercept
        if not np.isfinite(margins).all():
            raise DataError(f"row {np.isfinite(margins).argmin()} (from 0) contains NaN or infinity")
        return ScoredRows(columns, margins)

    def _apply_link(self, margins: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-margins.clip(-700))) if self.classes else margins

    def _get_display_names(self) -> list[str]:
        display_names = tables.get_display_names(self.schema)
        return [display_names.get(name, name) for name in self.names or map(str, self.features + 1)]

    def _create_predictor(self) -> LinearPredictor:
        return LinearPredictor(
            feature_names=self._get_display_names(),
            coefficients=self.coefficients,
            centers=self._centers,
            intercept=self.intercept,
            link=self._apply_link,
            classes=self.classes,
            summary=self.format_summary(),
        )

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.names or [])

    @cached_property
    def _centers(self) -> np.ndarray:
        return tables.get_centers(self.schema, self.names) if self.names else np.zeros(len(self.coefficients))


def restore_model(stored: StoredModel) -> LassoModel:
    """Create the model of a file, for `leveret.load`."""
    return LassoModel.from_header(stored.header, stored.arrays)


def _create_reader_config(options: ReaderOptions) -> ReaderConfig:
    return ReaderConfig(**split_options(options, ReaderConfig)[0]) if options else _DEFAULT_READER_CONFIG


def _require_feature_names(source: Source) -> Source:
    """Reject data without feature names. Checking consumes an iterator, so use the returned source."""
    if is_matrix_market(source):
        raise DataError(
            "this model finds its features by name, and Matrix Market has no names", source.paths[0]
        )
    has_names = not isinstance(source, Matrix)
    if isinstance(source, Records):
        if not isinstance(source.items, list):
            source = replace(source, items=list(source.items))
        has_names = all(isinstance(item, str | Mapping) for item in source.items)
    if not has_names:
        raise DataError("this model finds its features by name; pass a table, dictionaries or lines of text")
    return source


def _extract_tags(batch: Batch) -> list[bytes]:
    arrays = batch.get_arrays()
    text = arrays["text"].tobytes()
    return [text[start:end] for start, end in arrays["lines"][arrays["examples"]["start"]]["tag"].tolist()]
