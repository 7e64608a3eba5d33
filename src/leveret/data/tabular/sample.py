"""A uniform sample of a table's rows, from which column kinds and scalings are inferred."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from leveret.data.sampling import hash_to_unit_interval
from leveret.data.tabular.arrow_columns import to_arrow_array, to_strings
from leveret.data.tabular.tables import TableChunk

_TARGET_SAMPLE_CELLS = 2**20
_MIN_SAMPLE_ROWS = 2000
_MAX_SAMPLE_ROWS = 20_000


class TableSample:
    """Keeps the rows whose hashed index is below a threshold, so the sample is independent of chunk sizes."""

    def __init__(self, chunks: Iterable[TableChunk]) -> None:
        self.row_count = 0  # of the whole table
        self._fraction = 1.0
        self._chunks: list[tuple[pa.RecordBatch, np.ndarray]] = []  # records, and a key in [0, 1] per row
        names: dict[str, None] = {}
        for rows in chunks:
            names.update(dict.fromkeys(filter(str.strip, rows.column_names)))
            self.source, self.has_decimal_commas = rows.source, rows.has_decimal_commas
            indices = np.arange(self.row_count, self.row_count + len(rows), dtype=np.uint64)
            keys = hash_to_unit_interval(indices)
            keys[list(rows.bad_rows)] = 1  # never sampled
            self.row_count += len(rows)
            self._chunks.append(self._filter_rows(rows.records, keys))
            while sum(len(keys) for _, keys in self._chunks) > get_sample_size(len(names)):
                self._fraction /= 2
                self._chunks = [self._filter_rows(*chunk) for chunk in self._chunks]
        self.column_names = list(names)

    def get_column(self, name: str) -> pa.Array:
        arrays = [
            records.column(name) if records.schema.get_field_index(name) >= 0 else pa.nulls(len(records))
            for records, _ in self._chunks
        ]
        if len({array.type for array in arrays}) > 1 or pa.types.is_dictionary(arrays[0].type):
            arrays = [to_strings(array) for array in arrays]
        return pa.concat_arrays(arrays)

    def is_categorical(self, name: str) -> bool:
        schema = self._chunks[0][0].schema
        return bool(schema.get_field_index(name) >= 0 and pa.types.is_dictionary(schema.field(name).type))

    def _filter_rows(self, records: pa.RecordBatch, keys: np.ndarray) -> tuple[pa.RecordBatch, np.ndarray]:
        indices = np.flatnonzero(keys < self._fraction)
        if len(indices) == len(keys):
            return records, keys
        return records.take(to_arrow_array(indices)), keys[indices]


def get_sample_size(column_count: int) -> int:
    return int(np.clip(_TARGET_SAMPLE_CELLS // max(column_count, 1), _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))
