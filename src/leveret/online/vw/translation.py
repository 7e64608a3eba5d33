"""Creates the learner that a Vowpal Wabbit command line describes, new or from a saved model."""

import shlex

from leveret.errors import ModelError, SettingsError
from leveret.io.model_file import VW_KIND
from leveret.online.learner import Learner
from leveret.online.overrides import create_masked_learner
from leveret.online.serialization import read_online_model, restore_learner
from leveret.online.settings import Settings
from leveret.online.vw.flags import MODEL_FLAGS, FlagNames, ParsedFlags, parse_flags
from leveret.online.vw.flags_to_settings import compute_overrides, create_new_learner
from leveret.reporting.messages import format_message

_UNKNOWN_FLAG_MESSAGE = (
    "{} is not a supported model flag; pass data, passes and files to the model's methods, "
    "or run `leveret vw`"
)
_FLAGS_NEEDING_OPTIMIZER_STATE = {
    "final_regressor",
    "readable_model",
    "invert_hash",
    "feature_mask",
    "active",
}


def create_learner_from_command_line(command_line: str) -> Learner:
    """Create a learner from model flags. Error messages name those flags, not the settings behind them."""
    flags, positional = parse_flags(MODEL_FLAGS, shlex.split(command_line), _UNKNOWN_FLAG_MESSAGE)
    if positional:
        raise SettingsError(f"{positional[0]!r} is not a flag; pass data to the model's learn method")
    flag_names = FlagNames(MODEL_FLAGS, flags)
    try:
        return create_learner_from_flags(flags)
    except (SettingsError, ModelError) as error:
        raise type(error)(format_message(str(error), flag_names)) from None


def create_learner_from_flags(flags: ParsedFlags) -> Learner:
    if "initial_regressor" in flags:
        learner = _load_learner(flags["initial_regressor"], flags)
    else:
        learner = create_new_learner(flags)
    if "feature_mask" in flags:
        return create_masked_learner(learner, _load_learner(flags["feature_mask"], {}))
    return learner


def _load_learner(path: str, flags: ParsedFlags) -> Learner:
    stored = read_online_model(path)
    if stored.kind == VW_KIND:
        from leveret.online.vw.importing import import_vw_model  # noqa: PLC0415 (start-up time)

        return import_vw_model(stored, flags)
    with stored.translate_errors():
        stored_settings = Settings.from_header(stored.header["settings"])
    inference_only = "testonly" in flags and not flags.keys() & _FLAGS_NEEDING_OPTIMIZER_STATE
    return restore_learner(stored, compute_overrides(flags, stored_settings), inference_only=inference_only)
