"""Converts Vowpal Wabbit's flags to settings. Each behavior in which it differs from Leveret is a setting."""

import re
from pathlib import Path
from typing import Any

from leveret.errors import SettingsError
from leveret.online.config import EXPLORER_OPTIONS
from leveret.online.learner import Learner
from leveret.online.settings import MAX_CLASSES, MAX_ROLL_OUT_STEPS, Settings
from leveret.online.spec import ModelSpec
from leveret.online.vw.flags import MODEL_FLAGS_BY_NAME, ParsedFlags, reject_conflicting_flags

type Options = dict[str, Any]

_VW_DEFAULTS: Options = {
    "task": "regression",
    "bits": 18,
    "loss": "squared",
    "link": "identity",
    "label_center": 0.0,
    "label_scale": 1.0,
    "groups_by_initial": True,
    "classes_share_bits": True,
    "classes_share_penalty": True,
    "clip_to_labels": True,
    "joins_json_strings": True,
    "penalize_intercept": True,
    "network_per_output": True,
    "bets_lag": True,
}
# Each tag has all 2**bits slots: sharing them, as Vowpal Wabbit does, only adds collisions here.
_SEARCH_DEFAULTS: Options = {"roll_in": "mix", "mix_rate": 1e-10, "classes_share_bits": False}
_EXPLORER_DEFAULTS: dict[str, Options] = {
    "softmax": {"sharpness": 1.0, "sharpening": 0.0},
    "squarecb": {"sharpness": 10.0, "sharpening": 0.5},
    "cover": {"diversity": 1.0, "explores_unchosen": True},
}
_BANDIT_TASKS = ("bandit", "candidate-bandit")
_UPDATE_OPTIONS = ("adaptive", "normalized", "invariant")


def create_new_learner(flags: ParsedFlags, **overrides: Any) -> Learner:
    """Return an untrained learner with Vowpal Wabbit's defaults, changed by `flags` and then by `overrides`."""
    options = _VW_DEFAULTS | _get_conditional_defaults(flags) | _convert_flags(flags) | overrides
    learner = ModelSpec.from_options({}, Settings(**_infer_binary_task(options, flags))).create_learner()
    assert learner is not None
    return learner


def compute_overrides(flags: ParsedFlags, stored: Settings) -> Options:
    """Return the changes that `flags` make to a saved model with the `stored` settings."""
    changes = _convert_flags(flags)
    has_default_numbering = changes.pop("classes_may_start_at_zero", False)
    if "classes" in changes and changes["task"] == stored.task:
        stored_count, class_count = len(stored.classes), len(changes["classes"])
        if class_count != stored_count:
            raise SettingsError(
                f"the model was trained with {stored_count:,} classes, which cannot change to {class_count:,}; "
                "omit the task flag, or train a new model"
            )
        if has_default_numbering:
            del changes["classes"]
    if stored.task in _BANDIT_TASKS and changes.get("task") == stored.task:
        for name in _find_retained_bandit_options(changes, flags, stored):
            del changes[name]
    if "cross" in changes:
        changes["cross"] = list(dict.fromkeys([*stored.cross, *changes["cross"]]))
    if stored.task == "regression" and "task" not in changes:
        changes = _infer_binary_task({"task": "regression", "loss": stored.loss, **changes}, flags)
    if "binary" in flags:
        changes["prediction"] = "decision"
    return changes


def _get_conditional_defaults(flags: ParsedFlags) -> Options:
    defaults: Options = {"activation": "tanh"} if "nn" in flags else {}
    if flags.keys() & {"search", "searn"}:
        defaults |= _SEARCH_DEFAULTS
    if "ftrl" in flags:
        defaults |= {"ftrl_alpha": 0.5, "ftrl_beta": 1.0}
    # An explicit update that is not both adaptive and normalized has a higher default learning rate.
    if flags.keys() & {"sgd", *_UPDATE_OPTIONS} and not {"adaptive", "normalized"} <= flags.keys():
        defaults["learning_rate"] = 10.0
        defaults["initial_t"] = 0.0 if flags.keys() & {"adaptive", "normalized"} else 1.0
    return defaults


def _infer_binary_task(options: Options, flags: ParsedFlags) -> Options:
    """Vowpal Wabbit's base learner is a binary classifier if its loss or --binary implies that."""
    if options["task"] == "regression" and ("binary" in flags or options["loss"] in ("logistic", "hinge")):
        prediction = "decision" if "binary" in flags else "scores"
        return {"prediction": prediction, **options, "task": "binary", "classes": ("-1", "1")}
    return options


def _convert_flags(flags: ParsedFlags) -> Options:
    """Return the options that `flags` set: those of the table, then those that depend on several flags."""
    for setting in ("rule", "weight_draw"):
        reject_conflicting_flags(_find_implying_flags(flags, setting))
    if "meanfield" in flags and not flags.keys() & {"nn", "initial_regressor"}:
        raise SettingsError("--meanfield requires --nn")
    options = _apply_flag_table(flags)
    if flags.keys() & {"sgd", *_UPDATE_OPTIONS}:
        options |= {name: name in flags for name in _UPDATE_OPTIONS}
    if options.get("loss") == "classic":
        options |= {"loss": "squared", "invariant": False}
    if "rank" in flags:
        options["factor_l2"] = options.pop("l2", 0.0)
    if "lrq" in flags:
        options["factorize"] = tuple(dict.fromkeys(options["factorize"]))
    return _get_bandit_defaults(flags) | options | _convert_search_flags(flags) | _convert_task_flags(flags)


def _apply_flag_table(flags: ParsedFlags) -> Options:
    options: Options = {}
    for name, flag in MODEL_FLAGS_BY_NAME.items():
        if name in flags:
            options.update(flag.implies)
            if flag.setting:
                value = flag.parse_value(flags[name])
                options[flag.setting] = (*options.get(flag.setting, ()), *value) if flag.repeated else value
    return options


def _find_implying_flags(flags: ParsedFlags, setting: str) -> list[str]:
    """Return the names of the given flags that set `setting` to a constant."""
    return [name for name, flag in MODEL_FLAGS_BY_NAME.items() if name in flags and setting in flag.implies]


def _find_task_flag(flags: ParsedFlags) -> str | None:
    names = _find_implying_flags(flags, "task")
    if {"cb_adf", "cb_explore_adf"} <= flags.keys():  # Vowpal Wabbit adds the first to the second
        names.remove("cb_adf")
    reject_conflicting_flags([*names, "binary"] if "binary" in flags else names)
    return names[0] if names else None


def _get_task(task_flag: str | None) -> object:
    return task_flag and MODEL_FLAGS_BY_NAME[task_flag].implies["task"]


def _convert_task_flags(flags: ParsedFlags) -> Options:
    """Return the classes of a supervised task."""
    name = _find_task_flag(flags)
    task, naming_flags = _get_task(name), flags.keys() & {"named_labels", "indexing"}
    if name is None or task in ("candidates", *_BANDIT_TASKS):
        if naming_flags:
            raise SettingsError(f"--{min(naming_flags)} requires a number of classes, such as --oaa K")
        return {"reduction": "classifier"} if flags.get("csoaa_ldf") in ("mc", "multiline-classifier") else {}
    classes = _number_classes(flags, name, first=int(flags.get("indexing", task != "multilabel")))
    if "named_labels" in flags:
        classes = flags["named_labels"].split(",")
        if len(classes) != flags[name]:
            raise SettingsError(f"--{name} {flags[name]} requires as many --named_labels, got {len(classes)}")
    return {
        "classes": classes,
        "classes_may_start_at_zero": name in ("oaa", "csoaa", "wap") and not naming_flags,
    }


def _number_classes(flags: ParsedFlags, task_flag: str, first: int) -> list[str]:
    count = flags[task_flag]
    if not 1 <= count <= MAX_CLASSES:
        raise SettingsError(f"--{task_flag} must be from 1 to {MAX_CLASSES:,}, got {count}")
    return [str(first + index) for index in range(count)]


def _get_bandit_defaults(flags: ParsedFlags) -> Options:
    """Return the options that follow from the flags for a bandit's task and explorer. Other flags override them."""
    name, explorers = _find_task_flag(flags), _find_implying_flags(flags, "explore")
    reject_conflicting_flags(explorers)
    if name is None or _get_task(name) not in _BANDIT_TASKS:
        if bandit_flags := flags.keys() & {*explorers, "cb_force_legacy"}:
            raise SettingsError(
                f"--{min(bandit_flags)} requires a bandit; add --cb_explore K or --cb_explore_adf"
            )
        return {}
    if "eval" in flags and (name != "cb" or flags.get("cb_type") == "dm"):
        raise SettingsError("--eval requires --cb K and an unbiased --cb_type: dr or ips")
    is_legacy = bool(flags.keys() & {"cb_force_legacy", "eval"})
    options: Options = {"dialect": "vw-legacy" if is_legacy else "vw", "standardizes_costs": False}
    if _get_task(name) == "bandit":
        options["classes"] = _number_classes(flags, name, first=1)
    elif is_legacy:
        raise SettingsError(f"--cb_force_legacy is not supported with --{name}; omit it")
    else:
        options |= {"cross_actions": False, "joins_json_strings": True}
    if is_legacy:
        options["estimator"] = "dr"
    if name in ("cb_explore", "cb_explore_adf"):
        options |= _get_explorer_defaults(
            flags, explorers[0] if explorers else "epsilon", is_legacy=is_legacy
        )
    elif explorers:
        raise SettingsError(f"--{explorers[0]} requires --cb_explore K or --cb_explore_adf, got --{name}")
    return options


def _get_explorer_defaults(flags: ParsedFlags, explorer: str, *, is_legacy: bool) -> Options:
    for name, flag in MODEL_FLAGS_BY_NAME.items():
        if name in flags and flag.requires not in (None, explorer):
            raise SettingsError(f"--{name} requires --{flag.requires}")
    options = {"explore": explorer, **_EXPLORER_DEFAULTS.get(explorer, {})}
    if is_legacy and explorer in ("epsilon", "bag", "cover"):
        options["shares_ties"] = False
    return options


def _find_retained_bandit_options(changes: Options, flags: ParsedFlags, stored: Settings) -> set[str]:
    """Repeating a saved bandit's task flag must not reset its dialect, estimator or explorer to the defaults."""
    retained = {"standardizes_costs", "cross_actions", "joins_json_strings"}
    if "cb_force_legacy" not in flags:
        retained.add("dialect")
    if "cb_type" not in flags:
        retained.add("estimator")
    if stored.explore and set(_find_implying_flags(flags, "explore")) <= {stored.explore}:
        retained.update(["explore", *EXPLORER_OPTIONS])
    return retained & {name for name, value in _get_bandit_defaults(flags).items() if changes[name] == value}


def _convert_search_flags(flags: ParsedFlags) -> Options:
    """Convert the flags for sequences, of release 7 (Searn) or 9 (search), that the table alone does not cover."""
    search_flags = [name for name in flags if name.startswith(("search_", "searn_"))]
    if search_flags and not flags.keys() & {"search", "searn", "initial_regressor"}:
        raise SettingsError(f"--{min(search_flags)} requires --search K")
    options: Options = {}
    if flags.get("search_interpolation") == "policy":
        options["passes_per_policy"] = flags.get("search_passes_per_policy", 1)
    elif "search_interpolation" in flags and "search_passes_per_policy" in flags:
        raise SettingsError("--search_passes_per_policy is not supported with --search_interpolation data")
    if flags.get("search_max_quad_ngram_length"):
        options["history_cross"] = flags.get("search_history_length", 1)
        options["history_cross_ngram"] = flags["search_max_quad_ngram_length"]
    if flags.get("search_rollout_num_steps") == 0:  # no limit
        options["roll_out_steps"] = MAX_ROLL_OUT_STEPS
    if "search_allowed_transitions" in flags:
        options["transition"] = _read_transitions(flags["search_allowed_transitions"])
    return options


def _read_transitions(path: str) -> list[str]:
    """Read FROM:TO pairs, in which 0 is the start of a sequence."""
    return [re.sub(r"^0:", ":", pair) for pair in Path(path).read_text("utf-8-sig", "replace").split()]
