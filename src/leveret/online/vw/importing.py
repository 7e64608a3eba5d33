"""Reads a model that Vowpal Wabbit saved into a learner that predicts the same and can resume training."""

import contextlib
from typing import Any

import numpy as np

from leveret.errors import ModelError, SettingsError
from leveret.io.model_file import StoredModel
from leveret.online.learner import Learner
from leveret.online.vw.binary_format import EXPLORERS_WITH_COUNTER, ModelHeader, ModelReader, TrainingState
from leveret.online.vw.flags import MODEL_FLAGS, ParsedFlags, parse_flags
from leveret.online.vw.flags_to_settings import create_new_learner
from leveret.online.vw.weight_layout import VWWeightLayout, get_output_bias_input

# The stored flags that the weights depend on, and those that a command line may override.
_IMMUTABLE_FLAGS = {
    *("bit_precision", "hash", "hash_seed", "noconstant", "binary", "named_labels", "indexing"),
    *("oaa", "csoaa", "multilabel_oaa", "ect", "error", "csoaa_ldf", "wap_ldf", "nn", "inpass", "ftrl"),
    *("cb_adf", "cb_type", "bag"),
}
_OVERRIDABLE_FLAGS = {
    *("quadratic", "cubic", "interactions", "ngram", "skips", "affix", "spelling"),
    *("ignore", "keep", "ignore_linear", "redefine", "permutations", "leave_duplicate_interactions"),
    *("link", "probabilities", "csoaa_rank", "dropout", "loss_function", "chain_hash"),
    *("sgd", "adaptive", "normalized", "invariant", "learning_rate", "power_t", "ftrl_alpha", "ftrl_beta"),
    *("cb_explore_adf", "rank_all", "clip_p", "epsilon", "first", "first_only", "softmax", "lambda"),
    *("squarecb", "gamma_scale", "gamma_exponent", "greedify"),
}
# These do not describe the model, or are read with its weights.
_IGNORED_FLAGS = {"id", "random_seed", "save_resume", "bfgs", "conjugate_gradient", "l1_state", "l2_state"}
# A bandit's file also has the flags of the reductions below it.
_BANDIT_BASE_FLAGS = {"csoaa_ldf", "csoaa_rank"}
_FLAG_DEFAULTS = {"hash": "strings", "hash_seed": 0, "error": 0}
_LOGISTIC_LABEL_RANGE = (-50, 50)
_MIN_VERSION_WITH_EXPLORER_COUNTER = (8, 11)
_MIN_VERSION_WITH_MTR_COUNTERS = (8, 3, 2)
_WEIGHTS_PER_CHUNK = 2**20


def import_vw_model(stored: StoredModel, flags: ParsedFlags | None = None) -> Learner:
    """`flags` are those of a command line. They add what the file does not store, such as the loss."""
    reader = ModelReader(stored.content)
    with stored.translate_errors():
        header = reader.read_header()
        stored_flags = _parse_header_flags(header, stored.source)
        bandit_counters = _read_bandit_counters(reader, stored_flags) if "cb_adf" in stored_flags else None
        training_state = reader.read_training_state()
        state_names = _list_state_names(stored_flags) if training_state else ["weight"]
        indices, values = reader.read_weights(header.bits, len(state_names))
        state = dict(zip(state_names, values.T, strict=True))
        if training_state:
            state["weight"] = _apply_pending_penalties(state["weight"], header, training_state)
            if training_state.initial_t and "ftrl" not in stored_flags:
                stored_flags["initial_t"] = training_state.initial_t
    # Without further flags, invalid settings mean that the file is corrupt.
    with contextlib.nullcontext() if flags else stored.translate_errors():
        learner = create_new_learner(_merge_flags(stored_flags, flags or {}), numbering_is_lost=True)
    with stored.translate_errors():
        _set_weights(learner, indices, state)
        _set_prediction_range(learner, header)
        if training_state:
            _set_training_state(learner, training_state)
        if bandit_counters:
            learner.scorer.arrays["decisions"][:3] = bandit_counters
    learner.has_loaded_weights = True
    return learner


def _parse_header_flags(header: ModelHeader, source: str) -> dict[str, Any]:
    is_bandit = any(flag.name == "cb_adf" for flag in header.flags)
    ignored = _IGNORED_FLAGS | _BANDIT_BASE_FLAGS if is_bandit else _IGNORED_FLAGS
    stored = [flag for flag in header.flags if flag.name not in ignored]
    if unsupported := [
        f"--{name}" for name, _ in stored if name not in _IMMUTABLE_FLAGS | _OVERRIDABLE_FLAGS
    ]:
        raise ModelError(
            f"{source}: Leveret cannot read Vowpal Wabbit's models with {' '.join(unsupported)}; "
            "train the model again with Leveret"
        )
    arguments = [f"--{name}" if value is None else f"--{name}={value}" for name, value in stored]
    flags, _ = parse_flags(MODEL_FLAGS, [*arguments, f"--bit_precision={header.bits}"])
    crosses = [cross for name in ("quadratic", "cubic", "interactions") for cross in flags.get(name, ())]
    if header.version < (8, 11) and crosses != ["::"] and any(cross.count(":") > 1 for cross in crosses):
        raise ModelError(
            f"{source}: versions before 8.11 hashed these wildcards differently; train the model again"
        )
    is_classifier = flags.get("link") == "logistic" or flags.keys() & {
        "binary",
        "oaa",
        "multilabel_oaa",
        "ect",
    }
    if is_classifier and header.label_range == _LOGISTIC_LABEL_RANGE:
        flags.setdefault("loss_function", "logistic")
    return flags


def _merge_flags(stored_flags: ParsedFlags, flags: ParsedFlags) -> ParsedFlags:
    merged = {**stored_flags, **flags}
    for name, value in flags.items():
        stored_value = stored_flags.get(name, _FLAG_DEFAULTS.get(name))
        if name in _IMMUTABLE_FLAGS - {"binary", "indexing"} and stored_value != value:
            raise SettingsError(f"the model was not trained with this --{name}; omit that flag")
        if isinstance(value, tuple):
            merged[name] = tuple(dict.fromkeys([*stored_flags.get(name, ()), *value]))
    return merged


def _read_bandit_counters(reader: ModelReader, stored_flags: ParsedFlags) -> tuple[int, int, int]:
    """Return the number of decisions trained on, and the mtr estimator's numbers of decisions and actions."""
    has_counting_explorer = bool(stored_flags.keys() & EXPLORERS_WITH_COUNTER)
    decision_count = mtr_decision_count = mtr_action_count = 0
    if has_counting_explorer and reader.version >= _MIN_VERSION_WITH_EXPLORER_COUNTER:
        decision_count = reader.read_counter()
        if "first" in stored_flags:  # counts down
            decision_count = max(stored_flags["first"] - decision_count, 0)
    if reader.version >= _MIN_VERSION_WITH_MTR_COUNTERS:
        mtr_decision_count, mtr_action_count = reader.read_counter(), reader.read_counter()
    return (
        decision_count if has_counting_explorer else mtr_decision_count,
        mtr_decision_count,
        mtr_action_count,
    )


def _list_state_names(stored_flags: ParsedFlags) -> list[str]:
    """Return the fields of a weight record in a resumable model."""
    if "ftrl" in stored_flags:
        return ["weight", "z", "n"]
    is_default = not stored_flags.keys() & {"sgd", "adaptive", "normalized", "invariant"}
    return ["weight", *(name for name in ("adaptive", "normalized") if is_default or name in stored_flags)]


def _apply_pending_penalties(
    weights: np.ndarray, header: ModelHeader, training_state: TrainingState
) -> np.ndarray:
    flags = dict(header.flags)  # version 8 stores the pending penalties as flags
    threshold = float(flags.get("l1_state") or training_state.l1_threshold)
    scale = float(flags.get("l2_state") or training_state.l2_scale)
    if not (0 <= threshold < 1e30 and 0 < scale <= 1):
        raise ValueError("its penalties are corrupt")
    penalized: np.ndarray = (weights - np.clip(weights, -threshold, threshold)) * np.float32(scale)
    return penalized


def _set_weights(learner: Learner, indices: np.ndarray, state: dict[str, np.ndarray]) -> None:
    settings, layout = learner.settings, VWWeightLayout.from_learner(learner)
    columns = [state["weight"]]
    if "z" in state:
        columns += [state["z"], np.sqrt(np.abs(state["n"]))]
    elif len(state) > 1 and settings.rule == "gradient" and not settings.hidden:
        zeros = np.zeros_like(state["weight"])
        accumulators = np.maximum(state.get("adaptive", zeros) - np.float32(settings.initial_t), 0)
        columns += [accumulators, np.abs(state.get("normalized", zeros))]
    values = np.stack(columns, axis=1)
    is_used = values.any(axis=1)
    indices, values = indices[is_used].astype(np.int64), values[is_used]
    if (np.diff(indices) < 0).any():
        order = np.argsort(indices)
        indices, values = indices[order], values[order]
    for table in layout.offsets:
        _set_table_rows(learner, layout, table, indices, values)
    if layout.output_layer_indices is not None:
        positions = np.searchsorted(indices, layout.output_layer_indices)
        is_stored = np.append(indices, -1)[positions] == layout.output_layer_indices
        weights = np.where(is_stored, np.pad(values[:, 0], (0, 1))[positions], 0)
        top = learner.optimizers["top"]
        top.weights.set_rows(np.arange(settings.hidden), weights[:-1, None])
        top.arrays["intercept"][0] = 0 if settings.direct else weights[-1] / get_output_bias_input(learner)


def _set_table_rows(
    learner: Learner, layout: VWWeightLayout, table: str, indices: np.ndarray, values: np.ndarray
) -> None:
    """`indices` are sorted. This works in chunks, since a row may be much wider than its stored records."""
    slots, offsets = np.divmod(indices, layout.stride)
    starts = np.flatnonzero(np.diff(slots, prepend=-1, append=-1))  # of each slot's records, then their end
    slots_per_chunk = max(1, _WEIGHTS_PER_CHUNK // layout.stride)
    for first in range(0, len(starts) - 1, slots_per_chunk):
        bounds = starts[first : first + slots_per_chunk + 1]
        records = slice(bounds[0], bounds[-1])
        rows = np.zeros((len(bounds) - 1, values.shape[1], layout.stride), np.float32)
        rows[np.repeat(np.arange(len(rows)), np.diff(bounds)), :, offsets[records]] = values[records]
        learner.optimizers[table].weights.set_rows(slots[bounds[:-1]], rows[:, :, layout.offsets[table]])


def _set_prediction_range(learner: Learner, header: ModelHeader) -> None:
    if not header.label_range[0] <= header.label_range[1]:
        raise ValueError("its label range is corrupt")
    for index, explicit_limit in enumerate(
        (learner.settings.min_prediction, learner.settings.max_prediction)
    ):
        if explicit_limit is None:
            learner.scorer.arrays["limits"][index] = header.label_range[index]


def _set_training_state(learner: Learner, state: TrainingState) -> None:
    """The file has the sums of the first output only. The others restart from zero, as in Vowpal Wabbit."""
    if not np.isfinite(state).all() or min(state.norm_sum, state.importance_sum) < 0:
        raise ValueError("its counters are corrupt")
    arrays = learner.optimizers["weights"].arrays
    arrays["clock"][0] = max(state.weighted_example_count, 0)
    if "norm_sums" in arrays:
        arrays["norm_sums"][0], arrays["importance_sums"][0] = state.norm_sum, state.importance_sum
