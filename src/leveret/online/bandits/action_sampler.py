# cython: infer_types=True
"""Encodes one decision from Python objects and samples its action, with minimal overhead."""

from typing import TYPE_CHECKING, Any

import cython
from cython.cimports.leveret.data.records import SHARED, Range, Text
from cython.cimports.leveret.online.tasks.bandits.workspace import BanditWorkspace
from cython.cimports.libc.math import NAN

from leveret.data.dict_reader import DictReader
from leveret.data.text.parser import TextParser
from leveret.errors import DataError
from leveret.online.learner import Learner
from leveret.online.resolution import create_parser_config
from leveret.online.tasks.task import Task

if TYPE_CHECKING:
    from leveret.data.batch import Batch
else:
    from cython.cimports.leveret.data.batch import Batch


@cython.final
@cython.cclass
class ActionSampler:
    """Not thread-safe, and valid only while the learner has the same `task`."""

    task: Task = cython.declare(object, visibility="readonly")
    _runner: object
    _workspace: BanditWorkspace
    _reader: object
    _batch: Batch

    def __init__(self, learner: Learner) -> None:
        self._runner = learner.create_runner()
        self.task, self._workspace = self._runner.task, self._runner.workspace
        self._reader, self._batch = DictReader(TextParser(create_parser_config(learner.settings))), Batch()

    def read_context(self, context: Any) -> Batch:
        """Encode a mapping of features into a batch that the next call overwrites."""
        self._reader.refill_batch(self._batch, context, None, 1)
        return self._batch

    def add_candidate_actions(self, batch: Batch, actions: Any) -> None:
        """Append one line per action. An action that is not a mapping is a name, which becomes its only feature."""
        batch.lines[0].kind = SHARED
        add_example = self._reader.add_example
        for action in actions:
            # `hasattr` is much faster than `isinstance(action, Mapping)`.
            has_features = isinstance(action, dict) or hasattr(action, "items")
            add_example(batch, action if has_features else {"action": str(action)})
        batch.example_count = 0
        batch.close_example()

    def add_named_actions(self, batch: Batch, actions: Any) -> None:
        """Append one label entry per allowed action."""
        name_range = cython.declare(Range)
        for action in actions:
            if hasattr(action, "items"):
                raise DataError(
                    "actions with features require `task='candidate-bandit'`, got `task='bandit'`"
                )
            name: bytes = str(action).encode(errors="surrogateescape")
            batch.add_text(
                cython.cast(Text, cython.cast(cython.p_char, name)), len(name), cython.address(name_range)
            )
            batch.add_entry(NAN, name_range)

    def set_label(
        self,
        batch: Batch,
        action_index: cython.uint,
        cost: cython.float,
        probability: cython.float,
        importance: cython.float,
    ) -> None:
        """Record the outcome of the action at `action_index` among those that were added."""
        line = batch.lines
        entry_index: cython.uint = action_index
        if line.kind == SHARED and action_index + 1 < batch.line_count:
            line += action_index + 1
            batch.add_entry(0, Range(0, 0))
            batch.lines[batch.line_count - 1].entries, entry_index = Range(0, 0), 0
            line.entries = Range(0, 1)
        if entry_index >= batch.entry_count:
            raise IndexError(action_index)
        batch.entries[entry_index].cost, line.label, line.importance = cost, probability, importance

    def sample_action(self, batch: Batch, uniform: cython.double) -> tuple[int, float]:
        """Sample by inverse transform of `uniform`, in [0, 1), and return the action's index and probability.

        The index is among the actions that were added or, if none were, among all classes.
        """
        self._runner.encode_labels(batch, False)
        self._runner.run_example(batch, False)
        workspace = self._workspace
        sampled_index: cython.Py_ssize_t = 0
        for action_index in range(workspace.action_count):
            if workspace.probabilities[action_index] > 0:
                sampled_index = action_index
                uniform -= workspace.probabilities[action_index]
                if uniform < 0:
                    break
        probability = min(workspace.probabilities[sampled_index], 1)
        for entry_index in range(batch.entry_count):
            if batch.entries[entry_index].output == workspace.actions[sampled_index]:
                return entry_index, probability
        return sampled_index, probability
