"""The training loop of topic models. A solver runs the passes, and callbacks observe them."""

from collections.abc import Iterator, Sequence
from typing import Protocol


class TopicSolver[Result](Protocol):
    @property
    def is_finished(self) -> bool: ...

    def run_pass(self) -> Iterator[Result]:
        """Run the next pass, and yield a result for each batch."""


class TopicCallback[Result]:
    """Hooks into `run_passes`. Each does nothing by default."""

    def on_pass_start(self) -> None:
        pass

    def on_batch(self, result: Result) -> None:
        pass

    def on_pass_end(self) -> None:
        pass


def run_passes[Result](solver: TopicSolver[Result], callbacks: Sequence[TopicCallback[Result]] = ()) -> None:
    while not solver.is_finished:
        for callback in callbacks:
            callback.on_pass_start()
        for result in solver.run_pass():
            for callback in callbacks:
                callback.on_batch(result)
        for callback in callbacks:
            callback.on_pass_end()
