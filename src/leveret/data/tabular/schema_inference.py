"""Infers the kind and scaling of each column from a sample of the table."""

import copy
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from leveret.data.schema import COLUMN_KINDS, Column, ColumnKind, ColumnRoles, Schema
from leveret.data.tabular.arrow_columns import (
    is_list_type,
    to_numbers,
    to_string_column,
    to_strings,
    to_timestamps,
)
from leveret.data.tabular.sample import TableSample
from leveret.data.tabular.scaling import apply_symmetric_log, fit_column_scaling, mask_overflow
from leveret.data.tabular.tables import format_names, resolve_column
from leveret.errors import DataError

_MAX_STRINGS_EXAMINED = 300
_MIN_MATCH_FRACTION = 0.8  # of a column's values; the others are treated as errors
_SKEWNESS_THRESHOLD = 2.0
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|code|zip|zipcode|postcode|key|sku))$|[a-z](Id|ID|Code)$")
_FORMATTED_NUMBER = re.compile(
    r"[-+−(<>≤≥~]? ?[$€£¥]? ?(?P<digits>\d+|\d{1,3}([,.'\s]\d{3})+)([.,]\d+)?"
    r"( ?[-−$€£¥%)]| (?i:[kmc]?[gml]|km|m?s|min|h|[kmg]b|usd|eur|gbp))?"
)
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_LOCALIZED_DATE = re.compile(
    r"(\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d\d?[- ]\w{3,9}[- ]\d{4}|\w{3,9} \d\d?, \d{4})( .*)?"
)
_ISO_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")


def infer_schema(sample: TableSample, roles: ColumnRoles, is_ignored: Callable[[str], bool]) -> Schema:
    """Infer a schema for the columns that have no role. Kinds set in `roles` take precedence."""

    def resolve_name(name: str | None) -> str | None:
        return name and resolve_column(name, sample.column_names, sample.source)

    label = resolve_name(roles.label or roles.action)
    if not label:
        message = f"set `label` to the column to predict; the columns are {format_names(sample.column_names)}"
        raise DataError(message, sample.source)
    weight, id_column = resolve_name(roles.weight), resolve_name(roles.id)
    explicit_kinds = {
        resolve_name(name): kind
        for kind in COLUMN_KINDS
        for name in roles.get_names(kind, sample.column_names)
    }
    labels = sample.get_column(label)
    label_numbers = to_numbers(labels, has_decimal_commas=sample.has_decimal_commas)
    has_numeric_labels = not pa.types.is_boolean(labels.type) and _is_mostly_numeric(label_numbers)
    probability, cost, reward = map(resolve_name, (roles.probability, roles.cost, roles.reward))
    if outcome := cost or reward:
        outcomes = to_numbers(sample.get_column(outcome), has_decimal_commas=sample.has_decimal_commas)
        target = mask_overflow(outcomes)
    elif has_numeric_labels:
        target = mask_overflow(label_numbers)
    else:
        target = _encode_majority_class(labels)
    role_columns = (label, weight, id_column, probability, cost, reward)
    names = [name for name in sample.column_names if name not in role_columns]
    columns = [
        _infer_column(sample, name, explicit_kinds.get(name), roles.date_format, target)
        for name in names
        if not is_ignored(name)
    ]
    if not columns:
        raise DataError(
            f"there is no column to learn from besides {label!r}; check the separator", sample.source
        )
    return Schema(
        tuple(columns),
        tuple(names),
        label=label,
        has_numeric_labels=has_numeric_labels,
        weight=weight,
        id=id_column,
        date_format=roles.date_format,
        probability=probability,
        cost=cost,
        reward=reward,
    )


def _is_mostly_numeric(numbers: np.ndarray) -> bool:
    """`numbers` is a result of `to_numbers`; missing values do not count."""
    non_missing_count = np.count_nonzero(~np.isnan(numbers))
    return bool(np.count_nonzero(np.isfinite(numbers)) >= max(_MIN_MATCH_FRACTION * non_missing_count, 1))


def _encode_majority_class(labels: pa.Array) -> np.ndarray:
    """Return 1 for the rows of the most frequent class and 0 for the others."""
    hashes = to_string_column(labels).hash_categories(0)
    classes, counts = np.unique(hashes, return_counts=True)
    return np.isin(hashes, classes[counts.argsort()[-1:]]).astype(np.float64)


def _infer_column(
    sample: TableSample,
    name: str,
    explicit_kind: ColumnKind | None,
    date_format: str | None,
    target: np.ndarray,
) -> Column:
    try:
        cells = sample.get_column(name)
        numbers = to_numbers(cells, has_decimal_commas=sample.has_decimal_commas)
        if explicit_kind:
            kind = explicit_kind
        elif sample.is_categorical(name):
            kind = "category"
        else:
            kind = _infer_kind(name, cells, numbers, date_format)
        if kind == "number" and sample.has_decimal_commas:
            _check_decimal_separator(cells)
    except DataError as error:
        raise DataError(f"the column {name!r} {error.message}", sample.source) from None
    column = Column(name, kind, has_missing_values=bool(np.isnan(numbers).any()))
    if kind == "date":
        seconds = mask_overflow(to_timestamps(cells, date_format))
        has_hours = bool((seconds % 86400 > 0).any())
        return copy.replace(column, scaling=fit_column_scaling(seconds), has_hours=has_hours)
    if kind == "number":
        numbers = mask_overflow(numbers)
        has_levels = explicit_kind is None and _has_significant_levels(numbers, target)
        return _fit_numeric_scalings(copy.replace(column, has_levels=has_levels), numbers)
    return column


def _infer_kind(name: str, cells: pa.Array, numbers: np.ndarray, date_format: str | None) -> ColumnKind:
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return "date"
    if is_list_type(cells.type):
        if pa.types.is_floating(cells.type.value_type):
            raise DataError("holds lists of numbers; use one column per number, or exclude it with `ignore`")
        return "text"
    if pa.types.is_boolean(cells.type):
        return "category"
    if _is_mostly_numeric(numbers):
        return "category" if _is_identifier_column(name, numbers[np.isfinite(numbers)]) else "number"
    non_missing = np.flatnonzero(~np.isnan(numbers))
    strings = to_strings(cells)
    indices = non_missing[:: len(non_missing) // _MAX_STRINGS_EXAMINED + 1].tolist()
    return _infer_string_kind([strings[index].as_py().strip() for index in indices], date_format)


def _infer_string_kind(strings: list[str], date_format: str | None) -> ColumnKind:
    def is_mostly(match: Callable[[str], object]) -> bool:
        return sum(bool(match(text)) for text in strings) >= max(_MIN_MATCH_FRACTION * len(strings), 1)

    if is_mostly(_ISO_DATE.match):
        return "date"
    if is_mostly(_LOCALIZED_DATE.fullmatch):
        if date_format:
            return "date"
        raise DataError(
            f"has dates such as {strings[0]!r}; set their format, as in `date_format='%d/%m/%Y'`, "
            "or list the column in `category`"
        )
    distinct_count = len(set(strings))
    if is_mostly(_FORMATTED_NUMBER.fullmatch) and distinct_count > min(20, len(strings) / 2):
        formatted = [text for text in strings if not _PLAIN_NUMBER.fullmatch(text)] or strings
        example = max(filter(_FORMATTED_NUMBER.fullmatch, formatted), key=len, default=formatted[0])
        raise DataError(
            f"has numbers written as {example!r}; save them as in -1234.5, without units, "
            "thousands separators or decimal commas, or list the column in `category`"
        )
    # In scripts without spaces, two characters count as a word.
    word_count = sum(len(text.split()) + len(re.findall("[\u3040-\u9fff]", text)) // 2 for text in strings)
    min_words_per_cell = 2 if distinct_count > len(strings) / 2 else 6
    return "text" if strings and word_count >= min_words_per_cell * len(strings) else "category"


def _check_decimal_separator(cells: pa.Array) -> None:
    strings = [text or "" for text in cells.to_pylist()]
    with_point = next((text for text in strings if "." in text), None)
    with_comma = next((text for text in strings if "," in text), None)
    if with_point and with_comma:
        raise DataError(
            f"has both {with_point!r} and {with_comma!r}; save its numbers without thousands separators"
        )


def _is_identifier_column(name: str, numbers: np.ndarray) -> bool:
    """Integers are identifiers if the name says so, or if the modes are far more frequent than adjacent values.

    Measurements have such peaks too, but at round numbers and at the ends of their range.
    """
    if (numbers != np.floor(numbers)).any():
        return False
    if _IDENTIFIER_NAME.search(name):
        return True
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) < 10 or values[0] < 0:
        return False
    mode_indices = np.argsort(-counts, kind="stable")[: min(20, len(values) // 2)]
    step = np.gcd.reduce(np.diff(values).clip(max=2**62).astype(np.int64))

    def get_counts(queries: np.ndarray) -> np.ndarray:
        indices = np.searchsorted(values, queries).clip(max=len(values) - 1)
        return np.where(values[indices] == queries, counts[indices], 0)

    modes = values[mode_indices]
    neighbor_counts = np.minimum(get_counts(modes - step), get_counts(modes + step))
    is_peak = counts[mode_indices] >= 4 * neighbor_counts + 8
    is_round = (modes % 5 == 0) | (modes % 10 == 9)
    is_sparse_range = values[-1] - values[0] > 10 * step * len(values) and values[len(values) // 10] >= 100
    return bool(is_peak.mean() > 0.6 and is_round.mean() < 0.7 and is_sparse_range)


def _has_significant_levels(numbers: np.ndarray, target: np.ndarray) -> bool:
    """Lack-of-fit F test: do repeated integer values predict `target` better than a linear fit does?"""
    is_valid = ~np.isnan(numbers + target)
    numbers, target = numbers[is_valid], target[is_valid]
    if (numbers != np.floor(numbers)).any():
        return False
    levels, level_indices, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if not 2 < len(levels) <= len(numbers) / 3:
        return False
    numbers, target = numbers - numbers.mean(), target - target.mean()
    residuals = target - numbers * (numbers * target).sum() / (numbers**2).sum()
    lack_of_fit = (np.bincount(level_indices, residuals) ** 2 / counts).sum()
    pure_error = max((residuals**2).sum() - lack_of_fit, 1e-9 * (target**2).sum())
    degrees_of_freedom = len(levels) - 2
    critical_value = 1 + 5 * (2 / degrees_of_freedom) ** 0.5
    return bool(lack_of_fit / degrees_of_freedom > critical_value * pure_error / (len(numbers) - len(levels)))


def _fit_numeric_scalings(column: Column, numbers: np.ndarray) -> Column:
    """Fit the scaling of the values and, if they are skewed, of their logarithms."""
    scaling = fit_column_scaling(numbers)
    inliers = numbers[(numbers >= scaling.low) & (numbers <= scaling.high) & (numbers != 0)]
    if len(inliers) < 30:
        return copy.replace(column, scaling=scaling)
    deviations = inliers - inliers.mean()
    squares = deviations * deviations
    if abs((squares * deviations).mean()) <= _SKEWNESS_THRESHOLD * squares.mean() ** 1.5:
        return copy.replace(column, scaling=scaling)
    log_unit = float(np.sort(np.abs(inliers))[len(inliers) // 10])
    log_scaling = fit_column_scaling(apply_symmetric_log(numbers, log_unit))
    return copy.replace(column, scaling=scaling, log_unit=log_unit, log_scaling=log_scaling)
