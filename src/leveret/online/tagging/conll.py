"""The reader of CoNLL files: one token per line, tab- or space-separated columns, a blank line after each sentence.

The word is the first column, or the second if the first holds token IDs. The tag is the last column or, in CoNLL-U,
the universal part of speech. The columns between the two are features, except in CoNLL-U.
"""

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from leveret.data.bad_rows import BadRows
from leveret.data.streams import InputStream
from leveret.errors import DataError
from leveret.reporting.progress import format_count

MAX_SENTENCE_TOKENS = 100_000
_MAX_LINE_LENGTH = 100_000
_SEPARATOR_SAMPLE_LINES = 200
_LAYOUT_SAMPLE_SENTENCES = 20
_CONLL_U_COLUMN_COUNT = 10
_CONLL_U_TAG_COLUMN = 4
_METADATA_COMMENT = re.compile(r"#\s*(new(doc|par)\b|[\w .-]+ =( |$))")
_NON_WORD_ID = re.compile(r"\d+[-.]\d+")  # a multiword token or an empty node
_WHITESPACE = " \t\n"

type Token = str | Sequence[object]  # a word, or a word followed by feature columns
type _Row = list[str]


class Sentence(NamedTuple):
    tokens: list[Token]
    tags: list[Any] | None
    first_line: int = 1
    rows: Sequence[_Row] = ()  # all columns of each token, if it comes from a file


@dataclass(frozen=True, kw_only=True)
class ConllColumnSpec:
    """The columns to read."""

    token_column_count: int | None  # the word and its feature columns; None takes all that precede the tag
    tag_column: int | None  # from 1; None detects it
    read_tags: bool


class _ColumnLayout(NamedTuple):
    column_count: int
    word_index: int
    token_end: int  # exclusive
    tag_index: int | None


def read_conll(path: str, spec: ConllColumnSpec, bad_rows: BadRows | None = None) -> Iterator[Sentence]:
    """With `bad_rows`, a sentence that has an invalid line is recorded there and skipped."""
    with InputStream(path) as source, source.translate_read_errors():
        text = io.TextIOWrapper(source.stream, "utf-8-sig", "surrogateescape")
        try:
            lines = iter(lambda: text.readline(_MAX_LINE_LENGTH), "")
            yield from _parse_lines(lines, spec, source.name, bad_rows)
        finally:
            text.detach()


def _parse_lines(
    lines: Iterator[str], spec: ConllColumnSpec, source_name: str, bad_rows: BadRows | None
) -> Iterator[Sentence]:
    sample_lines = list(itertools.islice(lines, _SEPARATOR_SAMPLE_LINES))
    if "\0" in "".join(sample_lines):
        raise DataError("the file is UTF-16 or binary; save it as UTF-8", source_name, 1)
    has_tabs = any("\t" in line.strip(_WHITESPACE) for line in sample_lines)
    blocks = _split_blocks(itertools.chain(sample_lines, lines), source_name, has_tabs=has_tabs)
    sample_blocks = list(itertools.islice(blocks, _LAYOUT_SAMPLE_SENTENCES))
    if not sample_blocks:
        return
    layout = _infer_layout(sample_blocks, spec, source_name, has_tabs=has_tabs)
    for first_line, rows in itertools.chain(sample_blocks, blocks):
        try:
            yield _parse_sentence(rows, layout, source_name, first_line)
        except DataError as error:
            if bad_rows is None:
                raise
            bad_rows.add_error(error)


def _split_blocks(
    lines: Iterator[str], source_name: str, *, has_tabs: bool
) -> Iterator[tuple[int, list[_Row]]]:
    """Yield each sentence's first line number and rows."""
    rows: list[_Row] = []
    separator = "\t" if has_tabs else " "
    for line_number, line in enumerate(itertools.chain(lines, [""]), 1):
        if len(line) >= _MAX_LINE_LENGTH:
            message = f"the line exceeds the limit of {_MAX_LINE_LENGTH:,} characters"
            raise DataError(message, source_name, line_number)
        line = line.strip(_WHITESPACE)
        if not line:
            if rows:
                yield line_number - len(rows), rows
            rows = []
        elif rows or not _is_comment(line, has_tabs=has_tabs):
            row = line.split(separator)
            rows.append([cell for cell in row if cell] if "" in row else row)
            if len(rows) > MAX_SENTENCE_TOKENS:
                message = f"a sentence has more than {MAX_SENTENCE_TOKENS:,} tokens; put a blank line after each one"
                raise DataError(message, source_name, line_number)


def _is_comment(line: str, *, has_tabs: bool) -> bool:
    """A sentence may also start with the token "#" or with a hashtag."""
    if line.startswith("#"):
        return bool(_METADATA_COMMENT.match(line)) or (has_tabs and "\t" not in line)
    return line.startswith("-DOCSTART-")


def _infer_layout(
    blocks: list[tuple[int, list[_Row]]], spec: ConllColumnSpec, source_name: str, *, has_tabs: bool
) -> _ColumnLayout:
    first_line, rows = blocks[0]
    column_count = len(rows[0])
    if column_count > 1 and all(len(row) > 1 and row[1].startswith("|") for row in rows):
        message = (
            "this is Vowpal Wabbit text, not CoNLL; train an online model on it with the task 'sequence'"
        )
        raise DataError(message, source_name, first_line)
    # A one-token sentence is ambiguous: its first column may be the word "1".
    multi_token_rows = next((block_rows for _, block_rows in blocks if len(block_rows) > 1), None)
    has_ids = _has_token_ids(rows) and _has_token_ids(multi_token_rows or rows)
    is_conll_u = has_ids and has_tabs and column_count == _CONLL_U_COLUMN_COUNT
    min_column_count = 2 if spec.read_tags else 1
    skip_ids = is_conll_u or (has_ids and multi_token_rows is not None and column_count > min_column_count)
    word_index = 1 if skip_ids else 0
    tag_index = (spec.tag_column or (_CONLL_U_TAG_COLUMN if is_conll_u else column_count)) - 1
    token_column_count = spec.token_column_count or (1 if is_conll_u else max(tag_index - word_index, 1))
    token_end = word_index + token_column_count
    if token_end > column_count or (spec.read_tags and not token_end <= tag_index < column_count):
        message = (
            f"the line has {format_count(column_count, 'column')}; "
            f"expected {_describe_columns(token_column_count, spec)}, separated by tabs or spaces"
        )
        raise DataError(message, source_name, first_line)
    return _ColumnLayout(column_count, word_index, token_end, tag_index if spec.read_tags else None)


def _describe_columns(token_column_count: int, spec: ConllColumnSpec) -> str:
    description = "a word"
    if token_column_count > 1:
        description += f", {format_count(token_column_count - 1, 'feature column')}"
    if spec.read_tags:
        description += f" and the tag in column {spec.tag_column}" if spec.tag_column else " and the tag"
    return description


def _has_token_ids(rows: list[_Row]) -> bool:
    """Whether the first column holds consecutive integers from 0 or 1."""
    ids = [row[0] for row in rows if not _NON_WORD_ID.fullmatch(row[0])]
    if not ids:
        return False
    first_id = 0 if ids[0] == "0" else 1
    return ids == [str(first_id + offset) for offset in range(len(ids))]


def _parse_sentence(rows: list[_Row], layout: _ColumnLayout, source_name: str, first_line: int) -> Sentence:
    column_count, word_index, token_end, tag_index = layout
    for offset, row in enumerate(rows):
        if len(row) != column_count:
            actual = format_count(len(row), "column")
            message = f"the line has {actual}; expected {column_count}, as for the first token"
            raise DataError(message, source_name, first_line + offset)
    if word_index:
        rows = [row for row in rows if not _NON_WORD_ID.fullmatch(row[0])]
    tokens: list[Token] = (
        [row[word_index] for row in rows]
        if token_end == word_index + 1
        else [row[word_index:token_end] for row in rows]
    )
    tags = None if tag_index is None else [row[tag_index].strip() for row in rows]
    return Sentence(tokens, tags, first_line, rows)
