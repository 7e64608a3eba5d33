"""Splits the text of a table at row boundaries into chunks that can be parsed in parallel."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from leveret.data.buffer import READ_PADDING
from leveret.data.config import MAX_LINE_BYTES
from leveret.data.row_blocks import find_last_row_end
from leveret.data.streams import InputStream
from leveret.errors import DataError

CHUNK_BYTES = 2**21


class TextChunk(NamedTuple):
    padded_text: bytes | bytearray  # `size` bytes, then zeros
    size: int
    line_numbers: np.ndarray  # in the file
    position: int = 0  # in the file on disk, which may be compressed
    is_last: bool = False

    @classmethod
    def from_text(cls, text: bytes, size: int, first_line: int, position: int, *, is_last: bool) -> Self:
        padded_text = b"".join([memoryview(text)[:size], bytes(READ_PADDING)])
        return cls(padded_text, size, first_line + np.arange(_count_lines(padded_text)), position, is_last)

    @property
    def text(self) -> memoryview:
        return memoryview(self.padded_text)[: self.size]


def iter_chunks(stream: InputStream, text: bytes, line_number: int, separator: bytes) -> Iterator[TextChunk]:
    """Split `text`, which was already read and starts at `line_number`, and the rest of `stream`."""
    while text := text or read_chunk(stream):
        next_text = read_chunk(stream, len(text))
        if not next_text and not text.endswith(b"\n"):
            text += b"\n"
        # Lines may end with a bare CR, but a CR at the very end may be the first half of a CRLF.
        end = find_last_row_end(text, separator) or find_last_row_end(
            text[:-1].replace(b"\r", b"\n"), separator
        )
        if end:
            chunk = TextChunk.from_text(text, end, line_number, stream.position, is_last=not next_text)
            yield chunk
            line_number += len(chunk.line_numbers)
        if len(text) - end > (MAX_LINE_BYTES if next_text else 0):
            message = f"the row does not end within {len(text) - end:,} bytes; is a closing quote missing?"
            raise DataError(message, stream.name, line_number)
        text = text[end:] + next_text


def read_chunk(stream: InputStream, min_size: int = 0) -> bytes:
    with stream.translate_read_errors():
        text: bytes = stream.stream.read(max(min_size, CHUNK_BYTES))
    return text


def check_utf8(text: bytes | bytearray, source: str, line_numbers: np.ndarray) -> None:
    try:
        if not text.isascii():
            text.decode()
    except UnicodeDecodeError as error:
        line = int(line_numbers[_count_lines(text[: error.start])])
        raise DataError("this is not UTF-8 text; save the file as UTF-8", source, line) from None


def _count_lines(text: bytes | bytearray) -> int:
    """Count the line terminators: LF, CRLF and bare CR."""
    count = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
    if b"\r" in text:
        count += text.count(b"\r") - text.count(b"\r\n")
    return count
