"""Maps the weight tables of a scorer to indices in Vowpal Wabbit's single table.

There, each feature has `stride` consecutive indices. An output takes one of them or, in a network, one per hidden
unit and one for the skip connection.
"""

from typing import NamedTuple, Self

import numpy as np

from leveret.online.learner import Learner
from leveret.online.scorers.network import NetworkScorer

_OUTPUT_LAYER_HASH = 533357803


class VWWeightLayout(NamedTuple):
    bits: int
    stride: int
    offsets: dict[str, np.ndarray]  # per feature table, the offset of each output within the stride
    output_layer_indices: (
        np.ndarray | None
    )  # of a network, shape (unit, output); the last unit is the intercept

    @classmethod
    def from_learner(cls, learner: Learner) -> Self:
        """Raise ValueError if the learner's weights have no counterpart in Vowpal Wabbit."""
        settings, output_count = learner.settings, learner.scorer.output_count
        has_own_layout = settings.explore == "cover" or (settings.explore, settings.estimator) == (
            "bag",
            "dr",
        )
        if settings.task == "candidate-bandit" and (settings.hidden or has_own_layout):
            raise ValueError(
                "the weight layouts differ for a bandit with --cover, --nn, or --bag and --cb_type dr"
            )
        unit_count = settings.hidden
        stride = 1 << (output_count * (unit_count + 1) - 1).bit_length()
        # If each class has all the slots, Vowpal Wabbit needs more bits for them.
        bits = settings.bits + (0 if settings.classes_share_bits else stride.bit_length() - 1)
        if not unit_count:
            return cls(bits, stride, {"weights": np.arange(output_count)}, None)
        blocks = np.arange(output_count * (unit_count + 1)).reshape(output_count, unit_count + 1)
        offsets = {"weights": blocks[:, :-1].ravel()}
        if settings.direct:
            offsets["direct"] = blocks[:, -1]
        return cls(bits, stride, offsets, (_OUTPUT_LAYER_HASH + unit_count + blocks.T) % 2**bits)

    def compute_indices(self, table: str, slots: np.ndarray) -> np.ndarray:
        """Return an array of shape (slot, output)."""
        indices: np.ndarray = slots.astype(np.int64)[:, None] * self.stride + self.offsets[table]
        return indices


def get_output_bias_input(learner: Learner) -> float:
    """Return the constant input that a network's output intercept is multiplied by."""
    assert isinstance(learner.scorer, NetworkScorer)
    return learner.scorer.top_bias_input
