"""A shard as the sparse design matrix of a linear model with one output.

It is recorded while feature statistics are collected. Later passes then skip expansion and hashing, and their
weights are compact enough for the CPU cache.
"""

import tempfile
from typing import IO, NamedTuple

import numpy as np

from leveret.data.dataset import IndexedDataset
from leveret.online.config import ModelConfig
from leveret.online.losses import create_loss
from leveret.online.tasks.batch_result import ExampleStatus
from leveret.online.training.lbfgs.matrix_kernels import LabeledRows, accumulate_gradient, renumber_columns
from leveret.online.training.report import HoldoutLosses

MAX_EXAMPLES_PER_SUM = 2**19  # single precision would lose the last terms of a longer gradient sum
_MEMORY_LIMIT_BYTES = 2**25  # the entries of a larger shard are mapped from a temporary file
_MAX_EXPANSION_RATIO = 4  # by crosses and n-grams; beyond it, expanding again is faster
_BYTES_PER_ENTRY = 8


class _Block(NamedTuple):
    rows: LabeledRows
    holdout_indices: np.ndarray
    holdout_importances: np.ndarray


class DesignMatrixCache:
    def __init__(self, dataset: IndexedDataset, config: ModelConfig) -> None:
        self._config, self._loss = config, create_loss(config.scorer.loss, config.scorer.quantile)
        self._blocks: list[_Block] = []
        self._remaining_bytes = max(_MAX_EXPANSION_RATIO * dataset.byte_count, _MEMORY_LIMIT_BYTES)
        self._is_on_disk = dataset.byte_count > _MEMORY_LIMIT_BYTES // 2 or not dataset.is_in_memory
        self._file: IO[bytes] | None = None
        self.is_usable = config.scorer.is_linear and config.task.name in ("regression", "binary")

    def add_rows(self, recorded: tuple[np.ndarray, ...], results: np.ndarray) -> None:
        """Add the rows that the statistics accumulator recorded for one batch, with that batch's results."""
        ends, columns, values, initial_scores = recorded
        self._remaining_bytes -= _BYTES_PER_ENTRY * len(columns)
        if self._remaining_bytes < 0:
            self.is_usable, self._blocks = False, []
        if not (self.is_usable and len(ends)):
            return
        task = self._config.task
        is_held_out = results["status"] == ExampleStatus.HOLDOUT
        is_recorded = (is_held_out | (results["status"] == ExampleStatus.LABELED)) & (
            results["importance"] > 0
        )
        labels, importances = results["label"][is_recorded].astype(float), results["importance"][is_recorded]
        if len(labels) != len(ends):
            raise RuntimeError(f"{len(ends)} rows were recorded for {len(labels)} labeled examples")
        targets = 2 * labels - 1 if task.name == "binary" else (labels - task.label_center) / task.label_scale
        if self._is_on_disk:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.writelines([columns.data, values.data])
            columns = values = np.zeros(0)
        training_importances = importances * ~is_held_out[is_recorded]
        rows = LabeledRows(
            ends, columns, values, initial_scores, targets.astype(np.float32), training_importances
        )
        holdout_indices = np.flatnonzero(is_held_out[is_recorded])
        self._blocks.append(_Block(rows, holdout_indices, importances[holdout_indices].astype(float)))

    def finish(self, arrival_numbers: np.ndarray) -> None:
        """Columns were numbered from 1 as they arrived; `arrival_numbers` has that number for each slot, in order."""
        if self._file:
            with self._file:
                self._map_file(self._file)
        new_columns = np.zeros(len(arrival_numbers) + 1, np.uint32)
        new_columns[arrival_numbers] = np.arange(len(arrival_numbers))
        for block in self._blocks:
            renumber_columns(block.rows.columns, new_columns)

    def _map_file(self, file: IO[bytes]) -> None:
        file.flush()
        remainder = np.memmap(file, np.uint32, "r+") if file.tell() else np.zeros(0, np.uint32)
        for index, block in enumerate(self._blocks):
            entry_count = int(block.rows.ends[-1])
            columns, values, remainder = np.split(remainder, [entry_count, 2 * entry_count])
            self._blocks[index] = block._replace(
                rows=block.rows._replace(columns=columns, values=values.view(np.float32))
            )

    def compute_gradient(
        self, weights: np.ndarray, prediction_range: np.ndarray, holdout_losses: HoldoutLosses
    ) -> tuple[float, np.ndarray]:
        """Return the summed loss and its gradient, given one weight for each of the shard's slots."""
        table = np.zeros((len(weights), 2), np.float32)  # weight and gradient
        table[:, 0] = weights
        loss_factor = 0.5 if self._config.scorer.loss == "poisson" else 1
        loss_sum, pending_count, flushed_gradient = 0.0, 0, np.zeros(1, np.float32)
        for rows, holdout_indices, importances in self._blocks:
            if pending_count >= MAX_EXAMPLES_PER_SUM:
                flushed_gradient, pending_count = flushed_gradient + table[:, 1:], 0
                table[:, 1] = 0
            clipped_loss, extrapolated_loss, predictions, losses = accumulate_gradient(
                rows, table, self._loss, *prediction_range
            )
            loss_sum += clipped_loss * loss_factor + extrapolated_loss
            pending_count += len(losses)
            if len(holdout_indices):
                task_losses = losses[holdout_indices]
                holdout_losses.log_loss.add_losses(importances, task_losses)
                if self._config.task.prediction == "decision":
                    task_losses = (predictions[holdout_indices] > 0) != (rows.targets[holdout_indices] > 0)
                holdout_losses.task_loss.add_losses(importances, task_losses)
        return loss_sum, flushed_gradient + table[:, 1:]
