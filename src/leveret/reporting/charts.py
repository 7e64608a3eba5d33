"""Charts for HTML pages, as SVG data URIs. Their colors suit light and dark themes."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from leveret.reporting.plots import create_figure, require_matplotlib

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FOREGROUND = "#7d8590"
_STYLE = {
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _FOREGROUND
    ),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "svg.hashsalt": "",  # makes the output deterministic
}
_BLUE, _ORANGE = "#3b82d6", "#e08a2e"
_MAX_POINTS = 1000


def render_learning_curve(curves: Mapping[str, Sequence[tuple[int, float]]], loss: str) -> str:
    def draw_chart(axes: Axes) -> None:
        for (name, points), color, style in zip(curves.items(), (_BLUE, _ORANGE), ("-", ".-"), strict=False):
            if points:
                axes.plot(*zip(*points, strict=True), style, color=color, label=name)
        axes.set(xscale="log", xlabel="training examples", ylabel=loss, ylim=0)
        axes.legend()

    return _render_svg(draw_chart)


def render_roc_curve(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> str:
    from sklearn import metrics  # noqa: PLC0415 (start-up time)

    false_positive_rates, true_positive_rates, _ = metrics.roc_curve(
        is_positive, scores, sample_weight=weights
    )
    indices = (
        np.linspace(0, len(true_positive_rates) - 1, min(len(true_positive_rates), _MAX_POINTS))
        .round()
        .astype(int)
    )
    return _render_with_diagonal(
        false_positive_rates[indices],
        true_positive_rates[indices],
        "-",
        "false positive rate",
        "true positive rate",
    )


def render_calibration_curve(is_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> str:
    """Uses ten quantile bins of the predicted probability."""
    order = np.argsort(probabilities)
    has_weight = weights[order] > 0
    order = order[has_weight]
    groups = np.array_split(order, min(10, len(order)))
    predicted, observed = (
        np.array([np.average(values[group], weights=weights[group]) for group in groups])
        for values in (probabilities, is_true)
    )
    return _render_with_diagonal(predicted, observed, "o-", "predicted probability", "observed frequency")


def render_residual_plot(predictions: np.ndarray, labels: np.ndarray) -> str:
    def draw_chart(axes: Axes) -> None:
        indices = slice(None, None, len(labels) // _MAX_POINTS + 1)
        axes.axhline(0, color=_FOREGROUND, linestyle=":")
        axes.plot(predictions[indices], (labels - predictions)[indices], ".", color=_BLUE, alpha=0.4)
        axes.set(xlabel="prediction", ylabel="label − prediction")

    return _render_svg(draw_chart)


def _render_with_diagonal(
    x_values: np.ndarray, y_values: np.ndarray, style: str, xlabel: str, ylabel: str
) -> str:
    def draw_chart(axes: Axes) -> None:
        axes.plot(x_values, y_values, style, color=_BLUE)
        axes.axline((x_values[0], x_values[0]), slope=1, color=_FOREGROUND, linestyle=":")
        axes.set(xlabel=xlabel, ylabel=ylabel)

    return _render_svg(draw_chart)


def _render_svg(draw_chart: Callable[[Axes], None]) -> str:
    image = io.BytesIO()
    with require_matplotlib().rc_context(_STYLE):
        figure = create_figure(3.8, 3.2)
        draw_chart(figure.subplots())
        figure.savefig(image, format="svg", transparent=True, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
