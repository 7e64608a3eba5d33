"""An `Executor` on the workers of a Dask cluster, with the same results as on threads.

The client process keeps the inputs of every call. Whatever is lost with a worker is therefore sent or computed
again without replaying earlier calls.
"""

import collections
import concurrent.futures
import functools
import itertools
import time
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

from dask.delayed import Delayed
from distributed import Client, Future, KilledWorker

from leveret.errors import ClusterError
from leveret.parallel.executor import DATA_MEMORY_DIVISOR, ShardMessage, reduce_tree
from leveret.parallel.workers import ShardHandle, WorkerRegistry

_POLL_INTERVAL_SECONDS = 0.25
_MAX_ATTEMPTS = 12
_WORKERS_DYING_MESSAGE = (
    "workers keep dying in the same step, possibly out of memory; increase `shards` or decrease `bits`"
)


class _Opaque:
    """Hides a value from Dask, which could interpret a tuple as a task or a string as a key."""

    def __init__(self, value: Any) -> None:
        self.value = value


class BroadcastHandle:
    """A value in the client process, and the future of its copy on the cluster."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.future: Future[_Opaque] | None = None


@dataclass
class _ShardTask:
    function: Callable[..., object]
    shard: object
    future: Future[_Opaque] | None = None
    worker_address: str | None = None


class _WorkerLostError(Exception):
    """A worker, or data on it, was lost. The call is retried."""


def _call_function(*arguments: _Opaque) -> _Opaque:
    function, *values = (argument.value for argument in arguments)
    return _Opaque(function(*values))


def _call_with_message(function: _Opaque, shard: _Opaque, *shared: _Opaque, message: _Opaque) -> _Opaque:
    return _call_function(function, _Opaque(ShardMessage(shard.value, message.value)), *shared)


def _map_shards[Result](
    shards: Sequence[object], function: Callable[..., Result], *shared: object
) -> list[Result]:
    return [function(shard, *shared) for shard in shards]


def _combine_results(combine: _Opaque, *results: _Opaque) -> _Opaque:
    return _Opaque(combine.value([result.value for result in results]))


def _is_lost(future: Future[_Opaque] | None) -> bool:
    return future is None or future.status in ("cancelled", "lost")


class DaskExecutor:
    """An `Executor` on Dask workers. Functions, shards and results must be picklable."""

    is_remote = True

    def __init__(self, client: Client, registry: WorkerRegistry) -> None:
        self._client = client
        self._registry = registry
        self._last_total = BroadcastHandle(None)

    @property
    def thread_count(self) -> int:
        return self._registry.count_threads()

    def get_data_memory_limit(self) -> int:
        return self._registry.get_total_memory() // DATA_MEMORY_DIVISOR

    def scatter(self, shards: Sequence[object]) -> list[ShardHandle]:
        """A shard may also be a Dask `Delayed`, which the workers compute."""
        delayed_shards = [shard for shard in shards if isinstance(shard, Delayed)]
        futures = iter(self._client.compute(delayed_shards) if delayed_shards else ())
        return [
            self._registry.register_shard(next(futures) if isinstance(shard, Delayed) else _Opaque(shard))
            for shard in shards
        ]

    def broadcast(self, value: object) -> BroadcastHandle:
        """The result of the last `map_reduce` is already on the cluster, and is not sent again."""
        if isinstance(value, BroadcastHandle):
            return value
        return self._last_total if value is self._last_total.value else BroadcastHandle(value)

    def map[Result](
        self, function: Callable[..., Result], shards: Iterable[object], *shared: object
    ) -> Iterator[Result]:
        handles = [self.broadcast(value) for value in shared]
        pending = (_ShardTask(function, shard) for shard in shards)
        running = collections.deque(itertools.islice(pending, 2 * self.thread_count))
        while running:
            yield self._run_with_retries(running, handles, lambda futures: futures[0]).value
            running.popleft()
            running.extend(itertools.islice(pending, 1))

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
        """Partial results move between workers; the client receives only the total."""
        handles = [self.broadcast(value) for value in shared]
        tasks = [_ShardTask(function, shard) for shard in shards]

        def submit_reduction(futures: list[Future[_Opaque]]) -> Future[_Opaque]:
            total = reduce_tree(
                futures, len(futures), lambda group: self._submit_call(_combine_results, combine, *group)
            )
            if finalize is None:
                return total
            return self._submit_call(_call_function, finalize, total, *(handle.future for handle in handles))

        self._last_total = self._run_with_retries(tasks, handles, submit_reduction)
        return self._last_total.value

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
        """The shards are small, so each worker thread gets one task with many of them."""
        chunk_size = max(-(-len(shards) // self.thread_count), 1)
        chunks = [shards[start : start + chunk_size] for start in range(0, len(shards), chunk_size)]
        results: Iterator[Result] = itertools.chain.from_iterable(
            self.map(_map_shards, chunks, function, *shared)
        )
        if store is None:
            return list(results)
        return [store(shard, result) for shard, result in zip(shards, results, strict=True)]

    def _run_with_retries(
        self,
        tasks: Sequence[_ShardTask],
        shared: list[BroadcastHandle],
        get_target: Callable[[list[Future[_Opaque]]], Future[_Opaque]],
    ) -> BroadcastHandle:
        """Return the result of `get_target(futures of the tasks)`, resubmitting the tasks that are lost."""
        for attempt in range(_MAX_ATTEMPTS + len(tasks) // 10):
            time.sleep(attempt * _POLL_INTERVAL_SECONDS / 4)
            try:
                self._registry.wait_for_workers()
                future = get_target(self._submit_tasks(tasks, shared))
                self._wait_for_future(future)
                task_error = future.exception()
                result = BroadcastHandle(None if task_error else future.result().value)
            except (_WorkerLostError, concurrent.futures.CancelledError, OSError) as error:
                last_error = error
                continue
            if isinstance(task_error, KilledWorker):
                raise ClusterError(_WORKERS_DYING_MESSAGE) from task_error
            if task_error:
                raise task_error
            result.future = future
            weakref.finalize(result, future.release)  # a wait that timed out leaves it in a reference cycle
            return result
        raise ClusterError(f"{_WORKERS_DYING_MESSAGE} ({last_error!r:.200})") from last_error

    def _submit_tasks(
        self, tasks: Sequence[_ShardTask], shared: list[BroadcastHandle]
    ) -> list[Future[_Opaque]]:
        """Submit the tasks that are new, lost or assigned to another worker, and return all futures."""
        for handle in shared:
            if _is_lost(handle.future):
                handle.future = self._send_value(_Opaque(handle.value), self._registry.addresses[:1])
        futures = []
        for task in tasks:
            shard = task.shard
            wrapper: Callable[..., _Opaque] = _call_function
            if isinstance(shard, ShardMessage):
                wrapper = functools.partial(_call_with_message, message=_Opaque(shard.message))
                shard = shard.shard
            address = shard.worker_address if isinstance(shard, ShardHandle) else None
            if task.future is None or _is_lost(task.future) or task.worker_address != address:
                argument = self._send_shard(shard) if isinstance(shard, ShardHandle) else _Opaque(shard)
                task.future = self._submit_call(
                    wrapper, task.function, argument, *(handle.future for handle in shared), address=address
                )
                task.worker_address = address
            futures.append(task.future)
        return futures

    def _send_shard(self, shard: ShardHandle) -> Future[_Opaque] | None:
        """Return the future of the shard on its worker, sending it there if necessary."""
        if _is_lost(shard.future):
            workers = [str(shard.worker_address)]
            if isinstance(shard.value, _Opaque):
                shard.future = self._send_value(shard.value, workers)
            else:
                shard.future = self._client.submit(_Opaque, shard.value, workers=workers, pure=False)
        return shard.future

    def _send_value(self, value: _Opaque, workers: list[str]) -> Future[_Opaque]:
        try:
            future: Future[_Opaque] = self._client.scatter([value], workers=workers, hash=False, timeout=1)[0]
        except KeyError as error:  # the scheduler has already removed the worker
            raise _WorkerLostError from error
        return future

    def _submit_call(
        self,
        wrapper: Callable[..., _Opaque],
        function: Callable[..., object],
        *arguments: object,
        address: str | None = None,
    ) -> Future[_Opaque]:
        workers = [address] if address else self._registry.addresses
        name = getattr(function, "__name__", "task").strip("_<>")
        key = f"{name}-{uuid.uuid4().hex}"
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about large arguments
            return self._client.submit(wrapper, _Opaque(function), *arguments, key=key, workers=workers)

    def _wait_for_future(self, future: Future[_Opaque]) -> None:
        while True:
            try:
                future.exception(_POLL_INTERVAL_SECONDS)
            except TimeoutError as error:
                # The traceback is in a reference cycle, and would keep the partial results on the workers.
                error.__traceback__ = None
                if self._registry.has_lost_worker():
                    raise _WorkerLostError from None
            else:
                if _is_lost(future):
                    raise _WorkerLostError
                return
