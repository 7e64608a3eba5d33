"""SGD training of one learner, as runs of the pass loop: the main passes, then annealing or the held-out examples."""

from collections.abc import Iterator, Sequence

from leveret.data.batch import Batch
from leveret.data.dataset import IterableDataset
from leveret.data.pipeline import get_cpu_count
from leveret.data.samplers import NO_HOLDOUT, MaskedBatch, Sampler, create_sampler
from leveret.online.learner import Learner
from leveret.online.training.checkpoint import CheckpointWriter
from leveret.online.training.config import TrainConfig
from leveret.online.training.early_stopping import EarlyStopping
from leveret.online.training.loop import Callback, run_passes
from leveret.online.training.report import TrainingReport
from leveret.online.training.sgd import LearningRateAnnealing, ResultRecorder, SGDSolver

_MIN_ANNEALING_PASSES = 5


def run_sgd_stages(
    learner: Learner, dataset: IterableDataset, config: TrainConfig, callbacks: Sequence[Callback] = ()
) -> TrainingReport:
    """The labels of a dataset that is to be shuffled must have passed `register_all_labels`."""
    seed, max_passes, shuffle = learner.settings.seed, config.passes or 1, bool(config.shuffle)
    if max_passes > 1 or config.cools_down or config.learns_holdout:
        dataset = dataset.make_repeatable()
    holdout = config.create_holdout_split(seed)
    sampler = create_sampler(dataset, holdout, shuffle=shuffle, seed=seed)
    solver = SGDSolver(
        learner,
        sampler,
        update_weights=config.update_weights,
        prefault_thread_count=(dataset.info.thread_count or get_cpu_count()) if config.update_weights else 0,
    )
    recorder = ResultRecorder(has_holdout=holdout.is_enabled, compute_metrics=config.compute_metrics)
    all_callbacks = [recorder, *callbacks, EarlyStopping.from_config(config)]
    if config.checkpoint:
        all_callbacks.append(CheckpointWriter(config.checkpoint, config.checkpoint_seconds))
    report = run_passes(solver, max_passes, all_callbacks)

    if config.cools_down:
        sampler = create_sampler(
            dataset, NO_HOLDOUT if config.learns_holdout else holdout, shuffle=shuffle, seed=seed
        )
        pass_count = max(report.best_pass // 2, _MIN_ANNEALING_PASSES)
        run_passes(
            SGDSolver(learner, sampler, advance_schedules=False), pass_count, [LearningRateAnnealing()]
        )
    elif config.learns_holdout:
        run_passes(SGDSolver(learner, _HoldoutSampler(sampler), advance_schedules=False), 1)
    return report


class _HoldoutSampler:
    """Presents another sampler's held-out examples as training examples."""

    preserves_line_numbers = False

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def iter_pass(self) -> Iterator[MaskedBatch]:
        return ((batch, None) for batch in self._sampler.iter_holdout())

    def iter_holdout(self) -> Iterator[Batch]:
        return iter(())
