"""A learner's predictions for a dataset, batch by batch or as arrays."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from leveret.data.bad_rows import BadRows
from leveret.data.batch import Batch
from leveret.data.config import ParserConfig
from leveret.data.dataset import IterableDataset
from leveret.online.learner import Learner
from leveret.online.tasks.batch_result import BatchResult, ExampleStatus
from leveret.online.tasks.runner import Runner

_MAX_DIRECT_ROWS = 64


def iter_batch_results(
    learner: Learner, dataset: IterableDataset, bad_rows: BadRows | None = None, *, allow_empty: bool = False
) -> Iterator[tuple[Batch, BatchResult, Runner]]:
    """Yield each batch with its predictions and the runner that can decode them, until the iteration ends."""
    pool = learner.runner_pool
    runner = pool.acquire(learner.create_runner)
    for batch in dataset.iter_batches(allow_empty=allow_empty):
        runner.encode_labels(batch, update_weights=False)
        yield batch, runner.run_batch(batch, update_weights=False), runner
        if bad_rows is not None:
            bad_rows.add_batch(batch)
    pool.append(runner)


def predict_field(learner: Learner, dataset: IterableDataset, field: str, *, per_class: bool) -> np.ndarray:
    """Return a field of each row's result or, as (row, class), of its class scores. A skipped row has NaN."""
    pool = learner.runner_pool
    runner, parts = pool.acquire(learner.create_runner), []
    for batch in dataset.iter_batches():
        runner.encode_labels(batch, update_weights=False)
        batch_result = runner.run_batch(batch, update_weights=False, return_class_scores=per_class)
        results = batch_result.get_results()
        if per_class:
            values = np.full((len(batch), len(learner.settings.classes)), np.nan)
            is_predicted = results["status"] != ExampleStatus.SKIPPED
            values[is_predicted] = batch_result.get_class_scores()[field].reshape(-1, values.shape[1])
        else:
            values = results[field].astype(np.float64)
        parts.append(values)
    pool.append(runner)
    return np.concatenate(parts)


def predict_small_matrix_field(
    learner: Learner, data: Any, field: str, *, per_class: bool
) -> np.ndarray | None:
    """Like `predict_field` without a dataset, which would dominate the latency; None unless `data` is a few rows."""
    schema = learner.schema
    is_matrix = getattr(data, "format", None) == "csr" or (
        type(data) is np.ndarray and data.dtype.kind == "f"
    )
    if not is_matrix or schema is None or schema.columns or not 0 < data.shape[0] <= _MAX_DIRECT_ROWS:
        return None
    encoder_class, parser_config = _get_matrix_encoding(learner.config.features.hash_seed)
    batch = encoder_class(data, schema, parser_config).encode_rows(np.arange(data.shape[0]))
    pool = learner.runner_pool
    runner = pool.acquire(learner.create_runner)
    batch_result = runner.run_batch(batch, update_weights=False, return_class_scores=per_class)
    pool.append(runner)
    if per_class:
        return batch_result.get_class_scores()[field].reshape(len(batch), -1).astype(np.float64)
    return batch_result.get_results()[field].astype(np.float64)


@functools.cache
def _get_matrix_encoding(hash_seed: int) -> tuple[Any, ParserConfig]:
    from leveret.data.tabular.matrix_encoder import MatrixEncoder  # noqa: PLC0415 (start-up time)

    return MatrixEncoder, ParserConfig(hash_seed=hash_seed)
