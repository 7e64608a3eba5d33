"""Recovers feature names, which hashing discards, by running a learner over data."""

from collections.abc import Iterable

import numpy as np

from leveret.data.batch import Batch
from leveret.online.explain.feature_counter import FeatureCounter
from leveret.online.features.expander import Expander
from leveret.online.features.name_table import FeatureNameTable
from leveret.online.features.names import FeatureNameBuilder
from leveret.online.learner import Learner
from leveret.online.resolution import create_parser_config
from leveret.online.tasks.runner import Runner


def collect_feature_names(learner: Learner, batches: Iterable[Batch]) -> FeatureNameTable:
    """Return the expanded features of batches that were read with `keep_names=True`."""
    counter = FeatureCounter()
    runner = create_counting_runner(learner, counter)
    for batch in batches:
        runner.encode_labels(batch, update_weights=False)
        runner.run_batch(batch, update_weights=False)
    return create_name_table(counter)


def create_counting_runner(learner: Learner, counter: FeatureCounter) -> Runner:
    """Create a runner that passes every scored row to `counter`."""
    workspace = learner.task.create_workspace(Expander(learner.feature_plan, FeatureNameBuilder()), counter)
    return Runner(learner.task, workspace, create_parser_config(learner.settings, keep_names=True))


def create_name_table(counter: FeatureCounter) -> FeatureNameTable:
    sums = counter.get_sums()
    stds = compute_stds(sums["total"], sums["squares"], counter.row_count)
    return FeatureNameTable(counter.names, sums["hash"].astype(np.uint32), sums["row_count"].copy(), stds)


def compute_stds(sums: np.ndarray, squared_sums: np.ndarray, row_count: int) -> np.ndarray:
    """Compute standard deviations from the sums of values and of their squares; zeros without rows."""
    divisor = max(row_count, 1)
    stds: np.ndarray = np.sqrt(np.maximum(squared_sums / divisor - (sums / divisor) ** 2, 0))
    return stds
