"""Plans SGD passes for a new model under the native defaults, which are chosen from the data.

In general the data is stored first. A single shuffled pass can do without that: its first batches, a random sample,
configure the model. The later labels are monitored, and the pass is abandoned if they imply other settings.
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace

from leveret.data.batch import Batch
from leveret.data.dataset import IterableDataset
from leveret.data.samplers import BlockShuffleSampler
from leveret.online.learner import Learner
from leveret.online.model_selection.auto_config import AutoConfigurator, resolve_default_holdout
from leveret.online.model_selection.inference import infer_settings
from leveret.online.model_selection.stats import DatasetStats
from leveret.online.model_selection.trials import initialize_intercept
from leveret.online.planning.plan import TrainingPlan, TrainingRequest
from leveret.online.resolution import BALANCED, needs_dataset_stats
from leveret.online.settings import Settings
from leveret.online.training.report import DataDiagnostics

_SAMPLE_EXAMPLES, _SAMPLE_FEATURES = 20_000, 2**20
# Training waits for the sample, and a small one is enough if only the table size depends on it.
_MAX_SAMPLE_FRACTION_WITHOUT_LABELS = 1 / 8
_MAX_LABEL_SCALE_RATIO = 2.0


class SampleMismatchError(Exception):
    """The sample led to settings that the rest of the data contradicts."""


def plan_stored_passes(request: TrainingRequest, dataset: IterableDataset) -> TrainingPlan[IterableDataset]:
    diagnostics = DataDiagnostics()
    if not dataset.info.is_scaled:
        dataset = dataset.apply(diagnostics.clip_outliers)
    configurator = AutoConfigurator(
        request.get_spec_with_text_defaults(), request.schema, dataset, request.progress
    )
    return _create_plan(request, configurator, configurator.dataset, diagnostics)


@contextlib.contextmanager
def plan_streaming_pass(
    request: TrainingRequest, dataset: IterableDataset
) -> Iterator[TrainingPlan[IterableDataset] | None]:
    """Yield None if the options or the source do not allow it."""
    config, spec, diagnostics = request.config, request.get_spec_with_text_defaults(), DataDiagnostics()
    sampler = None
    is_single_shuffled_pass = (
        config.reads_data_once and config.shuffle is not False and request.search is None
    )
    if is_single_shuffled_pass and BALANCED not in spec.settings.class_weight:
        clipper = None if dataset.info.is_scaled else diagnostics.clip_outliers
        sampler = BlockShuffleSampler.from_dataset(dataset, spec.settings.seed, clipper)
    if sampler is None:
        yield None
        return
    total_bytes, depends_on_labels = dataset.info.total_bytes or 1, needs_dataset_stats(spec.settings)
    with sampler.dataset as shuffled, contextlib.closing(shuffled.iter_batches()) as batches:
        sample = _read_sample(
            batches, total_bytes * (1 if depends_on_labels else _MAX_SAMPLE_FRACTION_WITHOUT_LABELS)
        )
        configurator = AutoConfigurator(
            spec,
            request.schema,
            shuffled.derive(sample.__iter__),
            request.progress,
            sample[-1].bytes_read / total_bytes,
        )
        stats = configurator.stats
        remainder = _monitor_labels(batches, spec.settings, stats) if depends_on_labels else batches
        whole = shuffled.derive(lambda: itertools.chain(sample, remainder))
        half_example_weight = (
            configurator.class_totals.sum() / stats.example_count / 2
        )  # a sample may miss a class
        yield _create_plan(request, configurator, whole, diagnostics, half_example_weight)
    diagnostics.outliers.sort(key=lambda outlier: outlier.line)


def _create_plan(
    request: TrainingRequest,
    configurator: AutoConfigurator,
    dataset: IterableDataset,
    diagnostics: DataDiagnostics,
    class_pseudo_count: float = 0.0,
) -> TrainingPlan[IterableDataset]:
    """Select the settings, and create a learner whose intercept starts at the class priors."""
    select = request.search.select_best if request.search else AutoConfigurator.select_defaults
    settings, config, trial_result = select(configurator, request.config)
    learner = Learner(settings)
    initialize_intercept(learner, configurator.class_totals + class_pseudo_count)
    config = resolve_default_holdout(config, configurator.stats.example_count)
    diagnostics.bad_rows = configurator.bad_rows
    return TrainingPlan(
        learner, replace(config, shuffle=config.shuffle is not False), dataset, diagnostics, trial_result
    )


def _read_sample(batches: Iterator[Batch], max_bytes: float) -> list[Batch]:
    sample, example_count, feature_count = [], 0, 0
    for batch in batches:
        sample.append(batch)
        example_count += len(batch)
        feature_count += batch.feature_count
        if (
            example_count >= _SAMPLE_EXAMPLES
            or feature_count >= _SAMPLE_FEATURES
            or batch.bytes_read >= max_bytes
        ):
            break
    return sample


def _monitor_labels(batches: Iterator[Batch], requested: Settings, stats: DatasetStats) -> Iterator[Batch]:
    expected, label_count = infer_settings(requested, stats), stats.distinct_label_count
    for batch in batches:
        stats.add_labels(batch)
        if expected.classes and stats.distinct_label_count != label_count:
            label_count = stats.distinct_label_count
            _check_settings_match(expected, infer_settings(requested, stats))
        yield batch
    _check_settings_match(expected, infer_settings(requested, stats))


def _check_settings_match(expected: Settings, actual: Settings) -> None:
    scale_ratio = (actual.label_scale or 1) / (expected.label_scale or 1)
    is_same_task = (actual.task, actual.classes) == (expected.task, expected.classes)
    if not (is_same_task and 1 / _MAX_LABEL_SCALE_RATIO < scale_ratio < _MAX_LABEL_SCALE_RATIO):
        raise SampleMismatchError
