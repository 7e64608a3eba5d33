"""Jobs whose processes start independently, each with its own data, as with Vowpal Wabbit's spanning tree.

Every node is a Dask worker. Node 0, the leader, also drives the job and sends the result to the others.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from leveret.errors import ClusterError, SettingsError
from leveret.parallel.dask_client import (
    LOOPBACK_HTTP_OPTIONS,
    LOW_OVERHEAD_CONFIG,
    connect_client,
    require_dask,
    suppress_dask_logs,
)
from leveret.parallel.executor import Executor

if TYPE_CHECKING:
    from distributed import Client

    from leveret.parallel.workers import NodeRegistry

DEFAULT_PORT = 26543
_MAX_PORT = 2**16 - 1
_MAX_NODES = 2**16


@dataclass(frozen=True)
class NodeConfig:
    """One node of a job. Messages name the options of `leveret vw`, the only interface that sets these."""

    scheduler_address: str
    job_id: int
    rank: int
    node_count: int
    timeout_seconds: float

    def __post_init__(self) -> None:
        if not 1 <= self.node_count <= _MAX_NODES:
            raise SettingsError(f"`total` must be between 1 and {_MAX_NODES}, got {self.node_count}")
        if not 0 <= self.rank < self.node_count:
            raise SettingsError(
                f"`node` must be between 0 and {self.node_count - 1} for `total={self.node_count}`, "
                f"got {self.rank}"
            )
        if not self.timeout_seconds > 0:
            raise SettingsError(f"`span_deadline` must be greater than 0, got {self.timeout_seconds}")

    @property
    def worker_names(self) -> list[str]:
        return [f"job {self.job_id}, node {rank} of {self.node_count}" for rank in range(self.node_count)]


@dataclass
class _NodeState:
    """The state that a node's main thread shares with the tasks that run in its process."""

    data: Any
    result: Any = None
    result_received: threading.Event = field(default_factory=threading.Event)


_NODE_STATES: dict[str, _NodeState] = {}  # by worker name


def resolve_scheduler_address(host: str, port: int | None) -> str:
    """`host` may include a protocol and a port. Without a protocol, Dask's configuration selects TCP or TLS."""
    has_port = host.rpartition(":")[2].isdigit() and (
        host.count(":") - host.count("://") == 1 or "]:" in host
    )
    if has_port and port is not None:
        raise SettingsError(f"the host {host!r} already includes a port; omit the separate port {port}")
    if port is not None and not 0 <= port <= _MAX_PORT:
        raise SettingsError(f"the port must be between 0 and {_MAX_PORT}, got {port}")
    address = host if has_port else f"{host}:{DEFAULT_PORT if port is None else port}"
    require_dask()
    import dask  # noqa: PLC0415 (optional extra)

    scheme = "tls" if dask.config.get("distributed.comm.require-encryption") else "tcp"
    return address if "://" in address else f"{scheme}://{address}"


def get_node_data(worker_name: str) -> Any:
    """In a task, return the `data` that this process passed to `run_node`."""
    return _NODE_STATES[worker_name].data


def run_node[Result](node: NodeConfig, data: object, run_job: Callable[[Executor], Result]) -> Result:
    """Return, on every node, the result of `run_job(executor)` on node 0, or raise its error.

    The executor assigns shard i of each `scatter` to node i, so `run_job` must scatter one shard per node.
    """
    require_dask()
    from leveret.parallel.workers import NodeRegistry  # noqa: PLC0415 (optional extra)

    worker_name = node.worker_names[node.rank]
    state = _NODE_STATES[worker_name] = _NodeState(data)
    try:
        with (
            suppress_dask_logs(),
            connect_client(node.scheduler_address, node.timeout_seconds) as client,
            _start_worker(client, node),
        ):
            registry = NodeRegistry(client, node.timeout_seconds, node.worker_names)
            if node.rank == 0:
                _run_leader(run_job, client, registry, node)
            else:
                _wait_for_leader(state, registry, node)
    finally:
        del _NODE_STATES[worker_name]
    if isinstance(state.result, BaseException):
        raise state.result
    result: Result = state.result
    return result


@contextlib.contextmanager
def _start_worker(client: Client, node: NodeConfig) -> Iterator[None]:
    """The worker listens on the interface through which it reaches the scheduler."""
    import dask  # noqa: PLC0415 (optional extra)
    from distributed import Worker  # noqa: PLC0415 (optional extra)

    name = node.worker_names[node.rank]
    if any(worker["name"] == name for worker in client.scheduler_info(-1)["workers"].values()):
        raise ClusterError(
            f"node {node.rank} has already joined; "
            "use a distinct `node` for each process and a distinct `unique_id` for each job"
        )

    async def create_worker() -> object:
        return await Worker(
            node.scheduler_address, name=name, nthreads=1, memory_limit=0, **LOOPBACK_HTTP_OPTIONS
        )

    with dask.config.set(LOW_OVERHEAD_CONFIG):
        worker = client.sync(create_worker)
    try:
        yield
    finally:
        with contextlib.suppress(OSError, RuntimeError):
            client.sync(worker.close, executor_wait=False, callback_timeout=5)


def _run_leader(
    run_job: Callable[[Executor], object], client: Client, registry: NodeRegistry, node: NodeConfig
) -> None:
    from leveret.parallel.dask_executor import DaskExecutor  # noqa: PLC0415 (optional extra)

    executor = DaskExecutor(client, registry)
    try:
        result = run_job(executor)
        executor.map_reduce(_store_result, lambda _: None, executor.scatter(node.worker_names), result)
    except Exception as error:  # forward any error, so that the other nodes do not wait for their timeout
        with contextlib.suppress(ClusterError, OSError):
            for address, worker in registry.fetch_workers().items():
                client.run(_store_result, worker["name"], error, workers=[address], on_error="ignore")
        raise


def _store_result(worker_name: str, result: object) -> None:
    _NODE_STATES[worker_name].result = result
    _NODE_STATES[worker_name].result_received.set()


def _wait_for_leader(state: _NodeState, registry: NodeRegistry, node: NodeConfig) -> None:
    """Stay connected until node 0 exits, because other nodes may still fetch the result from this one."""
    poll_interval = max(0.1, node.node_count / 200)  # bounds the scheduler's load in a large job
    deadline = time.monotonic() + node.timeout_seconds
    while True:
        workers = registry.fetch_workers()
        if 0 not in registry.find_missing_ranks(workers):
            deadline = time.monotonic() + node.timeout_seconds
        elif state.result_received.is_set():
            return
        elif time.monotonic() > deadline:
            raise ClusterError(
                f"after {node.timeout_seconds:g} s, {registry.describe_missing_workers(workers)}"
            )
        time.sleep(poll_interval)
