from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse

from tests.lasso.optimality import compute_kkt_violation, make_problem

FILES = "mm-lasso -m A.mtx -v y.mtx"


def write_problem(X, y):
    io.mmwrite("A.mtx", sparse.coo_array(X))
    io.mmwrite("y.mtx", sparse.coo_array(y[:, None]))
    return X, y


def read_solution(path="x.mtx"):
    return io.mmread(path, spmatrix=False).toarray().ravel()


@pytest.mark.parametrize(("flags", "loss", "scale"), [("", "squared", 2), ("-a 2", "logistic", 1)])
@pytest.mark.parametrize("extra_flags", ["", "-k 5 -n 1 -i 0"])
def test_minimizes_summed_objective(run_cli, flags, loss, scale, extra_flags):
    X, y = write_problem(*make_problem(0, loss=loss))
    assert run_cli(f"{FILES} -l 0.7 -t 1e-12 {flags} {extra_flags}").status == 0
    assert compute_kkt_violation(X, y, read_solution(), None, 0.7 / (scale * len(y)), loss) < 1e-6


@pytest.mark.parametrize(("algorithm", "loss"), [(1, "squared"), (2, "logistic")])
def test_first_feature_enters_at_lambda_max(run_cli, algorithm, loss):
    write_problem(*make_problem(1, loss=loss))
    lambda_max = float(run_cli(f"{FILES} -a 3").stdout.split()[-1])
    for factor, count in [(1, 0), (0.99, 1)]:
        run_cli(f"{FILES} -a {algorithm} -l {lambda_max * factor} -t 1e-9 -o out.mtx")
        assert np.count_nonzero(read_solution("out.mtx")) == count


def test_verbose_output_and_convergence_warning(run_cli):
    write_problem(*make_problem(2, loss="logistic"))
    result = run_cli(f"{FILES} -a 2 -l 0.01 -i 2 -V 1")
    assert result.stderr.count("iteration ") == 3
    assert "did not converge in 2 iterations" in result.stderr


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        (np.ones(39), "", "39 labels for the 40 rows"),
        (np.arange(40) % 3, "-a 2", "row 3: 2 is a third class"),
        (np.ones(40), "-l -1", "-l must be"),
        (np.ones(40), "-o A.mtx", "A.mtx"),
    ],
)
def test_invalid_input_is_rejected(run_cli, labels, flags, message):
    write_problem(make_problem(3)[0], labels)
    result = run_cli(f"{FILES} {flags}")
    assert result.status == 1
    assert message in result.stderr
    assert not Path("x.mtx").exists()


@pytest.mark.parametrize(
    "arguments", ["A.mtx y.mtx b.mtx 2 1e-9 3 50 1 0.7", "-l 0.7 A.mtx y.mtx b.mtx 2 -t 1e-9 -k 3"]
)
def test_positional_values_match_flags(run_cli, arguments):
    write_problem(*make_problem(4, loss="logistic"))
    run_cli(f"{FILES} -o a.mtx -a 2 -t 1e-9 -k 3 -l 0.7")
    assert run_cli(f"mm-lasso {arguments}").status == 0
    assert read_solution("a.mtx").any()
    assert Path("a.mtx").read_text() == Path("b.mtx").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FILES} out.mtx", "position of -m"),
        ("mm-lasso A.mtx", "'-v'"),
        ("mm-lasso" + " 1" * 10, "at most 9"),
    ],
)
def test_invalid_positional_values_are_rejected(run_cli, line, message):
    result = run_cli(line)
    assert result.status
    assert message in result.stderr
