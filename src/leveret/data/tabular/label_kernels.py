# cython: infer_types=True
"""Writes a column's cells into the lines of a batch, as their labels or tags."""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import Range, Text
from cython.cimports.leveret.data.tabular.string_column import StringColumn
from cython.cimports.leveret.data.text.labels import LabelParser
from cython.cimports.libc.math import isnan
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.stdio import snprintf
from cython.cimports.posix.strings import strcasecmp

from leveret.errors import DataError


def add_labels(batch: Batch, labels: StringColumn, kind: str) -> None:
    """Parse each cell as the label of its line. An empty cell leaves the line unlabeled."""
    _check_line_count(batch, labels.count)
    parser: LabelParser = LabelParser(kind)
    for index in range(batch.line_count):
        length = labels.load_cell(index)
        text = cython.cast(cython.p_const_char, labels.text)
        if length in (4, 5) and (strcasecmp(text, b"true") == 0 or strcasecmp(text, b"false") == 0):
            text = b"true" if length == 4 else b"false"
            _add_label(batch, index, parser, cython.cast(Text, text), length)
        elif length:
            _add_label(batch, index, parser, labels.text, length)


def add_numeric_classes(batch: Batch, labels: cython.const[cython.double][::1]) -> None:
    """Set numeric class labels, and store the text of each as its class name. NaN means unlabeled."""
    _check_line_count(batch, len(labels))
    name = cython.declare(Range)
    text = cython.declare(cython.char[32])
    cached_names = cython.declare(Range[64])  # for the integers -1 to 62
    for slot in range(64):
        cached_names[slot] = Range(0, 0)
    with cython.nogil:
        for index in range(batch.line_count):
            label = labels[index]
            if isnan(label):
                continue
            slot = cython.cast(cython.int, label + 1) if -1 <= label < 63 else -1
            slot = slot if slot == label + 1 else -1
            if slot >= 0 and cached_names[slot].end:
                name = cached_names[slot]
            else:
                batch.add_text(
                    cython.cast(Text, text), snprintf(text, 32, b"%.15g", label), cython.address(name)
                )
                if slot >= 0:
                    cached_names[slot] = name
            _assign_entries(batch, index, batch.add_entry(label, name) - batch.entries)
            batch.lines[index].label = label


def add_tags(batch: Batch, tags: StringColumn) -> None:
    _check_line_count(batch, tags.count)
    for index in range(batch.line_count):
        length = tags.load_cell(index)
        for position in range(length):  # a prediction and its tag must fit one line
            tags.text[position] = max(tags.text[position], ord(" "))
        batch.add_text(tags.text, length, cython.address(batch.lines[index].tag))


@cython.cfunc
def _check_line_count(batch: Batch, count: cython.Py_ssize_t) -> cython.int:
    if count != batch.line_count:
        raise ValueError(f"expected one value per line ({batch.line_count}), got {count}")
    return 0


@cython.cfunc
def _add_label(
    batch: Batch, index: uint32_t, parser: LabelParser, text: Text, length: cython.Py_ssize_t
) -> cython.int:
    first = batch.entry_count
    try:
        parser.read_value(batch, batch.lines + index, text, text + length)
    except DataError as error:
        batch.reject_line(index, error.message)
    _assign_entries(batch, index, first)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _assign_entries(batch: Batch, index: uint32_t, first: uint32_t) -> cython.void:
    """New entries attach to the batch's last line; reassign those from `first` on to line `index`."""
    batch.lines[batch.line_count - 1].entries = Range(0, 0)
    batch.lines[index].entries = Range(first, batch.entry_count)
