"""Reads examples that are Python objects as batches. The iterable is consumed on the caller's thread."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from leveret.data.batch import Batch
from leveret.data.config import MAX_LINE_BYTES, ParserConfig, ReaderConfig
from leveret.data.dict_reader import DictReader
from leveret.data.text.parser import PADDING, TextParser
from leveret.data.text.reader import CHUNK_BYTES, ExampleTooLongError, assign_locations
from leveret.errors import DataError

EXAMPLES_SOURCE = "the examples"
_DICTS_PER_BATCH = 4096


def read_examples(
    examples: Iterable[Any], parser_config: ParserConfig, reader_config: ReaderConfig
) -> Iterator[Batch]:
    """Each example is a line of text, a dictionary of features, or a tuple (features, label[, importance])."""
    parser = TextParser(parser_config, reader_config.format == "svmlight")
    skip_bad_rows = reader_config.skip_bad_rows

    def parse_examples() -> Iterator[Batch]:
        for is_text, run in itertools.groupby(examples, lambda example: isinstance(example, str)):
            if is_text:
                for chunk in _join_into_chunks(run, multiline=parser_config.multiline):
                    yield parser.parse(chunk + bytes(PADDING), len(chunk), skip_bad_rows)
            else:
                for group in itertools.batched(run, _DICTS_PER_BATCH, strict=False):
                    yield _parse_dicts(group, parser, skip_bad_rows=skip_bad_rows)

    return assign_locations(parse_examples(), EXAMPLES_SOURCE)


def _join_into_chunks(texts: Iterable[str], *, multiline: bool) -> Iterator[bytes]:
    """A string with an inner line feed is a whole example; any other string is one line, as from a file."""
    lines: list[str] = []
    size = 0
    for text in texts:
        if len(text) > MAX_LINE_BYTES:
            raise ExampleTooLongError
        line = text.removesuffix("\n")
        if multiline and "\n" in line:
            line += "\n"
        lines.append(line)
        size += len(line) + 1
        if size >= CHUNK_BYTES and (not multiline or not line.rpartition("\n")[2].strip()):
            yield _encode_lines(lines)
            lines, size = [], 0
    if lines:
        yield _encode_lines(lines)


def _encode_lines(lines: list[str]) -> bytes:
    return "\n".join([*lines, ""]).encode(errors="surrogateescape")


def _parse_dicts(examples: Iterable[Any], parser: TextParser, *, skip_bad_rows: bool) -> Batch:
    reader, batch = DictReader(parser), Batch(parser.needs_names)
    batch.skip_bad_rows = True  # only `assign_locations` knows the line number to raise with
    for example in examples:
        arguments = example if isinstance(example, tuple) else (example,)
        if not (1 <= len(arguments) <= 3 and isinstance(arguments[0], Mapping)):
            raise DataError(
                f"{example!r:.40} is not a line, a dictionary or a tuple (features, label)", EXAMPLES_SOURCE
            )
        reader.add_example(batch, *arguments)
    batch.skip_bad_rows = skip_bad_rows
    return batch
