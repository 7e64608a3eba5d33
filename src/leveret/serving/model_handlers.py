"""Converts between JSON values and the inputs and predictions of each kind of model.

Models interpret some strings as paths, so a string is passed on only if it is unambiguously an example.
Values are typed `Any` until they are validated: a request may contain any JSON.
"""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, override

import numpy as np

from leveret.data.batch import Batch
from leveret.data.schema import Schema, Targets
from leveret.data.source import resolve_source
from leveret.errors import DataError
from leveret.loading import KindName, LoadedModel, load_with_kind
from leveret.serving.overflow_guard import OverflowGuard

if TYPE_CHECKING:
    from leveret.lasso.model import LassoModel
    from leveret.online.bandits.policy import Policy
    from leveret.online.model import Model
    from leveret.online.tagging.tagger import Tagger
    from leveret.topics.model import Topics

_INVALID_SENTENCE = "a sentence must be a list of tokens"
_INVALID_DOCUMENT = "a document must be a string or a list of words"
_INVALID_MATRIX_ROW = (
    "the model was trained on a matrix, so an example must be a list with one number per column"
)


class LabeledExample(NamedTuple):
    """The field names are the keys of a request to /learn. An absent field is None."""

    example: Any
    label: Any
    importance: Any


class ModelHandler(ABC):
    """Each subclass narrows the type of `model`."""

    kind: ClassVar[str]  # as /health reports it

    def __init__(self, model: LoadedModel) -> None:
        self.model = model

    @abstractmethod
    def predict(self, examples: list[Any]) -> list[Any]:
        """Return one JSON-serializable prediction per example."""


class TrainableHandler(ModelHandler):
    """The handler of a model that can be updated one example at a time."""

    @abstractmethod
    def learn_example(self, labeled_example: LabeledExample) -> None: ...


class _OnlineHandler(TrainableHandler):
    model: Model | Policy

    def __init__(self, model: Model | Policy) -> None:
        super().__init__(model)
        self._overflow_guard = OverflowGuard(model.settings)

    @override
    def learn_example(self, labeled_example: LabeledExample) -> None:
        example, label, importance = labeled_example
        if importance is not None and not _is_number(importance):
            raise DataError("importance must be a number")
        if (schema := self.model.schema) is not None:
            targets = Targets(*(None if value is None else [value] for value in (label, importance)))
            source = resolve_source(_convert_rows([example], schema), targets=targets)
            with self.model.open_examples(source) as dataset:
                for batch in dataset.iter_batches():
                    self._learn_batch(batch)
            return
        runner = self.model.learner.training_runner
        if isinstance(_require_line_or_object(example), dict):
            self._learn_batch(runner.read_dict(example, label, 1 if importance is None else importance))
        elif label is None and importance is None:
            self._learn_batch(runner.parse_example(example))
        else:
            raise DataError("a line of text contains its own label and importance; omit those fields")

    def _learn_batch(self, batch: Batch) -> None:
        has_label = self._overflow_guard.check_batch(batch)
        if not has_label:
            raise DataError("the example has no label")
        self.model.learner.register_labels(batch).run_example(batch, True)  # keywords would be slower


class SupervisedHandler(_OnlineHandler):
    kind = "online"
    model: Model

    @override
    def predict(self, examples: list[Any]) -> list[Any]:
        if (schema := self.model.schema) is None:
            return [self.model.predict(_require_line_or_object(example)) for example in examples]
        return list(self.model.predict(_convert_rows(examples, schema)))


class PolicyHandler(_OnlineHandler):
    kind = "policy"
    model: Policy

    @override
    def predict(self, examples: list[Any]) -> list[Any]:
        return list(map(self._predict_example, examples))

    def _predict_example(self, example: Any) -> Any:
        if isinstance(example, str):
            return self.model.predict(_require_line_or_object(example))
        fields = _require_decision(example, ("actions",))
        return self.model.choose(fields["context"], fields.get("actions"))._asdict()

    @override
    def learn_example(self, labeled_example: LabeledExample) -> None:
        example, label, importance = labeled_example
        if isinstance(example, str) and self.model.schema is None:
            super().learn_example(labeled_example)
            return
        if label is not None:
            raise DataError(
                "a decision takes no label; put action, probability, and cost or reward in the example"
            )
        feedback = dict(_require_decision(example, ("actions", "action", "probability", "cost", "reward")))
        context, actions = feedback.pop("context"), feedback.pop("actions", None)
        probability: Any = feedback.get("probability")
        if _is_number(probability) and probability > 0:  # the policy rejects other values
            max_cost = _find_max_magnitude([feedback.get("cost"), feedback.get("reward")])
            max_value = _find_max_magnitude([context, _drop_numeric_names(actions)])
            self._overflow_guard.check_magnitudes(
                max_cost * _find_max_magnitude(importance) / probability, max_value
            )
        self.model.learn(context, actions, 1 if importance is None else importance, **feedback)


class TaggerHandler(TrainableHandler):
    kind = "tagger"
    model: Tagger

    @override
    def predict(self, examples: list[Any]) -> list[Any]:
        return [self.model.tag(_require_list(example, _INVALID_SENTENCE)) for example in examples]

    @override
    def learn_example(self, labeled_example: LabeledExample) -> None:
        example, label, importance = labeled_example
        tags = _require_list(label, "the label of a sentence must be a list of tags")
        if importance is not None:
            raise DataError("importance is not supported with a tagger")
        if not all(isinstance(tag, str | int | None) for tag in tags):
            raise DataError("a tag must be a string, an integer or null")
        self.model.partial_fit([_require_list(example, _INVALID_SENTENCE)], [tags])


class TopicsHandler(ModelHandler):
    kind = "topics"
    model: Topics

    @override
    def predict(self, examples: list[Any]) -> list[Any]:
        if self.model.vocabulary is None:
            proportions = self.model.transform(_convert_matrix(examples), threads=1)
        else:
            proportions = self.model.transform(list(map(_require_document, examples)), threads=1)
        return list(proportions.tolist())


class LassoHandler(ModelHandler):
    kind = "lasso"
    model: LassoModel

    @override
    def predict(self, examples: list[Any]) -> list[Any]:
        rows: np.ndarray | list[Any]
        if self.model.names is None:
            rows = _convert_matrix(examples)
        elif self.model.schema:
            rows = _require_objects(examples)
        else:
            rows = list(map(_require_line_or_object, examples))
            if any(isinstance(row, str) and "\n" in row.strip() for row in rows):
                raise DataError("an example must be a single line")
        return list(self.model.predict(rows).tolist())


def _create_online_handler(model: Model | Policy) -> ModelHandler:
    return PolicyHandler(model) if model.learner.task_spec.is_bandit else SupervisedHandler(model)


_HANDLER_FACTORIES: dict[KindName, Callable[[Any], ModelHandler]] = {
    "online": _create_online_handler,
    "tagger": TaggerHandler,
    "topics": TopicsHandler,
    "lasso": LassoHandler,
}


def load_handler(path: str, *, only_predicts: bool) -> ModelHandler:
    model, kind = load_with_kind(path, only_predicts=only_predicts)
    return _HANDLER_FACTORIES[kind.name](model)


def _require_line_or_object(example: Any) -> Any:
    if isinstance(example, dict) or (isinstance(example, str) and "|" in example):
        return example
    raise DataError(
        'an example must be an object of features, or a line of text with a pipe character, such as "| a b:2"'
    )


def _require_objects(examples: list[Any]) -> list[Any]:
    if not all(isinstance(example, dict) and example for example in examples):
        raise DataError(
            "the model was trained on a table, so an example must be an object with one field per column"
        )
    return examples


def _require_list(value: Any, message: str) -> list[Any]:
    if not isinstance(value, list):
        raise DataError(message)
    return value


def _require_document(example: Any) -> Any:
    words = [example] if isinstance(example, str) else _require_list(example, _INVALID_DOCUMENT)
    if not all(isinstance(word, str) for word in words):
        raise DataError(_INVALID_DOCUMENT)
    return example


def _require_decision(example: Any, optional_keys: tuple[str, ...]) -> dict[str, Any]:
    if (
        isinstance(example, dict)
        and isinstance(example.get("context"), dict)
        and example.keys() <= {"context", *optional_keys}
    ):
        return example
    raise DataError(
        f"a decision must be an object with context, an object of features, and optionally {', '.join(optional_keys)}"
    )


def _convert_rows(examples: list[Any], schema: Schema) -> np.ndarray | list[Any]:
    return _require_objects(examples) if schema.columns else _convert_matrix(examples)


def _convert_matrix(examples: list[Any]) -> np.ndarray:
    row_lengths = {len(_require_list(row, _INVALID_MATRIX_ROW)) for row in examples}
    if len(row_lengths) > 1 or not all(_is_number(value) for row in examples for value in row):
        raise DataError(_INVALID_MATRIX_ROW)
    return np.array(examples, float)


def _drop_numeric_names(actions: Any) -> Any:
    """A number in a list of actions is a name, not a feature value."""
    return [action for action in actions if not _is_number(action)] if isinstance(actions, list) else actions


def _find_max_magnitude(value: Any) -> float:
    """Return the largest absolute number anywhere in a JSON value, and at least 1."""
    if isinstance(value, dict | list):
        return max(map(_find_max_magnitude, value.values() if isinstance(value, dict) else value), default=1)
    return max(1, abs(value)) if _is_number(value) else 1


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real)
