import numpy as np
import pytest
from scipy import sparse

import leveret
from leveret.lasso import design_matrix, shotgun, subproblem
from leveret.lasso.design_matrix import DesignMatrix, to_float_matrix
from leveret.lasso.path import PathSolver
from leveret.lasso.working_set_matrix import WorkingSetMatrix
from leveret.parallel.executor import ThreadExecutor
from tests.lasso.optimality import compute_kkt_violation, create_problem, make_problem, make_sparse_problem


def create_working_set_matrix(X, intercept=False):
    columns = DesignMatrix(to_float_matrix(X), ThreadExecutor(1), center=intercept).columns
    matrix = WorkingSetMatrix(columns, np.flatnonzero(columns.norms), np.ones(X.shape[0]), intercept)
    matrix.fill_columns(0, matrix.column_count)
    return matrix


@pytest.fixture
def partition_counts(monkeypatch):
    """Records the partition count of every sweep, without changing it."""
    counts, run_sweep = [], shotgun.ShotgunExecutor.run_sweep

    def record_sweep(executor, descent, schedule):
        counts.append(schedule.partition_count)
        return run_sweep(executor, descent, schedule)

    monkeypatch.setattr(shotgun.ShotgunExecutor, "run_sweep", record_sweep)
    return counts


@pytest.fixture
def low_thresholds(monkeypatch):
    """Makes small problems take the parallel code paths."""
    monkeypatch.setattr(shotgun, "MIN_COST_PER_PARTITION", 1)
    monkeypatch.setattr(subproblem, "SWEEPS_BEFORE_SHOTGUN", 1)
    monkeypatch.setattr(subproblem, "_MAX_GRAM_COLUMNS", 0)
    monkeypatch.setattr(design_matrix, "_ENTRIES_PER_SHARD", 5000)


def test_default_settings_use_parallel_updates(partition_counts):
    """Compressed sensing with 8 million entries: nearly orthogonal columns, and a large support."""
    row_count, column_count, entries_per_column = 20_000, 40_000, 200
    rng, stride = np.random.default_rng(0), row_count // entries_per_column
    offsets = rng.integers(stride, size=(column_count, entries_per_column), dtype=np.int32)
    rows = (np.arange(0, row_count, stride, dtype=np.int32) + offsets).ravel()
    starts = np.arange(column_count + 1, dtype=np.int32) * entries_per_column
    X = sparse.csc_array((rng.choice([-1.0, 1.0], len(rows)), rows, starts), (row_count, column_count))
    y = X @ (rng.standard_normal(column_count) * (rng.random(column_count) < 0.05))
    y += y.std() / 2 * rng.standard_normal(row_count)
    alpha = 0.01 * leveret.alpha_max(X, y)
    model = leveret.Lasso(alpha).fit(X, y)
    assert max(partition_counts) > 1
    assert partition_counts[-1] > 1  # it did not fall back to sequential updates
    assert model.dual_gap_ <= model.tol * model.objective_
    assert compute_kkt_violation(X, y, model.coef_, model.intercept_, alpha) < 0.01 * alpha


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("density", [0.05, 1])
def test_parallel_bound_matches_spectral_radius(density, intercept):
    X = abs(make_problem(0, 300, 80, density)[0])
    normalized = X - X.mean(0) * intercept
    normalized /= np.linalg.norm(normalized, axis=0)
    expected = 80 / np.linalg.eigvalsh(normalized.T @ normalized)[-1]
    assert shotgun.estimate_parallel_bound(create_working_set_matrix(X, intercept)) == pytest.approx(
        expected, rel=0.35
    )
    assert shotgun.estimate_parallel_bound(
        create_working_set_matrix(X, intercept), iteration_count=300
    ) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("common_scale", [0, 0.3, 1, 30])
def test_round_size_does_not_exceed_parallel_bound(low_thresholds, common_scale):
    rng = np.random.default_rng(0)
    matrix = create_working_set_matrix(
        rng.standard_normal((200, 300)) + common_scale * rng.standard_normal((200, 1))
    )
    schedule, bound = shotgun.create_schedule(matrix), shotgun.estimate_parallel_bound(matrix)
    assert schedule.partition_count <= bound
    if common_scale >= 1:
        assert schedule.partition_count == 1
    if common_scale == 0:
        assert schedule.partition_count > 1
    if schedule.partition_count > 1:
        assert matrix.column_count / schedule.round_count <= bound


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_parallel_optimum_is_independent_of_thread_count(low_thresholds, partition_counts, loss):
    X, y = make_sparse_problem(0, 600, 1500, 20)
    y = y if loss == "squared" else np.sign(y)
    alpha = 0.03 * leveret.alpha_max(X, y, loss=loss)
    first, *others = (
        PathSolver(create_problem(X, y, loss=loss, tol=1e-8, threads=n)).solve(alpha) for n in (1, 2, 5)
    )
    assert max(partition_counts) > 1
    assert compute_kkt_violation(X, y, first.to_dense(1500), first.intercept, alpha, loss) < 1e-4 * alpha
    for other in others:
        np.testing.assert_array_equal(other.to_dense(1500), first.to_dense(1500))


def test_falls_back_to_sequential_updates_when_objective_increases(
    low_thresholds, partition_counts, monkeypatch
):
    monkeypatch.setattr(shotgun, "create_schedule", lambda matrix: shotgun.UpdateSchedule(partition_count=8))
    X, y = make_problem(1, 100, 40, 1)
    X += 3 * X[:, :1]
    solution = PathSolver(create_problem(X, y, tol=1e-8)).solve(0.05)
    assert (partition_counts[0], partition_counts[-1], solution.converged) == (8, 1, True)
    assert compute_kkt_violation(X, y, solution.to_dense(40), solution.intercept, 0.05) < 1e-5


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("row_count", [2, 7, 16, 17, 100, 1001])
def test_working_set_matrix_products_match_dense_reference(row_count, intercept):
    rng = np.random.default_rng(row_count)
    X = rng.standard_t(3, (row_count, 30)) * (rng.random((row_count, 30)) < np.linspace(0.02, 1.5, 30))
    X = X[:, X.any(0)]
    matrix, vector = (
        create_working_set_matrix(sparse.csc_array(X), intercept),
        rng.standard_normal(X.shape[1]),
    )
    B = (X - intercept * X.mean(0)) / matrix.scales
    np.testing.assert_allclose(matrix.compute_gram(), B.T @ B, atol=1e-6)
    np.testing.assert_allclose(matrix.multiply_gram(vector), B.T @ B @ vector, atol=3e-4)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_coordinate_descent_converges_on_quantized_dense_columns(loss, monkeypatch):
    monkeypatch.setattr(subproblem, "_MAX_GRAM_COLUMNS", 0)
    X, y = make_problem(5, 301, 80, density=1, loss=loss)
    X[0, ::3] *= 1000
    solution = PathSolver(create_problem(X, y, loss=loss, tol=1e-12)).solve(0.02)
    assert solution.converged
    assert compute_kkt_violation(X, y, solution.to_dense(80), solution.intercept, 0.02, loss) < 1e-6
