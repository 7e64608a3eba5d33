"""Writes a learner in Vowpal Wabbit's text format, for --readable_model and --invert_hash."""

import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from leveret.online.learner import Learner
from leveret.online.optimizers.accumulators import get_intercept_slot
from leveret.online.optimizers.optimizer import Optimizer
from leveret.online.scorers.state import compute_effective_weights
from leveret.online.vw.audit import SlotNameCollector, format_weight_rows
from leveret.online.vw.binary_format import StoredFlag, format_stored_flags
from leveret.online.vw.flags import split_namespaces
from leveret.online.vw.settings_to_flags import convert_settings

# Vowpal Wabbit lists these only if they are given.
_DEFAULT_FLAGS = {StoredFlag("hash", "strings"), StoredFlag("hash_seed", "0"), StoredFlag("link", "identity")}
_CROSS_FLAG_BY_ORDER = {2: "quadratic", 3: "cubic"}


class RunCounters(NamedTuple):
    """The totals of a run that a resumable model lists. They exclude held-out examples."""

    example_count: int
    feature_count: int
    pass_count: int
    weight: float
    labeled_weight: float
    label_sum: float
    loss_sum: float
    loss_since_last_row: float  # of the progress table
    next_row_weight: float


def write_readable_model(
    stream: BinaryIO, learner: Learner, counters: RunCounters | None, *, include_names: bool
) -> None:
    """List the weights that are non-zero after penalties and, with `counters`, the training state.

    `include_names` requires that the learner's observer is a `SlotNameCollector`.
    """
    settings, optimizer = learner.settings, learner.optimizers["weights"]
    header = "\n".join(_format_header(learner))
    lines = [header, f"Checksum: {zlib.crc32(header.encode())}", ":1" if counters else ":0"]
    state_indices = [0]
    if counters:
        lines += _format_counters(learner, counters)
        if settings.adaptive:
            state_indices.append(1)
        if settings.normalized:
            state_indices.append(2)
    stream.write("\n".join([*lines, ""]).encode())
    names = learner.observer if include_names else None
    assert names is None or isinstance(names, SlotNameCollector)
    for slots, rows in _iter_effective_rows(optimizer):
        stream.write(format_weight_rows(optimizer, slots, rows[:, state_indices], names))


def _iter_effective_rows(optimizer: Optimizer) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for slots, rows in optimizer.weights.iter_chunks():
        rows[:, 0] = compute_effective_weights(optimizer, rows)
        yield slots, rows
    if optimizer.weights.has_own_intercept:
        yield (
            np.array([get_intercept_slot(optimizer.weights)], np.uint32),
            optimizer.arrays["intercept"][None],
        )


def _format_header(learner: Learner) -> list[str]:
    min_label, max_label = learner.scorer.arrays["limits"]
    flags = [
        _shorten_cross(flag)
        for flag in convert_settings(learner.settings).flags
        if flag not in _DEFAULT_FLAGS
    ]
    ngrams, skips = ([f"{flag.value} " for flag in flags if flag.name == name] for name in ("ngram", "skips"))
    return [
        "Version Leveret",
        "Id ",
        f"Min label:{min_label:g}",
        f"Max label:{max_label:g}",
        f"bits:{learner.settings.bits}",
        "lda:0",
        f"{len(ngrams)} ngram:{''.join(ngrams)}",
        f"{len(skips)} skip:{''.join(skips)}",
        f"options:{format_stored_flags(flags)}",
    ]


def _shorten_cross(flag: StoredFlag) -> StoredFlag:
    """Write --interactions of two or three namespaces as --quadratic or --cubic."""
    if flag.name != "interactions":
        return flag
    return flag._replace(name=_CROSS_FLAG_BY_ORDER.get(len(split_namespaces(str(flag.value))), flag.name))


def _format_counters(learner: Learner, counters: RunCounters) -> list[str]:
    arrays, limits = learner.optimizers["weights"].arrays, learner.scorer.arrays["limits"]
    values = {
        "initial_t": learner.settings.initial_t,
        "norm normalizer": arrays.get("norm_sums", [0])[0],
        "t": counters.weight,
        "sum_loss": counters.loss_sum,
        "sum_loss_since_last_dump": counters.loss_since_last_row,
        "dump_interval": counters.next_row_weight,
        "min_label": limits[0],
        "max_label": limits[1],
        "weighted_labeled_examples": counters.labeled_weight,
        "weighted_labels": counters.label_sum,
        "weighted_unlabeled_examples": counters.weight - counters.labeled_weight,
        "example_number": counters.example_count,
        "total_features": counters.feature_count,
        "total_weight": arrays.get("importance_sums", [0])[0],
        "sd::oec.weighted_labeled_examples": counters.labeled_weight,
        "current_pass": counters.pass_count,
        "l1_state": 0,
        "l2_state": 1,
    }
    return [f"{name} {value:g}" for name, value in values.items()]
