"""Parameter averaging: every shard runs an SGD pass from the same weights, and the results are averaged.

Agarwal, Chapelle, Dudík and Langford, "A Reliable Effective Terascale Linear Learning System", 2014. A shard's
averaging weight for a parameter is its sum of squared gradients. Only the rows that a shard changed are sent.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, override

import numpy as np

from leveret.data.bad_rows import BadRows
from leveret.data.samplers import HoldoutSplit, Sampler, SequentialSampler, WindowShuffleSampler
from leveret.errors import DivergedError
from leveret.online.learner import Arrays, Learner, select_by_prefix
from leveret.online.scorers.state import merge_prediction_ranges
from leveret.online.settings import Settings
from leveret.online.training.averaging_kernels import (
    StateLayout,
    WeightedAverage,
    find_changed_rows,
    merge_averages,
    overlay_rows,
)
from leveret.online.training.loop import Solver, TrainingRun, run_passes
from leveret.online.training.report import DataDiagnostics, HoldoutLosses, LossAccumulator
from leveret.online.training.sgd import ResultRecorder, SGDSolver, register_all_labels
from leveret.online.training.shards import Shard, ShardedData, select_examples
from leveret.parallel.sparse import SparseRowBlock
from leveret.reporting.progress import Progress

# By the value of the `rule` option.
STATE_LAYOUTS = {"gradient": StateLayout(1, (2,)), "ftrl": StateLayout(2, ()), "coin": StateLayout(2, (3, 5))}
_NO_ROWS = SparseRowBlock(np.zeros(0, np.uint32), np.zeros((0, 0, 0), np.float32))


class ModelState(NamedTuple):
    """A learner's state in the form that is sent to workers: one block of rows per table."""

    settings: Settings
    arrays: Arrays
    tables: dict[str, SparseRowBlock]

    @classmethod
    def from_arrays(cls, settings: Settings, state: Mapping[str, np.ndarray]) -> Self:
        arrays = {name: array.copy() for name, array in state.items() if name.count(".") < 2}
        tables = {}
        for table_name in {name.partition(".")[0] for name in state.keys() - arrays.keys()}:
            slots, rows = (
                list(select_by_prefix(f"{table_name}.{kind}.", state).values()) for kind in ("slots", "rows")
            )
            tables[table_name] = SparseRowBlock(np.concatenate(slots), np.concatenate(rows))
        return cls(settings, arrays, tables)

    def to_arrays(self) -> Arrays:
        state = dict(self.arrays)
        for table_name, (slots, rows) in self.tables.items():
            if slots is not None and len(rows):
                state.update({f"{table_name}.slots.0": slots, f"{table_name}.rows.0": rows})
        return state


class _PassOptions(NamedTuple):
    number: int
    holdout: HoldoutSplit
    shuffle: bool


class _PassSummary(NamedTuple):
    example_count: int
    trained: LossAccumulator
    diagnostics: DataDiagnostics


class _ShardUpdate(NamedTuple):
    arrays: Arrays
    tables: dict[str, WeightedAverage]
    summary: _PassSummary


class AveragingSolver(Solver):
    def __init__(
        self,
        learner: Learner,
        data: ShardedData,
        holdout: HoldoutSplit,
        progress: Progress,
        *,
        shuffle: bool,
        validate: bool,
    ) -> None:
        self._learner, self._data, self._holdout, self._progress = learner, data, holdout, progress
        self._shuffle, self._validate = shuffle, validate and holdout.is_enabled
        self._state = ModelState.from_arrays(learner.settings, dict(learner.get_state()))
        self._broadcast_state = data.executor.broadcast(self._state)
        self._diagnostics: DataDiagnostics | None = None
        if needs_symmetry_breaking(learner):
            # Hidden units would otherwise take different roles on each shard, and their average none.
            self._train_shards(self._data.shards[:1], 0)

    @override
    def run_pass(self, run: TrainingRun) -> None:
        metrics, data = run.current_pass, self._data
        metrics.example_count, metrics.trained, self._diagnostics = self._train_shards(
            data.shards, metrics.number
        )
        line = f"pass {metrics.number}: {metrics.example_count:,} examples; progressive loss {metrics.trained.loss:.6g}"
        if self._validate:
            metrics.held_out = data.executor.map_reduce(
                _evaluate_holdout, HoldoutLosses.from_parts, data.shards, self._broadcast_state, self._holdout
            ).task_loss
            metrics.validation_loss = metrics.held_out.loss
            if not math.isnan(metrics.validation_loss):
                line += f"; held-out loss {metrics.validation_loss:.6g}"
        self._progress.log_message(line)

    def _train_shards(self, shards: Sequence[Any], pass_number: int) -> _PassSummary:
        executor, options = self._data.executor, _PassOptions(pass_number, self._holdout, self._shuffle)
        summary: _PassSummary
        self._state, summary = executor.map_reduce(
            _train_shard, _merge_updates, shards, self._broadcast_state, options, finalize=_apply_update
        )
        self._broadcast_state = executor.broadcast(self._state)
        return summary

    @override
    def sync_learner(self) -> Learner:
        self._learner.set_state(self._state.to_arrays())
        return self._learner

    @override
    def get_weights(self) -> Iterable[tuple[str, np.ndarray]]:
        return self._state.to_arrays().items()

    @override
    def set_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._state = ModelState.from_arrays(self._state.settings, arrays)

    @override
    def finish(self, run: TrainingRun) -> None:
        # A run that resumes after its last pass has not counted the bad rows yet.
        run.report.diagnostics = self._diagnostics or self._data.executor.map_reduce(
            _diagnose_labels, DataDiagnostics.from_parts, self._data.shards, self._state.settings
        )
        super().finish(run)


def needs_symmetry_breaking(learner: Learner) -> bool:
    return not learner.settings.is_linear and not learner.is_fitted


def _register_labels_once(shard: Shard, learner: Learner) -> BadRows:
    return shard.get_cached("bad rows", lambda: register_all_labels(learner, shard.dataset)[0])


def _diagnose_labels(shard: Shard, settings: Settings) -> DataDiagnostics:
    return DataDiagnostics(_register_labels_once(shard, Learner(settings)))


def _train_shard(shard: Shard, state: ModelState, options: _PassOptions) -> _ShardUpdate:
    learner, dataset = Learner(state.settings, state.to_arrays()), shard.dataset
    bad_rows = _register_labels_once(shard, learner)
    sampler: Sampler
    if options.shuffle and dataset.example_count:
        seed = [state.settings.seed, shard.index, options.number]
        sampler = WindowShuffleSampler(dataset, seed, options.holdout, include_holdout=False)
    else:
        sampler = SequentialSampler(dataset, options.holdout, first_example=shard.first_example)
    report = run_passes(
        SGDSolver(learner, sampler, labels_are_encoded=dataset.is_in_memory), 1, [ResultRecorder()]
    )
    arrays, tables = dict(learner.scorer.arrays), {}
    for table_name, optimizer in learner.optimizers.items():
        optimizer.flush_penalties()
        arrays.update((f"{table_name}.{name}", array.copy()) for name, array in optimizer.arrays.items())
        changed_rows = find_changed_rows(optimizer.weights, state.tables.get(table_name, _NO_ROWS))
        tables[table_name] = WeightedAverage(_get_state_layout(table_name, state.settings), changed_rows)
    diagnostics = DataDiagnostics(bad_rows, unmatched_crosses=report.diagnostics.unmatched_crosses)
    return _ShardUpdate(
        arrays, tables, _PassSummary(dataset.example_count, report.passes[0].trained, diagnostics)
    )


def _get_state_layout(table_name: str, settings: Settings) -> StateLayout:
    """Hidden layers and factors always use gradient steps."""
    is_hidden = table_name == "factors" or (table_name == "weights" and settings.hidden)
    return STATE_LAYOUTS["gradient" if is_hidden else settings.rule]


def _merge_updates(updates: list[_ShardUpdate]) -> _ShardUpdate:
    """State outside the tables, such as the intercept, is averaged by the shards' example counts."""
    summaries = [update.summary for update in updates]
    counts, arrays = [summary.trained.example_count for summary in summaries], dict(updates[0].arrays)
    for name, array in updates[0].arrays.items():
        parts = [update.arrays[name] for update in updates]
        if name == "limits":
            arrays[name] = merge_prediction_ranges(parts)
        elif sum(counts):
            arrays[name] = np.average(parts, 0, counts).astype(array.dtype)
    tables = {name: merge_averages([update.tables[name] for update in updates]) for name in updates[0].tables}
    summary = _PassSummary(
        sum(summary.example_count for summary in summaries),
        LossAccumulator.from_parts([summary.trained for summary in summaries]),
        DataDiagnostics.from_parts([summary.diagnostics for summary in summaries]),
    )
    return _ShardUpdate(arrays, tables, summary)


def _apply_update(
    update: _ShardUpdate, state: ModelState, options: _PassOptions
) -> tuple[ModelState, _PassSummary]:
    tables = {
        name: overlay_rows(state.tables.get(name, _NO_ROWS), average.rows)
        for name, average in update.tables.items()
    }
    if not all(np.isfinite(rows.values).all() for rows in tables.values()):
        raise DivergedError(
            f"training diverged: some weights are not finite; lower `learning_rate={state.settings.learning_rate}`"
        )
    return ModelState(state.settings, update.arrays, tables), update.summary


def _evaluate_holdout(shard: Shard, state: ModelState, holdout: HoldoutSplit) -> HoldoutLosses:
    learner, losses = Learner(state.settings, state.to_arrays()), HoldoutLosses()
    for offset, batch in shard.iter_batches():
        mask = holdout.compute_mask(offset, len(batch))
        if mask is not None and len(indices := np.flatnonzero(mask)):
            held_out = select_examples(batch, indices)
            runner = learner.register_labels(held_out)
            batch_result = runner.run_batch(
                held_out, update_weights=True, holdout_mask=np.ones(len(indices), np.uint8)
            )
            losses.add_results(batch_result.get_results())
    return losses
