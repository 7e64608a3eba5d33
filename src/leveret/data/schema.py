"""The meaning of each column of a table: as the user specifies it, and as a model stores it."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np

from leveret.data.config import encode_namespace
from leveret.data.tabular.scaling import Scaling
from leveret.data.tabular.tables import find_column
from leveret.errors import SettingsError
from leveret.options import ValidatedConfig, option

ColumnKind = Literal["number", "category", "text", "date"]
COLUMN_KINDS: tuple[ColumnKind, ...] = get_args(ColumnKind)


@dataclass(frozen=True, kw_only=True)
class ColumnRoles(ValidatedConfig):
    """The roles of a table's columns. The kind of a column that is not named here is inferred."""

    label: str | None = option(None, "Label (target) column of a table.")
    weight: str | None = option(None, "Column with each row's importance (sample weight).", topic="tables")
    id: str | None = option(None, "Column that identifies a row; it becomes the row's tag.", topic="tables")
    action: str | None = option(None, "Column of a bandit log with the chosen action.", topic="bandits")
    probability: str | None = option(
        None, "Column with the chosen action's probability (propensity).", topic="bandits"
    )
    cost: str | None = option(None, "Column with the action's cost; lower is better.", topic="bandits")
    reward: str | None = option(None, "Column with the action's reward; higher is better.", topic="bandits")
    number: tuple[str, ...] = option((), "Read this column as numeric.", topic="tables")
    category: tuple[str, ...] = option((), "Read this column as categorical.", topic="tables")
    text: tuple[str, ...] = option((), "Read this column as free text.", topic="tables")
    date: tuple[str, ...] = option((), "Read this column as dates.", topic="tables")
    date_format: str | None = option(
        None, "The strptime format of dates, such as %d/%m/%Y; by default ISO 8601.", topic="tables"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        bandit_columns = [self.action, self.probability, self.cost, self.reward]
        has_one_outcome = bool(self.cost) != bool(self.reward)
        if any(bandit_columns) and (self.label or not (self.action and self.probability and has_one_outcome)):
            raise SettingsError(
                "a bandit log requires columns for the action, its probability and its outcome: "
                "set `action`, `probability` and either `cost` or `reward`, and omit `label`"
            )
        feature_columns = [name for kind in COLUMN_KINDS for name in getattr(self, kind)]
        names = [self.label, self.weight, self.id, *feature_columns, *bandit_columns]
        for name in filter(None, names):
            if names.count(name) > 1:
                raise SettingsError(f"the column {name!r} is given two roles; keep one")

    def get_names(self, kind: ColumnKind, table_names: Sequence[str]) -> list[str]:
        """Return the columns declared as `kind`. "a,b" means two columns, unless one has exactly that name."""
        names: list[str] = []
        for name in getattr(self, kind):
            names += [name] if find_column(name, table_names) else name.split(",")
        return names


class Targets(NamedTuple):
    """Labels and importances that are passed as arrays, separately from the rows."""

    labels: Any = None
    weights: Any = None

    @property
    def is_provided(self) -> bool:
        return self.labels is not None or self.weights is not None


NO_TARGETS = Targets()


@dataclass(frozen=True)
class Column:
    """How one column is encoded as features."""

    name: str
    kind: ColumnKind
    has_missing_values: bool = False  # in the training data
    scaling: Scaling | None = None  # of a number, or of a date's seconds
    # A skewed number is also encoded by its logarithm:
    log_unit: float = 1.0
    log_scaling: Scaling | None = None
    has_levels: bool = False  # a number is also encoded as a category
    has_hours: bool = False  # a date includes the time of day

    def to_header(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "has_gaps": self.has_missing_values,
            "scaling": _scaling_to_header(self.scaling),
            "log_unit": self.log_unit,
            "log_scaling": _scaling_to_header(self.log_scaling),
            "has_levels": self.has_levels,
            "has_hours": self.has_hours,
        }

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Self:
        column = cls(
            name=header["name"],
            kind=header["kind"],
            has_missing_values=header.get("has_gaps", False),
            scaling=_scaling_from_header(header["scaling"]),
            log_unit=header.get("log_unit", 1.0),
            log_scaling=_scaling_from_header(header["log_scaling"]),
            has_levels=header.get("has_levels", False),
            has_hours=header.get("has_hours", False),
        )
        is_scaled = column.kind in ("number", "date")
        if column.kind not in COLUMN_KINDS or is_scaled != bool(column.scaling) or not column.name.strip():
            raise ValueError(f"the column {column.name!r} has an invalid name, kind or scaling")
        return column


@dataclass(frozen=True)
class Schema:
    """How rows become features: by their `columns` or, for a matrix of this `width`, by position."""

    columns: tuple[Column, ...] = ()
    names: tuple[str, ...] = ()  # of all columns, including ignored ones, in table order
    width: int | None = None
    scaling: Scaling | None = None  # of a dense matrix
    is_crossed: bool = False  # of a matrix
    label: str | None = None
    has_numeric_labels: bool = False
    weight: str | None = None
    id: str | None = None
    date_format: str | None = None
    # For a bandit log, whose `label` is the action:
    probability: str | None = None
    cost: str | None = None
    reward: str | None = None

    @property
    def hashes_columns(self) -> bool:
        """Whether a matrix's column indices are hashed.

        Otherwise the index is the hash, as in svmlight; but such small hashes collide with their crosses.
        """
        return self.is_crossed or self.scaling is not None

    def get_names(self, kind: ColumnKind) -> list[str]:
        return [column.name for column in self.columns if column.kind == kind]

    def find_unknown_namespaces(self, namespaces: Iterable[str]) -> list[str]:
        """Return the `namespaces` that are not the name of a column."""
        column_namespaces = {name.strip().encode() for name in self.names}
        return [name for name in namespaces if encode_namespace(name) not in column_namespaces]

    def with_roles(self, roles: ColumnRoles) -> Schema:
        """Return a copy with the roles that are set in `roles`. The kinds of the columns cannot change."""
        for kind in COLUMN_KINDS:
            for name in roles.get_names(kind, self.names):
                if not find_column(name, self.get_names(kind)):
                    raise SettingsError(
                        f"the model did not learn {name!r} as a {kind} column; "
                        f"omit `{kind}={name!r}`, or train a new model"
                    )
        schema = copy.replace(
            self,
            label=roles.label or roles.action or self.label,
            weight=roles.weight or self.weight,
            id=roles.id or self.id,
            date_format=roles.date_format or self.date_format,
        )
        if roles.action:
            return copy.replace(schema, probability=roles.probability, cost=roles.cost, reward=roles.reward)
        return schema

    def to_header(self) -> dict[str, Any]:
        return {
            "columns": [column.to_header() for column in self.columns],
            "names": self.names,
            "width": self.width,
            "scaling": _scaling_to_header(self.scaling),
            "is_crossed": self.is_crossed,
            "label": self.label,
            "has_numeric_labels": self.has_numeric_labels,
            "weight": self.weight,
            "id": self.id,
            "date_format": self.date_format,
            "probability": self.probability,
            "cost": self.cost,
            "reward": self.reward,
        }

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Self:
        """Older files lack the keys that were added later, which then take their defaults."""
        return cls(
            columns=tuple(map(Column.from_header, header["columns"])),
            names=tuple(header["names"]),
            width=header.get("width"),
            scaling=_scaling_from_header(header["scaling"]),
            is_crossed=header.get("is_crossed", False),
            label=header.get("label"),
            has_numeric_labels=header.get("has_numeric_labels", False),
            weight=header.get("weight"),
            id=header.get("id"),
            date_format=header.get("date_format"),
            probability=header.get("probability"),
            cost=header.get("cost"),
            reward=header.get("reward"),
        )


def _scaling_to_header(scaling: Scaling | None) -> list[Any] | None:
    if scaling is None:
        return None
    return [
        np.asarray(field).tolist() for field in (scaling.center, scaling.scale, scaling.low, scaling.high)
    ]


def _scaling_from_header(fields: list[Any] | None) -> Scaling | None:
    if fields is None:
        return None
    center, scale, low, high = fields
    return Scaling(center=center, scale=scale, low=low, high=high).validate()
