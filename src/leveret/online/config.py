"""The resolved configuration of an online model, in the parts that its components consume.

`Settings` is the flat form that users write and model files store. Each class here takes its share of those options,
fills in the defaults that are not stored, and rejects options that would have no effect. They are named
tuples because defining a frozen dataclass adds a millisecond to every start-up.
"""

import re
from typing import NamedTuple, Self

from leveret.data.config import LabelKind, ParserConfig
from leveret.errors import SettingsError
from leveret.online.settings import (
    MAX_RANK,
    Activation,
    CostEstimator,
    ExplorerName,
    LinkName,
    LossName,
    OptimizerName,
    PredictionType,
    Reduction,
    Settings,
    TagPolicy,
    TaskName,
    WeightDistribution,
)

WILDCARD = "*"

# The options that each explorer takes, with their defaults for standardized costs.
EXPLORER_DEFAULTS: dict[str | None, dict[str, float | None]] = {
    None: {},
    "epsilon": {"epsilon": 0.05, "shares_ties": True},
    "first": {"epsilon": 0.0, "explore_first": 1000},
    "softmax": {"epsilon": 0.0, "sharpness": 3.0, "sharpening": 0.25},
    "squarecb": {"epsilon": 0.0, "sharpness": 10.0, "sharpening": 0.5},
    "bag": {"epsilon": 0.0, "policies": 4, "shares_ties": True, "keeps_greedy_policy": False},
    "cover": {
        "epsilon": None,
        "policies": 4,
        "diversity": 0.01,
        "shares_ties": True,
        "explores_unchosen": None,
    },
}
EXPLORER_OPTIONS = tuple(dict.fromkeys(name for defaults in EXPLORER_DEFAULTS.values() for name in defaults))
_COST_RANGE_OPTIONS = ("lowest_cost", "highest_cost")
BANDIT_OPTIONS = (
    *("estimator", "explore", "min_probability", "cross_actions", "judges_given_actions"),
    *EXPLORER_OPTIONS,
    *_COST_RANGE_OPTIONS,
)
SEQUENCE_OPTIONS = (
    *("history", "history_ngram", "history_cross", "history_cross_ngram", "history_value", "neighbor"),
    *("roll_in", "roll_out_steps", "token_sample", "perturbation", "predicts_while_learning"),
    *("roll_out", "transition", "mix_rate", "passes_per_policy", "policy_share"),
)
_GRADIENT_OPTIONS = ("learning_rate", "adaptive", "normalized", "invariant", "power_t", "initial_t", "decay")
_PENALTY_OPTIONS = ("l1", "l2")
_INITIALIZATION_OPTIONS = ("initial_weight", "random_weights", "initial_intercept")
# The options that each optimizer takes.
OPTIMIZER_OPTIONS: dict[OptimizerName, tuple[str, ...]] = {
    "gradient": (*_GRADIENT_OPTIONS, *_PENALTY_OPTIONS, *_INITIALIZATION_OPTIONS),
    "ftrl": ("ftrl_alpha", "ftrl_beta", *_PENALTY_OPTIONS, *_INITIALIZATION_OPTIONS),
    "coin": ("ftrl_alpha", "ftrl_beta"),
}
_MAX_HASHED_ACTIONS = 8


class FeatureConfig(NamedTuple):
    """How an example's features are hashed and expanded."""

    bits: int
    crosses: tuple[tuple[str, int], ...]  # with the rank of each; 0 is one weight per combination of features
    ngram: tuple[str, ...]
    skips: tuple[str, ...]
    affix: tuple[str, ...]
    spelling: tuple[str, ...]
    ignore: tuple[str, ...]
    keep: tuple[str, ...]
    ignore_linear: tuple[str, ...]
    merge: tuple[str, ...]
    feature_limit: tuple[str, ...]
    permutations: bool
    intercept: bool
    hash_numbers: bool
    hash_seed: int
    group_by_first_byte: bool
    keep_duplicate_crosses: bool
    join_json_strings: bool

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(
            bits=settings.bits,
            crosses=_parse_crosses(settings),
            ngram=settings.ngram,
            skips=settings.skips,
            affix=settings.affix,
            spelling=settings.spelling,
            ignore=settings.ignore,
            keep=settings.keep,
            ignore_linear=settings.ignore_linear,
            merge=settings.merge,
            feature_limit=settings.feature_limit,
            permutations=settings.permutations,
            intercept=settings.intercept,
            hash_numbers=settings.hash == "all",
            hash_seed=settings.hash_seed,
            group_by_first_byte=settings.groups_by_initial,
            keep_duplicate_crosses=settings.keep_duplicate_crosses,
            join_json_strings=settings.joins_json_strings,
        )

    @property
    def max_rank(self) -> int:
        return max((rank for _, rank in self.crosses), default=0)

    def create_parser_config(
        self, label_kind: LabelKind, *, multiline: bool, keep_names: bool
    ) -> ParserConfig:
        return ParserConfig(
            labels=label_kind,
            multiline=multiline,
            hash_seed=self.hash_seed,
            hash_numbers=self.hash_numbers,
            group_by_first_byte=self.group_by_first_byte,
            affixes=self.affix,
            spellings=self.spelling,
            keep_names=keep_names,
            join_strings=self.join_json_strings,
        )


def _parse_crosses(settings: Settings) -> tuple[tuple[str, int], ...]:
    names = settings.cross or ((f"{WILDCARD},{WILDCARD}",) if settings.rank else ())
    crosses = [(cross, settings.rank if cross.count(",") == 1 else 0) for cross in names]
    if settings.rank and not any(rank for _, rank in crosses):
        raise SettingsError(
            f"`rank={settings.rank}` requires a cross of two namespaces, got `cross={names!r}`"
        )
    for text in settings.factorize:
        cross, _, rank = text.rpartition(":")
        if cross.count(",") != 1 or not rank.isdecimal() or not 1 <= int(rank) <= MAX_RANK:
            raise SettingsError(
                f"`factorize={text!r}` is invalid; expected user,item:RANK with a rank from 1 to {MAX_RANK:,}"
            )
        crosses.append((cross, int(rank)))
    return tuple(crosses)


class TaskConfig(NamedTuple):
    """What is predicted, and how labels become targets."""

    name: TaskName
    reduction: Reduction | None  # None if the task has only one
    has_candidates: bool  # an example has one line per candidate
    classes: tuple[str, ...]
    allow_new_classes: bool
    class_weight: tuple[str, ...]
    errors: int
    prediction: PredictionType | None  # None for regression
    link: LinkName
    label_center: float
    label_scale: float

    @classmethod
    def from_settings(cls, settings: Settings, name: TaskName, *, has_candidates: bool) -> Self:
        if name == "binary" and len(settings.classes) not in (0, 2):
            raise SettingsError(
                f"`task='binary'` requires two `classes`, the positive one last, got {len(settings.classes):,}"
            )
        is_tournament = settings.reduction == "tournament"
        if not is_tournament:
            settings.reject_options(["errors"], "requires `reduction='tournament'`")
        return cls(
            name=name,
            reduction=settings.reduction,
            has_candidates=has_candidates,
            classes=settings.classes,
            # One more class would change every match of a tournament.
            allow_new_classes=settings.open_classes and not is_tournament,
            class_weight=settings.class_weight,
            errors=settings.errors,
            prediction=settings.prediction,
            link=settings.link or "identity",
            label_center=settings.label_center or 0.0,
            label_scale=settings.label_scale or 1.0,
        )


class ScorerConfig(NamedTuple):
    """The function from features to scores, and the loss on those scores."""

    loss: LossName
    quantile: float
    min_prediction: float | None  # None is no limit
    max_prediction: float | None
    clip_to_labels: bool
    is_linear: bool
    hidden: int
    activation: Activation
    dropout: float
    direct: bool
    network_per_output: bool
    normalize_hidden_gradients: bool
    factor_l2: float
    seed: int

    @classmethod
    def from_settings(cls, settings: Settings, loss: LossName) -> Self:
        if settings.hidden:
            settings.reject_options(
                ["rank", "factorize", "initial_weight", "weight_draw"],
                f"is not supported with `hidden={settings.hidden}`",
            )
        else:
            settings.reject_options(["activation", "dropout", "direct"], "requires `hidden`")
        if not settings.has_factors:
            settings.reject_options(["factor_l2"], "requires `rank` or `factorize`")
        if (settings.task, settings.reduction) == ("candidates", "all-pairs"):
            settings.reject_options(
                ["hidden", "rank", "factorize"],
                "is not supported with `task='candidates'` and `reduction='all-pairs'`, which need a linear model",
            )
        return cls(
            loss=loss,
            quantile=settings.quantile,
            min_prediction=settings.min_prediction,
            max_prediction=settings.max_prediction,
            clip_to_labels=settings.clip_to_labels,
            is_linear=settings.is_linear,
            hidden=settings.hidden,
            activation=settings.activation or "relu",
            dropout=settings.dropout,
            direct=settings.direct,
            network_per_output=settings.network_per_output,
            normalize_hidden_gradients=not settings.adaptive,
            factor_l2=0.1 if settings.factor_l2 is None else settings.factor_l2,
            seed=settings.seed,
        )


class WeightConfig(NamedTuple):
    """The layout and the initial values of the feature weights."""

    bits: int
    is_sparse: bool
    initial_weight: float
    random_weights: bool
    weight_draw: WeightDistribution
    initial_intercept: float
    classes_share_bits: bool
    penalize_intercept: bool

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(
            bits=settings.bits,
            is_sparse=settings.sparse_weights,
            initial_weight=settings.initial_weight,
            random_weights=settings.random_weights,
            weight_draw=settings.weight_draw,
            initial_intercept=settings.initial_intercept,
            classes_share_bits=settings.classes_share_bits,
            penalize_intercept=settings.penalize_intercept,
        )


class OptimizerConfig(NamedTuple):
    """The weight update and its penalties."""

    name: OptimizerName
    learning_rate: float
    adaptive: bool
    normalized: bool
    invariant: bool
    power_t: float
    initial_t: float
    decay: float
    l1: float
    l2: float
    ftrl_alpha: float
    ftrl_beta: float
    coin_initial_wealth: float
    coin_beta: float
    predict_with_previous_bets: bool
    masked: bool
    classes_share_penalty: bool

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        if not settings.is_linear or settings.rule != "gradient":
            settings.reject_options(["masked"], "requires a linear model with `rule='gradient'`")
        # Hidden layers and factors always take gradient steps.
        supported = {
            *OPTIMIZER_OPTIONS[settings.rule],
            *(OPTIMIZER_OPTIONS["gradient"] if settings.hidden else ()),
            *(_GRADIENT_OPTIONS if settings.has_factors else ()),
        }
        settings.reject_options(
            [name for names in OPTIMIZER_OPTIONS.values() for name in names if name not in supported],
            f"is not supported with `rule={settings.rule!r}`",
        )
        beta = 1.0 if settings.ftrl_beta is None else settings.ftrl_beta
        return cls(
            name=settings.rule,
            learning_rate=settings.learning_rate,
            adaptive=settings.adaptive,
            normalized=settings.normalized,
            invariant=settings.invariant,
            power_t=settings.power_t,
            initial_t=settings.initial_t,
            decay=settings.decay,
            l1=settings.l1,
            l2=settings.l2,
            ftrl_alpha=settings.ftrl_alpha or 0.1,
            ftrl_beta=beta,
            coin_initial_wealth=settings.ftrl_alpha or 4.0,
            coin_beta=beta,
            predict_with_previous_bets=settings.bets_lag,
            masked=settings.masked,
            classes_share_penalty=settings.classes_share_penalty,
        )


class BanditConfig(NamedTuple):
    """How a contextual bandit estimates costs and explores."""

    estimator: CostEstimator
    explorer: ExplorerName | None  # None is greedy
    epsilon: float
    decay_epsilon: bool  # cover's schedule, in place of a fixed `epsilon`
    explore_first: int
    sharpness: float
    sharpening: float
    policy_count: int
    diversity: float
    split_ties: bool
    keep_greedy_policy: bool
    explore_unchosen_actions: bool
    min_probability: float
    cross_actions: bool
    standardize_costs: bool
    lowest_cost: float
    highest_cost: float
    evaluate_given_actions: bool
    has_outputs_per_action: bool  # otherwise the action is hashed into the feature indices
    # The `dialect` option, expanded.
    report_doubly_robust_loss: bool  # Vowpal Wabbit reports the IPS estimate, or one made after the update
    scale_importance_weights: bool  # a typical importance weight counts as 4; in Vowpal Wabbit as 1
    dm_updates_all_actions: bool
    cover_ignores_first_ties: bool
    is_vw_legacy: bool  # --cb_force_legacy: its update order, reported loss and output format

    @classmethod
    def from_settings(cls, settings: Settings, *, has_candidates: bool) -> Self:
        _validate_bandit_options(settings, has_candidates=has_candidates)
        # Vowpal Wabbit's layout costs one pass over the features per action, so only few actions use it.
        is_hashed = settings.dialect == "vw" and len(settings.classes) <= _MAX_HASHED_ACTIONS
        return cls(
            estimator=settings.estimator or "mtr",
            explorer=settings.explore,
            epsilon=settings.epsilon or 0.0,
            decay_epsilon=settings.explore == "cover" and settings.epsilon is None,
            explore_first=settings.explore_first or 0,
            sharpness=settings.sharpness or 0.0,
            sharpening=settings.sharpening or 0.0,
            policy_count=settings.policies or 1,
            diversity=settings.diversity or 0.0,
            split_ties=bool(settings.shares_ties),
            keep_greedy_policy=bool(settings.keeps_greedy_policy),
            explore_unchosen_actions=bool(settings.explores_unchosen),
            min_probability=settings.min_probability,
            cross_actions=bool(settings.cross_actions),
            standardize_costs=settings.standardizes_costs,
            lowest_cost=settings.lowest_cost,
            highest_cost=settings.highest_cost,
            evaluate_given_actions=settings.judges_given_actions,
            has_outputs_per_action=not (has_candidates or is_hashed),
            report_doubly_robust_loss=settings.dialect == "own",
            scale_importance_weights=settings.dialect == "own",
            dm_updates_all_actions=settings.dialect == "vw",
            cover_ignores_first_ties=settings.dialect == "vw",
            is_vw_legacy=settings.dialect == "vw-legacy",
        )

    @property
    def head_count(self) -> int:
        """One head per policy, plus a cost regressor where doubly robust estimates are needed."""
        has_regressor = self.estimator == "dr" or (self.explorer, self.estimator) == ("cover", "mtr")
        return self.policy_count + has_regressor


def _validate_bandit_options(settings: Settings, *, has_candidates: bool) -> None:
    explorer, estimator = settings.explore, settings.estimator
    settings.reject_options(
        [name for name in EXPLORER_OPTIONS if name not in EXPLORER_DEFAULTS[explorer]],
        f"is not supported with `explore={explorer!r}`" if explorer else "requires `explore`",
    )
    unsupported = f"is not supported with `task={settings.task!r}`"
    if settings.standardizes_costs:
        settings.reject_options(
            ["min_prediction", "max_prediction"], f"{unsupported}, which clips to the observed costs"
        )
    if settings.link != "identity":
        settings.reject_options(["link"], unsupported)
    if not has_candidates:
        settings.reject_options(["cross_actions"], f"{unsupported}, whose actions have no features")
    if (explorer, estimator) == ("cover", "dm"):
        raise SettingsError(
            "`explore='cover'` requires unbiased costs; set `estimator` to mtr, dr or ips, not dm"
        )
    if estimator == "dm" or (explorer, estimator) == ("squarecb", "mtr"):
        culprit = "`estimator='dm'`" if estimator == "dm" else "`explore='squarecb'` and `estimator='mtr'`"
        settings.reject_options(
            ["min_probability"], f"is not supported with {culprit}: no importance weights are used"
        )
    if settings.loss != "logistic":
        settings.reject_options(_COST_RANGE_OPTIONS, "requires `loss='logistic'`")
    elif estimator in ("ips", "dr") or explorer == "cover":
        raise SettingsError(
            "`loss='logistic'` requires bounded costs, which ips, dr and cover do not give; "
            "use `estimator='mtr'` with another explorer than cover"
        )
    elif settings.lowest_cost >= settings.highest_cost:
        raise SettingsError(
            f"`lowest_cost={settings.lowest_cost}` must be less than `highest_cost={settings.highest_cost}`"
        )


class SequenceConfig(NamedTuple):
    """The state features and the roll-in and roll-out policies of learning to search."""

    history_length: int
    history_ngram: int
    history_cross: int
    history_cross_ngram: int
    history_value: float
    neighbors: tuple[tuple[int, str], ...]  # token offset and namespace
    transitions: tuple[str, ...]
    is_cost_sensitive: bool
    roll_in: TagPolicy
    roll_out: TagPolicy
    roll_out_steps: int
    mix_rate: float
    passes_per_policy: int
    policy_fraction: float
    token_sample: float
    perturbation: float
    predict_from_roll_in: bool

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        is_cost_sensitive = settings.reduction in ("regression", "all-pairs")
        if not is_cost_sensitive:
            settings.reject_options(
                ["roll_out", "transition"], "requires `reduction='regression'` or `reduction='all-pairs'`"
            )
        if not (settings.roll_in.startswith("mix") or settings.roll_out.startswith("mix")):
            settings.reject_options(["passes_per_policy"], "requires `roll_in` or `roll_out` to be a mix")
        if not settings.passes_per_policy:
            settings.reject_options(["policy_share"], "requires `passes_per_policy`")
        if settings.roll_in == "model":
            settings.reject_options(["perturbation"], "is not supported with `roll_in='model'`")
        if not settings.history_cross:
            settings.reject_options(["history_cross_ngram"], "requires `history_cross`")
        return cls(
            history_length=settings.history,
            history_ngram=settings.history_ngram,
            history_cross=settings.history_cross,
            history_cross_ngram=settings.history_cross_ngram,
            history_value=settings.history_value,
            neighbors=tuple(map(parse_neighbor, settings.neighbor)),
            transitions=settings.transition,
            is_cost_sensitive=is_cost_sensitive,
            roll_in=settings.roll_in,
            roll_out=settings.roll_out,
            roll_out_steps=settings.roll_out_steps,
            mix_rate=settings.mix_rate,
            passes_per_policy=settings.passes_per_policy,
            policy_fraction=settings.policy_share,
            token_sample=settings.token_sample,
            perturbation=settings.perturbation,
            predict_from_roll_in=settings.predicts_while_learning,
        )


def parse_neighbor(text: str) -> tuple[int, str]:
    """Return the token offset and the namespace."""
    match = re.fullmatch(r"\s*([+-]?[0-9]{1,4})(?::(.*))?", text)
    if not match:
        raise SettingsError(
            f"`neighbor={text!r}` is invalid; expected an offset and a namespace, as in -1:word"
        )
    return int(match[1]), match[2] or ""


class ModelConfig(NamedTuple):
    features: FeatureConfig
    task: TaskConfig
    scorer: ScorerConfig
    weights: WeightConfig
    optimizer: OptimizerConfig
    bandit: BanditConfig | None
    sequence: SequenceConfig | None
    seed: int
