"""Files and standard input as byte streams. Compression is detected from the content."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self, cast

from xopen import xopen

from leveret.data.file_ranges import FileRange
from leveret.errors import DataError
from leveret.io.atomic import PathLike

STDIN = "-"


class InputStream:
    """One input, open for reading. Read `stream` inside `translate_read_errors`."""

    def __init__(self, path: PathLike) -> None:
        self.name = self.format_name(path)
        self.byte_offset = path.start if isinstance(path, FileRange) else 0
        self._is_stdin = os.fspath(path) == STDIN
        with self.translate_read_errors():
            if self._is_stdin:
                self._file = sys.stdin.buffer
            else:
                self._file = path.open() if isinstance(path, FileRange) else Path(path).open("rb")  # noqa: SIM115
            self.stream = cast(io.BufferedReader, xopen(self._file, "rb", threads=0))

    @staticmethod
    def format_name(path: PathLike) -> str:
        return "standard input" if os.fspath(path) == STDIN else os.fspath(path)

    @property
    def position(self) -> int:
        """Bytes read from the file on disk, before decompression; 0 for a pipe."""
        return self._file.tell() if self._file.seekable() else 0

    @contextlib.contextmanager
    def translate_read_errors(self) -> Iterator[None]:
        """Within this block, an I/O or decompression error becomes a `DataError` that names the input."""
        try:
            yield
        except DataError, MemoryError:
            raise
        except IsADirectoryError:
            raise DataError("is a directory; pass the files in it", self.name) from None
        except Exception as error:  # each decompressor has its own exception class
            message = error.strerror if isinstance(error, OSError) else None
            message = message or f"is damaged or truncated ({error}); download it again"
            raise DataError(message, self.name, byte_offset=self.byte_offset) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._is_stdin:
            self.stream.close()
            self._file.close()


def check_files_exist(paths: Sequence[str]) -> None:
    for path in paths:
        if path != STDIN and not Path(path).exists():
            raise DataError("no such file", path)


def format_input_names(paths: Sequence[str]) -> str:
    return ", ".join(map(InputStream.format_name, paths))


def get_total_size(paths: Sequence[str]) -> int | None:
    """Return the total size in bytes, or None unless all `paths` are regular files."""
    files = [Path(path) for path in paths]
    return sum(file.stat().st_size for file in files) if all(map(Path.is_file, files)) else None


def is_stdin_empty() -> bool:
    stream = cast(io.BufferedReader, sys.stdin.buffer)
    return stream.isatty() or not stream.peek(1)
