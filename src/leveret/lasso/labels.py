"""Reads labels, infers the classes, and encodes the labels as the solver's targets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leveret.data.batch import SKIPPED_KIND, Batch
from leveret.errors import DataError
from leveret.lasso.settings import LossName

type ClassLabel = float | str

_BINARY_LABELS = {-1, 0, 1, 2}


class Labels(NamedTuple):
    """The labels of consecutive rows: numbers or strings, and NaN for an unlabeled or skipped row."""

    values: np.ndarray
    weights: np.ndarray
    source: str
    line_numbers: np.ndarray | None = None

    @property
    def is_labeled(self) -> np.ndarray:
        return np.asarray(self.values == self.values)  # np.isnan rejects object arrays

    def create_error(self, row: int, message: str) -> DataError:
        if self.line_numbers is None:
            return DataError(f"row {row + 1}: {message}", self.source)
        return DataError(message, self.source, int(self.line_numbers[row]))


def extract_labels(batch: Batch) -> Labels:
    arrays = batch.get_arrays()
    lines = arrays["lines"][arrays["examples"]["start"]]
    is_valid = lines["kind"] != SKIPPED_KIND
    values: np.ndarray = np.where(is_valid, lines["label"], np.nan).astype(np.float64)
    entries = lines["entries"]
    is_string = is_valid & np.isnan(values) & (entries["end"] > entries["start"])
    if is_string.any():
        text, ranges = arrays["text"].tobytes(), arrays["entries"]["name"][entries["start"][is_string]]
        values = values.astype(object)
        values[is_string] = [
            text[start:end].decode(errors="surrogateescape") for start, end in ranges.tolist()
        ]
    line_numbers = lines["number"].astype(np.int64) + batch.first_line
    labels = Labels(values, lines["importance"].astype(np.float64), batch.source, line_numbers)
    if (has_initial := is_valid & (lines["initial"] != 0)).any():
        message = "Lasso models do not support an initial prediction; remove the label's third number"
        raise labels.create_error(has_initial.argmax(), message)
    return labels


def convert_label_array(label: ArrayLike, row_count: int, *, is_classification: bool) -> Labels:
    """Convert labels passed from Python to the values that a file would give. None and NaN mean unlabeled."""
    array = np.atleast_1d(np.asarray(label))
    if array.shape not in ((row_count,), (row_count, 1)):
        raise DataError(
            f"`label` must have one value for each of the {row_count:,} rows, got shape {array.shape}"
        )
    if is_classification:
        values = np.array([_to_file_label(value) for value in array.ravel().tolist()], object)
    else:
        try:
            values = array.ravel().astype(np.float64)
        except TypeError, ValueError:
            raise DataError("`label` must contain numbers for a regression model") from None
        if np.isinf(values).any():
            raise DataError(f"`label` contains infinity at index {np.isinf(values).argmax()}")
    return Labels(values, np.ones(row_count), "")


def infer_classes(chunks: Sequence[Labels], loss: LossName | None) -> list[ClassLabel] | None:
    """Return the two sorted classes, or None for regression. With `loss=None`, the labels determine which."""
    # The first occurrence of up to three labels, and of every string.
    locations: dict[ClassLabel, tuple[Labels, int]] = {}
    for chunk in chunks:
        if len(locations) > 2 and chunk.values.dtype != object:
            continue
        for row in np.flatnonzero(chunk.is_labeled).tolist():
            if len(locations) < 3 or isinstance(chunk.values[row], str):
                locations.setdefault(chunk.values.item(row), (chunk, row))
    if not locations:
        raise DataError("no example has a label; training requires labeled examples", chunks[0].source)
    strings = [label for label in locations if isinstance(label, str)]
    looks_binary = len(locations) == 2 and locations.keys() <= _BINARY_LABELS
    if loss == "squared" or not (loss or strings or looks_binary):
        return None
    if strings and len(strings) < len(locations):
        chunk, row = locations[strings[0]]
        raise chunk.create_error(
            row, f"the label {strings[0]!r} is a string, but other labels are numbers; use one type"
        )
    names = list(map(format_label, locations))
    if len(names) == 1:
        raise DataError(f"every label is {names[0]}; add examples of another class", chunks[0].source)
    if len(names) > 2:
        chunk, row = list(locations.values())[2]
        raise chunk.create_error(
            row,
            f"{names[2]} is a third class, after {names[0]} and {names[1]}; L1 logistic regression supports "
            "two, so use `leveret train`",
        )
    return sorted(locations)


def encode_targets(labels: Labels, classes: Sequence[ClassLabel] | None) -> np.ndarray:
    """Return the numeric labels, or -1 and 1 for the two classes. An unlabeled row gets 0."""
    if classes is None:
        return np.where(labels.is_labeled, labels.values, 0).astype(np.float64)
    negative, positive = map(_to_file_label, classes)
    is_positive, is_negative = labels.values == positive, labels.values == negative
    if positive == 1 and negative in (-1, 0):
        is_negative = (labels.values == -1) | (labels.values == 0)
    if (is_unknown := labels.is_labeled & ~is_positive & ~is_negative).any():
        row = is_unknown.argmax()
        actual = format_label(labels.values.item(row))
        raise labels.create_error(
            row, f"the label {actual} is neither {format_label(negative)} nor {format_label(positive)}"
        )
    targets: np.ndarray = is_positive.astype(np.float64) - is_negative
    return targets


def format_label(label: ClassLabel) -> str:
    return f"{label:g}" if isinstance(label, float) else repr(label)


def _to_file_label(label: ClassLabel) -> ClassLabel:
    """Return the label as the readers would parse it: "1" is 1.0, and True is "true"."""
    if isinstance(label, bool):
        return str(label).lower()
    try:
        return float(label)
    except ValueError:
        return label
    except TypeError:  # None, or pandas' NA
        return np.nan
