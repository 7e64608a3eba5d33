# cython: infer_types=True
"""A factorization machine over namespaces: score = w·x + Σ over pairs (A, B) of ⟨Σ_{i∈A} xᵢvᵢ, Σ_{j∈B} xⱼvⱼ⟩.

A feature has one factor vector per output, shared by all its pairs. A namespace that is paired with itself has a
second vector for the right side.

Rendle, "Factorization Machines", 2010.
"""

import cython
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import Range
from cython.cimports.leveret.online.features.row import MAX_GROUPS, Row, get_end_lane, get_first_lane
from cython.cimports.leveret.online.losses import BackpropagatedLoss, Loss
from cython.cimports.leveret.online.optimizers.optimizer import Optimizer
from cython.cimports.leveret.online.scorers.linear import LinearScorer, compute_dot_products
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.weights.scratch import Scratch
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.string import memset

from leveret.online.scorers.scorer import PredictionRange

# Added to the hashes of a namespace's second vectors.
_RIGHT_SIDE_OFFSET = cython.declare(uint32_t, 0x9E3779B1)

# One side of one or more pairs. Its key is twice the group index, plus one for second vectors.
PairSide = cython.struct(key=int32_t, features=Range)


@cython.final
@cython.cclass
class FactorScratch(Scratch):
    """The linear part's scratch. `factors` points at the features of one side at a time."""

    factors: Scratch
    row: cython.pointer[Row]
    features: Row  # of all sides
    rows: cython.pp_float
    sides: cython.pointer[PairSide]
    side_count: int32_t
    side_numbers: cython.p_int  # by key: the index in `sides` plus one, or 0
    sums: cython.p_float  # per side: the factor sums, then their gradients
    _hashes: Buffer
    _values: Buffer
    _sides: Buffer
    _side_numbers: Buffer
    _sums: Buffer

    def __init__(self, output_count: int, factor_count: int) -> None:
        super().__init__(output_count)
        self.factors = Scratch(factor_count)
        self._hashes, self._values, self._sums = Buffer(), Buffer(), Buffer()
        self._sides, self._side_numbers = Buffer(), Buffer()
        self.sides = cython.cast(
            cython.pointer[PairSide], self._sides.reserve(2 * MAX_GROUPS * cython.sizeof(PairSide))
        )
        self.side_numbers = cython.cast(
            cython.p_int, memset(self._side_numbers.reserve(8 * MAX_GROUPS), 0, 8 * MAX_GROUPS)
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def collect_sides(self, row: cython.pointer[Row]) -> cython.int:
        for side in range(self.side_count):
            self.side_numbers[self.sides[side].key] = 0
        self.row, self.side_count, self.features.feature_count, self.features.intercept_index = row, 0, 0, -1
        for index in range(row.pair_count):
            self._add_side(2 * row.pairs[index].left)
            self._add_side(self.get_right_key(index))
        self.sums = cython.cast(
            cython.p_float, self._sums.reserve(8 * self.side_count * self.factors.lane_count)
        )
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def get_right_key(self, pair: cython.Py_ssize_t) -> int32_t:
        return 2 * self.row.pairs[pair].right + (self.row.pairs[pair].right == self.row.pairs[pair].left)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def get_side_sums(self, key: int32_t) -> cython.p_float:
        return self.sums + 2 * (self.side_numbers[key] - 1) * self.factors.lane_count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def select_side(self, side: cython.Py_ssize_t) -> cython.void:
        features = self.sides[side].features
        self.factors.weights = self.rows + features.start
        self.factors.values = self.features.values + features.start
        self.factors.feature_count = features.end - features.start
        self.factors.scores = self.get_side_sums(self.sides[side].key)
        self.factors.gradients = self.factors.scores + self.factors.lane_count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _add_side(self, key: int32_t) -> cython.int:
        if self.side_numbers[key]:
            return 0
        group = self.row.groups[key >> 1]
        start = self.features.feature_count
        self.features.feature_count += group.end - group.start
        self.features.hashes = cython.cast(
            cython.pointer[uint32_t], self._hashes.reserve(4 * self.features.feature_count)
        )
        self.features.values = cython.cast(
            cython.p_float, self._values.reserve(4 * self.features.feature_count)
        )
        for feature in range(group.end - group.start):
            source_index: cython.Py_ssize_t = (
                cython.cast(cython.Py_ssize_t, group.start) + feature - self.row.hidden_count
            )
            self.features.hashes[start + feature] = (
                self.row.hashes[source_index] + (key & 1) * _RIGHT_SIDE_OFFSET
            )
            self.features.values[start + feature] = self.row.values[source_index]
        self.sides[self.side_count] = PairSide(key, Range(start, self.features.feature_count))
        self.side_count += 1
        self.side_numbers[key] = self.side_count
        return 0


@cython.final
@cython.cclass
class FactorizationScorer(Scorer):
    linear: LinearScorer
    factors: Optimizer
    factor_loss: Loss
    rank: cython.Py_ssize_t  # lanes per output

    def __init__(
        self,
        optimizer: Optimizer,
        factors: Optimizer,
        rank: int,
        loss: Loss,
        prediction_range: PredictionRange,
    ) -> None:
        super().__init__(optimizer.weights.output_count, loss, prediction_range)
        self.linear, self.optimizers["weights"] = LinearScorer(optimizer, loss, PredictionRange()), optimizer
        self.factors = self.optimizers["factors"] = factors
        self.factor_loss, self.rank = BackpropagatedLoss(), rank

    def create_scratch(self) -> Scratch:
        return FactorScratch(self.output_count, self.factors.weights.output_count)

    def add_integrated_gradients(self, scratch: FactorScratch, gradients: Buffer) -> None:
        """As in `NetworkScorer`. Each side of a pair receives half of their product."""
        for index in range(scratch.row.pair_count):
            pair, right = scratch.row.pairs[index], scratch.get_right_key(index)
            self._add_side_gradients(
                scratch, 2 * pair.left, scratch.get_side_sums(right), pair.rank, gradients
            )
            self._add_side_gradients(
                scratch, right, scratch.get_side_sums(2 * pair.left), pair.rank, gradients
            )

    @cython.cfunc
    def _add_side_gradients(
        self,
        scratch: FactorScratch,
        key: int32_t,
        other_sums: cython.p_float,
        rank: int32_t,
        gradients: Buffer,
    ) -> cython.int:
        features = scratch.sides[scratch.side_numbers[key] - 1].features
        totals = (
            cython.cast(cython.p_float, gradients.data)
            + scratch.row.groups[key >> 1].start * self.output_count
        )
        for feature in range(features.end - features.start):
            factors = scratch.rows[features.start + feature]
            for output in range(self.output_count):
                for lane in range(output * self.rank, output * self.rank + rank):
                    totals[feature * self.output_count + output] += factors[lane] * other_sums[lane] / 2
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def load_row(self, scratch: Scratch, row: cython.pointer[Row], update_weights: cython.bint) -> cython.int:
        self.linear.load_row(scratch, row, update_weights)
        return self._load_factors(cython.cast(FactorScratch, scratch), row, update_weights)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def compute_scores(self, scratch: Scratch, output: cython.Py_ssize_t) -> cython.int:
        first = get_first_lane(output)
        end = get_end_lane(output, self.output_count)
        self.linear.compute_scores(scratch, output)
        self._add_products(cython.cast(FactorScratch, scratch), first, end)
        return self.clip_scores(scratch, first, end)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def update(self, scratch: Scratch, output: cython.Py_ssize_t) -> cython.int:
        first = get_first_lane(output)
        end = get_end_lane(output, scratch.lane_count)
        if not self.linear.compute_gradients(scratch, first, end):
            return 0
        self._update_factors(cython.cast(FactorScratch, scratch), first, min(end, self.output_count))
        return self.linear.optimizer.update(scratch, self.loss, first, end)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def add_example_weight(self, importance: cython.float) -> cython.void:
        weighted_example_count = self.factors.weighted_example_count
        weighted_example_count[0] += importance
        self.linear.add_example_weight(importance)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _load_factors(
        self, scratch: FactorScratch, row: cython.pointer[Row], update_weights: cython.bint
    ) -> cython.int:
        scratch.collect_sides(row)
        self.factors.weights.locate_rows(cython.address(scratch.features), scratch.factors, update_weights)
        scratch.rows = scratch.factors.weights
        return (
            self.factors.prepare_update(scratch.factors, 0, scratch.factors.lane_count)
            if update_weights and row.pair_count
            else 0
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_products(
        self, scratch: FactorScratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        for side in range(scratch.side_count):
            scratch.select_side(side)
            compute_dot_products(
                scratch.factors, cython.NULL, first * self.rank & ~3, end * self.rank + 3 & ~3
            )
        for index in range(scratch.row.pair_count):
            left = scratch.get_side_sums(2 * scratch.row.pairs[index].left)
            right = scratch.get_side_sums(scratch.get_right_key(index))
            for output in range(first, end):
                product: cython.float = 0
                for lane in range(output * self.rank, output * self.rank + scratch.row.pairs[index].rank):
                    product += left[lane] * right[lane]
                scratch.scores[output] += product

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _update_factors(
        self, scratch: FactorScratch, first: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        lane_count = scratch.factors.lane_count
        first_lane: cython.Py_ssize_t = first * self.rank & ~3
        end_lane: cython.Py_ssize_t = end * self.rank + 3 & ~3
        memset(scratch.factors.importances + first_lane, 0, 4 * (end_lane - first_lane))
        for side in range(scratch.side_count):
            memset(scratch.sums + (2 * side + 1) * lane_count + first_lane, 0, 4 * (end_lane - first_lane))
        for output in range(first, end):
            gradient = scratch.gradients[output] * scratch.importances[output]
            for index in range(scratch.row.pair_count if gradient else 0):
                left = scratch.get_side_sums(2 * scratch.row.pairs[index].left)
                right = scratch.get_side_sums(scratch.get_right_key(index))
                for lane in range(output * self.rank, output * self.rank + scratch.row.pairs[index].rank):
                    left[lane_count + lane] += gradient * right[lane]
                    right[lane_count + lane] += gradient * left[lane]
                    scratch.factors.importances[lane] = 1
        for side in range(scratch.side_count):
            scratch.select_side(side)
            self.factors.update(scratch.factors, self.factor_loss, first_lane, end_lane)
        return 0
