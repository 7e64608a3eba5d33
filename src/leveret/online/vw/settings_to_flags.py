"""Converts settings to the flags that a Vowpal Wabbit model stores, in its binary and its readable form."""

import re
from typing import NamedTuple

from leveret.data.config import encode_namespace, parse_affix
from leveret.online.config import WILDCARD, FeatureConfig
from leveret.online.features.plan import FeaturePlan
from leveret.online.settings import Settings
from leveret.online.vw.binary_format import StoredFlag
from leveret.online.vw.flags import MODEL_FLAGS_BY_NAME, Flag

_EXPORTABLE_TASK_FLAGS = ("oaa", "ect", "multilabel_oaa", "csoaa", "csoaa_ldf", "wap_ldf")
# These have the weight layout of another reduction, whose flag they take.
_EQUIVALENT_REDUCTIONS: dict[tuple[str | None, str | None], str] = {
    ("multiclass", "softmax"): "one-against-all",
    ("candidates", "classifier"): "regression",
}
_EXPLORER_FLAGS = (
    *("epsilon", "first_only", "first", "softmax", "lambda"),
    *("squarecb", "gamma_scale", "gamma_exponent", "bag", "cover"),
)


class ConvertedSettings(NamedTuple):
    flags: list[StoredFlag]
    export_errors: list[str]  # reasons why Vowpal Wabbit would not predict the same with these flags


def convert_settings(settings: Settings) -> ConvertedSettings:
    """Return the flags that determine how the weights are used to predict."""
    converter = _SettingsConverter(settings)
    converter.add_task_flags()
    converter.add_feature_flags()
    converter.add_scorer_flags()
    converter.add_table_flags("noconstant", "inpass", "chain_hash", "hash", "hash_seed", "link")
    return ConvertedSettings(converter.flags, converter.errors)


def list_unstored_flags(settings: Settings) -> list[str]:
    """Return the flags that predictions depend on, but that Vowpal Wabbit takes only from its command line."""
    flags = [
        f"--{name}" for name, _ in _select_flags(settings, "permutations", "leave_duplicate_interactions")
    ]
    for count, _, namespace in (limit.partition(":") for limit in settings.feature_limit):
        flags.append(f"--feature_limit {namespace[:1]}{count}")
    if settings.reduction not in (None, "softmax"):
        flags += [f"--{name}" for name, _ in _select_flags(settings, "probabilities", "scores")]
        if settings.prediction == "probabilities":
            flags.append("--loss_function logistic")
    return flags


def _select_flags(settings: Settings, *names: str) -> list[StoredFlag]:
    """Return those of the named flags that apply to `settings` according to the flag table, with their values."""
    selected = []
    for name in names:
        flag = MODEL_FLAGS_BY_NAME[name]
        value = getattr(settings, flag.setting) if flag.setting else True
        if value is not None and value is not False and _matches_settings(flag, settings):
            selected.append(StoredFlag(name, None if value is True else str(value)))
    return selected


def _matches_settings(flag: Flag, settings: Settings) -> bool:
    if flag.requires and not _matches_settings(MODEL_FLAGS_BY_NAME[flag.requires], settings):
        return False
    return all(getattr(settings, name) == value for name, value in flag.implies.items())


class _SettingsConverter:
    def __init__(self, settings: Settings) -> None:
        self.flags: list[StoredFlag] = []
        self.errors: list[str] = []
        self._settings = settings
        self._plan = FeaturePlan(FeatureConfig.from_settings(settings))
        self._group_by_initial: dict[bytes, int] = {}

    def add_flag(self, name: str, value: object = None) -> None:
        self.flags.append(StoredFlag(name, None if value is None else str(value)))

    def add_table_flags(self, *names: str) -> None:
        self.flags += _select_flags(self._settings, *names)

    def add_task_flags(self) -> None:
        settings = self._settings
        if settings.task in ("regression", "binary"):
            if settings.prediction == "decision":
                self.add_flag("binary")
            return
        if settings.task == "candidate-bandit":
            self._add_candidate_bandit_flags()
            return
        name = self._find_task_flag()
        if name not in _EXPORTABLE_TASK_FLAGS:
            reduction = f" with `reduction={settings.reduction!r}`" if settings.reduction else ""
            self.errors.append(f"`task={settings.task!r}`{reduction} cannot be exported")
        if settings.task == "bandit":
            self.add_flag("cb_explore" if settings.explore else "cb", len(settings.classes))
            self.add_table_flags("cb_force_legacy", "cb_type", *_EXPLORER_FLAGS)
        elif name and settings.task == "candidates":
            self.add_flag(name, "multiline-classifier" if settings.reduction == "classifier" else "multiline")
            self.add_table_flags("csoaa_rank")
        elif name:
            self._add_class_flags(name)

    def _find_task_flag(self) -> str | None:
        task, reduction = self._settings.task, self._settings.reduction
        implied = {"task": task, "reduction": _EQUIVALENT_REDUCTIONS.get((task, reduction), reduction)}
        return next((name for name, flag in MODEL_FLAGS_BY_NAME.items() if flag.implies == implied), None)

    def _add_class_flags(self, task_flag: str) -> None:
        settings = self._settings
        self.add_flag(task_flag, len(settings.classes))
        if settings.errors:
            self.add_table_flags("error")
        first = 0 if settings.task == "multilabel" else 1
        if settings.classes == tuple(map(str, range(first, first + len(settings.classes)))):
            return
        if settings.task == "multilabel":
            self.errors.append("multilabel classes must be numbered from 0")
        if any(re.search(r"[\s,:|]|^-\D", name) for name in settings.classes):
            self.errors.append("a class name contains a space or punctuation")
        self.add_flag("named_labels", ",".join(settings.classes))

    def _add_candidate_bandit_flags(self) -> None:
        settings = self._settings
        if settings.cross_actions or settings.loss == "logistic":
            self.errors.append("a bandit with `cross_actions=True` or `loss='logistic'` cannot be exported")
        if settings.explore == "softmax" and settings.sharpening:
            self.errors.append("its softmax temperature changes over time; set `sharpening=0`")
        self.add_table_flags("cb_adf", "cb_type")
        # Vowpal Wabbit also stores the flags of the reductions below the bandit.
        self.add_flag("csoaa_ldf", "multiline")
        self.add_flag("csoaa_rank")
        self.add_table_flags("cb_explore_adf" if settings.explore else "rank_all", *_EXPLORER_FLAGS)

    def add_feature_flags(self) -> None:
        settings = self._settings
        for cross in self._list_crosses():
            self.add_flag("interactions", self._format_initials(cross))
        for name in ("ngram", "skips"):
            for count, colon, namespace in (value.partition(":") for value in getattr(settings, name)):
                self.add_flag(name, self._format_letter(namespace) + count if colon else count)
        for name in ("ignore", "keep", "ignore_linear"):
            for namespace in getattr(settings, name):
                self.add_flag(name, self._format_initial(namespace))
        for namespace in settings.spelling:
            self.add_flag("spelling", self._format_letter(namespace) if namespace else "_")
        for target, _, source_text in (merge.partition("=") for merge in settings.merge if merge != "="):
            sources = source_text.split(",")
            if not settings.groups_by_initial and {"", WILDCARD} & set(sources):
                self.errors.append("--redefine cannot merge the default namespace")
            self.add_flag("redefine", f"{self._format_initial(target)}:={self._format_initials(sources)}")
        if settings.affix:
            self.add_flag("affix", ",".join(map(self._format_affix, settings.affix)))

    def add_scorer_flags(self) -> None:
        settings = self._settings
        if settings.hidden:
            self.add_table_flags("nn")
        if settings.rank:
            self.add_table_flags("rank")
        for cross, _, rank in (text.rpartition(":") for text in settings.factorize):
            self.add_flag("lrq", self._format_initials(cross.split(",")) + rank)

    def _list_crosses(self) -> list[list[str]]:
        crosses = [[name.strip() for name in cross.split(",")] for cross in self._settings.cross]
        if self._settings.groups_by_initial or self._settings.has_factors:
            return crosses
        # A crossed feature's hash depends on the order of its parts, and full names sort differently from initials.
        if self._plan.has_wildcards:
            self.errors.append(
                "it would expand the wildcards in another order; name the namespaces in `cross`"
            )
            return crosses
        names = {self._plan.get_group(name): name for cross in crosses for name in cross}
        crosses = [[names[group] for group in cross] for cross, _ in self._plan.list_ranked_crosses([])]
        if any(len(set(cross)) < len(cross) and cross != sorted(cross) for cross in crosses):
            self.errors.append("it would reorder a cross that repeats a namespace")
        return crosses

    def _format_affix(self, affix: str) -> str:
        is_prefix, length, namespace = parse_affix(affix)
        letter = self._format_letter(namespace.decode(errors="surrogateescape")) if namespace else ""
        return f"{'+' if is_prefix else '-'}{length}{letter}"

    def _format_initials(self, namespaces: list[str]) -> str:
        return "".join(":" if name.strip() == WILDCARD else self._format_initial(name) for name in namespaces)

    def _format_initial(self, namespace: str) -> str:
        """Return the first byte, by which Vowpal Wabbit identifies a namespace."""
        initial, group = encode_namespace(namespace)[:1] or b" ", self._plan.get_group(namespace)
        if self._group_by_initial.setdefault(initial, group) != group:
            self.errors.append(f"the namespace {namespace!r} has the same first letter as another one")
        return initial.decode() if initial.isalnum() else f"\\x{initial.hex()}"

    def _format_letter(self, namespace: str) -> str:
        """Return the initial for a flag that accepts neither digits nor escapes."""
        initial = self._format_initial(namespace)
        if not initial.isalpha():
            self.errors.append(f"the namespace {namespace!r} does not start with a letter")
        return initial
