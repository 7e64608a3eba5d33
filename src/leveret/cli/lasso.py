"""`leveret lasso`."""

from collections.abc import Callable
from copy import replace
from typing import Any

import click
import numpy as np

from leveret.cli.parameters import DATA_ARGUMENT, add_config_options, get_explicit_options
from leveret.data.bad_rows import BadRows
from leveret.data.config import ReaderConfig
from leveret.data.schema import ColumnRoles
from leveret.data.source import Source, resolve_source
from leveret.errors import SettingsError
from leveret.io.atomic import check_outputs
from leveret.lasso import inputs
from leveret.lasso.cross_validation import ValidationCurve, cross_validate, make_cv_splits
from leveret.lasso.functions import RegularizationPath
from leveret.lasso.inputs import LabeledMatrix
from leveret.lasso.labels import ClassLabel, encode_targets, format_label, infer_classes
from leveret.lasso.model import LassoModel
from leveret.lasso.path import PathSolver, Solution
from leveret.lasso.problem import Problem, build_encoded_problem, validate_alpha
from leveret.lasso.settings import CrossValidationSettings, LassoSettings
from leveret.lasso.solver import SolverStatus
from leveret.lasso.tables import get_display_names
from leveret.parallel.config import ExecutorConfig
from leveret.reporting.formatting import escape_unprintable
from leveret.reporting.messages import print_warning
from leveret.reporting.plots import save_figure, validate_plot_path
from leveret.reporting.progress import Progress

_PLOTTED_ALPHA_COUNT = 50
_MAX_GRID_MULTIPLE = 3  # an open-ended search covers up to this many times the default log range of alpha


@add_config_options(LassoSettings, CrossValidationSettings, ColumnRoles, ReaderConfig, ExecutorConfig)
@click.command(epilog="More options: leveret help TOPIC, for tables, input or clusters")
@DATA_ARGUMENT
@click.option("-o", "--output", required=True, metavar="MODEL", help="Save the model to this file.")
@click.option(
    "--alpha",
    "--lambda",
    type=float,
    help="Penalty strength, relative to the mean loss.  [default: cross-validated]",
)
@click.option(
    "--loss",
    type=click.Choice(["squared", "logistic"]),
    help="Loss function.  [default: logistic for two classes, else squared]",
)
@click.option(
    "--standardize/--no-standardize",
    default=None,
    help="Penalize each feature as if it had unit variance.  [default: only for tables]",
)
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Exclude this column of a table.")
@click.option(
    "--top",
    type=click.IntRange(0),
    default=30,
    help="Number of features to print; 0 prints all.  [default: 30]",
)
@click.option("--plot", metavar="FILE", help="Plot the path and the validation curve, as .png, .svg or .pdf.")
@click.option("--quiet", is_flag=True, help="Print only the features and warnings.")
def command(
    *,
    data: tuple[str, ...],
    output: str,
    alpha: float | None,
    top: int,
    plot: str | None,
    quiet: bool,
    **options: Any,
) -> None:
    """Select features with the Lasso, the elastic net or L1 logistic regression, and print them.

    DATA is what `train` reads, or two Matrix Market files: the matrix, then the labels.
    """
    cv_options = get_explicit_options(CrossValidationSettings, options)
    executor_options = get_explicit_options(ExecutorConfig, options)
    reader_config = ReaderConfig(**get_explicit_options(ReaderConfig, options))
    settings = LassoSettings(**get_explicit_options(LassoSettings, options))
    cv_settings, executor_config = CrossValidationSettings(**cv_options), ExecutorConfig(**executor_options)
    if alpha is not None:
        validate_alpha(alpha)
        if unused := [*cv_options, *executor_options]:
            raise SettingsError(
                f"`{unused[0]}` applies to cross-validation, and is not supported with `alpha`"
            )
    source = resolve_source(data, reader_config, strings="paths")
    check_outputs([output, plot, reader_config.cache], source.paths)
    if plot:
        validate_plot_path(plot)
    with Progress(quiet=quiet) as progress:
        dataset = _read_training_data(source, options, progress)
        if options["standardize"] is None:  # a table's columns have unrelated units
            settings = replace(settings, standardize=dataset.schema is not None)
        classes = infer_classes(dataset.labels, options["loss"])
        problem = _build_problem(dataset, classes, settings)
        progress.log_message(_describe_problem(problem, classes))
    with Progress("steps", quiet=quiet) as progress:
        curve = None
        if alpha is None:
            is_open_ended = "alphas" not in cv_options and "eps" not in cv_options
            curve = _run_cross_validation(
                problem, cv_settings, executor_config, progress, is_open_ended=is_open_ended
            )
            alpha = float(curve.alphas[curve.select_index(cv_settings.rule)])
        solver = PathSolver(problem)
        solution = _solve_with_progress(solver, alpha, progress)
        model = LassoModel.from_solution(
            solution,
            problem.settings,
            problem.matrix.shape[1],
            get_feature_name=dataset.get_feature_name,
            classes=classes,
            schema=dataset.schema,
        )
        model.save(output)
        if plot:
            path = _compute_plotted_path(problem, alpha, curve, progress)
            save_figure(path.plot(_create_name_formatter(dataset), curve, alpha), plot)
        progress.log_message(
            f"saved {output}: {model.format_summary()}, objective {solution.objective:.7g}, "
            f"duality gap {solution.gap:.2g}"
        )
    _print_weights(model.weights(solver.l1_factors[solution.features]), top)
    if not solution.converged:
        print_warning(solution.format_warning())


def _read_training_data(source: Source, options: dict[str, Any], progress: Progress) -> LabeledMatrix:
    roles = ColumnRoles(**get_explicit_options(ColumnRoles, options))
    if roles.action:
        raise SettingsError(
            "`action` is not supported: train on bandit logs with `leveret train`, or set `label`"
        )
    if inputs.is_matrix_market(source):
        if roles != ColumnRoles() or options["ignore"]:
            raise SettingsError(
                f"{source.paths[0]}: the options that name columns are for tables, not Matrix Market"
            )
        return inputs.read_matrix_market(source.paths, source.reader_config, read_labels=True)
    bad_rows = BadRows()
    progress.start("reading")
    schema = inputs.infer_linear_schema(
        source, roles, options["ignore"], center=options["fit_intercept"] is not False
    )
    batches = inputs.iter_named_batches(
        source, schema, "number" if options["loss"] == "squared" else "class", bad_rows
    )
    dataset = inputs.build_labeled_matrix(progress.track_batches(batches, None), schema)
    if bad_rows.count:
        print_warning(bad_rows)
    dataset, identifiers = inputs.drop_identifiers(dataset, roles.category)
    for name in identifiers:
        print_warning(
            f"the column {name!r} seems to identify rows, so its values that occur once are dropped; "
            "declare it with `id`, or keep them with `category`"
        )
    return dataset


def _build_problem(
    dataset: LabeledMatrix, classes: list[ClassLabel] | None, settings: LassoSettings
) -> Problem:
    settings = replace(settings, loss="logistic" if classes else "squared")
    targets = np.concatenate([encode_targets(labels, classes) for labels in dataset.labels])
    weights = np.concatenate([labels.weights * labels.is_labeled for labels in dataset.labels])
    return build_encoded_problem(dataset.matrix, targets, settings, weights)


def _describe_problem(problem: Problem, classes: list[ClassLabel] | None) -> str:
    row_count, feature_count = problem.matrix.shape
    description = f"{row_count:,} examples"
    if unused_count := row_count - np.count_nonzero(problem.weights):
        description += f" ({unused_count:,} without a label or weight)"
    description += f", {feature_count:,} features, {problem.settings.loss} loss"
    if problem.settings.standardize:
        description += ", standardised"
    if classes:
        description += f", {format_label(classes[1])} against {format_label(classes[0])}"
    return description


def _run_cross_validation(
    problem: Problem,
    settings: CrossValidationSettings,
    executor_config: ExecutorConfig,
    progress: Progress,
    *,
    is_open_ended: bool,
) -> ValidationCurve:
    def report_progress(curve: ValidationCurve) -> None:
        progress.update(len(curve.alphas), note=f"best loss {curve.mean.min():.4g}")

    progress.start("cross-validating")
    multiple = _MAX_GRID_MULTIPLE if is_open_ended else 1
    alpha_count = multiple * (settings.alphas - 1) + 1
    alphas = PathSolver(problem, solve_count=0).create_alpha_grid(alpha_count, settings.eps**multiple)
    splits = make_cv_splits(problem, settings.folds, settings.seed)
    with executor_config.open_executor(problem.settings.threads) as executor:
        curve = cross_validate(
            problem, alphas, splits, early_stopping=True, callback=report_progress, executor=executor
        )
    index = curve.select_index(settings.rule)
    metric = "log loss" if problem.settings.loss == "logistic" else "mean squared error"
    progress.log_message(
        f"{settings.folds}-fold cross-validation of {len(curve.alphas)} alphas: {metric} "
        f"{curve.mean[index]:.4g} ± {curve.standard_error[index]:.2g}, from {curve.mean[0]:.4g}"
    )
    if curve.unconverged:
        print_warning(f"in cross-validation, {curve.unconverged[0].format_warning()}")
    return curve


def _solve_with_progress(solver: PathSolver, alpha: float, progress: Progress) -> Solution:
    def report_progress(status: SolverStatus) -> None:
        progress.update(status.iteration_count, note=f"gap {status.gap / (status.objective or 1):.1e}")

    progress.start(f"solving at alpha {alpha:.3g}")
    return solver.solve(alpha, report_progress)


def _compute_plotted_path(
    problem: Problem, selected_alpha: float, curve: ValidationCurve | None, progress: Progress
) -> RegularizationPath:
    """Solve at the cross-validated alphas, or else from alpha_max down to `selected_alpha`."""
    solver = PathSolver(problem, _PLOTTED_ALPHA_COUNT)
    if curve:
        alphas = curve.alphas
    else:
        largest = max(solver.compute_alpha_max(), 2 * selected_alpha) or 1
        alphas = np.geomspace(largest, selected_alpha or largest * 1e-3, _PLOTTED_ALPHA_COUNT)
    solutions = [_solve_with_progress(solver, alpha, progress) for alpha in alphas]
    return RegularizationPath.from_solutions(solutions, problem.matrix.shape[1])


def _create_name_formatter(dataset: LabeledMatrix) -> Callable[[int], str]:
    display_names = get_display_names(dataset.schema)

    def format_name(column: int) -> str:
        name = dataset.get_feature_name(column) if dataset.get_feature_name else str(column + 1)
        return escape_unprintable(display_names.get(name, name))

    return format_name


def _print_weights(weights: dict[str, float], max_count: int) -> None:
    printed = list(weights.items())[: max_count or None]
    click.echo(
        "".join(f"{weight:>13.6g}  {escape_unprintable(name)}\n" for name, weight in printed), nl=False
    )
    if len(printed) < len(weights):
        click.echo(f"and {len(weights) - len(printed):,} more; --top 0 prints all", err=True)
