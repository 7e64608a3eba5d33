"""Reads in-memory data as document chunks: count matrices, strings and token lists."""

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, Protocol, runtime_checkable

import numpy as np

from leveret.data.source import DaskCollection, Matrix, Records, Table, resolve_source
from leveret.data.sparse_matrices import validate_sparse_matrix
from leveret.data.vocabulary import Vocabulary
from leveret.errors import DataError
from leveret.parallel.executor import ThreadExecutor
from leveret.topics.corpus import DocumentChunk
from leveret.topics.kernels.counting import count_tokens, count_words
from leveret.topics.kernels.documents import Documents

CHARACTERS_PER_CHUNK = 2**20
ENTRIES_PER_CHUNK = 2**18
_SAMPLE_ROWS = 100
_INPUT_HINT = "pass a matrix of counts, a list of strings or a list of lists of words"


@runtime_checkable
class _SupportsArray(Protocol):
    def __array__(self) -> np.ndarray: ...


@runtime_checkable
class _SparseMatrix(Protocol):
    def tocsr(self) -> Any: ...


@runtime_checkable
class _ArrowArray(Protocol):
    def to_pylist(self) -> list[Any]: ...


# A matrix of counts, or an iterable of strings or of token lists.
type DocumentsLike = Iterable[Any] | _SupportsArray | _SparseMatrix
# Here a `Matrix` holds any numeric array-like, so that a data frame keeps its column names.
type DocumentSource = Matrix | Records


def resolve_documents(data: DocumentsLike) -> DocumentSource:
    """Resolve `data` to counts or to documents. Arrays, tables and nested lists are told apart by their values."""
    # A sparse matrix in DOK format is a mapping too.
    if not isinstance(data, str | bytes | Mapping) or isinstance(data, _SparseMatrix):
        match resolve_source(data, strings="records"):
            case Records(list() | tuple() as rows) as source:
                return Matrix(rows) if _has_numeric_rows(rows) else source
            case Matrix(_SparseMatrix()) as source:
                return source
            case Matrix(array) | Table([array]) | Records(array) | DaskCollection(array) if isinstance(
                array, _SupportsArray
            ):
                return Matrix(array) if _is_numeric_array(array) else Records(_get_text_column(array))
            case Records(Iterable()) as source:
                return source
            case DaskCollection(Iterable() as documents):
                return Records(documents)
    raise DataError(f"{_INPUT_HINT}, got one {type(data).__name__}")


def read_documents(source: DocumentSource, threads: ThreadExecutor) -> Iterator[DocumentChunk]:
    if isinstance(source, Matrix):
        return read_count_matrix(source.matrix, threads)
    return map_from_calling_thread(_count_documents, group_documents(source.items), threads)


def read_count_matrix(matrix: Any, threads: ThreadExecutor) -> Iterator[DocumentChunk]:
    if not isinstance(matrix, _SparseMatrix):
        from scipy import sparse  # noqa: PLC0415 (start-up time)

        matrix = sparse.csr_array(np.asarray(matrix, float))
    if matrix.ndim != 2:
        raise DataError(f"a matrix of counts must have one row per document, got shape {matrix.shape}")
    matrix = validate_sparse_matrix(matrix).tocsr()
    document_count, word_count = matrix.shape
    rows_per_chunk = max(ENTRIES_PER_CHUNK * document_count // (matrix.nnz + 1), 1)
    word_ids = np.arange(word_count, dtype=np.int32)

    def read_chunk(first_row: int) -> DocumentChunk:
        starts = matrix.indptr[first_row : first_row + rows_per_chunk + 1]
        entries = slice(starts[0], starts[-1])
        documents = Documents(starts - starts[0], matrix.indices[entries], matrix.data[entries], word_count)
        # The identity mapping sums duplicate entries and drops explicit zeros.
        return DocumentChunk(documents.remap_words(word_ids, word_count), "counts")

    return threads.map(read_chunk, range(0, document_count, rows_per_chunk))


def group_documents(documents: Iterable[Any]) -> Iterator[list[Any]]:
    """Yield lists of about `CHARACTERS_PER_CHUNK` characters. A missing value becomes an empty document."""
    group: list[Any] = []
    character_count = 0
    for index, document in enumerate(documents):
        if not isinstance(document, str | list | tuple | np.ndarray):
            if str(document) not in ("None", "nan", "<NA>"):
                raise DataError(f"document {index} is of type {type(document).__name__}; {_INPUT_HINT}")
            document = ""
        group.append(document)
        character_count += len(document) + 16
        if character_count >= CHARACTERS_PER_CHUNK:
            yield group
            group, character_count = [], 0
    if group:
        yield group


def map_from_calling_thread[Item, Result](
    function: Callable[[Item], Result], items: Iterator[Item], threads: ThreadExecutor
) -> Iterator[Result]:
    """Like `threads.map`, but only the calling thread advances `items`, as a database cursor may require."""
    while window := list(itertools.islice(items, 4 * threads.thread_count)):
        yield from threads.map(function, window) if len(window) > 1 else map(function, window)


def _has_numeric_rows(rows: Sequence[object]) -> bool:
    first = next((row for row in rows if not isinstance(row, Sized) or len(row)), "")
    return isinstance(first, list | tuple | np.ndarray) and isinstance(first[0], numbers.Number)


def _is_numeric_array(array: Any) -> bool:
    sample = np.asarray(array[:_SAMPLE_ROWS] if getattr(array, "shape", ()) else array)
    if sample.dtype.kind in "OUST":
        return sample.ndim > 1 and not any(isinstance(value, str | None) for value in sample.flat)
    return True


def _get_text_column(array: Any) -> Iterable[Any]:
    """Return the documents in a table with one column, or the rows of an array."""
    columns = getattr(array, "columns", None)
    if columns is not None:
        if len(columns) != 1:
            raise DataError(f"pass the table's one column of text, got {len(columns)} columns")
        array = np.asarray(array)
    if isinstance(array, np.ndarray) and array.shape[1:] == (1,):
        return array[:, 0]
    if isinstance(array, _ArrowArray):
        return array.to_pylist()
    return array if isinstance(array, Iterable) else np.asarray(array)


def _count_documents(documents: Sequence[Any]) -> DocumentChunk:
    if all(isinstance(document, str) for document in documents):
        counts, vocabulary = count_words(documents)
        return DocumentChunk(counts, "text", vocabulary)
    if any(isinstance(document, str) and document for document in documents):
        raise DataError(f"some documents are strings and some are lists; {_INPUT_HINT}")
    vocabulary = Vocabulary()
    try:
        tokens = vocabulary.encode_words(itertools.chain.from_iterable(documents))
    except TypeError as error:
        raise DataError(f"a word is not a string ({error}); {_INPUT_HINT}") from None
    starts = np.cumsum([0, *map(len, documents)])
    return DocumentChunk(count_tokens(starts, tokens, len(vocabulary)), "tokens", vocabulary)
