"""Validates sparse matrices. SciPy's routines trust their indices, and crash if those are out of range."""

from typing import Any

from leveret.errors import DataError


def validate_sparse_matrix[T](matrix: T) -> T:
    """Raise if `matrix` is sparse and malformed; return it otherwise. SciPy is not imported to find out."""
    candidate: Any = matrix
    try:
        if hasattr(candidate, "check_format"):
            candidate.check_format()
        elif hasattr(candidate, "tocoo") and candidate.format == "coo":
            type(candidate)(
                (candidate.data, candidate.coords), shape=candidate.shape
            )  # the constructor checks
    except ValueError as error:
        raise DataError(f"the sparse matrix is malformed: {error}") from None
    return matrix


def to_csr(matrix: Any) -> Any:
    """Convert a sparse matrix to CSR. One that is already CSR is returned without validation."""
    return matrix if matrix.format == "csr" else validate_sparse_matrix(matrix).tocsr()
