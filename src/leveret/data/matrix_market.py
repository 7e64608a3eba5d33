"""Matrix Market files (https://math.nist.gov/MatrixMarket/formats.html), in coordinate or array format.

NumPy parses the numbers, because SciPy's reader takes `1,5` and `1kg` for 1 and crashes on some last lines.
"""

import io
import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TextIO

import numpy as np
from scipy import sparse

from leveret.data.streams import InputStream
from leveret.errors import DataError
from leveret.io.atomic import PathLike, atomic_write

BANNER = "%%MatrixMarket"
_MAX_DIMENSION = 2**31 - 1
_LINES_PER_BLOCK = 2**16
_MIRROR_SIGNS = {"general": 0, "symmetric": 1, "skew-symmetric": -1}
_INDEX_NAMES = {"coordinate": ["row", "column"], "array": []}
_FIELDS = ("real", "double", "integer", "pattern")


class _Header(NamedTuple):
    shape: tuple[int, int]
    entry_count: int
    entry_dtype: np.dtype  # of one line of the body
    mirror_sign: int  # of the triangle that the file omits; 0 if it omits none
    line_count: int


def read_matrix(path: PathLike) -> Any:
    """Return a float64 matrix: a `coo_array` for a coordinate file, and a NumPy array for an array file.

    The file may be compressed. Duplicate entries are summed.
    """
    with InputStream(path) as file, file.translate_read_errors():
        text = io.TextIOWrapper(file.stream, encoding="utf-8-sig", errors="replace")
        header = _read_header(text, file.name)
        entries = np.concatenate([np.empty(0, header.entry_dtype), *_read_entries(text, header, file.name)])
    if len(entries) != header.entry_count:
        message = f"declares {header.entry_count:,} entries and holds {len(entries):,}"
        raise DataError(f"{message}; fix this line, or download the file again", file.name, header.line_count)
    return _build_matrix(entries, header)


def read_vector(path: PathLike) -> np.ndarray:
    """Return a matrix of one column or one row as a one-dimensional array."""
    matrix = read_matrix(path)
    if 1 not in matrix.shape:
        row_count, column_count = matrix.shape
        raise DataError(f"expected one column, got a {row_count:,} × {column_count:,} matrix", str(path))
    return np.ravel(matrix.toarray() if sparse.issparse(matrix) else matrix)


def write_vector(path: PathLike, vector: np.ndarray) -> None:
    """Write one column in coordinate format. Zeros are included, for programs that read it by position."""
    with atomic_write(path) as stream:
        stream.write(f"{BANNER} matrix coordinate real general\n{len(vector)} 1 {len(vector)}\n".encode())
        stream.writelines(b"%d 1 %r\n" % entry for entry in enumerate(vector.tolist(), 1))


def _read_header(text: TextIO, source: str) -> _Header:
    words = text.readline(1024).lower().split()
    if len(words) != 5 or words[:2] != [BANNER.lower(), "matrix"]:
        example = f"{BANNER} matrix coordinate real general"
        raise DataError(f"is not Matrix Market: expected UTF-8 text that begins like '{example}'", source, 1)
    layout, field, symmetry = words[2:]
    if layout not in _INDEX_NAMES or field not in _FIELDS or symmetry not in _MIRROR_SIGNS:
        raise DataError(
            f"a '{layout} {field} {symmetry}' matrix is not supported; save it as 'real general'", source, 1
        )
    is_coordinate = layout == "coordinate"
    entry_fields = [(name, "i8") for name in _INDEX_NAMES[layout]]
    if not (is_coordinate and field == "pattern"):
        entry_fields.append(("value", "f8"))

    content_lines = ((number, line.split()) for number, line in enumerate(text, 2) if _has_content(line))
    line_number, sizes = next(content_lines, (2, []))
    expected_count, expected = (3, "rows, columns and entries") if is_coordinate else (2, "rows and columns")
    if len(sizes) != expected_count or not all(size.isdecimal() and len(size) < 19 for size in sizes):
        raise DataError(f"expected the numbers of {expected}", source, line_number)
    row_count, column_count = int(sizes[0]), int(sizes[1])
    mirror_sign = _MIRROR_SIGNS[symmetry]
    if max(row_count, column_count) > _MAX_DIMENSION:
        raise DataError(f"a matrix may have at most {_MAX_DIMENSION:,} rows and columns", source, line_number)
    if mirror_sign and row_count != column_count:
        raise DataError(f"a {symmetry} matrix must be square; declare it 'general'", source, line_number)

    if is_coordinate:
        entry_count = int(sizes[2])
    elif mirror_sign:
        entry_count = row_count * (row_count + mirror_sign) // 2
    else:
        entry_count = row_count * column_count
    return _Header((row_count, column_count), entry_count, np.dtype(entry_fields), mirror_sign, line_number)


def _has_content(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "%")


def _read_entries(text: TextIO, header: _Header, source: str) -> Iterator[np.ndarray]:
    first_line = header.line_count + 1
    while lines := list(itertools.islice(text, _LINES_PER_BLOCK)):
        try:
            yield _parse_entries(lines, header)
        except ValueError:
            for line_number, line in enumerate(lines, first_line):  # find the invalid line
                try:
                    _parse_entries([line], header)
                except ValueError as error:
                    raise DataError(f"{error}, got {line.strip()[:60]!r}", source, line_number) from None
        first_line += len(lines)


def _parse_entries(lines: Sequence[str], header: _Header) -> np.ndarray:
    names = header.entry_dtype.names or ()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # warns if all lines are blank
            warnings.simplefilter("error", DeprecationWarning)  # warns if an index of 1.5 is truncated to 1
            entries = np.loadtxt(lines, header.entry_dtype, comments="%", ndmin=1)
    except ValueError, DeprecationWarning:
        raise ValueError(f"expected '{' '.join(names)}' as plain numbers") from None
    if "value" in names and not np.isfinite(entries["value"]).all():
        raise ValueError("a value must be a finite number")
    for axis, size in zip(("row", "column"), header.shape, strict=True):
        if axis in names and ((entries[axis] < 1) | (entries[axis] > size)).any():
            raise ValueError(f"a {axis} must be from 1 to {size:,}")
    return entries


def _build_matrix(entries: np.ndarray, header: _Header) -> Any:
    names = header.entry_dtype.names or ()
    is_coordinate = "row" in names
    values = np.ascontiguousarray(entries["value"]) if "value" in names else np.ones(len(entries))
    if is_coordinate:
        rows, columns = ((entries[axis] - 1).astype(np.int32) for axis in ("row", "column"))
    elif header.mirror_sign:
        columns, rows = np.triu_indices(header.shape[0], k=1 if header.mirror_sign < 0 else 0)
    else:
        return values.reshape(header.shape, order="F")
    if header.mirror_sign:
        is_off_diagonal = rows != columns
        values = np.append(values, header.mirror_sign * values[is_off_diagonal])
        rows, columns = np.append(rows, columns[is_off_diagonal]), np.append(columns, rows[is_off_diagonal])
    matrix = sparse.coo_array((values, (rows, columns)), shape=header.shape)
    return matrix if is_coordinate else matrix.toarray()
