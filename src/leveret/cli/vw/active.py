"""`leveret vw --active`, for both the server and the simulation."""

from leveret.errors import SettingsError
from leveret.online.active.learner import ActiveLearner, convert_mellowness_to_fraction
from leveret.online.learner import Learner
from leveret.online.model import Model
from leveret.online.vw.flags import ParsedFlags


def create_active_learner(learner: Learner, flags: ParsedFlags) -> ActiveLearner:
    if "testonly" in flags or flags.get("passes", 1) > 1:
        raise SettingsError("active learning trains in a single pass; omit -t and --passes")
    return ActiveLearner(
        Model.from_learner(learner), convert_mellowness_to_fraction(flags.get("mellowness", 1.0))
    )
