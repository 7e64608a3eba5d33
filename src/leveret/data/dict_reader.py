# cython: infer_types=True
"""Reads examples given as dictionaries, hashed exactly as the same features in text would be.

A number is a value, a string is a category (as `name:string`), True is 1, and None and NaN are missing. A nested
dictionary or list of names is a namespace named by its key; the other keys are in the default namespace. A list
of floats is a vector, with one feature per index.
"""

from collections.abc import Mapping
from typing import Any

import cython
from cython.cimports.cpython.dict import PyDict_Next
from cython.cimports.cpython.object import PyObject
from cython.cimports.cpython.unicode import PyUnicode_AsUTF8AndSize
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import Range, Text
from cython.cimports.leveret.data.text.parser import TextParser
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.libc.math import isinf, isnan
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memcpy

from leveret.errors import DataError

_MAX_UNCOPIED_LENGTH = cython.declare(cython.int, 100)  # pymalloc rounds such strings up to whole blocks


@cython.final
@cython.cclass
class DictReader:
    parser: TextParser
    _padded_name: Buffer

    def __init__(self, parser: TextParser) -> None:
        self.parser = parser
        self._padded_name = Buffer()

    def add_example(
        self, batch: Batch, features: Any, label: Any = None, importance: cython.float = 1
    ) -> None:
        """Append an example. `label` is a number, a class, a list of classes or a dictionary of costs."""
        try:
            self._add_line(batch, features, label, importance)
        except DataError as error:
            batch.reject_line(batch.line_count - 1, error.message)
        batch.close_example()
        batch.lines_read += 1

    def refill_batch(self, batch: Batch, features: Any, label: Any, importance: cython.float) -> None:
        """Replace the content of `batch` with one example."""
        batch.clear(self.parser.needs_names)
        self.add_example(batch, features, label, importance)

    @cython.cfunc
    def _add_line(
        self, batch: Batch, features: object, label: object, importance: cython.float
    ) -> cython.int:
        line = batch.open_line(batch.line_count + 1)
        if label is not None:
            length: uint32_t = 0
            text = self._encode_name(_format_label(label), cython.address(length))
            self.parser.label_parser.read_value(batch, line, text, text + length)
        if not 0 <= importance < 1e38:
            raise DataError(f"importance must be a finite number of zero or more, got {importance}")
        line.importance *= importance
        if self._add_namespace(batch, "", features, True):
            for name, content in features.items():
                if _is_namespace(content):
                    self._add_namespace(batch, name, content, False)
        return self.parser.shapes.add_to_last_line(batch) if self.parser.shapes.count else 0

    @cython.cfunc
    def _add_namespace(
        self, batch: Batch, name: object, content: object, is_top_level: cython.bint
    ) -> cython.int:
        """Add the features of `content`. At the top level, skip nested namespaces and return their count."""
        nested_count: cython.int = 0
        length: uint32_t = 0
        text = self._encode_name(name, cython.address(length))
        name_range: Range = Range(0, 0)
        if batch.has_names:
            batch.add_text(text, length, cython.address(name_range))
        seed = self.parser.hasher.compute_seed(text, length)
        batch.open_span(self.parser.hasher.compute_group(text, length), seed, name_range)
        if isinstance(content, (list, tuple)) and _is_vector(content):
            for feature_name, value in enumerate(content):
                self._add_feature(batch, seed, feature_name, value)
        elif isinstance(content, (list, tuple)):
            for feature_name in content:
                self._add_feature(batch, seed, feature_name, 1.0)
        else:
            if type(content) is dict:
                _prefetch_items(content)
            for feature_name, value in content.items():
                if is_top_level and _is_namespace(value):
                    nested_count += 1
                else:
                    self._add_feature(batch, seed, feature_name, value)
        batch.close_span()
        return nested_count

    @cython.cfunc
    def _add_feature(self, batch: Batch, seed: uint32_t, name: object, value: object) -> cython.int:
        if value is None:
            return 0
        hash = self._hash_name(name, seed)
        number: cython.float = 1
        if isinstance(value, str):
            hash = self._hash_name(value, hash)
        else:
            try:
                number = value
            except OverflowError:
                number = float("inf")
            except TypeError:
                raise DataError(
                    f"the feature {name!r} has a {type(value).__name__} as its value; expected a number or a string"
                ) from None
            if isinf(number):
                raise DataError(f"the feature {name!r} has a value that is not finite in single precision")
        if number == 0 or isnan(number):
            return 0
        name_range: Range = Range(0, 0)
        if batch.has_names:
            length: uint32_t = 0
            text = self._encode_name(
                f"{name}:{value}" if isinstance(value, str) else name, cython.address(length)
            )
            batch.add_text(text, length, cython.address(name_range))
        return batch.add_feature(hash, number, name_range)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(0, check=True)
    def _hash_name(self, name: object, seed: uint32_t) -> uint32_t:
        """Hash short strings without a copy: the last load is the aligned block with the terminating NUL."""
        size: cython.Py_ssize_t = 0
        if type(name) is str and len(cython.cast(str, name)) < _MAX_UNCOPIED_LENGTH:
            text = cython.cast(Text, PyUnicode_AsUTF8AndSize(name, cython.address(size)))
            return self.parser.hasher.hash(text, size, seed)
        length: uint32_t = 0
        text = self._encode_name(name, cython.address(length))
        return self.parser.hasher.hash(text, length, seed)

    @cython.cfunc
    def _encode_name(self, name: object, length: cython.pointer[uint32_t]) -> Text:
        """Return a padded UTF-8 copy of `name`, valid until the next call."""
        if not isinstance(name, str):
            name = str(name)
        size: cython.Py_ssize_t = 0
        encoded = PyUnicode_AsUTF8AndSize(name, cython.address(size))
        length[0] = size
        return cython.cast(Text, memcpy(self._padded_name.reserve(size + 1), encoded, size + 1))


@cython.cfunc
@cython.exceptval(check=False)
def _prefetch_items(features: dict) -> cython.void:
    """Keys and values are scattered over the heap; prefetching overlaps their cache misses."""
    position: cython.Py_ssize_t = 0
    name: cython.pointer[PyObject] = cython.NULL
    value: cython.pointer[PyObject] = cython.NULL
    while PyDict_Next(features, cython.address(position), cython.address(name), cython.address(value)):
        prefetch(name)
        prefetch(cython.cast(Text, name) + 56)  # the string's characters
        prefetch(value)


@cython.cfunc
def _is_namespace(content: object) -> cython.bint:
    return not isinstance(content, (str, float, int)) and isinstance(content, (dict, list, tuple, Mapping))


@cython.cfunc
def _is_vector(items: object) -> cython.bint:
    for item in items:
        if isinstance(item, (str, float)):
            return isinstance(item, float)
    return False


@cython.cfunc
def _format_label(label: object) -> object:
    if isinstance(label, (list, tuple, set, frozenset)):
        return ",".join([str(item) for item in label])
    if isinstance(label, dict):
        return " ".join([str(name) if cost is None else f"{name}:{cost}" for name, cost in label.items()])
    return int(label) if isinstance(label, bool) else label
