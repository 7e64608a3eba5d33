"""Progress on standard error: a bar with rate and remaining time on a terminal, plain lines otherwise."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Protocol, Self

from leveret.reporting.messages import format_message

if TYPE_CHECKING:
    import rich.progress

_BAR_DELAY_SECONDS = 0.3  # a shorter job avoids the cost of importing Rich
_LINE_INTERVAL_SECONDS = 5.0


class TrackedBatch(Protocol):
    """What `Progress` reads of a batch."""

    @property
    def bytes_read(self) -> int:
        """The number of input bytes consumed so far."""

    def __len__(self) -> int: ...


class Progress:
    """Reports the progress of a job. As a context manager, it removes the bar on exit."""

    def __init__(self, unit: str = "examples", *, quiet: bool = False) -> None:
        self._unit = unit
        self._quiet = quiet
        self._is_terminal = sys.stderr.isatty()
        self._bar: rich.progress.Progress | None = None
        delay = _BAR_DELAY_SECONDS if self._is_terminal else _LINE_INTERVAL_SECONDS
        self._next_output_time = time.monotonic() + delay
        self.start("")

    def start(self, stage: str) -> None:
        """Start a stage, such as a pass, and reset the count and the rate."""
        self._stage = stage
        self._count = 0
        self._start_time = time.monotonic()

    def update(self, count: int, fraction: float | None = None, note: str = "") -> None:
        """Report that `count` units of this stage are complete, which are `fraction` of it if that is known."""
        self._count = count
        now = time.monotonic()
        if self._quiet or now < self._next_output_time:
            return
        elapsed = max(now - self._start_time, 1e-9)
        remaining = f"{elapsed * (1 - fraction) / fraction:.0f} s left" if fraction else ""
        fields = (f"{count:,} {self._unit}", f"{count / elapsed:,.0f}/s", remaining, note)
        text = ", ".join(filter(None, fields))
        if self._is_terminal:
            self._draw_bar(fraction, text)
        else:
            print(f"{self._stage}: {text}", file=sys.stderr)
            self._next_output_time = now + _LINE_INTERVAL_SECONDS

    def track_batches[B: TrackedBatch](self, batches: Iterable[B], total_bytes: int | None) -> Iterator[B]:
        """Yield `batches`, and count each one after the caller has processed it."""
        for batch in batches:
            yield batch
            self.advance(batch, total_bytes)

    def advance(self, batch: TrackedBatch, total_bytes: int | None) -> None:
        """Count one processed batch of an input whose size is `total_bytes`, if that is known."""
        self.update(self._count + len(batch), batch.bytes_read / total_bytes if total_bytes else None)

    def log_message(self, message: str) -> None:
        """Print a permanent line. In a command, option references become flags."""
        if not self._quiet:
            print(format_message(message), file=sys.stderr)

    def _draw_bar(self, fraction: float | None, text: str) -> None:
        if self._bar is None:
            from rich import console, progress  # noqa: PLC0415 (start-up time)

            columns = (
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TextColumn("{task.fields[text]}", markup=False),
            )
            terminal = console.Console(stderr=True)
            self._bar = progress.Progress(*columns, console=terminal, transient=True, redirect_stdout=False)
            self._task_id = self._bar.add_task("", total=None, text="")
            self._bar.start()
        total = None if fraction is None else 1.0
        self._bar.update(
            self._task_id, description=self._stage, completed=fraction or 0, total=total, text=text
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._bar is not None:
            self._bar.stop()


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
