"""`leveret vw --bfgs` and `--span_server`, which train by map-reduce.

The progress table, the predictions and the summary come from one more pass with the final model.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from leveret.data.dataset import IterableDataset
from leveret.errors import SettingsError
from leveret.online.learner import Learner
from leveret.online.spec import ModelSpec
from leveret.online.train import train
from leveret.online.training.config import LBFGSConfig, TrainConfig
from leveret.online.training.loop import Callback
from leveret.online.training.report import TrainingReport
from leveret.online.vw.flags import ParsedFlags
from leveret.parallel.executor import ThreadExecutor
from leveret.reporting.progress import Progress

if TYPE_CHECKING:
    from leveret.parallel.multi_node import NodeConfig

_LBFGS_FLAGS = ("mem", "termination", "no_bias_regularization", "hessian_on")
_NODE_FLAGS = ("span_server_port", "total", "node", "unique_id", "span_deadline")
_FLAGS_NEEDING_FINAL_PASS = ("predictions", "raw_predictions", "audit", "invert_hash", "readable_model")


class MapReduceJob:
    """`model_flags` are the flags for the learner. They exclude the penalties that L-BFGS applies itself."""

    def __init__(self, flags: ParsedFlags, config: TrainConfig) -> None:
        use_lbfgs = bool(flags.keys() & {"bfgs", "conjugate_gradient"})
        if not use_lbfgs:
            _reject_flags(flags, _LBFGS_FLAGS, required="bfgs")
        if "span_server" not in flags:
            _reject_flags(flags, _NODE_FLAGS, required="span_server")
        self.model_flags = {
            name: value for name, value in flags.items() if not (use_lbfgs and name in ("l1", "l2"))
        }
        self._flags = flags
        self._final_pass_config = replace(config, passes=1, update_weights=False)
        self._config = replace(_enable_lbfgs(config, flags) if use_lbfgs else config, shuffle=False)
        self._node = _create_node_config(flags) if "span_server" in flags else None

    def train_learner(
        self,
        learner: Learner,
        dataset: IterableDataset,
        training_callbacks: Sequence[Callback],
        output_callbacks: Sequence[Callback],
    ) -> TrainingReport:
        flags, dataset = self._flags, dataset.record(ThreadExecutor.get_data_memory_limit())
        observer, spec = learner.observer, ModelSpec.from_learner(learner)
        learner.set_observer(None)
        with Progress(quiet="quiet" in flags) as progress:
            if self._node:
                from leveret.online.multi_node import join_training_job  # noqa: PLC0415 (start-up time)

                report = join_training_job(
                    self._node, learner, dataset, self._config, training_callbacks, progress
                )
            else:
                _, report = train(
                    dataset,
                    spec,
                    self._config,
                    learner=learner,
                    callbacks=training_callbacks,
                    progress=progress,
                )
        learner.set_observer(observer)
        has_examples = dataset.materialize(allow_empty=True).example_count > 0
        if has_examples and ("quiet" not in flags or flags.keys() & _FLAGS_NEEDING_FINAL_PASS):
            _, final_report = train(
                dataset, spec, self._final_pass_config, learner=learner, callbacks=output_callbacks
            )
            report.passes, report.best_pass = final_report.passes, final_report.best_pass
        return report


def _reject_flags(flags: ParsedFlags, names: Sequence[str], required: str) -> None:
    for name in names:
        if name in flags:
            raise SettingsError(f"--{name} requires --{required}")


def _enable_lbfgs(config: TrainConfig, flags: ParsedFlags) -> TrainConfig:
    is_conjugate_gradient = "conjugate_gradient" in flags or flags.get("mem") == 0
    if is_conjugate_gradient and flags.get("mem"):
        raise SettingsError("--conjugate_gradient stores one correction pair; omit --mem, or use --bfgs")
    lbfgs_config = LBFGSConfig(
        lbfgs_memory=1 if is_conjugate_gradient else flags.get("mem", 15),
        tolerance=flags.get("termination", 0.001),
        exact_steps=is_conjugate_gradient or "hessian_on" in flags,
        total_l1=flags.get("l1"),
        total_l2=flags.get("l2"),
        frees_intercept="no_bias_regularization" in flags,
    )
    return replace(config, lbfgs=True, passes=flags.get("passes"), holdout=0.0, lbfgs_config=lbfgs_config)


def _create_node_config(flags: ParsedFlags) -> NodeConfig:
    from leveret.parallel.multi_node import NodeConfig, resolve_scheduler_address  # noqa: PLC0415 (start-up time)

    if not flags.keys() >= {"total", "node"}:
        raise SettingsError(
            "--span_server requires --total, the number of nodes, and --node, this node's rank from 0"
        )
    return NodeConfig(
        scheduler_address=resolve_scheduler_address(flags["span_server"], flags.get("span_server_port")),
        job_id=flags.get("unique_id", 0),
        rank=flags["node"],
        node_count=flags["total"],
        timeout_seconds=flags.get("span_deadline", 300.0),
    )
