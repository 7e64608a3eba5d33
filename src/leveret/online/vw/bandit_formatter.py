# cython: infer_types=True
"""Formats a bandit's predictions as Vowpal Wabbit does."""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.online.tasks.bandits.bandit import sort_by_probability
from cython.cimports.leveret.online.tasks.batch_result import BatchResult
from cython.cimports.leveret.online.tasks.results import STATUS_SKIPPED, ExampleResult
from cython.cimports.leveret.reporting.text_buffer import TextBuffer

from leveret.online.settings import Settings


@cython.final
@cython.cclass
class VWBanditFormatter:
    """Writes an action, from 1 for --cb and from 0 for --cb_adf, or `index:value` pairs with indices from 0.

    The legacy explorers write only the probabilities, in action order.
    """

    text: TextBuffer
    raw: cython.bint
    sort_actions: cython.bint
    is_decision: cython.bint
    is_legacy: cython.bint
    first_action: cython.int
    action_count: cython.int
    adds_blank_line = cython.declare(cython.bint, visibility="readonly")

    def __init__(self, settings: Settings, *, raw: bool = False) -> None:
        self.text, self.raw = TextBuffer(), raw
        self.is_decision = settings.prediction == "decision"
        self.is_legacy = settings.dialect == "vw-legacy"
        self.sort_actions = settings.prediction == "probabilities" and not self.is_legacy
        self.action_count = len(settings.classes)
        self.first_action = settings.task == "bandit" and (self.is_decision or self.is_legacy)
        self.adds_blank_line = not self.first_action

    def format_batch(self, batch: Batch, batch_result: BatchResult) -> bytes:
        if batch_result.example_count != batch.example_count:
            raise ValueError("`batch_result` belongs to another batch")
        for index in range(batch_result.example_count):
            result = batch_result.results + index
            tag = batch.lines[batch.examples[index].start].tag
            if result.status != STATUS_SKIPPED:
                self._add_prediction(batch_result, result)
                if tag.end > tag.start:
                    self.text.add_bytes(b" " + batch.get_text(tag))
            self.text.add(b"\n\n", 1 + self.adds_blank_line)
        return self.text.take()

    @cython.cfunc
    def _add_prediction(self, batch_result: BatchResult, result: cython.pointer[ExampleResult]) -> cython.int:
        if self.is_decision and not self.raw:
            return self.text.add_integer(cython.cast(cython.int, result.prediction) + self.first_action)
        if self.is_legacy and not self.raw:
            index = result.class_scores.start
            for action in range(self.action_count):
                is_allowed: cython.bint = (
                    index < result.class_scores.end and batch_result.class_scores[index].index == action
                )
                self.text.add_fixed(batch_result.class_scores[index].value if is_allowed else 0, 6)
                self.text.add_character(ord(" "))
                index += is_allowed
            return 0
        if self.sort_actions:
            sort_by_probability(
                batch_result.class_scores + result.class_scores.start,
                result.class_scores.end - result.class_scores.start,
            )
        for index in range(result.class_scores.start, result.class_scores.end):
            class_score = batch_result.class_scores + index
            if index > result.class_scores.start:
                self.text.add_character(ord(" ") if self.is_legacy else ord(","))
            self.text.add_integer(class_score.index + self.first_action)
            self.text.add_character(ord(":"))
            self.text.add_significant(class_score.score if self.raw else class_score.value, 6)
        return 0
