"""Infers unset options from dataset statistics: the task, classes, label scale, class weights and table size."""

import math

import numpy as np

from leveret.data.dataset import NO_LABELS_MESSAGE
from leveret.errors import DataError, SettingsError
from leveret.online.model_selection.stats import DatasetStats
from leveret.online.resolution import BALANCED, apply_task_defaults, needs_dataset_stats
from leveret.online.settings import Settings, TaskName
from leveret.online.tasks.class_names import sort_class_names
from leveret.online.tasks.registry import TASKS

_MIN_BITS = 20
_MAX_INTEGER_CLASSES = 1000
_MIN_EXAMPLES_PER_CLASS = 3


def infer_settings(settings: Settings, stats: DatasetStats, source_name: str = "") -> Settings:
    """Return fully resolved settings, except that balanced class weights are left to `apply_balanced_weights`."""
    if settings.class_weight == (BALANCED,):
        settings = settings.replace(class_weight=())
    if needs_dataset_stats(settings) and not stats.has_labels:
        raise DataError(NO_LABELS_MESSAGE, source_name)
    task = settings.task or _infer_task(settings, stats)
    settings = apply_task_defaults(settings.replace(task=task))
    if task == "regression":
        return _infer_label_scale(settings, stats)
    if settings.classes or not TASKS[task].has_classes:
        return settings
    classes = sort_class_names(stats.list_class_names())
    if task == "binary":
        return settings.replace(classes=_infer_binary_classes(classes, stats))
    if task == "bandit" and len(classes) == 1:
        raise DataError(
            f"the log has only the action {classes[0]!r}; list all actions in `classes` or, if each action has "
            "a line of its own, set `task='candidate-bandit'`",
            source_name,
        )
    return settings.replace(classes=classes, open_classes=True)


def apply_balanced_weights(settings: Settings, class_totals: np.ndarray) -> Settings:
    """Give every class the same total importance weight, and keep the overall total."""
    if settings.task is None or not TASKS[settings.task].has_single_class:
        raise SettingsError(f"`class_weight='balanced'` is not supported with `task={settings.task!r}`")
    mean_total = class_totals.sum() / max(np.count_nonzero(class_totals), 1)
    totals = zip(settings.classes, class_totals, strict=True)
    return settings.replace(
        class_weight=tuple(f"{name}:{mean_total / total:.6g}" for name, total in totals if total)
    )


def choose_bits(settings: Settings, stats: DatasetStats, sample_fraction: float = 1.0) -> int:
    """Allow 32 slots per distinct feature up to 24 bits, then 4 slots up to 26 bits."""
    feature_count = stats.estimate_distinct_features(sample_fraction)
    if settings.cross or settings.ngram or settings.affix:  # they add an unknown number of features
        feature_count = max(feature_count, min(stats.feature_count / sample_fraction, 2**19))
    required_bits = math.ceil(math.log2(feature_count + 1))
    return max(_MIN_BITS, min(required_bits + 5, 24), min(required_bits + 2, 26))


def find_inconsistent_labels(stats: DatasetStats) -> list[DataError]:
    """Without an explicit task, a label unlike the others is far more likely a typo than a class."""
    errors = []
    first_spellings: dict[str, str] = {}
    for label, location in sorted(stats.string_labels.items(), key=lambda item: item[1]):
        first_spelling = first_spellings.setdefault(label.casefold(), label)
        if ("," in label or ":" in label) and " " not in label:
            problem = (
                "is neither a number nor one class; write decimals with a point, or set `task` to "
                "multilabel (1,5), costs (1:0.5) or bandit (1:0.5:0.2)"
            )
        elif stats.numeric_label_count >= stats.string_label_count:
            problem = "is not a number like the others; fix it, or set `task`"
        elif label != first_spelling and len(label) > 1:  # single letters may well be distinct classes
            problem = (
                f"differs from {first_spelling!r} only in letter case; use one spelling, or set "
                "`task='multiclass'` to keep them apart"
            )
        else:
            continue
        errors.append(location.create_error(f"the label {label!r} {problem}"))
    return errors


def _infer_task(settings: Settings, stats: DatasetStats) -> TaskName:
    if settings.classes:
        return "binary" if len(settings.classes) == 2 and not settings.reduction else "multiclass"
    if errors := find_inconsistent_labels(stats):
        raise errors[0]
    values = set(stats.numeric_labels)
    if values and settings.loss in TASKS["regression"].reductions[None].losses and not settings.reduction:
        return "regression"
    implies_classes = bool(stats.string_labels or settings.loss or settings.reduction or settings.prediction)
    has_two_classes = stats.distinct_label_count == 2 and (implies_classes or values <= {-1, 0, 1, 2})
    if not settings.reduction and (has_two_classes or (settings.loss and values and values <= {-1, 0, 1})):
        return "binary"
    # With latent factors, small integers are ratings.
    is_multiclass = implies_classes or (_are_class_numbers(stats) and not settings.has_factors)
    return "multiclass" if is_multiclass else "regression"


def _are_class_numbers(stats: DatasetStats) -> bool:
    """Whether the labels are recurring integers that count up from 0 or 1 with few gaps."""
    values = stats.numeric_labels
    are_dense = all(value.is_integer() and 0 <= value <= 3 * len(values) for value in values)
    recur = stats.numeric_label_count >= _MIN_EXAMPLES_PER_CLASS * len(values)
    return are_dense and recur and 2 < len(values) <= _MAX_INTEGER_CLASSES


def _infer_binary_classes(classes: tuple[str, ...], stats: DatasetStats) -> tuple[str, ...]:
    if not stats.string_labels and set(stats.numeric_labels) <= {-1, 0, 1}:
        return ("0", "1") if 0 in stats.numeric_labels else ("-1", "1")
    if len(classes) != 2:
        locations = sorted([*stats.numeric_labels.values(), *stats.string_labels.values()])
        raise locations[min(2, len(locations) - 1)].create_error(
            f"`task='binary'` requires two classes, got {len(classes):,} distinct labels; fix the labels"
        )
    return classes


def _infer_label_scale(settings: Settings, stats: DatasetStats) -> Settings:
    """Labels are standardized, so that one learning rate suits any unit."""
    if settings.label_scale is not None or settings.link != "identity":
        return settings.replace(
            label_center=settings.label_center or 0.0, label_scale=settings.label_scale or 1.0
        )
    center = settings.label_center
    if center is None:
        has_free_intercept = settings.intercept and not settings.initial_intercept
        center = stats.label_mean if has_free_intercept and stats.numeric_label_count > 1 else 0.0
    scale = (stats.label_std**2 + (stats.label_mean - center) ** 2) ** 0.5
    return settings.replace(label_center=center, label_scale=scale if scale > 1e-30 else 1.0)
