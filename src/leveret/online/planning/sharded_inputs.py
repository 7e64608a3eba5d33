"""Turns any source into shards: who reads it, and where the shards are kept."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from leveret.data.dataset import DatasetInfo, IndexedDataset, IterableDataset
from leveret.data.file_ranges import FileRange, expand_paths, resolve_error_line
from leveret.data.schema import Schema, Targets
from leveret.data.source import DaskCollection, Source, Table, check_source_matches_schema, resolve_source
from leveret.data.tabular.tables import format_names
from leveret.errors import DataError, SettingsError
from leveret.online.inputs import open_examples, resolve_schema
from leveret.online.planning.plan import TrainingRequest
from leveret.online.resolution import create_parser_config
from leveret.online.training.config import TrainConfig
from leveret.online.training.report import DataDiagnostics
from leveret.online.training.shard_readers import (
    ShardReader,
    SourceShard,
    align_collection,
    create_delayed_partitions,
    get_default_client,
    group_file_ranges,
    open_local_copy,
)
from leveret.online.training.shards import (
    ShardedData,
    choose_shard_count,
    split_contiguous,
    split_round_robin,
)
from leveret.parallel.config import ExecutorConfig
from leveret.parallel.executor import Executor, ThreadExecutor

_SCHEMA_SAMPLE_PARTS = 4


def apply_collection_defaults(source: DaskCollection, config: TrainConfig) -> TrainConfig:
    """A Dask collection is trained as one shard per partition, on the current Dask client if there is one."""
    if config.keep_names:
        raise SettingsError(
            "`keep_names=True` is not supported with a Dask collection; pass rows to explain instead"
        )
    if config.is_sharded:
        return config
    return replace(
        config, executor=ExecutorConfig(client=get_default_client()), shards=source.collection.npartitions
    )


@contextlib.contextmanager
def open_sharded_data(
    source: Source | IterableDataset, request: TrainingRequest
) -> Iterator[tuple[TrainingRequest, ShardedData]]:
    """Yield the request with its schema, and the shards. Errors in byte ranges get their line in the whole file."""
    config, files = request.config, list[FileRange]()
    with contextlib.ExitStack() as stack:
        if isinstance(source, IterableDataset):
            thread_count = source.info.thread_count
        else:
            thread_count = source.reader_config.threads
            if config.is_sharded and source.paths and not (source.reader_config.cache or config.keep_names):
                files = expand_paths(list(source.paths)) or []
            request = request._replace(schema=_resolve_sharded_schema(source, files, request))
        if not (files or isinstance(source, DaskCollection | IterableDataset)):
            source = stack.enter_context(
                open_examples(source, request.spec.settings, request.schema, keep_names=config.keep_names)
            )
        executor = stack.enter_context(config.executor.open_executor(thread_count))
        try:
            if isinstance(source, IterableDataset):
                yield request, _shard_dataset(source, request, executor)
            elif isinstance(source, DaskCollection):
                yield request, _shard_collection(source, request, executor)
            else:
                yield request, _shard_files(files, source, request, executor, stack)
        except DataError as error:
            raise resolve_error_line(error, files) from None


def _resolve_sharded_schema(
    source: Source, files: list[FileRange], request: TrainingRequest
) -> Schema | None:
    """A few files or partitions that lie far apart stand for all."""
    spec, learner = request.spec, request.learner
    if (
        learner
        and learner.schema
        and (isinstance(source, DaskCollection) or (files and isinstance(source, Table)))
    ):
        return learner.schema
    with contextlib.ExitStack() as copies:
        if isinstance(source, DaskCollection):
            import dask  # noqa: PLC0415 (optional extra)

            step = -(-source.collection.npartitions // _SCHEMA_SAMPLE_PARTS)
            collections = align_collection(source.collection, source.targets)
            samples = [None if each is None else each.partitions[::step] for each in collections]
            rows, labels, weights = dask.compute(*samples, scheduler=request.config.executor.client)
            source = resolve_source(rows, source.reader_config, targets=Targets(labels, weights))
        elif files and isinstance(source, Table):
            step = -(-len(files) // _SCHEMA_SAMPLE_PARTS)
            paths = [copies.enter_context(open_local_copy(file)) for file in files[::step]]
            source = resolve_source(paths, source.reader_config, targets=source.targets)
        schema = resolve_schema(source, spec, learner)
        check_source_matches_schema(source, schema, create_parser_config(spec.settings))
        return schema


def _should_clip_outliers(request: TrainingRequest) -> bool:
    """As for a single learner: only for a new model under the native defaults, and only unscaled values."""
    is_fitted = request.learner is not None and request.learner.is_fitted
    return request.schema is None and not (is_fitted or request.spec.settings.clip_to_labels)


def _shard_dataset(dataset: IterableDataset, request: TrainingRequest, executor: Executor) -> ShardedData:
    diagnostics, config, progress = DataDiagnostics(), request.config, request.progress
    if _should_clip_outliers(request):
        dataset = dataset.apply(diagnostics.clip_outliers)
    if not isinstance(dataset, IndexedDataset):
        dataset = dataset.record(ThreadExecutor.get_data_memory_limit())
        progress.start("reading")
        for batch in dataset.iter_batches():
            progress.advance(batch, dataset.info.total_bytes)
    indexed = dataset.materialize()
    if config.is_sharded:
        shards = executor.scatter(
            split_round_robin(indexed, config.shards or choose_shard_count(indexed.byte_count))
        )
    else:
        shards = split_contiguous(indexed, 1)
    return ShardedData(executor, shards, indexed.info, local_dataset=indexed, outliers=diagnostics.outliers)


def _shard_files(
    files: list[FileRange],
    source: Source,
    request: TrainingRequest,
    executor: Executor,
    resources: contextlib.ExitStack,
) -> ShardedData:
    config, reader_config = request.config, source.reader_config
    reader = ShardReader.create(request.spec.settings, request.schema, reader_config)
    info = DatasetInfo(files[0].name if len(files) == 1 else format_names([file.name for file in files]))
    info = info._replace(thread_count=reader_config.threads)
    target_count = config.shards or choose_shard_count(sum(map(len, files)))
    groups = group_file_ranges(files, reader.reader_config, target_count)
    if len(groups) < (config.shards or min(target_count, 2)):  # files that cannot be split are read here
        reader = replace(reader, reader_config=reader_config)
        dataset = resources.enter_context(IterableDataset(lambda: reader.iter_batches(files), info))
        return _shard_dataset(dataset, request, executor)
    memory_limit_bytes, clip = executor.get_data_memory_limit() // len(groups), _should_clip_outliers(request)
    shards = [
        SourceShard(group, reader, index, memory_limit_bytes, clip) for index, group in enumerate(groups)
    ]
    return ShardedData(executor, executor.scatter(shards), info, files)


def _shard_collection(source: DaskCollection, request: TrainingRequest, executor: Executor) -> ShardedData:
    import dask  # noqa: PLC0415 (optional extra)

    partitions = create_delayed_partitions(source.collection, source.targets)
    count = min(request.config.shards or len(partitions), len(partitions))
    reader = dask.delayed(
        ShardReader.create(request.spec.settings, request.schema, source.reader_config), traverse=False
    )
    memory_limit_bytes, clip = executor.get_data_memory_limit() // count, _should_clip_outliers(request)
    delayed = [
        dask.delayed(SourceShard)(partitions[index::count], reader, index, memory_limit_bytes, clip)
        for index in range(count)
    ]
    shards = executor.scatter(delayed) if executor.is_remote else dask.compute(*delayed)
    return ShardedData(executor, shards, DatasetInfo("the data", thread_count=source.reader_config.threads))
