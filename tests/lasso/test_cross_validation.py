import pickle

import numpy as np
import pytest

from leveret.lasso.cross_validation import FoldState, advance_fold, cross_validate, make_cv_splits
from leveret.parallel.dask_client import open_dask_executor
from tests.lasso.optimality import create_problem, make_problem


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_fold_resumes_after_pickling(loss):
    problem = create_problem(*make_problem(0, loss=loss), loss=loss, tol=1e-11)
    start, alphas = FoldState(np.arange(30), np.arange(30, 40)), np.geomspace(0.1, 0.01, 6)
    halfway = advance_fold(start, problem, alphas[:3])
    function, *arguments = pickle.loads(pickle.dumps((advance_fold, halfway, problem, alphas[3:])))
    assert function(*arguments).losses == advance_fold(halfway, problem, alphas[3:]).losses
    assert function(*arguments).losses == pytest.approx(advance_fold(start, problem, alphas).losses, rel=1e-4)


def test_dask_executor_matches_threads():
    pytest.importorskip("distributed")
    problem = create_problem(*make_problem(1))
    arguments = problem, np.geomspace(0.5, 0.01, 15), make_cv_splits(problem, 3, 0)
    with open_dask_executor(1, None, None, 120) as cluster:
        remote = cross_validate(*arguments, executor=cluster)
    np.testing.assert_array_equal(remote.losses, cross_validate(*arguments).losses)
