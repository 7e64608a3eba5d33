"""The operations that commands request from a model of any kind.

A model supports an operation by having its methods; it does not inherit from these classes.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from leveret.data.bad_rows import BadRows
from leveret.data.source import Source

if TYPE_CHECKING:
    from leveret.reporting.explanation import Explanation, RowContributions


@runtime_checkable
class SupportsPredict(Protocol):
    """A model that `leveret predict` accepts."""

    def iter_prediction_text(self, source: Source, bad_rows: BadRows, *, tags: bool) -> Iterator[bytes]:
        """Yield the output in chunks of whole lines, and count skipped rows in `bad_rows`."""


@runtime_checkable
class SupportsProbabilities(Protocol):
    """A model whose predictions are probabilities under some settings."""

    @property
    def has_probabilities(self) -> bool:
        """Whether they are under this model's settings."""


@runtime_checkable
class SupportsEvaluate(Protocol):
    """A model that `leveret evaluate` accepts."""

    def compute_metrics(self, source: Source, bad_rows: BadRows) -> dict[str, float]:
        """Evaluate on labeled data, and count skipped rows in `bad_rows`."""


@runtime_checkable
class SupportsExplain(Protocol):
    """A model that `leveret explain` accepts."""

    def explain(self, data: Any = None) -> Explanation:
        """Rank the features by their effect in `data`, which may be a `Source`."""

    def shares(self, data: Any, row: int = 1) -> RowContributions:
        """Compute each feature's contribution to the prediction for one row, counted from 1."""
