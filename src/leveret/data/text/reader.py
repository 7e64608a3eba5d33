"""Reads text files as batches: split into chunks between examples, parsed on threads, and yielded in order."""

import codecs
import io
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from leveret.data.batch import Batch
from leveret.data.config import MAX_LINE_BYTES, ParserConfig, ReaderConfig
from leveret.data.file_ranges import FileRange
from leveret.data.formats import is_svmlight, is_vw_json
from leveret.data.pipeline import get_parser_thread_count, ordered_map
from leveret.data.streams import InputStream, get_total_size
from leveret.data.text.dsjson import DsjsonParser
from leveret.data.text.parser import PADDING, TextParser
from leveret.errors import DataError

CHUNK_BYTES = 2**20
_UP_TO_LAST_BLANK_LINE = re.compile(rb".*\n[ \t\r]*\n", re.DOTALL)


class _TextChunk(NamedTuple):
    text: bytearray  # followed by padding
    size: int
    is_svmlight: bool
    bytes_read: int  # from the file on disk


class ExampleTooLongError(Exception):
    """The next example exceeds `MAX_LINE_BYTES`. `assign_locations` converts this to a `DataError`."""


def read_text(
    paths: Iterable[str | FileRange], parser_config: ParserConfig, reader_config: ReaderConfig
) -> Iterator[Batch]:
    """Yield the batches of each file in order. "-" is standard input."""
    previous_bytes = 0
    for path in paths:
        file_bytes = 0
        for batch in _read_file(path, parser_config, reader_config):
            file_bytes = batch.bytes_read
            batch.bytes_read += previous_bytes
            yield batch
        previous_bytes += file_bytes


def assign_locations(batches: Iterable[Batch], source: str, byte_offset: int = 0) -> Iterator[Batch]:
    """Set each batch's source and first line, which depends on the batches before it.

    The first bad row raises, unless bad rows are skipped.
    """
    line_count = 0
    try:
        for batch in batches:
            batch.source, batch.byte_offset, batch.first_line = source, byte_offset, line_count
            if batch.bad_rows and not batch.skip_bad_rows:
                line, column, message = batch.bad_rows[0]
                raise DataError(message, source, line_count + line, column, byte_offset)
            line_count += batch.lines_read
            yield batch
    except ExampleTooLongError:
        message = f"the example is longer than the limit of {MAX_LINE_BYTES:,} bytes; check its line endings"
        raise DataError(message, source, line_count + 1, byte_offset=byte_offset) from None


def _read_file(
    path: str | FileRange, parser_config: ParserConfig, reader_config: ReaderConfig
) -> Iterator[Batch]:
    file_name, byte_offset = (path.name, path.start) if isinstance(path, FileRange) else (path, 0)
    is_json = is_vw_json(os.fspath(file_name), reader_config.format)

    def parse_chunk(chunk: _TextChunk) -> Batch:
        parser = (
            DsjsonParser(parser_config, reader_config.format != "vw-json")
            if is_json
            else TextParser(parser_config, chunk.is_svmlight)
        )
        batch: Batch = parser.parse(chunk.text, chunk.size, reader_config.skip_bad_rows)
        batch.bytes_read = chunk.bytes_read
        return batch

    chunks = _read_chunks(path, reader_config.format, multiline=parser_config.multiline and not is_json)
    thread_count = get_parser_thread_count(reader_config.threads)
    is_regular_file = get_total_size([os.fspath(path)]) is not None  # a pipe may block
    batches = ordered_map(parse_chunk, chunks, thread_count, prefetch=3, use_caller=is_regular_file)
    return assign_locations(batches, InputStream.format_name(path), byte_offset)


def _read_chunks(path: str | FileRange, format: str, *, multiline: bool) -> Iterator[_TextChunk]:
    """Chunk boundaries depend on the content, never on how much a read returned, so runs are reproducible."""
    with InputStream(path) as file:
        remainder: bytes | bytearray = b""
        svmlight: bool | None = None
        is_at_end = False
        while not is_at_end:
            # A long example doubles the buffer, up to just beyond the limit.
            growth = max(CHUNK_BYTES, min(len(remainder), MAX_LINE_BYTES + 1 - len(remainder)))
            capacity = len(remainder) + growth
            text = bytearray(capacity + 1 + PADDING)
            text[: len(remainder)] = remainder
            with file.translate_read_errors():
                size = _fill_buffer(file.stream, text, len(remainder), capacity)
            _check_encoding(text, size, file)
            is_at_end = size < capacity
            if is_at_end and size and text[size - 1] != ord("\n"):
                text[size] = ord("\n")
                size += 1
            end = size if is_at_end else _find_last_example_end(text, size, multiline=multiline)
            remainder = text[end:size]
            if len(remainder) > MAX_LINE_BYTES:
                raise ExampleTooLongError
            if end:
                if svmlight is None:
                    svmlight = is_svmlight(text, format)
                yield _TextChunk(text, end, svmlight, file.position)


def _check_encoding(text: bytearray, size: int, file: InputStream) -> None:
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or 0 in text[: min(size, 2)]:
        message = "this is UTF-16 or binary data; save it as UTF-8 text"
    elif b"\n" not in text and text.count(b"\r") > 1:
        message = "lines end with a bare carriage return; save them with line feeds"
    else:
        return
    raise DataError(message, file.name, 1, byte_offset=file.byte_offset)


def _fill_buffer(stream: io.BufferedIOBase, buffer: bytearray, size: int, capacity: int) -> int:
    """Append to the first `size` bytes until `capacity` or the end of the stream; return the new size."""
    while size < capacity and (byte_count := stream.readinto(memoryview(buffer)[size:capacity])):
        size += byte_count
    return size


def _find_last_example_end(text: bytearray, size: int, *, multiline: bool) -> int:
    if not multiline:
        return text.rfind(b"\n", 0, size) + 1
    match = _UP_TO_LAST_BLANK_LINE.match(text, 0, size)
    return match.end() if match else 0
