"""Detects rows of totals at the end of a CSV file, which must not be used as examples."""

import re

import numpy as np
import pyarrow as pa

from leveret.data.tabular.arrow_columns import to_numbers
from leveret.data.tabular.tables import TableChunk

_MAX_FOOTER_ROWS = 3
_MAX_COLUMNS_EXAMINED = 64
_FOOTER_TITLE = re.compile(
    r"(?i)(grand |sub-?)?(totals?|sum|average|mean|avg|summe|gesamt(summe|ergebnis)?|total(e| général| general)|"
    r"totaal|somme|suma|итого|всего|合計|合计|总计)\W*"
)
_MIN_ADDENDS = 8
_MIN_SUM_TO_MAX_RATIO = 3  # below this, a row could equal the sum by chance
# The factors by which a total may differ from an exact sum, and from a sum extrapolated from part of the rows.
_ROUNDING_TOLERANCE = 1.001
_SAMPLING_TOLERANCE = 3.0


def detect_footer_rows(rows: TableChunk, header_line_count: int, first_line: int) -> dict[int, str]:
    """Return an error message for each row of totals, by index. `rows` runs from `first_line` to the file's end."""
    first_candidate = int(np.searchsorted(rows.line_numbers, header_line_count + 3))
    candidates = range(max(len(rows) - _MAX_FOOTER_ROWS, first_candidate), len(rows))
    if not candidates:
        return {}
    columns = rows.records.columns[:_MAX_COLUMNS_EXAMINED]
    numbers = np.array([to_numbers(column, has_decimal_commas=rows.has_decimal_commas) for column in columns])
    last_line = rows.line_numbers[-1]
    fraction = (last_line - first_line + 1) / (last_line - header_line_count)
    messages: dict[int, str] = {}
    for index in candidates:
        data_end = min(messages, default=index)
        if title := _find_footer_title(columns, numbers, index):
            messages[index] = f"{title!r} starts a row of totals, not an example; delete the row"
        elif _matches_column_sums(numbers[:, :data_end], numbers[:, index], fraction):
            messages[index] = "this is a row of totals (its values are column sums); delete the row"
    return messages


def _find_footer_title(columns: list[pa.Array], numbers: np.ndarray, index: int) -> str | None:
    """Return a word such as Total if it is unique in its column and the rest of the row is numeric."""
    non_missing = np.flatnonzero(~np.isnan(numbers[:, index]))
    if len(non_missing) < 2 or np.isinf(numbers[non_missing[1:], index]).any():
        return None
    column = columns[non_missing[0]]
    title: str = column[index].as_py()
    if _FOOTER_TITLE.fullmatch(title.strip()) and column.to_pylist().count(title) == 1:
        return title
    return None


def _matches_column_sums(columns: np.ndarray, row: np.ndarray, fraction: float) -> bool:
    """Return whether at least half the numbers in `row` are column sums. `columns` has `fraction` of the rows."""
    is_number = np.isfinite(row)
    addends, totals = np.nan_to_num(columns[is_number], posinf=0, neginf=0), row[is_number]
    is_informative = np.count_nonzero(addends, axis=1) >= _MIN_ADDENDS
    with np.errstate(all="ignore"):
        is_informative &= np.abs(totals) >= _MIN_SUM_TO_MAX_RATIO * np.abs(addends).max(axis=1, initial=0)
        log_errors = np.abs(np.log(totals / addends.sum(axis=1) * fraction))
    tolerance = _ROUNDING_TOLERANCE if fraction == 1 else _SAMPLING_TOLERANCE
    is_sum = is_informative & (log_errors < np.log(tolerance))
    return bool(is_sum.any() and 2 * is_sum.sum() >= len(totals))
