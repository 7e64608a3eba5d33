# cython: infer_types=True
"""Weighted all pairs: minimizes Σ over pairs (i, j) of |v(i) - v(j)|·loss(scoreᵢ - scoreⱼ, sign(costᵢ - costⱼ)).

With the costs c in ascending order, v(0) = 0 and v(i) = v(i-1) + (c(i) - c(i-1)) / i.

Beygelzimer et al., "Error Limiting Reductions Between Classification Tasks", 2005.
"""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import Line, Range
from cython.cimports.leveret.online.features.expander import Expander
from cython.cimports.leveret.online.features.row import ALL_OUTPUTS, Row
from cython.cimports.leveret.online.losses import Loss
from cython.cimports.leveret.online.tasks.candidates import CandidatesTask
from cython.cimports.leveret.online.tasks.cost_sensitive import CostSensitiveTask
from cython.cimports.leveret.online.tasks.task import Observer, TaskWorkspace
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.stdlib import qsort

IndexedCost = cython.struct(cost=cython.float, index=int32_t)

_MIN_IMPORTANCE = cython.declare(cython.float, 1e-6)


@cython.final
@cython.cclass
class PairsWorkspace(TaskWorkspace):
    pairs: Scratch  # one class against all the others
    difference: Row
    costs: cython.pointer[IndexedCost]
    values: cython.p_float
    _costs: Buffer
    _values: Buffer
    _difference_hashes: Buffer
    _difference_values: Buffer

    def __init__(self, expander: Expander, scratch: Scratch, observer: Observer | None) -> None:
        super().__init__(expander, scratch, observer)
        self.pairs = Scratch(scratch.lane_count)
        self._costs = Buffer()
        self._values = Buffer()
        self._difference_hashes = Buffer()
        self._difference_values = Buffer()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def reserve_classes(self, count: cython.Py_ssize_t) -> cython.int:
        size = count * cython.sizeof(IndexedCost)
        self.costs = cython.cast(cython.pointer[IndexedCost], self._costs.reserve(size))
        self.values = cython.cast(cython.p_float, self._values.reserve(4 * count))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_pair_values(self, count: cython.Py_ssize_t) -> cython.p_float:
        """Sort the first `count` costs, and return v by class index."""
        costs = self.costs
        qsort(costs, count, cython.sizeof(IndexedCost), _compare_costs)
        value: cython.float = 0
        for rank in range(count):
            value += (costs[rank].cost - costs[rank - 1].cost) / rank if rank else 0
            self.values[costs[rank].index] = value
        return self.values

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def append_row(self, row: cython.pointer[Row], sign: cython.float) -> cython.int:
        start = self.difference.feature_count
        self.difference.feature_count += row.feature_count
        self.difference.hashes = cython.cast(
            cython.pointer[uint32_t], self._difference_hashes.reserve(4 * self.difference.feature_count)
        )
        self.difference.values = cython.cast(
            cython.p_float, self._difference_values.reserve(4 * self.difference.feature_count)
        )
        for feature in range(row.feature_count):
            self.difference.hashes[start + feature] = row.hashes[feature]
            self.difference.values[start + feature] = sign * row.values[feature]
        return 0


@cython.cclass
class AllPairsTask(CostSensitiveTask):
    """Each class takes one step for all its pairs.

    The margin of a pair is half the score difference, since both classes move. The step is that of the class's pair
    with the largest gradient, with the importance that reproduces the total gradient.
    """

    def create_workspace(self, expander: Expander, observer: Observer | None = None) -> TaskWorkspace:
        return PairsWorkspace(expander, self.scorer.create_scratch(), observer)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def update_prediction_range(self, min_cost: cython.float, max_cost: cython.float) -> cython.void:
        self.include_binary_targets()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def learn(self, workspace: TaskWorkspace, batch: Batch, line: cython.pointer[Line]) -> cython.int:
        _set_pair_targets(cython.cast(PairsWorkspace, workspace), self.scorer.loss, self.scorer.output_count)
        return self.scorer.update(workspace.scratch, ALL_OUTPUTS)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _set_pair_targets(workspace: PairsWorkspace, loss: Loss, output_count: cython.Py_ssize_t) -> cython.int:
    workspace.reserve_classes(output_count)
    costs = workspace.costs
    count: cython.Py_ssize_t = 0
    for output in range(output_count):
        costs[count] = IndexedCost(workspace.scratch.targets[output], output)
        count += workspace.scratch.importances[output] > 0
    values = workspace.compute_pair_values(count)
    scores = workspace.scratch.scores
    for rank in range(count):
        output_index = costs[rank].index
        for other in range(count):
            value_difference = values[output_index] - values[costs[other].index]
            workspace.pairs.predictions[other] = (scores[output_index] - scores[costs[other].index]) / 2
            workspace.pairs.targets[other] = 1 if value_difference > 0 else -1
            workspace.pairs.importances[other] = fabsf(value_difference)
        loss.compute_gradients(workspace.pairs, 0, count)
        total: cython.float = 0
        for other in range(count):
            total += workspace.pairs.gradients[other] * workspace.pairs.importances[other]
        max_gradient: cython.float = 0
        for other in range(count):
            if (
                workspace.pairs.importances[other]
                and workspace.pairs.gradients[other] * total > max_gradient * total
            ):
                max_gradient = workspace.pairs.gradients[other]
                workspace.scratch.predictions[output_index] = workspace.pairs.predictions[other]
                workspace.scratch.targets[output_index] = workspace.pairs.targets[other]
        workspace.scratch.importances[output_index] = total / max_gradient if max_gradient else 0
    return 0


@cython.cclass
class CandidatePairsTask(CandidatesTask):
    """Trains on the difference of two candidates' features, so it requires a linear scorer."""

    def create_workspace(self, expander: Expander, observer: Observer | None = None) -> TaskWorkspace:
        return PairsWorkspace(expander, self.scorer.create_scratch(), observer)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def learn(
        self, workspace: TaskWorkspace, batch: Batch, lines: Range, shared: cython.pointer[Line]
    ) -> cython.int:
        return self._learn_pairs(cython.cast(PairsWorkspace, workspace), batch, lines, shared)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _learn_pairs(
        self, workspace: PairsWorkspace, batch: Batch, lines: Range, shared: cython.pointer[Line]
    ) -> cython.int:
        count: cython.Py_ssize_t = lines.end - lines.start
        candidates = batch.lines + lines.start
        workspace.reserve_classes(count)
        costs = workspace.costs
        for index in range(count):
            costs[index] = IndexedCost(batch.entries[candidates[index].entries.start].cost, index)
        values = workspace.compute_pair_values(count)
        workspace.difference.intercept_index = -1
        for first in range(count - 1):
            workspace.difference.feature_count = 0
            workspace.append_row(workspace.expander.expand_line(batch, candidates + first, shared), 1)
            first_feature_count = workspace.difference.feature_count
            for second in range(first + 1, count):
                value_difference = values[first] - values[second]
                if fabsf(value_difference) < _MIN_IMPORTANCE:
                    continue
                workspace.difference.feature_count = first_feature_count
                workspace.difference.importance = fabsf(value_difference)
                workspace.append_row(workspace.expander.expand_line(batch, candidates + second, shared), -1)
                workspace.scratch.targets[0] = 1 if value_difference > 0 else -1
                workspace.scratch.importances[0] = fabsf(value_difference)
                self.scorer.update_prediction_range(workspace.scratch.targets[0])
                self.scorer.load_row(workspace.scratch, cython.address(workspace.difference), True)
                self.scorer.compute_scores(workspace.scratch, 0)
                self.scorer.update(workspace.scratch, 0)
        return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compare_costs(first: cython.p_const_void, second: cython.p_const_void) -> cython.int:
    a = cython.cast(cython.pointer[IndexedCost], first)
    b = cython.cast(cython.pointer[IndexedCost], second)
    return a.index - b.index if a.cost == b.cost else 1 if a.cost > b.cost else -1
