"""Detects text formats."""

import re

_SVMLIGHT_LINE = re.compile(
    rb"\s*([^\s:|]+\s+)?(qid:\d+\s+)?\d+:[^\s|]+(\s+\d+:[^\s|]+)*\s*(#.*)?", re.DOTALL
)
_FIRST_EXAMPLE = re.compile(rb"^(?:\xef\xbb\xbf)?+(?![ \t\r]*(?:#|$)|[-+.\d \t\r]+$)(.+)$", re.MULTILINE)
_MAX_EXAMINED_BYTES = 4096


def is_svmlight(text: bytes | bytearray, format: str = "auto") -> bool:
    """With `format="auto"`, decide by the first line that is more than a comment or a bare label."""
    if format != "auto":
        return format == "svmlight"
    first_example = _FIRST_EXAMPLE.search(text)
    return first_example is not None and _is_svmlight_line(bytes(first_example[1]))


def is_dsjson(path: str, format: str) -> bool:
    return format == "dsjson" or (format == "auto" and bool(re.search(r"(?i)\.dsjson(\.\w+)?$", path)))


def is_vw_json(path: str, format: str) -> bool:
    """Return whether the file is in either of Vowpal Wabbit's JSON formats."""
    return format == "vw-json" or is_dsjson(path, format)


def describe_missing_pipe(line: bytes) -> str:
    """Return the error message for a line of Vowpal Wabbit text without "|", guessing its actual format."""
    if b"\0" in line:
        return "this is UTF-16 or binary data; save it as UTF-8 text"
    if _is_svmlight_line(line):
        return "this looks like svmlight; set `format='svmlight'`, or put | after the label"
    if line.lower().startswith(b"%%matrixmarket"):
        return "this is Matrix Market, which only 'leveret lasso' and 'leveret topics' read"
    if b'"_multi"' in line:
        return "this looks like DSJSON, not Vowpal Wabbit text; set `format='dsjson'`"
    if line.lstrip().startswith(b"{"):
        return "this looks like JSON, not Vowpal Wabbit text; set `format='jsonl'` and `label`, or `format='vw-json'`"
    if re.search(rb"[,;\t]", line):
        return (
            "this looks like a CSV or TSV row, not Vowpal Wabbit text; train with `format='csv'` and `label`"
        )
    return "the line has no |; write each example as: label | features"


def _is_svmlight_line(line: bytes) -> bool:
    if len(line) > _MAX_EXAMINED_BYTES:
        line = line[:_MAX_EXAMINED_BYTES].rpartition(b" ")[0]
    return _SVMLIGHT_LINE.fullmatch(line) is not None
