"""Selection of the executor: threads, local worker processes or a Dask cluster."""

import contextlib
from dataclasses import dataclass

from leveret.errors import SettingsError
from leveret.options import ValidatedConfig, option
from leveret.parallel.executor import Executor, ThreadExecutor


@dataclass(frozen=True, kw_only=True)
class ExecutorConfig(ValidatedConfig):
    """Where parallel work runs. By default, on the threads of this process."""

    workers: int | None = option(
        None, "Number of local worker processes to start.", topic="clusters", minimum=1, maximum=1024
    )
    cluster: str | None = option(None, "Address of the Dask scheduler to run on.", topic="clusters")
    client: object | None = option(None, "Dask client whose cluster to run on.", topic=None)
    deadline: float = option(
        300.0, "Timeout in seconds for a required worker to appear.", topic="clusters", greater_than=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        names = [f"`{name}`" for name in ("workers", "cluster", "client") if getattr(self, name) is not None]
        if len(names) > 1:
            raise SettingsError(f"{' and '.join(names)} are mutually exclusive; set only one")
        if self.deadline != ExecutorConfig.deadline and not self.is_remote:
            raise SettingsError(f"`deadline={self.deadline!r}` requires `workers` or `cluster`")

    @property
    def is_remote(self) -> bool:
        return self.workers is not None or self.cluster is not None or self.client is not None

    def open_executor(self, threads: int | None = None) -> contextlib.AbstractContextManager[Executor]:
        """Open the executor for a `with` block. `threads` applies only if it is not remote."""
        if not self.is_remote:
            return contextlib.nullcontext(ThreadExecutor(threads))
        from leveret.parallel.dask_client import open_dask_executor  # noqa: PLC0415 (start-up time)

        return open_dask_executor(self.workers, self.cluster, self.client, self.deadline)


LOCAL_EXECUTOR_CONFIG = ExecutorConfig()
