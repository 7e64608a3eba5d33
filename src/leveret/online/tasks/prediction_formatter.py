# cython: infer_types=True
"""Formats predictions as text, one line per example."""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.data.records import Range
from cython.cimports.leveret.online.tasks.batch_result import BatchResult
from cython.cimports.leveret.online.tasks.results import STATUS_SKIPPED, ExampleResult
from cython.cimports.leveret.online.tasks.task import Task
from cython.cimports.leveret.reporting.text_buffer import TextBuffer
from cython.cimports.libc.math import floor
from cython.cimports.libc.stdint import int32_t


@cython.cclass
class PredictionFormatter:
    """Writes a number, a class, `class:value` pairs or a list of classes. A skipped row gets an empty line."""

    task: Task
    text: TextBuffer
    include_tags: cython.bint
    digits: cython.int

    def __init__(self, task: Task, include_tags: bool = False) -> None:
        self.task, self.include_tags = task, include_tags
        self.text = TextBuffer()
        self.digits = 7

    def format_batch(self, batch: Batch, batch_result: BatchResult) -> bytes:
        if batch_result.example_count != batch.example_count:
            raise ValueError("`batch_result` belongs to another batch")
        for index in range(batch_result.example_count):
            if batch_result.results[index].status == STATUS_SKIPPED:
                self.text.add_character(ord("\n"))
            else:
                self.add_example(batch, batch.examples[index], batch_result, batch_result.results + index)
        return self.text.take()

    @cython.cfunc
    def add_example(
        self, batch: Batch, lines: Range, batch_result: BatchResult, result: cython.pointer[ExampleResult]
    ) -> cython.int:
        if self.task.prediction_type == "value":
            self.add_number(result.prediction)
        elif self.task.prediction_type == "decision":
            self.text.add_bytes(self.task.get_class_name(batch, cython.cast(int32_t, result.prediction)))
        else:
            is_list = self.task.prediction_type in ("labels", "ranking")
            self.add_class_scores(
                batch, batch_result, result.class_scores, ord(",") if is_list else ord(" "), False
            )
        return self.end_line(batch, lines.start)

    @cython.cfunc
    def add_number(self, number: cython.double) -> cython.int:
        return self.text.add_significant(number, self.digits)

    @cython.cfunc
    def add_class_scores(
        self,
        batch: Batch,
        batch_result: BatchResult,
        class_scores: Range,
        separator: cython.char,
        raw: cython.bint,
    ) -> cython.int:
        has_values: cython.bint = raw or self.task.prediction_type not in ("labels", "tags")
        for index in range(class_scores.start, class_scores.end):
            class_score = batch_result.class_scores + index
            if index > class_scores.start:
                self.text.add_character(separator)
            self.text.add_bytes(self.task.get_class_name(batch, class_score.index))
            if has_values:
                self.text.add_character(ord(":"))
                self.text.add_significant(class_score.score if raw else class_score.value, self.digits)
        return 0

    @cython.cfunc
    def end_line(self, batch: Batch, line: cython.Py_ssize_t) -> cython.int:
        tag = batch.lines[line].tag
        if self.include_tags and tag.end > tag.start:
            self.text.add_character(ord(" "))
            self.text.add(cython.cast(cython.p_char, batch.text + tag.start), tag.end - tag.start)
        return self.text.add_character(ord("\n"))


@cython.cclass
class VWPredictionFormatter(PredictionFormatter):
    """Vowpal Wabbit's -p format or, if `raw`, its -r format. A multiline example gets one line per candidate."""

    raw: cython.bint
    multiline: cython.bint

    def __init__(self, task: Task, multiline: bool, raw: bool = False) -> None:
        super().__init__(task, True)
        self.raw, self.multiline, self.digits = raw, multiline, 6

    @cython.cfunc
    def add_number(self, number: cython.double) -> cython.int:
        rounded: cython.float = number
        return self.text.add_fixed(rounded, 0 if floor(rounded) == rounded else 6)

    @cython.cfunc
    def add_example(
        self, batch: Batch, lines: Range, batch_result: BatchResult, result: cython.pointer[ExampleResult]
    ) -> cython.int:
        if self.multiline and (self.raw or self.task.prediction_type != "ranking"):
            self._add_candidates(batch, batch_result, result)
        elif not self.raw:
            PredictionFormatter.add_example(self, batch, lines, batch_result, result)
        elif result.class_scores.end > result.class_scores.start:
            self.add_class_scores(batch, batch_result, result.class_scores, ord(" "), True)
            self.end_line(batch, lines.start)
        else:
            self.add_number(result.score)
            self.end_line(batch, lines.start)
        return self.text.add_character(ord("\n")) if self.multiline and not self.raw else 0

    @cython.cfunc
    def _add_candidates(
        self, batch: Batch, batch_result: BatchResult, result: cython.pointer[ExampleResult]
    ) -> cython.int:
        for index in range(result.class_scores.start, result.class_scores.end):
            class_score = batch_result.class_scores + index
            if self.raw:
                self.add_class_scores(batch, batch_result, Range(index, index + 1), ord(" "), True)
            elif self.task.prediction_type == "probabilities":
                self.add_number(class_score.value)
            else:
                self.text.add_bytes(
                    self.task.get_class_name(batch, class_score.index)
                    if class_score.index == result.prediction
                    else b"0"
                )
            self.end_line(batch, class_score.index)
        return 0
