"""Sets the labels and importances of a batch from table columns, or from separate arrays (`Targets`)."""

import copy
from collections.abc import Sequence, Sized

import numpy as np
import pyarrow as pa

from leveret.data.batch import Batch
from leveret.data.config import ParserConfig
from leveret.data.schema import Schema, Targets
from leveret.data.tabular.arrow_columns import read_numeric_column, to_numbers, to_string_column
from leveret.data.tabular.label_kernels import add_labels, add_numeric_classes
from leveret.data.tabular.tables import TableChunk, find_column, table_from_columns
from leveret.errors import DataError, SettingsError

# The column names under which `Targets` are appended to a table.
LABEL_COLUMN = "(label)"
WEIGHT_COLUMN = "(weight)"


def build_targets_table(targets: Targets, row_count: int) -> pa.Table:
    arrays = {LABEL_COLUMN: targets.labels, WEIGHT_COLUMN: targets.weights}
    columns = {name: values for name, values in arrays.items() if values is not None}
    for name, values in columns.items():
        if isinstance(values, str) or not isinstance(values, Sized) or len(values) != row_count:
            raise DataError(f"expected one {name.strip('()')} for each of the {row_count:,} rows")
    return table_from_columns(columns).combine_chunks()


def add_target_columns(schema: Schema, targets: Targets) -> Schema:
    """Point the label and weight of `schema` at the columns of `build_targets_table`."""
    return copy.replace(
        schema,
        label=schema.label if targets.labels is None else LABEL_COLUMN,
        weight=schema.weight if targets.weights is None else WEIGHT_COLUMN,
    )


def get_label_name(targets: Targets, feature_names: Sequence[str]) -> str | None:
    """Return the column in which a model trained on `targets` looks for labels in later tables."""
    series_name = getattr(targets.labels, "name", None)
    name = series_name if isinstance(series_name, str) and series_name else "label"
    return None if name in feature_names else name


def attach_labels(batch: Batch, rows: TableChunk, schema: Schema, config: ParserConfig) -> Batch:
    """Copy the labels, importances, source location and bad rows of `rows` into `batch`, and return it."""
    batch.source, batch.bytes_read, batch.skip_bad_rows = rows.source, rows.bytes_read, rows.skip_bad_rows
    if schema.label and find_column(schema.label, rows.column_names) and config.labels != "ignored":
        if config.labels == "actions":
            _attach_logged_outcomes(batch, rows, schema)
        elif config.labels == "number":
            labels = read_numeric_column(rows, schema.label, "fix the value, or use a classification task")
            batch.get_arrays()["lines"]["label"] = labels
        elif config.labels == "class" and schema.has_numeric_labels and _is_numeric(rows, schema.label):
            add_numeric_classes(batch, read_numeric_column(rows, schema.label))
        else:
            add_labels(batch, to_string_column(rows.get_column(schema.label)), config.labels)
    if schema.weight and find_column(schema.weight, rows.column_names):
        weights = read_numeric_column(rows, schema.weight)
        _reject_rows(
            rows, ~(weights >= 0), f"the weight in the column {schema.weight!r} is missing or negative"
        )
        batch.get_arrays()["lines"]["importance"] = np.fmax(weights, 0)
    for index, message in sorted(rows.bad_rows.items()):
        batch.reject_line(index, message)
    return batch


def _attach_logged_outcomes(batch: Batch, rows: TableChunk, schema: Schema) -> None:
    """Rows without an outcome are errors: dropping them would favor actions whose outcomes get lost."""
    outcome = schema.cost or schema.reward
    if not (schema.label and schema.probability and outcome):
        raise SettingsError("a bandit needs columns named by `action`, `probability`, and `cost` or `reward`")
    add_labels(batch, to_string_column(rows.get_column(schema.label)), "class")
    costs = read_numeric_column(rows, outcome) * (1 if schema.cost else -1)
    probabilities = read_numeric_column(rows, schema.probability).astype(np.float32)
    arrays = batch.get_arrays()
    entries = arrays["lines"]["entries"]
    has_action = entries["end"] > entries["start"]
    _reject_rows(rows, ~has_action, f"the action in the column {schema.label!r} is missing")
    _reject_rows(
        rows, np.isnan(costs), f"the value in the column {outcome!r} is missing; write 0 if nothing happened"
    )
    _reject_rows(
        rows,
        ~((probabilities > 0) & (probabilities <= 1)),
        f"the probability in the column {schema.probability!r} must be above 0 and at most 1",
    )
    arrays["lines"]["label"] = probabilities
    arrays["entries"]["cost"][entries["start"][has_action]] = costs[has_action]


def _reject_rows(rows: TableChunk, mask: np.ndarray, message: str) -> None:
    for index in np.flatnonzero(mask).tolist():
        rows.reject_row(index, message)


def _is_numeric(rows: TableChunk, name: str) -> bool:
    """False if a word occurs among numeric classes. It is left to the task, which may have such a class."""
    column = rows.get_column(name)
    if pa.types.is_floating(column.type):
        return True
    return not np.isinf(to_numbers(column, has_decimal_commas=rows.has_decimal_commas)).any()
