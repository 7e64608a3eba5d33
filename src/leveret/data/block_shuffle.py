"""Shuffles a file while reading it, so that a single pass need not store the data.

The file is divided into small blocks of whole rows. Each batch shuffles the rows of blocks from all over it.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leveret.data.batch import Batch
from leveret.data.file_ranges import FileRange
from leveret.data.pipeline import get_cpu_count, ordered_map
from leveret.data.row_blocks import find_block_offsets, read_block_rows
from leveret.data.sampling import is_sorted_by_label, partition_low_discrepancy
from leveret.data.streams import InputStream
from leveret.errors import DataError

MIN_FILE_BYTES = 2**24  # a smaller file is stored and shuffled exactly, which costs little
_BLOCK_BYTES = (2**13, 2**18)  # (min, max): the larger the file, the likelier a block misses the page cache
_TARGET_BLOCK_COUNT = 2**18
_MIN_BLOCKS_PER_BATCH = 32
_SCAN_RANGE_BYTES = 2**24
_MAX_SCAN_THREADS = 4
_MAX_LINE_NUMBER = 2**32 - 1


class BlockShufflePlan(NamedTuple):
    """Batches that contain every example once. Each is a random sample, and any thread may read it."""

    batch_count: int
    read_batch: Callable[[int], Batch]


class BlockText(NamedTuple):
    text: bytearray  # followed by padding
    size: int
    line_numbers: np.ndarray  # in the file, for each line of `text`


@dataclass
class FileBlocks:
    """A file as blocks that can be parsed in any order."""

    path: str
    starts: np.ndarray  # (byte offset, line number) of each block, and of the end of the file
    separator: bytes  # between cells, if they may be quoted

    @staticmethod
    def scan(
        path: str, threads: int | None, start: int = 0, line: int = 1, separator: bytes = b""
    ) -> FileBlocks | None:
        """Find the blocks from byte `start`, which is line number `line`, of a file that `supports_block_shuffle`.

        Returns None if the row boundaries are ambiguous or the lines are too many.
        """
        size = Path(path).stat().st_size
        block_bytes = int(np.clip(size // _TARGET_BLOCK_COUNT, *_BLOCK_BYTES))

        def scan_range(file_range: FileRange) -> np.ndarray | None:
            file_range = file_range.align(multiline=False)
            with _open_descriptor(path) as descriptor:
                offsets: np.ndarray | None = find_block_offsets(
                    descriptor,
                    max(file_range.start, start),
                    max(file_range.end, start),
                    block_bytes,
                    separator,
                )
            return offsets

        whole_file = FileRange(path, path, size, 0, size)
        thread_count = threads or min(get_cpu_count(), _MAX_SCAN_THREADS)
        scans = list(ordered_map(scan_range, whole_file.split(_SCAN_RANGE_BYTES), thread_count))
        if any(offsets is None for offsets in scans):  # a range may have ended inside a quoted cell
            scans = [scan_range(whole_file)]
        starts = []
        for offsets in scans:
            if offsets is None or line + offsets[-1, 1] > _MAX_LINE_NUMBER:
                return None
            starts.append(offsets[:-1] + np.array([0, line]))
            line += int(offsets[-1, 1])
        return FileBlocks(path, np.concatenate([*starts, np.array([[size, line]])]), separator)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def line_count(self) -> int:
        return int(self.starts[-1, 1] - self.starts[0, 1])

    def plan_shuffle(
        self, batch_bytes: int, seed: int, parse_blocks: Callable[[np.ndarray, np.random.Generator], Batch]
    ) -> BlockShufflePlan | None:
        """`parse_blocks(block_indices, rng)` creates a batch from about `batch_bytes` of the file.

        Returns None if the first batch has an error, or if the rows are sorted by label and need a full shuffle.
        """
        batch_count = min(int(self.starts[-1, 0]) // batch_bytes, len(self) // _MIN_BLOCKS_PER_BATCH)
        partitions = partition_low_discrepancy(len(self), max(batch_count, 1), np.random.default_rng(seed))
        parsed_batches: dict[int, Batch] = {}

        def read_batch(index: int) -> Batch:
            if index in parsed_batches:
                return parsed_batches.pop(index)
            return parse_blocks(partitions[index], np.random.default_rng([seed, index]))

        try:
            parsed_batches[0] = read_batch(0)
        except DataError:
            return None  # a sequential read reports the first error in the file
        if is_sorted_by_label(parsed_batches.values()):
            return None
        return BlockShufflePlan(len(partitions), read_batch)

    def read_blocks(self, block_indices: np.ndarray, rng: np.random.Generator | None = None) -> BlockText:
        """Return the rows of these blocks, shuffled if `rng` is given."""
        with _open_descriptor(self.path) as descriptor:
            return BlockText(*read_block_rows(descriptor, self.starts, block_indices, self.separator, rng))


def supports_block_shuffle(paths: Sequence[str]) -> bool:
    """Return whether `paths` is a single large, uncompressed, regular file."""
    if len(paths) != 1:
        return False
    path = Path(paths[0])
    if not path.is_file() or path.stat().st_size < MIN_FILE_BYTES:
        return False
    with InputStream(paths[0]) as decoded, decoded.translate_read_errors(), path.open("rb") as raw:
        return decoded.stream.read(64) == raw.read(64)


@contextlib.contextmanager
def _open_descriptor(path: str) -> Iterator[int]:
    try:
        with Path(path).open("rb", buffering=0) as file:
            yield file.fileno()
    except OSError as error:
        raise DataError(str(error.strerror), path) from error
