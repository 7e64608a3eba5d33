# cython: infer_types=True
"""A growable byte buffer that formats numbers of typical magnitude several times faster than printf."""

import cython
from cython.cimports.cpython.conversion import PyOS_double_to_string
from cython.cimports.cpython.mem import PyMem_Free
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.libc.math import fabs, rint
from cython.cimports.libc.string import memcpy, strlen

_POWERS_OF_TEN = cython.declare(cython.double[20], [10.0**exponent for exponent in range(20)])
_INTEGER_POWERS_OF_TEN = cython.declare(cython.ulonglong[20], [int("1" + "0" * zeros) for zeros in range(20)])


@cython.final
@cython.cclass
class TextBuffer:
    def __init__(self) -> None:
        self._block = Buffer()

    def _extend(self, size: cython.Py_ssize_t) -> cython.p_char:
        """Grow by `size` bytes, and return a pointer to the first of them."""
        self.size += size
        return cython.cast(cython.p_char, self._block.reserve(self.size)) + self.size - size

    def add(self, text: cython.p_const_char, length: cython.Py_ssize_t) -> cython.int:
        memcpy(self._extend(length), text, length)
        return 0

    def add_bytes(self, text: bytes) -> cython.int:
        return self.add(text, len(text))

    def add_character(self, character: cython.char) -> cython.int:
        self._extend(1)[0] = character
        return 0

    def add_integer(self, number: cython.ulonglong) -> cython.int:
        return _add_digits(self, number, 0)

    def add_fixed(self, number: cython.double, decimals: cython.int) -> cython.int:
        """Like %f, for up to 12 decimals."""
        scaled = rint(fabs(number) * _POWERS_OF_TEN[decimals])
        if not scaled < 1e18:
            return _add_formatted(self, number, ord("f"), decimals)
        if number < 0:
            self.add_character(ord("-"))
        return _add_digits(self, cython.cast(cython.ulonglong, scaled), decimals)

    def add_significant(self, number: cython.double, digits: cython.int) -> cython.int:
        """Like %g, for up to 9 digits."""
        if number == 0:
            return self.add_character(ord("0"))
        if number == 1:
            return self.add_character(ord("1"))
        magnitude = fabs(number)
        if not 1e-10 <= magnitude < _POWERS_OF_TEN[digits] - 1:
            return _add_formatted(self, number, ord("g"), digits)
        decimals: cython.int = 0
        for power in range(20):
            decimals += magnitude * _POWERS_OF_TEN[power] < _POWERS_OF_TEN[digits - 1]
        scaled = cython.cast(cython.ulonglong, rint(magnitude * _POWERS_OF_TEN[decimals]))
        if scaled == _POWERS_OF_TEN[digits]:
            scaled //= 10
            decimals -= 1
        exponent: cython.int = digits - 1 - decimals
        if exponent < -4:
            decimals = digits - 1
        while decimals and scaled % 10 == 0:
            scaled //= 10
            decimals -= 1
        if number < 0:
            self.add_character(ord("-"))
        _add_digits(self, scaled, decimals)
        if exponent < -4:
            self.add(b"e-0", 3 if exponent > -10 else 2)
            self.add_integer(-exponent)
        return 0

    def take(self) -> bytes:
        """Return the contents and clear the buffer."""
        size, self.size = self.size, 0
        return self._block.data[:size] if size else b""


@cython.cfunc
def _add_digits(buffer: TextBuffer, number: cython.ulonglong, decimals: cython.int) -> cython.int:
    length: cython.int = decimals + 1
    while length < 20 and number >= _INTEGER_POWERS_OF_TEN[length]:
        length += 1
    start: cython.p_char = buffer._extend(length + (decimals > 0))
    cursor: cython.p_char = start + length + (decimals > 0)
    for _ in range(decimals):
        cursor -= 1
        cursor[0] = ord("0") + number % 10
        number //= 10
    if decimals:
        cursor -= 1
        cursor[0] = ord(".")
    while cursor > start:
        cursor -= 1
        cursor[0] = ord("0") + number % 10
        number //= 10
    return 0


@cython.cfunc
def _add_formatted(
    buffer: TextBuffer, number: cython.double, code: cython.char, precision: cython.int
) -> cython.int:
    text = PyOS_double_to_string(number, code, precision, 0, cython.NULL)
    try:
        return buffer.add(text, strlen(text))
    finally:
        PyMem_Free(text)
