# cython: infer_types=True
"""Formats rows of numbers as lines of text."""

from collections.abc import Sequence

import cython
from cython.cimports.leveret.reporting.text_buffer import TextBuffer


def format_rows(
    numbers: cython.const[cython.float][:, :], prefixes: Sequence[str] = (), suffixes: Sequence[str] = ()
) -> bytes:
    """Format with six significant digits, space-separated, with an optional prefix and suffix per row."""
    text: TextBuffer = TextBuffer()
    for row in range(numbers.shape[0]):
        if prefixes:
            text.add_bytes(prefixes[row].encode(errors="replace"))
        for column in range(numbers.shape[1]):
            if column:
                text.add_character(ord(" "))
            text.add_significant(numbers[row, column], 6)
        if suffixes:
            text.add_bytes(suffixes[row].encode(errors="replace"))
        text.add_character(ord("\n"))
    return text.take()
