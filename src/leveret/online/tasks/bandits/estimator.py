# cython: infer_types=True
"""Turns the cost c of the logged action, chosen with probability p, into regression targets for the heads.

- mtr regresses on c for the logged action, with importance 1/p.
- dm does the same with importance 1.
- ips updates every action: the target is c/p for the logged action and 0 for the others.
- dr updates every action: the target is a regressor's estimate e, or e + (c - e)/p for the logged action.

Dudík, Langford and Li, "Doubly Robust Policy Evaluation and Learning", 2011.
"""

import cython
import numpy as np
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.online.tasks.bandits.cost_scaler import CostScaler
from cython.cimports.leveret.online.tasks.bandits.heads import MultiHeadTask
from cython.cimports.leveret.online.tasks.bandits.workspace import BanditWorkspace
from cython.cimports.leveret.vector_math import fmax32, sigmoid

from leveret.online.config import ModelConfig
from leveret.online.tasks.bandits.explorers import EXPLORERS


@cython.final
@cython.cclass
class CostEstimator:
    def __init__(self, config: ModelConfig, arrays: dict[str, np.ndarray]) -> None:
        """Adds its state to `arrays`, the scorer's stored arrays."""
        bandit = config.bandit
        assert bandit is not None
        self.explorer = EXPLORERS[bandit.explorer](bandit, config.seed, arrays)
        self.scaler = CostScaler(config, arrays)
        self.min_probability = bandit.min_probability
        self.typical_weight = 4 if bandit.scale_importance_weights else 1
        self.is_mtr, self.is_dm = bandit.estimator == "mtr", bandit.estimator == "dm"
        self.is_vw_legacy, self.evaluates_only = bandit.is_vw_legacy, bandit.evaluate_given_actions
        self.updates_all_actions = not (self.is_mtr or (self.is_dm and not bandit.dm_updates_all_actions))
        arrays["decisions"] = np.zeros(1 + 2 * self.explorer.policy_count)
        view: cython.double[::1] = arrays["decisions"]
        self.counts = cython.address(view[0])

    def learn(
        self, task: MultiHeadTask, workspace: BanditWorkspace, batch: Batch, cost: cython.float
    ) -> cython.int:
        """The scores and probabilities in `workspace` must be set."""
        self.counts[0] += 1
        # Actions that the logging policy favors count less, so that the scale does not drift as it improves.
        weight = workspace.line.importance / fmax32(workspace.line.label * workspace.action_count, 1)
        self.scaler.observe_cost(cost, weight, task.scorer)
        target = self.scaler.to_target(cost)
        workspace.clear_targets()
        # The order is Vowpal Wabbit's.
        updates_cover_first: cython.bint = not (self.is_mtr or self.is_vw_legacy)
        if self.explorer.has_bonuses and updates_cover_first:
            self._update_cover_policies(task, workspace, batch, target)
        if task.head_count > task.policy_count:
            self._update_regressor(task, workspace, batch, target)
        if self.evaluates_only:
            return 0
        self._estimate_costs(task, workspace, target)
        self._update_policies(task, workspace, batch, target)
        if self.explorer.has_bonuses and not updates_cover_first:
            self._update_cover_policies(task, workspace, batch, target)
        return 0

    def _update_regressor(
        self, task: MultiHeadTask, workspace: BanditWorkspace, batch: Batch, target: cython.float
    ) -> cython.int:
        """As in Vowpal Wabbit, the actions after the logged one are scored again after the update."""
        cell_index = workspace.logged_index * task.head_count + task.policy_count
        workspace.targets[cell_index] = target
        workspace.importances[cell_index] = workspace.line.importance / workspace.line.label
        task.apply_updates(workspace, batch)
        return task.score_actions(workspace, batch, workspace.logged_index + 1, cython.NULL)

    def _estimate_costs(
        self, task: MultiHeadTask, workspace: BanditWorkspace, target: cython.float
    ) -> cython.void:
        for action_index in range(workspace.action_count):
            workspace.costs[action_index] = (
                workspace.estimates[action_index] if task.head_count > task.policy_count else 0
            )
        probability = 1 if self.is_dm else fmax32(workspace.line.label, self.min_probability)
        workspace.costs[workspace.logged_index] += (
            target - workspace.costs[workspace.logged_index]
        ) / probability

    def _update_policies(
        self, task: MultiHeadTask, workspace: BanditWorkspace, batch: Batch, target: cython.float
    ) -> cython.int:
        policy_count = self.explorer.draw_update_counts(workspace)
        max_update_count: cython.int = 0
        for policy in range(policy_count):
            max_update_count = max(max_update_count, workspace.update_counts[policy])
        for repetition in range(max_update_count):
            for policy in range(policy_count):
                if repetition >= workspace.update_counts[policy]:
                    continue
                if self.updates_all_actions:
                    for action_index in range(workspace.action_count):
                        workspace.targets[action_index * task.head_count + policy] = workspace.costs[
                            action_index
                        ]
                        workspace.importances[action_index * task.head_count + policy] = (
                            workspace.line.importance
                        )
                else:
                    cell_index = workspace.logged_index * task.head_count + policy
                    workspace.targets[cell_index] = target
                    workspace.importances[cell_index] = self._compute_importance(workspace, policy)
                    if self.scaler.is_logistic:
                        _binarize_target(workspace, cell_index)
            task.apply_updates(workspace, batch)
        return 0

    def _compute_importance(self, workspace: BanditWorkspace, policy: cython.Py_ssize_t) -> cython.float:
        """For mtr it is scaled so that a uniform log has `typical_weight`, for any number of actions."""
        weight = workspace.line.importance
        if self.is_dm:
            return weight / workspace.line.label if self.is_vw_legacy else weight
        counts = self.counts + 1 + 2 * policy
        counts[0] += 1
        counts[1] += workspace.action_count
        if self.explorer.uses_inverse_propensity:
            weight /= fmax32(workspace.line.label, self.min_probability)
        return weight * min(self.typical_weight * counts[0] / counts[1], 1)

    def _update_cover_policies(
        self, task: MultiHeadTask, workspace: BanditWorkspace, batch: Batch, target: cython.float
    ) -> cython.int:
        if self.is_vw_legacy:
            task.score_actions(workspace, batch, 0, cython.NULL)
        self._estimate_costs(task, workspace, target)
        for action_index in range(workspace.action_count):
            for policy in range(1, task.policy_count):
                cell_index = action_index * task.head_count + policy
                workspace.targets[cell_index] = (
                    workspace.costs[action_index] - workspace.bonuses[cell_index] + self.is_vw_legacy
                )
                workspace.importances[cell_index] = workspace.line.importance
        return task.apply_updates(workspace, batch)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _binarize_target(workspace: BanditWorkspace, cell_index: cython.Py_ssize_t) -> cython.void:
    """Logistic loss requires -1 or 1. Replace a target between them, and rescale to keep the gradient."""
    target = workspace.targets[cell_index]
    predicted = 2 * sigmoid(workspace.scores[cell_index]) - 1
    if -1 < target < 1:
        workspace.targets[cell_index] = 1 if target > predicted else -1
        workspace.importances[cell_index] *= (target - predicted) / (
            workspace.targets[cell_index] - predicted
        )
