# cython: infer_types=True
"""Splits CSV that has no quotes and no empty or ragged rows. Any other chunk is left to Arrow."""

import cython
import numpy as np
from cython.cimports.leveret.data.records import Text
from cython.cimports.leveret.data.swar import pack_flags
from cython.cimports.leveret.intrinsics import count_trailing_zeros
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.libc.string import memchr, memcpy

from leveret.data.buffer import READ_PADDING

_ROWS_PER_TILE = cython.declare(cython.int, 32)


def split_unquoted_csv(
    text: cython.const[cython.uchar][::1],
    size: cython.Py_ssize_t,
    separator: cython.uchar,
    column_count: cython.Py_ssize_t,
) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """Return the cell offsets and bytes of each column, or None if the text needs the general parser."""
    if (
        not 0 < size <= min(len(text) - READ_PADDING, 2**30)
        or text[size - 1] != ord("\n")
        or column_count < 1
    ):
        raise ValueError("text must end with a newline followed by padding")
    start: Text = cython.address(text[0])
    # Cell i lies between delimiters i and i + 1.
    delimiters: int32_t[::1] = np.empty(size + 1, np.int32)
    sizes: int64_t[::1] = np.zeros(column_count, np.int64)
    row_count: cython.Py_ssize_t = 0
    with cython.nogil:
        if not memchr(start, ord('"'), size):
            row_count = _find_delimiters(start, size, separator, column_count, cython.address(delimiters[0]))
        for row in range(row_count):
            for column in range(column_count):
                sizes[column] += (
                    delimiters[row * column_count + column + 1] - delimiters[row * column_count + column] - 1
                )
    if not row_count:
        return None
    column_offsets = np.append(0, np.cumsum(np.asarray(sizes) + 16))  # short cells are copied as 16 bytes
    content, offsets = (
        np.empty(column_offsets[column_count], np.uint8),
        np.empty((column_count, row_count + 1), np.int32),
    )
    _copy_cells(start, cython.address(delimiters[0]), content, column_offsets, offsets)
    return [
        (offsets[column], content[column_offsets[column] : column_offsets[column + 1]])
        for column in range(column_count)
    ]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _find_delimiters(
    text: Text,
    size: cython.Py_ssize_t,
    separator: cython.uchar,
    column_count: cython.Py_ssize_t,
    delimiters: cython.pointer[int32_t],
) -> cython.Py_ssize_t:
    """Record the end of each cell. Return the row count, or 0 for an empty or ragged row or a bare CR."""
    flags = cython.declare(cython.uchar[64])
    count: cython.Py_ssize_t = 0
    delimiters[0] = -1
    for start in range(0, size, 64):
        for index in range(64):
            flags[index] = (text[start + index] == separator) | (text[start + index] == ord("\n"))
        bits: uint64_t = 0
        for index in range(8):
            bits |= pack_flags(flags + 8 * index) << 8 * index
        if size - start < 64:
            bits &= (cython.cast(uint64_t, 1) << (size - start)) - 1
        while bits:
            count += 1
            delimiters[count] = start + count_trailing_zeros(bits)
            bits &= bits - 1
    row_count = count // column_count
    carriage_return_count: cython.Py_ssize_t = 0
    for row in range(row_count):
        end = delimiters[(row + 1) * column_count]
        is_empty: cython.bint = end - delimiters[row * column_count] <= column_count + (
            end > 0 and text[end - 1] == ord("\r")
        )
        if text[end] != ord("\n") or is_empty:
            return 0
        carriage_return_count += end > 0 and text[end - 1] == ord("\r")
    return row_count if _count_line_ends(text, size) == row_count + carriage_return_count else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _count_line_ends(text: Text, size: cython.Py_ssize_t) -> cython.Py_ssize_t:
    total: cython.Py_ssize_t = 0
    for start in range(0, size, 224):
        partial_count: cython.uchar = 0  # an 8-bit sum vectorizes best
        for index in range(min(size - start, 224)):
            partial_count += (text[start + index] == ord("\n")) | (text[start + index] == ord("\r"))
        total += partial_count
    return total


@cython.cfunc
def _copy_cells(
    text: Text,
    delimiters: cython.pointer[int32_t],
    content: cython.uchar[::1],
    column_offsets: int64_t[::1],
    offsets: int32_t[:, ::1],
) -> cython.int:
    column_count: cython.Py_ssize_t = offsets.shape[0]
    row_count: cython.Py_ssize_t = offsets.shape[1] - 1
    offsets[:, 0] = 0
    first: cython.Py_ssize_t = 0
    with cython.nogil:
        while first < row_count:
            end: cython.Py_ssize_t = min(first + _ROWS_PER_TILE, row_count)
            for column in range(column_count):
                target: cython.p_uchar = cython.address(content[0]) + column_offsets[column]
                ends = cython.address(offsets[column, 1])
                output_size: int32_t = offsets[column, first]
                for row in range(first, end):
                    start: int32_t = delimiters[row * column_count + column] + 1
                    length: int32_t = delimiters[row * column_count + column + 1] - start
                    if column == column_count - 1 and length and text[start + length - 1] == ord("\r"):
                        length -= 1
                    memcpy(target + output_size, text + start, 16)
                    if length > 16:
                        memcpy(target + output_size, text + start, length)
                    output_size += length
                    ends[row] = output_size
            first = end
    return 0
