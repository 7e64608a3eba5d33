"""Reads CSV, TSV and JSON Lines files sequentially, and large uncompressed CSV and TSV files by random access."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from leveret.data.block_shuffle import FileBlocks, supports_block_shuffle
from leveret.data.config import ReaderConfig
from leveret.data.pipeline import get_parser_thread_count, ordered_map
from leveret.data.sampling import partition_low_discrepancy
from leveret.data.streams import InputStream
from leveret.data.tabular.chunks import TextChunk, check_utf8, iter_chunks, read_chunk
from leveret.data.tabular.csv_parser import CSVDialect, detect_dialect, parse_csv_chunk
from leveret.data.tabular.json_lines import parse_json_chunk
from leveret.data.tabular.tables import TableChunk
from leveret.errors import DataError

_MIN_SAMPLED_BLOCKS = 512
_FOOTER_CONTEXT_BLOCKS = 16


def read_text_table(path: str, name: str, format: str, config: ReaderConfig) -> Iterator[TableChunk]:
    """Parse the file on threads, and yield its chunks in order."""
    dialect: CSVDialect | None = None  # None for JSON Lines; set before the first chunk is parsed

    def read_chunks() -> Iterator[TextChunk]:
        nonlocal dialect
        with InputStream(path) as stream:
            stream.name = name
            text = _strip_byte_order_mark(read_chunk(stream), name)
            if format == "jsonl":
                yield from iter_chunks(stream, text, 1, b"")
            elif text.strip():
                dialect = detect_dialect(text, format, name)
                body = text[dialect.header_size :]
                yield from iter_chunks(
                    stream, body, dialect.header_line_count + 1, dialect.separator.encode()
                )

    thread_count = get_parser_thread_count(config.threads)
    return ordered_map(lambda chunk: _parse_chunk(chunk, dialect, name), read_chunks(), thread_count)


@dataclass
class RandomAccessTable:
    """A CSV or TSV file whose blocks of rows can be read in any order."""

    blocks: FileBlocks
    dialect: CSVDialect
    skip_bad_rows: bool

    @classmethod
    def from_paths(cls, paths: list[str], format: str | None, config: ReaderConfig) -> Self | None:
        """Scan the file for block boundaries. Return None if `paths` does not support random access."""
        if format not in ("csv", "tsv") or not supports_block_shuffle(paths):
            return None
        path = paths[0]
        with InputStream(path) as stream:
            head = read_chunk(stream)
        text = _strip_byte_order_mark(head, path)
        dialect = detect_dialect(text, format, path)
        start = len(head) - len(text) + dialect.header_size
        first_line = dialect.header_line_count + 1
        blocks = FileBlocks.scan(path, config.threads, start, first_line, dialect.separator.encode())
        return cls(blocks, dialect, config.skip_bad_rows) if blocks else None

    def read_blocks(self, block_indices: np.ndarray, rng: np.random.Generator) -> TableChunk:
        """Return the rows of the given blocks, shuffled."""
        chunk = TextChunk(*self.blocks.read_blocks(block_indices, rng))
        rows = _parse_chunk(chunk, self.dialect, self.blocks.path)
        for line, message in self._errors_at_end.items():
            rows.bad_rows.update(dict.fromkeys(np.flatnonzero(rows.line_numbers == line).tolist(), message))
        return rows.validate(skip_bad_rows=self.skip_bad_rows)

    def read_sample(self, max_rows: int) -> TableChunk:
        """Return up to `max_rows` rows from blocks spread evenly over the file."""
        rng = np.random.default_rng(0)
        partition_count = min(self.blocks.line_count // max_rows, len(self.blocks) // _MIN_SAMPLED_BLOCKS)
        block_indices = partition_low_discrepancy(len(self.blocks), max(partition_count, 1), rng)[0]
        return self.read_blocks(block_indices, rng).slice(0, max_rows)

    @cached_property
    def _errors_at_end(self) -> dict[int, str]:
        """Error messages by line number. A row of totals can be detected only with the rows above it."""
        last_blocks = np.arange(len(self.blocks))[-_FOOTER_CONTEXT_BLOCKS:]
        chunk = TextChunk(*self.blocks.read_blocks(last_blocks), is_last=True)
        rows = _parse_chunk(chunk, self.dialect, self.blocks.path)
        return {int(rows.line_numbers[index]): message for index, message in rows.bad_rows.items()}


def _strip_byte_order_mark(text: bytes, source: str) -> bytes:
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise DataError("this is UTF-16 text; save it as UTF-8", source, 1)
    return text.removeprefix(codecs.BOM_UTF8)


def _parse_chunk(chunk: TextChunk, dialect: CSVDialect | None, source: str) -> TableChunk:
    check_utf8(chunk.padded_text, source, chunk.line_numbers)
    rows = parse_csv_chunk(chunk, dialect) if dialect else parse_json_chunk(chunk)
    rows.source, rows.bytes_read = source, chunk.position
    return rows
