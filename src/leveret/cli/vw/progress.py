"""Vowpal Wabbit's progress table, final summary and warnings, on standard error."""

import math
import sys
from collections.abc import Sequence

from leveret.errors import SettingsError
from leveret.online.vw.flags import ParsedFlags
from leveret.reporting.messages import format_message

_HEADER = """\
average  since         example        example        current        current  current
loss     last          counter         weight          label        predict features"""


class ProgressTable:
    """Prints the table from totals that its user adds to. The totals exclude held-out examples."""

    def __init__(self, flags: ParsedFlags) -> None:
        self._quiet = "quiet" in flags
        self._interval, self._is_additive = _parse_interval(flags.get("progress", "2.0"))
        self.next_row_weight = self._interval if self._is_additive else 1.0  # a row is due at this `weight`
        self.example_count = self.feature_count = 0
        self.weight = self.labeled_weight = self.label_sum = self.loss_sum = 0.0
        self._last_row_loss_sum = self._last_row_labeled_weight = 0.0

    @property
    def loss_since_last_row(self) -> float:
        return self.loss_sum - self._last_row_loss_sum

    def print_header(self) -> None:
        self.print_lines(_HEADER)

    def print_row(
        self, label: str, prediction: str, feature_count: int, holdout_losses: tuple[str, str] | None = None
    ) -> None:
        """Print the totals and the current example. `holdout_losses` replace the average and the recent loss."""
        average_loss, recent_loss = holdout_losses or (
            format_mean(self.loss_sum, self.labeled_weight),
            format_mean(self.loss_since_last_row, self.labeled_weight - self._last_row_labeled_weight),
        )
        self.print_lines(
            f"{average_loss:<8.8} {recent_loss:<8.8} {self.example_count:12} {self.weight:14.1f} "
            f"{label:>14.14} {prediction:>14.14} {feature_count:8}{' h' if holdout_losses else ''}"
        )
        self._last_row_loss_sum, self._last_row_labeled_weight = self.loss_sum, self.labeled_weight
        self.next_row_weight = (
            self.weight + self._interval if self._is_additive else self.weight * self._interval
        )

    def print_summary(
        self, pass_count: int = 1, holdout_loss: float | None = None, loss_details: Sequence[str] = ()
    ) -> None:
        if pass_count > 1:
            counts = [
                f"number of examples per pass = {self.example_count // pass_count}",
                f"passes used = {pass_count}",
            ]
        else:
            counts = [f"number of examples = {self.example_count}"]
        loss = (
            format_mean(self.loss_sum, self.labeled_weight) if holdout_loss is None else f"{holdout_loss:f} h"
        )
        self.print_lines(
            "\nfinished run",
            *counts,
            f"weighted example sum = {self.weight:f}",
            f"weighted label sum = {self.label_sum:f}",
            f"average loss = {loss}",
            *loss_details,
            f"total feature number = {self.feature_count}",
        )

    def print_lines(self, *lines: str) -> None:
        if not self._quiet:
            print(*lines, sep="\n", file=sys.stderr)


def print_warning(warning: object) -> None:
    print(f"[warning] {format_message(str(warning))}", file=sys.stderr)


def format_mean(total: float, weight: float) -> str:
    return f"{total / weight:f}" if weight > 0 else "n.a."


def _parse_interval(text: str) -> tuple[float, bool]:
    """Return the interval, and whether it is additive: an integer is, and a number with a point multiplies."""
    try:
        interval = float(text)
    except ValueError:
        interval = math.nan
    if not math.isfinite(interval):
        raise SettingsError(f"--progress must be a finite number, got {text!r}")
    if "." not in text:
        return max(interval, 1.0), True
    if interval <= 0:
        return 2.0, False
    return interval if interval > 1 else interval + 1.0, False
