# cython: infer_types=True
"""Parser for Vowpal Wabbit's JSON and DSJSON: one example per line, hashed in the pass that scans it.

A JSON line holds features and a `_label`. A DSJSON line logs a decision and holds its features in `c`. In both,
`_multi` lists the actions or candidates. An object is a namespace, an array of numbers has one feature per
index, `_text` has one per word, and other keys that start with an underscore are not features.
"""

from typing import TYPE_CHECKING

import cython
from cython.cimports.leveret.data.hashing import Hasher
from cython.cimports.leveret.data.records import PLAIN, SHARED, Range, StringView, Text
from cython.cimports.leveret.data.text.json_scanner import JsonScanner, equals_literal
from cython.cimports.leveret.data.text.labels import LabelParser
from cython.cimports.libc.math import NAN, floor, isnan
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memchr

from leveret.data.config import ParserConfig
from leveret.errors import DataError, SettingsError

if TYPE_CHECKING:
    from leveret.data.batch import Batch
else:
    from cython.cimports.leveret.data.batch import Batch

LoggedOutcome = cython.struct(
    cost=cython.double,
    probability=cython.double,
    index=cython.double,
    action=cython.double,
    drop_probability=cython.double,
    is_skipped=cython.bint,
)


@cython.final
@cython.cclass
class DsjsonParser:
    """Parses chunks into batches, like `TextParser`. Not thread-safe."""

    hasher: Hasher
    scanner: JsonScanner
    label_parser: LabelParser
    batch: Batch
    outcome: LoggedOutcome
    is_log: cython.bint  # DSJSON, as opposed to plain JSON
    multiline: cython.bint
    expects_actions: cython.bint
    keep_names: cython.bint
    join_strings: cython.bint
    line_number: uint32_t
    first_line_index: uint32_t  # of the current example, in the batch
    action_spans_end: uint32_t

    def __init__(self, config: ParserConfig, is_log: bool = True) -> None:
        self.is_log, self.multiline = is_log, config.multiline
        self.expects_actions = config.labels == "actions" and config.multiline
        if is_log and not self.expects_actions:
            raise SettingsError("DSJSON holds actions with features and requires `task='candidate-bandit'`")
        if config.affixes or config.spellings:
            raise SettingsError("`affix` and `spelling` require Vowpal Wabbit text, not JSON")
        self.hasher = Hasher(config.hash_seed, config.hash_numbers, config.group_by_first_byte)
        self.keep_names, self.join_strings = config.keep_names, config.join_strings
        self.scanner, self.label_parser = JsonScanner(), LabelParser(config.labels)

    def parse(
        self, chunk: cython.const[cython.uchar][::1], size: cython.Py_ssize_t, skip_bad_rows: bool
    ) -> Batch:
        if size < 1 or size + 16 > len(chunk) or chunk[size - 1] != ord("\n"):
            raise ValueError("chunk must end with a newline followed by padding")
        batch: Batch = Batch(self.keep_names)
        self.batch, batch.skip_bad_rows, self.line_number = batch, True, 0
        self.scanner.position = cython.address(chunk[0])
        end: Text = self.scanner.position + size
        while self.scanner.position < end and (skip_bad_rows or not batch.bad_rows):
            try:
                with cython.nogil:
                    while self.scanner.position < end:
                        self._read_line(end)
            except DataError as error:
                batch.line_count = self.first_line_index + 1
                batch.lines[self.first_line_index].entries = Range(0, 0)
                batch.reject_line(self.first_line_index, error.message, error.column)
                batch.close_example()
                self.scanner.position = (
                    cython.cast(Text, memchr(self.scanner.position, ord("\n"), end - self.scanner.position))
                    + 1
                )
        batch.skip_bad_rows, batch.lines_read = skip_bad_rows, self.line_number
        return batch

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _read_line(self, end: Text) -> cython.int:
        self.line_number += 1
        self.first_line_index = self.batch.line_count
        if not self.scanner.start_line(end):
            return 0
        self.batch.open_line(self.line_number).kind = SHARED if self.multiline else PLAIN
        self.batch.reserve_features((self.scanner.line_end - self.scanner.position) // 2)
        self.outcome = LoggedOutcome(NAN, NAN, NAN, NAN, 0, False)
        if self.is_log:
            self._read_decision()
        else:
            self._read_context()
        if self.multiline and self.batch.line_count == self.first_line_index + 1:
            self.scanner.raise_error(
                b'the example has no actions; list them as "_multi": [...], in DSJSON within "c"'
            )
        self._apply_outcome(self.outcome)
        self.scanner.end_line()
        return self.batch.close_example()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _read_decision(self) -> cython.int:
        key = cython.declare(StringView)
        has_context: cython.bint = False
        has_more = self.scanner.enter_container(ord("{"))
        while has_more:
            self.scanner.read_key(cython.address(key))
            if equals_literal(key, b"c") and not has_context:
                has_context = True
                self._read_context()
            else:
                self._read_property(key, cython.address(self.outcome))
            has_more = self.scanner.next_item(ord("}"))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _read_property(self, key: StringView, outcome: cython.pointer[LoggedOutcome]) -> cython.int:
        if equals_literal(key, b"_label_cost"):
            outcome.cost = self.scanner.read_number()
        elif equals_literal(key, b"_label_probability"):
            outcome.probability = self.scanner.read_number()
        elif equals_literal(key, b"_labelIndex"):
            outcome.index = self.scanner.read_number()
        elif equals_literal(key, b"_label_Action"):
            outcome.action = self.scanner.read_number()
        elif equals_literal(key, b"pdrop"):
            outcome.drop_probability = self.scanner.read_number()
        else:
            outcome.is_skipped |= equals_literal(key, b"_skipLearn") and self.scanner.peek_byte() == ord("t")
            self.scanner.skip_value()
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _apply_outcome(self, outcome: LoggedOutcome) -> cython.int:
        """Label the logged action. Its importance compensates for the decisions that the log dropped."""
        if isnan(outcome.cost) or outcome.is_skipped or outcome.drop_probability == 1:
            return 0
        if not self.expects_actions:
            self.scanner.raise_error(b"_label_cost requires a bandit whose actions have features; use _label")
        action_index = outcome.action - 1 if isnan(outcome.index) else outcome.index
        if not (
            0 <= action_index < self.batch.line_count - self.first_line_index - 1
            and action_index == floor(action_index)
        ):
            self.scanner.raise_error(b"_labelIndex must be the zero-based index of one of the actions")
        if not (cython.cast(cython.float, outcome.probability) > 0 and outcome.probability <= 1):
            self.scanner.raise_error(b"_label_probability must be above 0 and at most 1")
        if not 0 <= outcome.drop_probability < 1:
            self.scanner.raise_error(b"pdrop must be from 0 to 1")
        last = self.batch.lines + self.batch.line_count - 1
        self.batch.add_entry(0, Range(0, 0)).cost = outcome.cost
        line = self.batch.lines + self.first_line_index + 1 + cython.cast(uint32_t, action_index)
        last.entries = Range(0, 0)
        line.entries = Range(self.batch.entry_count - 1, self.batch.entry_count)
        line.label, line.importance = outcome.probability, 1 / (1 - outcome.drop_probability)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _read_context(self) -> cython.int:
        """New spans attach to the batch's last line; reassign those after the actions to the context."""
        self._read_object(StringView(self.scanner.position, 0), True)
        if self.batch.line_count > self.first_line_index + 1:
            self.batch.lines[self.batch.line_count - 1].spans.end = self.action_spans_end
            self.batch.lines[self.first_line_index].spans = Range(
                self.action_spans_end, self.batch.span_count
            )
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _read_label(self, is_context: cython.bint) -> cython.int:
        """Read a label in text syntax, or an object with Label, Weight and Initial."""
        line = self.batch.lines + self.batch.line_count - 1
        if (is_context and self.multiline) or line.entries.end > line.entries.start:
            self.scanner.raise_error(
                b"an example takes one _label; with _multi, put it in an item of that array"
            )
        if self.scanner.peek_byte() != ord("{"):
            return self._read_label_text()
        key = cython.declare(StringView)
        has_more = self.scanner.enter_container(ord("{"))
        while has_more:
            self.scanner.read_key(cython.address(key))
            if equals_literal(key, b"Label") and line.entries.end == line.entries.start:
                self._read_label_text()
            elif equals_literal(key, b"Weight") and self.scanner.peek_byte() != ord("-"):
                line.importance = self.scanner.read_number()
            elif equals_literal(key, b"Initial"):
                line.initial = self.scanner.read_number()
            else:
                self.scanner.raise_error(
                    b"_label must be a string, or have a Label, a Weight of zero or more and an Initial"
                )
            has_more = self.scanner.next_item(ord("}"))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _read_label_text(self) -> cython.int:
        kind = self.scanner.peek_byte()
        text: StringView = StringView(self.scanner.position, 0)
        if kind == ord("n"):
            return self.scanner.skip_value()
        if kind == ord('"'):
            self.scanner.read_string(cython.address(text))
        else:
            self.scanner.read_number()
            text.length = self.scanner.position - text.text
        line = self.batch.lines + self.batch.line_count - 1
        return self.label_parser.read_label(self.batch, line, text.text, text.text + text.length, False)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _read_actions(self) -> cython.int:
        if not self.multiline:
            self.scanner.raise_error(b"_multi lists actions or candidates, which this task does not support")
        has_more = self.scanner.enter_container(ord("["))
        while has_more:
            self.batch.open_line(self.line_number)
            self._read_object(StringView(self.scanner.position, 0), False)
            has_more = self.scanner.next_item(ord("]"))
        context_spans = self.batch.lines[self.first_line_index].spans
        self.action_spans_end = self.batch.span_count
        for index in range(context_spans.start, context_spans.end):
            self.batch.open_span(0, 0, Range(0, 0))
            self.batch.spans[self.batch.span_count] = self.batch.spans[index]
            self.batch.span_count += 1
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _read_object(self, name: StringView, is_context: cython.bint) -> cython.int:
        seed = self.hasher.compute_seed(name.text, name.length)
        self._open_namespace(name, seed)
        key = cython.declare(StringView)
        has_more = self.scanner.enter_container(ord("{"))
        while has_more:
            self.scanner.read_key(cython.address(key))
            kind = self.scanner.peek_byte()
            if key.length and key.text[0] == ord("_"):
                if (
                    is_context
                    and equals_literal(key, b"_multi")
                    and self.batch.line_count == self.first_line_index + 1
                ):
                    self.batch.close_span()
                    self._read_actions()
                    self._open_namespace(name, seed)
                elif not self.is_log and equals_literal(key, b"_label"):
                    self._read_label(is_context)
                else:
                    self._read_reserved_key(key, seed)
            elif kind == ord("{") or kind == ord("["):
                self.batch.close_span()
                if kind == ord("{"):
                    self._read_object(key, False)
                else:
                    self._read_array(key)
                self._open_namespace(name, seed)
            else:
                self._read_feature(key, seed, kind)
            has_more = self.scanner.next_item(ord("}"))
        self.batch.close_span()
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _read_array(self, name: StringView) -> cython.int:
        seed = self.hasher.compute_seed(name.text, name.length)
        self._open_namespace(name, seed)
        index: uint32_t = 0
        word = cython.declare(StringView)
        has_more = self.scanner.enter_container(ord("["))
        while has_more:
            kind = self.scanner.peek_byte()
            if kind == ord("{"):
                self.batch.close_span()
                self._read_object(name, False)
                self._open_namespace(name, seed)
            elif kind == ord('"'):
                self.scanner.read_string(cython.address(word))
                self._add_word(word, seed)
            elif kind == ord("n"):
                self.scanner.skip_value()
            else:
                self._add_feature(seed + index, self.scanner.read_number(), StringView(name.text, 0))
                index += 1
            has_more = self.scanner.next_item(ord("]"))
        self.batch.close_span()
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _read_feature(self, key: StringView, seed: uint32_t, kind: cython.uchar) -> cython.int:
        value = cython.declare(StringView)
        if kind == ord('"'):
            self.scanner.read_string(cython.address(value))
            if self.join_strings:
                return self._add_word(self.scanner.join_strings(key, value), seed)
            hash = self.hasher.hash(value.text, value.length, self.hasher.hash(key.text, key.length, seed))
            return self._add_feature(
                hash, 1, self.scanner.join_strings(key, value) if self.keep_names else key
            )
        if kind != ord("t") and kind != ord("f") and kind != ord("n"):
            return self._add_feature(
                self.hasher.hash(key.text, key.length, seed), self.scanner.read_number(), key
            )
        self.scanner.skip_value()
        return self._add_word(key, seed) if kind == ord("t") else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _read_reserved_key(self, key: StringView, seed: uint32_t) -> cython.int:
        if equals_literal(key, b"_slots"):
            self.scanner.raise_error(b"_slots (a conditional bandit or a slate) is not supported")
        is_tag: cython.bint = equals_literal(key, b"_tag")
        if self.scanner.peek_byte() != ord('"') or not (is_tag or equals_literal(key, b"_text")):
            return (
                self.scanner.skip_value()
                if self.is_log
                else self._read_property(key, cython.address(self.outcome))
            )
        words = cython.declare(StringView)
        self.scanner.read_string(cython.address(words))
        start: uint32_t = 0
        for end in range(words.length + 1):
            if end == words.length or words.text[end] <= ord(" "):
                word: StringView = self.scanner.join_strings(
                    StringView(words.text + start, end - start), StringView(words.text, 0)
                )
                if is_tag:  # ends at the first whitespace, so a prediction and its tag fit one line
                    tag = cython.address(self.batch.lines[self.batch.line_count - 1].tag)
                    return self.batch.add_text(word.text, word.length, tag)
                if word.length:
                    self._add_word(word, seed)
                start = end + 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _open_namespace(self, name: StringView, seed: uint32_t) -> cython.int:
        name_range: Range = Range(0, 0)
        if self.keep_names:
            self.batch.add_text(name.text, name.length, cython.address(name_range))
        return self.batch.open_span(self.hasher.compute_group(name.text, name.length), seed, name_range)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _add_word(self, word: StringView, seed: uint32_t) -> cython.int:
        return self._add_feature(self.hasher.hash(word.text, word.length, seed), 1, word)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _add_feature(self, hash: uint32_t, value: cython.float, name: StringView) -> cython.int:
        count = self.batch.feature_count
        self.batch.hashes[count], self.batch.values[count] = hash, value
        if self.keep_names:
            self.batch.add_text(name.text, name.length, self.batch.names + count)
        self.batch.feature_count += value != 0
        return 0
