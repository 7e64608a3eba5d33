"""scikit-learn estimators for the Lasso, the elastic net and L1 logistic regression. Each minimizes

    mean loss + alpha Σ fⱼ (l1_ratio |βⱼ| + ½ (1 - l1_ratio) βⱼ²)

with the loss ½ (y - z)² or log(1 + exp(-yz)) of the margin z = xᵀβ + b.
"""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from copy import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, override

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import BaseCrossValidator, BaseShuffleSplit, check_cv
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from leveret.data.sparse_matrices import validate_sparse_matrix
from leveret.errors import ModelError, SettingsError
from leveret.io.atomic import PathLike
from leveret.io.model_file import read_model
from leveret.lasso.cross_validation import Split, cross_validate, make_cv_splits
from leveret.lasso.design_matrix import MatrixLike
from leveret.lasso.functions import RegularizationPath, create_solver_and_grid, warn_if_unconverged
from leveret.lasso.model import KIND, LassoModel, restore_model
from leveret.lasso.path import PathSolver, Solution
from leveret.lasso.problem import Problem, build_problem, encode_binary_labels, validate_alpha
from leveret.lasso.settings import CrossValidationSettings, LassoSettings, LossName, SelectionRule
from leveret.lasso.tables import create_numeric_schema, get_feature_name
from leveret.parallel.config import ExecutorConfig
from leveret.parallel.executor import resolve_n_jobs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type CrossValidator = int | BaseCrossValidator | BaseShuffleSplit | Iterable[Split] | None

_FLOAT_DTYPES = [np.float64, np.float32]


class _LassoEstimator(BaseEstimator):
    _loss: ClassVar[LossName]
    _loaded_model: LassoModel | None = None  # set by `load`, until the next `fit`

    l1_ratio: float | ArrayLike = 1.0  # fixed unless it is a parameter of the subclass
    fit_intercept: bool
    standardize: bool
    positive: bool
    penalty_factors: ArrayLike | None
    tol: float
    max_iter: int
    n_jobs: int | None

    def save(self, path: PathLike) -> None:
        """Write a model file for `load`, `leveret.load` and the commands.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        check_is_fitted(self)
        (self._loaded_model or self._create_model()).save(path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Create a fitted estimator from a file that `save` or `leveret lasso` wrote.

        The file does not store `penalty_factors`, the cross-validation options and results, `objective_`,
        `dual_gap_`, `n_iter_` or `feature_names_in_`. A model trained on a data frame, a table or text finds
        its features by name and reads them as float32, so it predicts from such data and not from a matrix.

        Parameters
        ----------
        path : str or path-like
            The model file.

        Returns
        -------
        Self

        Raises
        ------
        ModelError
            If this class cannot fit the model in the file.

        Examples
        --------
        >>> import leveret
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True)
        >>> leveret.Lasso(alpha=0.5).fit(X, y).save("diabetes.model")
        >>> leveret.Lasso.load("diabetes.model")
        Lasso(alpha=0.5)
        """
        stored = read_model(path)
        if stored.kind != KIND:
            raise ModelError(
                f"{path}: {cls.__name__} cannot load a model of kind {stored.kind!r}; use leveret.load"
            )
        with stored.translate_errors():
            model = restore_model(stored)
        estimator, settings = cls(), model.settings
        if settings.loss != cls._loss:
            raise ModelError(
                f"{path}: {cls.__name__} cannot load a model with `loss={settings.loss!r}`; use leveret.load"
            )
        if settings.l1_ratio != estimator.l1_ratio:
            if "l1_ratio" not in estimator.get_params():
                raise ModelError(
                    f"{path}: {cls.__name__} cannot load a model with `l1_ratio={settings.l1_ratio!r}`; "
                    "use ElasticNet.load"
                )
            estimator.l1_ratio = settings.l1_ratio
        estimator._set_loaded_model(model)
        return estimator

    def _set_loaded_model(self, model: LassoModel) -> None:
        settings = model.settings
        self.fit_intercept, self.standardize = settings.fit_intercept, settings.standardize
        self.positive, self.tol, self.max_iter = settings.positive, settings.tol, settings.max_iter
        self._loaded_model, self.n_features_in_ = model, model.feature_count
        if model.classes:
            self.classes_ = np.array(model.classes)
        coefficients = np.zeros(model.feature_count)
        coefficients[model.features] = model.coefficients
        self._set_coefficients(coefficients, model.intercept)

    def _create_model(self) -> LassoModel:
        classes = self.classes_.tolist() if self._loss == "logistic" else None
        model = LassoModel.from_solution(self._solution, self._settings, self.n_features_in_, classes=classes)
        if self._schema is None:
            return model
        names = [get_feature_name(column) for column in self._schema.columns][: len(model.features)]
        return replace(model, names=names, schema=self._schema)

    def _validate_training_data(self, X: MatrixLike, y: ArrayLike) -> tuple[MatrixLike, np.ndarray]:
        name = getattr(y, "name", None)
        self._label_name = name if isinstance(name, str) else "label"
        matrix, labels = validate_data(
            self,
            X,
            y,
            accept_sparse=True,
            dtype=_FLOAT_DTYPES,
            ensure_all_finite=False,  # the solver detects NaN in its first pass, which saves one here
            y_numeric=self._loss == "squared",
        )
        if self._loss == "logistic":
            check_classification_targets(labels)
            self.classes_ = encode_binary_labels(labels)[0]
        return matrix, labels

    def _build_problem(
        self, X: MatrixLike, y: np.ndarray, sample_weight: ArrayLike | None, l1_ratio: Any
    ) -> Problem:
        """`l1_ratio` is the user's value, which `LassoSettings` validates."""
        settings = LassoSettings(
            loss=self._loss,
            l1_ratio=l1_ratio,
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
            positive=self.positive,
            tol=self.tol,
            max_iter=self.max_iter,
            threads=resolve_n_jobs(self.n_jobs),
        )
        return build_problem(X, y, settings, sample_weight, self.penalty_factors)

    def _set_fitted_attributes(self, solution: Solution, problem: Problem) -> None:
        self._solution, self._settings = solution, problem.settings
        self._loaded_model = self._schema = None
        if hasattr(self, "feature_names_in_"):
            features = solution.features if len(solution.features) else [0]  # a schema needs a column
            means = np.ravel(np.asarray(problem.matrix[:, features].mean(0, np.float64)))
            self._schema = create_numeric_schema(
                self.feature_names_in_[features].tolist(), means, self._label_name
            )
        self._set_coefficients(solution.to_dense(self.n_features_in_), solution.intercept)
        self.dual_gap_, self.objective_ = solution.gap, solution.objective
        self.n_iter_ = max(solution.iteration_count, 1)

    def _set_coefficients(self, coefficients: np.ndarray, intercept: float) -> None:
        # scikit-learn's classifiers have a leading axis for the classes.
        is_classifier = self._loss == "logistic"
        self.coef_ = coefficients[None] if is_classifier else coefficients
        self.intercept_ = np.array([intercept]) if is_classifier else intercept

    def _compute_margins(self, X: MatrixLike) -> np.ndarray:
        check_is_fitted(self, "coef_")
        if self._loaded_model is not None and self._loaded_model.names is not None:
            return self._loaded_model.decision_function(X)
        matrix = validate_data(
            self,
            validate_sparse_matrix(X),
            accept_sparse=["csr", "csc", "coo"],
            dtype=_FLOAT_DTYPES,
            reset=False,
        )
        return np.asarray(matrix @ self.coef_.ravel() + self.intercept_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _FixedAlphaEstimator(_LassoEstimator):
    alpha: float
    warm_start: bool

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model at `alpha`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The design matrix.
        y : array-like of shape (n_samples,)
            The targets, or two class labels.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights.

        Returns
        -------
        Self
        """
        alpha = validate_alpha(self.alpha)
        problem = self._build_problem(*self._validate_training_data(X, y), sample_weight, self.l1_ratio)
        warm_start = None
        if self.warm_start and hasattr(self, "coef_"):
            warm_start = np.ravel(self.coef_), float(np.ravel(self.intercept_)[0])
        solution = PathSolver(problem).solve(alpha, warm_start=warm_start)
        warn_if_unconverged([solution])
        self._set_fitted_attributes(solution, problem)
        return self

    @override
    def _set_loaded_model(self, model: LassoModel) -> None:
        super()._set_loaded_model(model)
        self.alpha = model.alpha


class _CrossValidatedEstimator(_LassoEstimator):
    alphas: int | ArrayLike
    eps: float
    cv: CrossValidator
    rule: SelectionRule
    random_state: int | np.random.Generator | None

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        client: object | None = None,
    ) -> Self:
        """Select the penalty by cross-validation, then fit the model on all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The design matrix.
        y : array-like of shape (n_samples,)
            The targets, or two class labels.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights.
        groups : array-like of shape (n_samples,), optional
            Group labels for the splitter in `cv`.
        client : distributed.Client, optional
            A Dask client whose workers run the folds.

        Returns
        -------
        Self
        """
        rule = CrossValidationSettings(rule=self.rule).rule
        matrix, labels = self._validate_training_data(X, y)
        l1_ratios = np.ravel(self.l1_ratio).tolist()
        if not l1_ratios:
            raise SettingsError(f"`l1_ratio` must be a number or a non-empty list, got {self.l1_ratio!r}")
        problems = [self._build_problem(matrix, labels, sample_weight, l1_ratio) for l1_ratio in l1_ratios]
        splits = self._make_splits(problems[0], labels, groups)
        solvers, grids = zip(
            *(create_solver_and_grid(problem, self.alphas, self.eps) for problem in problems), strict=True
        )
        with ExecutorConfig(client=client).open_executor(problems[0].settings.threads) as executor:
            curves = [
                cross_validate(problem, grid, splits, executor=executor)
                for problem, grid in zip(problems, grids, strict=True)
            ]
        best = int(np.argmin([curve.mean.min() for curve in curves]))
        self.validation_ = curves[best]
        solutions = [solvers[best].solve(alpha) for alpha in grids[best]]
        warn_if_unconverged([*solutions, *(solution for curve in curves for solution in curve.unconverged)])
        selected = solutions[self.validation_.select_index(rule)]
        self._set_fitted_attributes(selected, problems[best])
        self.path_ = RegularizationPath.from_solutions(solutions, self.n_features_in_)
        self.alpha_, self.l1_ratio_ = float(selected.alpha), l1_ratios[best]
        ratio_axis = slice(None) if len(l1_ratios) > 1 else 0
        self.alphas_ = np.array(grids)[ratio_axis]
        losses = np.array([curve.losses for curve in curves])[ratio_axis]
        if self._loss == "squared":
            self.mse_path_ = losses
        else:
            self.log_loss_path_ = losses
        return self

    def plot(self) -> Figure:
        """Plot the regularization path above the validation curve. Requires the extra `leveret[plots]`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        check_is_fitted(
            self, "path_", msg="%(name)s has no path to plot, and model files store none; call fit"
        )
        get_column_name = self.feature_names_in_.item if hasattr(self, "feature_names_in_") else str
        return self.path_.plot(get_column_name, self.validation_, self.alpha_)

    @override
    def _set_loaded_model(self, model: LassoModel) -> None:
        super()._set_loaded_model(model)
        self.alpha_, self.l1_ratio_ = model.alpha, model.settings.l1_ratio

    def _make_splits(self, problem: Problem, y: np.ndarray, groups: ArrayLike | None) -> list[Split]:
        if self.cv is not None and not isinstance(self.cv, numbers.Integral):
            return list(check_cv(self.cv).split(problem.matrix, y, groups))
        if groups is not None:
            raise SettingsError("`groups` requires a splitter that uses it, such as `cv=GroupKFold()`")
        settings = (
            CrossValidationSettings() if self.cv is None else CrossValidationSettings(folds=int(self.cv))
        )
        return make_cv_splits(problem, settings.folds, self.random_state)


class _LassoRegressor(RegressorMixin, _LassoEstimator):
    _loss = "squared"

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Predict the targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The design matrix.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._compute_margins(X)


class _LassoClassifier(ClassifierMixin, _LassoEstimator):
    _loss = "logistic"

    def decision_function(self, X: MatrixLike) -> np.ndarray:
        """Compute the log odds of `classes_[1]`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The design matrix.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._compute_margins(X)

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Predict the more probable class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The design matrix.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        is_positive = self._compute_margins(X) > 0
        return np.asarray(self.classes_[is_positive.astype(int)])

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The design matrix.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            In the order of `classes_`.
        """
        return np.asarray(expit(np.outer(self._compute_margins(X), [-1, 1])))

    def predict_log_proba(self, X: MatrixLike) -> np.ndarray:
        """Predict the log probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The design matrix.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            In the order of `classes_`.
        """
        return np.asarray(log_expit(np.outer(self._compute_margins(X), [-1, 1])))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class Lasso(_LassoRegressor, _FixedAlphaEstimator):
    """Least squares with an L1 penalty: ‖y - Xβ - b‖² / 2n + alpha ‖β‖₁.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty strength.
    fit_intercept : bool, default=True
        Whether to fit an unpenalized intercept.
    standardize : bool, default=False
        Whether to penalize each feature as if it had unit variance.
    positive : bool, default=False
        Whether to constrain the coefficients to be non-negative.
    penalty_factors : array-like of shape (n_features,), optional
        Per-feature multipliers of the penalty; 0 leaves a feature unpenalized.
    tol : float, default=1e-4
        Stop when the duality gap is at most this fraction of the objective.
    max_iter : int, default=1000
        The maximum number of iterations (working sets) per alpha.
    n_jobs : int, optional
        The number of threads; all cores by default. The result does not depend on it.
    warm_start : bool, default=False
        Whether `fit` starts from the previous `coef_`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients, in the units of the data.
    intercept_ : float
        The intercept.
    objective_, dual_gap_ : float
        The objective, and an upper bound on its distance from the optimum.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Their names, if `X` was a data frame.

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> leveret.Lasso(alpha=1.0).fit(X, y).coef_.nonzero()[0].tolist()
    [2, 3, 8]
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factors: ArrayLike | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factors = penalty_factors
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start


class ElasticNet(_LassoRegressor, _FixedAlphaEstimator):
    """Least squares with a mixture of L1 and L2 penalties.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty strength.
    l1_ratio : float, default=0.5
        The fraction of the penalty that is L1; the rest is L2.
    fit_intercept : bool, default=True
        Whether to fit an unpenalized intercept.
    standardize : bool, default=False
        Whether to penalize each feature as if it had unit variance.
    positive : bool, default=False
        Whether to constrain the coefficients to be non-negative.
    penalty_factors : array-like of shape (n_features,), optional
        Per-feature multipliers of the penalty; 0 leaves a feature unpenalized.
    tol : float, default=1e-4
        Stop when the duality gap is at most this fraction of the objective.
    max_iter : int, default=1000
        The maximum number of iterations (working sets) per alpha.
    n_jobs : int, optional
        The number of threads; all cores by default. The result does not depend on it.
    warm_start : bool, default=False
        Whether `fit` starts from the previous `coef_`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients, in the units of the data.
    intercept_ : float
        The intercept.
    objective_, dual_gap_ : float
        The objective, and an upper bound on its distance from the optimum.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Their names, if `X` was a data frame.

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> leveret.ElasticNet(alpha=0.01, l1_ratio=0.9).fit(X, y).predict(X[:3]).shape
    (3,)
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factors: ArrayLike | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factors = penalty_factors
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start


class SparseLogisticRegression(_LassoClassifier, _FixedAlphaEstimator):
    """Binary logistic regression with an L1 or elastic net penalty on the mean log loss.

    Parameters
    ----------
    alpha : float, default=0.01
        The penalty strength.
    l1_ratio : float, default=1.0
        The fraction of the penalty that is L1; the rest is L2.
    fit_intercept : bool, default=True
        Whether to fit an unpenalized intercept.
    standardize : bool, default=False
        Whether to penalize each feature as if it had unit variance.
    positive : bool, default=False
        Whether to constrain the coefficients to be non-negative.
    penalty_factors : array-like of shape (n_features,), optional
        Per-feature multipliers of the penalty; 0 leaves a feature unpenalized.
    tol : float, default=1e-4
        Stop when the duality gap is at most this fraction of the objective.
    max_iter : int, default=1000
        The maximum number of iterations (working sets) per alpha.
    n_jobs : int, optional
        The number of threads; all cores by default. The result does not depend on it.
    warm_start : bool, default=False
        Whether `fit` starts from the previous `coef_`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The sorted class labels; the second is the positive class.
    coef_ : ndarray of shape (1, n_features)
        The coefficients, in the units of the data.
    intercept_ : ndarray of shape (1,)
        The intercept.
    objective_, dual_gap_ : float
        The objective, and an upper bound on its distance from the optimum.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Their names, if `X` was a data frame.

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = leveret.SparseLogisticRegression(alpha=0.01, standardize=True).fit(X, y)
    >>> round(model.score(X, y), 2)
    0.97
    """

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factors: ArrayLike | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factors = penalty_factors
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start


class LassoCV(_LassoRegressor, _CrossValidatedEstimator):
    """`Lasso` with alpha selected by cross-validation.

    Parameters
    ----------
    alphas : int or array-like, default=100
        The alphas to solve at, or the size of a log-spaced grid from `alpha_max` down to `eps` times it.
    eps : float, default=1e-3
        The ratio of the grid's smallest alpha to its largest.
    cv : int, scikit-learn splitter or iterable of splits, optional
        An integer gives that many shuffled folds, stratified for classification; 5 by default.
    rule : {"best", "1se"}, default="best"
        Select the alpha with the lowest validation loss, or the largest within one standard error of it.
    random_state : int, Generator or None, default=0
        The seed for assigning rows to folds.
    fit_intercept : bool, default=True
        Whether to fit an unpenalized intercept.
    standardize : bool, default=False
        Whether to penalize each feature as if it had unit variance.
    positive : bool, default=False
        Whether to constrain the coefficients to be non-negative.
    penalty_factors : array-like of shape (n_features,), optional
        Per-feature multipliers of the penalty; 0 leaves a feature unpenalized.
    tol : float, default=1e-4
        Stop when the duality gap is at most this fraction of the objective.
    max_iter : int, default=1000
        The maximum number of iterations (working sets) per alpha.
    n_jobs : int, optional
        The number of threads; all cores by default. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients, in the units of the data.
    intercept_ : float
        The intercept.
    alpha_, l1_ratio_ : float
        The selected penalty.
    alphas_ : ndarray of shape (n_alphas,)
        The grid of alphas.
    mse_path_ : ndarray of shape (n_alphas, n_folds)
        The validation loss on each fold.
    path_ : RegularizationPath
        The solutions on all rows, at `l1_ratio_`.
    validation_ : ValidationCurve
        The validation losses at `l1_ratio_`.
    objective_, dual_gap_ : float
        The objective, and an upper bound on its distance from the optimum.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Their names, if `X` was a data frame.

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = leveret.LassoCV(alphas=20, rule="1se").fit(X, y)
    >>> model.mse_path_.shape, model.alpha_ in model.alphas_
    ((20, 5), True)
    """

    def __init__(
        self,
        *,
        alphas: int | ArrayLike = 100,
        eps: float = 1e-3,
        cv: CrossValidator = None,
        rule: SelectionRule = "best",
        random_state: int | np.random.Generator | None = 0,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factors: ArrayLike | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factors = penalty_factors
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs


class ElasticNetCV(_LassoRegressor, _CrossValidatedEstimator):
    """`ElasticNet` with alpha and `l1_ratio` selected by cross-validation.

    Parameters
    ----------
    l1_ratio : float or array-like, default=0.5
        The fraction of the penalty that is L1; the rest is L2. A list is cross-validated.
    alphas : int or array-like, default=100
        The alphas to solve at, or the size of a log-spaced grid from `alpha_max` down to `eps` times it.
    eps : float, default=1e-3
        The ratio of the grid's smallest alpha to its largest.
    cv : int, scikit-learn splitter or iterable of splits, optional
        An integer gives that many shuffled folds, stratified for classification; 5 by default.
    rule : {"best", "1se"}, default="best"
        Select the alpha with the lowest validation loss, or the largest within one standard error of it.
    random_state : int, Generator or None, default=0
        The seed for assigning rows to folds.
    fit_intercept : bool, default=True
        Whether to fit an unpenalized intercept.
    standardize : bool, default=False
        Whether to penalize each feature as if it had unit variance.
    positive : bool, default=False
        Whether to constrain the coefficients to be non-negative.
    penalty_factors : array-like of shape (n_features,), optional
        Per-feature multipliers of the penalty; 0 leaves a feature unpenalized.
    tol : float, default=1e-4
        Stop when the duality gap is at most this fraction of the objective.
    max_iter : int, default=1000
        The maximum number of iterations (working sets) per alpha.
    n_jobs : int, optional
        The number of threads; all cores by default. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients, in the units of the data.
    intercept_ : float
        The intercept.
    alpha_, l1_ratio_ : float
        The selected penalty.
    alphas_ : ndarray of shape (n_alphas,)
        The grid of alphas. Several values of `l1_ratio` add a leading axis.
    mse_path_ : ndarray of shape (n_alphas, n_folds)
        The validation loss on each fold. Several values of `l1_ratio` add a leading axis.
    path_ : RegularizationPath
        The solutions on all rows, at `l1_ratio_`.
    validation_ : ValidationCurve
        The validation losses at `l1_ratio_`.
    objective_, dual_gap_ : float
        The objective, and an upper bound on its distance from the optimum.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Their names, if `X` was a data frame.

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> leveret.ElasticNetCV(l1_ratio=[0.5, 1.0], alphas=20).fit(X, y).mse_path_.shape
    (2, 20, 5)
    """

    def __init__(
        self,
        *,
        l1_ratio: float | ArrayLike = 0.5,
        alphas: int | ArrayLike = 100,
        eps: float = 1e-3,
        cv: CrossValidator = None,
        rule: SelectionRule = "best",
        random_state: int | np.random.Generator | None = 0,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factors: ArrayLike | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factors = penalty_factors
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs


class SparseLogisticRegressionCV(_LassoClassifier, _CrossValidatedEstimator):
    """`SparseLogisticRegression` with alpha and `l1_ratio` selected by cross-validated log loss.

    Parameters
    ----------
    l1_ratio : float or array-like, default=1.0
        The fraction of the penalty that is L1; the rest is L2. A list is cross-validated.
    alphas : int or array-like, default=100
        The alphas to solve at, or the size of a log-spaced grid from `alpha_max` down to `eps` times it.
    eps : float, default=1e-3
        The ratio of the grid's smallest alpha to its largest.
    cv : int, scikit-learn splitter or iterable of splits, optional
        An integer gives that many shuffled folds, stratified for classification; 5 by default.
    rule : {"best", "1se"}, default="best"
        Select the alpha with the lowest validation loss, or the largest within one standard error of it.
    random_state : int, Generator or None, default=0
        The seed for assigning rows to folds.
    fit_intercept : bool, default=True
        Whether to fit an unpenalized intercept.
    standardize : bool, default=False
        Whether to penalize each feature as if it had unit variance.
    positive : bool, default=False
        Whether to constrain the coefficients to be non-negative.
    penalty_factors : array-like of shape (n_features,), optional
        Per-feature multipliers of the penalty; 0 leaves a feature unpenalized.
    tol : float, default=1e-4
        Stop when the duality gap is at most this fraction of the objective.
    max_iter : int, default=1000
        The maximum number of iterations (working sets) per alpha.
    n_jobs : int, optional
        The number of threads; all cores by default. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The sorted class labels; the second is the positive class.
    coef_ : ndarray of shape (1, n_features)
        The coefficients, in the units of the data.
    intercept_ : ndarray of shape (1,)
        The intercept.
    alpha_, l1_ratio_ : float
        The selected penalty.
    alphas_ : ndarray of shape (n_alphas,)
        The grid of alphas. Several values of `l1_ratio` add a leading axis.
    log_loss_path_ : ndarray of shape (n_alphas, n_folds)
        The validation loss on each fold. Several values of `l1_ratio` add a leading axis.
    path_ : RegularizationPath
        The solutions on all rows, at `l1_ratio_`.
    validation_ : ValidationCurve
        The validation losses at `l1_ratio_`.
    objective_, dual_gap_ : float
        The objective, and an upper bound on its distance from the optimum.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        Their names, if `X` was a data frame.

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = leveret.SparseLogisticRegressionCV(alphas=10, standardize=True).fit(X, y)
    >>> model.predict_proba(X[:3]).shape
    (3, 2)
    """

    def __init__(
        self,
        *,
        l1_ratio: float | ArrayLike = 1.0,
        alphas: int | ArrayLike = 100,
        eps: float = 1e-3,
        cv: CrossValidator = None,
        rule: SelectionRule = "best",
        random_state: int | np.random.Generator | None = 0,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factors: ArrayLike | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.positive = positive
        self.penalty_factors = penalty_factors
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
