"""Starting a local Dask cluster, or connecting to an existing one. This module imports without Dask."""

import contextlib
import logging
import os
from collections.abc import Iterator
from importlib import metadata, util
from typing import TYPE_CHECKING, Any

from leveret.errors import ClusterError, SettingsError
from leveret.parallel.executor import Executor

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

# Dask's servers also serve HTTP, by default on every interface.
LOOPBACK_HTTP_OPTIONS: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
# Shards enforce their own memory limit, and the profiler would slow down every task.
LOW_OVERHEAD_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.active-memory-manager.start": False,
}
# Dask sets this variable, with which glibc returns each batch's memory to the system and requests it again.
_NO_MALLOC_TRIM_CONFIG = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
_CONNECT_TIMEOUT_SECONDS = 30


def require_dask() -> None:
    """Raise an error with installation instructions if Dask is missing."""
    try:
        import distributed  # noqa: F401, PLC0415 (optional extra)
    except ImportError:
        raise SettingsError("workers and clusters require Dask; run: pip install 'leveret[dask]'") from None


@contextlib.contextmanager
def open_dask_executor(
    worker_count: int | None, address: str | None, client: object, timeout_seconds: float
) -> Iterator[Executor]:
    """Open an executor on new local workers, on the scheduler at `address`, or on `client`, which stays open."""
    require_dask()
    from distributed import Client  # noqa: PLC0415 (optional extra)

    from leveret.parallel.dask_executor import DaskExecutor  # noqa: PLC0415 (optional extra)
    from leveret.parallel.workers import WorkerRegistry  # noqa: PLC0415 (optional extra)

    with contextlib.ExitStack() as stack:
        if client is None:
            stack.enter_context(suppress_dask_logs())
            connect_timeout = min(timeout_seconds, _CONNECT_TIMEOUT_SECONDS)
            if worker_count:
                cluster = stack.enter_context(_start_local_cluster(worker_count))
                # Local workers are always reachable, so results can bypass the scheduler.
                client = stack.enter_context(connect_client(cluster, connect_timeout, direct_to_workers=True))
            else:
                client = stack.enter_context(connect_client(address, connect_timeout))
        if not isinstance(client, Client):
            raise SettingsError(f"`client` must be a dask.distributed.Client, got {client!r:.60}")
        registry = WorkerRegistry(client, timeout_seconds)
        registry.wait_for_workers()
        if not worker_count:
            _check_worker_versions(client)
        yield DaskExecutor(client, registry)


def connect_client(
    scheduler: str | LocalCluster | None, timeout_seconds: float, *, direct_to_workers: bool | None = None
) -> Client:
    from distributed import Client  # noqa: PLC0415 (optional extra)

    try:
        return Client(
            scheduler, timeout=timeout_seconds, set_as_default=False, direct_to_workers=direct_to_workers
        )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(
            f"cannot connect to the scheduler at {scheduler} ({error}); "
            "check that it is running, and check its address and TLS settings"
        ) from None


@contextlib.contextmanager
def suppress_dask_logs() -> Iterator[None]:
    """Dask logs tracebacks for errors that Leveret either recovers from or reports in one line."""
    loggers = [logging.getLogger(name) for name in ("distributed", "tornado.application", "asyncio")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextlib.contextmanager
def _start_local_cluster(worker_count: int) -> Iterator[LocalCluster]:
    import dask  # noqa: PLC0415 (optional extra)
    from distributed import LocalCluster  # noqa: PLC0415 (optional extra)

    with dask.config.set({**LOW_OVERHEAD_CONFIG, **_NO_MALLOC_TRIM_CONFIG}), _restore_environment():
        try:
            cluster = LocalCluster(
                n_workers=worker_count,
                threads_per_worker=1,
                host="127.0.0.1",
                memory_limit=0,
                silence_logs=logging.CRITICAL + 1,
                dashboard_address=None,
                scheduler_kwargs=LOOPBACK_HTTP_OPTIONS,
            )
        except RuntimeError as error:
            raise ClusterError(
                f"the workers failed to start ({error}); "
                'a script must start them under `if __name__ == "__main__":`'
            ) from error
        with cluster:
            yield cluster


@contextlib.contextmanager
def _restore_environment() -> Iterator[None]:
    """Dask sets its workers' environment variables in this process, and later subprocesses would inherit them."""
    import dask  # noqa: PLC0415 (optional extra)

    added_names = {*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"} - {*os.environ}
    try:
        yield
    finally:
        for name in added_names:
            os.environ.pop(name, None)


def _check_worker_versions(client: Client) -> None:
    def get_version() -> str:  # a nested function is pickled by value, so it also runs without Leveret
        try:
            return metadata.version("leveret") if util.find_spec("leveret") else "none"
        except metadata.PackageNotFoundError:
            return "unknown"

    expected = get_version()
    for address, version in client.run(get_version, on_error="ignore").items():
        if version != expected:
            raise ClusterError(
                f"worker {address} has Leveret version {version}, expected {expected}; install the same version"
            )
