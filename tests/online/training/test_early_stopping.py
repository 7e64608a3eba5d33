"""The pass loop and `EarlyStopping`, against a brute-force statement of the rule."""

import math

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from leveret import Model
from leveret.online.training.early_stopping import EarlyStopping
from leveret.online.training.loop import Callback, Solver, run_passes
from tests.online.training.problems import make_text

# Few distinct values make ties, and improvements on both sides of each threshold, likely. A rejected L-BFGS step
# has a NaN loss.
LOSSES = st.sampled_from([math.nan, math.inf, 0.0, 0.5, 0.9, 0.95, 0.99, 1.0, 2.0]) | st.floats(0.5, 1)
# The second kind improves for long enough that growing patience exceeds its minimum.
LOSS_CURVES = st.lists(LOSSES, min_size=1, max_size=40) | st.builds(
    lambda length, tail: [*np.geomspace(100, 1, length), *tail, *[3.0] * 30],
    st.integers(2, 40),
    st.lists(LOSSES, max_size=5),
)
RULES = st.fixed_dictionaries(
    {
        "patience": st.integers(1, 5),
        "min_relative_improvement": st.sampled_from([0, 0.02, 0.1, 0.5]),
        "restore_best": st.sampled_from(["always", "if_stopped", "never"]),
        "growing_patience": st.booleans(),
    }
)


class FakeSolver(Solver):
    """Reports predefined losses. Its only weight is the number of the pass that produced it."""

    def __init__(self, losses, convergence_pass):
        self.losses, self.convergence_pass, self.weight = losses, convergence_pass, 0

    def run_pass(self, run):
        self.weight = run.current_pass.number
        run.current_pass.validation_loss = self.losses[self.weight - 1]
        self.has_converged = self.weight == self.convergence_pass

    def sync_learner(self):
        return None

    def get_weights(self):
        return [("weight", np.array([self.weight]))]

    def set_weights(self, arrays):
        (self.weight,) = arrays["weight"]


def find_best_pass(losses):
    """Return the first pass with the lowest finite loss, or 0."""
    finite = [(loss, number) for number, loss in enumerate(losses, 1) if math.isfinite(loss)]
    return min(finite)[1] if finite else 0


def should_stop(losses, *, patience, min_relative_improvement=0, growing_patience=False, **_):
    """A pass improves if it beats every earlier improving pass by the minimum ratio."""
    improving = {}
    for number, loss in enumerate(losses, 1):
        thresholds = [earlier * (1 - min_relative_improvement) for earlier in improving.values()]
        if math.isfinite(loss) and all(loss < threshold for threshold in thresholds):
            improving[number] = loss
    extra_patience = max(10, find_best_pass(losses) // 2) if growing_patience else 0
    return bool(improving) and len(losses) - max(improving) >= patience + extra_patience


def find_stop_pass(losses, **rule):
    return next((count for count in range(1, len(losses) + 1) if should_stop(losses[:count], **rule)), None)


@seed(0)
@settings(max_examples=500)
@given(LOSS_CURVES, RULES, st.none() | st.integers(1, 40))
def test_early_stopping_matches_brute_force(losses, rule, convergence_pass):
    solver = FakeSolver(losses, convergence_pass)
    report = run_passes(solver, len(losses), [EarlyStopping(**rule)])
    stop_pass = find_stop_pass(losses[:convergence_pass], **rule)
    pass_count = stop_pass or len(losses[:convergence_pass])
    best_pass = find_best_pass(losses[:pass_count])
    should_restore = {"always": True, "if_stopped": stop_pass is not None, "never": False}[
        rule["restore_best"]
    ]
    assert [metrics.number for metrics in report.passes] == list(range(1, pass_count + 1))
    assert (report.best_pass, report.stopped_early) == (best_pass, stop_pass is not None)
    assert solver.weight == (best_pass if best_pass and should_restore else pass_count)


@seed(0)
@settings(max_examples=100)
@given(LOSS_CURVES, RULES)
def test_state_round_trip_after_each_pass_changes_nothing(losses, rule):
    class ReloadedEarlyStopping(Callback):
        delegate = EarlyStopping(**rule)

        def on_pass_end(self, run):
            self.delegate.on_pass_end(run)
            state, self.delegate = self.delegate.get_state(), EarlyStopping(**rule)
            self.delegate.set_state(state)

        def on_train_end(self, run):
            self.delegate.on_train_end(run)

    results = []
    for callback in (EarlyStopping(**rule), ReloadedEarlyStopping()):
        solver = FakeSolver(losses, None)
        report = run_passes(solver, len(losses), [callback])
        results.append((len(report.passes), report.best_pass, report.stopped_early, solver.weight))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "options",
    [{}, {"shards": 3}, {"lbfgs": True}, {"lbfgs": True, "shards": 3}],
    ids=["sgd", "averaging", "lbfgs", "sharded lbfgs"],
)
def test_least_gain_stops_every_solver_earlier(write_file, options):
    data, is_lbfgs = write_file("data.vw", make_text("numbers")), "lbfgs" in options
    # A network converges slowly enough for L-BFGS to outlast its growing patience.
    model_options = {"hidden": 4} if is_lbfgs else {"learning_rate": 0.02}
    options = {**options, "passes": 30, "holdout": 0.2, "patience": 2}
    full_report = Model(**model_options).learn(data, **options)
    model, truncated = Model(**model_options), Model(**model_options)
    report = model.learn(data, least_gain=0.2, **options)
    losses = [metrics.validation_loss for metrics in full_report.passes]
    stop_pass = find_stop_pass(losses, patience=2, min_relative_improvement=0.2, growing_patience=is_lbfgs)
    assert report.stopped_early
    assert len(report.passes) == stop_pass < len(losses)
    assert report.best_pass == find_best_pass(losses[:stop_pass])
    truncated.learn(data, **options | {"passes": stop_pass})
    assert model.predict(data) == truncated.predict(data)
