"""Predictions for files or a Dask collection, computed by workers and yielded in input order."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from leveret.data.bad_rows import BadRows
from leveret.data.batch import Batch
from leveret.data.dataset import NO_EXAMPLES_MESSAGE, DatasetInfo, IterableDataset
from leveret.data.file_ranges import FileRange, expand_paths, resolve_error_line
from leveret.data.schema import NO_TARGETS
from leveret.data.source import DaskCollection, Source, Table
from leveret.errors import DataError, EmptyDatasetError, SettingsError
from leveret.online.learner import Learner
from leveret.online.prediction import iter_batch_results
from leveret.online.serialization import PicklableLearner
from leveret.online.tasks.batch_result import BatchResult
from leveret.online.tasks.runner import Runner
from leveret.online.training.shard_readers import (
    Partition,
    ShardReader,
    create_delayed_partitions,
    get_default_client,
    split_files,
)
from leveret.parallel.config import ExecutorConfig

_BYTES_PER_TASK = 2**24

type BatchFormatter[T] = Callable[[Batch, BatchResult, Runner], T]


def iter_distributed_predictions[T](
    learner: Learner,
    source: Source,
    config: ExecutorConfig,
    bad_rows: BadRows,
    format_batch: BatchFormatter[T],
) -> Iterator[T]:
    """Yield `format_batch`, which must be picklable, of every batch."""
    files = [] if isinstance(source, DaskCollection) else _list_files(learner, source)
    if not files and not config.is_remote:
        config = ExecutorConfig(client=get_default_client())
    reader = ShardReader.create(learner.settings, learner.schema, source.reader_config, read_labels=False)
    is_empty = True
    with config.open_executor(source.reader_config.threads) as executor:
        parts: Iterable[Any]
        if isinstance(source, DaskCollection):
            delayed = create_delayed_partitions(source.collection, NO_TARGETS)
            parts = executor.scatter(delayed) if config.is_remote else (each.compute() for each in delayed)
        else:
            parts = split_files(files, source.reader_config, _BYTES_PER_TASK)
        try:
            for outputs, skipped in executor.map(
                _predict_part, parts, PicklableLearner(learner), reader, format_batch
            ):
                bad_rows.count += skipped.count
                if skipped.errors and not bad_rows.errors:
                    bad_rows.errors.append(resolve_error_line(skipped.errors[0], files))
                is_empty &= not outputs
                yield from outputs
        except DataError as error:
            raise resolve_error_line(error, files) from None
    if is_empty:
        raise EmptyDatasetError(NO_EXAMPLES_MESSAGE, files[0].name if files else "the data")


def _list_files(learner: Learner, source: Source) -> list[FileRange]:
    files = expand_paths(list(source.paths)) if source.paths and not source.reader_config.cache else None
    if not files:
        raise SettingsError(
            "`workers` and `cluster` require regular files or a Dask collection, and no `cache`; omit them"
        )
    expects_table = bool(learner.schema and learner.schema.columns)
    if isinstance(source, Table) != expects_table:
        expected, actual = ("a table", "text") if expects_table else ("text or a matrix", "a table")
        raise DataError(
            f"input format mismatch: the model was trained on {expected}, got {actual}", files[0].name
        )
    return files


class _PartResult[T](NamedTuple):
    outputs: list[T]
    bad_rows: BadRows


def _predict_part[T](
    part: FileRange | Partition,
    shared: PicklableLearner,
    reader: ShardReader,
    format_batch: BatchFormatter[T],
) -> _PartResult[T]:
    bad_rows = BadRows()
    with IterableDataset(lambda: reader.iter_batches([part]), DatasetInfo(part.name)) as dataset:
        batch_results = iter_batch_results(shared.learner, dataset, bad_rows, allow_empty=True)
        return _PartResult([format_batch(*each) for each in batch_results], bad_rows)
