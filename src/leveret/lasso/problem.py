"""A validated optimization problem: minimize over β and b

Σ wᵢ loss(yᵢ, xᵢᵀβ + b) / Σ wᵢ  +  alpha Σ fⱼ (l1_ratio |βⱼ| + ½ (1 - l1_ratio) βⱼ²)
"""

import numbers
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from leveret.errors import DataError, SettingsError
from leveret.lasso.design_matrix import FloatMatrix, MatrixLike, to_float_matrix
from leveret.lasso.settings import LassoSettings

MAX_MAGNITUDE = 1e150  # its square is still finite
_MAX_CLASSES_SHOWN = 5


@dataclass(frozen=True)
class Problem:
    matrix: FloatMatrix
    targets: np.ndarray  # -1 or 1 for the logistic loss
    weights: np.ndarray
    penalty_factors: np.ndarray | None
    settings: LassoSettings

    def __post_init__(self) -> None:
        if not self.weights.any():
            raise DataError("every row has a weight of zero; at least one weight must be positive")
        if self.settings.loss == "logistic" and self.settings.fit_intercept:
            targets = self.targets[self.weights > 0]
            if targets.min() == targets.max():
                raise DataError("the training rows contain only one class; add rows of the other class")


def build_problem(
    X: MatrixLike,
    y: MatrixLike,
    settings: LassoSettings,
    sample_weight: ArrayLike | None = None,
    penalty_factors: ArrayLike | None = None,
) -> Problem:
    """Validate the arrays. For the logistic loss, `y` may hold any two classes."""
    targets = encode_binary_labels(y)[1] if settings.loss == "logistic" else y
    return build_encoded_problem(X, targets, settings, sample_weight, penalty_factors)


def build_encoded_problem(
    X: MatrixLike,
    targets: MatrixLike,
    settings: LassoSettings,
    sample_weight: ArrayLike | None = None,
    penalty_factors: ArrayLike | None = None,
) -> Problem:
    """Validate the arrays. For the logistic loss, `targets` is already -1 or 1 wherever the weight is positive."""
    matrix = to_float_matrix(X)
    row_count, column_count = matrix.shape
    targets = _validate_vector(targets, "labels", row_count, "rows")
    if sample_weight is None:
        weights = np.ones(row_count)
    else:
        weights = _validate_vector(sample_weight, "sample weights", row_count, "rows", minimum=0)
    factors = None
    if penalty_factors is not None:
        factors = _validate_vector(penalty_factors, "penalty factors", column_count, "columns", minimum=0)
    return Problem(matrix, targets, weights, factors, settings)


def validate_alpha(alpha: object, name: str = "alpha") -> float:
    if not (isinstance(alpha, numbers.Real) and 0 <= float(alpha) <= MAX_MAGNITUDE):
        raise SettingsError(f"`{name}` must be a finite number of at least 0, got {alpha!r}")
    return float(alpha)


def encode_binary_labels(y: MatrixLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the two sorted classes, and the labels as -1 for the first and 1 for the second."""
    labels = _to_dense(y)
    classes = np.unique(labels)
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise DataError("the labels contain NaN or infinity; drop those rows")
    if len(classes) != 2:
        listing = ", ".join(map(str, classes[:_MAX_CLASSES_SHOWN]))
        if len(classes) > _MAX_CLASSES_SHOWN:
            listing += ", ..."
        count = "one class" if len(classes) == 1 else f"{len(classes):,} classes"
        # scikit-learn's estimator checks require the first sentence verbatim.
        raise DataError(f"Only binary classification is supported. The labels contain {count}: {listing}")
    return classes, np.where(labels == classes[1], 1.0, -1.0)


def _to_dense(values: MatrixLike, dtype: type | None = None) -> np.ndarray:
    return np.asarray(sparse.coo_array(values).toarray() if sparse.issparse(values) else values, dtype)


def _validate_vector(
    values: MatrixLike, name: str, length: int, axis_name: str, minimum: float = -MAX_MAGNITUDE
) -> np.ndarray:
    try:
        vector = _to_dense(values, np.float64)
    except TypeError, ValueError:
        raise DataError(f"the {name} must be numbers") from None
    if vector.shape not in ((length,), (length, 1), (1, length)):
        actual = f"{vector.size:,} {name}" if vector.ndim == 1 else f"{name} of shape {vector.shape}"
        raise DataError(f"the matrix has {length:,} {axis_name} but there are {actual}; pass one for each")
    vector = np.require(vector.ravel(), requirements=["C", "A"])
    if not (vector.min() >= minimum and vector.max() <= MAX_MAGNITUDE):
        index = np.flatnonzero(~((vector >= minimum) & (vector <= MAX_MAGNITUDE)))[0]
        value = "NaN" if np.isnan(vector[index]) else vector[index]
        raise DataError(
            f"the {name} must be between {minimum:g} and {MAX_MAGNITUDE:g}, got {value} at index {index}"
        )
    return vector
