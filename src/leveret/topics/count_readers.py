"""Readers for corpora that are already tokenized or counted. `names` holds the word for each id, if known."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Literal

import numpy as np

from leveret.data.batch import Batch
from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.named_matrix import CSRBatch, to_csr_batch
from leveret.data.text.reader import read_text
from leveret.data.vocabulary import Vocabulary
from leveret.errors import DataError
from leveret.parallel.executor import ThreadExecutor
from leveret.topics.corpus import DocumentChunk
from leveret.topics.inputs import read_count_matrix
from leveret.topics.kernels.documents import MAX_COUNT, Documents

MAX_DECLARED_WORDS = 10**7
MAX_DECLARED_DOCUMENTS = 2**31 - 1
_LINES_PER_BLOCK = 2**17
_UCI_HEADER_LINES = 3
_UCI_ENTRY = np.dtype([("document", "i8"), ("word", "i8"), ("count", "f8")])


def read_example_lines(
    path: str,
    format: Literal["vw", "svmlight", "ldac"],
    names: list[str] | None,
    threads: ThreadExecutor,
    *,
    with_captions: bool,
) -> Iterator[DocumentChunk]:
    """Read VW text without its namespaces, svmlight, or LDA-C: svmlight whose label is the number of pairs."""
    parser_config = ParserConfig(labels="number" if format == "ldac" else "ignored", keep_names=True)
    reader_config = ReaderConfig(format="vw" if format == "vw" else "svmlight", threads=threads.thread_count)

    def read_chunk(batch: Batch) -> DocumentChunk:
        documents, vocabulary, rows = convert_batch(batch, keep_namespaces=False)
        if format == "vw":
            return DocumentChunk(
                documents, "tokens", vocabulary, get_tags(batch, rows) if with_captions else ()
            )
        if format == "ldac":
            has_extra_pairs = np.diff(rows.starts) > rows.lines["label"]
            _reject_rows(batch, rows, has_extra_pairs, "the line has more pairs than it declares")
        if names is None:
            return DocumentChunk(documents, "counts", vocabulary)
        first_id = 1 if format == "svmlight" else 0
        indices = np.array(vocabulary.get_words(), float) - first_id
        is_named = (indices >= 0) & (indices < len(names))
        message = f"a word id is out of range for the {len(names):,} words in `vocabulary`"
        _reject_entries(batch, rows, ~is_named[rows.columns], message)
        vocabulary = Vocabulary()
        word_ids = vocabulary.encode_words([names[int(index)] for index in indices])
        return DocumentChunk(documents.remap_words(word_ids, len(vocabulary)), "counts", vocabulary)

    return threads.map(read_chunk, read_text([path], parser_config, reader_config))


def convert_batch(batch: Batch, *, keep_namespaces: bool) -> tuple[Documents, Vocabulary, CSRBatch]:
    """Convert examples to documents with a new vocabulary. A feature's value is its count."""
    vocabulary = Vocabulary()
    rows = to_csr_batch(batch, vocabulary, namespaces=keep_namespaces)
    is_invalid = (rows.values < 0) | (rows.values > MAX_COUNT)
    _reject_entries(batch, rows, is_invalid, f"a word count must be from 0 to {MAX_COUNT:,.0f}")
    return Documents(rows.starts, rows.columns, rows.values, len(vocabulary)), vocabulary, rows


def get_tags(batch: Batch, rows: CSRBatch) -> list[str]:
    text = batch.get_arrays()["text"].data
    return [str(text[start:end], "utf-8", "replace") for start, end in rows.lines["tag"].tolist()]


def read_matrix_market(
    path: str, names: list[str] | None, threads: ThreadExecutor
) -> Iterator[DocumentChunk]:
    """Read one document per row."""
    from leveret.data.matrix_market import read_matrix  # noqa: PLC0415 (start-up time)

    matrix = read_matrix(path)
    vocabulary, word_ids = _create_vocabulary(matrix.shape[1], names, path)
    try:
        for chunk in read_count_matrix(matrix, threads):
            yield DocumentChunk(chunk.documents.remap_words(word_ids, len(vocabulary)), "counts", vocabulary)
    except DataError as error:
        raise DataError(error.message, path) from None


def read_uci(lines: Iterator[str], source: str, names: list[str] | None) -> Iterator[DocumentChunk]:
    """Read the numbers of documents, words and entries, then `document word count` lines sorted by document."""
    header = [line.strip() for line in itertools.islice(lines, _UCI_HEADER_LINES)]
    if len(header) < _UCI_HEADER_LINES or not all(size.isdecimal() and len(size) < 19 for size in header):
        raise DataError("expected the numbers of documents, words and entries, one per line", source, 1)
    document_count, word_count, declared_entry_count = map(int, header)
    if document_count > MAX_DECLARED_DOCUMENTS:
        message = f"the file declares {document_count:,} documents; the limit is {MAX_DECLARED_DOCUMENTS:,}"
        raise DataError(message, source, 1)
    vocabulary, word_ids = _create_vocabulary(word_count, names, source)

    def iter_chunks(entries: np.ndarray, first_document: int, end_document: int) -> Iterator[DocumentChunk]:
        for first in range(first_document, end_document, _LINES_PER_BLOCK):
            end = min(first + _LINES_PER_BLOCK, end_document)
            starts = entries["document"].searchsorted(np.arange(first, end + 1))
            block = entries[starts[0] : starts[-1]]
            documents = Documents(
                starts - starts[0], word_ids[block["word"] - 1], block["count"], len(vocabulary)
            )
            yield DocumentChunk(documents, "counts", vocabulary)

    pending, first_document, entry_count = np.empty(0, _UCI_ENTRY), 1, 0
    for block in _iter_uci_blocks(lines, source, document_count, word_count):
        entry_count += len(block)
        pending = np.concatenate([pending, block])
        last_document = int(pending["document"][-1])  # may continue in the next block
        yield from iter_chunks(pending, first_document, last_document)
        pending, first_document = pending[pending["document"] == last_document], last_document
    if entry_count != declared_entry_count:
        message = (
            f"the file declares {declared_entry_count:,} entries but has {entry_count:,}; download it again"
        )
        raise DataError(message, source, _UCI_HEADER_LINES)
    yield from iter_chunks(pending, first_document, document_count + 1)


def _reject_entries(batch: Batch, rows: CSRBatch, is_invalid: np.ndarray, message: str) -> None:
    if is_invalid.any():
        _reject_rows(batch, rows, rows.starts[1:] > is_invalid.argmax(), message)


def _reject_rows(batch: Batch, rows: CSRBatch, is_invalid: np.ndarray, message: str) -> None:
    if is_invalid.any():
        raise DataError(
            message, batch.source, batch.first_line + int(rows.lines["number"][is_invalid.argmax()])
        )


def _create_vocabulary(
    word_count: int, names: list[str] | None, source: str
) -> tuple[Vocabulary, np.ndarray]:
    """Return the vocabulary of a file whose ids start at 1, and the vocabulary id of each file id."""
    if word_count > MAX_DECLARED_WORDS:
        raise DataError(
            f"the file declares {word_count:,} words; the limit is {MAX_DECLARED_WORDS:,}", source
        )
    if names is not None and (len(names) < word_count or any(names[word_count:])):
        raise DataError(
            f"the corpus has {word_count:,} words but `vocabulary` has {len(names):,}; use the matching file",
            source,
        )
    vocabulary = Vocabulary()
    words = map(str, range(1, word_count + 1)) if names is None else names[:word_count]
    return vocabulary, vocabulary.encode_words(words)


def _iter_uci_blocks(
    lines: Iterator[str], source: str, document_count: int, word_count: int
) -> Iterator[np.ndarray]:
    first_line, last_document = _UCI_HEADER_LINES + 1, 1
    while block := list(itertools.islice(lines, _LINES_PER_BLOCK)):
        try:
            entries = _parse_uci_lines(block, last_document, document_count, word_count)
        except ValueError:
            # Parse the block again line by line, to locate the error.
            for line_number, line in enumerate(block, first_line):
                try:
                    entries = _parse_uci_lines([line], last_document, document_count, word_count)
                except ValueError as error:
                    raise DataError(str(error), source, line_number) from None
                last_document = entries["document"].max(initial=last_document)
            raise
        first_line += len(block)
        if len(entries):
            last_document = entries["document"][-1]
            yield entries


def _parse_uci_lines(
    lines: list[str], last_document: int, document_count: int, word_count: int
) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # if all lines are blank
            entries = np.loadtxt(lines, _UCI_ENTRY, comments=None, ndmin=1)
    except ValueError:
        raise ValueError("expected three numbers: 'document word count'") from None
    bounds = {"document": (1, document_count), "word": (1, word_count), "count": (0, int(MAX_COUNT))}
    for field, (minimum, maximum) in bounds.items():
        if not ((entries[field] >= minimum) & (entries[field] <= maximum)).all():
            raise ValueError(f"a {field} must be from {minimum} to {maximum:,}")
    if (np.diff(entries["document"], prepend=last_document) < 0).any():
        raise ValueError("the documents are out of order; sort the lines by their first number")
    return entries
