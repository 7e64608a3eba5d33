"""Formats metrics and schemas for the terminal."""

import json
import math
from collections.abc import Iterator, Sequence

from leveret.data.schema import COLUMN_KINDS, Schema
from leveret.reporting.formatting import escape_unprintable, format_columns, format_number

_MAX_LISTED_NAMES = 30


def format_metrics_line(metrics: dict[str, float]) -> str:
    """Format the metrics on one line, without their confidence intervals."""
    names = [name for name in metrics if not name.endswith(("_low", "_high"))]
    return ", ".join(f"{name} {format_number(metrics[name])}" for name in names)


def format_metrics_table(metrics: dict[str, float]) -> str:
    rows = {name: format_number(value) for name, value in metrics.items()}
    for name in metrics:
        if f"{name}_low" in rows:
            rows[name] += f"  (95% interval {rows.pop(f'{name}_low')} to {rows.pop(f'{name}_high')})"
    width = max(map(len, rows))
    return "\n".join(f"{name:<{width}}  {text}" for name, text in rows.items())


def format_metrics_json(metrics: dict[str, float]) -> str:
    return json.dumps(replace_non_finite(metrics))


def replace_non_finite(metrics: dict[str, float]) -> dict[str, float | None]:
    """Replace undefined metrics, such as the AUC of one class, with None, since JSON has no NaN."""
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}


def format_baseline_comparison(metrics: dict[str, float], baseline_metrics: dict[str, float]) -> str:
    rows = [
        [
            name,
            format_number(value),
            format_number(baseline_metrics[name]) if name in baseline_metrics else "",
        ]
        for name, value in metrics.items()
    ]
    return format_columns([["", "model", "constant" if baseline_metrics else ""], *rows], "<>>")


def iter_schema_lines(schema: Schema) -> Iterator[str]:
    """Yield the columns of each kind, after the name of the option that sets that kind."""
    used_names = {column.name for column in schema.columns}
    names_by_kind: dict[str, list[str]] = {kind: schema.get_names(kind) for kind in COLUMN_KINDS}
    names_by_kind["ignore"] = [name for name in schema.names if name not in used_names]
    for kind, names in names_by_kind.items():
        if names:
            yield f"{kind:<9}{format_truncated_list(names)}"


def format_truncated_list(names: Sequence[str]) -> str:
    suffix = f" and {len(names) - _MAX_LISTED_NAMES:,} more" if len(names) > _MAX_LISTED_NAMES else ""
    return escape_unprintable(", ".join(names[:_MAX_LISTED_NAMES])) + suffix or "none"
