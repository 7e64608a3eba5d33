"""Expands glob patterns and URLs to files, and splits files into byte ranges that can be read in parallel."""

import glob
import io
import os
import re
from collections.abc import Buffer, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, override

from leveret.data.config import MAX_LINE_BYTES
from leveret.errors import DataError, SettingsError

_COMPRESSION_SIGNATURES = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_END_OF_LINE = re.compile(rb"\n")
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n")
_URL = re.compile(r"[a-z][a-z0-9+]*(::[a-z0-9+]+)*://")


@dataclass(frozen=True)
class FileRange(os.PathLike[str]):
    """Bytes `start` to `end` of a file of `size` bytes. `os.fspath` returns its name for messages."""

    name: str
    location: str  # a URL or an absolute path
    size: int
    start: int
    end: int

    @override
    def __fspath__(self) -> str:
        return f"{self.name} from byte {self.start}" if self.start else self.name

    def __len__(self) -> int:
        return self.end - self.start

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_RangeReader(_open_location(self.location), self.start, self.end))

    def is_compressed(self) -> bool:
        with _open_location(self.location) as file:
            return file.read(6).startswith(_COMPRESSION_SIGNATURES)

    def split(self, max_bytes: int) -> list[FileRange]:
        """Split the whole file into about equal ranges of at most `max_bytes`, which must then be aligned."""
        count = max(-(-self.size // max_bytes), 1)
        return [
            replace(self, start=self.size * index // count, end=self.size * (index + 1) // count)
            for index in range(count)
        ]

    def align(self, *, multiline: bool) -> FileRange:
        """Return the range with both ends advanced to the start of an example."""
        if len(self) == self.size:
            return self
        terminator = _BLANK_LINE if multiline else _END_OF_LINE
        with _open_location(self.location) as file:
            start, end = (self._find_boundary(file, offset, terminator) for offset in (self.start, self.end))
        return replace(self, start=start, end=end)

    def _find_boundary(self, file: io.BufferedIOBase, offset: int, terminator: re.Pattern[bytes]) -> int:
        if offset in (0, self.size):
            return offset
        file.seek(offset - 1)
        text = b""
        while len(text) <= MAX_LINE_BYTES and (chunk := file.read(max(len(text), 2**14))):
            text += chunk
            if match := terminator.search(text):
                return offset - 1 + match.end()
        return self.size  # the reader of the preceding range rejects an example that is too long


class _RangeReader(io.RawIOBase):
    def __init__(self, file: io.BufferedIOBase, start: int, end: int) -> None:
        self._file, self._remaining_bytes = file, end - start
        file.seek(start)

    @override
    def readable(self) -> bool:
        return True

    @override
    def readinto(self, buffer: Buffer) -> int:
        target = memoryview(buffer)[: self._remaining_bytes]
        if not target:
            return 0
        byte_count = self._file.readinto(target)
        if not byte_count:
            raise OSError(0, "was truncated while it was being read; run the job again")
        self._remaining_bytes -= byte_count
        return byte_count

    @override
    def close(self) -> None:
        self._file.close()
        super().close()


def is_url(name: str) -> bool:
    return _URL.match(name) is not None


def expand_paths(names: Sequence[str]) -> list[FileRange] | None:
    """Return the whole files that paths, glob patterns and URLs refer to; None if any is a stream."""
    files: list[FileRange] = []
    for name in names:
        if name == "-" or (Path(name).exists() and not Path(name).is_file()):
            return None
        matches = _list_remote_files(name) if is_url(name) else _list_local_files(name)
        if not matches:
            raise DataError("no file matches this pattern" if glob.has_magic(name) else "no such file", name)
        files += matches
    return files


def expand_local_pattern(name: str) -> list[str]:
    """Return the sorted files that match a glob pattern. Any other `name`, or an existing one, matches itself."""
    if not glob.has_magic(name) or is_url(name) or os.path.exists(name):  # noqa: PTH110 (it may be too long)
        return [name]
    return sorted(filter(os.path.isfile, glob.glob(name, recursive=True)))  # noqa: PTH207


def resolve_error_line(error: DataError, files: Sequence[FileRange]) -> DataError:
    """Convert a line number within a range to one within its file.

    This counts the preceding lines, which is worth doing only once there is an error.
    """
    if not error.byte_offset:
        return error
    for file in files:
        if error.source == os.fspath(replace(file, start=error.byte_offset)):
            with replace(file, start=0, end=error.byte_offset).open() as prefix:
                line_count = sum(chunk.count(b"\n") for chunk in iter(lambda: prefix.read(2**22), b""))
            line = line_count + error.line if error.line else 0
            return DataError(error.message, file.name, line, error.column)
    return error


def _list_local_files(name: str) -> list[FileRange]:
    sizes = {path: Path(path).stat().st_size for path in expand_local_pattern(name) if Path(path).is_file()}
    return [FileRange(path, str(Path(path).absolute()), size, 0, size) for path, size in sizes.items()]


def _list_remote_files(url: str) -> list[FileRange]:
    try:
        filesystem, path = _resolve_url(url)
        is_pattern = glob.has_magic(path.partition("?")[0] if "=" in path else path)  # not a query string
        entries = filesystem.glob(path, detail=True) if is_pattern else {path: filesystem.info(path)}
    except FileNotFoundError:
        return []
    except (ImportError, ValueError) as error:
        raise DataError(f"cannot be opened ({error})", url) from None
    sizes = {
        filesystem.unstrip_protocol(entry_path) if is_pattern else url: details["size"]
        for entry_path, details in sorted(entries.items())
        if details["type"] == "file"
    }
    if None in sizes.values():
        raise DataError("the server does not report the file's size; download it first", url)
    return [FileRange(file_url, file_url, size, 0, size) for file_url, size in sizes.items()]


def _open_location(location: str) -> io.BufferedIOBase:
    if not is_url(location):
        return Path(location).open("rb")
    filesystem, path = _resolve_url(location)
    file: io.BufferedIOBase = filesystem.open(path, "rb")
    return file


def _resolve_url(url: str) -> tuple[Any, str]:
    """Return the fsspec file system and the path within it."""
    try:
        import fsspec  # noqa: PLC0415 (optional extra)
    except ImportError:
        raise SettingsError("reading a URL requires fsspec; run: pip install 'leveret[dask]'") from None
    filesystem, path = fsspec.core.url_to_fs(url)
    return filesystem, path
