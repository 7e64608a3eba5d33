"""Tracks the invalid rows that `skip_bad_rows` skips."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from leveret.data.batch import Batch
from leveret.errors import DataError

_MAX_STORED_ERRORS = 10


@dataclass
class BadRows:
    """The number of skipped rows, and the errors of the first few in input order."""

    count: int = 0
    errors: list[DataError] = field(default_factory=list)

    def add_batch(self, batch: Batch) -> None:
        self.count += len(batch.bad_rows)
        errors = self.errors + get_row_errors(batch)
        sources = [error.source for error in errors]  # the batches of one file may arrive in any order
        errors.sort(key=lambda error: (sources.index(error.source), error.line))
        self.errors = errors[:_MAX_STORED_ERRORS]

    def add_error(self, error: DataError) -> None:
        self.count += 1
        self.errors = [*self.errors, error][:_MAX_STORED_ERRORS]

    def track_batches(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield `batches`, adding the bad rows of each."""
        for batch in batches:
            self.add_batch(batch)
            yield batch

    def __str__(self) -> str:
        noun = "row" if self.count == 1 else "rows"
        return f"skipped {self.count:,} bad {noun}; the first: {self.errors[0]}"


def get_row_errors(batch: Batch) -> list[DataError]:
    return [
        DataError(message, batch.source, batch.first_line + line, column, batch.byte_offset)
        for line, column, message in sorted(batch.bad_rows)
    ]
