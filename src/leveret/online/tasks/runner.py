# cython: infer_types=True
"""Runs a task on a batch without the GIL, or on a single example with minimal overhead."""

from typing import TYPE_CHECKING, Any

import cython
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.leveret.data.records import SKIPPED
from cython.cimports.leveret.data.text.parser import TextParser
from cython.cimports.leveret.intrinsics import prefetch
from cython.cimports.leveret.online.tasks.lookahead import Lookahead
from cython.cimports.leveret.online.tasks.results import (
    STATUS_HOLDOUT,
    STATUS_LABELED,
    STATUS_SKIPPED,
    STATUS_UNLABELED,
    ExampleResult,
)
from cython.cimports.libc.math import NAN
from cython.cimports.libc.stdint import uint32_t

from leveret.data.config import ParserConfig
from leveret.data.dict_reader import DictReader
from leveret.errors import DataError, DivergedError

if TYPE_CHECKING:
    from leveret.data.batch import Batch
    from leveret.online.tasks.batch_result import BatchResult
    from leveret.online.tasks.task import Task, TaskWorkspace
else:
    from cython.cimports.leveret.data.batch import Batch
    from cython.cimports.leveret.online.tasks.batch_result import BatchResult
    from cython.cimports.leveret.online.tasks.task import Task, TaskWorkspace

_WORK_PER_SIGNAL_CHECK = cython.declare(cython.longlong, 2**24)  # features times lanes


@cython.final
@cython.cclass
class Runner:
    """Not thread-safe: each thread needs its own runner."""

    task: Task = cython.declare(Task, visibility="readonly")
    workspace: TaskWorkspace = cython.declare(TaskWorkspace, visibility="readonly")
    _parser: TextParser
    _dict_reader: object
    _single_batch: Batch
    _next_example: uint32_t
    _lookahead: Lookahead

    def __init__(self, task: Task, workspace: TaskWorkspace, parser_config: ParserConfig) -> None:
        self.task, self.workspace = task, workspace
        self._parser, self._single_batch = TextParser(parser_config), Batch()
        self._dict_reader = DictReader(self._parser)
        self._lookahead = Lookahead(workspace, task.scorer)

    def parse_example(self, text: Any) -> Batch:
        """Parse one example from a string or bytes, into a batch that the next call overwrites."""
        self._parser.parse_example(self._single_batch, text)
        if self._single_batch.example_count != 1:
            raise DataError(
                f"expected one example, got {self._single_batch.example_count}; pass several as a list"
            )
        return self._single_batch

    def read_dict(self, features: Any, label: Any, importance: float) -> Batch:
        """Like `parse_example`, for a dictionary of features."""
        self._dict_reader.refill_batch(self._single_batch, features, label, importance)
        return self._single_batch

    def encode_labels(self, batch: Batch, update_weights: cython.bint) -> bool:
        """Validate and encode the labels. Return False if they add classes, for which the task needs more outputs."""
        self.task.encode_labels(batch, update_weights)
        return self.task.classes is None or len(self.task.classes.names) == self.task.classes.active_count

    def run_example(self, batch: Batch, update_weights: cython.bint) -> Any:
        """Return the prediction for the only example of a batch whose labels are encoded."""
        batch_result = self.workspace.batch_result
        batch_result.clear(1, self.task.needs_class_scores)
        self._process_example(batch, 0, update_weights, False)
        return self.task.get_prediction(batch_result, batch, batch_result.results)

    def run_batch(
        self,
        batch: Batch,
        update_weights: cython.bint,
        holdout_mask: cython.const[cython.uchar][::1] = None,
        return_class_scores: bool = False,
    ) -> BatchResult:
        """Process a batch whose labels are encoded. Examples flagged in `holdout_mask` are only predicted."""
        if holdout_mask is not None and len(holdout_mask) != batch.example_count:
            raise ValueError(
                f"`holdout_mask` has {len(holdout_mask)} flags for {batch.example_count} examples"
            )
        batch_result: BatchResult = BatchResult()
        batch_result.clear(batch.example_count, return_class_scores or self.task.needs_class_scores)
        flags = (
            cython.address(holdout_mask[0]) if holdout_mask is not None and len(holdout_mask) else cython.NULL
        )
        previous_result = self.workspace.batch_result
        self.workspace.batch_result, self._next_example = batch_result, 0
        try:
            while self._next_example < batch.example_count:
                self._run_chunk(batch, update_weights, flags)
                PyErr_CheckSignals()
        finally:
            self.workspace.batch_result = previous_result
            self._lookahead.reset()
        return batch_result

    def get_prediction(self, batch: Batch, batch_result: BatchResult, index: uint32_t) -> Any:
        """Return one prediction as a Python value, or None for a skipped row."""
        if index >= batch_result.example_count or batch_result.example_count != batch.example_count:
            raise IndexError(index)
        result = batch_result.results + index
        return (
            None if result.status == STATUS_SKIPPED else self.task.get_prediction(batch_result, batch, result)
        )

    def get_predictions(self, batch: Batch, batch_result: BatchResult) -> list[Any]:
        return [
            self.get_prediction(batch, batch_result, index) for index in range(batch_result.example_count)
        ]

    @cython.cfunc
    def _run_chunk(
        self,
        batch: Batch,
        update_weights: cython.bint,
        holdout_mask: cython.pointer[cython.const[cython.uchar]],
    ) -> cython.int:
        work: cython.longlong = 0
        try:
            with cython.nogil:
                while self._next_example < batch.example_count and work < _WORK_PER_SIGNAL_CHECK:
                    if self.workspace.observer is None and not self.task.has_candidates:
                        self._lookahead.prefetch_next_example(batch, self._next_example)
                    self._process_example(
                        batch,
                        self._next_example,
                        update_weights,
                        holdout_mask and holdout_mask[self._next_example],
                    )
                    self.workspace.scratch.prefetch_remaining()
                    work += (
                        self.workspace.batch_result.results[self._next_example].feature_count
                        * self.workspace.scratch.lane_count
                    )
                    self._next_example += 1
        except DataError as error:
            # The next example's error, which is raised again when it is processed.
            if self._lookahead.has_failed:
                return 0
            batch.reject_line(batch.examples[self._next_example].start, error.message)
        except DivergedError as error:
            line = batch.first_line + batch.lines[batch.examples[self._next_example].start].number
            located = DataError(
                f"training diverged: {error}", batch.source, line, byte_offset=batch.byte_offset
            )
            raise DivergedError(str(located)) from None
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _process_example(
        self, batch: Batch, index: uint32_t, update_weights: cython.bint, is_holdout: cython.bint
    ) -> cython.int:
        result: cython.pointer[ExampleResult] = self.workspace.batch_result.results + index
        prefetch(result + 8)
        prefetch(batch.examples + index + 32)
        result.prediction = result.score = result.label = result.log_loss = NAN
        result.loss = result.importance = result.feature_count = 0
        result.status = STATUS_UNLABELED
        result.class_scores.start = result.class_scores.end = self.workspace.batch_result.class_score_count
        lines = batch.examples[index]
        for line in range(lines.start, lines.end):
            if batch.lines[line].kind == SKIPPED:
                result.status = STATUS_SKIPPED
                return 0
        if self.task.has_candidates and self.workspace.observer is None:
            self._lookahead.prefetch_candidates(batch, lines)
        self.task.process_example(self.workspace, batch, lines, result, update_weights and not is_holdout)
        if result.status == STATUS_LABELED:
            if is_holdout:
                result.status = STATUS_HOLDOUT
            elif update_weights:
                self.task.scorer.add_example_weight(result.importance)
        return 0
