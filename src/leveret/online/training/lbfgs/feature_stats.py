"""The pass before L-BFGS: which slots the data uses, and how large their values are."""

from typing import Any, NamedTuple, Self

import numpy as np

from leveret.data.samplers import HoldoutSplit
from leveret.online.learner import Learner
from leveret.online.optimizers.accumulators import FeatureStatsAccumulator
from leveret.online.scorers.state import merge_prediction_ranges
from leveret.online.settings import Settings
from leveret.online.tasks.batch_result import ExampleStatus
from leveret.online.training.lbfgs.design_matrix import DesignMatrixCache
from leveret.online.training.report import DataDiagnostics, LossAccumulator
from leveret.online.training.shards import Shard
from leveret.parallel.sparse import SparseRowBlock, sum_row_blocks

TOP_TABLE = "top"  # a network's output layer, whose slots are hidden units


class FeatureStats(NamedTuple):
    sums: dict[str, SparseRowBlock]  # for each table and slot, the sum of x² and the count of x ≠ 0
    example_count: int
    trained: LossAccumulator  # the count and weight of the training examples
    holdout_count: int  # of labeled examples
    prediction_range: np.ndarray
    diagnostics: DataDiagnostics

    def get_slots(self) -> dict[str, Any]:
        return {table_name: rows.keys for table_name, rows in self.sums.items()}

    @classmethod
    def from_parts(cls, parts: list[FeatureStats]) -> Self:
        return cls(
            {name: sum_row_blocks([part.sums[name] for part in parts]) for name in parts[0].sums},
            sum(part.example_count for part in parts),
            LossAccumulator.from_parts([part.trained for part in parts]),
            sum(part.holdout_count for part in parts),
            merge_prediction_ranges([part.prediction_range for part in parts]),
            DataDiagnostics.from_parts([part.diagnostics for part in parts]),
        )


def get_feature_stats(shard: Shard, settings: Settings, holdout: HoldoutSplit) -> FeatureStats:
    return scan_shard(shard, settings, holdout)[0]


def scan_shard(
    shard: Shard, settings: Settings, holdout: HoldoutSplit
) -> tuple[FeatureStats, DesignMatrixCache | None]:
    """Return the shard's statistics and, if the model allows one, its design matrix. Both are cached on the shard."""
    return shard.get_cached("feature stats", lambda: _compute_feature_stats(shard, settings, holdout))


def _compute_feature_stats(
    shard: Shard, settings: Settings, holdout: HoldoutSplit
) -> tuple[FeatureStats, DesignMatrixCache | None]:
    """Held-out examples count too, so that the weights they need are in the parameter vector."""
    learner = Learner(settings, optimizer_factory=FeatureStatsAccumulator)
    accumulator, matrix = learner.optimizers["weights"], DesignMatrixCache(shard.dataset, learner.config)
    assert isinstance(accumulator, FeatureStatsAccumulator)
    trained, holdout_count, diagnostics = LossAccumulator(), 0, DataDiagnostics()
    for offset, batch in shard.iter_batches():
        accumulator.records_rows = matrix.is_usable
        results = learner.register_labels(batch).run_batch(batch, update_weights=True).get_results()
        if (mask := holdout.compute_mask(offset, len(batch))) is not None:
            is_held_out = mask.view(bool) & (results["status"] == ExampleStatus.LABELED)
            results["status"][is_held_out] = ExampleStatus.HOLDOUT
            holdout_count += int(np.count_nonzero(is_held_out))
        trained.add_results(results, ExampleStatus.LABELED)
        diagnostics.bad_rows.add_batch(batch)
        matrix.is_usable = accumulator.records_rows
        matrix.add_rows(accumulator.take_rows(), results)
    sums = {}
    for table_name, optimizer in learner.optimizers.items():
        # The three columns are the sum of x², the count, and the arrival number.
        chunks = [(slots, rows[:, 1:, 0].copy()) for slots, rows in optimizer.weights.iter_chunks()]
        if table_name == TOP_TABLE:  # any unit may become active later
            chunks = [
                (np.arange(settings.hidden, dtype=np.uint32), np.zeros((settings.hidden, 3), np.float32))
            ]
        chunks.append((np.zeros(0, np.uint32), np.zeros((0, 3), np.float32)))
        slots, columns = map(np.concatenate, zip(*chunks, strict=True))
        sums[table_name] = SparseRowBlock(slots, columns[:, :2].copy())
    if matrix.is_usable:
        matrix.finish(np.append(columns[:, 2], accumulator.weights.get_intercept_row()[3]).view(np.uint32))
    diagnostics.unmatched_crosses = learner.find_unmatched_crosses()
    stats = FeatureStats(
        sums,
        shard.dataset.example_count,
        trained,
        holdout_count,
        learner.scorer.arrays["limits"],
        diagnostics,
    )
    return stats, matrix if matrix.is_usable else None
