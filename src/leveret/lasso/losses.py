"""Losses as functions of the margins z = Xβ + b, summed over weighted rows."""

import math
from typing import Protocol

import numpy as np

from leveret.lasso.column_matrix import inner_product
from leveret.lasso.settings import LossName


class Datafit(Protocol):
    """The smooth term of the objective, for fixed targets and sample weights."""

    is_quadratic: bool

    def compute_null_intercept(self) -> float:
        """Return the constant margin that minimizes the loss."""

    def evaluate(self, margins: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the loss, the residuals (negative first derivatives) and the second derivatives."""

    def compute_dual(self, residuals: np.ndarray) -> float:
        """Return -f*(-residuals), the minimum over z of the loss plus residualsᵀz. It may be -inf."""


class SquaredDatafit:
    """½ Σ wᵢ (yᵢ - zᵢ)²."""

    is_quadratic = True

    def __init__(self, targets: np.ndarray, weights: np.ndarray) -> None:
        self._targets, self._weights = targets, weights
        self._inverse_weights = _invert_nonzero(weights)

    def compute_null_intercept(self) -> float:
        return float(inner_product(self._targets, self._weights) / self._weights.sum())

    def evaluate(self, margins: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        errors = self._targets - margins
        residuals = errors * self._weights
        return inner_product(errors, residuals) / 2, residuals, self._weights

    def compute_dual(self, residuals: np.ndarray) -> float:
        sum_squares = inner_product(residuals * self._inverse_weights, residuals)
        return inner_product(residuals, self._targets) - sum_squares / 2


class LogisticDatafit:
    """Σ wᵢ log(1 + exp(-yᵢzᵢ)), for targets of -1 and 1."""

    is_quadratic = False

    def __init__(self, targets: np.ndarray, weights: np.ndarray) -> None:
        self._targets, self._weights = targets, weights
        self._signed_weights = targets * weights
        self._inverse_weights = _invert_nonzero(self._signed_weights)

    def compute_null_intercept(self) -> float:
        return math.log(self._weights[self._targets > 0].sum() / self._weights[self._targets < 0].sum())

    def evaluate(self, margins: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        signed_margins = margins * self._targets
        clipped = signed_margins.clip(-300, 300)
        error_odds = np.exp(-clipped)
        loss = inner_product(np.log1p(error_odds), self._weights)
        loss += inner_product(np.maximum(clipped - signed_margins, 0), self._weights)
        p_correct = 1 / (1 + error_odds)
        p_error = error_odds * p_correct
        return loss, p_error * self._signed_weights, p_error * p_correct * self._weights

    def compute_dual(self, residuals: np.ndarray) -> float:
        p_error = residuals * self._inverse_weights
        if p_error.min() < 0 or p_error.max() > 1 + 1e-15:
            return -math.inf
        p_error = p_error.clip(1e-300, 1 - 1e-16)
        return -inner_product(p_error * np.log(p_error) + (1 - p_error) * np.log1p(-p_error), self._weights)


def compute_row_losses(loss: LossName, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the squared error or the log loss of each row, as cross-validation reports it."""
    losses: np.ndarray = (
        (margins - targets) ** 2 if loss == "squared" else np.logaddexp(0, -margins * targets)
    )
    return losses


def _invert_nonzero(weights: np.ndarray) -> np.ndarray:
    inverses = np.zeros_like(weights)
    np.divide(1, weights, out=inverses, where=weights != 0)
    return inverses
