# cython: infer_types=True
"""A pull scanner for one line of JSON. It creates no Python objects, so it runs without the GIL.

The line must end with a newline followed by eight readable bytes. Strings are valid until the next line.
"""

import cython
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.numbers import scan_number
from cython.cimports.leveret.data.records import StringView, Text
from cython.cimports.leveret.data.swar import find_first_match, is_blank, load_word, match_equal
from cython.cimports.libc.math import isfinite
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memchr, memcmp

from leveret.errors import DataError

_MAX_DEPTH = cython.declare(cython.int, 100)


@cython.final
@cython.cclass
class JsonScanner:
    def __init__(self) -> None:
        self._unescape_buffer, self._join_buffer = Buffer(), Buffer()

    def start_line(self, end: Text) -> cython.int:
        """Return 1, or consume a blank line and return 0."""
        self.position += 3 * (memcmp(self.position, b"\xef\xbb\xbf", 3) == 0)
        self.line_start, self.depth = self.position, 0
        self.line_end = cython.cast(Text, memchr(self.position, ord("\n"), end - self.position))
        self.unescaped = cython.cast(
            cython.p_uchar, self._unescape_buffer.reserve(self.line_end - self.position)
        )
        self._join_buffer.reserve(self.line_end - self.position)
        if self.peek_byte() != ord("\n"):
            return 1
        return self.end_line()

    def end_line(self) -> cython.int:
        if self.peek_byte() != ord("\n"):
            self.raise_error(b"unexpected text after the JSON object; write one object per line")
        self.position += 1
        return 0

    def peek_byte(self) -> cython.uchar:
        while is_blank(self.position[0]):
            self.position += 1
        return self.position[0]

    def enter_container(self, bracket: cython.uchar) -> cython.int:
        """Consume the opening `bracket` of an object or array, and return whether it has any items."""
        if self.peek_byte() != bracket:
            self.raise_error(b"expected a JSON object" if bracket == ord("{") else b"expected a JSON array")
        self.position += 1
        if self.peek_byte() == bracket + 2:
            self.position += 1
            return 0
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            self.raise_error(b"the JSON is nested deeper than the limit of 100 levels")
        return 1

    def next_item(self, bracket: cython.uchar) -> cython.int:
        """Consume a comma or the closing `bracket`, and return whether another item follows."""
        delimiter = self.peek_byte()
        if delimiter != ord(",") and delimiter != bracket:
            self.raise_error(b"expected a comma or a closing bracket; is the JSON truncated?")
        self.position += 1
        self.depth -= delimiter == bracket
        return delimiter != bracket

    def read_key(self, word: cython.pointer[StringView]) -> cython.int:
        self.read_string(word)
        if self.peek_byte() != ord(":"):
            self.raise_error(b"expected a colon after the JSON key")
        self.position += 1
        return 0

    def read_string(self, word: cython.pointer[StringView]) -> cython.int:
        if self.peek_byte() != ord('"'):
            self.raise_error(b"expected a JSON string in double quotes")
        word.text = self.position + 1
        end: Text = word.text
        length: uint32_t = 8
        while length == 8:
            block = load_word(end)
            matches = (
                match_equal(block, ord('"')) | match_equal(block, ord("\\")) | match_equal(block, ord("\n"))
            )
            length = find_first_match(matches)
            end += length
        if end[0] != ord('"'):
            return self._read_escaped_string(word)
        word.length, self.position = end - word.text, end + 1
        return 0

    def _read_escaped_string(self, word: cython.pointer[StringView]) -> cython.int:
        escape_letters: cython.p_const_char = b'"\\/bfnrt'
        escape_values: cython.p_const_char = b'"\\/\b\f\n\r\t'
        self.position, word.text = word.text, self.unescaped
        while self.position[0] != ord('"'):
            if self.position[0] == ord("\n"):
                self.raise_error(b"unterminated string; is the JSON truncated?")
            letter = cython.cast(cython.p_const_char, memchr(escape_letters, self.position[1], 8))
            if self.position[0] != ord("\\") or letter:
                is_escape: cython.bint = self.position[0] == ord("\\")
                self.unescaped[0] = escape_values[letter - escape_letters] if is_escape else self.position[0]
                self.unescaped += 1
                self.position += 1 + is_escape
                continue
            code = self._read_code_unit()
            if 0xD800 <= code < 0xDC00 and memcmp(self.position, b"\\u", 2) == 0:
                code = 0x10000 + ((code & 0x3FF) << 10 | self._read_code_unit() & 0x3FF)
            self.unescaped = _append_utf8(self.unescaped, code)
        self.position += 1
        word.length = self.unescaped - word.text
        return 0

    def _read_code_unit(self) -> cython.int:
        digits: cython.p_const_char = b"0123456789abcdef"
        code: cython.int = 0
        for index in range(2, 6):
            digit = cython.cast(cython.p_const_char, memchr(digits, self.position[index] | 32, 16))
            if self.position[1] != ord("u") or self.position[index] < ord("0") or not digit:
                self.raise_error(b"invalid escape sequence in a JSON string")
            code = 16 * code + (digit - digits)
        self.position += 6
        return code

    def read_number(self) -> cython.double:
        self.peek_byte()
        number: cython.double = 0
        end = scan_number(self.position, cython.address(number))
        if end == self.position or not isfinite(cython.cast(cython.float, number)):
            self.raise_error(b"expected a finite number")
        self.position = end
        return number

    def skip_value(self) -> cython.int:
        """Consume a value of any type."""
        word = cython.declare(StringView)
        number: cython.double = 0
        kind = self.peek_byte()
        if kind == ord('"'):
            return self.read_string(cython.address(word))
        if kind == ord("{") or kind == ord("["):
            has_more = self.enter_container(kind)
            while has_more:
                if kind == ord("{"):
                    self.read_key(cython.address(word))
                self.skip_value()
                has_more = self.next_item(kind + 2)
        elif memcmp(self.position, b"true", 4) == 0 or memcmp(self.position, b"null", 4) == 0:
            self.position += 4
        elif memcmp(self.position, b"false", 5) == 0:
            self.position += 5
        else:
            end = scan_number(self.position, cython.address(number))
            if end == self.position:
                self.raise_error(b"expected a JSON value")
            self.position = end
        return 0

    def join_strings(self, first: StringView, second: StringView) -> StringView:
        """Concatenate two strings, replacing text-format delimiters with _. Valid until the next call."""
        text = cython.cast(cython.p_uchar, self._join_buffer.data)
        for index in range(first.length + second.length):
            byte = first.text[index] if index < first.length else second.text[index - first.length]
            is_special: cython.bint = (
                byte == ord(" ") or byte == ord("\t") or byte == ord(":") or byte == ord("|")
            )
            text[index] = ord("_") if is_special else byte
        return StringView(text, first.length + second.length)

    def raise_error(self, message: cython.p_const_char) -> cython.int:
        column = len(self.line_start[: self.position - self.line_start].decode("utf-8", "replace")) + 1
        raise DataError(message.decode("ascii"), column=column)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _append_utf8(text: cython.p_uchar, code: uint32_t) -> cython.p_uchar:
    continuation_count: cython.int = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    text[0] = (0xFF80 >> continuation_count if continuation_count else 0) | code >> 6 * continuation_count
    for index in range(1, continuation_count + 1):
        text[index] = 0x80 | (code >> 6 * (continuation_count - index)) & 0x3F
    return text + continuation_count + 1
