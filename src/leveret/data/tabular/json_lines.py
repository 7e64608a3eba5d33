"""Parses a chunk of JSON Lines into columns."""

import json
from typing import Any

import pyarrow as pa

from leveret.data.tabular.arrow_columns import combine_chunks
from leveret.data.tabular.chunks import TextChunk
from leveret.data.tabular.tables import TableChunk, flatten_structs, table_from_dicts
from leveret.errors import DataError

_FORMAT_HINT = "JSON Lines has one object, in braces, on each line"


def parse_json_chunk(chunk: TextChunk) -> TableChunk:
    from pyarrow import json as arrow_json  # noqa: PLC0415 (start-up time)

    line_numbers = chunk.line_numbers
    bad_rows: dict[int, str] = {}
    try:
        options = arrow_json.ReadOptions(use_threads=False, block_size=chunk.size + 1)
        table = arrow_json.read_json(pa.BufferReader(chunk.text), options)
    except pa.ArrowException:
        table = None
    # The slow path handles syntax errors, blank lines and keys with values of several types.
    if table is None or len(table) != len(line_numbers):
        lines = bytes(chunk.text).splitlines()
        line_numbers = line_numbers[[bool(line.strip()) for line in lines]]
        objects = []
        for index, line in enumerate(filter(bytes.strip, lines)):
            try:
                objects.append(_parse_object(line))
            except DataError as error:
                objects.append({})
                bad_rows[index] = error.message
        table = table_from_dicts(objects)
    table = flatten_structs(table)
    columns = [combine_chunks(column) for column in table.columns] or [pa.nulls(len(line_numbers))]
    records = pa.RecordBatch.from_arrays(columns, table.column_names or [""])
    return TableChunk(records, line_numbers, may_omit_columns=True, bad_rows=bad_rows)


def _parse_object(line: bytes) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError) as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else "too large"
        raise DataError(f"this is not valid JSON ({reason}); {_FORMAT_HINT}") from None
    if not isinstance(value, dict):
        raise DataError(f"this is not a JSON object; {_FORMAT_HINT}")
    return value
