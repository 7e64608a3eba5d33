"""Matplotlib figures. Matplotlib is an optional extra, imported only when a figure is requested."""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from leveret.errors import SettingsError
from leveret.io.atomic import PathLike, atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from scipy.sparse import csr_array

_FORMATS = ("png", "svg", "pdf")
_MAX_LINES = 200
_MAX_LEGEND_ENTRIES = 10


def require_matplotlib() -> ModuleType:
    """Return the `matplotlib` package, or raise an error with installation instructions."""
    try:
        import matplotlib.figure  # noqa: PLC0415 (optional extra)
    except ImportError:
        raise SettingsError("plots require Matplotlib; run: pip install 'leveret[plots]'") from None
    return matplotlib


def create_figure(width_inches: float, height_inches: float) -> Figure:
    figure: Figure = require_matplotlib().figure.Figure((width_inches, height_inches), layout="constrained")
    return figure


def validate_plot_path(path: PathLike) -> None:
    """Raise, before any work is done, if a plot cannot be written to `path`."""
    if _get_format(path) not in _FORMATS:
        raise SettingsError(f"{path}: a plot's file name must end in one of .{', .'.join(_FORMATS)}")
    require_matplotlib()


def save_figure(figure: Figure, path: PathLike) -> None:
    with atomic_write(path) as stream:
        figure.savefig(stream, format=_get_format(path), dpi=150)


def _get_format(path: PathLike) -> str:
    return Path(path).suffix[1:].lower()


def plot_regularization_path(
    alphas: np.ndarray,
    coefficients: csr_array,
    get_feature_name: Callable[[int], str] = str,
    validation_curve: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None,
    selected_alpha: float | None = None,
) -> Figure:
    """Plot the coefficients of the first features to enter the path. `coefficients` has a row for each alpha.

    `validation_curve` holds alphas, the mean validation loss at each, and its standard error.
    """
    figure = create_figure(9, 7 if validation_curve else 4.5)
    axes = figure.subplots(2 if validation_curve else 1, sharex=True, squeeze=False)[:, 0]
    active_features, entry_positions = np.unique(coefficients.indices, return_index=True)
    features = active_features[np.argsort(entry_positions)[:_MAX_LINES]]
    weights = coefficients[:, features].toarray()
    axes[0].plot(alphas, np.zeros(len(alphas)), color="black", linewidth=0.5)
    axes[0].plot(alphas, weights[:, _MAX_LEGEND_ENTRIES:], color="0.8", linewidth=0.7)
    if lines := axes[0].plot(alphas, weights[:, :_MAX_LEGEND_ENTRIES]):
        labels = [get_feature_name(feature)[:40] for feature in features[:_MAX_LEGEND_ENTRIES]]
        legend = axes[0].legend(
            lines, labels, title="First to enter", loc="upper left", bbox_to_anchor=(1, 1)
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes[0].set(ylabel="weight", xscale="log")
    if len(features) < len(active_features):
        axes[0].set_title(f"The first {len(features)} of {len(active_features):,} features")
    axes[0].invert_xaxis()
    if validation_curve:
        validated_alphas, mean, standard_error = validation_curve
        axes[1].fill_between(validated_alphas, mean - standard_error, mean + standard_error, alpha=0.25)
        axes[1].plot(validated_alphas, mean)
        axes[1].set(ylabel="validation loss ± one standard error")
    if selected_alpha:
        for subplot in axes:
            subplot.axvline(selected_alpha, color="black", linestyle=":")
    axes[-1].set(xlabel="alpha")
    return figure
