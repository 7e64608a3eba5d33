"""Options of the Lasso objective, its solver and cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from leveret.options import ValidatedConfig, option

LossName = Literal["squared", "logistic"]
SelectionRule = Literal["best", "1se"]


@dataclass(frozen=True)
class LassoSettings(ValidatedConfig):
    """The objective, except for alpha, and the solver's stopping criteria."""

    loss: LossName = option("squared", "Loss function.", topic=None)
    l1_ratio: float = option(
        1.0, "Fraction of the penalty that is L1; the rest is L2 (elastic net).", minimum=0, maximum=1
    )
    fit_intercept: bool = option(True, "Fit an intercept, which is never penalized.")
    standardize: bool = option(False, "Penalize each feature as if it had unit variance.", topic=None)
    positive: bool = option(False, "Constrain the coefficients to be non-negative.")
    tol: float = option(
        1e-4, "Stop when the duality gap is at most this fraction of the objective.", minimum=0
    )
    max_iter: int = option(1000, "Maximum number of iterations (working sets) per alpha.", minimum=1)
    threads: int | None = option(
        None, "Number of threads; the result does not depend on it.", topic=None, minimum=1
    )

    def to_header(self) -> dict[str, Any]:
        """Serialize for a model file. The keys are part of the file format."""
        return {
            "loss": self.loss,
            "l1_ratio": self.l1_ratio,
            "fit_intercept": self.fit_intercept,
            "standardize": self.standardize,
            "positive": self.positive,
            "tol": self.tol,
            "max_iter": self.max_iter,
            "threads": self.threads,
        }

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Self:
        return cls(
            loss=header["loss"],
            l1_ratio=header["l1_ratio"],
            fit_intercept=header["fit_intercept"],
            standardize=header["standardize"],
            positive=header["positive"],
            tol=header["tol"],
            max_iter=header["max_iter"],
            threads=header["threads"],
        )


@dataclass(frozen=True)
class CrossValidationSettings(ValidatedConfig):
    """The grid of alphas, the folds and the selection rule."""

    folds: int = option(5, "Number of cross-validation folds.", minimum=2)
    rule: SelectionRule = option(
        "best",
        "Select the alpha with the lowest validation loss, or the largest within one standard error of it.",
    )
    alphas: int = option(100, "Number of alphas in the grid.", minimum=1, maximum=10_000)
    eps: float = option(
        1e-3,
        "Ratio of the smallest alpha to the largest. Unless this or `alphas` is set, the search "
        "continues while the validation loss decreases.",
        greater_than=0,
        maximum=1,
    )
    seed: int = option(0, "Random seed for assigning rows to folds.", minimum=0, maximum=2**32 - 1)
