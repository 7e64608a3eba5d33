"""The options that define an online model: the flat form that users write and that model files store."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from leveret.data.config import parse_affix, split_at_commas
from leveret.errors import SettingsError
from leveret.options import ValidatedConfig, option

# Chosen from the data unless they are set, although they have defaults.
AUTO_SELECTED_OPTIONS = ("bits", "learning_rate", "initial_t", "rule", "reduction")
MAX_CLASSES = 100_000
MAX_CROSS_ORDER = 8
MAX_RANK = 4096
MAX_ROLL_OUT_STEPS = 1000

TaskName = Literal[
    "regression",
    "binary",
    "multiclass",
    "multilabel",
    "costs",
    "candidates",
    "bandit",
    "candidate-bandit",
    "sequence",
]
Reduction = Literal["softmax", "one-against-all", "tournament", "regression", "classifier", "all-pairs"]
TagPolicy = Literal["truth", "model", "mix", "mix-per-token"]
PredictionType = Literal["decision", "probabilities", "scores", "ranking"]
Activation = Literal["tanh", "relu"]
LinkName = Literal["identity", "logistic", "glf1", "poisson"]
OptimizerName = Literal["gradient", "ftrl", "coin"]
WeightDistribution = Literal["uniform", "normal", "truncated-normal"]
CostEstimator = Literal["mtr", "dr", "ips", "dm"]
ExplorerName = Literal["epsilon", "first", "softmax", "squarecb", "bag", "cover"]
LossName = Literal["squared", "logistic", "hinge", "quantile", "poisson", "expectile"]

# The keys of a model file's "settings". A file that lacks a key gets that option's default.
_HEADER_KEYS = """
    task classes reduction errors class_weight prediction bits cross ngram skips affix spelling ignore
    keep ignore_linear merge feature_limit permutations intercept sparse_weights hash hash_seed hidden
    activation dropout direct rank factorize factor_l2 loss quantile link min_prediction max_prediction
    rule ftrl_alpha ftrl_beta learning_rate adaptive normalized invariant power_t initial_t decay l1 l2
    initial_weight random_weights weight_draw initial_intercept seed estimator explore epsilon
    explore_first sharpness sharpening policies diversity min_probability cross_actions lowest_cost
    highest_cost shares_ties keeps_greedy_policy explores_unchosen judges_given_actions history
    history_ngram history_cross history_cross_ngram history_value neighbor transition roll_in roll_out
    roll_out_steps mix_rate passes_per_policy policy_share token_sample perturbation
    predicts_while_learning label_center label_scale open_classes masked groups_by_initial
    classes_share_bits classes_share_penalty classes_may_start_at_zero network_per_output bets_lag
    numbering_is_lost clip_to_labels penalize_intercept keep_duplicate_crosses standardizes_costs
    joins_json_strings dialect
""".split()  # noqa: SIM905


@dataclass(frozen=True, kw_only=True)
class Settings(ValidatedConfig):
    """The options of an online model, as one immutable object.

    Each option of `leveret train` that defines the model is an attribute; the options reference lists them. An
    option that is None takes a default that depends on the task or on the first training data.

    Examples
    --------
    >>> import leveret
    >>> settings = leveret.Settings(cross=("user,ad",), l2=1e-6)
    >>> leveret.Model(settings.replace(bits=24)).settings.bits
    24
    """

    task: TaskName | None = option(None, "What to predict; inferred from the labels by default.")
    classes: tuple[str, ...] = option(
        (), "A class name; repeat for each class. Found in the data by default.", topic="classes"
    )
    reduction: Reduction | None = option(
        None,
        "Reduction to binary or regression problems: by default the better of the first two, and "
        "regression for costs.",
        topic="classes",
    )
    errors: int = option(
        0,
        "Number of match errors that an error-correcting tournament tolerates.",
        topic="classes",
        minimum=0,
        maximum=32,
    )
    class_weight: tuple[str, ...] = option(
        (),
        "CLASS:WEIGHT multiplies the importance weight of a class's examples; balanced equalizes all "
        "classes.",
        topic="classes",
    )
    prediction: PredictionType | None = option(
        None,
        "Output type for classes: by default a probability for two classes, a decision for more.",
        topic="classes",
    )

    bits: int = option(22, "Hash features into 2**BITS slots.", minimum=1, maximum=32)
    cross: tuple[str, ...] = option(
        (), "Add feature interactions between namespaces, as in user,item; * matches every namespace."
    )
    ngram: tuple[str, ...] = option((), "Add n-grams up to length N, or N:NAMESPACE for one namespace.")
    skips: tuple[str, ...] = option(
        (), "Maximum number of features that an n-gram may skip, or N:NAMESPACE.", topic="features"
    )
    affix: tuple[str, ...] = option(
        (), "Add prefixes (+2word) or suffixes (-3word) of a namespace's features.", topic="features"
    )
    spelling: tuple[str, ...] = option(
        (), "Add the word shape (capitals and digits) of a namespace's features.", topic="features"
    )
    ignore: tuple[str, ...] = option((), "Drop these namespaces or columns, as in a,b.", topic="features")
    keep: tuple[str, ...] = option((), "Drop all namespaces except these.", topic="features")
    ignore_linear: tuple[str, ...] = option((), "Use a namespace in crosses only.", topic="features")
    merge: tuple[str, ...] = option(
        (), "Treat namespaces as one, as in text=title,body; * stands for all.", topic="features"
    )
    feature_limit: tuple[str, ...] = option(
        (), "Keep only the N lowest-hashing features of each namespace, or N:NAMESPACE.", topic="features"
    )
    permutations: bool = option(False, "Cross a namespace with itself in both orders.", topic="features")
    intercept: bool = option(True, "Fit an intercept (bias) term.", topic="features")
    sparse_weights: bool = option(
        False, "Store only the weights in use, even for a small `bits`.", topic="features"
    )
    hash: Literal["strings", "all"] = option(
        "strings",
        "With strings, a numeric feature name is its own index; with all, it is hashed too.",
        topic="features",
    )
    hash_seed: int = option(0, "Seed of the hash function.", topic="features", minimum=0, maximum=2**32 - 1)

    hidden: int = option(
        0, "Number of units in the hidden layer; 0 is a linear model.", minimum=0, maximum=65_536
    )
    activation: Activation | None = option(
        None,
        "Hidden activation function: by default relu for classes and tanh for numbers.",
        topic="networks",
    )
    dropout: float = option(
        0.0, "Fraction of hidden units dropped in each update.", topic="networks", minimum=0, maximum=0.9
    )
    direct: bool = option(False, "Add skip connections from the features to the outputs.", topic="networks")
    rank: int = option(
        0,
        "Factorize crosses of two namespaces, by default all, with RANK latent factors.",
        minimum=0,
        maximum=MAX_RANK,
    )
    factorize: tuple[str, ...] = option(
        (), "Add one factorized cross with its own rank, as in user,item:10.", topic="networks"
    )
    factor_l2: float | None = option(
        None,
        "L2 penalty on a feature's latent factors, per occurrence (0.1).",
        topic="networks",
        minimum=0,
    )

    loss: LossName | None = option(
        None, "Loss function: by default squared for numbers and logistic for classes."
    )
    quantile: float = option(
        0.5,
        "Target level of the quantile or expectile loss.",
        topic="learning",
        greater_than=0,
        maximum=1,
    )
    link: LinkName | None = option(
        None, "Link function from score to prediction; follows the loss by default.", topic="learning"
    )
    min_prediction: float | None = option(None, "Lower bound that scores are clipped to.", topic="learning")
    max_prediction: float | None = option(None, "Upper bound that scores are clipped to.", topic="learning")

    rule: OptimizerName = option(
        "gradient",
        "Optimizer: gradient descent (AdaGrad or SGD), FTRL-Proximal or coin betting.",
        topic="learning",
    )
    ftrl_alpha: float | None = option(
        None,
        "FTRL's learning rate (0.1), or coin betting's initial wealth (4).",
        topic="learning",
        greater_than=0,
    )
    ftrl_beta: float | None = option(
        None,
        "Smoothing term that damps the first FTRL or coin-betting updates (1).",
        topic="learning",
        minimum=0,
    )
    learning_rate: float = option(0.5, "Learning rate (step size).", minimum=0)
    adaptive: bool = option(True, "Use per-weight adaptive learning rates (AdaGrad).", topic="learning")
    normalized: bool = option(True, "Normalize updates by each feature's scale.", topic="learning")
    invariant: bool = option(True, "Use importance-invariant updates.", topic="learning")
    power_t: float = option(
        0.5, "Exponent of the learning-rate decay.", topic="learning", minimum=0, maximum=10
    )
    initial_t: float = option(
        0.0, "Initial example count, or initial AdaGrad accumulator.", topic="learning", minimum=0
    )
    decay: float = option(
        1.0, "Multiply the learning rate by this after each pass.", topic="learning", minimum=0
    )
    l1: float = option(0.0, "L1 penalty per example.", minimum=0)
    l2: float = option(0.0, "L2 penalty per example.", minimum=0)
    initial_weight: float = option(0.0, "Initial value of every weight.", topic="learning")
    random_weights: bool = option(
        False, "Initialize weights at random, by default between -0.5 and 0.5.", topic="learning"
    )
    weight_draw: WeightDistribution = option(
        "uniform",
        "Distribution of random weights: uniform, standard normal, or normal within ±2.",
        topic="learning",
    )
    initial_intercept: float = option(0.0, "Initial value of the intercept.", topic="learning")
    seed: int = option(
        0,
        "Random seed for shuffling, holdouts and initialization.",
        topic="learning",
        minimum=0,
        maximum=2**63 - 1,
    )

    estimator: CostEstimator | None = option(
        None, "Cost estimator of a bandit; mtr by default.", topic="bandits"
    )
    explore: ExplorerName | None = option(
        None, "Exploration algorithm of a bandit; greedy by default.", topic="bandits"
    )
    epsilon: float | None = option(
        None, "Probability of choosing an action uniformly at random.", topic="bandits", minimum=0, maximum=1
    )
    explore_first: int | None = option(
        None,
        "Choose uniformly at random until this many decisions have been learned.",
        topic="bandits",
        minimum=0,
    )
    sharpness: float | None = option(
        None,
        "Inverse temperature of softmax (lambda) and squarecb (gamma).",
        topic="bandits",
        minimum=0,
        maximum=1e9,
    )
    sharpening: float | None = option(
        None,
        "`sharpness` grows as the number of decisions to this power.",
        topic="bandits",
        minimum=0,
        maximum=2,
    )
    policies: int | None = option(
        None, "Number of policies in the bag or cover ensemble.", topic="bandits", minimum=1, maximum=256
    )
    diversity: float | None = option(
        None, "Weight of cover's diversity bonus (psi).", topic="bandits", minimum=0
    )
    min_probability: float = option(
        0.0,
        "Clip logged probabilities to at least this when learning.",
        topic="bandits",
        minimum=0,
        maximum=1,
    )
    cross_actions: bool | None = option(
        None,
        "Cross the context with each action's features; the default unless `cross` is set.",
        topic="bandits",
    )
    lowest_cost: float = option(-1.0, "Minimum cost, for logistic loss.", topic="bandits")
    highest_cost: float = option(1.0, "Maximum cost, for logistic loss.", topic="bandits")
    shares_ties: bool | None = option(None, "Split the probability evenly among tied actions.", topic=None)
    keeps_greedy_policy: bool | None = option(
        None, "Train a bag's first policy on every example once, without bootstrapping.", topic=None
    )
    explores_unchosen: bool | None = option(
        None, "Let cover explore actions that no policy chooses.", topic=None
    )
    judges_given_actions: bool = option(
        False, "Evaluate the action that each label names first, instead of predicting one.", topic=None
    )

    history: int = option(
        1,
        "Number of previously predicted tags that are features of a token.",
        topic="sequences",
        minimum=0,
        maximum=32,
    )
    history_ngram: int = option(
        1,
        "Maximum n-gram length over the previously predicted tags.",
        topic="sequences",
        minimum=0,
        maximum=32,
    )
    history_cross: int = option(
        0, "Cross a token's features with this many previous tags.", topic="sequences", minimum=0, maximum=32
    )
    history_cross_ngram: int = option(
        1, "Maximum n-gram length over the crossed tags.", topic="sequences", minimum=1, maximum=32
    )
    history_value: float = option(1.0, "Feature value of the previous tags.", topic="sequences")
    neighbor: tuple[str, ...] = option(
        (), "Add a namespace of a neighboring token, as in -1:word.", topic="sequences"
    )
    transition: tuple[str, ...] = option(
        (), "FROM:TO allows a tag transition; only listed tags may then follow FROM.", topic="sequences"
    )
    roll_in: TagPolicy = option(
        "mix", "Policy that chooses the previous tags during training.", topic="sequences"
    )
    roll_out: TagPolicy = option(
        "truth", "Policy that chooses the later tags when computing costs.", topic="sequences"
    )
    roll_out_steps: int = option(
        MAX_ROLL_OUT_STEPS,
        "Maximum number of tokens whose errors count toward a cost.",
        topic="sequences",
        minimum=1,
        maximum=MAX_ROLL_OUT_STEPS,
    )
    mix_rate: float = option(
        1e-5,
        "After t tokens, a mixed policy follows the labels with probability (1 - RATE)**t.",
        topic="sequences",
        minimum=0,
        maximum=1,
    )
    passes_per_policy: int = option(
        0,
        "Instead of `mix_rate`, interpolate toward the model after every N passes (Searn).",
        topic="sequences",
        minimum=0,
        maximum=2**31,
    )
    policy_share: float = option(
        0.5,
        "Interpolation weight of each new policy (Searn's beta).",
        topic="sequences",
        minimum=0,
        maximum=1,
    )
    token_sample: float = option(
        0.0,
        "Train on this fraction of each sequence's tokens or, from 1 up, on this number.",
        topic="sequences",
        minimum=0,
    )
    perturbation: float = option(
        0.0,
        "Probability of rolling in a random tag instead of the label.",
        topic="sequences",
        minimum=0,
        maximum=1,
    )
    predicts_while_learning: bool = option(
        False, "During training, report the model's roll-in tags as its prediction.", topic=None
    )

    label_center: float | None = option(
        None, "Offset subtracted from regression labels before training.", topic=None
    )
    label_scale: float | None = option(
        None, "Divisor of regression labels before training.", topic=None, greater_than=0
    )
    open_classes: bool = option(False, "Add unseen labels as new classes.", topic=None)
    masked: bool = option(False, "Keep zero weights at zero.", topic=None)

    # Where Vowpal Wabbit's behavior differs from the native defaults.
    groups_by_initial: bool = option(False, "Identify a namespace by its first byte.", topic=None)
    classes_share_bits: bool = option(False, "Divide the 2**BITS slots among the classes.", topic=None)
    classes_share_penalty: bool = option(
        False, "Apply the penalty of an update to the weights of all classes.", topic=None
    )
    classes_may_start_at_zero: bool = option(
        False, "Number classes from 0 if the label 0 occurs.", topic=None
    )
    network_per_output: bool = option(False, "Give each class its own hidden layer.", topic=None)
    bets_lag: bool = option(
        False, "Coin betting predicts with the weights from before their last update.", topic=None
    )
    numbering_is_lost: bool = option(
        False, "The trained class numbering is unknown, so a label 0 renumbers the classes.", topic=None
    )
    clip_to_labels: bool = option(
        False, "Clip scores to the range of 0 and the labels seen so far.", topic=None
    )
    penalize_intercept: bool = option(
        False, "Hash and regularize the intercept like any feature.", topic=None
    )
    keep_duplicate_crosses: bool = option(False, "Keep crosses that differ only in order.", topic=None)
    standardizes_costs: bool = option(True, "Standardize a bandit's costs before training.", topic=None)
    joins_json_strings: bool = option(False, "Hash a JSON key and its string value as one name.", topic=None)
    dialect: Literal["own", "vw", "vw-legacy"] = option(
        "own",
        "Bandit compatibility mode: vw and vw-legacy reproduce Vowpal Wabbit's weight layout, dm estimator "
        "and reported loss.",
        topic=None,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("ignore", "keep", "ignore_linear"):
            if getattr(self, name):
                object.__setattr__(self, name, split_at_commas(getattr(self, name)))
        for affix in self.affix:
            parse_affix(affix)
        for cross in self.cross:
            if not 2 <= cross.count(",") + 1 <= MAX_CROSS_ORDER:
                raise SettingsError(
                    f"`cross={cross!r}` is invalid; expected 2 to {MAX_CROSS_ORDER} namespaces, as in user,item"
                )
        if len(self.classes) > MAX_CLASSES:
            raise SettingsError(
                f"`classes` may have at most {MAX_CLASSES:,} entries, got {len(self.classes):,}"
            )
        if len(set(self.classes)) < len(self.classes):
            ((duplicate, _),) = Counter(self.classes).most_common(1)
            raise SettingsError(f"`classes` must be distinct, got {duplicate!r} more than once")
        lower, upper = self.min_prediction, self.max_prediction
        if lower is not None and upper is not None and lower > upper:
            raise SettingsError(f"`min_prediction={lower}` must not exceed `max_prediction={upper}`")
        if not self.random_weights:
            self.reject_options(["weight_draw"], "requires `random_weights=True`")
        if "balanced" in self.class_weight and len(self.class_weight) > 1:
            raise SettingsError("`class_weight='balanced'` cannot be combined with other class weights")
        if not self.ngram:
            self.reject_options(["skips"], "requires `ngram`")
        if not self.intercept:
            self.reject_options(["initial_intercept"], "is not supported with `intercept=False`")
        if self.loss not in ("quantile", "expectile"):
            self.reject_options(["quantile"], "requires `loss='quantile'` or `loss='expectile'`")

    @property
    def has_factors(self) -> bool:
        return bool(self.rank or self.factorize)

    @property
    def is_linear(self) -> bool:
        return not (self.hidden or self.has_factors)

    @property
    def has_probabilities(self) -> bool:
        return self.loss == "logistic" and self.prediction != "scores" and self.reduction != "tournament"

    def describe_model(self) -> Iterator[str]:
        """Yield the main resolved choices as short phrases."""
        yield f"task {self.task}"
        if self.task == "binary":
            yield f"{self.classes[1]} against {self.classes[0]}"
        elif self.classes:
            yield f"{len(self.classes):,} classes"
        if method := self.reduction or self.estimator:
            yield method
        yield from (f"{self.loss} loss", f"{self.bits} bits", f"rule {self.rule}")
        if self.rule == "gradient":
            yield f"learning rate {self.learning_rate:g}"
        if self.initial_t:
            yield f"initial t {self.initial_t:g}"

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with other values for some options.

        Parameters
        ----------
        **changes
            The new values, by the names of the options.

        Returns
        -------
        Settings
            The copy.
        """
        return dataclasses.replace(self, **changes)

    def get_non_default_options(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != getattr(Settings, name)}

    def reject_options(self, names: Iterable[str], reason: str) -> None:
        """Raise if one of these options differs from its default; `reason` completes the message."""
        for name in names:
            value = getattr(self, name)
            if value != getattr(Settings, name):
                raise SettingsError(f"`{name}={value[:3] if isinstance(value, tuple) else value!r}` {reason}")

    def to_header(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in _HEADER_KEYS}

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Self:
        if unknown_keys := header.keys() - set(_HEADER_KEYS):
            raise ValueError(f"unknown settings {sorted(unknown_keys)}")
        return cls(**header)
