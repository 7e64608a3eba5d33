# cython: infer_types=True
# distutils: extra_compile_args = -fsingle-precision-constant
"""The two halves of a sweep of the uncollapsed Gibbs sampler.

Given the topics φ, documents are independent: θ_d ~ Dirichlet(α + n_d), then each token's topic ∝ θ_dk φ_kw.
Given the tokens' topics, φ_k ~ Dirichlet(β + n_k). Only the counts n_d outlive a sweep, and they are sparse.
"""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.leveret.topics.kernels.documents import Documents
from cython.cimports.leveret.topics.kernels.gamma import GammaSampler, fill_uniform, mix_counter
from cython.cimports.leveret.topics.kernels.topic_word import TopicWordMatrix
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.libc.string import memcpy

from leveret.topics.kernels.topic_word import allocate_rows

Row = cython.typedef(cython.restrict[cython.p_float])
IntRow = cython.typedef(cython.restrict[cython.pointer[int32_t]])
Index = cython.typedef(cython.Py_ssize_t)

_MAX_PENDING_TOKENS = cython.declare(Index, 128)
_MAX_CUMULATIVE_SUMS = 4096  # fits the L1 cache


def sample_documents(
    documents: Documents, state: Documents | None, matrix: TopicWordMatrix, key: uint64_t
) -> tuple[Documents, np.ndarray]:
    """Return the documents' new topic counts, and each token's flat (word, topic) index in `matrix`.

    `state` holds the previous topic counts; if None, the mixtures are uniform. Word counts are rounded down.
    """
    if documents.word_count > matrix.word_count or (
        state is not None and (state.size != documents.size or state.word_count != matrix.topic_count)
    ):
        raise ValueError("the shapes of documents, state and matrix do not match")
    token_count: int64_t = 0
    for entry in range(documents.entry_count):
        token_count += cython.cast(int32_t, documents._counts[entry])
    capacity = min(token_count, documents.size * matrix.topic_count) + 1
    arrays = (
        np.zeros(documents.size + 1, np.int64),
        np.empty(capacity, np.int32),
        np.empty(capacity, np.float32),
    )
    starts: int64_t[::1] = arrays[0]
    topics: int32_t[::1] = arrays[1]
    counts: cython.float[::1] = arrays[2]
    cell_array = np.empty(token_count + 1, np.int64)
    cells: int64_t[::1] = cell_array
    sampler: _TokenSampler = _TokenSampler(matrix)
    sampler.cell, sampler.counter = cython.address(cells[0]), key
    size: int64_t = 0
    with cython.nogil:
        for document in range(documents.size):
            row = document % sampler.gamma_sampler.rows_per_call
            if row == 0:
                sampler.draw_mixtures(state, document, mix_counter(key + document))
            sampler.draw_tokens(documents, document, cython.address(sampler.mixtures[row, 0]))
            for k in range(matrix.topic_count):
                topics[size], counts[size] = k, sampler.topic_counts[k]
                size += sampler.topic_counts[k] > 0
                sampler.topic_counts[k] = 0
            starts[document + 1] = size
    state = Documents(arrays[0], arrays[1][:size], arrays[2][:size], matrix.topic_count)
    return state, cell_array[:token_count]


def add_tokens(counts: int32_t[::1], cells: cython.const[int64_t][::1]) -> None:
    size: uint64_t = len(counts)
    with cython.nogil:
        for i in range(len(cells)):
            prefetch(cython.address(counts[0]) + cells[min(i + 24, len(cells) - 1)])
            if cython.cast(uint64_t, cells[i]) < size:
                counts[cells[i]] += 1


def draw_topics(shard: tuple[int, np.ndarray], prior: cython.float, key: uint64_t) -> np.ndarray:
    """Sample unnormalized rows of φ. `shard` holds the first word id and the counts of those rows."""
    first: Index = shard[0]
    counts: cython.const[int32_t][:, ::1] = shard[1]
    size, width = counts.shape[0], counts.shape[1]
    if width % 8:
        raise ValueError(f"the width of the counts must be a multiple of 8, got {width}")
    gamma_sampler: GammaSampler = GammaSampler(width)
    result = allocate_rows(size + gamma_sampler.rows_per_call, width, zeroed=False)
    drawn: cython.float[:, ::1] = result
    shapes = cython.address(drawn[size, 0])
    row: Index = 0
    with cython.nogil:
        while row < size:
            cells = cython.address(counts[row, 0])
            variate_count = min(gamma_sampler.rows_per_call, size - row) * width
            for k in range(variate_count):
                shapes[k] = prior + max(cells[k], 0)
            gamma_sampler.draw_rows(cython.address(drawn[row, 0]), shapes, variate_count, key + first + row)
            row += gamma_sampler.rows_per_call
    return result[:size]


@cython.final
@cython.cclass
class _TokenSampler:
    """A token picks one of eight lanes, then a topic within it by binary search of the lane's cumulative sums.

    Tokens are queued and searched together, since each step of one search depends on the previous step.
    """

    matrix: TopicWordMatrix
    gamma_sampler: GammaSampler
    mixtures: cython.float[:, ::1]
    shapes: cython.float[:, ::1]
    cumulative: cython.float[:, ::1]  # one row per recent word
    topic_counts: int32_t[::1]
    counter: uint64_t
    cell: cython.pointer[int64_t]  # output of the first pending token
    row_starts: int64_t[512]  # offsets in `matrix` of the words in `cumulative`
    slots: int32_t[136]  # each pending token's row of `cumulative`
    totals: cython.float[1088]  # each pending token's eight lane totals
    targets: cython.float[136]
    indices: int32_t[136]  # into `cumulative`

    def __init__(self, matrix: TopicWordMatrix) -> None:
        self.matrix, self.gamma_sampler = matrix, GammaSampler(matrix.width)
        self.mixtures = allocate_rows(self.gamma_sampler.rows_per_call, matrix.width)
        self.shapes = allocate_rows(self.gamma_sampler.rows_per_call, matrix.width)
        self.cumulative = allocate_rows(max(_MAX_CUMULATIVE_SUMS // matrix.width, 4), matrix.width)
        self.topic_counts = np.zeros(matrix.width, np.int32)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def draw_mixtures(self, state: Documents | None, first: Index, key: uint64_t) -> cython.void:
        """Sample θ for the next `rows_per_call` documents, multiplied by `matrix.scales`."""
        width = self.matrix.width
        count = self.gamma_sampler.rows_per_call
        mixtures, shapes = cython.address(self.mixtures[0, 0]), cython.address(self.shapes[0, 0])
        if state is None:
            for row in range(count):
                memcpy(mixtures + row * width, self.matrix._scales, 4 * width)
            return
        count = min(count, state.size - first)
        for row in range(count):
            memcpy(shapes + row * width, self.matrix._priors, 4 * width)
            for entry in range(state._starts[first + row], state._starts[first + row + 1]):
                shapes[row * width + state._words[entry]] += state._counts[entry]
        self.gamma_sampler.draw_rows(mixtures, shapes, count * width, key)
        for row in range(count):
            for k in range(width):
                mixtures[row * width + k] *= self.matrix._scales[k]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def draw_tokens(self, documents: Documents, document: Index, mixture: cython.p_float) -> cython.void:
        width: Index = self.matrix.width & -8
        pending: Index = 0
        slot: Index = 0
        for entry in range(documents._starts[document], documents._starts[document + 1]):
            next_row = (
                self.matrix._weights + documents._words[min(entry + 4, documents.entry_count - 1)] * width
            )
            for line in range((width + 15) >> 4):
                prefetch(next_row + 16 * line)
            if slot == self.cumulative.shape[0]:
                pending = slot = self._flush_tokens(pending)
            row = self.row_starts[slot] = documents._words[entry] * width
            _accumulate_lanes(
                cython.address(self.cumulative[slot, 0]), mixture, self.matrix._weights + row, width
            )
            # Always writes eight slots, since a loop over the count would be mispredicted.
            tokens: Index = cython.cast(int32_t, documents._counts[entry])
            while True:
                if pending >= _MAX_PENDING_TOKENS:
                    pending = self._flush_tokens(pending)
                for token in range(8):
                    self.slots[pending + token] = slot
                pending += min(tokens, 8)
                tokens -= 8
                if tokens <= 0:
                    break
            slot += 1
        self._flush_tokens(pending)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _flush_tokens(self, pending: Index) -> Index:
        """Assign topics to the pending tokens, and return the new pending count, 0."""
        cumulative = cython.address(self.cumulative[0, 0])
        width: int32_t = self.matrix.width
        padded_count: int32_t = (pending + 7) & -8
        self.counter += 1
        fill_uniform(self.targets, padded_count, mix_counter(self.counter))
        for token in range(pending):
            memcpy(
                cython.address(self.totals[8 * token]), cumulative + (self.slots[token] + 1) * width - 8, 32
            )
        _choose_lanes(self.indices, self.targets, self.totals, self.slots, width, padded_count)
        block_count: int32_t = width >> 3
        while block_count > 1:
            step: int32_t = 8 * (block_count >> 1)
            for token in range(pending):
                self.indices[token] += step * (
                    cumulative[self.indices[token] + step - 8] <= self.targets[token]
                )
            block_count -= block_count >> 1
        for token in range(pending):
            topic = min(self.indices[token] - self.slots[token] * width, self.matrix.topic_count - 1)
            self.topic_counts[topic] += 1
            self.cell[token] = self.row_starts[self.slots[token]] + topic
        self.cell += pending
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _choose_lanes(
    indices: IntRow, targets: Row, totals: Row, slots: IntRow, width: int32_t, size: Index
) -> cython.void:
    """`targets` holds uniform variates on entry, and offsets within the chosen lane on return."""
    for token in range(size & -8):
        total: cython.float = 0
        for lane in range(8):
            total += totals[8 * token + lane]
        remaining: cython.float = targets[token] * total
        offset: cython.float = remaining
        index: int32_t = slots[token] * width
        for lane in range(7):
            remaining -= totals[8 * token + lane]
            index += remaining >= 0
            offset = remaining if remaining >= 0 else offset
        indices[token], targets[token] = index, offset


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _accumulate_lanes(cumulative: Row, mixture: Row, weights: Row, width: Index) -> cython.void:
    """Write the cumulative sums of `mixture * weights`, separately for each lane."""
    sums = cython.declare(cython.float[8])
    for lane in range(8):
        sums[lane] = 0
    for block in range(width >> 3):
        for lane in range(8):
            sums[lane] += mixture[8 * block + lane] * weights[8 * block + lane]
            cumulative[8 * block + lane] = sums[lane]
