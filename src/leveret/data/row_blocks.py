# cython: infer_types=True
"""Splits a text file into blocks of whole rows, and reads selected blocks with their rows shuffled.

A row is a line or, with a `separator`, a CSV record, whose quoted cells may contain newlines.
"""

import cython
import numpy as np
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import Text
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.libc.string import memchr, memcpy
from cython.cimports.posix.unistd import pread

from leveret.data.buffer import READ_PADDING

Cursor = cython.struct(
    position=Text,
    end=Text,
    quote=Text,  # the next quote, or `end`
    line=int64_t,
    separator=cython.uchar,
)
RowLocation = cython.struct(start=uint32_t, length=uint32_t, line=uint32_t, line_count=uint32_t)

_READ_SIZE_BYTES = 2**18
_MAX_ROW_BYTES = cython.declare(int64_t, 2**22)


def find_block_offsets(
    descriptor: cython.int, start: int64_t, end: int64_t, block_bytes: int64_t, separator: bytes
) -> np.ndarray | None:
    """Return (byte offset, preceding line count) for each block of the range [`start`, `end`) and for its end.

    Return None if the range cannot be split: a row exceeds `_MAX_ROW_BYTES`, a quote is never closed, or a CSV
    line ends with a bare carriage return.
    """
    offsets: int64_t[:, ::1] = np.zeros(((end - start) // block_bytes + 2, 2), np.int64)
    offsets[0, 0] = start
    count: cython.Py_ssize_t = 1
    buffer: Buffer = Buffer()
    read_size: int64_t = _READ_SIZE_BYTES
    cursor = _create_cursor(b"", 0, 0, separator)
    is_valid: cython.bint = True
    with cython.nogil:
        while start < end and is_valid:
            text = cython.cast(cython.p_uchar, buffer.reserve(read_size + 1))
            size = _read_range(descriptor, text, start, min(read_size, end - start), start + read_size >= end)
            _reset_cursor(cython.address(cursor), text, size, cursor.line)
            while _advance_past(cython.address(cursor), text + (offsets[count - 1, 0] + block_bytes - start)):
                if start + (cursor.position - text) >= end:
                    break
                offsets[count, 0] = start + (cursor.position - text)
                offsets[count, 1] = cursor.line
                count += 1
            if cursor.position == text:
                is_valid = read_size < min(_MAX_ROW_BYTES, end - start)
                read_size *= 2
            is_valid &= not (cursor.separator and _has_bare_carriage_return(text, size))
            start += cursor.position - text
    offsets[count, 0], offsets[count, 1] = end, cursor.line
    return np.asarray(offsets)[: count + 1] if is_valid else None


def find_last_row_end(text: bytes, separator: bytes) -> int:
    """Return the offset after the last complete row of `text`."""
    if not separator or b'"' not in text:
        return text.rfind(b"\n") + 1
    cursor = _create_cursor(text, len(text), 0, separator)
    start = cursor.position
    with cython.nogil:
        _advance_past(cython.address(cursor), cursor.end)
    return cursor.position - start


def read_block_rows(
    descriptor: cython.int,
    offsets: np.ndarray,
    blocks: np.ndarray,
    separator: bytes,
    rng: np.random.Generator | None,
) -> tuple[bytearray, int, np.ndarray]:
    """Return the padded text of `blocks`, its size and its original line numbers. `rng` shuffles the rows."""
    extents: int64_t[:, ::1] = np.column_stack([offsets[blocks], offsets[blocks + 1, 0] - offsets[blocks, 0]])
    content = np.empty(np.asarray(extents)[:, 2].sum() + len(blocks), np.uint8)
    text: cython.uchar[::1] = content
    row_buffer: Buffer = Buffer()
    rows: cython.pointer[RowLocation] = cython.NULL
    row_count: cython.Py_ssize_t = 0
    text_size: cython.Py_ssize_t = 0
    line_count: cython.Py_ssize_t = 0
    cursor = _create_cursor(cython.address(text[0]), 0, 0, separator)
    with cython.nogil:
        for index in range(extents.shape[0]):
            block = cython.address(text[text_size])
            size = _read_range(descriptor, block, extents[index, 0], extents[index, 2], True)
            _reset_cursor(cython.address(cursor), block, size, extents[index, 1])
            start: Text = cursor.position
            line: int64_t = cursor.line
            while _advance_row(cython.address(cursor)):
                rows = cython.cast(
                    cython.pointer[RowLocation],
                    row_buffer.reserve((row_count + 1) * cython.sizeof(RowLocation)),
                )
                rows[row_count] = RowLocation(
                    text_size + (start - block), cursor.position - start, line, cursor.line - line
                )
                row_count += 1
                start, line = cursor.position, cursor.line
            text_size += size
            line_count += cursor.line - extents[index, 1]
    return _copy_in_order(text, rows, rng.permutation(row_count) if rng else np.arange(row_count), line_count)


@cython.cfunc
def _copy_in_order(
    text: cython.uchar[::1],
    rows: cython.pointer[RowLocation],
    order: int64_t[::1],
    line_count: cython.Py_ssize_t,
) -> tuple:
    padded = bytearray(len(text) + READ_PADDING)
    output: cython.uchar[::1] = padded
    line_numbers: int64_t[::1] = np.empty(line_count, np.int64)
    size: cython.Py_ssize_t = 0
    lines_written: cython.Py_ssize_t = 0
    with cython.nogil:
        for index in range(order.shape[0]):
            row = rows[order[index]]
            memcpy(cython.address(output[size]), cython.address(text[row.start]), row.length)
            size += row.length
            for line in range(row.line_count):
                line_numbers[lines_written] = row.line + line
                lines_written += 1
    return padded, size, np.asarray(line_numbers)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _read_range(
    descriptor: cython.int, text: cython.p_uchar, start: int64_t, size: int64_t, terminate_line: cython.bint
) -> int64_t:
    """Return the size, including the newline that `terminate_line` may have appended."""
    if pread(descriptor, text, size, start) != size:
        raise OSError(0, "has changed or cannot be read to its end; run the job again")
    text[size] = ord("\n")
    return size + (terminate_line and size > 0 and text[size - 1] != ord("\n"))


@cython.cfunc
def _create_cursor(text: Text, size: cython.Py_ssize_t, line: int64_t, separator: bytes) -> Cursor:
    cursor = cython.declare(Cursor)
    cursor.separator = separator[0] if separator else 0
    _reset_cursor(cython.address(cursor), text, size, line)
    return cursor


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _reset_cursor(
    cursor: cython.pointer[Cursor], text: Text, size: cython.Py_ssize_t, line: int64_t
) -> cython.void:
    cursor.position, cursor.end, cursor.line = text, text + size, line
    cursor.quote = _find_byte(text, cursor.end, ord('"')) if cursor.separator else cursor.end


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _advance_past(cursor: cython.pointer[Cursor], limit: Text) -> cython.bint:
    """Advance by whole rows until `limit`, and return whether it was reached."""
    while cursor.position < limit:
        if not _advance_row(cursor):
            return False
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _advance_row(cursor: cython.pointer[Cursor]) -> cython.bint:
    """Advance by one row if it is complete. Only a quote at the start of a cell opens a quoted cell."""
    newline = _find_byte(cursor.position, cursor.end, ord("\n"))
    quote = cursor.quote
    line_count: int64_t = 1
    while quote < newline:
        is_open: cython.bint = quote == cursor.position or (quote - 1)[0] in (cursor.separator, ord("\r"))
        while is_open:
            quote = _find_byte(quote + 1, cursor.end, ord('"'))
            is_open = quote + 1 < cursor.end and quote[1] == ord('"')
            quote += is_open
        if quote == cursor.end:
            return False
        while newline < quote:
            newline = _find_byte(newline + 1, cursor.end, ord("\n"))
            line_count += 1
        quote = _find_byte(quote + 1, cursor.end, ord('"'))
    if newline == cursor.end:
        return False
    cursor.position, cursor.quote = newline + 1, quote
    cursor.line += line_count
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _has_bare_carriage_return(text: Text, size: cython.Py_ssize_t) -> cython.bint:
    end = text + size
    text = _find_byte(text, end, ord("\r"))
    while text + 1 < end and text[1] == ord("\n"):
        text = _find_byte(text + 1, end, ord("\r"))
    return text + 1 < end


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_byte(start: Text, end: Text, byte: cython.uchar) -> Text:
    found = cython.cast(Text, memchr(start, byte, end - start))
    return found if found else end
