# cython: infer_types=True
"""Exploration strategies, which turn scores into a probability per action. A lower score is better.

Bietti, Agarwal and Langford compare them in "A Contextual Bandit Bake-off", 2021.
"""

import cython
import numpy as np
from cython.cimports.leveret.online.tasks.bandits.workspace import BanditWorkspace
from cython.cimports.leveret.online.weights.random import draw_uniform
from cython.cimports.leveret.vector_math import fast_exp, fmax32, fmin32
from cython.cimports.libc.math import fabsf, pow, sqrt
from cython.cimports.libc.stdint import uint64_t

from leveret.online.config import BanditConfig

_TIE_TOLERANCE = cython.declare(cython.float, 1e-4)  # relative


@cython.cclass
class Explorer:
    """Epsilon-greedy: a uniformly random action with probability `epsilon`, and otherwise the best action."""

    def __init__(self, config: BanditConfig, seed: int, arrays: dict[str, np.ndarray]) -> None:
        self.policy_count, self.epsilon = config.policy_count, config.epsilon
        self.split_ties = config.explorer is not None and config.split_ties
        self.uses_inverse_propensity = True

    def compute_probabilities(self, workspace: BanditWorkspace, decision_count: cython.double) -> cython.int:
        """Set `workspace.probabilities` from `workspace.scores`, after `decision_count` learned decisions."""
        _fill_probabilities(workspace, self.epsilon / workspace.action_count)
        return _add_vote(workspace, 0, 1 - self.epsilon, self.split_ties)

    def draw_update_counts(self, workspace: BanditWorkspace) -> cython.int:
        """Set how often each of the leading policies learns this decision, and return their number."""
        workspace.update_counts[0] = 1
        return 1


@cython.cclass
class ExploreFirst(Explorer):
    """Uniformly random for the first `explore_first` decisions, and greedy afterward."""

    random_decision_count: cython.double

    def __init__(self, config: BanditConfig, seed: int, arrays: dict[str, np.ndarray]) -> None:
        super().__init__(config, seed, arrays)
        self.random_decision_count = config.explore_first

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_probabilities(self, workspace: BanditWorkspace, decision_count: cython.double) -> cython.int:
        if decision_count < self.random_decision_count:
            return _fill_probabilities(workspace, 1.0 / workspace.action_count)
        _fill_probabilities(workspace, 0)
        _add_vote(workspace, 0, 1, False)
        return _project_to_floor(workspace, self.epsilon, True)


@cython.cclass
class SoftmaxExplorer(Explorer):
    """probability ∝ exp(-sharpness·score), where the sharpness grows as decision_count**sharpening."""

    sharpness: cython.double
    sharpening: cython.double

    def __init__(self, config: BanditConfig, seed: int, arrays: dict[str, np.ndarray]) -> None:
        super().__init__(config, seed, arrays)
        self.sharpness, self.sharpening = config.sharpness, config.sharpening

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_probabilities(self, workspace: BanditWorkspace, decision_count: cython.double) -> cython.int:
        sharpness: cython.float = self.sharpness * pow(decision_count, self.sharpening)
        min_score = workspace.scores[_find_best_action(workspace, 0) * workspace.head_count]
        total: cython.float = 0
        for action_index in range(workspace.action_count):
            workspace.probabilities[action_index] = fast_exp(
                sharpness * (min_score - workspace.scores[action_index * workspace.head_count])
            )
            total += workspace.probabilities[action_index]
        for action_index in range(workspace.action_count):
            workspace.probabilities[action_index] /= total
        return _project_to_floor(workspace, self.epsilon, True)


@cython.cclass
class SquareCBExplorer(SoftmaxExplorer):
    """probability = 1/(action count + sharpness·score gap to the best action), which gets the remainder.

    Foster and Rakhlin, "Beyond UCB", 2020. Its guarantee assumes unweighted regression on the observed costs.
    """

    def __init__(self, config: BanditConfig, seed: int, arrays: dict[str, np.ndarray]) -> None:
        super().__init__(config, seed, arrays)
        self.uses_inverse_propensity = False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_probabilities(self, workspace: BanditWorkspace, decision_count: cython.double) -> cython.int:
        sharpness: cython.float = self.sharpness * pow(decision_count, self.sharpening)
        best = _find_best_action(workspace, 0)
        total: cython.float = 0
        for action_index in range(workspace.action_count):
            gap = (
                workspace.scores[action_index * workspace.head_count]
                - workspace.scores[best * workspace.head_count]
            )
            workspace.probabilities[action_index] = 1 / (workspace.action_count + sharpness * gap)
            total += workspace.probabilities[action_index]
        workspace.probabilities[best] += 1 - total
        return _project_to_floor(workspace, self.epsilon, True)


@cython.cclass
class BagExplorer(Explorer):
    """Online bagging: policies vote, and each learns a decision a Poisson number of times (Oza and Russell, 2001)."""

    random_state: cython.pointer[uint64_t]
    keeps_greedy_policy: cython.bint

    def __init__(self, config: BanditConfig, seed: int, arrays: dict[str, np.ndarray]) -> None:
        super().__init__(config, seed, arrays)
        self.keeps_greedy_policy = config.keep_greedy_policy
        arrays["bag_random"] = np.array([seed], np.uint64)
        view: uint64_t[::1] = arrays["bag_random"]
        self.random_state = cython.address(view[0])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_probabilities(self, workspace: BanditWorkspace, decision_count: cython.double) -> cython.int:
        _fill_probabilities(workspace, 0)
        for policy in range(self.policy_count):
            _add_vote(workspace, policy, 1.0 / self.policy_count, self.split_ties)
        return _project_to_floor(workspace, self.epsilon, True)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def draw_update_counts(self, workspace: BanditWorkspace) -> cython.int:
        for policy in range(self.policy_count):
            is_greedy: cython.bint = self.keeps_greedy_policy and policy == 0
            workspace.update_counts[policy] = (
                1 if is_greedy else _draw_poisson(draw_uniform(self.random_state))
            )
        return self.policy_count


@cython.cclass
class CoverExplorer(Explorer):
    """Online cover: policies vote, and each gets a bonus for actions that the earlier policies rarely choose.

    Agarwal et al., "Taming the Monster", 2014. With `decay_epsilon`, the minimum probability decreases over time.
    """

    diversity: cython.float
    decays_epsilon: cython.bint
    explores_unchosen: cython.bint
    ignores_first_ties: cython.bint

    def __init__(self, config: BanditConfig, seed: int, arrays: dict[str, np.ndarray]) -> None:
        super().__init__(config, seed, arrays)
        self.diversity, self.decays_epsilon = config.diversity, config.decay_epsilon
        self.explores_unchosen, self.has_bonuses = config.explore_unchosen_actions, True
        self.ignores_first_ties = config.cover_ignores_first_ties

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_probabilities(self, workspace: BanditWorkspace, decision_count: cython.double) -> cython.int:
        count = workspace.action_count
        epsilon: cython.float = (
            fmin32(1, sqrt(count / decision_count)) if self.decays_epsilon else self.epsilon
        )
        floor = epsilon / count
        _fill_probabilities(workspace, 0)
        _add_vote(workspace, 0, 1.0 / self.policy_count, self.split_ties)
        surplus: cython.float = 0
        if self.ignores_first_ties:
            surplus = (
                floor * (count - 1) + 1.0 / self.policy_count - _sum_floored_probabilities(workspace, floor)
            )
        for policy in range(1, self.policy_count):
            total = _sum_floored_probabilities(workspace, floor) + surplus
            for action_index in range(count):
                smoothed = fmax32(workspace.probabilities[action_index], floor) / total
                bonus = self.diversity * (floor / smoothed if smoothed else total)
                workspace.bonuses[action_index * workspace.head_count + policy] = bonus
            _add_vote(workspace, policy, 1.0 / self.policy_count, self.split_ties)
        return _project_to_floor(workspace, epsilon, self.explores_unchosen)


EXPLORERS: dict[str | None, type[Explorer]] = {
    None: Explorer,
    "epsilon": Explorer,
    "first": ExploreFirst,
    "softmax": SoftmaxExplorer,
    "squarecb": SquareCBExplorer,
    "bag": BagExplorer,
    "cover": CoverExplorer,
}


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _fill_probabilities(workspace: BanditWorkspace, probability: cython.float) -> cython.int:
    for action_index in range(workspace.action_count):
        workspace.probabilities[action_index] = probability
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sum_floored_probabilities(workspace: BanditWorkspace, floor: cython.float) -> cython.float:
    total: cython.float = 0
    for action_index in range(workspace.action_count):
        total += fmax32(workspace.probabilities[action_index], floor)
    return total


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _find_best_action(workspace: BanditWorkspace, policy: cython.Py_ssize_t) -> cython.Py_ssize_t:
    scores = workspace.scores + policy
    best: cython.Py_ssize_t = 0
    for action_index in range(1, workspace.action_count):
        if scores[action_index * workspace.head_count] < scores[best * workspace.head_count]:
            best = action_index
    return best


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _add_vote(
    workspace: BanditWorkspace, policy: cython.Py_ssize_t, probability: cython.float, split_ties: cython.bint
) -> cython.int:
    """Add `probability` to the policy's best action or, with `split_ties`, divide it among the tied actions."""
    best = _find_best_action(workspace, policy)
    if not split_ties:
        workspace.probabilities[best] += probability
        return 0
    scores = workspace.scores + policy
    min_score = scores[best * workspace.head_count]
    max_tied_score = min_score + 2 * _TIE_TOLERANCE * fabsf(min_score)
    tie_count: cython.int = 0
    for action_index in range(workspace.action_count):
        tie_count += scores[action_index * workspace.head_count] <= max_tied_score
    for action_index in range(workspace.action_count):
        workspace.probabilities[action_index] += (
            probability / tie_count if scores[action_index * workspace.head_count] <= max_tied_score else 0
        )
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _project_to_floor(
    workspace: BanditWorkspace, epsilon: cython.float, includes_zeros: cython.bint
) -> cython.int:
    """Project onto the distributions with at least epsilon/action count per action (Michelot's algorithm)."""
    if epsilon == 0:
        return 0
    probabilities = workspace.probabilities
    support_size: cython.Py_ssize_t = 0
    for action_index in range(workspace.action_count):
        support_size += includes_zeros or probabilities[action_index] > 0
    floor: cython.double = epsilon / support_size
    shift: cython.double = 0
    for _ in range(support_size):
        above_count: cython.Py_ssize_t = 0
        excess: cython.double = 0
        for action_index in range(workspace.action_count):
            if probabilities[action_index] - shift > floor:
                above_count += 1
                excess += probabilities[action_index] - floor
        if above_count == 0 or (excess - (1 - epsilon)) / above_count <= shift:
            break
        shift = (excess - (1 - epsilon)) / above_count
    for action_index in range(workspace.action_count):
        if includes_zeros or probabilities[action_index] > 0:
            probabilities[action_index] = max(probabilities[action_index] - shift, floor)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _draw_poisson(draw: cython.double) -> cython.int:
    """Convert a uniform `draw` to a Poisson variate with mean 1."""
    count: cython.int = 0
    probability: cython.double = 0.36787944117144233
    while draw > probability:
        draw -= probability
        count += 1
        probability /= count
    return count
