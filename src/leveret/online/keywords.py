"""The types of the online learner's public parameters: its data and, for `Unpack`, its keyword options.

Each key mirrors an option declaration, and a test keeps the two equal. Importing this module takes nearly 2 ms, so
a module that commands import does so under `TYPE_CHECKING`, with `from __future__ import annotations` so that
`inspect.signature` and `help` do not evaluate the names.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

from leveret.data.config import ReaderOptions
from leveret.data.source import Source
from leveret.io.atomic import PathLike
from leveret.online.settings import (
    Activation,
    CostEstimator,
    ExplorerName,
    LinkName,
    LossName,
    OptimizerName,
    PredictionType,
    Reduction,
    TagPolicy,
    TaskName,
    WeightDistribution,
)


class _SupportsShape(Protocol):
    @property
    def shape(self) -> Any: ...


class _SupportsArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


# Paths, an iterable of examples, a matrix, a table or a Dask collection.
type DataLike = PathLike | Iterable[Any] | _SupportsShape | _SupportsArrowStream | Source
# One example: a number is a value, a string a category, and a dictionary or a list of words a namespace.
type Features = Mapping[Any, Any]
# A number, a class, a list or a dictionary, depending on the options `task` and `prediction`.
type Prediction = Any
# The value of a repeatable option: `cross="user,ad"`, `ngram=2` or `classes=["a", "b"]`.
type OneOrMany = str | int | Sequence[str | int]


class SettingsOptions(TypedDict, total=False):
    """The options of `Settings`."""

    task: TaskName | None
    classes: OneOrMany
    reduction: Reduction | None
    errors: int
    class_weight: OneOrMany
    prediction: PredictionType | None
    bits: int
    cross: OneOrMany
    ngram: OneOrMany
    skips: OneOrMany
    affix: OneOrMany
    spelling: OneOrMany
    ignore: OneOrMany
    keep: OneOrMany
    ignore_linear: OneOrMany
    merge: OneOrMany
    feature_limit: OneOrMany
    permutations: bool
    intercept: bool
    sparse_weights: bool
    hash: Literal["strings", "all"]
    hash_seed: int
    hidden: int
    activation: Activation | None
    dropout: float
    direct: bool
    rank: int
    factorize: OneOrMany
    factor_l2: float | None
    loss: LossName | None
    quantile: float
    link: LinkName | None
    min_prediction: float | None
    max_prediction: float | None
    rule: OptimizerName
    ftrl_alpha: float | None
    ftrl_beta: float | None
    learning_rate: float
    adaptive: bool
    normalized: bool
    invariant: bool
    power_t: float
    initial_t: float
    decay: float
    l1: float
    l2: float
    initial_weight: float
    random_weights: bool
    weight_draw: WeightDistribution
    initial_intercept: float
    seed: int
    estimator: CostEstimator | None
    explore: ExplorerName | None
    epsilon: float | None
    explore_first: int | None
    sharpness: float | None
    sharpening: float | None
    policies: int | None
    diversity: float | None
    min_probability: float
    cross_actions: bool | None
    lowest_cost: float
    highest_cost: float
    shares_ties: bool | None
    keeps_greedy_policy: bool | None
    explores_unchosen: bool | None
    judges_given_actions: bool
    history: int
    history_ngram: int
    history_cross: int
    history_cross_ngram: int
    history_value: float
    neighbor: OneOrMany
    transition: OneOrMany
    roll_in: TagPolicy
    roll_out: TagPolicy
    roll_out_steps: int
    mix_rate: float
    passes_per_policy: int
    policy_share: float
    token_sample: float
    perturbation: float
    predicts_while_learning: bool
    label_center: float | None
    label_scale: float | None
    open_classes: bool
    masked: bool
    groups_by_initial: bool
    classes_share_bits: bool
    classes_share_penalty: bool
    classes_may_start_at_zero: bool
    network_per_output: bool
    bets_lag: bool
    numbering_is_lost: bool
    clip_to_labels: bool
    penalize_intercept: bool
    keep_duplicate_crosses: bool
    standardizes_costs: bool
    joins_json_strings: bool
    dialect: Literal["own", "vw", "vw-legacy"]


class ColumnOptions(TypedDict, total=False):
    """The options of `ColumnRoles` except `label`, which some functions take as a named parameter."""

    weight: str | None
    id: str | None
    action: str | None
    probability: str | None
    cost: str | None
    reward: str | None
    number: OneOrMany
    category: OneOrMany
    text: OneOrMany
    date: OneOrMany
    date_format: str | None


class ModelOptions(SettingsOptions, ColumnOptions, total=False):
    """The keywords of a model's constructor."""

    label: str | None


class ExecutorOptions(TypedDict, total=False):
    """The options of `ExecutorConfig`."""

    workers: int | None
    cluster: str | None
    client: object
    deadline: float


class TrainOptions(ExecutorOptions, total=False):
    """The options of `TrainConfig`, `LBFGSConfig` and `ExecutorConfig`."""

    passes: int | None
    holdout: float | None
    lbfgs: bool
    shuffle: bool | None
    patience: int | None
    keep_names: bool
    checkpoint: str | None
    checkpoint_seconds: float
    shards: int | None
    holdout_period: int
    holdout_after: int
    keeps_last_pass: bool
    least_gain: float
    cools_down: bool
    learns_holdout: bool
    online_passes: int | None
    lbfgs_memory: int
    tolerance: float
    exact_steps: bool
    total_l1: float | None
    total_l2: float | None
    frees_intercept: bool


class LearnOptions(TrainOptions, ReaderOptions, total=False):
    """The keywords of `learn`."""


class PredictOptions(ExecutorOptions, ReaderOptions, total=False):
    """The keywords of `predict`."""


class TuneOptions(SettingsOptions, ColumnOptions, LearnOptions, total=False):
    """The keywords of `tune`: those of `TuneConfig`, of a model and of `learn`."""

    metric: Literal["log_loss", "auc", "accuracy", "rmse", "mae"] | None
    sample: int
