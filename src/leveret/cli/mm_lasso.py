"""`leveret mm-lasso`: the flags and files of Shotgun's `mm_lasso`."""

import sys
from copy import replace
from typing import override

import click
import numpy as np

from leveret.data.config import ReaderConfig
from leveret.data.matrix_market import write_vector
from leveret.io.atomic import check_outputs
from leveret.lasso.functions import SHOTGUN_TOL, get_shotgun_scale
from leveret.lasso.inputs import read_matrix_market
from leveret.lasso.labels import encode_targets, infer_classes
from leveret.lasso.path import PathSolver
from leveret.lasso.problem import Problem, build_encoded_problem, encode_binary_labels, validate_alpha
from leveret.lasso.settings import LassoSettings
from leveret.lasso.solver import SolverStatus
from leveret.reporting.messages import print_warning

_LOGISTIC, _FIND_LAMBDA_MAX = 2, 3
_NON_NEGATIVE = click.IntRange(0)
_POSITIONAL_FLAGS = ("-m", "-v", "-o", "-a", "-t", "-k", "-i", "-n", "-l")


class _PositionalCommand(click.Command):
    """Also accepts the values without flags, in the order of `_POSITIONAL_FLAGS`, as Shotgun's authors did."""

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named, positional, _ = self.make_parser(ctx).parse_args(list(args))
        if len(positional) > len(_POSITIONAL_FLAGS):
            ctx.fail(f"at most {len(_POSITIONAL_FLAGS)} values may be positional, got {len(positional)}")
        used_flags = {flag for parameter in self.params if parameter.name in named for flag in parameter.opts}
        for flag, value in zip(_POSITIONAL_FLAGS, positional, strict=False):
            if flag in used_flags:
                ctx.fail(
                    f"{value!r} is in the position of {flag}, which is also set by flag; pass it with a flag"
                )
            args = [flag, value, *args]
        return super().parse_args(ctx, args)


@click.command(
    cls=_PositionalCommand,
    context_settings={"show_default": True, "allow_extra_args": True},
    options_metavar="[A Y X ALGORITHM TOLERANCE K ITERATIONS THREADS LAMBDA] [OPTIONS]",
)
@click.option(
    "-m", "matrix_path", required=True, metavar="FILE", help="The matrix A, in Matrix Market format."
)
@click.option("-v", "vector_path", required=True, metavar="FILE", help="The vector y, in the same format.")
@click.option("-o", "output", default="x.mtx", metavar="FILE", help="Write the solution x to this file.")
@click.option(
    "-a",
    "algorithm",
    type=click.IntRange(1, 3),
    default=1,
    help="1: Lasso. 2: logistic regression. 3: find the smallest lambda at which x is zero.",
)
@click.option(
    "-t",
    "tol",
    default=SHOTGUN_TOL,
    help="Stop when the duality gap is at most this fraction of the objective.",
)
@click.option(
    "-k",
    "warm_start_count",
    type=click.IntRange(0, 10_000),
    default=0,
    help="Number of larger lambdas to solve first, as warm starts.",
)
@click.option(
    "-i", "max_iter", type=_NON_NEGATIVE, default=100, help="Maximum iterations per lambda; 0 is unlimited."
)
@click.option("-n", "threads", type=click.IntRange(1), default=2, help="Number of threads.")
@click.option("-l", "lam", default=1.0, help="Lambda, the strength of the L1 penalty.")
@click.option("-V", "verbose", type=_NON_NEGATIVE, default=0, help="1 prints every iteration.")
def command(
    *,
    matrix_path: str,
    vector_path: str,
    output: str,
    algorithm: int,
    tol: float,
    warm_start_count: int,
    max_iter: int,
    threads: int,
    lam: float,
    verbose: int,
) -> None:
    """Run as Shotgun's mm_lasso: minimize |Ax - y|² or Σ log(1 + exp(-y Ax)), plus lambda |x|₁."""
    validate_alpha(lam, "lam")
    settings = LassoSettings(
        fit_intercept=False, tol=tol, max_iter=max_iter or sys.maxsize - 1, threads=threads
    )
    check_outputs([output], [matrix_path, vector_path])
    matrix, (labels,), *_ = read_matrix_market([matrix_path, vector_path], ReaderConfig(), read_labels=True)
    targets = labels.values
    if algorithm == _LOGISTIC:
        settings = replace(settings, loss="logistic")
        targets = encode_targets(labels, infer_classes([labels], "logistic"))
    problem = build_encoded_problem(matrix, targets, settings)
    if algorithm == _FIND_LAMBDA_MAX:
        _print_lambda_max(problem)
        write_vector(output, np.zeros(matrix.shape[1]))
    else:
        write_vector(output, _solve_at_lambda(problem, lam, warm_start_count, verbose=bool(verbose)))


def _solve_at_lambda(problem: Problem, lam: float, warm_start_count: int, *, verbose: bool) -> np.ndarray:
    solver, scale = PathSolver(problem, warm_start_count + 1), get_shotgun_scale(problem)
    status_scale = scale / len(problem.targets)  # a status is already summed over rows

    def print_status(status: SolverStatus) -> None:
        if verbose:
            objective, gap = status.objective * status_scale, status.gap * status_scale
            click.echo(
                f"iteration {status.iteration_count}: objective {objective:.10g}, duality gap {gap:.3g}",
                err=True,
            )

    if warm_start_count and 0 < lam / scale < (alpha_max := solver.compute_alpha_max()):
        for alpha in np.geomspace(alpha_max, lam / scale, warm_start_count + 1)[:-1]:
            solver.solve(alpha, print_status)
    solution = solver.solve(lam / scale, print_status)
    click.echo(
        f"objective {solution.objective * scale:.10g}, duality gap {solution.gap * scale:.3g}, "
        f"{len(solution.features)} non-zero weights",
        err=True,
    )
    if not solution.converged:
        print_warning(solution.format_warning())
    return solution.to_dense(problem.matrix.shape[1])


def _print_lambda_max(problem: Problem) -> None:
    """Shotgun prints the value for logistic regression, so do the same if y has two classes."""
    if len(np.unique(problem.targets)) == 2:
        click.echo(
            f"For the Lasso it is {_compute_lambda_max(problem)!r}; for logistic regression:", err=True
        )
        settings = replace(problem.settings, loss="logistic")
        problem = replace(problem, targets=encode_binary_labels(problem.targets)[1], settings=settings)
    click.echo(f"Found minimal lambda with all zero solution {_compute_lambda_max(problem)!r}")


def _compute_lambda_max(problem: Problem) -> float:
    return PathSolver(problem, solve_count=0).compute_alpha_max() * get_shotgun_scale(problem)
