"""Reusable per-thread objects."""

from collections.abc import Callable


class ObjectPool[T](list[T]):
    """The idle objects; `append` returns one to the pool. It grows to the number of concurrent callers."""

    def acquire(self, create: Callable[[], T]) -> T:
        try:
            return self.pop()  # atomic, unlike a test for emptiness followed by a pop
        except IndexError:
            return create()
