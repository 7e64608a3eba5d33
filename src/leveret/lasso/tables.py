"""Table schemas for a linear model: one feature per numeric column, in its own unit, and one per category."""

from collections.abc import Iterable, Sequence
from copy import replace

import numpy as np

from leveret.data.schema import Column, Schema
from leveret.data.tabular.scaling import Scaling

_UNBOUNDED = float(np.finfo(np.float32).max)
_FEATURE_NAME_BY_KIND = {"number": "value", "date": "trend"}
_UNIT_BY_KIND = {"number": 1.0, "date": 86400.0}


def to_linear_schema(schema: Schema, *, center: bool) -> Schema:
    """Remove the clipping, logarithms and levels that the online learner applies to numeric columns."""

    def convert_column(column: Column) -> Column:
        if column.scaling is None:
            return column
        scaling = _create_scaling(column.scaling.center * center, _UNIT_BY_KIND[column.kind])
        return replace(column, scaling=scaling, log_scaling=None, has_levels=False)

    return replace(schema, columns=tuple(map(convert_column, schema.columns)))


def create_numeric_schema(names: Sequence[str], means: Iterable[float], label: str | None) -> Schema:
    columns = tuple(
        Column(name, "number", scaling=_create_scaling(mean)) for name, mean in zip(names, means, strict=True)
    )
    return Schema(columns, tuple(names), label=label)


def drop_unused_columns(schema: Schema, feature_names: Sequence[str]) -> Schema:
    """Keep only the columns that produce these features, so that data to predict may omit the others."""
    prefixes = {name[:index] for name in feature_names for index, char in enumerate(name) if char == "^"}
    columns = tuple(column for column in schema.columns if column.name.strip() in prefixes)
    return replace(schema, columns=columns or schema.columns[:1])


def get_feature_name(column: Column) -> str:
    """Return the table reader's name for the value of a numeric or date column."""
    return f"{column.name.strip()}^{_FEATURE_NAME_BY_KIND[column.kind]}"


def get_centers(schema: Schema | None, feature_names: Sequence[str]) -> np.ndarray:
    """Return what the reader subtracts from each feature. Centering preserves digits and imputes missing values."""
    columns = schema.columns if schema else ()
    centers = {
        get_feature_name(column): column.scaling.center / column.scaling.scale
        for column in columns
        if column.scaling
    }
    return np.array([centers.get(name, 0.0) for name in feature_names])


def get_display_names(schema: Schema | None) -> dict[str, str]:
    """Map the feature of each numeric column to the column's name."""
    columns = schema.columns if schema else ()
    return {get_feature_name(column): column.name.strip() for column in columns if column.kind == "number"}


def _create_scaling(center: float, unit: float = 1.0) -> Scaling:
    return Scaling(float(center), unit, -_UNBOUNDED, _UNBOUNDED)
