"""The answer file of a labeling session, and its formats: Vowpal Wabbit text, or JSON Lines for a table.

An answer is an example with its label, as one line of training data.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from leveret.data.config import MAX_LINE_BYTES
from leveret.data.streams import InputStream
from leveret.data.tabular.reader import read_table
from leveret.data.tabular.tables import find_column, flatten_structs, is_table
from leveret.errors import DataError, SettingsError
from leveret.online.model import Model

_MISSING_LABELS = frozenset({"nan", "None", ""})

type _Row = dict[str, Any]


class AnswerFormat[Example](Protocol):
    suffix: str  # of the default answer file

    def iter_unlabeled(self, path: str) -> Iterator[Example]: ...

    def get_key(self, example: Example) -> str:
        """Return a string that is equal for duplicate examples."""

    def format_example(self, example: Example) -> str:
        """Return the text to display."""

    def format_answer(self, example: Example, label: str) -> str: ...

    def get_answer_key(self, answer: str) -> str:
        """Return the key of the answer's example."""

    def parse_answer(self, answer: str) -> Example:
        """Return the labeled example, for `Model.learn`."""


class TextAnswerFormat:
    """An example is a line of Vowpal Wabbit text without a label."""

    suffix = ".vw"

    def iter_unlabeled(self, path: str) -> Iterator[str]:
        with InputStream(path) as source, source.translate_read_errors():
            for line in iter(lambda: source.stream.readline(MAX_LINE_BYTES), b""):
                text = line.decode("utf-8-sig", "surrogateescape").strip(" \t\r\n")
                if _is_unlabeled_line(text):
                    yield text

    def get_key(self, example: str) -> str:
        return example

    def format_example(self, example: str) -> str:
        return example

    def format_answer(self, example: str, label: str) -> str:
        if len(label.split()) != 1 or "|" in label:
            raise DataError(f"the label {label!r} is invalid in VW format, which allows no whitespace or '|'")
        return f"{label} {example}"

    def get_answer_key(self, answer: str) -> str:
        return answer.partition(" ")[2]

    def parse_answer(self, answer: str) -> str:
        return answer


def _is_unlabeled_line(line: str) -> bool:
    """Only a tag may precede the first "|": a token that starts with an apostrophe or touches the "|"."""
    head, separator, _ = line.partition("|")
    tokens = head.split()
    is_tag = len(tokens) == 1 and (head.startswith("'") or head == tokens[0])
    return bool(separator) and (not tokens or is_tag)


class TableAnswerFormat:
    """An example is a row, as a dictionary without the label column."""

    suffix = ".jsonl"

    def __init__(self, label_column: str, classes: tuple[str, ...]) -> None:
        self._label_column = label_column
        self._missing_labels = _MISSING_LABELS.difference(classes)

    def iter_unlabeled(self, path: str) -> Iterator[_Row]:
        for chunk in read_table(path):
            label_column = find_column(self._label_column, chunk.column_names)
            for row in flatten_structs(chunk.records).to_pylist():
                label = row.pop(label_column, None)
                if label is None or str(label).strip() in self._missing_labels:
                    # JSON has no NaN, the only value that differs from itself.
                    yield {name: None if cell != cell else cell for name, cell in row.items()}

    def get_key(self, example: _Row) -> str:
        return json.dumps(example, default=str)

    def format_example(self, example: _Row) -> str:
        return "\n".join(f"{name}: {'' if cell is None else cell}" for name, cell in example.items())

    def format_answer(self, example: _Row, label: str) -> str:
        return json.dumps({self._label_column: label, **example}, default=str, ensure_ascii=False)

    def get_answer_key(self, answer: str) -> str:
        row = self.parse_answer(answer)
        return self.get_key({name: cell for name, cell in row.items() if name != self._label_column})

    def parse_answer(self, answer: str) -> _Row:
        row = json.loads(answer)
        if not isinstance(row, dict):
            raise DataError(f"expected a JSON object, got {answer!r:.40}")
        return row


def create_answer_format(model: Model, data_path: str) -> AnswerFormat[Any]:
    schema = model.schema
    if schema is None and not is_table(data_path):
        return TextAnswerFormat()
    if schema is None or not (schema.columns and schema.label and is_table(data_path)):
        raise DataError(
            "input format mismatch: expected the format that the model was trained on, a table or VW text",
            data_path,
        )
    return TableAnswerFormat(schema.label, model.settings.classes)


class AnswerFile:
    """One answer per line. Every change is synced to disk, and a lock excludes other processes."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._is_new = not Path(path).exists()
        self._file = Path(path).open("a+b")  # noqa: SIM115 (closed by `close`)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise SettingsError(
                f"{path}: is locked by another labeling session; set `answers` to another file"
            ) from None
        _sync_directory(Path(path).parent)
        self._file.seek(0)
        content = self._file.read()
        if content and not content.endswith(b"\n"):
            self._file.write(b"\n")
        lines = content.decode("utf-8-sig", "surrogateescape").split("\n")
        self.answers = [line.strip(" \t\r") for line in lines if line.strip()]
        self._appended_offsets: list[int] = []

    def append(self, answer: str) -> None:
        self._appended_offsets.append(self._file.seek(0, os.SEEK_END))
        self._file.write(answer.encode(errors="surrogateescape") + b"\n")
        self._sync_file()
        self.answers.append(answer)

    def remove_last(self) -> None:
        """Remove the last answer that this object appended."""
        self._file.truncate(self._appended_offsets.pop())
        self._sync_file()
        self.answers.pop()

    def close(self) -> None:
        if self._is_new and not self.answers:
            Path(self.path).unlink(missing_ok=True)
        self._file.close()

    def _sync_file(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())


def _sync_directory(directory: Path) -> None:
    """Make a new file's directory entry durable."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
