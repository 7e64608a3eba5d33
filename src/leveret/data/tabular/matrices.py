"""Opens NumPy arrays and sparse matrices as datasets."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from leveret.data.batch import Batch
from leveret.data.block_shuffle import BlockShufflePlan
from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.dataset import DatasetInfo, IterableDataset
from leveret.data.schema import Schema, Targets
from leveret.data.sparse_matrices import to_csr
from leveret.data.tabular.arrow_columns import is_numeric_type, to_arrow_array
from leveret.data.tabular.csr_encoder import MATRIX_SOURCE
from leveret.data.tabular.datasets import encode_in_parallel
from leveret.data.tabular.labels import LABEL_COLUMN, add_target_columns, attach_labels, build_targets_table
from leveret.data.tabular.matrix_encoder import MatrixEncoder, fit_dense_scaling, is_sparse
from leveret.data.tabular.tables import TableChunk
from leveret.errors import EmptyDatasetError


def infer_matrix_schema(matrix: Any, *, is_crossed: bool) -> Schema:
    if not all(matrix.shape):
        raise EmptyDatasetError(f"has no rows or no columns; its shape is {matrix.shape}", MATRIX_SOURCE)
    scaling = None if is_sparse(matrix) else fit_dense_scaling(matrix)
    return Schema(width=matrix.shape[1], scaling=scaling, is_crossed=is_crossed)


def open_matrix(
    matrix: Any, schema: Schema, parser_config: ParserConfig, reader_config: ReaderConfig, targets: Targets
) -> IterableDataset:
    matrix = to_csr(matrix) if is_sparse(matrix) else np.asarray(matrix)
    encoder = MatrixEncoder(matrix, schema, parser_config)
    row_count, rows_per_batch = matrix.shape[0], encoder.rows_per_batch
    batch_starts = range(0, row_count, rows_per_batch)
    target_table = build_targets_table(targets, row_count)
    has_numeric_labels = targets.labels is not None and is_numeric_type(target_table[LABEL_COLUMN].type)
    target_schema = add_target_columns(Schema(has_numeric_labels=has_numeric_labels), targets)

    def encode_rows(row_indices: np.ndarray) -> Batch:
        records = target_table
        if target_table.num_columns:
            records = target_table.take(to_arrow_array(row_indices)).to_batches()[0]
        rows_read = int(row_indices[-1]) + 1
        chunk = TableChunk(
            records, row_indices + 1, MATRIX_SOURCE, rows_read, skip_bad_rows=reader_config.skip_bad_rows
        )
        return attach_labels(encoder.encode_rows(row_indices), chunk, target_schema, parser_config)

    def read() -> Iterator[Batch]:
        row_ranges = (np.arange(start, min(start + rows_per_batch, row_count)) for start in batch_starts)
        return encode_in_parallel(encode_rows, row_ranges, reader_config.threads)

    def plan_block_shuffle(seed: int) -> BlockShufflePlan | None:
        """With random access to rows, the shuffle is exact."""
        if len(batch_starts) < 2:
            return None
        partitions = np.array_split(np.random.default_rng(seed).permutation(row_count), len(batch_starts))
        return BlockShufflePlan(len(partitions), lambda index: encode_rows(partitions[index]))

    info = DatasetInfo(
        MATRIX_SOURCE,
        row_count,
        reader_config.threads,
        is_scaled=schema.scaling is not None,
        empty_message="has no rows",
        unlabeled_message="has no labels; pass them as label=y",
    )
    return IterableDataset(read, info, plan_block_shuffle=plan_block_shuffle)
