# cython: infer_types=True
"""Parses the text before a line's first pipe: `label [importance [initial]] [tag]`, or a list of classes."""

import typing

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.numbers import is_non_finite_literal, scan_number
from cython.cimports.leveret.data.records import SHARED, LabelEntry, Line, Range, Text
from cython.cimports.leveret.data.swar import is_blank
from cython.cimports.libc.math import NAN, isfinite, isnan
from cython.cimports.libc.string import memcmp

from leveret.data.config import LabelKind
from leveret.errors import DataError

_KINDS = typing.get_args(LabelKind)
_NUMBER = cython.declare(cython.int, _KINDS.index("number"))
_CLASS = cython.declare(cython.int, _KINDS.index("class"))
_CLASSES = cython.declare(cython.int, _KINDS.index("classes"))
_COSTS = cython.declare(cython.int, _KINDS.index("costs"))
_ACTIONS = cython.declare(cython.int, _KINDS.index("actions"))
_IGNORED = cython.declare(cython.int, _KINDS.index("ignored"))
_MAX_QUOTED_BYTES = 40


@cython.cclass
class LabelParser:
    def __init__(self, kind: str) -> None:
        self.kind = _KINDS.index(kind)

    def read_label(
        self, batch: Batch, line: cython.pointer[Line], start: Text, end: Text, allow_tag: cython.bint
    ) -> cython.int:
        """With `allow_tag`, the last word is a tag if it touches the pipe or starts with an apostrophe."""
        self.line_start = start
        if allow_tag:
            touches_pipe: cython.bint = end > start and not is_blank((end - 1)[0])
            while end > start and is_blank((end - 1)[0]):
                end -= 1
            word: Text = end
            while word > start and not is_blank((word - 1)[0]):
                word -= 1
            if touches_pipe or (word < end and word[0] == ord("'")):
                tag: Text = word + (word[0] == ord("'"))
                batch.add_text(tag, end - tag, cython.address(line.tag))
                end = word
        start = _skip_blanks(start, end)
        if start == end or self.kind == _IGNORED:
            return 0
        if self.kind == _CLASSES:
            return self._read_classes(batch, start, end)
        if self.kind == _COSTS or self.kind == _ACTIONS:
            return self._read_costs(batch, line, start, end)
        return self._read_single(batch, line, start, end)

    def read_value(self, batch: Batch, line: cython.pointer[Line], start: Text, end: Text) -> cython.int:
        """Read a label that is passed separately from the features, so a class name may contain spaces."""
        if self.kind != _CLASS:
            return self.read_label(batch, line, start, end, False)
        self.line_start = start
        line.label = self._add_class(batch, start, end).number
        return 0

    def _read_single(self, batch: Batch, line: cython.pointer[Line], start: Text, end: Text) -> cython.int:
        stop = _find_word_end(start, end, ord(" "))
        if self.kind == _NUMBER:
            self._read_number(start, stop, cython.address(line.label), b"label")
        else:
            line.label = self._add_class(batch, start, stop).number
        start = _skip_blanks(stop, end)
        if start < end:
            stop = _find_word_end(start, end, ord(" "))
            self._read_number(start, stop, cython.address(line.importance), b"importance")
            if line.importance < 0:
                self.raise_error(start, stop, b"importance", b"is negative; it must be zero or more")
            start = _skip_blanks(stop, end)
        if start < end:
            stop = _find_word_end(start, end, ord(" "))
            self._read_number(start, stop, cython.address(line.initial), b"initial prediction")
            start = _skip_blanks(stop, end)
        if start < end:
            self.raise_error(
                start, end, b"word", b"follows label, importance and initial prediction; start a tag with '"
            )
        return 0

    def _read_classes(self, batch: Batch, start: Text, end: Text) -> cython.int:
        while start < end:
            stop = _find_word_end(start, end, ord(","))
            self._add_class(batch, start, stop)
            start = _skip_blanks(stop, end)
            if start < end and start[0] != ord(","):
                self.raise_error(start, end, b"class", b"does not follow a comma; write classes as 3,17")
            start = _skip_blanks(start + (start < end), end)
        return 0

    def _read_costs(self, batch: Batch, line: cython.pointer[Line], start: Text, end: Text) -> cython.int:
        stop = _find_word_end(start, end, ord(" "))
        if stop - start == 6 and memcmp(start, b"shared", 6) == 0 and _skip_blanks(stop, end) == end:
            line.kind = SHARED
            return 0
        if self.kind == _ACTIONS:
            return self._read_actions(batch, line, start, end)
        while start < end:
            stop = _find_word_end(start, end, ord(":"))
            entry = self._add_class(batch, start, stop)
            if stop < end and stop[0] == ord(":"):
                start = stop + 1
                stop = _find_word_end(start, end, ord(" "))
                if start < stop:
                    self._read_number(start, stop, cython.address(entry.cost), b"cost")
            start = _skip_blanks(stop, end)
        return 0

    def _read_actions(self, batch: Batch, line: cython.pointer[Line], start: Text, end: Text) -> cython.int:
        """The action with a probability is the logged one. The others were allowed; their costs are ignored."""
        incomplete_action: Text = cython.NULL
        cost: cython.float = NAN
        while start < end:
            stop = _find_word_end(start, end, ord(":"))
            entry = self._add_class(batch, start, stop)
            if stop < end and stop[0] == ord(":"):
                number: Text = stop + 1
                stop = _find_word_end(number, end, ord(":"))
                self._read_number(number, stop, cython.address(cost), b"cost")
                if stop < end and stop[0] == ord(":"):
                    number, stop = stop + 1, _find_word_end(stop, end, ord(" "))
                    if not isnan(line.label):
                        self.raise_error(
                            start, stop, b"action", b"also has a probability, but only one was taken"
                        )
                    self._read_number(number, stop, cython.address(line.label), b"probability")
                    if not 0 < line.label <= 1:
                        self.raise_error(number, stop, b"probability", b"must be above 0 and at most 1")
                    entry.cost = cost
                else:
                    incomplete_action = start
            start = _skip_blanks(stop, end)
        if incomplete_action and isnan(line.label):
            message: cython.p_const_char = b"has no probability; write action:cost:probability"
            self.raise_error(
                incomplete_action, _find_word_end(incomplete_action, end, ord(" ")), b"action", message
            )
        return 0

    def _add_class(self, batch: Batch, start: Text, end: Text) -> cython.pointer[LabelEntry]:
        number = _parse_number(start, end)
        if start == end:
            self.raise_error(start, start + 1, b"label", b"has an empty class name")
        if is_non_finite_literal(start, end - start) or not (isfinite(number) or isnan(number)):
            self.raise_error(start, end, b"label", b"is not finite; fix or remove it")
        name = cython.declare(Range)
        batch.add_text(start, end - start, cython.address(name))
        return batch.add_entry(number, name)

    def _read_number(
        self, start: Text, end: Text, number: cython.p_float, subject: cython.p_const_char
    ) -> cython.int:
        number[0] = _parse_number(start, end)
        if not isfinite(number[0]):
            self.raise_error(start, end, subject, b"is not a finite number; write one such as 1 or -0.5")
        return 0

    def raise_error(
        self, start: Text, end: Text, subject: cython.p_const_char, message: cython.p_const_char
    ) -> cython.int:
        """Raise a `DataError` that quotes the text from `start` to `end` and gives its column."""
        quoted = start[: min(end - start, _MAX_QUOTED_BYTES)].decode("utf-8", "replace").strip()
        column = len(self.line_start[: start - self.line_start].decode("utf-8", "replace")) + 1
        raise DataError(f"the {subject.decode('ascii')} {quoted!r} {message.decode('ascii')}", column=column)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _parse_number(start: Text, end: Text) -> cython.float:
    """Return NaN unless the whole text is a number."""
    number: cython.double = 0
    if end - start == 1 and ord("0") <= start[0] <= ord("9"):
        return start[0] - ord("0")
    return number if scan_number(start, cython.address(number)) == end and start < end else NAN


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _skip_blanks(start: Text, end: Text) -> Text:
    while start < end and is_blank(start[0]):
        start += 1
    return start


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _find_word_end(start: Text, end: Text, separator: cython.uchar) -> Text:
    while start < end and not is_blank(start[0]) and start[0] != separator:
        start += 1
    return start
