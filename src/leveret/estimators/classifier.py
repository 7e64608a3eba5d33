"""The online learner as a scikit-learn classifier."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, override

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from leveret.errors import DataError, SettingsError
from leveret.estimators.online import EstimatorParameters, OnlineEstimator
from leveret.estimators.samples import Samples
from leveret.online.keywords import DataLike
from leveret.online.model import Model
from leveret.online.resolution import BALANCED
from leveret.online.settings import Reduction
from leveret.online.tasks.class_names import parse_class_name

_BOOLEAN_NAMES = ["false", "true"]  # as the table readers format them
_MAX_EXACT_INTEGER = 2**24  # in float32


@dataclass(kw_only=True, eq=False, repr=False)
class _ClassifierParameters(EstimatorParameters):
    reduction: Reduction | None = None
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None


def _has_scores(classifier: Classifier) -> bool:
    return classifier.reduction != "tournament"


def _has_probabilities(classifier: Classifier) -> bool:
    return classifier.loss in (None, "logistic") and _has_scores(classifier)


if TYPE_CHECKING:  # scikit-learn's decorator is untyped, so it would erase the signatures of the methods

    def available_if[Method](check: Callable[[Classifier], bool]) -> Callable[[Method], Method]: ...
else:
    from sklearn.utils.metaestimators import available_if


class Classifier(ClassifierMixin, _ClassifierParameters, OnlineEstimator):
    """A scikit-learn classifier over hashed features, with the options and the defaults of `leveret train`.

    Parameters
    ----------
    bits : int, optional
        Features are hashed into `2**bits` slots. Chosen from the data by default.
    cross : str or list of str, optional
        Feature interactions between columns or namespaces, as in "user,item".
    ngram, skips : int, str or list, optional
        The maximum n-gram length, and the number of features that an n-gram may skip; N or "N:NAMESPACE".
    affix, spelling : str or list of str, optional
        Prefix or suffix features, as in "-3word", and word-shape features. Not for tables.
    ignore, keep, ignore_linear : str or list of str, optional
        The columns or namespaces to drop, to keep, or to use only in crosses.
    merge : str or list of str, optional
        Namespaces to treat as one, as in "text=title,body".
    feature_limit : int, str or list, optional
        The maximum number of features per namespace; N or "N:NAMESPACE".
    permutations : bool, default=False
        Whether to cross a namespace with itself in both orders.
    intercept : bool, default=True
        Whether to fit an intercept.
    sparse_weights : bool, default=False
        Whether to store only the weights in use, even for a small `bits`.
    hash : {"strings", "all"}, default="strings"
        With "strings", a numeric feature name is its own index; with "all", it is hashed too.
    hash_seed : int, default=0
        The seed of the hash function.
    hidden : int, default=0
        The number of units in the hidden layer; 0 is a linear model.
    activation : {"tanh", "relu"}, optional
        The hidden activation function; "relu" by default.
    dropout : float, default=0.0
        The fraction of hidden units dropped in each update.
    direct : bool, default=False
        Whether to add skip connections from the features to the outputs.
    rank : int, default=0
        The number of latent factors that factorize the crosses of two namespaces.
    factorize : str or list of str, optional
        Factorized crosses with their own ranks, as in "user,item:10".
    factor_l2 : float, optional
        The L2 penalty on latent factors; 0.1 by default.
    loss : {"logistic", "hinge", "squared", "quantile", "expectile"}, optional
        The loss function; "logistic" by default, which `predict_proba` requires.
    quantile : float, default=0.5
        The target level of the quantile or expectile loss.
    min_prediction, max_prediction : float, optional
        The bounds that scores are clipped to.
    rule : {"gradient", "ftrl", "coin"}, optional
        The optimizer: gradient descent, FTRL-Proximal or coin betting. Chosen from the data by default.
    ftrl_alpha, ftrl_beta : float, optional
        FTRL's learning rate or coin betting's initial wealth, and the smoothing term of either.
    learning_rate, initial_t : float, optional
        The learning rate, and the initial example count or AdaGrad accumulator. Chosen from the data by default.
    adaptive, normalized, invariant : bool, default=True
        Whether updates use AdaGrad, are normalized by feature scale, and are importance-invariant.
    power_t : float, default=0.5
        The exponent of the learning-rate decay.
    decay : float, default=1.0
        The factor applied to the learning rate after each pass.
    l1, l2 : float, default=0.0
        The L1 and L2 penalties per example.
    initial_weight, initial_intercept : float, default=0.0
        The initial value of every weight, and of the intercept.
    random_weights : bool, default=False
        Whether to initialize the weights at random.
    weight_draw : {"uniform", "normal", "truncated-normal"}, default="uniform"
        The distribution of random weights.
    passes : int, optional
        The number of passes (epochs). By default it and the learning rate are cross-validated.
    holdout : float, optional
        The validation fraction, for early stopping.
    lbfgs : bool, default=False
        Whether to minimize the loss over all data by L-BFGS; each pass is one step.
    shuffle : bool, optional
        Whether `fit` shuffles the rows; it does by default.
    patience : int, optional
        The number of passes without improvement that stops training: 3 by default, or 1 for large data.
    keep_names : bool, default=False
        Whether to store the feature names in the model, for `explain`.
    online_passes : int, optional
        The number of SGD passes before L-BFGS; by default one for a network.
    lbfgs_memory : int, default=15
        The number of correction pairs that L-BFGS stores.
    tolerance : float, default=1e-6
        L-BFGS stops when the relative decrease of the objective per step is below this.
    label, weight : str, optional
        The columns of `X` that contain the labels and the sample weights.
    number, category, text, date : str or list of str, optional
        The columns to read as each kind. The kinds of other columns are inferred.
    date_format : str, optional
        The `strptime` format of dates; ISO 8601 by default.
    format : str, default="auto"
        The format of files, such as "csv" or "vw"; detected by default.
    skip_bad_rows : bool, default=False
        Whether to skip invalid rows instead of raising `DataError`.
    random_state : int, RandomState or None, default=0
        The seed for shuffling, validation splits and initialization.
    n_jobs : int, optional
        The number of threads; all cores by default. The result does not depend on it.
    verbose : bool, default=False
        Whether to log the chosen settings.
    reduction : {"softmax", "one-against-all", "tournament"}, optional
        The multiclass strategy; by default the better of the first two.
    class_weight : dict or "balanced", optional
        A factor for the sample weights of each class. "balanced" gives every class the same total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, in the order of the columns of `predict_proba`.
    model_ : Model
        The trained model. `model_.settings` has the options that were chosen from the data.
    n_iter_ : int
        The number of passes behind the weights.
    metrics_ : dict of str to float
        The held-out metrics of `fit`, if `passes` is None.
    n_features_in_ : int
        The number of columns of a table or a matrix.
    feature_names_in_ : ndarray of str
        The column names of a table.

    Examples
    --------
    >>> import leveret
    >>> import pandas as pd
    >>> X = pd.read_csv("examples/adverts.csv")
    >>> y = X.pop("clicked")
    >>> classifier = leveret.Classifier(cross="device,campaign_id").fit(X, y)
    >>> classifier.classes_.tolist()
    ['no', 'yes']
    >>> classifier.predict_proba(X[:3]).shape
    (3, 2)
    """

    _tasks = ("binary", "multiclass")

    classes_: np.ndarray

    def fit(self, X: DataLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train a new model.

        Parameters
        ----------
        X : data source
            A table, a matrix, a list of dictionaries, documents or token lists; or, without `y`, a path or lines
            of Vowpal Wabbit text.
        y : array-like of shape (n_samples,), optional
            The labels, unless `X` contains them.
        sample_weight : float or array-like of shape (n_samples,), optional
            The non-negative importance of each row.

        Returns
        -------
        Self

        Examples
        --------
        >>> import leveret
        >>> documents, labels = ["a good film", "a bad film"] * 20, ["liked", "disliked"] * 20
        >>> leveret.Classifier().fit(documents, labels).predict(["good"]).tolist()
        ['liked']
        """
        samples = self._resolve_samples(X, y, sample_weight)
        if samples.labels is None:
            return self._fit(samples, **self._get_settings_without_y())
        classes = _find_classes(samples.labels)
        names = _format_class_names(classes)
        self._fit(self._encode_labels(samples, classes, names), **self._get_settings_for_classes(names))
        self.classes_ = classes
        return self

    def partial_fit(
        self,
        X: DataLike,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one incremental pass over these rows, in order.

        The first call fixes the kinds and the scales of the columns. `class_weight="balanced"` is not supported.

        Parameters
        ----------
        X : data source
            A table, a matrix, a list of dictionaries, documents or token lists; or, without `y`, a path or lines
            of Vowpal Wabbit text.
        y : array-like of shape (n_samples,), optional
            The labels, unless `X` contains them.
        classes : array-like of shape (n_classes,), optional
            All classes that any call will pass. Required on the first call.
        sample_weight : float or array-like of shape (n_samples,), optional
            The non-negative importance of each row.

        Returns
        -------
        Self

        Examples
        --------
        >>> import leveret
        >>> classifier = leveret.Classifier().partial_fit([[1.0, 0.0], [0.0, 1.0]], [0, 1], classes=[0, 1])
        >>> classifier.partial_fit([[0.0, 1.0]], [1]).predict([[0.0, 1.0]]).tolist()
        [1]
        """
        model = self._get_model()
        if model is None and classes is None:
            raise SettingsError("the first call of partial_fit requires `classes`")
        if isinstance(self.class_weight, str):
            raise SettingsError(
                f"partial_fit does not support `class_weight={self.class_weight!r}`; pass a dictionary of weights"
            )
        samples = self._resolve_samples(X, y, sample_weight, model)
        known_classes = self.classes_ if model else _find_classes(np.asarray(classes))
        if classes is not None and set(np.asarray(classes).tolist()) != set(known_classes.tolist()):
            raise SettingsError(
                f"`classes` must equal those of the first call, {known_classes}, got {classes!r}"
            )
        names = model.settings.classes if model else _format_class_names(known_classes)
        settings = self._get_settings_for_classes(names)
        if samples.labels is None:
            self._partial_fit(samples, **self._get_settings_without_y() | settings)
        else:
            self._partial_fit(self._encode_labels(samples, known_classes, names), **settings)
        if len(known_classes) == len(self.classes_):  # otherwise labels within `X` have added classes
            self.classes_ = known_classes
        return self

    def predict(self, X: DataLike) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X : data source
            Rows in the form that `fit` received.

        Returns
        -------
        ndarray of shape (n_samples,)
            None for a row that `skip_bad_rows` skipped.

        Examples
        --------
        >>> import leveret
        >>> classifier = leveret.Classifier(passes=3).fit("examples/tickets-train.vw")
        >>> classifier.predict(["|text parcel late courier"]).tolist()
        ['delivery']
        """
        is_binary = self._get_fitted_model().settings.task == "binary"
        values = self._predict_field(X, "score" if is_binary else "prediction")
        labels: np.ndarray = self.classes_[
            (values > 0 if is_binary else np.nan_to_num(values)).astype(np.intp)
        ]
        is_skipped = np.isnan(values)
        if is_skipped.any():
            labels = labels.astype(object)
            labels[is_skipped] = None
        return labels

    @available_if(_has_probabilities)
    def predict_proba(self, X: DataLike) -> np.ndarray:
        """Predict the class probabilities of each row. Available with logistic loss, except for a tournament.

        Parameters
        ----------
        X : data source
            Rows in the form that `fit` received.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> import leveret
        >>> classifier = leveret.Classifier(passes=3).fit("examples/tickets-train.vw")
        >>> classifier.predict_proba(["|text parcel late courier"]).sum().round(6).item()
        1.0
        """
        probabilities: np.ndarray
        if self._get_fitted_model().settings.task == "binary":
            probabilities = expit(self._predict_field(X, "score")[:, None] * (-1.0, 1.0))
        else:
            probabilities = self._predict_field(X, "value", per_class=True)
            probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
        return probabilities

    @available_if(_has_scores)
    def decision_function(self, X: DataLike) -> np.ndarray:
        """Compute the scores of each row, before the link function. Not available for a tournament.

        Parameters
        ----------
        X : data source
            Rows in the form that `fit` received.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, one score per row, which is positive for `classes_[1]`.

        Examples
        --------
        >>> import leveret
        >>> classifier = leveret.Classifier(passes=3).fit("examples/tickets-train.vw")
        >>> classifier.decision_function(["|text parcel late courier"]).shape
        (1, 3)
        """
        if self._get_fitted_model().settings.task == "binary":
            return self._predict_field(X, "score")
        scores = self._predict_field(X, "score", per_class=True)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _get_settings_for_classes(self, names: tuple[str, ...]) -> dict[str, Any]:
        task = "binary" if len(names) == 2 and not self.reduction else "multiclass"
        settings: dict[str, Any] = {"task": task, "classes": names}
        if self.reduction:
            settings["reduction"] = self.reduction
        if self.class_weight == BALANCED:  # computed by the learner, so that the weights equal the command's
            settings["class_weight"] = BALANCED
        return settings

    def _get_settings_without_y(self) -> dict[str, Any]:
        """An explicit loss makes the learner treat the labels as classes, even if they are numbers."""
        settings: dict[str, Any] = {"loss": self.loss or "logistic"}
        if self.reduction:
            settings["reduction"] = self.reduction
        if isinstance(self.class_weight, str):
            settings["class_weight"] = self.class_weight
        elif self.class_weight:
            settings["class_weight"] = [f"{name}:{weight}" for name, weight in self.class_weight.items()]
        return settings

    def _encode_labels(self, samples: Samples, classes: np.ndarray, names: tuple[str, ...]) -> Samples:
        """Replace each label with the name of its class, and multiply the sample weights by the class weights."""
        labels, weights = samples.labels, samples.weights
        assert labels is not None
        order = np.argsort(classes)
        indices = order[np.searchsorted(classes, labels, sorter=order).clip(max=len(classes) - 1)]
        if unknown_labels := labels[classes[indices] != labels][:1].tolist():
            raise DataError(
                f"the label {unknown_labels[0]!r} is not one of the classes; pass all `classes` on the first call"
            )
        if self.class_weight not in (None, BALANCED):
            class_weights = compute_class_weight(self.class_weight, classes=classes, y=labels)
            weights = class_weights[indices] * (1 if weights is None else weights)
        values = list(map(parse_class_name, names))
        are_small_integers = all(
            isinstance(value, int) and abs(value) < _MAX_EXACT_INTEGER for value in values
        )
        encoded_classes = np.array(values) if are_small_integers else np.array(names, object)
        return Samples(samples.rows, encoded_classes[indices], weights)

    @override
    def _set_fitted_attributes(self, model: Model) -> None:
        settings, values = model.settings, model.classes
        if settings.task not in self._tasks:
            raise DataError(
                f"the labels imply `task={settings.task!r}`, not classes; use Regressor, or pass `y`"
            )
        super()._set_fitted_attributes(
            model.replace(prediction=None) if settings.prediction == "scores" else model
        )
        if values == _BOOLEAN_NAMES:
            self.classes_ = np.array([False, True])
        else:
            has_mixed_types = len({isinstance(value, str) for value in values}) > 1
            self.classes_ = np.array(settings.classes if has_mixed_types else values)


def _find_classes(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind == "O" and any(
        label is None or (isinstance(label, float) and math.isnan(label)) for label in labels
    ):
        raise DataError("`y` has missing labels; drop those rows")
    if labels.dtype.kind not in "biu":
        check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) < 2:
        raise DataError(f"a classifier requires at least 2 classes, got {len(classes)} class in `y`")
    return classes


def _format_class_names(classes: np.ndarray) -> tuple[str, ...]:
    """Return the names for a model file: the labels as text if they parse back as distinct, otherwise indices."""
    names = [name.lower() if name.lower() in _BOOLEAN_NAMES else name for name in map(str, classes.tolist())]
    are_printable = all(name and name == name.strip() and name.isprintable() for name in names)
    are_finite = not any(name.lower().lstrip("+-") in ("nan", "inf", "infinity") for name in names)
    are_distinct = len(set(map(parse_class_name, names))) == len(names)
    return tuple(names if are_printable and are_finite and are_distinct else map(str, range(len(names))))
