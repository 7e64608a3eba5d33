"""An append-only list that spills to a temporary file once it exceeds a memory limit."""

import io
import os
import tempfile
import weakref
from collections.abc import Buffer
from typing import BinaryIO, NamedTuple, Protocol, override


class Codec[T](Protocol):
    """Serializes the items that do not fit in memory. The `pickle` module implements it."""

    def dump(self, item: T, stream: BinaryIO, /) -> None: ...

    def load(self, stream: io.BufferedReader, /) -> T: ...


class _SpilledItem(NamedTuple):
    start: int
    end: int


class SpillStore[T]:
    """Keeps the first `memory_limit_bytes` of items in memory, and the rest in a temporary file.

    One thread appends; any thread may read. The file is unnamed, so only this process can access it. It is
    deleted by `close` or on garbage collection. A spilled item is returned as a copy.
    """

    def __init__(self, codec: Codec[T], memory_limit_bytes: int) -> None:
        self._codec = codec
        self._free_bytes = memory_limit_bytes
        self._items: list[T | _SpilledItem] = []
        self._file: BinaryIO | None = None

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> T:
        item = self._items[index]
        if not isinstance(item, _SpilledItem):
            return item
        assert self._file is not None
        return self._codec.load(io.BufferedReader(_PositionalReader(self._file, item.start, item.end)))

    def append(self, item: T, byte_count: int) -> int:
        """Store an item that occupies about `byte_count` bytes of memory, and return its index."""
        self._free_bytes -= byte_count
        self._items.append(item if self._free_bytes >= 0 else self._spill_item(item))
        return len(self._items) - 1

    def is_in_memory(self, index: int) -> bool:
        return not isinstance(self._items[index], _SpilledItem)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _spill_item(self, item: T) -> _SpilledItem:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.tell()
            self._codec.dump(item, self._file)
            self._file.flush()
        except OSError as error:
            message = f"{error.strerror}; set TMPDIR to a directory with enough free space for the data"
            raise OSError(error.errno, message, tempfile.gettempdir()) from error
        return _SpilledItem(start, self._file.tell())


class _PositionalReader(io.RawIOBase):
    """Reads a byte range without moving the file position, so concurrent readers need no lock."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._file, self._position, self._end = file, start, end

    @override
    def readable(self) -> bool:
        return True

    @override
    def readinto(self, buffer: Buffer) -> int:
        target = memoryview(buffer)[: self._end - self._position]
        byte_count = os.preadv(self._file.fileno(), [target], self._position)
        self._position += byte_count
        return byte_count
