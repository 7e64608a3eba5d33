"""Fault injection: kills a worker at a deterministic point."""

import os
from pathlib import Path

from distributed import WorkerPlugin


class KillWorkerPlugin(WorkerPlugin):
    """Kills one worker, once, as it starts its `count`-th task whose key starts with `task_prefix`."""

    def __init__(self, task_prefix, count, marker_path):
        self.task_prefix, self.count, self.marker_path = task_prefix, count, str(marker_path)

    def transition(self, key, start, finish, **_):
        if finish == "executing" and str(key).startswith(self.task_prefix):
            self.count -= 1
            if self.count == 0:
                Path(self.marker_path).touch(exist_ok=False)
                os._exit(1)


def kill_worker(_):
    os._exit(1)
