"""`leveret check`."""

from typing import Any

import click

from leveret.cli.parameters import (
    DATA_ARGUMENT,
    add_config_options,
    create_click_option,
    get_explicit_options,
)
from leveret.cli.summaries import format_truncated_list, iter_schema_lines
from leveret.data.config import ReaderConfig
from leveret.data.schema import ColumnRoles
from leveret.data.source import resolve_source
from leveret.errors import DataError
from leveret.online.inspection import InspectionReport, inspect_source
from leveret.online.settings import Settings
from leveret.online.spec import ModelSpec
from leveret.options import get_options
from leveret.reporting.messages import format_message

_SETTING_NAMES = ("task", "bits", "hash", "hash_seed")
_MAX_LISTED_NUMERIC_LABELS = 20  # beyond this, the mean and standard deviation are printed


@add_config_options(ColumnRoles, ReaderConfig)
@click.command(
    params=[
        create_click_option(option, visible=True)
        for option in get_options(Settings)
        if option.name in _SETTING_NAMES
    ]
)
@DATA_ARGUMENT
def command(*, data: tuple[str, ...], **options: Any) -> int:
    """Validate DATA: list each error with its line, and count rows, labels, namespaces and hash collisions."""
    settings = Settings(**get_explicit_options(Settings, options))
    reader_config = ReaderConfig(**{**get_explicit_options(ReaderConfig, options), "skip_bad_rows": True})
    spec = ModelSpec.from_options(get_explicit_options(ColumnRoles, options), settings)
    report = inspect_source(resolve_source(data, reader_config, strings="paths"), spec, _print_error)
    if report.schema:
        for line in iter_schema_lines(report.schema):
            click.echo(line)
    namespaces = [
        f"{name or '(no name)'} {count:,}" for name, count in report.features_per_namespace.most_common()
    ]
    rows = {
        "rows": f"{report.stats.example_count:,}, of which {report.unlabeled_count:,} have no label",
        "problems": f"{report.error_count:,}",
        "labels": _format_labels(report),
        "namespaces": format_truncated_list(namespaces),
        "features": f"{report.feature_count:,} in all, {report.distinct_feature_count:,} distinct",
        "collisions": (
            f"{report.colliding_feature_count:,} features share a slot with another at {settings.bits} bits"
        ),
    }
    click.echo("\n".join(f"{name:<12}{text}" for name, text in rows.items()))
    return 1 if report.error_count else 0


def _print_error(error: DataError) -> None:
    click.echo(format_message(str(error)))


def _format_labels(report: InspectionReport) -> str:
    stats, classes = report.stats, report.classes
    is_numeric = stats.numeric_label_count and not stats.string_label_count
    if is_numeric and not 0 < len(classes) <= _MAX_LISTED_NUMERIC_LABELS:
        return f"numbers with mean {stats.label_mean:.6g} and standard deviation {stats.label_std:.6g}"
    return format_truncated_list(classes)
