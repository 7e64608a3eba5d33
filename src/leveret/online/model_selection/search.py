"""The hyperparameter search of `leveret tune`: a fixed sequence of comparisons, or a grid."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from leveret.data.batch import Batch
from leveret.data.dataset import IndexedDataset
from leveret.data.samplers import SequentialSampler
from leveret.errors import DataError, SettingsError
from leveret.online.config import WILDCARD
from leveret.online.inputs import check_namespaces_are_columns
from leveret.online.learner import Learner
from leveret.online.model_selection.auto_config import (
    LEARNING_RATE_GRID,
    AutoConfigurator,
    Selection,
    select_trial_result,
)
from leveret.online.model_selection.cross_screening import propose_cross_sets
from leveret.online.model_selection.cross_validation import CrossValidator, TrialResult
from leveret.online.model_selection.trials import initialize_intercept
from leveret.online.resolution import create_parser_config, is_iid_supervised
from leveret.online.settings import Settings
from leveret.online.spec import ModelSpec
from leveret.online.tasks.registry import TASKS
from leveret.online.training.config import TrainConfig
from leveret.online.training.loop import run_passes
from leveret.online.training.sgd import SGDSolver
from leveret.options import ValidatedConfig, option, split_options

MAX_GRID_SIZE = 1000
_MIN_EXAMPLES = 10
_MAX_SAMPLE_BYTES = 2**29
_VALIDATION_EXAMPLES = 10_000
_UNSEARCHABLE_OPTIONS = ("task", "classes", "prediction", "link")
# The options that gradient descent, FTRL and coin betting do not take.
_OPTIMIZER_SPECIFIC_OPTIONS = ({"ftrl_alpha", "ftrl_beta"}, {"learning_rate"}, {"learning_rate", "l1", "l2"})

type Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class TuneConfig(ValidatedConfig):
    metric: Literal["log_loss", "auc", "accuracy", "rmse", "mae"] | None = option(
        None, "Metric that ranks the candidates; the loss by default."
    )
    sample: int = option(500_000, "Compare candidates on at most this many examples.", minimum=100)


class HyperparameterSearch:
    """Workers, if `train_config` has any, run the trials; the winner is trained in this process."""

    def __init__(self, spec: ModelSpec, config: TuneConfig, grid: Grid, train_config: TrainConfig) -> None:
        if not is_iid_supervised(spec.settings):
            supported = ", ".join(name for name, task in TASKS.items() if task.is_iid_supervised)
            raise SettingsError(f"`task={spec.settings.task!r}` cannot be tuned; choose from {supported}")
        if train_config.lbfgs or train_config.shards:
            raise SettingsError("tuning compares SGD passes, so it supports neither `lbfgs` nor `shards`")
        _validate_grid(grid, spec)
        self._config, self._grid, self._executor_config = config, grid, train_config.executor
        self.needs_namespace_names = not (grid or "cross" in spec.explicit_options)  # to propose crosses
        self.results: list[TrialResult] = []  # the best first

    def select_best(self, configurator: AutoConfigurator, config: TrainConfig) -> Selection:
        info, example_count = configurator.dataset.info, configurator.stats.example_count
        if example_count < _MIN_EXAMPLES:
            raise DataError(
                f"tuning requires at least {_MIN_EXAMPLES} examples, got {example_count}", info.name
            )
        validator = configurator.create_validator(
            config, self._config.sample, _MAX_SAMPLE_BYTES, _VALIDATION_EXAMPLES
        )
        validator.metric = self._config.metric or self._choose_grid_metric(configurator.settings)
        with self._executor_config.open_executor(info.thread_count) as validator.executor:
            if self._grid:
                configurator.fixed_options |= frozenset(self._grid)
                self._compare_candidates(validator, self._expand_grid(configurator))
            else:
                self._run_default_search(configurator, validator)
        return select_trial_result(self.results[0], validator, config)

    def _compare_candidates(self, validator: CrossValidator, candidates: Iterable[Settings]) -> None:
        known = {result.settings for result in self.results}
        if new_candidates := [candidate for candidate in candidates if candidate not in known]:
            self.results += validator.rank_candidates(new_candidates)
            self.results.sort(key=lambda result: result.validation_loss)

    def _choose_grid_metric(self, settings: Settings) -> str | None:
        """The values of different loss functions are not comparable."""
        if self._grid.keys() & {"loss", "quantile", "class_weight"}:
            return {"regression": "rmse", "binary": "auc", "multiclass": "accuracy"}.get(str(settings.task))
        return None

    def _expand_grid(self, configurator: AutoConfigurator) -> list[Settings]:
        def resolve_grid_point(options: dict[str, Any]) -> Settings:
            if (
                len(self._grid.get("rule", ())) > 1
            ):  # drop the options that this point's optimizer does not take
                for unused in (set(), *_OPTIMIZER_SPECIFIC_OPTIONS):
                    with contextlib.suppress(SettingsError):
                        return configurator.resolve_with_options(
                            **{name: options[name] for name in options.keys() - unused}
                        )
            return configurator.resolve_with_options(**options)

        points = (
            dict(zip(self._grid, values, strict=True)) for values in itertools.product(*self._grid.values())
        )
        candidates = [next(configurator.iter_candidates(resolve_grid_point(point))) for point in points]
        for candidate in candidates:
            check_namespaces_are_columns(candidate, configurator.schema)
        return candidates

    def _run_default_search(self, configurator: AutoConfigurator, validator: CrossValidator) -> None:
        """Compare learning rates and optimizers, then crosses, then the penalties that suit the best of those."""
        base = next(configurator.iter_candidates(configurator.settings))
        has_lanes = base.is_linear and base.task in ("regression", "binary")
        rates = [
            {"learning_rate": rate} for rate in (LEARNING_RATE_GRID if has_lanes else LEARNING_RATE_GRID[:4])
        ]
        later_rates = rates if has_lanes else [{}]  # only SIMD lanes make it cheap to search the rate again

        candidates = [
            *configurator.iter_candidates(configurator.settings),
            *configurator.create_variants(base, rates),
        ]
        if not {"rule", "learning_rate"} & configurator.fixed_options:
            optimizers: list[dict[str, Any]] = [
                {"rule": "coin"},
                {"rule": "ftrl", "ftrl_alpha": 0.1},
                {"rule": "ftrl", "ftrl_alpha": 0.5},
            ]
            candidates += configurator.create_variants(configurator.settings, optimizers)
        self._compare_candidates(validator, candidates)

        best = next((result for result in self.results if result.settings.rule == base.rule), self.results[0])
        if "cross" not in configurator.fixed_options and base.is_linear and base.task != "candidates":
            candidates = []
            for crosses in _propose_crosses(configurator, validator, best):
                crossed = configurator.size_table(best.settings.replace(cross=crosses))
                candidates += configurator.create_variants(crossed, later_rates)
            self._compare_candidates(validator, candidates)

        best = next(result for result in self.results if result.settings.rule == best.settings.rule)
        unit = float(
            f"{1 / configurator.stats.example_count:.0e}"
        )  # a penalty that weighs as much as one example
        penalties = [("l2", unit / 10), ("l2", unit), ("l2", unit * 10), ("l1", unit / 10)]
        variations = [
            {name: float(f"{value:.0e}"), **rate} for name, value in penalties for rate in later_rates
        ]
        self._compare_candidates(validator, configurator.create_variants(best.settings, variations))


def _validate_grid(grid: Grid, spec: ModelSpec) -> None:
    split_options(grid, Settings)
    parser_config = create_parser_config(spec.settings)
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sized) or not len(values):
            raise SettingsError(
                f"the grid must have a non-empty list of values for `{name}`, got {values!r:.60}"
            )
        if name in spec.explicit_options:
            raise SettingsError(f"`{name}` is both set and in the grid; remove one of the two")
        if name in _UNSEARCHABLE_OPTIONS or any(
            create_parser_config(spec.settings.replace(**{name: value})) != parser_config for value in values
        ):
            raise SettingsError(
                f"`{name}` changes how the data is parsed or scored, so it cannot vary; set one value"
            )
    if (size := math.prod(map(len, grid.values()))) > MAX_GRID_SIZE:
        raise SettingsError(
            f"the grid has {size:,} candidates, and the limit is {MAX_GRID_SIZE:,}; use fewer values"
        )


def _propose_crosses(
    configurator: AutoConfigurator, validator: CrossValidator, best: TrialResult
) -> list[tuple[str, ...]]:
    """Screen on rows that do not validate the crosses, unless the data is so small that all rows do."""
    parts = validator.folds.parts
    screening_parts = parts[validator.fold_count :] if len(parts) - validator.fold_count >= 2 else parts[1:]
    learner, batches = Learner(best.settings), [batch for part in screening_parts for batch in part]
    initialize_intercept(learner, configurator.class_totals)
    sampler = SequentialSampler(IndexedDataset.from_batches(batches, configurator.dataset.info))
    run_passes(SGDSolver(learner, sampler, labels_are_encoded=True, advance_schedules=False), best.passes)
    schema, plan = configurator.schema, learner.feature_plan
    names = [column.name.strip() for column in schema.columns] if schema else _list_namespaces(batches)
    groups = {plan.get_group(name): name for name in names or [""] if "," not in name and name != WILDCARD}
    used_groups = {
        group: name for group, name in groups.items() if not plan.get_namespace_options(group).is_ignored
    }
    return propose_cross_sets(learner, batches, used_groups)


def _list_namespaces(batches: Sequence[Batch]) -> list[str]:
    names = set()
    for arrays in (batch.get_arrays() for batch in batches):
        first_indices = np.unique(arrays["spans"]["group"], return_index=True)[1]
        names |= {
            arrays["text"][start:end].tobytes()
            for start, end in arrays["spans"]["name"][first_indices].tolist()
        }
    return sorted(name.decode(errors="surrogateescape") for name in names)
