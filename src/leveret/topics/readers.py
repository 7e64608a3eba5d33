"""Reads corpus files as document chunks: format detection, and the formats that hold raw text."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from leveret.data.config import ReaderConfig
from leveret.data.streams import STDIN, InputStream
from leveret.data.tabular.reader import read_table
from leveret.data.tabular.tables import TableChunk, find_column, format_names, get_table_format
from leveret.errors import DataError, SettingsError
from leveret.options import ValidatedConfig, option
from leveret.parallel.executor import ThreadExecutor
from leveret.topics.corpus import DocumentChunk
from leveret.topics.count_readers import read_example_lines, read_matrix_market, read_uci
from leveret.topics.inputs import group_documents
from leveret.topics.kernels.counting import count_words

CorpusFormat = Literal[
    "auto", "lines", "folder", "csv", "tsv", "parquet", "jsonl", "uci", "ldac", "mm", "vw", "svmlight"
]
type _TableFormat = Literal["csv", "tsv", "parquet", "jsonl"]

MAX_DOCUMENT_CHARACTERS = 2**28
_MAX_CAPTION_CHARACTERS = 400
_SAMPLE_LINES = 5
_SAMPLE_ROWS = 100
_MIN_WORDS_PER_TEXT = 3  # on average; a column with fewer holds names, dates or categories
_WORD_ID_FORMATS = ("uci", "ldac", "mm", "svmlight")
_TABLE_FORMATS = ("csv", "tsv", "parquet", "jsonl")
_VW_SUFFIX = re.compile(r"\.vw(\.\w+)?$", re.IGNORECASE)
_VW_LINE = re.compile(r"[-+\d.,: \t]*('\S* *|(?<=\d )\S+)?\|")
_SVMLIGHT_LINE = re.compile(r"\s*([-+\d.]+)((\s+\d+:\S+)*)\s*")
_UNDECODABLE_BYTE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class CorpusReaderConfig(ValidatedConfig):
    format: CorpusFormat = option("auto", "The corpus format; lines is one document per line.")
    column: str | None = option(None, "The table column that holds the text, if that is ambiguous.")
    vocabulary: str | None = option(None, "A file with the word for each id of the corpus, one per line.")
    threads: int | None = option(
        None,
        "Number of threads; the result does not depend on it.  [default: all cores]",
        minimum=1,
        maximum=1024,
    )


def read_corpus(
    paths: Sequence[str], config: CorpusReaderConfig, *, with_captions: bool = False
) -> Iterator[DocumentChunk]:
    """Read files and directories in order; "-" is standard input."""
    formats = [_detect_format(path, config) for path in paths]
    for name, value, supported in (
        ("column", config.column, _TABLE_FORMATS),
        ("vocabulary", config.vocabulary, _WORD_ID_FORMATS),
    ):
        if value is not None and not set(formats) <= set(supported):
            raise SettingsError(
                f"`{name}` requires one of the formats {', '.join(supported)}, got {', '.join(formats)}"
            )
    return itertools.chain.from_iterable(
        _read_path(path, format, config, with_captions=with_captions)
        for path, format in zip(paths, formats, strict=True)
    )


def read_word_list(path: str) -> list[str]:
    return [line.strip() for line in _iter_text_lines(path)]


def _detect_format(path: str, config: CorpusReaderConfig) -> CorpusFormat:
    if path != STDIN and not Path(path).exists():
        raise DataError("no such file or directory", path)
    if config.format != "auto":
        return config.format
    if Path(path).is_dir():
        return "folder"
    if table_format := get_table_format(path):
        return cast("_TableFormat", table_format)
    if config.column is not None:
        return "csv"
    if _VW_SUFFIX.search(path):
        return "vw"
    return _detect_text_format(_iter_text_lines(path)) if Path(path).is_file() else "lines"


def _detect_text_format(lines: Iterable[str]) -> CorpusFormat:
    sample = list(itertools.islice(filter(str.strip, lines), _SAMPLE_LINES))
    if not sample:
        return "lines"
    if sample[0].lower().startswith("%%matrixmarket"):
        return "mm"
    field_counts = [len(line.split()) for line in sample[:4]]
    if field_counts == [1, 1, 1, 3] and all(line.strip().isdecimal() for line in sample[:3]):
        return "uci"
    matches = [match for line in sample if (match := _SVMLIGHT_LINE.fullmatch(line))]
    if len(matches) == len(sample) and any(match[2] for match in matches):
        label, pairs = matches[0].group(1, 2)
        return "ldac" if label == str(pairs.count(":")) else "svmlight"
    return "vw" if all(map(_VW_LINE.match, sample)) else "lines"


def _read_path(
    path: str, format: CorpusFormat, config: CorpusReaderConfig, *, with_captions: bool
) -> Iterator[DocumentChunk]:
    threads = ThreadExecutor(config.threads)
    names = None if config.vocabulary is None else read_word_list(config.vocabulary)
    titles: Iterator[str] = itertools.repeat("")
    texts: Iterator[str]
    match format:
        case "uci":
            return read_uci(_iter_text_lines(path), InputStream.format_name(path), names)
        case "mm":
            return read_matrix_market(path, names, threads)
        case "vw" | "svmlight" | "ldac":
            return read_example_lines(path, format, names, threads, with_captions=with_captions)
        case "csv" | "tsv" | "parquet" | "jsonl":
            texts = _iter_column_texts(path, format, config.column)
        case "folder":
            files = _list_files(path)
            titles = (f"{file.relative_to(path)}: " for file in files)
            texts = ("".join(_iter_text_lines(str(file))) for file in files)
        case _:
            texts = _iter_line_documents(path, config)

    def count_group(titled_group: tuple[list[str], list[str]]) -> DocumentChunk:
        group_titles, group = titled_group
        documents, vocabulary = count_words(group)
        captions = list(map(_format_caption, group_titles, group, strict=True)) if with_captions else []
        return DocumentChunk(documents, "text", vocabulary, captions)

    return threads.map(
        count_group, ((list(itertools.islice(titles, len(group))), group) for group in group_documents(texts))
    )


def _format_caption(title: str, text: str) -> str:
    caption = " ".join((title + text[:_MAX_CAPTION_CHARACTERS]).split())
    return f"{caption}…" if len(text) > _MAX_CAPTION_CHARACTERS else caption


def _iter_text_lines(path: str) -> Iterator[str]:
    with InputStream(path) as source, source.translate_read_errors():
        text = io.TextIOWrapper(source.stream, encoding="utf-8-sig", errors="surrogateescape")
        for line_number in itertools.count(1):
            line = text.readline(MAX_DOCUMENT_CHARACTERS)
            if not line:
                return
            if len(line) == MAX_DOCUMENT_CHARACTERS:
                raise DataError(f"a line may have at most {len(line):,} characters", source.name, line_number)
            if "\0" in line or (not line.isascii() and _UNDECODABLE_BYTE.search(line)):
                raise DataError("the text is not valid UTF-8; save it as UTF-8", source.name, line_number)
            yield line


def _iter_line_documents(path: str, config: CorpusReaderConfig) -> Iterator[str]:
    """The format of a pipe cannot be detected before it is read, so it is only verified here."""
    lines = _iter_text_lines(path)
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    if config.format == "auto" and (detected := _detect_text_format(sample)) != "lines":
        raise DataError(
            f"the input looks like {detected}; set `format={detected!r}` or `format='lines'`",
            InputStream.format_name(path),
        )
    yield from itertools.chain(sample, lines)


def _list_files(directory: str) -> list[Path]:
    """List the files recursively, sorted by path, without hidden files and directories."""
    if not Path(directory).is_dir():
        raise DataError("`format='folder'` requires a directory", directory)
    return sorted(
        file
        for file in Path(directory).rglob("*")
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(directory).parts)
    )


def _iter_column_texts(path: str, format: _TableFormat, column: str | None) -> Iterator[str]:
    """Yield one document per row of a table."""
    is_first_chunk, next_line = True, 2
    for rows in read_table(path, ReaderConfig(format=format)):
        column = column or _find_text_column(rows)
        if rows.may_omit_columns and not is_first_chunk and find_column(column, rows.column_names) is None:
            yield from [""] * len(rows)
            continue
        is_first_chunk = False
        for index, cell in enumerate(rows.get_column(column).to_pylist()):
            text = _get_cell_text(cell)
            if text is None:
                rows.reject_row(index, f"{column!r} holds {cell!r:.40}, which is not text; set `column`")
            elif format in ("csv", "tsv") and len(rows.column_names) == 1:
                # The table reader skips empty rows, but with one column those are empty documents.
                yield from [""] * (rows.line_numbers[index] - next_line)
                next_line = rows.line_numbers[index] + text.count("\n") + 1
            yield text or ""


def _get_cell_text(cell: object) -> str | None:
    """Return "" for a missing value, join a list of words, and return None for any other type."""
    if cell is None:
        return ""
    if isinstance(cell, list) and all(isinstance(word, str) for word in cell):
        return " ".join(cell)
    return cell if isinstance(cell, str) else None


def _find_text_column(rows: TableChunk) -> str:
    def is_text_column(name: str) -> bool:
        texts = list(filter(None, map(_get_cell_text, rows.get_column(name)[:_SAMPLE_ROWS].to_pylist())))
        return len(" ".join(texts).split()) >= _MIN_WORDS_PER_TEXT * len(texts) > 0

    candidates = list(filter(is_text_column, rows.column_names)) or rows.column_names
    if len(candidates) != 1:
        raise DataError(
            f"the text column is ambiguous; set `column` to one of {format_names(candidates)}", rows.source
        )
    return candidates[0]
