"""Saves a served model, without overwriting a file that another process has replaced."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from leveret.errors import LeveretError
from leveret.reporting.messages import print_warning
from leveret.serving.listening import log_message

type FileIdentity = tuple[int, int, int]  # inode, size and modification time


class ModelCheckpointer:
    """Saves to `path` or, once that file has been replaced, to a fallback path beside it."""

    def __init__(self, path: str, write_model: Callable[[str], None]) -> None:
        self.path, self._write_model = path, write_model
        self.has_unsaved_changes = False
        self.loaded_identity = self.read_identity()
        self._fallback_path: str | None = None

    def read_identity(self) -> FileIdentity | None:
        """Identify the file that is now at `path`; None if there is no regular file."""
        path = Path(self.path)
        if not path.is_file():
            return None
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def mark_loaded(self, identity: FileIdentity | None) -> None:
        """Record that the served model was loaded from the file with this identity."""
        self.loaded_identity, self._fallback_path = identity, None

    def save_changes(self) -> None:
        if not self.has_unsaved_changes:
            return
        if self.read_identity() in (self.loaded_identity, None):
            self._write_model(self.path)
            self.loaded_identity = self.read_identity()
        else:
            self._fallback_path = self._fallback_path or f"{self.path}.learnt-{time.time_ns() // 10**6}"
            self._write_model(self._fallback_path)
            log_message(
                f"{self.path} has been replaced, so the updated model was saved to {self._fallback_path}"
            )
        self.has_unsaved_changes = False


async def save_periodically(save_model: Callable[[], Awaitable[None]], interval_seconds: float) -> None:
    """Run until cancelled."""
    while True:
        await asyncio.sleep(interval_seconds)
        try:
            await save_model()
        except (OSError, LeveretError, MemoryError) as error:
            print_warning(f"the checkpoint failed and will be retried: {error}")
