"""Atomic file writes: an output is either complete or absent."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from leveret.errors import SettingsError

PathLike = str | os.PathLike[str]
_STANDARD_DESCRIPTORS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}


@contextlib.contextmanager
def atomic_write(path: PathLike, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open `path` for writing. A regular file is replaced on success; pipes and devices are written directly.

    If `durable`, the new file is synced to disk before it replaces the old one.
    """
    name = os.fspath(path)
    if _is_stream(name):
        sys.stdout.flush()
        file = _STANDARD_DESCRIPTORS.get(name, name)
        with _attach_filename(name), open(file, "wb", closefd=name not in _STANDARD_DESCRIPTORS) as stream:
            yield stream
        return
    target = Path(name).resolve()
    temporary_path = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        with _attach_filename(name, temporary_path), temporary_path.open("xb") as stream:
            if target.exists():
                temporary_path.chmod(stat.S_IMODE(target.stat().st_mode))
            yield stream
            stream.flush()
            if durable:
                os.fsync(stream.fileno())
        temporary_path.replace(target)
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike] = ()) -> None:
    """Raise, before any work is done, if an output is not writable or would overwrite an input or output."""
    role_by_path = {Path(path).resolve(): "an input" for path in inputs}
    for output in filter(None, outputs):
        target = Path(output).resolve()
        if target.is_dir():
            raise SettingsError(f"{output}: is a directory; pass a file path")
        if _is_stream(output):
            continue
        if target in role_by_path:
            raise SettingsError(f"{output}: is also {role_by_path[target]}; choose another path")
        if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
            raise SettingsError(f"{output}: its directory does not exist or is not writable")
        role_by_path[target] = "another output"


def _is_stream(path: PathLike) -> bool:
    return os.fspath(path) in _STANDARD_DESCRIPTORS or (Path(path).exists() and not Path(path).is_file())


@contextlib.contextmanager
def _attach_filename(name: str, temporary_path: Path | None = None) -> Iterator[None]:
    """Make an `OSError` report the requested path instead of the temporary one."""
    try:
        yield
    except OSError as error:
        if error.filename in (None, str(temporary_path)):
            error.filename = name
        raise
