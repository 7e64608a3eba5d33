"""The loss over all shards and its gradient, as functions of one vector of the weights in use."""

import functools
import math
import uuid
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self, cast

import numpy as np

from leveret.data.samplers import HoldoutSplit
from leveret.errors import DivergedError
from leveret.online.learner import Learner
from leveret.online.optimizers.accumulators import GradientAccumulator
from leveret.online.pool import ObjectPool
from leveret.online.resolution import resolve_config
from leveret.online.settings import Settings
from leveret.online.training.lbfgs.design_matrix import MAX_EXAMPLES_PER_SUM
from leveret.online.training.lbfgs.feature_stats import TOP_TABLE, scan_shard
from leveret.online.training.report import HoldoutLosses
from leveret.online.training.shards import Shard
from leveret.parallel.sparse import SparseRowBlock, find_key_indices, sum_row_blocks


class ParameterLayout:
    """For each table, the parameter vector has one row per slot in use, then one for the table's own intercept."""

    def __init__(self, slots: dict[str, np.ndarray], row_widths: dict[str, int]) -> None:
        self.slots, self.row_widths = slots, row_widths
        self.size = sum((len(slots[table_name]) + 1) * width for table_name, width in row_widths.items())

    def iter_table_views(self, vector: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        start = 0
        for table_name, width in self.row_widths.items():
            end = start + (len(self.slots[table_name]) + 1) * width
            yield table_name, vector[start:end].reshape(-1, width)
            start = end

    def read_weights(self, learner: Learner) -> np.ndarray:
        vector = np.empty(self.size, np.float32)
        for table_name, rows in self.iter_table_views(vector):
            table = learner.optimizers[table_name].weights
            rows[:-1], rows[-1] = table.get_rows(self.slots[table_name])[:, 0], table.get_intercept_row()[0]
        return vector

    def write_weights(self, learner: Learner, vector: np.ndarray) -> None:
        for table_name, rows in self.iter_table_views(vector):
            table = learner.optimizers[table_name].weights
            table.set_rows(self.slots[table_name], rows[:-1, None])
            table.get_intercept_row()[0] = rows[-1]
        learner.has_loaded_weights = True


@dataclass(frozen=True)
class Objective:
    """What stays the same in all evaluations."""

    settings: Settings
    holdout: HoldoutSplit
    layout: ParameterLayout
    prediction_range: np.ndarray
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class ObjectiveValue(NamedTuple):
    loss_sum: float
    gradients: dict[str, SparseRowBlock]
    row_counts: dict[str, int]  # of each table in the parameter vector
    holdout_losses: HoldoutLosses

    @classmethod
    def from_parts(cls, parts: list[ObjectiveValue]) -> Self:
        row_counts = parts[0].row_counts
        return cls(
            sum(part.loss_sum for part in parts),
            {
                name: sum_row_blocks([part.gradients[name] for part in parts], count)
                for name, count in row_counts.items()
            },
            row_counts,
            HoldoutLosses.from_parts([part.holdout_losses for part in parts]),
        )

    def compute_mean_gradient(self, layout: ParameterLayout, total_weight: float) -> np.ndarray:
        vector = np.zeros(layout.size, np.float32)
        for table_name, rows in layout.iter_table_views(vector):
            keys, values = self.gradients[table_name]
            rows[slice(None) if keys is None else keys] = values
        vector /= np.float32(total_weight)
        return vector


# By objective. The shards of one process share a pool, so it holds one learner per thread, not per shard.
_REPLICA_POOLS = weakref.WeakValueDictionary[str, ObjectPool[Learner]]()


def evaluate_shard(shard: Shard, objective: Objective, vector: np.ndarray) -> ObjectiveValue:
    stats, design_matrix = scan_shard(shard, objective.settings, objective.holdout)
    slots, layout = stats.get_slots(), objective.layout
    row_indices = shard.get_cached(
        (objective.id, "row indices"),
        lambda: {name: _find_row_indices(slots[name], layout.slots[name]) for name in slots},
    )
    row_counts = {table_name: len(rows) for table_name, rows in layout.iter_table_views(vector)}
    holdout_losses = HoldoutLosses()
    if design_matrix:
        indices = row_indices["weights"]
        loss_sum, gradient = design_matrix.compute_gradient(
            vector.take(indices), objective.prediction_range, holdout_losses
        )
        return ObjectiveValue(
            loss_sum, {"weights": SparseRowBlock(indices, gradient)}, row_counts, holdout_losses
        )

    pool = shard.get_cached(
        (objective.id, "pool"), lambda: _REPLICA_POOLS.setdefault(objective.id, ObjectPool())
    )
    replica = pool.acquire(lambda: _create_replica(objective))
    accumulators = cast(dict[str, GradientAccumulator], replica.optimizers)
    for table_name, rows in layout.iter_table_views(vector):
        accumulators[table_name].load_weights(slots[table_name], row_indices[table_name], rows)
    gradients: dict[str, SparseRowBlock] = {}

    def flush_gradients(*, keep_weights: bool) -> None:
        for name, accumulator in accumulators.items():
            sums = accumulator.get_gradient(slots[name], keep_weights)
            gradients[name] = SparseRowBlock(
                row_indices[name], sums + gradients[name].values if name in gradients else sums
            )

    try:
        pending_count = 0
        for offset, batch in shard.iter_batches():
            if pending_count >= MAX_EXAMPLES_PER_SUM:
                flush_gradients(keep_weights=True)
                pending_count = 0
            mask = objective.holdout.compute_mask(offset, len(batch))
            runner = replica.training_runner if shard.dataset.is_in_memory else replica.register_labels(batch)
            batch_result = runner.run_batch(batch, update_weights=True, holdout_mask=mask)
            if mask is not None:
                holdout_losses.add_results(batch_result.get_results())
            pending_count += len(batch)
        # A network's other tables are given their gradients, or see the same loss again.
        loss_sum = accumulators[TOP_TABLE if TOP_TABLE in accumulators else "weights"].loss_sum
    except DivergedError:
        loss_sum = math.inf
    flush_gradients(keep_weights=False)
    pool.append(replica)
    return ObjectiveValue(loss_sum, gradients, row_counts, holdout_losses)


def _find_row_indices(slots: np.ndarray, all_slots: np.ndarray) -> np.ndarray:
    """The last index is the intercept's."""
    return np.append(find_key_indices(slots, all_slots), np.uint32(len(all_slots)))


def _create_replica(objective: Objective) -> Learner:
    settings = objective.settings.replace(clip_to_labels=False)
    replica = Learner(
        settings, optimizer_factory=functools.partial(GradientAccumulator, config=resolve_config(settings))
    )
    is_softmax = settings.reduction == "softmax"
    replica.scorer.arrays["limits"][:] = (-math.inf, math.inf) if is_softmax else objective.prediction_range
    return replica
