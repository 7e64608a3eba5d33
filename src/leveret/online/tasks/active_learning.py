# cython: infer_types=True
"""Active learning by uncertainty sampling: only the examples nearest to a decision boundary are queried and learned.

The margin threshold adapts so that a fixed fraction of the examples is queried. It needs only scores, so it works
with any scorer and loss.

This is the variable uncertainty strategy of Žliobaitė et al., "Active Learning with Drifting Streaming Data", 2014.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import Range
from cython.cimports.leveret.online.features.expander import Expander
from cython.cimports.leveret.online.features.row import ALL_OUTPUTS
from cython.cimports.leveret.online.tasks.batch_result import BatchResult
from cython.cimports.leveret.online.tasks.results import STATUS_LABELED, ExampleResult
from cython.cimports.leveret.online.tasks.task import Observer, Task, TaskWorkspace
from cython.cimports.leveret.online.weights.random import draw_uniform
from cython.cimports.libc.math import INFINITY, exp, fabsf
from cython.cimports.libc.stdint import uint64_t

from leveret.errors import SettingsError
from leveret.online.config import ModelConfig

_WARMUP_QUERIES = cython.declare(cython.int, 20)  # always queried; their mean margin is the first threshold
_THRESHOLD_STEP = cython.declare(cython.double, 0.025)
_RANDOM_QUERY_FRACTION = cython.declare(cython.double, 0.05)  # finds regions of confident errors
_MIN_THRESHOLD = cython.declare(cython.double, 1e-6)


@cython.final
@cython.cclass
class UncertaintySampler:
    example_count: int = cython.declare(cython.longlong, visibility="readonly")
    query_count: int = cython.declare(cython.longlong, visibility="readonly")
    _query_fraction: cython.double
    _threshold: cython.double
    _random_state: uint64_t

    def __init__(self, query_fraction: float, seed: int) -> None:
        self._query_fraction, self._random_state = query_fraction, seed

    @cython.ccall
    @cython.nogil
    @cython.exceptval(check=False)
    def should_query(self, margin: cython.double) -> cython.bint:
        self.example_count += 1
        is_queried: cython.bint = True
        if self.example_count <= _WARMUP_QUERIES:
            self._threshold += margin / _WARMUP_QUERIES
        elif self._query_fraction < 1:
            is_queried = (
                margin < self._threshold
                or draw_uniform(cython.address(self._random_state))
                < _RANDOM_QUERY_FRACTION * self._query_fraction
            )
            self._threshold *= exp(
                _THRESHOLD_STEP
                * (self._query_fraction - is_queried)
                / min(max(self._query_fraction, 0.01), 0.5)
            )
            self._threshold = max(self._threshold, _MIN_THRESHOLD)
        self.query_count += is_queried
        return is_queried


def validate_active_learning_config(config: ModelConfig) -> None:
    """Raise unless the task has a decision boundary.

    Vowpal Wabbit's default learner has one: it regresses on two labels, and its prediction range follows them.
    """
    task = config.task
    is_vw_default = task.name == "regression" and config.scorer.clip_to_labels
    if task.reduction == "tournament":
        option = "`reduction='tournament'`"
    elif not (is_vw_default or task.name in ("binary", "multiclass")):
        option = f"`task={task.name!r}`"
    else:
        return
    raise SettingsError(f"active learning requires a score for each of two or more classes, got {option}")


@cython.final
@cython.cclass
class ActiveLearningTask(Task):
    """Predicts as `inner` does. Every label counts toward the loss, whether or not it is queried."""

    inner: Task
    sampler: UncertaintySampler
    is_regression: cython.bint

    def __init__(self, config: ModelConfig, inner: Task, sampler: UncertaintySampler) -> None:
        validate_active_learning_config(config)
        super().__init__(config, inner.scorer, inner.classes, inner.prediction_type)
        self.inner, self.sampler, self.is_regression = inner, sampler, config.task.name == "regression"

    def create_workspace(self, expander: Expander, observer: Observer | None = None) -> TaskWorkspace:
        return self.inner.create_workspace(expander, observer)

    def compute_margins(self, workspace: TaskWorkspace, batch: Batch) -> np.ndarray:
        """Return each example's distance in score from the nearest decision boundary."""
        margins: cython.float[::1] = np.empty(batch.example_count, np.float32)
        for index in range(batch.example_count):
            self.load_line(
                workspace, batch, batch.lines + batch.examples[index].start, cython.NULL, cython.NULL, False
            )
            self.scorer.compute_scores(workspace.scratch, ALL_OUTPUTS if self.scorer.output_count > 1 else 0)
            margins[index] = self._compute_margin(workspace.scratch.scores)
        return np.asarray(margins)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def encode_labels(self, batch: Batch, update_weights: cython.bint) -> cython.int:
        return self.inner.encode_labels(batch, update_weights)

    @cython.cfunc
    def get_prediction(
        self, batch_result: BatchResult, batch: Batch, result: cython.pointer[ExampleResult]
    ) -> Any:
        return self.inner.get_prediction(batch_result, batch, result)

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
        initial_result = result[0]
        self.inner.process_example(workspace, batch, lines, result, False)
        if not update_weights or result.status != STATUS_LABELED:
            return 0
        if not self.sampler.should_query(self._compute_margin(workspace.scratch.scores)):
            self.scorer.add_example_weight(-result.importance)  # the runner adds the weight of every label
            return 0
        result[0] = initial_result
        workspace.batch_result.class_score_count = initial_result.class_scores.start
        return self.inner.process_example(workspace, batch, lines, result, True)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _compute_margin(self, scores: cython.p_float) -> cython.float:
        if self.scorer.output_count == 1:
            return fabsf(
                scores[0]
                - (
                    (self.scorer.prediction_range[0] + self.scorer.prediction_range[1]) / 2
                    if self.is_regression
                    else 0
                )
            )
        best: cython.float = -INFINITY
        second: cython.float = -INFINITY
        for output in range(self.scorer.output_count):
            second = max(second, min(best, scores[output]))
            best = max(best, scores[output])
        return best - second
