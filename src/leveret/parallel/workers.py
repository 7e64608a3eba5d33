"""The workers of a Dask cluster, and the assignment of shards to them."""

import time
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypedDict, override

from distributed import Client, Future

from leveret.errors import ClusterError
from leveret.parallel.executor import get_physical_memory

_POLL_INTERVAL_SECONDS = 0.1
_MAX_LISTED_RANKS = 20


class WorkerInfo(TypedDict):
    """The keys that are used of the scheduler's description of a worker."""

    name: str
    nthreads: int
    memory_limit: int | None


type WorkersByAddress = dict[str, WorkerInfo]


class ShardHandle:
    """A shard, the worker that it is assigned to, and the future of its copy there."""

    def __init__(self, value: object, index: int) -> None:
        self.value = value
        self.index = index
        self.worker_address: str | None = None
        self.future: Future[Any] | None = None

    def assign_worker(self, address: str) -> None:
        if address != self.worker_address:
            self.worker_address, self.future = address, None


class WorkerRegistry:
    """Uses every worker of the cluster, and assigns shards in proportion to their thread counts."""

    def __init__(self, client: Client, timeout_seconds: float) -> None:
        self._client = client
        self._timeout_seconds = timeout_seconds
        self._workers: WorkersByAddress = {}
        self._shards: weakref.WeakValueDictionary[int, ShardHandle] = weakref.WeakValueDictionary()
        self._next_shard_index = 0

    @property
    def addresses(self) -> list[str]:
        return list(self._workers)

    def count_threads(self) -> int:
        self.wait_for_workers()
        return sum(worker["nthreads"] for worker in self._workers.values())

    def get_total_memory(self) -> int:
        """Workers without a memory limit are assumed to share one machine like this one."""
        self.wait_for_workers()
        return sum(worker["memory_limit"] or 0 for worker in self._workers.values()) or get_physical_memory()

    def register_shard(self, shard: object) -> ShardHandle:
        handle = self._shards[self._next_shard_index] = ShardHandle(shard, self._next_shard_index)
        self._next_shard_index += 1
        return handle

    def has_lost_worker(self) -> bool:
        return not self._workers.keys() <= self.fetch_workers().keys()

    def wait_for_workers(self) -> None:
        """Wait until the required workers are connected, and assign every shard to one."""
        deadline = time.monotonic() + self._timeout_seconds
        while message := self.describe_missing_workers(workers := self.fetch_workers()):
            if time.monotonic() > deadline:
                raise ClusterError(f"after {self._timeout_seconds:g} s, {message}")
            time.sleep(_POLL_INTERVAL_SECONDS)
        self._workers = workers
        self._assign_shards(list(self._shards.values()))

    def fetch_workers(self) -> WorkersByAddress:
        """Query the scheduler for the connected workers."""
        try:
            if self._client.status == "running":
                identity = self._client.sync(self._client.scheduler.identity, n_workers=-1)
                workers: WorkersByAddress = identity["workers"]
                return workers
        except OSError, AttributeError:  # a client sets its scheduler to None as it closes
            pass
        raise ClusterError("lost the connection to the scheduler; restart the scheduler, then this job")

    def describe_missing_workers(self, workers: WorkersByAddress) -> str | None:
        """Return an error message, or None if `workers` includes all that are required."""
        return None if workers else "the cluster has no workers; start one with `dask worker ADDRESS`"

    def _assign_shards(self, shards: list[ShardHandle]) -> None:
        """Move a shard only if its worker is lost or over its quota. Adjacent shards stay together."""
        thread_counts = {address: worker["nthreads"] for address, worker in self._workers.items()}
        total_threads = sum(thread_counts.values())
        quotas = {
            address: -(-len(shards) * count // total_threads) for address, count in thread_counts.items()
        }
        loads: Counter[str | None] = Counter()
        unassigned = []
        for shard in shards:
            if loads[shard.worker_address] < quotas.get(str(shard.worker_address), 0):
                loads[shard.worker_address] += 1
            else:
                unassigned.append(shard)
        addresses = []
        for _ in unassigned:
            least_loaded = min(
                thread_counts, key=lambda address: (loads[address] + 1) / thread_counts[address]
            )
            addresses.append(least_loaded)
            loads[least_loaded] += 1
        for shard, address in zip(unassigned, sorted(addresses), strict=True):
            shard.assign_worker(address)


class NodeRegistry(WorkerRegistry):
    """Assigns shard i to the worker named `worker_names[i]`, the only one that has its data."""

    def __init__(self, client: Client, timeout_seconds: float, worker_names: Sequence[str]) -> None:
        super().__init__(client, timeout_seconds)
        self._ranks = {name: rank for rank, name in enumerate(worker_names)}

    @override
    def fetch_workers(self) -> WorkersByAddress:
        workers = super().fetch_workers()
        return {address: worker for address, worker in workers.items() if worker["name"] in self._ranks}

    def find_missing_ranks(self, workers: WorkersByAddress) -> list[int]:
        return sorted({*self._ranks.values()} - {self._ranks[worker["name"]] for worker in workers.values()})

    @override
    def describe_missing_workers(self, workers: WorkersByAddress) -> str | None:
        if not (ranks := self.find_missing_ranks(workers)):
            return None
        listed = ", ".join(map(str, ranks[:_MAX_LISTED_RANKS]))
        if len(ranks) > _MAX_LISTED_RANKS:
            listed += ", ..."
        subject = f"node {listed} is" if len(ranks) == 1 else f"nodes {listed} are"
        return f"{subject} still missing; start every node with the same `total` and `unique_id`"

    @override
    def _assign_shards(self, shards: list[ShardHandle]) -> None:
        addresses = {self._ranks[worker["name"]]: address for address, worker in self._workers.items()}
        for shard in shards:
            shard.assign_worker(addresses[shard.index % len(addresses)])
