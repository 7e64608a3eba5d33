import gzip

import numpy as np
import pytest
import scipy.io
from scipy import sparse

from leveret import DataError
from leveret.data.matrix_market import read_matrix, read_vector, write_vector

BANNER_LINE = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize("convert", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize(("symmetry", "sign"), [("general", 0), ("symmetric", 1), ("skew-symmetric", -1)])
def test_read_matrix_matches_scipy_output(tmp_path, convert, symmetry, sign):
    matrix = sparse.random(6, 6, 0.5, random_state=0).toarray()
    matrix += sign * matrix.T
    scipy.io.mmwrite(tmp_path / "a.mtx", convert(matrix), symmetry=symmetry)
    np.testing.assert_array_equal(sparse.coo_array(read_matrix(tmp_path / "a.mtx")).toarray(), matrix)


@pytest.mark.parametrize(
    "text",
    [
        BANNER_LINE + "2 2 2\n1 1 1\n2 1 1 ",
        "\ufeff" + (BANNER_LINE + "% a comment\n\n2 2 2\n1\t1\t+1\n\n 2  1  1e0\n\n").replace("\n", "\r\n"),
        BANNER_LINE + "2 2 3\n1 1 0.5\n2 1 1\n1 1 0.5\n",
        BANNER_LINE.replace("real", "pattern").upper() + "2 2 2\n1 1\n2 1\n",
    ],
)
def test_read_matrix_accepts_format_variants(tmp_path, text):
    (tmp_path / "a.gz").write_bytes(gzip.compress(text.encode()))
    assert read_matrix(tmp_path / "a.gz").toarray().tolist() == [[1, 0], [1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: is not Matrix Market"),
        (
            BANNER_LINE.replace("real", "complex"),
            "line 1: a 'coordinate complex general' matrix is not supported",
        ),
        (BANNER_LINE + "2 2\n", "line 2: expected the numbers of rows, columns and entries"),
        (BANNER_LINE + "2 9999999999 0\n", "at most 2,147,483,647"),
        (BANNER_LINE + "2 2 99999999999\n1 1 1\n", "line 2: declares 99,999,999,999 entries and holds 1"),
        (BANNER_LINE + "2 2 2\n1 1 1\n\n1 2 1,5\n", "line 5: expected 'row column value'"),
        (BANNER_LINE + "2 2 1\n1 1.5 1\n", "line 3: expected"),
        (BANNER_LINE + "2 2 1\n1 1 1 7\n", "line 3: expected"),
        (BANNER_LINE + "2 2 1\n1 1 nan\n", "line 3: a value must be a finite"),
        (BANNER_LINE + "2 2 1\n0 1 1\n", "line 3: a row must be from 1 to 2"),
        (BANNER_LINE + "2 2 1\n1 3 1\n", "line 3: a column must be from 1 to 2"),
        (BANNER_LINE + "2 2 0\n", "expected one column, got a 2 × 2 matrix"),
    ],
)
def test_invalid_file_error_names_line(tmp_path, text, message):
    (tmp_path / "a.mtx").write_text(text)
    with pytest.raises(DataError, match=message):
        read_vector(tmp_path / "a.mtx")


def test_vector_round_trip(tmp_path):
    vector = np.array([0.1, 0, -1e-300, 1 / 3])
    write_vector(tmp_path / "x.mtx", vector)
    np.testing.assert_array_equal(read_vector(tmp_path / "x.mtx"), vector)
    scipy_matrix = scipy.io.mmread(tmp_path / "x.mtx", spmatrix=False)
    np.testing.assert_array_equal(scipy_matrix.toarray().ravel(), vector)
