"""Reads a table of any format, from a file or from memory, as a stream of `TableChunk`s."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from leveret.data.config import ReaderConfig
from leveret.data.streams import InputStream
from leveret.data.tabular.tables import (
    IN_MEMORY_SOURCE,
    TableChunk,
    check_unique_names,
    flatten_structs,
    get_table_format,
    table_from_columns,
)
from leveret.errors import DataError

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_PER_CHUNK = 2**14


def read_table(data: Any, config: ReaderConfig | None = None, name: str = "") -> Iterator[TableChunk]:
    """Yield the rows of a file ("-" is standard input) or an in-memory table. Messages call a file `name`."""
    config = config or ReaderConfig()
    format = get_table_format(data, config.format) if isinstance(data, str | os.PathLike) else None
    if format == "parquet":
        chunks = _read_parquet(os.fspath(data), name or os.fspath(data))
    elif format:
        from leveret.data.tabular.text_files import read_text_table  # noqa: PLC0415 (start-up time)

        chunks = read_text_table(os.fspath(data), name or InputStream.format_name(data), format, config)
    else:
        chunks = _split_into_chunks(_read_data_frame(data), IN_MEMORY_SOURCE)
    for chunk in chunks:
        if len(chunk):
            yield chunk.validate(skip_bad_rows=config.skip_bad_rows)


def _read_data_frame(frame: Any) -> Iterator[pa.RecordBatch]:
    import pyarrow as pa  # noqa: PLC0415 (start-up time)

    if hasattr(frame, "iloc"):  # pandas would export its index as a column
        check_unique_names([str(name) for name in frame.columns], IN_MEMORY_SOURCE)
        frame = table_from_columns(dict(frame.items()))
    yield from pa.RecordBatchReader.from_stream(frame)


def _read_parquet(path: str, source: str) -> Iterator[TableChunk]:
    import pyarrow as pa  # noqa: PLC0415 (start-up time)
    from pyarrow import parquet  # noqa: PLC0415 (start-up time)

    try:
        with parquet.ParquetFile(path, page_checksum_verification=True) as file:
            file_size = Path(path).stat().st_size
            # pandas stores an unnamed index as __index_level_N__.
            index_columns = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            names = [
                name
                for name in file.schema_arrow.names
                if not (name in index_columns and name.startswith("__"))
            ]
            for chunk in _split_into_chunks(file.iter_batches(_ROWS_PER_CHUNK, columns=names), source):
                chunk.bytes_read = file_size * int(chunk.line_numbers[-1]) // file.metadata.num_rows
                yield chunk
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"cannot be read as Parquet ({error})", source) from error


def _split_into_chunks(batches: Iterator[pa.RecordBatch], source: str) -> Iterator[TableChunk]:
    import pyarrow as pa  # noqa: PLC0415 (start-up time)

    row_count = 0
    for batch in batches:
        table = flatten_structs(pa.Table.from_batches([batch]))
        check_unique_names(table.column_names, source)
        for records in table.to_batches(_ROWS_PER_CHUNK):
            if len(records):
                yield TableChunk(records, np.arange(row_count + 1, row_count + len(records) + 1), source)
            row_count += len(records)
