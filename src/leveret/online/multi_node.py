"""Training as one node of a job, each node with the data that its own process reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from leveret.data.dataset import DatasetInfo, IndexedDataset, IterableDataset
from leveret.errors import DataError, SettingsError
from leveret.online.learner import Learner
from leveret.online.spec import ModelSpec
from leveret.online.train import train
from leveret.online.training.averaging import ModelState
from leveret.online.training.config import TrainConfig
from leveret.online.training.loop import Callback
from leveret.online.training.report import TrainingReport
from leveret.online.training.shards import Shard, ShardedData
from leveret.parallel.executor import Executor, ThreadExecutor
from leveret.parallel.multi_node import NodeConfig, get_node_data, run_node
from leveret.reporting.progress import Progress


@dataclass(eq=False)
class _NodeData:
    """It outlives the shards that refer to it, since standard input can be read only once."""

    source: IterableDataset
    options: dict[str, Any]
    rank: int

    @cached_property
    def dataset(self) -> IndexedDataset:
        try:
            return self.source.materialize(ThreadExecutor.get_data_memory_limit(), allow_empty=True)
        except DataError as error:
            raise DataError(
                error.message, f"node {self.rank}, {error.source}", error.line, error.column
            ) from None


@dataclass(eq=False)
class _NodeShard(Shard):
    worker_name: str
    index: int = 0

    def read_dataset(self) -> IndexedDataset:
        return self.get_data().dataset

    def get_data(self) -> _NodeData:
        data = get_node_data(self.worker_name)
        assert isinstance(data, _NodeData)
        return data


def join_training_job(
    node: NodeConfig,
    learner: Learner,
    dataset: IterableDataset,
    config: TrainConfig,
    callbacks: Sequence[Callback],
    progress: Progress,
) -> TrainingReport:
    """Node 0 calls `train` on the shards of all nodes, and every node's `learner` receives the result."""
    options = {**vars(learner.settings), **vars(config), **vars(config.lbfgs_config)}
    del options["lbfgs_config"], options["compute_metrics"]  # a node's logging does not affect the model

    def run_job(executor: Executor) -> tuple[ModelState, TrainingReport]:
        shards = executor.scatter([_NodeShard(name, rank) for rank, name in enumerate(node.worker_names)])
        for rank, other_options in enumerate(executor.map(_get_node_options, shards)):
            if differing := [
                f"`{name}`" for name, value in options.items() if other_options.get(name) != value
            ]:
                raise SettingsError(
                    f"nodes 0 and {rank} differ in {', '.join(differing)}; give all the same options"
                )
        data = ShardedData(executor, shards, DatasetInfo("the nodes' data"))
        spec = ModelSpec.from_learner(learner)
        trained, report = train(data, spec, config, learner=learner, callbacks=callbacks, progress=progress)
        return ModelState.from_arrays(trained.settings, dict(trained.get_state())), report

    state, report = run_node(node, _NodeData(dataset, options, node.rank), run_job)
    learner.set_state(state.to_arrays(), state.settings)
    return report


def _get_node_options(shard: _NodeShard) -> dict[str, Any]:
    return shard.get_data().options
