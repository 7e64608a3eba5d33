"""The `Executor` protocol, its implementation on threads, and the tree reduction that all executors use."""

import itertools
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, overload

from leveret.data.pipeline import get_cpu_count, ordered_map
from leveret.errors import SettingsError

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

FAN_IN = 4
# Cached shards may use the total memory divided by this.
DATA_MEMORY_DIVISOR = 4


class ShardMessage[Shard, Message](NamedTuple):
    """A scattered shard with an argument for it alone. The function receives the pair, with the shard's value."""

    shard: Shard
    message: Message


class Executor(Protocol):
    """Runs a pure `function(shard, *shared)` on every shard.

    Shards depend only on the data and the configuration, and results are combined in shard order, so the
    outcome is the same for any executor and any number of threads or workers. A handle from `scatter` can
    replace a shard, and one from `broadcast` a shared argument; the function receives the value.
    """

    @property
    def thread_count(self) -> int:
        """The number of shards that can run at once."""

    @property
    def is_remote(self) -> bool:
        """Whether functions run in other processes, so that they, their arguments and results are pickled."""

    def get_data_memory_limit(self) -> int:
        """Return the number of bytes that all shards together may cache in memory."""

    def scatter(self, shards: Sequence[object]) -> Sequence[object]:
        """Return a handle for each shard. A shard stays on one worker between calls, with what it caches."""

    def broadcast(self, value: object) -> object:
        """Return a handle for a shared argument that several calls use unchanged. It is sent only once."""

    def map[Result](
        self, function: Callable[..., Result], shards: Iterable[object], *shared: object
    ) -> Iterator[Result]:
        """Yield the results in shard order. Shards are consumed lazily."""

    @overload
    def map_reduce[Result](
        self,
        function: Callable[..., Result],
        combine: Callable[[list[Result]], Result],
        shards: Sequence[object],
        *shared: object,
    ) -> Result: ...

    @overload
    def map_reduce[Result, Final](
        self,
        function: Callable[..., Result],
        combine: Callable[[list[Result]], Result],
        shards: Sequence[object],
        *shared: object,
        finalize: Callable[..., Final],
    ) -> Final:
        """Reduce the results with `reduce_tree`. With `finalize`, return `finalize(total, *shared)`."""

    @overload
    def gather[Result](
        self, function: Callable[..., Result], shards: Sequence[object], *shared: object
    ) -> list[Result]: ...

    @overload
    def gather[Shard, Result, Stored](
        self,
        function: Callable[..., Result],
        shards: Sequence[Shard],
        *shared: object,
        store: Callable[[Shard, Result], Stored],
    ) -> list[Stored]:
        """Return all results, with an overhead that suits calls as short as a millisecond.

        With `store`, return `store(shard, result)` for each. It runs in this process, on any thread, as soon as
        the result is ready. It may write to the model, but only where no other shard reads or writes.
        """


class ThreadExecutor:
    """An `Executor` on the threads of this process. Functions must release the GIL to run in parallel."""

    is_remote = False

    def __init__(self, thread_count: int | None = None) -> None:
        self.thread_count = thread_count or get_cpu_count()
        self._pool: ThreadPoolExecutor | None = None

    @staticmethod
    def get_data_memory_limit() -> int:
        return get_physical_memory() // DATA_MEMORY_DIVISOR

    def scatter[Shard](self, shards: Sequence[Shard]) -> Sequence[Shard]:
        return shards

    def broadcast[Value](self, value: Value) -> Value:
        return value

    def map[Result](
        self, function: Callable[..., Result], shards: Iterable[object], *shared: object
    ) -> Iterator[Result]:
        def run_shard(shard: object) -> Result:
            return function(shard, *shared)

        if self.thread_count == 1:
            return map(run_shard, shards)
        return ordered_map(run_shard, shards, self.thread_count)

    @overload
    def map_reduce[Result](
        self,
        function: Callable[..., Result],
        combine: Callable[[list[Result]], Result],
        shards: Sequence[object],
        *shared: object,
    ) -> Result: ...

    @overload
    def map_reduce[Result, Final](
        self,
        function: Callable[..., Result],
        combine: Callable[[list[Result]], Result],
        shards: Sequence[object],
        *shared: object,
        finalize: Callable[..., Final],
    ) -> Final: ...

    def map_reduce[Result](
        self,
        function: Callable[..., Result],
        combine: Callable[[list[Result]], Result],
        shards: Sequence[object],
        *shared: object,
        finalize: Callable[..., object] | None = None,
    ) -> object:
        results = self.map(function, shards, *shared) if len(shards) > 1 else [function(shards[0], *shared)]
        total = reduce_tree(results, len(shards), combine)
        return finalize(total, *shared) if finalize else total

    @overload
    def gather[Result](
        self, function: Callable[..., Result], shards: Sequence[object], *shared: object
    ) -> list[Result]: ...

    @overload
    def gather[Shard, Result, Stored](
        self,
        function: Callable[..., Result],
        shards: Sequence[Shard],
        *shared: object,
        store: Callable[[Shard, Result], Stored],
    ) -> list[Stored]: ...

    def gather[Shard, Result](
        self,
        function: Callable[..., Result],
        shards: Sequence[Shard],
        *shared: object,
        store: Callable[[Shard, Result], object] | None = None,
    ) -> list[Any]:
        results: list[object] = [None] * len(shards)
        pending_indices = iter(range(len(shards)))

        def run_pending_shards() -> None:
            for index in pending_indices:
                result = function(shards[index], *shared)
                results[index] = store(shards[index], result) if store else result

        futures = []
        if (active_thread_count := min(self.thread_count, len(shards))) > 1:
            from concurrent.futures import ThreadPoolExecutor  # noqa: PLC0415 (start-up time)

            self._pool = self._pool or ThreadPoolExecutor(self.thread_count - 1)
            futures = [self._pool.submit(run_pending_shards) for _ in range(active_thread_count - 1)]
        try:
            run_pending_shards()
        finally:
            list(pending_indices)  # after an error or Ctrl-C, the pool starts no further shard
            for future in futures:
                future.result()
        return results


def reduce_tree[Item](items: Iterable[Item], item_count: int, combine: Callable[[list[Item]], Item]) -> Item:
    """Combine groups of `FAN_IN` adjacent items, then groups of their results, and so on.

    The order depends only on `item_count`, so floating-point sums are reproducible. Items are consumed lazily.
    """
    level = iter(items)
    while item_count > 1:
        level, item_count = _combine_groups(level, combine), -(-item_count // FAN_IN)
    (total,) = level
    return total


def _combine_groups[Item](items: Iterator[Item], combine: Callable[[list[Item]], Item]) -> Iterator[Item]:
    while group := list(itertools.islice(items, FAN_IN)):
        yield combine(group) if len(group) > 1 else group[0]


def get_physical_memory() -> int:
    """Return this machine's memory in bytes."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def resolve_n_jobs(n_jobs: object) -> int | None:
    """Convert scikit-learn's `n_jobs`, where -1 is all cores and -2 all but one, to a thread count."""
    if n_jobs is None:
        return None
    if not (isinstance(n_jobs, numbers.Integral) and n_jobs):
        raise SettingsError(f"`n_jobs` must be None or a nonzero integer, got {n_jobs!r}")
    job_count = int(n_jobs)
    return job_count if job_count > 0 else max(get_cpu_count() + 1 + job_count, 1)
