import numpy as np
import pytest

import leveret
from leveret.data.matrix_market import read_matrix, read_vector


@pytest.mark.parametrize(
    ("matrix", "lam", "optimum", "feature_count", "accuracy"),
    [("A", 0.166, 25.7245, 65, 1), ("A", 1, 65.1511, 17, 0.91), ("buckshot-A", 0.166, 27.7302, 76, 1)],
)
def test_arcene_optimum(shared_data, matrix, lam, optimum, feature_count, accuracy):
    A, y = read_matrix(shared_data / f"arcene/{matrix}.mtx.gz"), read_vector(shared_data / "arcene/y.mtx.gz")
    x = leveret.shotgun_logreg(A, y, lam)
    assert np.logaddexp(0, -y * (A @ x)).sum() + lam * abs(x).sum() == pytest.approx(optimum, abs=1e-4)
    assert np.count_nonzero(x) == feature_count
    assert np.mean(np.sign(A @ x) == y) == accuracy


def test_mug05_optimum(shared_data):
    A, y = read_matrix(shared_data / "mug05/A.mtx.gz"), read_vector(shared_data / "mug05/y.mtx.gz")
    x = leveret.shotgun_lasso(A, y, 0.5)
    assert ((A @ x - y) ** 2).sum() + 0.5 * abs(x).sum() == pytest.approx(1684.557, abs=1e-3)
    assert np.count_nonzero(x) == pytest.approx(10_260, abs=10)
