"""`leveret tune`."""

import json
from collections.abc import Sequence
from typing import Any

import click

from leveret.cli.parameters import (
    DATA_ARGUMENT,
    MORE_OPTIONS_EPILOG,
    add_config_options,
    create_click_option,
    get_explicit_options,
)
from leveret.cli.summaries import replace_non_finite
from leveret.cli.train import ProgressCallback, create_configs, save_and_summarize
from leveret.data.config import ReaderConfig
from leveret.data.schema import ColumnRoles
from leveret.data.source import resolve_source
from leveret.online.model import Model
from leveret.online.model_selection.cross_validation import TrialResult
from leveret.online.model_selection.search import HyperparameterSearch, TuneConfig
from leveret.online.settings import AUTO_SELECTED_OPTIONS, Settings
from leveret.online.training.config import TRAIN_OPTION_CLASSES
from leveret.options import get_options, split_options
from leveret.reporting.formatting import format_columns, format_number
from leveret.reporting.progress import Progress

_MAX_TABLE_ROWS = 20
_MAX_CELL_ITEMS = 2


@add_config_options(
    TuneConfig,
    ColumnRoles,
    Settings,
    *TRAIN_OPTION_CLASSES,
    ReaderConfig,
    auto_selected=AUTO_SELECTED_OPTIONS,
)
@click.command(epilog=MORE_OPTIONS_EPILOG)
@DATA_ARGUMENT
@click.option("-o", "--output", required=True, metavar="MODEL", help="Save the best model to this file.")
@click.option(
    "--try",
    "grid_entries",
    multiple=True,
    metavar="NAME=VALUES",
    help="Grid search: try these values instead, as in l2=0,1e-6; for a set of crosses, as in cross=a,b+a,c.",
)
@click.option("--json", "as_json", is_flag=True, help="Print all candidates as JSON.")
@click.option("--quiet", is_flag=True, help="Print only the results and warnings.")
def command(
    data: tuple[str, ...],
    output: str,
    grid_entries: tuple[str, ...],
    as_json: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Search learning rates, penalties, optimizers and crosses on DATA, and save the best model.

    It takes the options of train; an option that is set is not searched.
    """
    train_config, reader_config = create_configs(options, data, output, quiet=quiet)
    model = Model(**get_explicit_options(Settings, options), **get_explicit_options(ColumnRoles, options))
    tune_config = TuneConfig(**get_explicit_options(TuneConfig, options))
    search = HyperparameterSearch(model.spec, tune_config, _parse_grid(grid_entries), train_config)
    with Progress(quiet=quiet) as progress:
        source = resolve_source(data, reader_config, strings="paths")
        report = model.run_training(
            source, train_config, callbacks=[ProgressCallback(progress)], progress=progress, search=search
        )
    click.echo(_format_results_json(search.results) if as_json else _format_results_table(search.results))
    save_and_summarize(model, report, output, progress)


def _parse_grid(entries: Sequence[str]) -> dict[str, list[Any]]:
    """Parse NAME=VALUES entries. For a repeatable option, an entry is one candidate with "+" between its items."""
    declarations = {declared.name: declared for declared in get_options(Settings)}
    grid: dict[str, list[Any]] = {}
    for entry in entries:
        flag, separator, values = entry.partition("=")
        name = flag.lstrip("-").replace("-", "_")
        split_options({name: None}, Settings)  # raises for an unknown name, with a suggestion
        if not separator:
            raise click.BadParameter(f"expected {flag}=VALUES, got {entry!r}", param_hint="--try")
        candidates = grid.setdefault(name, [])
        if declarations[name].repeated:
            candidates.append(tuple(filter(None, values.split("+"))))
        else:
            parameter = create_click_option(declarations[name])
            candidates += [parameter.type.convert(value, parameter, None) for value in values.split(",")]
    return grid


def _find_varied_options(results: Sequence[TrialResult]) -> list[str]:
    """`link` and `prediction` are omitted, because they follow from the loss."""
    names = (option.name for option in get_options(Settings) if option.name not in ("link", "prediction"))
    return [name for name in names if len({getattr(result.settings, name) for result in results}) > 1]


def _format_results_json(results: Sequence[TrialResult]) -> str:
    option_names = _find_varied_options(results)
    return json.dumps(
        [
            {
                "settings": {name: getattr(result.settings, name) for name in option_names},
                "passes": result.passes,
                "metrics": replace_non_finite(result.metrics),
            }
            for result in results
        ]
    )


def _format_results_table(results: Sequence[TrialResult]) -> str:
    option_names, metric_names = _find_varied_options(results), list(results[0].metrics)
    rows = [[*option_names, "passes", *metric_names]]
    for result in results[:_MAX_TABLE_ROWS]:
        options = [_format_option_value(result.settings, name) for name in option_names]
        metrics = [
            format_number(result.metrics[name]) if name in result.metrics else "" for name in metric_names
        ]
        rows.append([*options, str(result.passes or "diverged"), *metrics])
    table = format_columns(rows, "<" * len(option_names) + ">" * (1 + len(metric_names)))
    if len(results) > _MAX_TABLE_ROWS:
        table += f"\nand {len(results) - _MAX_TABLE_ROWS:,} more; --json lists all"
    return table


def _format_option_value(settings: Settings, name: str) -> str:
    value = getattr(settings, name)
    if value is None or (name == "learning_rate" and settings.rule != "gradient"):
        return ""
    if isinstance(value, tuple):
        return " ".join(value) if len(value) <= _MAX_CELL_ITEMS else f"({len(value):,})"
    return f"{value:g}" if isinstance(value, float) else str(value)
