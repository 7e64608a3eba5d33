# cython: infer_types=True
"""Parser for Vowpal Wabbit's text format and svmlight. Names are hashed in the pass that scans them.

The text must end with a newline followed by `PADDING` readable bytes: the scanner stops at the newline without
a bounds check, and loads eight bytes at a time.
"""

from typing import TYPE_CHECKING

import cython
from cython.cimports.cpython.unicode import PyUnicode_AsUTF8AndSize
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.hashing import Hasher
from cython.cimports.leveret.data.numbers import is_non_finite_literal, scan_number
from cython.cimports.leveret.data.records import Range, Text
from cython.cimports.leveret.data.swar import (
    find_first_match,
    is_blank,
    load_word,
    match_below,
    match_equal,
)
from cython.cimports.leveret.data.text.fast_path import mark_delimiters, read_simple_features
from cython.cimports.leveret.data.text.labels import LabelParser
from cython.cimports.leveret.data.text.word_shapes import WordShapes
from cython.cimports.libc.math import isfinite
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memchr, memcmp, memcpy

from leveret.data.config import MAX_LINE_BYTES, ParserConfig
from leveret.data.formats import describe_missing_pipe
from leveret.errors import DataError

if TYPE_CHECKING:
    from leveret.data.batch import Batch
else:
    from cython.cimports.leveret.data.batch import Batch

PADDING = 32
_SIZE_ESTIMATE_LINES = cython.declare(uint32_t, 100)
_MAX_LINE_BYTES = cython.declare(cython.Py_ssize_t, MAX_LINE_BYTES)


@cython.final
@cython.cclass
class TextParser:
    """Parses chunks of text into batches. Not thread-safe."""

    def __init__(self, config: ParserConfig, is_svmlight: bool = False) -> None:
        self.hasher = Hasher(config.hash_seed, config.hash_numbers, config.group_by_first_byte)
        self.label_parser = LabelParser(config.labels)
        self.shapes = WordShapes(config, self.hasher)
        self.is_svmlight = is_svmlight
        self.multiline = config.multiline
        self.needs_names: bool = config.keep_names or self.shapes.count > 0
        self._padded_text, self._delimiter_bits = Buffer(), Buffer()
        self.context.digits_are_index, self.context.is_svmlight = not config.hash_numbers, is_svmlight

    def parse(
        self, chunk: cython.const[cython.uchar][::1], size: cython.Py_ssize_t, skip_bad_rows: bool
    ) -> Batch:
        """Parse the first `size` bytes. Errors go to `bad_rows`, and stop parsing unless `skip_bad_rows`."""
        if size < 1 or size + PADDING > len(chunk) or chunk[size - 1] != ord("\n"):
            raise ValueError("chunk must end with a newline followed by padding")
        batch: Batch = Batch()
        self._start_chunk(batch, cython.address(chunk[0]), size)
        with cython.nogil:
            self._mark_delimiters()
        batch.skip_bad_rows = True
        while self.cursor < self.end and (skip_bad_rows or not batch.bad_rows):
            try:
                with cython.nogil:
                    self._read_lines(batch)
            except DataError as error:
                batch.reject_line(batch.line_count - 1, error.message, error.column)
                self.cursor = _find_line_end(self.cursor, self.end) + 1
                if not self.multiline:
                    batch.close_example()
        batch.close_example()
        batch.skip_bad_rows = skip_bad_rows
        batch.lines_read = self.line_number
        return batch

    def parse_example(self, batch: Batch, text: object) -> cython.int:
        """Replace the content of `batch` with the example in `text`, a str or bytes."""
        size: cython.Py_ssize_t = 0
        encoded: cython.p_const_char
        if type(text) is bytes:
            encoded, size = text, len(text)
        else:
            encoded = PyUnicode_AsUTF8AndSize(text, cython.address(size))
        if size > _MAX_LINE_BYTES:
            raise DataError(f"the example is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        padded = cython.cast(cython.p_uchar, self._padded_text.reserve(size + 1))
        memcpy(padded, encoded, size)
        padded[size] = ord("\n")
        self._start_chunk(batch, padded, size + 1)
        self._mark_delimiters()
        self._read_lines(batch)
        return batch.close_example()

    def _start_chunk(self, batch: Batch, text: Text, size: cython.Py_ssize_t) -> cython.int:
        self.cursor, self.end, self.line_number = text, text + size, 0
        return batch.clear(self.needs_names)

    def _mark_delimiters(self) -> cython.int:
        delimiter_bits = cython.cast(
            cython.p_uchar, self._delimiter_bits.reserve((self.end - self.cursor) // 8 + 1)
        )
        mark_delimiters(self.cursor, self.end - self.cursor, delimiter_bits)
        self.context.text, self.context.delimiter_bits = self.cursor, delimiter_bits
        return 0

    def _read_lines(self, batch: Batch) -> cython.int:
        # A feature takes two bytes or more, its separator included.
        batch.reserve_features((self.end - self.cursor) // 2 + 1)
        start = self.context.text
        while self.cursor < self.end:
            self.line_number += 1
            if self.line_number == _SIZE_ESTIMATE_LINES:
                batch.reserve_lines(1.1 * (self.end - start) / (self.cursor - start))
            if self.shapes.count:  # derived features are not bounded by the text's size
                batch.reserve_features((self.end - self.cursor) // 2 + 1)
            self.cursor = self._read_line(batch, self.cursor) + 1
            if not self.multiline:
                batch.close_example()
        return 0

    def _read_line(self, batch: Batch, start: Text) -> Text:
        """Return a pointer to the line's newline."""
        if memcmp(start, b"\xef\xbb\xbf", 3) == 0:
            start += 3
        text = _skip_blanks(start)
        if text[0] == ord("\n"):
            batch.close_example()
            return text
        if self.is_svmlight:
            text = self._read_svmlight_line(batch, start, text)
        else:
            line = batch.open_line(self.line_number)
            while text[0] != ord("|"):
                if text[0] == ord("\n"):
                    self._raise_missing_pipe(start)
                text += 1
            self.label_parser.read_label(batch, line, start, text, True)
            while text[0] == ord("|"):
                text = self._read_namespace(batch, text + 1)
        if (
            self.shapes.count
            and batch.line_count
            and batch.lines[batch.line_count - 1].number == self.line_number
        ):
            self.shapes.add_to_last_line(batch)
        return text

    def _read_svmlight_line(self, batch: Batch, start: Text, label: Text) -> Text:
        """Read `label [qid:n] index:value ... [# comment]` into the default namespace."""
        if label[0] == ord("#"):
            return _find_line_end(label, self.end)
        line = batch.open_line(self.line_number)
        text = _find_word_end(label)
        if memchr(label, ord(":"), text - label):
            text = label
        self.label_parser.read_label(batch, line, start, text, False)
        text = _skip_blanks(text)
        if memcmp(text, b"qid:", 4) == 0:
            text = _find_word_end(text)
        seed = self.hasher.compute_seed(text, 0)
        batch.open_span(self.hasher.compute_group(text, 0), seed, Range(0, 0))
        text = self._read_features(batch, text, seed, 1)
        batch.close_span()
        if text[0] == ord("|"):
            self.label_parser.raise_error(
                text, text + 1, b"pipe", b"is not valid in svmlight; use one format per file"
            )
        return _find_line_end(text, self.end)

    def _read_namespace(self, batch: Batch, name: Text) -> Text:
        """Return a pointer to the pipe or newline after the namespace's features."""
        text = _find_name_end(name)
        length: uint32_t = text - name
        scale: cython.double = 1
        if text[0] == ord(":") and length:
            number: Text = text + 1
            text = scan_number(number, cython.address(scale))
            if text == number or not _is_value_end(text[0]) or not isfinite(cython.cast(cython.float, scale)):
                message: cython.p_const_char = (
                    b"has a scale that is not a finite number; put a space before a feature"
                )
                self.label_parser.raise_error(name, _find_word_end(name), b"namespace", message)
        name_range: Range = Range(0, 0)
        if batch.has_names:
            batch.add_text(name, length, cython.address(name_range))
        seed = self.hasher.compute_seed(name, length)
        batch.open_span(self.hasher.compute_group(name, length), seed, name_range)
        text = self._read_features(batch, text, seed, scale)
        batch.close_span()
        return text

    def _read_features(self, batch: Batch, text: Text, seed: uint32_t, scale: cython.float) -> Text:
        """Return a pointer to the pipe, comment or newline after the features."""
        self.context.seed, self.context.scale = seed, scale
        anonymous_count: uint32_t = 0
        while True:
            text = _skip_blanks(read_simple_features(batch, _skip_blanks(text), cython.address(self.context)))
            if text[0] == ord("\n") or text[0] == ord("|") or (self.is_svmlight and text[0] == ord("#")):
                return text
            name: Text = text
            text = _find_name_end(name)
            if self.is_svmlight and (text[0] != ord(":") or not _is_index(name, text)):
                self.label_parser.raise_error(
                    name, _find_word_end(name), b"feature", b"is not in svmlight's index:value form"
                )
            length: uint32_t = text - name
            hash: uint32_t = self.hasher.hash(name, length, seed) if length else seed + anonymous_count
            anonymous_count += length == 0
            value: cython.float = scale
            if text[0] == ord(":"):
                name_hash = hash
                text = self._read_value(name, text + 1, scale, cython.address(hash), cython.address(value))
                length = length if hash == name_hash else text - name
            if value:
                name_range = Range(0, 0)
                if batch.has_names:
                    batch.add_text(name, length, cython.address(name_range))
                batch.add_feature(hash, value, name_range)

    def _read_value(
        self,
        name: Text,
        text: Text,
        scale: cython.float,
        hash: cython.pointer[uint32_t],
        value: cython.p_float,
    ) -> Text:
        """Read a number, or a string, which is chained into `hash` and has the value 1."""
        text = _skip_blanks(text)
        number: cython.double = 0
        end = scan_number(text, cython.address(number))
        message: cython.p_const_char = b"has a value that is not finite in single precision; fix or remove it"
        if end > text:
            value[0] = number * scale
            if not _is_value_end(end[0]):
                message = b"has a value that only starts like a number; write a number, or name=text"
            elif isfinite(value[0]):
                return end
        elif _is_value_end(text[0]) or self.is_svmlight:
            message = b"has no number after its colon"
        elif not is_non_finite_literal(text, _find_name_end(text) - text):
            end = _find_word_end(text)
            hash[0], value[0] = self.hasher.hash(text, end - text, hash[0]), 1
            return end
        self.label_parser.raise_error(name, _find_word_end(text), b"feature", message)
        return cython.NULL

    def _raise_missing_pipe(self, start: Text) -> cython.int:
        raise DataError(describe_missing_pipe(start[: _find_line_end(start, self.end) - start]))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _is_index(text: Text, end: Text) -> cython.bint:
    digits: cython.Py_ssize_t = 0
    while ord("0") <= text[digits] <= ord("9"):
        digits += 1
    return 0 < digits == end - text


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_value_end(byte: cython.uchar) -> cython.bint:
    return is_blank(byte) or byte == ord("\n") or byte == ord("|")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_name_end(byte: cython.uchar) -> cython.bint:
    return byte == ord(":") or _is_value_end(byte)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _match_delimiters(word: uint64_t) -> uint64_t:
    """Also matches control characters, although they do not end a name."""
    return match_below(word, ord(" ") + 1) | match_equal(word, ord(":")) | match_equal(word, ord("|"))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_name_end(text: Text) -> Text:
    while True:
        text += find_first_match(_match_delimiters(load_word(text)))
        if _is_name_end(text[0]):
            return text
        text += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _find_word_end(text: Text) -> Text:
    while not is_blank(text[0]) and text[0] != ord("\n"):
        text += 1
    return text


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _skip_blanks(text: Text) -> Text:
    while is_blank(text[0]):
        text += 1
    return text


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _find_line_end(text: Text, end: Text) -> Text:
    return cython.cast(Text, memchr(text, ord("\n"), end - text))
