"""A thread pool whose results arrive in input order, so they do not depend on the number of threads."""

import contextlib
import os
import threading
from collections.abc import Callable, Generator, Iterable
from queue import Empty, SimpleQueue
from typing import NamedTuple

_MAX_PARSER_THREADS = 8  # one learner cannot keep up with more


class _Stop(NamedTuple):
    """Ends the results: with the error that a thread caught, or with None after the last item."""

    error: BaseException | None = None


_END = _Stop()


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def get_parser_thread_count(requested_count: int | None) -> int:
    return requested_count or min(get_cpu_count(), _MAX_PARSER_THREADS)


def prefetch_items[T](items: Iterable[T]) -> Generator[T]:
    """Yield `items`, which a background thread produces a few steps ahead."""
    return ordered_map(lambda item: item, items, 1, prefetch=4)


def ordered_map[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    thread_count: int,
    *,
    prefetch: int = 2,
    use_caller: bool = False,
) -> Generator[R]:
    """Like `map` on `thread_count` threads, with at most `prefetch` pending results per thread.

    The threads also advance `items`, and they are daemon threads: unlike with `Executor.map`, a read that blocks
    on a pipe delays neither earlier results nor Ctrl-C. With `use_caller`, the calling thread counts as one of
    them and works whenever it would otherwise wait, so it never shares its core; `items` must then not block.
    """
    iterator = iter(items)
    iterator_lock = threading.Lock()
    stopped = threading.Event()
    permits: SimpleQueue[None] = SimpleQueue()
    futures: SimpleQueue[SimpleQueue[R | _Stop]] = SimpleQueue()  # one single-use queue per item, in order

    def process_next_item(caught_type: type[BaseException]) -> None:
        future: SimpleQueue[R | _Stop] = SimpleQueue()
        try:
            with iterator_lock:
                futures.put(future)
                item = _END if stopped.is_set() else next(iterator, _END)
            future.put(item if isinstance(item, _Stop) else function(item))
        except caught_type as error:
            future.put(_Stop(error))

    def run_worker() -> None:
        while not stopped.is_set():
            permits.get()
            process_next_item(BaseException)

    worker_count = max(thread_count - 1, 1) if use_caller else thread_count
    permit_count = (thread_count + 1 if use_caller else thread_count) * prefetch
    for _ in range(permit_count):
        permits.put(None)
    for _ in range(worker_count):
        threading.Thread(target=run_worker, daemon=True).start()
    try:
        while True:
            future = futures.get()
            with contextlib.suppress(Empty):
                while worker_count < thread_count and future.empty():
                    permits.get_nowait()
                    process_next_item(Exception)
            result = future.get()
            if isinstance(result, _Stop):
                if result.error is not None:
                    raise result.error
                return
            permits.put(None)
            yield result
    finally:
        stopped.set()
        for _ in range(worker_count):
            permits.put(None)
