"""`leveret explain`."""

from pathlib import Path
from typing import Any

import click

from leveret.cli.main import get_command_flags
from leveret.cli.parameters import add_config_options, get_explicit_options
from leveret.data.config import ReaderConfig
from leveret.data.source import resolve_source
from leveret.errors import ModelError
from leveret.io.atomic import check_outputs
from leveret.loading import load_with_kind
from leveret.protocols import SupportsExplain
from leveret.reporting.explanation import (
    DEFAULT_FEATURE_COUNT,
    DEFAULT_FEATURES_PER_CLASS,
    format_contributions_json,
    format_contributions_text,
    format_explanation_json,
    format_explanation_text,
)
from leveret.reporting.messages import print_warning, set_command_flags

# Messages also refer to the DATA argument, and to options of `leveret train`.
_EXTRA_FLAGS = {"data": "DATA", "keep_names": "--keep-names", "reduction": "--reduction", "task": "--task"}


@add_config_options(ReaderConfig, visible=True)
@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data", nargs=-1)
@click.option(
    "-n",
    "--top",
    type=click.IntRange(1),
    help=f"Number of features to list. By default {DEFAULT_FEATURE_COUNT}, or {DEFAULT_FEATURES_PER_CLASS} per class.",
)
@click.option(
    "--row",
    type=click.IntRange(1),
    help="Show each feature's contribution to the prediction for this row of DATA, counted from 1.",
)
@click.option("--html", metavar="FILE", help="Write an HTML page with charts instead of printing.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(
    *,
    model_path: str,
    data: tuple[str, ...],
    top: int | None,
    row: int | None,
    html: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show feature importance, overall or for one row.

    Feature names come from DATA, or from a model trained with --keep-names. Networks and factorizations
    require DATA.
    """
    set_command_flags({**get_command_flags(command), **_EXTRA_FLAGS})
    reader_options = get_explicit_options(ReaderConfig, options)
    if html and (row or as_json):
        raise click.UsageError("`html` is not supported with `row` or `json`")
    if not data and (row or reader_options):
        raise click.UsageError(f"`{'row' if row else min(reader_options)}` requires DATA")
    reader_config = ReaderConfig(**reader_options)
    check_outputs([html, reader_config.cache], [model_path, *data])
    model, kind = load_with_kind(model_path, only_predicts=True)
    if not isinstance(model, SupportsExplain):
        raise ModelError(
            f"{model_path}: is {kind.description}; only online and Lasso models can be explained"
        )
    source = resolve_source(data, reader_config, strings="paths") if data else None

    if row and source is not None:
        contributions = model.shares(source, row)
        if as_json:
            click.echo(format_contributions_json(contributions, top))
        else:
            click.echo(format_contributions_text(contributions, top or DEFAULT_FEATURE_COUNT))
        return

    explanation = model.explain(source)
    count = top or (DEFAULT_FEATURES_PER_CLASS if explanation.is_per_class else DEFAULT_FEATURE_COUNT)
    if html:
        explanation.write_page(html, Path(model_path).name, count)
    elif as_json:
        click.echo(format_explanation_json(explanation, count))
    else:
        click.echo(format_explanation_text(explanation, count))
    if explanation.bad_rows.count:
        print_warning(explanation.bad_rows)
