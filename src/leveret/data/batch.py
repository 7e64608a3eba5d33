# cython: infer_types=True
"""The output of every reader: examples → lines → namespace spans → features, in flat arrays.

An example is one line, or several for tasks such as label-dependent costs. Each level refers to the next by a
(start, end) range, so examples can be reordered or dropped without touching their features. Code downstream of
a reader is independent of the input format.
"""

from collections.abc import Callable, Mapping
from typing import Any

import cython
import numpy as np
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import PLAIN, SKIPPED, LabelEntry, Line, NamespaceSpan, Range, Text
from cython.cimports.libc.math import NAN
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memcpy

from leveret.errors import DataError

RANGE_DTYPE = np.dtype([("start", "u4"), ("end", "u4")])
DTYPES = {
    "examples": RANGE_DTYPE,
    "lines": np.dtype(
        [
            *[(name, "f4") for name in ("label", "importance", "initial")],
            *[(name, "u4") for name in ("number", "kind")],
            *[(name, RANGE_DTYPE) for name in ("spans", "entries", "tag")],
        ]
    ),
    "spans": np.dtype([("group", "u4"), ("seed", "u4"), ("features", RANGE_DTYPE), ("name", RANGE_DTYPE)]),
    "entries": np.dtype([("number", "f4"), ("cost", "f4"), ("output", "i4"), ("name", RANGE_DTYPE)]),
    "hashes": np.dtype("u4"),
    "values": np.dtype("f4"),
    "names": RANGE_DTYPE,
    "text": np.dtype("u1"),
}
SKIPPED_KIND = SKIPPED
MAX_ITEMS = cython.declare(cython.longlong, 2**31)


@cython.final
@cython.cclass
class Batch:
    """A group of parsed examples. Compiled readers append line by line; Python readers use `from_arrays`.

    Attributes
    ----------
    source : str
        Name of the input, for error messages.
    first_line : int
        Offset that turns the batch's line numbers into line numbers of the input.
    byte_offset : int
        File offset of line 1, when the input is a byte range of a file.
    lines_read, bytes_read : int
        Input lines consumed by this batch, and the input position after it.
    skip_bad_rows : bool
        Whether `reject_line` records a bad row instead of raising.
    bad_rows : list of (line, column, message)
        The skipped rows, with line numbers relative to `first_line`.
    """

    def __init__(self, has_names: bool = False) -> None:
        self._examples, self._lines, self._spans, self._entries = Buffer(), Buffer(), Buffer(), Buffer()
        self._hashes, self._values, self._names, self._text = Buffer(), Buffer(), Buffer(), Buffer()
        self.source = ""
        self.first_line = self.byte_offset = self.lines_read = self.bytes_read = 0
        self.skip_bad_rows = False
        self.bad_rows: list[tuple[int, int, str]] = []
        self.has_names: bool = has_names
        self.example_count = self.line_count = self.span_count = self.entry_count = 0
        self.feature_count = self.text_size = 0

    def __len__(self) -> int:
        return self.example_count

    def clear(self, has_names: cython.bint) -> cython.int:
        self.example_count = self.line_count = self.span_count = self.entry_count = 0
        self.feature_count = self.text_size = 0
        self.has_names = has_names
        del self.bad_rows[:]
        return 0

    def reserve_features(self, count: cython.Py_ssize_t) -> cython.int:
        """Reserve capacity to write `count` more features directly into `hashes`, `values` and `names`."""
        count += self.feature_count
        if count > MAX_ITEMS:
            raise MemoryError("a batch holds at most 2**31 features")
        self.hashes = cython.cast(cython.pointer[uint32_t], self._hashes.reserve(4 * count))
        self.values = cython.cast(cython.p_float, self._values.reserve(4 * count))
        if self.has_names:
            self.names = cython.cast(cython.pointer[Range], self._names.reserve(count * cython.sizeof(Range)))
        return 0

    def reserve_lines(self, factor: cython.double) -> cython.int:
        """Reserve `factor` times the current lines, spans and entries, to avoid copies while they grow."""
        size = cython.cast(cython.Py_ssize_t, factor * self.line_count * cython.sizeof(Line))
        self.lines = cython.cast(cython.pointer[Line], self._lines.reserve(size))
        size = cython.cast(cython.Py_ssize_t, factor * self.span_count * cython.sizeof(NamespaceSpan))
        self.spans = cython.cast(cython.pointer[NamespaceSpan], self._spans.reserve(size))
        size = cython.cast(cython.Py_ssize_t, factor * self.entry_count * cython.sizeof(LabelEntry))
        self.entries = cython.cast(cython.pointer[LabelEntry], self._entries.reserve(size))
        return 0

    def open_line(self, number: uint32_t) -> cython.pointer[Line]:
        """Append an unlabeled line. Spans and entries added afterwards belong to it."""
        self.lines = cython.cast(
            cython.pointer[Line], self._lines.reserve((self.line_count + 1) * cython.sizeof(Line))
        )
        line = self.lines + self.line_count
        self.line_count += 1
        line.label, line.importance, line.initial = NAN, 1, 0
        line.number, line.kind = number, PLAIN
        line.spans.start = line.spans.end = self.span_count
        line.entries.start = line.entries.end = self.entry_count
        line.tag.start = line.tag.end = 0
        return line

    def open_span(self, group: uint32_t, seed: uint32_t, name: Range) -> cython.int:
        self.spans = cython.cast(
            cython.pointer[NamespaceSpan],
            self._spans.reserve((self.span_count + 1) * cython.sizeof(NamespaceSpan)),
        )
        span = self.spans + self.span_count
        span.group, span.seed, span.name = group, seed, name
        span.features.start = self.feature_count
        return 0

    def close_span(self) -> cython.void:
        """Commit the open span, unless it has no features."""
        span = self.spans + self.span_count
        span.features.end = self.feature_count
        self.span_count += span.features.end > span.features.start
        self.lines[self.line_count - 1].spans.end = self.span_count

    def add_feature(self, hash: uint32_t, value: cython.float, name: Range) -> cython.int:
        self.reserve_features(1)
        self.hashes[self.feature_count] = hash
        self.values[self.feature_count] = value
        if self.has_names:
            self.names[self.feature_count] = name
        self.feature_count += 1
        return 0

    def add_entry(self, number: cython.float, name: Range) -> cython.pointer[LabelEntry]:
        size = (self.entry_count + 1) * cython.sizeof(LabelEntry)
        self.entries = cython.cast(cython.pointer[LabelEntry], self._entries.reserve(size))
        entry = self.entries + self.entry_count
        entry.number, entry.cost, entry.output, entry.name = number, NAN, -1, name
        self.entry_count += 1
        self.lines[self.line_count - 1].entries.end = self.entry_count
        return entry

    def add_text(
        self, text: Text, length: cython.Py_ssize_t, text_range: cython.pointer[Range]
    ) -> cython.int:
        """Append `text`, which must not point into this batch, and write its location to `text_range`."""
        if self.text_size + length > MAX_ITEMS:
            raise MemoryError("a batch holds at most 2 GB of names")
        self.text = cython.cast(cython.p_uchar, self._text.reserve(self.text_size + length))
        memcpy(self.text + self.text_size, text, length)
        text_range.start = self.text_size
        self.text_size += length
        text_range.end = self.text_size
        return 0

    def close_example(self) -> cython.int:
        """Group the lines added since the previous example, if any, into a new example."""
        start: uint32_t = self.examples[self.example_count - 1].end if self.example_count else 0
        if start < self.line_count:
            size = (self.example_count + 1) * cython.sizeof(Range)
            self.examples = cython.cast(cython.pointer[Range], self._examples.reserve(size))
            self.examples[self.example_count].start = start
            self.examples[self.example_count].end = self.line_count
            self.example_count += 1
        return 0

    def get_text(self, text_range: Range) -> bytes:
        return self.text[text_range.start : text_range.end] if text_range.end > text_range.start else b""

    def reject_line(self, line: uint32_t, message: str, column: cython.int = 0):  # type: ignore[no-untyped-def]
        """Raise `DataError` for the line at index `line` or, with `skip_bad_rows`, mark it as skipped."""
        if line >= self.line_count:
            raise IndexError(line)
        number = self.lines[line].number
        if not self.skip_bad_rows:
            raise DataError(message, self.source, self.first_line + number, column, self.byte_offset)
        if self.lines[line].kind != SKIPPED:
            self.lines[line].kind = SKIPPED
            self.bad_rows.append((number, column, message))

    def get_arrays(self) -> dict[str, Any]:
        """Return writable views of the batch's arrays, typed as in `DTYPES`.

        They are declared as Any because mypy takes minutes over nested field access on structured arrays.
        """
        buffers = {
            "examples": (self._examples, self.example_count),
            "lines": (self._lines, self.line_count),
            "spans": (self._spans, self.span_count),
            "entries": (self._entries, self.entry_count),
            "hashes": (self._hashes, self.feature_count),
            "values": (self._values, self.feature_count),
            "names": (self._names, self.feature_count * self.has_names),
            "text": (self._text, self.text_size),
        }
        return {
            name: np.frombuffer(buffer.array if count else bytearray(), DTYPES[name], count)
            for name, (buffer, count) in buffers.items()
        }

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> Batch:
        """Create a batch from copies of `arrays`. Omitted arrays are empty."""

        def copy_arrays(views: dict[str, np.ndarray]) -> None:
            for name, array in arrays.items():
                views[name][...] = array

        return Batch.from_lengths({name: len(array) for name, array in arrays.items()}, copy_arrays)

    @staticmethod
    def from_lengths(lengths: Mapping[str, int], fill: Callable[[dict[str, np.ndarray]], None]) -> Batch:
        """Allocate arrays of the given `lengths`, let `fill` write them in place, and validate the result."""
        sizes = {name: lengths.get(name, 0) for name in DTYPES}
        if sizes["values"] != sizes["hashes"] or sizes["names"] not in (0, sizes["hashes"]):
            raise ValueError("values must be as long as hashes, and names as long as hashes or empty")
        batch: Batch = Batch(sizes["names"] > 0)
        _allocate_arrays(batch, sizes)
        fill(batch.get_arrays())
        if not _has_valid_ranges(batch):
            raise ValueError("a range in the batch is out of bounds for the array that it refers to")
        return batch


@cython.cfunc
def _allocate_arrays(batch: Batch, sizes: dict) -> None:
    batch.reserve_features(sizes["hashes"])
    batch.feature_count = sizes["hashes"]
    batch.example_count, batch.line_count = sizes["examples"], sizes["lines"]
    batch.span_count, batch.entry_count, batch.text_size = sizes["spans"], sizes["entries"], sizes["text"]
    batch.examples = cython.cast(
        cython.pointer[Range], batch._examples.reserve(batch.example_count * cython.sizeof(Range))
    )
    batch.lines = cython.cast(
        cython.pointer[Line], batch._lines.reserve(batch.line_count * cython.sizeof(Line))
    )
    batch.spans = cython.cast(
        cython.pointer[NamespaceSpan], batch._spans.reserve(batch.span_count * cython.sizeof(NamespaceSpan))
    )
    batch.entries = cython.cast(
        cython.pointer[LabelEntry], batch._entries.reserve(batch.entry_count * cython.sizeof(LabelEntry))
    )
    batch.text = cython.cast(cython.p_uchar, batch._text.reserve(batch.text_size))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_in_bounds(text_range: Range, size: uint32_t) -> cython.bint:
    return (text_range.start <= text_range.end) & (text_range.end <= size)


@cython.cfunc
def _has_valid_ranges(batch: Batch) -> cython.bint:
    is_valid: cython.bint = True
    for index in range(batch.example_count):
        lines = batch.examples[index]
        is_valid &= _is_in_bounds(lines, batch.line_count) & (lines.start < lines.end)
    for index in range(batch.line_count):
        line = batch.lines + index
        is_valid &= _is_in_bounds(line.spans, batch.span_count) & _is_in_bounds(
            line.entries, batch.entry_count
        )
        is_valid &= _is_in_bounds(line.tag, batch.text_size)
    for index in range(batch.span_count):
        span = batch.spans + index
        is_valid &= _is_in_bounds(span.features, batch.feature_count) & _is_in_bounds(
            span.name, batch.text_size
        )
    for index in range(batch.entry_count):
        is_valid &= _is_in_bounds(batch.entries[index].name, batch.text_size)
    for index in range(batch.feature_count * batch.has_names):
        is_valid &= _is_in_bounds(batch.names[index], batch.text_size)
    return is_valid
