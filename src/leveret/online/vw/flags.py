"""The table of Vowpal Wabbit's model flags, and the parser for its command lines.

The table states once which settings each flag stands for. `flags_to_settings` reads it in one direction,
`settings_to_flags` in the other, and `FlagNames` uses it to name flags in messages.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple, get_args, override

import click

from leveret.data.config import unescape
from leveret.errors import SettingsError
from leveret.online.settings import MAX_RANK, Settings, TaskName
from leveret.options import get_options
from leveret.reporting.messages import FlagMapping, format_message

type FlagTable = Mapping[str, Sequence[Flag]]  # by help topic
type ParsedFlags = Mapping[str, Any]  # the values of the flags that were given, by `Flag.name`

_OPTIONS = {option.name: option for option in get_options(Settings)}
_UNKNOWN_FLAG_MESSAGE = "{} is not supported; `leveret vw --help` lists the supported flags"
_TAG_POLICIES = {
    **dict.fromkeys(("ref", "oracle", "none"), "truth"),
    **dict.fromkeys(("learn", "policy"), "model"),
    **dict.fromkeys(("mix", "mix_per_roll"), "mix"),
    "mix_per_state": "mix-per-token",
}


class Flag(NamedTuple):
    """One flag, and the options that it stands for."""

    spellings: str  # separated by spaces; the first is canonical
    value_type: type | click.IntRange | tuple[str, ...] = bool  # a tuple lists the choices
    help: str = ""  # by default that of `setting`
    setting: str | None = None  # the option that receives the value
    parse: Callable[[Any], Any] = lambda value: (
        value
    )  # for a repeated flag, from one value to a list of items
    implies: Mapping[str, object] = MappingProxyType({})  # options that the flag sets to constants
    requires: str | None = None  # the name of another flag
    references: tuple[str, ...] = ()  # further option references that messages replace with this flag
    repeated: bool = False

    @property
    def long_form(self) -> str:
        return self.spellings.partition(" ")[0]

    @property
    def name(self) -> str:
        return self.long_form.removeprefix("--").lower()

    def parse_value(self, value: Any) -> Any:
        """Convert the flag's value to that of `setting`."""
        return (
            tuple(item for text in value for item in self.parse(text)) if self.repeated else self.parse(value)
        )

    def create_click_option(self, flag_names: FlagMapping) -> click.Option:
        return click.Option(
            [*self.spellings.split(), self.name],
            type=click.Choice(self.value_type) if isinstance(self.value_type, tuple) else self.value_type,
            is_flag=True if self.value_type is bool else None,
            default=() if self.repeated else None,
            multiple=self.repeated,
            help=format_message(self.help or _OPTIONS[str(self.setting)].help, flag_names),
        )


def _declare_option(spellings: str, setting: str, help: str = "", **fields: Any) -> Flag:
    """Declare a flag with the type and, by default, the help text of an option of `Settings`."""
    option = _OPTIONS[setting]
    return Flag(spellings, option.choices or option.value_type, help, setting, **fields)


def _declare_list(spellings: str, setting: str, parse: Callable[[str], list[str]], help: str = "") -> Flag:
    return Flag(spellings, str, help, setting, parse, repeated=True)


def _declare_switch(spellings: str, help: str, **implies: object) -> Flag:
    return Flag(spellings, bool, help, implies=implies)


def _declare_task(spellings: str, help: str, task: TaskName, **implies: object) -> Flag:
    """Declare a flag whose value is the number of classes or actions."""
    return Flag(spellings, int, help, implies={"task": task, **implies})


def split_namespaces(text: str) -> list[str]:
    r"""Return one namespace per byte of `text`, escaped as \xNN where the settings' syntax requires it."""
    return [
        chr(byte) if 32 <= byte < 127 and chr(byte) not in ",*=\\" else f"\\x{byte:02x}"
        for byte in unescape(text)
    ]


def _split_with_wildcards(text: str) -> list[str]:
    return ["*" if namespace == ":" else namespace for namespace in split_namespaces(text)]


def _split_at_commas(text: str) -> list[str]:
    return text.split(",")


def _parse_cross(flag: str, order: int | None, text: str) -> list[str]:
    namespaces = _split_with_wildcards(text)
    if len(namespaces) != (order or max(len(namespaces), 2)):
        raise SettingsError(
            f"{flag} {text} is invalid; expected the first letters of {order or 'two or more'} namespaces"
        )
    return [",".join(namespaces)]


def _parse_namespace_count(text: str) -> list[str]:
    """Parse `2`, or `a2` for the namespace a."""
    return [text if text[:1].isdigit() else f"{text[1:]}:{''.join(split_namespaces(text[:1]))}"]


def _parse_feature_limit(text: str) -> list[str]:
    return _parse_namespace_count(re.sub(r"^(\D):", r"\1", text))


def _parse_redefinition(text: str) -> list[str]:
    """Parse `a:=bc`, which merges b and c into a. A colon matches every namespace except the default one."""
    target, _, source_text = text.partition(":=")
    sources = _split_with_wildcards(source_text)
    if not sources or " " in sources:
        raise SettingsError(
            f"--redefine {text} is invalid; expected NEW:=OLD, with the first letters of named namespaces"
        )
    merge = f"{''.join(split_namespaces(target)[:1])}={','.join(sources)}"
    return [merge, "="] if "*" in sources else [merge]


def _parse_spelling(text: str) -> list[str]:
    return ["" if text.startswith("_") else "".join(split_namespaces(text)[:1])]


def _parse_low_rank_cross(text: str) -> list[str]:
    characters = split_namespaces(text)
    rank = "".join(characters[2:])
    if not (rank.isdecimal() and 1 <= int(rank) <= MAX_RANK):
        raise SettingsError(
            f"--lrq {text} is invalid; expected two namespace letters and a rank from 1 to {MAX_RANK:,}, as in ui10"
        )
    return [f"{','.join(characters[:2])}:{rank}"]


# Where two flags set the same option, the later one in the table wins, or extends it if it is a list.
MODEL_FLAGS: FlagTable = {
    "features": [
        _declare_option("--bit_precision -b", "bits", "Hash features into 2**N slots; 18 by default."),
        _declare_option("--hash", "hash"),
        _declare_option("--hash_seed", "hash_seed"),
        _declare_list(
            "--quadratic -q",
            "cross",
            partial(_parse_cross, "--quadratic", 2),
            "Cross two namespaces, by first letter; : matches every namespace.",
        ),
        _declare_list("--cubic", "cross", partial(_parse_cross, "--cubic", 3), "Cross three namespaces."),
        _declare_list(
            "--interactions",
            "cross",
            partial(_parse_cross, "--interactions", None),
            "Cross any number of namespaces.",
        ),
        _declare_option("--permutations", "permutations"),
        _declare_option("--leave_duplicate_interactions", "keep_duplicate_crosses"),
        _declare_list(
            "--ngram", "ngram", _parse_namespace_count, "Add n-grams up to length N, or aN for namespace a."
        ),
        _declare_list(
            "--skips",
            "skips",
            _parse_namespace_count,
            "Maximum number of features that an n-gram may skip: N or aN.",
        ),
        _declare_list("--affix", "affix", _split_at_commas, "Add prefixes and suffixes, as in +2a,-3b."),
        _declare_list("--spelling", "spelling", _parse_spelling),
        _declare_list("--ignore", "ignore", split_namespaces, "Drop these namespaces, by first letter."),
        _declare_list("--keep", "keep", split_namespaces),
        _declare_list("--ignore_linear", "ignore_linear", split_namespaces),
        _declare_list("--redefine", "merge", _parse_redefinition, "Treat namespaces as one, as in a:=bc."),
        _declare_list(
            "--feature_limit",
            "feature_limit",
            _parse_feature_limit,
            "Keep N features per namespace, or aN for one.",
        ),
        _declare_switch("--noconstant", "Fit no intercept.", intercept=False),
        _declare_option("--constant -C", "initial_intercept"),
        Flag(
            "--feature_mask",
            str,
            "Train only the weights that are non-zero in this model.",
            references=("masked",),
        ),
    ],
    "learning": [
        Flag(
            "--loss_function",
            (*_OPTIONS["loss"].choices, "classic"),
            "Loss function; squared by default.",
            "loss",
        ),
        _declare_option("--quantile_tau", "quantile"),
        Flag(
            "--expectile_q",
            float,
            "Weight of the errors above the label.",
            "quantile",
            lambda weight: 1 - weight,
        ),
        _declare_option("--link", "link", "Link function from score to prediction; identity by default."),
        Flag(
            "--binary",
            bool,
            "Predict -1 or 1, and report the error rate.",
            references=("prediction='decision'",),
        ),
        _declare_option("--min_prediction", "min_prediction"),
        _declare_option("--max_prediction", "max_prediction"),
        _declare_option("--learning_rate -l", "learning_rate"),
        _declare_option("--power_t", "power_t"),
        _declare_option("--initial_t", "initial_t"),
        _declare_option("--decay_learning_rate", "decay"),
        Flag("--sgd", bool, "Use plain SGD. Giving any of these four flags disables the others."),
        _declare_option("--adaptive", "adaptive"),
        _declare_option("--normalized", "normalized"),
        _declare_option("--invariant", "invariant"),
        _declare_switch("--ftrl", "Use the FTRL-Proximal optimizer.", rule="ftrl"),
        _declare_switch("--coin", "Use coin betting, which has no learning rate.", rule="coin"),
        _declare_option(
            "--ftrl_alpha", "ftrl_alpha", "FTRL's learning rate (0.5), or coin betting's initial wealth (4)."
        ),
        _declare_option("--ftrl_beta", "ftrl_beta"),
        _declare_option("--l1", "l1", references=("total_l1",)),
        _declare_option("--l2", "l2", references=("total_l2", "factor_l2")),
        _declare_option("--initial_weight", "initial_weight"),
        _declare_switch(
            "--random_weights",
            "Initialize weights uniformly between -0.5 and 0.5.",
            random_weights=True,
            weight_draw="uniform",
        ),
        _declare_switch(
            "--normal_weights",
            "Initialize weights from a standard normal distribution.",
            random_weights=True,
            weight_draw="normal",
        ),
        _declare_switch(
            "--truncated_normal_weights",
            "The same, truncated to between -2 and 2.",
            random_weights=True,
            weight_draw="truncated-normal",
        ),
        _declare_option("--random_seed", "seed", "Random seed."),
        _declare_list(
            "--classweight",
            "class_weight",
            _split_at_commas,
            "CLASS:WEIGHT multiplies the importance weight of a class's examples.",
        ),
    ],
    "classes": [
        _declare_task(
            "--oaa", "One-against-all with this many classes.", "multiclass", reduction="one-against-all"
        ),
        _declare_task(
            "--ect",
            "Error-correcting tournament with this many classes.",
            "multiclass",
            reduction="tournament",
        ),
        _declare_option("--error", "errors"),
        _declare_task(
            "--multilabel_oaa",
            "Multilabel classification with this many classes, numbered from 0.",
            "multilabel",
            reduction="one-against-all",
        ),
        _declare_task(
            "--csoaa",
            "Cost-sensitive one-against-all with this many classes.",
            "costs",
            reduction="regression",
        ),
        _declare_task(
            "--wap",
            "Cost-sensitive weighted all pairs with this many classes.",
            "costs",
            reduction="all-pairs",
        ),
        Flag(
            "--csoaa_ldf",
            ("m", "multiline", "mc", "multiline-classifier"),
            "Cost-sensitive one-against-all with one line per class.",
            implies={"task": "candidates", "reduction": "regression"},
            references=("reduction='classifier'",),
        ),
        Flag(
            "--wap_ldf",
            ("m", "multiline"),
            "Weighted all pairs with one line per class.",
            implies={"task": "candidates", "reduction": "all-pairs"},
        ),
        _declare_switch("--csoaa_rank", "Predict all classes in order of cost.", prediction="ranking"),
        _declare_switch("--probabilities", "Predict each class's probability.", prediction="probabilities"),
        _declare_switch("--scores", "Predict each class's score.", prediction="scores"),
        Flag("--named_labels", str, "Comma-separated class names.", references=("classes",)),
        Flag("--indexing", ("0", "1"), "Number of the first class; inferred from the labels by default."),
    ],
    "networks": [
        _declare_option("--nn", "hidden", "Add a hidden layer of this many tanh units per output."),
        _declare_switch("--dropout", "Drop half of the hidden units in each update.", dropout=0.5),
        _declare_switch(
            "--meanfield", "Use all hidden units, also in a model trained with dropout.", dropout=0.0
        ),
        _declare_option("--inpass", "direct"),
        _declare_option("--rank", "rank", "Factorize the crosses of -q with this many latent factors."),
        _declare_list("--lrq", "factorize", _parse_low_rank_cross, "Add a low-rank cross, as in ui10."),
    ],
    "bandits": [
        _declare_task("--cb", "Contextual bandit with this many actions, numbered from 1.", "bandit"),
        _declare_task("--cb_explore", "The same, predicting a probability for each action.", "bandit"),
        _declare_switch("--cb_adf", "Contextual bandit with one line per action.", task="candidate-bandit"),
        Flag(
            "--cb_explore_adf",
            bool,
            "The same, predicting a probability for each action.",
            implies={"task": "candidate-bandit"},
            references=("explore",),
        ),
        _declare_option("--cb_type", "estimator"),
        _declare_switch(
            "--cb_force_legacy",
            "Train --cb and --cb_explore as releases before 8.11 did.",
            dialect="vw-legacy",
        ),
        _declare_option("--eval", "judges_given_actions"),
        _declare_switch("--rank_all", "Predict all actions in order of cost.", prediction="ranking"),
        _declare_option("--clip_p", "min_probability"),
        _declare_option("--epsilon", "epsilon", references=("explore='epsilon'",)),
        _declare_option("--first", "explore_first", implies={"explore": "first"}),
        _declare_switch("--first_only", "Break ties in favor of the first action.", shares_ties=False),
        _declare_switch("--softmax", "Use softmax exploration.", explore="softmax"),
        _declare_option(
            "--lambda",
            "sharpness",
            "Inverse temperature of --softmax; 1 by default.",
            parse=abs,
            requires="softmax",
        ),
        _declare_switch("--squarecb", "Use SquareCB exploration.", explore="squarecb"),
        _declare_option(
            "--gamma_scale", "sharpness", "Scale of SquareCB's gamma; 10 by default.", requires="squarecb"
        ),
        _declare_option(
            "--gamma_exponent",
            "sharpening",
            "SquareCB's gamma grows as the number of decisions to this power.",
            requires="squarecb",
        ),
        _declare_option(
            "--bag",
            "policies",
            "Use bagging exploration with this many policies.",
            implies={"explore": "bag"},
        ),
        _declare_option("--greedify", "keeps_greedy_policy"),
        _declare_option(
            "--cover",
            "policies",
            "Use online cover exploration with this many policies.",
            implies={"explore": "cover"},
        ),
        _declare_option("--psi", "diversity"),
        _declare_switch(
            "--nounif", "Do not explore actions that no policy chooses.", explores_unchosen=False
        ),
        _declare_option("--logistic_min", "lowest_cost"),
        _declare_option("--logistic_max", "highest_cost"),
        _declare_switch("--chain_hash", "Hash JSON strings as name:string.", joins_json_strings=False),
    ],
    "sequences": [
        _declare_task("--search", "Tag sequences with this many tags.", "sequence", reduction="regression"),
        _declare_task(
            "--searn",
            "The same, as in release 7.3, which has no holdout by default.",
            "sequence",
            reduction="regression",
        ),
        Flag("--search_task --searn_task", ("sequence",), "The structured prediction task."),
        _declare_option("--search_history_length --searn_history --searn_sequencetask_history", "history"),
        _declare_option("--search_max_bias_ngram_length", "history_ngram"),
        _declare_option("--searn_sequencetask_features --searn_features", "history_cross"),
        Flag(
            "--search_max_quad_ngram_length",
            int,
            "Cross features with n-grams of the previous tags up to this length.",
            references=("history_cross_ngram",),
        ),
        _declare_option("--search_condition_feature_value", "history_value"),
        _declare_list(
            "--search_neighbor_features",
            "neighbor",
            _split_at_commas,
            "Add namespaces of neighboring tokens, as in -1:w,1:w.",
        ),
        Flag(
            "--search_allowed_transitions",
            str,
            "File of allowed tag transitions FROM:TO; 0 is the start.",
            references=("transition",),
        ),
        Flag("--search_rollin", tuple(_TAG_POLICIES), setting="roll_in", parse=_TAG_POLICIES.get),
        Flag("--search_rollout", tuple(_TAG_POLICIES), setting="roll_out", parse=_TAG_POLICIES.get),
        _declare_option("--search_rollout_num_steps", "roll_out_steps"),
        Flag(
            "--search_interpolation",
            ("data", "policy"),
            "Interpolate a mixed policy per token, or after passes.",
        ),
        _declare_option("--search_alpha --searn_alpha", "mix_rate"),
        _declare_option("--search_passes_per_policy --searn_passes_per_policy", "passes_per_policy"),
        _declare_option("--search_beta --searn_beta", "policy_share"),
        _declare_option("--search_subsample_time", "token_sample"),
        _declare_option("--search_perturb_oracle", "perturbation"),
        Flag("--search_linear_ordering", bool, "Train on tokens from left to right, which is the default."),
        Flag("--search_no_caching", bool, "Do not cache predictions, which is the default."),
    ],
    "model": [
        Flag("--initial_regressor -i", str, "Start from this model."),
        Flag("--quiet", bool, "Print no progress."),
        _declare_option("--sparse_weights", "sparse_weights"),
    ],
}


def iter_flags(table: FlagTable) -> Iterator[Flag]:
    for flags in table.values():
        yield from flags


MODEL_FLAGS_BY_NAME = {flag.name: flag for flag in iter_flags(MODEL_FLAGS)}


def parse_flags(
    table: FlagTable, arguments: Sequence[str], unknown_flag_message: str = _UNKNOWN_FLAG_MESSAGE
) -> tuple[dict[str, Any], list[str]]:
    """Return the values of the given flags by name, and the positional arguments."""
    arguments = _normalize_arguments(arguments)
    # Creating every option would take longer than a small job. Short flags may be combined, as in -ck.
    spellings = {argument.partition("=")[0] for argument in arguments}
    spellings |= {
        f"-{letter}" for argument in arguments if re.match("-[^-]", argument) for letter in argument
    }
    options = [
        flag.create_click_option({})
        for flag in iter_flags(table)
        if spellings.intersection(flag.spellings.split())
    ]
    command = click.Command(
        "vw", params=[*options, click.Argument(["positional"], nargs=-1)], add_help_option=False
    )
    try:
        values = command.make_context("vw", list(arguments)).params
    except click.NoSuchOption as error:
        raise SettingsError(unknown_flag_message.format(error.option_name)) from None
    except click.UsageError as error:
        raise SettingsError(error.format_message()) from None
    positional = list(values.pop("positional"))
    return {name: value for name, value in values.items() if value not in (None, ())}, positional


def _normalize_arguments(arguments: Sequence[str]) -> list[str]:
    """Accept older forms: --random_weights with a value, and hyphens in place of underscores."""
    normalized: list[str] = []
    for argument in arguments:
        if normalized[-1:] != ["--random_weights"] or argument not in ("0", "1", "false", "true"):
            normalized.append(re.sub(r"(?<=^--)[\w-]+", lambda match: match[0].replace("-", "_"), argument))
        elif argument in ("0", "false"):
            normalized.pop()
    return normalized


def reject_conflicting_flags(names: Sequence[str]) -> None:
    """Raise if there are several `names`, which are given flags that exclude each other."""
    if len(names) > 1:
        raise SettingsError(f"--{names[0]} and --{names[1]} are mutually exclusive")


class FlagNames(Mapping[str, str]):
    """Maps the option references in library messages to the flags of `table`, for `format_message`.

    Where several flags set an option, those in `flags` are preferred, with their values as given. An option
    that has no flag is named in plain words. `overrides` take precedence.
    """

    def __init__(
        self, table: FlagTable, flags: ParsedFlags | None = None, overrides: FlagMapping | None = None
    ) -> None:
        flags = flags or {}
        candidates: defaultdict[str, list[Flag]] = defaultdict(list)
        for flag in iter_flags(table):
            implied = (f"{setting}={value!r}" for setting, value in flag.implies.items())
            for reference in (flag.setting or flag.name, *implied, *flag.references):
                candidates[reference].append(flag)
        self._names = {"task": "a task flag such as --oaa", "rule='gradient'": "gradient descent"}
        for reference, matches in candidates.items():
            forms = [flag.long_form for flag in [flag for flag in matches if flag.name in flags] or matches]
            self._names[reference] = " or ".join(forms) if "=" in reference else forms[0]
        for task in get_args(TaskName):
            # A given flag is not repeated here, since messages also name its reduction.
            matches = candidates.get(f"task={task!r}", [])
            if not matches or any(flag.name in flags for flag in matches):
                self._names[f"task={task!r}"] = f"the {task} task"
        for flag in iter_flags(table):
            if flag.setting and flag.value_type is not bool and flag.name in flags:
                self._add_given_values(flag, flags[flag.name])
        self._names.update(overrides or {})

    def _add_given_values(self, flag: Flag, value: Any) -> None:
        texts = value if flag.repeated else [value]
        self._names[f"{flag.setting}={flag.parse_value(value)!r}"] = " ".join(
            f"{flag.long_form} {text}" for text in texts
        )
        if flag.repeated:
            for text in texts:
                for item in flag.parse(text):
                    self._names[f"{flag.setting}={item!r}"] = f"{flag.long_form} {text}"

    @override
    def __getitem__(self, reference: str) -> str:
        if reference.isidentifier():
            return self._names.get(reference, reference.replace("_", " "))
        return self._names[reference]

    @override
    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    @override
    def __len__(self) -> int:
        return len(self._names)
