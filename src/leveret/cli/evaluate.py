"""`leveret evaluate`."""

from typing import Any

import click

from leveret.cli.parameters import DATA_ARGUMENT, add_config_options, get_explicit_options
from leveret.cli.summaries import format_metrics_json, format_metrics_table
from leveret.data.bad_rows import BadRows
from leveret.data.config import ReaderConfig
from leveret.data.source import resolve_source
from leveret.errors import ModelError
from leveret.io.atomic import check_outputs
from leveret.loading import load_with_kind
from leveret.protocols import SupportsEvaluate
from leveret.reporting.messages import print_warning


@add_config_options(ReaderConfig, visible=True)
@click.command()
@click.argument("model_path", metavar="MODEL")
@DATA_ARGUMENT
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(*, model_path: str, data: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Evaluate a model on labeled DATA: RMSE and MAE, or accuracy, AUC and log loss.

    For a policy and a log, print off-policy estimates with confidence intervals.
    """
    reader_config = ReaderConfig(**get_explicit_options(ReaderConfig, options))
    check_outputs([reader_config.cache], [model_path, *data])
    model, kind = load_with_kind(model_path, only_predicts=True)
    if not isinstance(model, SupportsEvaluate):
        hint = "; use `leveret topics show`" if kind.name == "topics" else ""
        raise ModelError(f"{model_path}: is {kind.description}, which predicts no labels{hint}")
    source = resolve_source(data, reader_config, strings="paths", detect_tables=kind.name != "tagger")
    bad_rows = BadRows()
    metrics = model.compute_metrics(source, bad_rows)
    click.echo(format_metrics_json(metrics) if as_json else format_metrics_table(metrics))
    if bad_rows.count:
        print_warning(bad_rows)
