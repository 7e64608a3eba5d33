"""A learner as the header and arrays of a model file, and back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leveret.data.schema import Schema
from leveret.errors import ModelError
from leveret.io.atomic import PathLike
from leveret.io.model_file import VW_KIND, StoredModel, parse_model, read_model, serialize_model, write_model
from leveret.online.config import OptimizerConfig
from leveret.online.features.name_table import FeatureNameTable
from leveret.online.learner import Arrays, Learner
from leveret.online.optimizers.inference_only import InferenceOnly
from leveret.online.optimizers.optimizer import Optimizer
from leveret.online.overrides import apply_overrides
from leveret.online.resolution import apply_task_defaults, is_iid_supervised, needs_dataset_stats
from leveret.online.settings import Settings
from leveret.online.weights.shape import TableShape

MODEL_KIND = "online"
_INFERENCE_ARRAYS = ("slots", "shrinkage", "thresholds", "scales")
# Zeroing a large table takes longer than indexing the rows of a sparsely used one.
_MIN_BITS_FOR_SPARSE_TABLE = 25
_MIN_SLOTS_PER_SPARSE_ROW = 32


def create_header(learner: Learner) -> dict[str, Any]:
    header: dict[str, Any] = {"settings": learner.settings.to_header()}
    if learner.schema:
        header["schema"] = learner.schema.to_header()
    if learner.learning_curves:
        header["history"] = learner.learning_curves
    return header


def iter_model_arrays(learner: Learner, *, resumable: bool = True) -> Iterator[tuple[str, np.ndarray]]:
    yield from learner.get_state(resumable=resumable)
    if learner.feature_names:
        yield from learner.feature_names.iter_arrays()


def save_learner(learner: Learner, path: PathLike, *, resumable: bool = True) -> None:
    write_model(path, MODEL_KIND, create_header(learner), iter_model_arrays(learner, resumable=resumable))


def serialize_learner(learner: Learner) -> bytes:
    return serialize_model(MODEL_KIND, create_header(learner), iter_model_arrays(learner))


def deserialize_learner(content: bytes) -> Learner:
    return restore_learner(parse_model(content, "the pickled model"))


@dataclass
class PicklableLearner:
    """Pickles a learner as the bytes of its model file."""

    learner: Learner

    def __getstate__(self) -> bytes:
        return serialize_learner(self.learner)

    def __setstate__(self, content: bytes) -> None:
        self.learner = deserialize_learner(content)


def read_online_model(path: PathLike) -> StoredModel:
    stored = read_model(path)
    if stored.kind not in (MODEL_KIND, VW_KIND):
        raise ModelError(f"{path}: holds a {stored.kind} model, expected an online model")
    return stored


def restore_learner(
    stored: StoredModel, changes: Mapping[str, Any] | None = None, *, inference_only: bool = False
) -> Learner:
    """`changes` override stored settings. `inference_only` drops the optimizer state where the model allows it."""
    with stored.translate_errors():
        settings, arrays = Settings.from_header(stored.header["settings"]), dict(stored.arrays)
        if needs_dataset_stats(settings):
            raise ValueError("its settings are incomplete")
        settings = apply_task_defaults(settings)
        feature_names = FeatureNameTable.pop_from_arrays(arrays)
    if changes:
        settings, arrays = apply_overrides(settings, arrays, changes)
    with stored.translate_errors():
        # Other models predict from more than their weights.
        if inference_only and settings.is_linear and is_iid_supervised(settings):
            learner = _create_inference_learner(settings, arrays)
        else:
            learner = Learner(settings, arrays)
        learner.feature_names = feature_names
        if "schema" in stored.header:
            learner.schema = Schema.from_header(stored.header["schema"])
        for name, curve in dict(stored.header.get("history", {})).items():
            learner.learning_curves[name] = [(int(count), float(loss)) for count, loss in curve]
    return learner


def _create_inference_learner(settings: Settings, arrays: Arrays) -> Learner:
    """Without optimizer state, a table takes a quarter of the memory and causes fewer cache misses."""
    kept_arrays = {}
    for name, array in arrays.items():
        kind = name.partition(".")[2].partition(".")[0]
        if kind == "rows":
            kept_arrays[name] = array[:, :1]
        elif kind == "intercept":
            kept_arrays[name] = array[:1]
        elif not kind or kind in _INFERENCE_ARRAYS:
            kept_arrays[name] = array
    row_count = sum(len(array) for name, array in kept_arrays.items() if ".slots." in name)
    is_sparse = (
        settings.bits >= _MIN_BITS_FOR_SPARSE_TABLE
        and row_count * _MIN_SLOTS_PER_SPARSE_ROW < 2**settings.bits
    )

    def create_optimizer(shape: TableShape, config: OptimizerConfig) -> Optimizer:
        return InferenceOnly(shape._replace(is_sparse=shape.is_sparse or is_sparse), config)

    return Learner(settings, kept_arrays, optimizer_factory=create_optimizer)
