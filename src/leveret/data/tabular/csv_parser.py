"""CSV and TSV: detection of the dialect, and parsing of a chunk into string columns."""

import csv
import io
import itertools
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from leveret.data.tabular.arrow_columns import (
    combine_chunks,
    get_string_buffers,
    strings_from_buffers,
    to_arrow_array,
)
from leveret.data.tabular.chunks import TextChunk, check_utf8
from leveret.data.tabular.csv_fast_path import split_unquoted_csv
from leveret.data.tabular.footer_rows import detect_footer_rows
from leveret.data.tabular.tables import TableChunk, check_unique_names
from leveret.errors import DataError

_SEPARATORS = ",;\t|"
_DIALECT_SAMPLE_ROWS = 30
_DIALECT_SAMPLE_BYTES = 2**17 - 1  # the csv module's limit on the size of a field


class CSVDialect(NamedTuple):
    separator: str
    names: list[str]  # "" for an unnamed column, such as pandas' index, which is dropped
    header_line_count: int  # including any title above the header
    header_size: int  # of those lines, in bytes


def detect_dialect(text: bytes, format: str, source: str) -> CSVDialect:
    """Choose the separator that gives the most rows of equal width, and skip any title above the header."""
    sample = text[: max(_DIALECT_SAMPLE_BYTES, text.find(b"\n") + 1)].decode(errors="replace")
    directive = re.match(r"sep=(.)[\r\n]", sample)  # as Excel writes it

    def parse_sample(separator: str) -> list[tuple[list[str], int]]:
        """Return the non-empty rows, each with the number of its last line."""
        reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            rows = ((row, reader.line_num) for row in reader if "".join(row).strip())
            return list(itertools.islice(rows, 1 if directive else 0, _DIALECT_SAMPLE_ROWS))
        except csv.Error as error:
            raise DataError(f"cannot be read as a table ({error})", source, reader.line_num) from None

    def count_consistent_rows(separator: str) -> int:
        widths = Counter(len(row) for row, _ in parse_sample(separator))
        return max((count for width, count in widths.items() if width > 1), default=0)

    if directive:
        candidates = directive[1]
    elif format == "tsv":
        candidates = "\t" + _SEPARATORS
    else:
        candidates = _SEPARATORS
    separator = max(candidates, key=count_consistent_rows)
    rows = parse_sample(separator)
    if 2 * count_consistent_rows(separator) <= len(rows) and rows and len(rows[0][0]) == 1:
        separator = candidates[0]  # a single column whose text happens to contain another separator
        rows = parse_sample(separator)
    if not rows or not separator.isascii():
        raise DataError("has no header; the first row must name the columns", source)
    widths = [sum(bool(cell.strip()) for cell in row) for row, _ in rows]
    modal_width = Counter(widths).most_common(1)[0][0]
    cells, line_count = next(row for row, width in zip(rows, widths, strict=True) if 2 * width > modal_width)
    header = b"".join(text[: 4 * len(sample)].splitlines(keepends=True)[:line_count])
    check_utf8(header, source, np.arange(1, line_count + 1))
    names = [cell.strip() for cell in cells]
    check_unique_names([name for name in names if name], source)
    return CSVDialect(separator, names, line_count, len(header))


def parse_csv_chunk(chunk: TextChunk, dialect: CSVDialect) -> TableChunk:
    """Parse `chunk` into string columns, dropping empty rows."""
    buffers = split_unquoted_csv(chunk.padded_text, chunk.size, ord(dialect.separator), len(dialect.names))
    if buffers:
        columns = [strings_from_buffers(offsets, content) for offsets, content in buffers]
        rows = TableChunk(_build_record_batch(columns, dialect), chunk.line_numbers)
    else:
        rows = _parse_with_arrow(chunk, dialect)
    rows.has_decimal_commas = dialect.separator == ";"
    if chunk.is_last:
        rows.bad_rows |= detect_footer_rows(rows, dialect.header_line_count, int(chunk.line_numbers[0]))
    return rows


def _build_record_batch(columns: list[pa.Array], dialect: CSVDialect) -> pa.RecordBatch:
    names = [name for name in dialect.names if name]
    return pa.RecordBatch.from_arrays(list(itertools.compress(columns, dialect.names)), names)


def _parse_with_arrow(chunk: TextChunk, dialect: CSVDialect) -> TableChunk:
    from pyarrow import csv as arrow_csv  # noqa: PLC0415 (start-up time)

    ragged_rows: list[arrow_csv.InvalidRow] = []

    def record_ragged_row(row: arrow_csv.InvalidRow) -> str:
        ragged_rows.append(row)
        return "skip"

    placeholders = [str(index) for index in range(len(dialect.names))]
    table = arrow_csv.read_csv(
        pa.BufferReader(chunk.text),
        arrow_csv.ReadOptions(use_threads=False, block_size=chunk.size + 1, column_names=placeholders),
        arrow_csv.ParseOptions(
            delimiter=dialect.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=record_ragged_row,
        ),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(placeholders, pa.string())),
    )
    columns = [combine_chunks(column) for column in table.columns]
    line_counts, has_content = np.ones(len(table), np.int64), np.zeros(len(table), bool)
    has_multiline_rows = len(table) + len(ragged_rows) != len(chunk.line_numbers)
    for offsets, content in map(get_string_buffers, columns):
        has_content |= offsets[1:] > offsets[:-1]
        if has_multiline_rows:
            line_counts += np.diff(np.searchsorted(np.flatnonzero(content == ord("\n")), offsets))
        elif has_content.all():
            break
    # Ragged rows are reinserted as null rows, so that outputs stay aligned with the input.
    insert_at = np.array([row.number - 1 - index for index, row in enumerate(ragged_rows)], np.int64)
    is_bad = [bool(row.text.strip(" \t" + dialect.separator)) for row in ragged_rows]
    line_counts = np.insert(line_counts, insert_at, [row.text.count("\n") + 1 for row in ragged_rows])
    kept_indices = np.flatnonzero(np.insert(has_content, insert_at, is_bad))
    records = _build_record_batch(columns, dialect)
    if ragged_rows or len(kept_indices) < len(table):
        indices = np.insert(np.arange(len(table)), insert_at, -1)[kept_indices]
        records = records.take(to_arrow_array(indices, indices >= 0))
    rows = TableChunk(records, chunk.line_numbers[(np.cumsum(line_counts) - line_counts)[kept_indices]])
    for row in itertools.compress(ragged_rows, is_bad):
        rows.bad_rows[int(np.searchsorted(kept_indices, row.number - 1))] = (
            f"the row has {row.actual_columns} fields and the header has {row.expected_columns}; "
            f"fix the row, and quote text that contains {dialect.separator!r}"
        )
    return rows
