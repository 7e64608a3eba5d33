# cython: infer_types=True
"""Maps the heads of a bandit to a scorer. In this default layout, each action is a row and each head an output."""

import cython
from cython.cimports.leveret.data.batch import Batch
from cython.cimports.leveret.online.features.expander import Expander
from cython.cimports.leveret.online.features.row import ALL_OUTPUTS
from cython.cimports.leveret.online.scorers.scorer import Scorer
from cython.cimports.leveret.online.tasks.bandits.workspace import BanditWorkspace
from cython.cimports.leveret.online.tasks.class_names import ClassNames
from cython.cimports.leveret.online.tasks.results import ExampleResult
from cython.cimports.leveret.online.tasks.task import Observer, Task

from leveret.online.config import ModelConfig

# The loop for one output costs about as much as this many lanes.
_LANES_PER_SCALAR_LOOP = cython.declare(cython.int, 4)


@cython.cclass
class MultiHeadTask(Task):
    def __init__(self, config: ModelConfig, scorer: Scorer, classes: ClassNames | None) -> None:
        super().__init__(config, scorer, classes, config.task.prediction)
        self.head_count, self.policy_count = config.bandit.head_count, config.bandit.policy_count
        self.range_follows_targets = config.bandit.standardize_costs and config.scorer.loss != "logistic"

    def create_workspace(self, expander: Expander, observer: Observer | None = None) -> BanditWorkspace:
        return BanditWorkspace(self.head_count, expander, self.scorer.create_scratch(), observer)

    def load_action(
        self,
        workspace: BanditWorkspace,
        batch: Batch,
        action_index: cython.Py_ssize_t,
        result: cython.pointer[ExampleResult],
        update_weights: cython.bint,
    ) -> cython.int:
        line = batch.lines + workspace.actions[action_index]
        return self.load_line(workspace, batch, line, workspace.shared, result, update_weights)

    def score_actions(
        self,
        workspace: BanditWorkspace,
        batch: Batch,
        first: cython.Py_ssize_t,
        result: cython.pointer[ExampleResult],
    ) -> cython.int:
        """Set `workspace.scores` and `workspace.estimates` for the actions from index `first` on."""
        for action_index in range(first, workspace.action_count):
            self.load_action(workspace, batch, action_index, result, False)
            self.score_line(workspace, batch, workspace.line, ALL_OUTPUTS if self.head_count > 1 else 0)
            self.copy_scores(workspace, action_index, 0)
        return 0

    def copy_scores(
        self, workspace: BanditWorkspace, action_index: cython.Py_ssize_t, output: cython.Py_ssize_t
    ) -> cython.void:
        """Copy an action's scores from the outputs at `output`. Without a regressor, the estimate is their mean."""
        predictions = workspace.scratch.predictions + output
        total: cython.float = 0
        for head in range(self.head_count):
            workspace.scores[action_index * self.head_count + head] = workspace.scratch.scores[output + head]
            total += predictions[head]
        has_regressor: cython.bint = self.head_count > self.policy_count
        workspace.estimates[action_index] = (
            predictions[self.policy_count] if has_regressor else total / self.head_count
        )

    def apply_updates(self, workspace: BanditWorkspace, batch: Batch) -> cython.int:
        """Update the scorer with `workspace.targets` and `workspace.importances`, and clear them."""
        for action_index in range(workspace.action_count):
            update_count: cython.Py_ssize_t = 0
            for head in range(self.head_count):
                workspace.scratch.targets[head] = workspace.targets[action_index * self.head_count + head]
                workspace.scratch.importances[head] = workspace.importances[
                    action_index * self.head_count + head
                ]
                update_count += workspace.scratch.importances[head] > 0
            if update_count:
                self.load_action(workspace, batch, action_index, cython.NULL, True)
                self.update_lanes(workspace, update_count)
        workspace.clear_targets()
        return 0

    def update_lanes(self, workspace: BanditWorkspace, update_count: cython.Py_ssize_t) -> cython.int:
        """`update_count` is the number of outputs of the loaded row that have a positive importance."""
        updates_all_lanes: cython.bint = (
            update_count > 1 and update_count * _LANES_PER_SCALAR_LOOP >= self.scorer.output_count
        )
        for output in range(self.scorer.output_count):
            if workspace.scratch.importances[output] > 0:
                _include_target(self.scorer, workspace.scratch.targets[output], self.range_follows_targets)
                if not updates_all_lanes:
                    self.scorer.compute_scores(workspace.scratch, output)
                    self.scorer.update(workspace.scratch, output)
        if updates_all_lanes:
            self.scorer.compute_scores(workspace.scratch, ALL_OUTPUTS)
            self.scorer.update(workspace.scratch, ALL_OUTPUTS)
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _include_target(scorer: Scorer, target: cython.float, range_follows_targets: cython.bint) -> cython.void:
    """An estimated cost may lie outside the observed range, where a clipped score would never converge."""
    if range_follows_targets:
        scorer.prediction_range[0] = min(scorer.prediction_range[0], target)
        scorer.prediction_range[1] = max(scorer.prediction_range[1], target)
    else:
        scorer.update_prediction_range(target)
