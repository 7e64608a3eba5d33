"""Plans SGD passes with the settings as they are.

Only options that follow from the labels are filled in, and the data is stored only if it must be.
"""

from dataclasses import replace

from leveret.data.dataset import IterableDataset
from leveret.data.samplers import BlockShuffleSampler
from leveret.online.learner import Learner
from leveret.online.planning.plan import TrainingPlan, TrainingRequest
from leveret.online.resolution import BALANCED
from leveret.online.training.config import DATASET_MEMORY_LIMIT_BYTES
from leveret.online.training.report import DataDiagnostics
from leveret.online.training.sgd import register_all_labels


def plan_with_fixed_settings(
    request: TrainingRequest, dataset: IterableDataset
) -> TrainingPlan[IterableDataset]:
    config, learner, diagnostics = request.config, request.learner, DataDiagnostics()
    if config.shuffle is None and request.uses_native_defaults(dataset):
        config = replace(config, shuffle=True)
    if learner and config.shuffle and config.reads_data_once:
        sampler = BlockShuffleSampler.from_dataset(dataset, learner.settings.seed)
        dataset = sampler.dataset if sampler else dataset
    is_balanced = learner is None and request.spec.settings.class_weight == (BALANCED,)
    needs_index = (config.shuffle and not dataset.info.is_shuffled) or config.keep_names or is_balanced
    if needs_index:
        dataset = dataset.record(DATASET_MEMORY_LIMIT_BYTES)
    example_count = None
    if learner is None:
        from leveret.online.model_selection import inference, stats  # noqa: PLC0415 (start-up time)

        dataset = dataset.make_repeatable()
        dataset_stats = stats.read_dataset_stats(dataset, request.progress)
        settings = request.get_spec_with_text_defaults().settings
        learner = Learner(inference.infer_settings(settings, dataset_stats, dataset.info.name))
        example_count = dataset_stats.example_count
    if needs_index:
        dataset = dataset.materialize()
        example_count = dataset.example_count
        diagnostics.bad_rows, class_totals = register_all_labels(learner, dataset)
        if is_balanced:
            learner = Learner(inference.apply_balanced_weights(learner.settings, class_totals))
    return TrainingPlan(learner, config.resolve_passes(example_count), dataset, diagnostics)
