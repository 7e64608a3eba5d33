"""Training on shards, as runs of the pass loop: parameter averaging, or L-BFGS after optional SGD passes."""

from collections.abc import Sequence
from dataclasses import replace

from xxhash import xxh3_64

from leveret.online.learner import Learner
from leveret.online.training.averaging import AveragingSolver
from leveret.online.training.checkpoint import CheckpointWriter, ResumeFile
from leveret.online.training.config import TrainConfig
from leveret.online.training.early_stopping import EarlyStopping
from leveret.online.training.lbfgs.solver import LBFGSSolver, choose_gradient_shard_count
from leveret.online.training.loop import Callback, Solver, run_passes
from leveret.online.training.report import TrainingReport
from leveret.online.training.sgd import register_all_labels
from leveret.online.training.shards import ShardedData, split_contiguous
from leveret.online.training.stages import run_sgd_stages
from leveret.parallel.config import LOCAL_EXECUTOR_CONFIG
from leveret.reporting.progress import Progress, format_count


def run_sharded_stages(
    learner: Learner,
    data: ShardedData,
    config: TrainConfig,
    callbacks: Sequence[Callback],
    progress: Progress,
) -> TrainingReport:
    resume_file = None
    if config.checkpoint:
        resume_file = ResumeFile(config.checkpoint, _describe_run(learner, data, config))
        resume_file.restore_learner(learner)
        if resume_file.stage:
            progress.log_message(f"resuming after pass {resume_file.pass_count}")

    def run_stage(
        stage: str, solver: Solver, max_passes: int, early_stopping: EarlyStopping
    ) -> TrainingReport:
        stage_callbacks = [*callbacks, early_stopping]
        if config.checkpoint:
            stage_callbacks.append(
                CheckpointWriter(config.checkpoint, config.checkpoint_seconds, resume_file, stage)
            )
        return run_passes(solver, max_passes, stage_callbacks)

    max_passes = config.passes or 1
    sgd_passes = (config.lbfgs_config.online_passes or 0) if config.lbfgs else max_passes
    is_single_learner = data.local_dataset is not None and not config.is_sharded
    if sgd_passes and not (resume_file and resume_file.stage == "lbfgs"):
        if is_single_learner:
            progress.log_message(f"starting with {format_count(sgd_passes, 'online pass', 'online passes')}")
            _run_warm_start(learner, data, config, sgd_passes)
        else:
            progress.log_message(f"averaging {format_count(len(data.shards), 'shard')}")
            holdout = config.create_holdout_split(learner.settings.seed)
            solver = AveragingSolver(
                learner, data, holdout, progress, shuffle=bool(config.shuffle), validate=not config.lbfgs
            )
            report = run_stage("averaging", solver, sgd_passes, EarlyStopping.from_config(config))
            del solver  # frees its copy of the weights, here and on the workers, before L-BFGS starts
    if config.lbfgs:
        if data.local_dataset is not None and is_single_learner:
            shard_count = choose_gradient_shard_count(learner, data.local_dataset)
            data = replace(data, shards=split_contiguous(data.local_dataset, shard_count))
        early_stopping = EarlyStopping(
            patience=config.effective_patience,
            min_relative_improvement=config.least_gain,
            growing_patience=not config.keeps_last_pass,
        )
        report = run_stage("lbfgs", LBFGSSolver(learner, data, config, progress), max_passes, early_stopping)
    if resume_file:
        resume_file.delete_file()
    return report


def _run_warm_start(learner: Learner, data: ShardedData, config: TrainConfig, pass_count: int) -> None:
    assert data.local_dataset is not None
    register_all_labels(learner, data.local_dataset)
    sgd_config = TrainConfig(
        passes=pass_count,
        shuffle=config.shuffle,
        holdout=config.holdout,
        holdout_period=config.holdout_period,
        holdout_after=config.holdout_after,
    )
    run_sgd_stages(learner, data.local_dataset, sgd_config)


def _describe_run(learner: Learner, data: ShardedData, config: TrainConfig) -> dict[str, str]:
    """Return everything that the result depends on, which does not include where it runs."""
    initial_state = xxh3_64()
    for _, array in learner.get_state():
        initial_state.update(array.tobytes())
    options = replace(
        config, checkpoint=None, checkpoint_seconds=0, executor=LOCAL_EXECUTOR_CONFIG, compute_metrics=False
    )
    return {
        "data": data.compute_fingerprint(),
        "settings": repr(learner.settings),
        "options": repr(options),
        "initial model": initial_state.hexdigest(),
    }
