"""The options of a training run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from leveret.data.samplers import DEFAULT_WINDOW_BYTES, HoldoutSplit
from leveret.errors import SettingsError
from leveret.options import ValidatedConfig, option, split_options
from leveret.parallel.config import LOCAL_EXECUTOR_CONFIG, ExecutorConfig

DEFAULT_MAX_PASSES = 10
DATASET_MEMORY_LIMIT_BYTES = 2 * DEFAULT_WINDOW_BYTES  # of parsed data; the rest goes to a temporary file
MAX_SHARDS = 2**16
_DEFAULT_PATIENCE = 3
_DEFAULT_HOLDOUT_FRACTION = 0.1
_MIN_EXAMPLES_FOR_HOLDOUT = 200


@dataclass(frozen=True, kw_only=True)
class LBFGSConfig(ValidatedConfig):
    """The options of the L-BFGS solver."""

    online_passes: int | None = option(
        None, "SGD passes before L-BFGS; by default one for a new network.", topic="lbfgs", minimum=0
    )
    lbfgs_memory: int = option(
        15, "Number of correction pairs that L-BFGS stores.", topic="lbfgs", minimum=1, maximum=200
    )
    tolerance: float = option(
        1e-6,
        "Stop L-BFGS when the relative decrease of the objective per step is below this.",
        topic="lbfgs",
        minimum=0,
    )
    exact_steps: bool = option(
        False, "Use a second evaluation per step for a near-exact line search.", topic=None
    )
    total_l1: float | None = option(
        None, "L1 penalty added to the summed loss, not the mean.", topic=None, minimum=0
    )
    total_l2: float | None = option(
        None, "L2 penalty added to the summed loss, not the mean.", topic=None, minimum=0
    )
    frees_intercept: bool = option(
        False, "Do not regularize an intercept that is hashed into the table.", topic=None
    )


_DEFAULT_LBFGS_CONFIG = LBFGSConfig()


@dataclass(frozen=True, kw_only=True)
class TrainConfig(ValidatedConfig):
    """How one call of `train` reads the data, runs its passes and stops."""

    passes: int | None = option(
        None,
        "Passes (epochs) over the data; by default they and the learning rate are cross-validated.",
        minimum=1,
    )
    holdout: float | None = option(
        None, "Validation fraction, for early stopping at the best pass.", minimum=0, maximum=0.9
    )
    lbfgs: bool = option(False, "Minimize the loss over all data by L-BFGS; each pass is one step.")
    shuffle: bool | None = option(
        None, "Shuffle the examples; the default unless a single pass reads a pipe.", topic="training"
    )
    patience: int | None = option(
        None,
        "Stop after this many passes without improvement: 3, or 1 for large data.",
        topic="training",
        minimum=1,
    )
    keep_names: bool = option(
        False, "Store feature names, which may be private, in the model for explain.", topic="training"
    )
    checkpoint: str | None = option(None, "Save the model to this file during training.", topic="training")
    checkpoint_seconds: float = option(300.0, "Interval between checkpoints.", topic="training", minimum=0)
    shards: int | None = option(
        None,
        "Train this many shards in parallel and average their weights; with workers, the data size decides.",
        topic="clusters",
        minimum=1,
        maximum=MAX_SHARDS,
    )
    holdout_period: int = option(
        0, "Hold out each example whose number is a multiple of this.", topic=None, minimum=0
    )
    holdout_after: int = option(0, "Hold out every example after this many.", topic=None, minimum=0)
    keeps_last_pass: bool = option(False, "Restore the best pass only after an early stop.", topic=None)
    least_gain: float = option(
        0.0,
        "Minimum relative decrease of the validation loss that counts as improvement.",
        topic=None,
        minimum=0,
    )
    cools_down: bool = option(False, "End with a few passes that anneal the learning rate.", topic=None)
    learns_holdout: bool = option(False, "Train on the held-out examples too, at the end.", topic=None)

    lbfgs_config: LBFGSConfig = _DEFAULT_LBFGS_CONFIG
    executor: ExecutorConfig = LOCAL_EXECUTOR_CONFIG
    # The native defaults: shuffle and, for a new model, clip outliers, size the table, select the optimizer's
    # settings and initialize the intercept. Off for incremental updates and for Vowpal Wabbit's command lines.
    auto_configure: bool = True
    update_weights: bool = True  # otherwise the passes only predict
    require_labels: bool = True
    compute_metrics: bool = False  # of the first pass or, with a holdout, of every pass

    @classmethod
    def from_options(cls, options: Mapping[str, Any], **fields: Any) -> Self:
        """Compose it from flat keyword options. `fields` are those that are not options."""
        train_options, lbfgs_options, executor_options = split_options(options, *TRAIN_OPTION_CLASSES)
        return cls(
            **train_options,
            lbfgs_config=LBFGSConfig(**lbfgs_options),
            executor=ExecutorConfig(**executor_options),
            **fields,
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in vars(self.lbfgs_config).items():
            if not self.lbfgs and value != getattr(_DEFAULT_LBFGS_CONFIG, name):
                raise SettingsError(f"`{name}={value!r}` requires `lbfgs=True`")

    @property
    def is_sharded(self) -> bool:
        """Whether SGD runs on each shard separately, with parameter averaging."""
        return self.shards is not None or self.executor.is_remote

    @property
    def uses_map_reduce(self) -> bool:
        return self.lbfgs or self.is_sharded

    @property
    def has_holdout(self) -> bool:
        return bool(self.holdout or self.holdout_period or self.holdout_after)

    @property
    def reads_data_once(self) -> bool:
        return self.passes == 1 and not (self.has_holdout or self.keep_names)

    @property
    def effective_patience(self) -> int:
        return self.patience or _DEFAULT_PATIENCE

    def create_holdout_split(self, seed: int) -> HoldoutSplit:
        return HoldoutSplit(self.holdout or 0.0, self.holdout_period, self.holdout_after, seed)

    def resolve_passes(self, example_count: int | None) -> Self:
        """Without `passes`, select it and `holdout` for this many examples, if that is known."""
        if self.passes is not None:
            return self
        holdout = self.holdout
        if holdout is None:
            is_large_enough = example_count is None or example_count >= _MIN_EXAMPLES_FOR_HOLDOUT
            holdout = _DEFAULT_HOLDOUT_FRACTION if is_large_enough else 0.0
        return replace(self, passes=DEFAULT_MAX_PASSES, holdout=holdout)


TRAIN_OPTION_CLASSES = (TrainConfig, LBFGSConfig, ExecutorConfig)
