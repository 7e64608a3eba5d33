import errno
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from leveret.io.spill import SpillStore


def test_items_beyond_memory_limit_are_spilled_and_read_back():
    store = SpillStore(pickle, memory_limit_bytes=25)
    assert [store.append([index] * 1000, 10) for index in range(5)] == list(range(5))
    assert list(map(store.is_in_memory, range(len(store)))) == [True, True, False, False, False]
    assert [store[index] for index in (4, 0, 2)] == [[index] * 1000 for index in (4, 0, 2)]


def test_reads_can_interleave_with_appends_and_other_threads():
    store = SpillStore(pickle, memory_limit_bytes=0)
    with ThreadPoolExecutor(4) as executor:
        futures = [
            executor.submit(store.__getitem__, store.append(np.full(20_000, index), 1)) for index in range(50)
        ]
    for index, future in enumerate(futures):
        np.testing.assert_array_equal(future.result(), np.full(20_000, index))


def test_full_disk_error_names_tmpdir():
    class FullDiskCodec:
        def dump(self, item, stream):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space left on device; set TMPDIR"):
        SpillStore(FullDiskCodec(), memory_limit_bytes=0).append("item", 1)
