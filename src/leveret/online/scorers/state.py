"""A scorer's weights and optimizer state as named arrays; docs/model-files.md describes the names."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from leveret.online.optimizers.optimizer import Optimizer
from leveret.online.scorers.scorer import Scorer


def iter_scorer_state(scorer: Scorer, *, resumable: bool = True) -> Iterator[tuple[str, np.ndarray]]:
    """Unless `resumable`, omit the optimizer state and the weights that penalties have reduced to zero."""
    yield from scorer.arrays.items()
    for table_name, optimizer in scorer.optimizers.items():
        for name, array in optimizer.arrays.items():
            if resumable or name in optimizer.inference_array_names:
                yield f"{table_name}.{name}", array if resumable or name != "intercept" else array[:1]
        for chunk_index, (slots, rows) in enumerate(optimizer.weights.iter_chunks()):
            if not resumable:
                is_used = compute_effective_weights(optimizer, rows).any(axis=1)
                is_used |= not optimizer.weights.starts_at_zero
                slots, rows = slots[is_used], rows[is_used, :1]
            if len(slots):
                yield f"{table_name}.slots.{chunk_index}", slots
                yield f"{table_name}.rows.{chunk_index}", rows


def set_scorer_state(scorer: Scorer, arrays: Mapping[str, np.ndarray]) -> None:
    """Load `arrays` into a new scorer, which may have more outputs than the one that they come from."""
    targets = dict(scorer.arrays)
    for table_name, optimizer in scorer.optimizers.items():
        targets.update((f"{table_name}.{name}", array) for name, array in optimizer.arrays.items())
        optimizer.weights.reserve_rows(
            sum(array.size for name, array in arrays.items() if name.startswith(f"{table_name}.slots."))
        )
    for name, array in arrays.items():
        table_name, kind, chunk_index = itertools.islice([*name.split("."), "", ""], 3)
        if kind == "slots":
            scorer.optimizers[table_name].weights.set_rows(array, arrays[f"{table_name}.rows.{chunk_index}"])
        elif kind != "rows":
            if name != "limits" and not np.isfinite(array).all():
                raise ValueError(f"the array {name!r} is not finite")
            targets[name][tuple(map(slice, array.shape))] = array
    for optimizer in scorer.optimizers.values():
        if not optimizer.is_penalized:
            optimizer.flush_penalties()


def compute_effective_weights(optimizer: Optimizer, rows: np.ndarray) -> np.ndarray:
    """Return the (slot, output) weights of stored rows, with the lazy L1 and L2 penalties applied."""
    weights = rows[:, 0]
    thresholds, scales = (optimizer.arrays[name][: weights.shape[1]] for name in ("thresholds", "scales"))
    effective_weights: np.ndarray = (weights - np.clip(weights, -thresholds, thresholds)) * scales
    return effective_weights


def apply_weight_mask(scorer: Scorer, mask: Scorer) -> None:
    """Zero the weights that are zero in `mask`. One that is zero only in `scorer` takes its value from `mask`."""
    for table_name, optimizer in scorer.optimizers.items():
        mask_optimizer = mask.optimizers[table_name]
        optimizer.flush_penalties()
        for slots, rows in optimizer.weights.iter_chunks():
            rows[:, 0] *= (
                compute_effective_weights(mask_optimizer, mask_optimizer.weights.get_rows(slots)) != 0
            )
            optimizer.weights.set_rows(slots, rows)
        for slots, mask_rows in mask_optimizer.weights.iter_chunks():
            rows = optimizer.weights.get_rows(slots)
            weights, mask_weights = rows[:, 0], compute_effective_weights(mask_optimizer, mask_rows)
            np.copyto(weights, mask_weights, where=weights == 0)
            optimizer.weights.set_rows(slots, rows)
        intercept = optimizer.arrays["intercept"][0]
        intercept[:] = np.where(intercept, intercept, mask_optimizer.arrays["intercept"][0])


def merge_prediction_ranges(ranges: list[np.ndarray]) -> np.ndarray:
    """Return the smallest range that covers all of these "limits" arrays."""
    lower_bounds, upper_bounds = zip(*ranges, strict=True)
    return np.array([min(lower_bounds), max(upper_bounds)], np.float32)
