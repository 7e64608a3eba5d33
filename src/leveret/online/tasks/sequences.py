# cython: infer_types=True
"""Learning to search: minimizes the number of wrong tags by tagging from left to right with a per-token task.

To learn a token, the previous tags are rolled in from the labels or the model. A tag's cost is the number of errors
that result from it when the later tags are rolled out.

Daumé, Langford and Marcu, "Search-based Structured Prediction", 2009; Chang et al., "Learning to Search Better
than Your Teacher", 2015.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.buffer import Buffer
from cython.cimports.leveret.data.records import Range
from cython.cimports.leveret.online.features.expander import Expander
from cython.cimports.leveret.online.tasks.batch_result import BatchResult
from cython.cimports.leveret.online.tasks.results import STATUS_LABELED, ExampleResult
from cython.cimports.leveret.online.tasks.state_features import StateFeatureBuilder
from cython.cimports.leveret.online.tasks.task import Observer, Task, TaskWorkspace
from cython.cimports.leveret.online.weights.random import advance_state, draw_uniform
from cython.cimports.libc.math import INFINITY, expm1, log1p, pow
from cython.cimports.libc.stdint import int32_t, uint64_t

from leveret.errors import SettingsError
from leveret.online.config import ModelConfig
from leveret.online.tasks.class_names import ClassNames

TagPointer = cython.typedef(cython.pointer[int32_t])

_POLICIES = ("truth", "model", "mix", "mix-per-token")
_TRUTH = cython.declare(cython.int, _POLICIES.index("truth"))
_MODEL = cython.declare(cython.int, _POLICIES.index("model"))
_MIX_PER_TOKEN = cython.declare(cython.int, _POLICIES.index("mix-per-token"))
_NO_LABEL = cython.declare(cython.int, -1)
_DRAWS_PER_TOKEN = cython.declare(uint64_t, 1009)  # an upper bound
_MAX_TRANSITION_TAGS = 10_000


@cython.final
@cython.cclass
class SequenceWorkspace(TaskWorkspace):
    """The state of the current sequence. Its tag arrays have one entry per token."""

    state_builder: StateFeatureBuilder
    observed: TaskWorkspace  # for the predictions that an observer receives
    unobserved: TaskWorkspace
    token_result: ExampleResult  # of the last prediction
    lines: Range
    length: cython.Py_ssize_t
    random_state: uint64_t
    labels: TagPointer
    predicted: TagPointer
    reference: TagPointer  # the roll-out after the true tag
    trial: TagPointer
    is_model_roll_out: TagPointer
    costs: cython.p_float  # one for each tag
    _buffer: Buffer

    def __init__(
        self,
        token_task: Task,
        state_builder: StateFeatureBuilder,
        expander: Expander,
        observer: Observer | None,
    ) -> None:
        self.observed = token_task.create_workspace(expander, observer)
        self.unobserved = token_task.create_workspace(expander)
        super().__init__(expander, self.observed.scratch, observer)
        self.state_builder, self._buffer = state_builder, Buffer()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def start_sequence(self, batch: Batch, lines: Range, tag_count: cython.Py_ssize_t) -> cython.int:
        self.lines, self.length = lines, lines.end - lines.start
        self.labels = cython.cast(TagPointer, self._buffer.reserve(4 * (5 * self.length + tag_count)))
        self.predicted = self.labels + self.length
        self.reference = self.predicted + self.length
        self.trial = self.reference + self.length
        self.is_model_roll_out = self.trial + self.length
        self.costs = cython.cast(cython.p_float, self.is_model_roll_out + self.length)
        for position in range(self.length):
            entries = batch.lines[lines.start + position].entries
            self.labels[position] = (
                batch.entries[entries.start].output if entries.end > entries.start else _NO_LABEL
            )
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def record_prediction(
        self, position: cython.Py_ssize_t, result: cython.pointer[ExampleResult]
    ) -> cython.int:
        """Add the last token's prediction to the result of the sequence."""
        result.feature_count += self.token_result.feature_count
        result.loss += (
            self.labels[position] != _NO_LABEL and self.labels[position] != self.predicted[position]
        )
        return self.batch_result.add_class_score(
            result, self.predicted[position], self.token_result.score, self.token_result.score
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def draw_bernoulli(self, probability: cython.double) -> cython.bint:
        return draw_uniform(cython.address(self.random_state)) < probability


@cython.final
@cython.cclass
class SequenceTask(Task):
    """A result has one class score per token. Its `loss` counts the wrong tags, and its `label` the labeled tokens."""

    token_task: Task
    config: object
    is_cost_sensitive: cython.bint
    predicts_before_update: cython.bint
    roll_in: cython.int
    roll_out: cython.int
    roll_out_steps: cython.Py_ssize_t
    mix_rate: cython.double
    passes_per_policy: cython.longlong
    policy_fraction: cython.double
    token_sample: cython.double
    perturbation: cython.double
    seed: uint64_t
    tag_count: cython.Py_ssize_t
    allowed_transitions: cython.uchar[:, ::1]
    progress: cython.longlong[::1]  # tokens learned; passes, if `passes_per_policy` is set

    def __init__(self, config: ModelConfig, token_task: Task) -> None:
        super().__init__(config, token_task.scorer, token_task.classes, "tags")
        options = config.sequence
        self.token_task, self.config, self.is_cost_sensitive = token_task, config, options.is_cost_sensitive
        self.roll_in, self.roll_out = _POLICIES.index(options.roll_in), _POLICIES.index(options.roll_out)
        self.roll_out_steps, self.mix_rate = options.roll_out_steps, options.mix_rate
        self.passes_per_policy, self.policy_fraction = options.passes_per_policy, options.policy_fraction
        self.token_sample, self.perturbation = options.token_sample, options.perturbation
        self.predicts_before_update = not (options.predict_from_roll_in and options.roll_in == "model")
        self.seed, self.tag_count = config.seed, len(token_task.classes)
        self.allowed_transitions = _build_transition_mask(options.transitions, token_task.classes)
        self.scorer.arrays["search_progress"] = np.zeros(2, np.longlong)
        self.progress = self.scorer.arrays["search_progress"]

    def create_workspace(self, expander: Expander, observer: Observer | None = None) -> TaskWorkspace:
        state_builder = StateFeatureBuilder(self.config, self.classes.encoded, observer is not None)
        return SequenceWorkspace(self.token_task, state_builder, expander, observer)

    def end_pass(self) -> None:
        self.progress[1] += self.passes_per_policy > 0

    @cython.cfunc
    def get_prediction(
        self, batch_result: BatchResult, batch: Batch, result: cython.pointer[ExampleResult]
    ) -> Any:
        tags = self.classes.values
        return [
            tags[batch_result.class_scores[index].index]
            for index in range(result.class_scores.start, result.class_scores.end)
        ]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def process_example(
        self,
        workspace: TaskWorkspace,
        batch: Batch,
        lines: Range,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        return self._process_example(
            cython.cast(SequenceWorkspace, workspace), batch, lines, result, update_weights
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _process_example(
        self,
        sequence: SequenceWorkspace,
        batch: Batch,
        lines: Range,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        sequence.start_sequence(batch, lines, self.tag_count)
        result.importance, result.label = 1, 0
        for position in range(sequence.length):
            result.label += sequence.labels[position] != _NO_LABEL
        update_weights = update_weights and result.label > 0
        for position in range(sequence.length if self.predicts_before_update or not update_weights else 0):
            sequence.predicted[position] = self._predict_tag(
                sequence, batch, position, sequence.predicted, not update_weights
            )
            sequence.record_prediction(position, result)
        if result.label > 0:
            result.status = STATUS_LABELED
        return self._learn_sequence(sequence, batch, result) if update_weights else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _learn_sequence(
        self, sequence: SequenceWorkspace, batch: Batch, result: cython.pointer[ExampleResult]
    ) -> cython.int:
        sequence.random_state = advance_state(self.seed, (self.progress[0] + 1) * _DRAWS_PER_TOKEN)
        model_probability = self._get_model_probability()
        uses_model = sequence.draw_bernoulli(model_probability)
        for position in range(sequence.length if self.roll_out != _TRUTH else 0):
            uses_model = (
                sequence.draw_bernoulli(model_probability)
                if self.roll_out == _MIX_PER_TOKEN or not position
                else uses_model
            )
            sequence.is_model_roll_out[position] = uses_model or self.roll_out == _MODEL
        remaining_samples = self._draw_sample_size(sequence)
        for position in range(sequence.length):
            uses_model = (
                sequence.draw_bernoulli(model_probability)
                if self.roll_in == _MIX_PER_TOKEN or not position
                else uses_model
            )
            label = sequence.labels[position]
            follows_model: cython.bint = (
                label < 0 or self.roll_in == _MODEL or (uses_model and self.roll_in != _TRUTH)
            )
            is_sampled = sequence.draw_bernoulli(
                cython.cast(cython.double, remaining_samples) / (sequence.length - position)
            )
            remaining_samples -= is_sampled
            tag: int32_t = label
            if is_sampled and label >= 0 and batch.lines[sequence.lines.start + position].importance > 0:
                tag = self._learn_token(sequence, batch, position)
            elif follows_model:
                tag = self._predict_tag(sequence, batch, position, sequence.predicted, False)
            if not follows_model:
                tag = label
                if self.perturbation and sequence.draw_bernoulli(self.perturbation):
                    tag = cython.cast(
                        int32_t, draw_uniform(cython.address(sequence.random_state)) * (self.tag_count - 1e-3)
                    )
            sequence.predicted[position] = tag
            if not self.predicts_before_update:
                sequence.record_prediction(position, result)
        self.progress[0] += sequence.length
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _get_model_probability(self) -> cython.double:
        """Return the probability that a mixed policy follows the model instead of the labels."""
        if self.passes_per_policy:
            return 1 - pow(1 - self.policy_fraction, self.progress[1] // self.passes_per_policy)
        return -expm1(log1p(-self.mix_rate) * self.progress[0]) if self.progress[0] else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _draw_sample_size(self, sequence: SequenceWorkspace) -> cython.Py_ssize_t:
        if not self.token_sample:
            return sequence.length
        size = self.token_sample * sequence.length if self.token_sample < 1 else self.token_sample
        integer_part = cython.cast(cython.Py_ssize_t, min(size, sequence.length))
        return max(1, integer_part + sequence.draw_bernoulli(size - integer_part))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _learn_token(
        self, sequence: SequenceWorkspace, batch: Batch, position: cython.Py_ssize_t
    ) -> cython.int:
        """Return the tag that the model predicted before the update."""
        label = sequence.labels[position]
        if self.is_cost_sensitive:
            for tag in range(self.tag_count):
                sequence.costs[tag] = tag != label
            if self.roll_out != _TRUTH:
                self._add_roll_out_costs(sequence, batch, position)
        sequence.state_builder.build_state(batch, sequence.lines, position, sequence.predicted)
        if self.is_cost_sensitive:
            self._add_allowed_tags(sequence, position, sequence.predicted, sequence.costs)
        else:
            sequence.state_builder.batch.add_entry(label, Range(0, 0)).output = label
        return self._process_state(sequence, sequence.observed, True)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _add_roll_out_costs(
        self, sequence: SequenceWorkspace, batch: Batch, position: cython.Py_ssize_t
    ) -> cython.int:
        """A roll-out stops when its state equals the reference's, since the two agree from there on."""
        for earlier in range(max(0, position - max(sequence.state_builder.history_length, 1)), position):
            sequence.reference[earlier] = sequence.trial[earlier] = sequence.predicted[earlier]
        sequence.reference[position] = sequence.labels[position]
        reference_end = position
        min_cost: cython.float = INFINITY
        for tag in range(self.tag_count):
            sequence.trial[position] = tag
            last_difference = (
                position
                if tag != sequence.labels[position]
                else -sequence.length - sequence.state_builder.history_length - 1
            )
            for later in range(position + 1, min(sequence.length, position + self.roll_out_steps)):
                if later - last_difference > max(sequence.state_builder.history_length, 1):
                    break
                if later > reference_end:
                    reference_end = later
                    self._roll_out_token(sequence, batch, later, sequence.reference)
                self._roll_out_token(sequence, batch, later, sequence.trial)
                if sequence.trial[later] != sequence.reference[later]:
                    last_difference = later
                    sequence.costs[tag] += sequence.reference[later] == sequence.labels[later]
                    sequence.costs[tag] -= sequence.trial[later] == sequence.labels[later]
            min_cost = min(min_cost, sequence.costs[tag])
        for tag in range(self.tag_count):
            sequence.costs[tag] -= min_cost
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _roll_out_token(
        self, sequence: SequenceWorkspace, batch: Batch, position: cython.Py_ssize_t, tags: TagPointer
    ) -> cython.int:
        tags[position] = sequence.labels[position]
        if sequence.is_model_roll_out[position] or tags[position] < 0:
            tags[position] = self._predict_tag(sequence, batch, position, tags, False)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _predict_tag(
        self,
        sequence: SequenceWorkspace,
        batch: Batch,
        position: cython.Py_ssize_t,
        tags: TagPointer,
        is_observed: cython.bint,
    ) -> cython.int:
        sequence.state_builder.build_state(batch, sequence.lines, position, tags)
        if self.allowed_transitions.shape[0]:
            self._add_allowed_tags(sequence, position, tags, cython.NULL)
        if is_observed:
            return self._process_state(sequence, sequence.observed, False)
        return self._process_state(sequence, sequence.unobserved, False)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _add_allowed_tags(
        self,
        sequence: SequenceWorkspace,
        position: cython.Py_ssize_t,
        tags: TagPointer,
        costs: cython.p_float,
    ) -> cython.int:
        """Label the state's line with the allowed next tags, and with `costs` unless that is NULL."""
        row: cython.Py_ssize_t = tags[position - 1] + 1 if position else 0
        for tag in range(self.tag_count):
            if not self.allowed_transitions.shape[0] or self.allowed_transitions[row, tag]:
                entry = sequence.state_builder.batch.add_entry(tag, Range(0, 0))
                entry.output = tag
                if costs:
                    entry.cost = costs[tag]
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _process_state(
        self, sequence: SequenceWorkspace, workspace: TaskWorkspace, update_weights: cython.bint
    ) -> cython.int:
        """Run the token task on the last state built, and return its predicted tag."""
        sequence.token_result.feature_count = sequence.token_result.status = 0
        self.token_task.process_example(
            workspace,
            sequence.state_builder.batch,
            Range(0, 1),
            cython.address(sequence.token_result),
            update_weights,
        )
        return cython.cast(cython.int, sequence.token_result.prediction)


def _build_transition_mask(transitions: tuple[str, ...], classes: ClassNames) -> np.ndarray:
    """Return flags (previous tag + 1, next tag), or an empty array if every transition is allowed.

    Row 0 is the start of a sequence. A tag without a listed successor allows all.
    """
    if not transitions:
        return np.zeros((0, 0), np.uint8)
    if len(classes) > _MAX_TRANSITION_TAGS:
        raise SettingsError(
            f"`transition` supports at most {_MAX_TRANSITION_TAGS:,} tags, got {len(classes):,}"
        )
    allowed = np.zeros((len(classes) + 1, len(classes)), np.uint8)
    for transition in transitions:
        previous_tag, colon, next_tag = transition.partition(":")
        row, column = classes.find(previous_tag) if previous_tag else -1, classes.find(next_tag)
        if not colon or row is None or column is None:
            raise SettingsError(
                f"`transition={transition!r}` is invalid; expected known tags as FROM:TO, or :FIRST"
            )
        allowed[row + 1, column] = 1
    allowed[~allowed.any(axis=1)] = 1
    return allowed
