# cython: infer_types=True
"""Locale-independent number parsing, accurate to float32 precision."""

import cython
from cython.cimports.leveret.data.records import Text
from cython.cimports.leveret.data.swar import align_digits, combine_digits, count_leading_digits, load_word
from cython.cimports.libc.math import pow
from cython.cimports.libc.stdlib import strtoull
from cython.cimports.posix.strings import strncasecmp

_MAX_TABLE_EXPONENT = cython.declare(cython.int, 32)
_POWERS_OF_TEN = cython.declare(cython.double[65], [10.0**exponent for exponent in range(-32, 33)])


def scan_number(text: Text, number: cython.p_double) -> Text:
    """Parse the number at the start of `text` and return its end, or `text` if there is none."""
    start: Text = text + (text[0] == ord("-") or text[0] == ord("+"))
    sign: cython.double = -1 if text[0] == ord("-") else 1
    if start[0] == ord("0") and start[1] == ord("x"):
        return _scan_hexadecimal(start, sign, number)
    magnitude: cython.double = 0
    exponent: cython.Py_ssize_t = 0
    end: Text = _accumulate_digits(start, cython.address(magnitude))
    digit_count = end - start
    if end[0] == ord("."):
        start = end + 1
        end = _accumulate_digits(start, cython.address(magnitude))
        digit_count += end - start
        exponent = start - end
    if digit_count == 0:
        return text
    if end[0] | 32 == ord("e"):
        end = _scan_exponent(end, cython.address(exponent))
    if -_MAX_TABLE_EXPONENT <= exponent <= _MAX_TABLE_EXPONENT:
        number[0] = sign * magnitude * _POWERS_OF_TEN[exponent + _MAX_TABLE_EXPONENT]
    else:
        number[0] = sign * magnitude * pow(10, exponent) if magnitude else 0
    return end


def is_non_finite_literal(text: Text, length: cython.Py_ssize_t) -> cython.bint:
    sign_length: cython.int = text[0] == ord("-") or text[0] == ord("+")
    word = cython.cast(cython.p_const_char, text) + sign_length
    if length - sign_length == 3:
        return strncasecmp(word, b"nan", 3) == 0 or strncasecmp(word, b"inf", 3) == 0
    return length - sign_length == 8 and strncasecmp(word, b"infinity", 8) == 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _accumulate_digits(text: Text, total: cython.p_double) -> Text:
    count: cython.int = 8
    while count == 8:
        word = load_word(text)
        count = count_leading_digits(word)
        if count:
            total[0] = total[0] * _POWERS_OF_TEN[count + _MAX_TABLE_EXPONENT] + combine_digits(
                align_digits(word, count)
            )
        text += count
    return text


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _scan_exponent(marker: Text, exponent: cython.p_Py_ssize_t) -> Text:
    start: Text = marker + 1 + (marker[1] == ord("-") or marker[1] == ord("+"))
    magnitude: cython.double = 0
    end: Text = _accumulate_digits(start, cython.address(magnitude))
    exponent[0] += cython.cast(cython.Py_ssize_t, min(magnitude, 1e6)) * (-1 if marker[1] == ord("-") else 1)
    return end if end > start else marker


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _scan_hexadecimal(text: Text, sign: cython.double, number: cython.p_double) -> Text:
    end: cython.p_char = cython.NULL
    number[0] = sign * strtoull(cython.cast(cython.p_const_char, text), cython.address(end), 16)
    return cython.cast(Text, end)
