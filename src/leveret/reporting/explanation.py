"""The explanation of a model of any kind, and its text, JSON and HTML renderers.

The field names of the named tuples are the keys of `leveret explain --json`.
"""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from leveret.data.bad_rows import BadRows
from leveret.errors import SettingsError
from leveret.io.atomic import PathLike
from leveret.reporting.formatting import escape_unprintable, format_columns, format_number
from leveret.reporting.messages import format_message

type FeatureColumn = Literal["class", "feature", "effect", "weight", "rows"]

MISSING_NAMES_MESSAGE = "the model stores no feature names; pass `data`, or train with `keep_names=True`"
DEFAULT_FEATURE_COUNT = 20
DEFAULT_FEATURES_PER_CLASS = 5
_MAX_TEXT_COLLISIONS = 5
_MAX_TEXT_NAMES_PER_SLOT = 4
_MAX_PAGE_COLLISIONS = 20


class FeatureEffect(NamedTuple):
    """The global importance of one feature, as returned by `Explanation.strongest`.

    Attributes
    ----------
    name : str
        The feature's name, or `#` and its slot if names are unknown.
    of_class : object
        The class whose score it affects; None for a model with one score.
    weight : float
        The coefficient. In a network or a factorization, its average over the rows.
    effect : float
        The standard deviation of its contribution, with the sign of the weight. Without data, the weight.
    rows : int or None
        The number of rows that have the feature, if known.

    Examples
    --------
    >>> import leveret
    >>> model = leveret.Model()
    >>> report = model.learn(["3 | rooms:2", "0 | rooms:0.1"] * 50)
    >>> (feature,) = model.explain(["| rooms:2", "| rooms:3"]).strongest()
    >>> feature.name, feature.rows, feature.effect > 0
    ('rooms', 2, True)
    """

    name: str
    of_class: Any
    weight: float
    effect: float
    rows: int | None


class FeatureContribution(NamedTuple):
    """One feature's term in the score of one row.

    Attributes
    ----------
    name : str
        The feature's name.
    value : float
        Its value in the row.
    weight : float
        Its coefficient. In a network or a factorization, the contribution divided by the value.
    share : float
        The contribution: `value * weight`.

    Examples
    --------
    >>> import leveret
    >>> model = leveret.Model()
    >>> report = model.learn(["3 | rooms:2", "0 | rooms:0.1"] * 50)
    >>> (feature,) = model.shares("| rooms:2").features
    >>> feature.name, feature.value, feature.share == 2 * feature.weight
    ('rooms', 2.0, True)
    """

    name: str
    value: float
    weight: float
    share: float


class RowContributions(NamedTuple):
    """The additive decomposition of one row's score, as returned by a model's `shares`.

    Attributes
    ----------
    prediction : object
        The prediction, which the link function or the decision rule derives from the score.
    of_class : object
        The class whose score is decomposed: the positive one of two, or the best of several. None for regression.
    score : float
        The sum of `base` and all contributions.
    base : float
        The score of a row without features.
    features : list of FeatureContribution
        In decreasing order of absolute contribution.

    Examples
    --------
    >>> import leveret
    >>> model = leveret.Model()
    >>> report = model.learn("examples/tickets-train.vw")
    >>> row = model.shares("|text refund invoice")
    >>> row.of_class, sorted(feature.name for feature in row.features)
    ('billing', ['text^invoice', 'text^refund'])
    """

    prediction: Any
    of_class: Any
    score: float
    base: float
    features: list[FeatureContribution]


class HashingInfo(NamedTuple):
    """How a model maps features to the slots of its weight table."""

    bits: int
    feature_count: int  # distinct features with known names
    find_collisions: Callable[[], list[list[str]]]


class PredictionSample(NamedTuple):
    """A sample of the labeled rows, for charts.

    By `kind`, the labels and the scores are:

    - "regression": the labels and the predictions;
    - "margin" and "log-odds": whether the class is positive, and the raw scores;
    - "confidence": whether the predicted class is correct, and its probability.
    """

    kind: Literal["regression", "margin", "log-odds", "confidence"]
    labels: np.ndarray
    scores: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation:
    """The feature effects and hash collisions of a model, as returned by its `explain`.

    Features are ranked on demand, since the weights of all classes may not fit in memory at once.

    Attributes
    ----------
    summary : str
        One line that describes the model.
    example_count : int
        The number of rows that `metrics` were computed on; 0 if there are none.
    metrics : dict of str to float
        The metrics of an online model on the labeled rows of the data.
    baseline_metrics : dict of str to float
        The same for the best constant prediction, where they are known.
    bad_rows : BadRows
        The rows that were skipped.

    Examples
    --------
    >>> import leveret
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> leveret.Lasso(alpha=1.0).fit(X, y).save("diabetes.model")
    >>> explanation = leveret.load("diabetes.model").explain(X)
    >>> [feature.name for feature in explanation.strongest(2)]
    ['bmi', 's5']
    >>> explanation.collisions()
    []
    """

    summary: str
    example_count: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    baseline_metrics: dict[str, float] = field(default_factory=dict)
    bad_rows: BadRows = field(default_factory=BadRows)

    rank_features: Callable[[int], list[FeatureEffect]]
    unsupported_reason: str | None = (
        None  # why features cannot be ranked; a page still has the other sections
    )
    has_names: bool = True  # otherwise features are listed by slot
    hashing: HashingInfo | None = None  # None without hashing or without names

    columns: tuple[FeatureColumn, ...]  # of the text table
    notes: tuple[str, ...] = ()  # lines above the text table
    effect_definition: str  # a paragraph of the page
    learning_curves: Mapping[str, Sequence[tuple[int, float]]] = field(default_factory=dict)
    loss_name: str = "loss"  # of the learning curves
    prediction_sample: PredictionSample | None = None

    def __repr__(self) -> str:
        return f"<Explanation: {self.summary}>"

    @property
    def is_per_class(self) -> bool:
        """Whether each class has its own list of features."""
        return "class" in self.columns

    def strongest(self, count: int = DEFAULT_FEATURE_COUNT) -> list[FeatureEffect]:
        """Return the most important features.

        Parameters
        ----------
        count : int, default=20
            The maximum number of features, per class if the model has a score for each class.

        Returns
        -------
        list of FeatureEffect
            In decreasing order of absolute effect. With a score for each class, the features that favor the
            class most, grouped by class.
        """
        if self.unsupported_reason:
            raise SettingsError(self.unsupported_reason)
        if count < 1:
            raise SettingsError(f"`count` must be at least 1, got {count!r}")
        return self.rank_features(count)

    def collisions(self) -> list[list[str]]:
        """Return the groups of features that hash to the same slot, and so have the same weight.

        Returns
        -------
        list of list of str
            The names in each group, with the most frequent collisions first. Empty for a model without hashing.
        """
        if not self.has_names:
            raise SettingsError(MISSING_NAMES_MESSAGE)
        return self.hashing.find_collisions() if self.hashing else []

    def write_page(
        self, path: PathLike, title: str = "The model", count: int = DEFAULT_FEATURE_COUNT
    ) -> None:
        """Write a self-contained HTML page with metrics, charts, features and collisions.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        title : str, default="The model"
            The heading of the page.
        count : int, default=20
            As for `strongest`.
        """
        from leveret.reporting.pages import write_page  # noqa: PLC0415 (start-up time)

        features = [] if self.unsupported_reason else self.strongest(count)
        groups = itertools.groupby(features, lambda feature: feature.of_class)
        collisions = self.collisions() if self.hashing else []
        write_page(
            path,
            "explanation.html",
            title,
            explanation=self,
            charts=dict(_render_charts(self)),
            feature_note=format_message(_get_feature_note(self)),
            feature_groups=[(class_value, list(group)) for class_value, group in groups],
            colliding_count=sum(map(len, collisions)),
            collisions=collisions[:_MAX_PAGE_COLLISIONS],
        )


def format_explanation_json(explanation: Explanation, count: int) -> str:
    features = [feature._asdict() for feature in explanation.strongest(count)]
    collisions = explanation.collisions() if explanation.hashing else None
    return json.dumps({"features": features, "collisions": collisions})


def format_explanation_text(explanation: Explanation, count: int) -> str:
    lines = [*map(escape_unprintable, explanation.notes), _format_feature_table(explanation, count)]
    if not explanation.has_names:
        lines += ["", f"these are slots: {format_message(MISSING_NAMES_MESSAGE)}"]
    elif hashing := explanation.hashing:
        groups = explanation.collisions()
        colliding_count = sum(map(len, groups))
        lines += [
            "",
            f"{colliding_count:,} of {hashing.feature_count:,} features share a slot at {hashing.bits} bits",
        ]
        for names in groups[:_MAX_TEXT_COLLISIONS]:
            lines.append(f"  {escape_unprintable(', '.join(names[:_MAX_TEXT_NAMES_PER_SLOT]))}")
    return "\n".join(lines)


def format_contributions_json(contributions: RowContributions, count: int | None) -> str:
    """List the `count` largest contributions, or all if it is None."""
    features = [feature._asdict() for feature in contributions.features[:count]]
    return json.dumps({**contributions._asdict(), "features": features})


def format_contributions_text(contributions: RowContributions, count: int) -> str:
    rows = [["feature", "value", "weight", "share"]]
    for name, value, weight, contribution in contributions.features[:count]:
        rows.append([name, f"{value:.4g}", f"{weight:+#.3g}", f"{contribution:+#.4g}"])
    if remaining := contributions.features[count:]:
        remaining_sum = sum(feature.share for feature in remaining)
        rows.append([f"({len(remaining):,} more)", "", "", f"{remaining_sum:+#.4g}"])
    score_name = "score" if contributions.of_class is None else f"score for {contributions.of_class}"
    rows.append(["(base)", "", "", f"{contributions.base:+#.4g}"])
    rows.append([score_name, "", "", f"{contributions.score:+#.4g}"])
    prediction = contributions.prediction
    prediction_text = format_number(prediction) if isinstance(prediction, float) else str(prediction)
    return f"{format_columns(rows, '<>>>')}\nprediction: {escape_unprintable(prediction_text)}"


def _format_feature_table(explanation: Explanation, count: int) -> str:
    features, columns = explanation.strongest(count), explanation.columns
    if not features:
        return "the model has no weight for any of these features"
    rows: list[Sequence[str]] = [columns]
    for feature in features:
        cells = {
            "class": str(feature.of_class),
            "feature": feature.name,
            "effect": f"{feature.effect:+#.3g}",
            "weight": f"{feature.weight:+#.3g}",
            "rows": format_number(feature.rows or 0),
        }
        rows.append([cells[column] for column in columns])
    return format_columns(rows, "".join("<" if column in ("class", "feature") else ">" for column in columns))


def _get_feature_note(explanation: Explanation) -> str:
    if explanation.unsupported_reason:
        return f"None are listed: {explanation.unsupported_reason}."
    if not explanation.has_names:
        return f"These are slots: {MISSING_NAMES_MESSAGE}."
    return explanation.effect_definition


def _render_charts(explanation: Explanation) -> Iterator[tuple[str, str]]:
    """Yield the title and the data URI of each chart that applies."""
    from leveret.reporting import charts  # noqa: PLC0415 (start-up time)

    if any(explanation.learning_curves.values()):
        yield (
            "Learning curve",
            charts.render_learning_curve(explanation.learning_curves, explanation.loss_name),
        )
    if explanation.prediction_sample is None:
        return
    kind, labels, scores, weights = explanation.prediction_sample
    if not weights.any():
        return
    if kind == "regression":
        yield "Residuals", charts.render_residual_plot(scores, labels)
    elif kind == "confidence":
        yield "Calibration of the best class", charts.render_calibration_curve(labels, scores, weights)
    else:
        if labels.any() and not labels.all():
            yield "ROC", charts.render_roc_curve(labels, scores, weights)
        if kind == "log-odds":
            probabilities = np.exp(-np.logaddexp(0, -scores))
            yield "Calibration", charts.render_calibration_curve(labels, probabilities, weights)
