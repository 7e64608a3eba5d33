"""A file of parsed batches that later passes and runs reuse. A stale or corrupt cache is simply rewritten."""

import contextlib
import dataclasses
import itertools
import json
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Self, override

from xopen import xopen

from leveret.data.batch import Batch
from leveret.data.batch_codec import (
    HEADER_PREFIX,
    BatchDecodeError,
    end_batches,
    read_batches,
    read_header,
    write_batch,
    write_header,
)
from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.dataset import DatasetInfo, IterableDataset
from leveret.data.pipeline import prefetch_items
from leveret.data.streams import STDIN, InputStream, is_stdin_empty
from leveret.errors import DataError
from leveret.io.atomic import atomic_write

_LAYOUT_VERSION = 3  # increment on any change to batches, their serialization or the parsers' output


class CachedDataset(IterableDataset):
    """Reads from the cache file if it is valid for `key`, and otherwise rewrites it from `read`."""

    def __init__(
        self,
        read: Callable[[], Iterator[Batch]],
        info: DatasetInfo,
        path: str,
        key: Mapping[str, object],
        *,
        compress: bool,
        reuse_file: bool,
    ) -> None:
        super().__init__(read, info)
        self._path, self._compress, self._reuse_file = path, compress, reuse_file
        self._key = {"layout": _LAYOUT_VERSION, **key}

    @override
    def make_repeatable(self) -> Self:
        return self

    @override
    def _read_pass(self) -> Generator[Batch]:
        yielded_count = 0  # if the cache turns out to be corrupt midway, the source resumes from here
        if self._reuse_file:
            with contextlib.suppress(BatchDecodeError):
                for batch in prefetch_items(self._read_cache()):
                    yielded_count += 1
                    yield batch
                return
        with self._create_cache() as stream:
            yield from itertools.islice(prefetch_items(self._write_batches(stream)), yielded_count, None)
        self._reuse_file = True

    def _read_cache(self) -> Iterator[Batch]:
        """The stored key may have more items than ours, which lacks "files" if only the cache is passed."""
        try:
            with InputStream(self._path) as cache, cache.translate_read_errors():
                stored_key = read_header(cache.stream)
                expected_key = json.loads(json.dumps(self._key))
                if any(stored_key.get(name) != value for name, value in expected_key.items()):
                    raise BatchDecodeError
                yield from read_batches(cache.stream)
        except DataError as error:
            raise BatchDecodeError from error

    @contextlib.contextmanager
    def _create_cache(self) -> Iterator[IO[bytes]]:
        with contextlib.ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(atomic_write(self._path, durable=False))
            if self._compress:
                stream = stack.enter_context(xopen(stream, "wb", format="zst", compresslevel=1, threads=0))
            write_header(stream, self._key)
            yield stream
            end_batches(stream)

    def _write_batches(self, stream: IO[bytes]) -> Iterator[Batch]:
        for batch in self._read():
            write_batch(stream, batch)
            yield batch


def open_cached_dataset(
    read: Callable[[], Iterator[Batch]],
    info: DatasetInfo,
    paths: Sequence[str],
    parser_config: ParserConfig,
    reader_config: ReaderConfig,
    table_key: Mapping[str, object] | None = None,
) -> CachedDataset:
    """Put the batches that `read` parses from `paths` behind the file `reader_config.cache`.

    `table_key` contains whatever else the batches of a table depend on.
    """
    path = reader_config.cache
    assert path is not None
    if not reader_config.refresh_cache and _is_text_file(path):
        raise DataError("is a text file, which the cache would overwrite; set `cache` to another path", path)
    key = {
        **(table_key or {}),
        "parser": dataclasses.asdict(parser_config),
        "format": reader_config.format,
        "skip_bad_rows": reader_config.skip_bad_rows,
    }
    compress = reader_config.compress_cache

    def raise_missing_source() -> Iterator[Batch]:
        raise DataError("no data was passed, and this cache is missing, corrupt or for other settings", path)

    if not paths or (list(paths) == [STDIN] and table_key is None and is_stdin_empty()):
        cache_info = DatasetInfo(path, thread_count=info.thread_count)
        return CachedDataset(raise_missing_source, cache_info, path, key, compress=compress, reuse_file=True)
    are_regular_files = info.total_bytes is not None  # the content of a pipe may differ on each run
    key["files"] = list(map(_get_file_fingerprint, paths)) if are_regular_files else None
    reuse_file = are_regular_files and not reader_config.refresh_cache
    return CachedDataset(read, info, path, key, compress=compress, reuse_file=reuse_file)


def _is_text_file(path: str) -> bool:
    """Every cache, Leveret's or VW's, has null bytes near its start."""
    if not Path(path).is_file():
        return False
    with contextlib.suppress(DataError), InputStream(path) as file, file.translate_read_errors():
        head = file.stream.read(2**12)
        return len(head) >= HEADER_PREFIX.size and b"\0" not in head
    return False


def _get_file_fingerprint(path: str) -> list[str | int]:
    """The ctime changes with every edit, even one that restores the modification time."""
    status = Path(path).stat()
    return [path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
