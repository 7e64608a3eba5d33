"""The online learner as a scikit-learn regressor."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array

from leveret.estimators.online import OnlineEstimator
from leveret.estimators.samples import Samples
from leveret.online.keywords import DataLike


class Regressor(RegressorMixin, OnlineEstimator):
    """A scikit-learn regressor over hashed features, with the options and the defaults of `leveret train`.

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
        The hidden activation function; "tanh" by default.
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
    loss : {"squared", "quantile", "expectile", "poisson"}, optional
        The loss function; "squared" by default.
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

    Attributes
    ----------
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
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> regressor = leveret.Regressor().fit(X[:300], y[:300])
    >>> regressor.score(X[300:], y[300:]) > 0.4
    True
    """

    _tasks = ("regression",)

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
        >>> leveret.Regressor(label="strength", ignore="batch").fit("examples/kiln.csv").model_.settings.loss
        'squared'
        """
        return self._fit(_validate_labels(self._resolve_samples(X, y, sample_weight)), task="regression")

    def partial_fit(
        self, X: DataLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one incremental pass over these rows, in order.

        The first call fixes the kinds and the scales of the columns, and the scale of the labels.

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
        >>> regressor = leveret.Regressor().partial_fit("examples/houses-train.vw")
        >>> regressor.partial_fit(["450 |house area:180 age:20"]).n_iter_
        1
        """
        samples = self._resolve_samples(X, y, sample_weight, self._get_model())
        return self._partial_fit(_validate_labels(samples), task="regression")

    def predict(self, X: DataLike) -> np.ndarray:
        """Predict the value of each row.

        Parameters
        ----------
        X : data source
            Rows in the form that `fit` received.

        Returns
        -------
        ndarray of shape (n_samples,)
            NaN for a row that `skip_bad_rows` skipped.

        Examples
        --------
        >>> import leveret
        >>> regressor = leveret.Regressor().fit("examples/houses-train.vw")
        >>> regressor.predict(["|house area:100", "|house area:200"]).argmax().item()
        1
        """
        return self._predict_field(X, "prediction")


def _validate_labels(samples: Samples) -> Samples:
    if samples.labels is None:
        return samples
    return samples._replace(
        labels=check_array(samples.labels, ensure_2d=False, dtype=np.float64, input_name="y")
    )
