"""L-BFGS against scikit-learn, finite differences and the optimality conditions."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import linear_model

from leveret import Classifier, Model, SettingsError, load
from leveret.data.config import ReaderConfig
from leveret.data.samplers import NO_HOLDOUT
from leveret.data.source import resolve_source
from leveret.online.training.config import LBFGSConfig
from leveret.online.training.lbfgs import design_matrix
from leveret.online.training.lbfgs.feature_stats import get_feature_stats
from leveret.online.training.lbfgs.history import CorrectionHistory
from leveret.online.training.lbfgs.minimizer import LBFGSMinimizer, Regularization
from leveret.online.training.lbfgs.objective import Objective, ParameterLayout, evaluate_shard
from leveret.online.training.shards import split_contiguous
from leveret.parallel.executor import ThreadExecutor
from tests.online.training.problems import format_lines, make_problem, make_text

CONVERGENCE_OPTIONS = {"lbfgs": True, "passes": 500, "tolerance": 0}
MATRIX, SCORES = make_problem()
SIGNS, CLASSES = np.where(SCORES[:, 0] > 0, 1, -1), SCORES.argmax(1)


def train_to_convergence(data, **settings):
    model = Model(**settings)
    model.learn(data, **CONVERGENCE_OPTIONS)
    return model


def get_weights(model):
    return model.learner.optimizers["weights"].weights.get_rows(np.arange(12, dtype=np.uint32))[:, 0, 0]


def test_weighted_logistic_regression_matches_scikit_learn():
    weights = np.random.default_rng(1).integers(0, 4, len(MATRIX))
    data = format_lines(MATRIX, SIGNS, weights)
    reference = linear_model.LogisticRegression(C=1 / (0.01 * weights.sum()), tol=1e-10, max_iter=5000)
    expected = reference.fit(MATRIX, SIGNS, weights).predict_proba(MATRIX)[:, 1]
    assert train_to_convergence(data, l2=0.01).predict(data) == pytest.approx(expected, abs=1e-3)


def test_softmax_matches_scikit_learn():
    data = format_lines(MATRIX, CLASSES)
    reference = linear_model.LogisticRegression(C=1 / (0.01 * len(data)), tol=1e-10, max_iter=5000)
    predictions = train_to_convergence(data, l2=0.01, prediction="probabilities").predict(data)
    expected = reference.fit(MATRIX, CLASSES).predict_proba(MATRIX)
    assert np.array([list(row.values()) for row in predictions]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("l1", "l2"), [(0.2, 0), (0.1, 0.1), (0, 0.1)])
def test_elastic_net_matches_scikit_learn_predictions_and_sparsity(l1, l2):
    labels = SCORES[:, 0].round(3)
    data = format_lines(MATRIX, labels)
    reference = linear_model.ElasticNet(
        (l1 + l2) / 2, l1_ratio=max(l1 / (l1 + l2), 1e-9), tol=1e-10, max_iter=10**5
    )
    reference.fit(MATRIX, labels)
    model = train_to_convergence(data, l1=l1, l2=l2, label_scale=1.0)
    weights = get_weights(model)
    assert model.predict(data) == pytest.approx(reference.predict(MATRIX), abs=5e-3)
    assert (weights == 0).tolist() == (reference.coef_ == 0).tolist()


def test_poisson_regression_matches_scikit_learn():
    counts = np.random.default_rng(2).poisson(np.exp(SCORES[:, 0] / 3))
    data = format_lines(MATRIX, counts)
    reference = linear_model.PoissonRegressor(alpha=0.01, tol=1e-10, max_iter=5000).fit(MATRIX, counts)
    assert train_to_convergence(data, loss="poisson", l2=0.01).predict(data) == pytest.approx(
        reference.predict(MATRIX), rel=5e-3
    )


def test_nonsmooth_loss_approaches_optimum():
    labels = SCORES[:, 0].round(3)
    data = format_lines(MATRIX, labels)
    reference = linear_model.QuantileRegressor(alpha=0).fit(MATRIX, labels).predict(MATRIX)
    predictions = train_to_convergence(data, loss="quantile").predict(data)
    assert np.abs(predictions - labels).mean() < np.abs(reference - labels).mean() * 1.001


def format_costs(scores):
    return [
        " ".join(f"{k + 1}:{cost:.2f}" for k, cost in enumerate(row[: 2 + index % 2]))
        for index, row in enumerate(scores)
    ]


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        (CLASSES, {"hidden": 5, "activation": "tanh"}),
        (CLASSES, {"hidden": 5, "activation": "tanh", "direct": True, "reduction": "one-against-all"}),
        (SCORES[:, 0].round(2), {"hidden": 3}),
        (SCORES[:, 0].round(2), {"max_prediction": 1.0, "min_prediction": -1.0, "cross": ["*,*"]}),
        (SIGNS, {"hidden": 9, "activation": "relu"}),
        (format_costs(SCORES), {"task": "costs"}),
        ([f"{label},3" for label in CLASSES], {"task": "multilabel"}),
    ],
)
def test_gradient_matches_finite_differences(labels, settings):
    data = format_lines(MATRIX / np.geomspace(0.1, 10, 12), labels)
    model = Model(**settings)
    model.learn(data)
    learner = model.learner
    with model.open_examples(resolve_source(data, ReaderConfig())) as dataset:
        (shard,) = split_contiguous(dataset.materialize(), 1)
        slots = get_feature_stats(shard, learner.settings, NO_HOLDOUT).get_slots()
        row_widths = {name: optimizer.weights.output_count for name, optimizer in learner.optimizers.items()}
        layout = ParameterLayout(slots, row_widths)
        objective = Objective(learner.settings, NO_HOLDOUT, layout, learner.scorer.arrays["limits"])
        point = layout.read_weights(learner)
        gradient = evaluate_shard(shard, objective, point).compute_mean_gradient(layout, 1)
        for seed in range(3):
            step = (np.random.default_rng(seed).normal(size=len(point)) * 1e-3).astype(np.float32)
            above, below = (
                evaluate_shard(shard, objective, point + sign * step).loss_sum for sign in (1, -1)
            )
            assert (above - below) / 2 == pytest.approx(
                gradient @ step, abs=5e-6 * float(np.linalg.norm(gradient)) + 5e-4
            )


def test_network_fits_nonlinear_target():
    matrix = np.random.default_rng(0).uniform(-1, 1, (600, 2)).round(3)
    data = format_lines(matrix, (matrix[:, 0] * matrix[:, 1]).round(4))
    model = Model(hidden=8)
    model.learn(data[:500], lbfgs=True, passes=300)
    assert model.evaluate(data[500:])["rmse"] < 0.02


def test_optimum_is_independent_of_initial_weights_and_thread_count(write_file):
    data = write_file("data.vw", make_text("signs", 20_000))
    models = [Model(l2=0.01) for _ in range(3)]
    models[0].learn(data, threads=1, **CONVERGENCE_OPTIONS)
    models[1].learn(data, threads=3, **CONVERGENCE_OPTIONS)
    models[2].learn(["1 | 5:3 unseen"] * 50 + ["-1 | 2"])
    models[2].learn(data, online_passes=1, **CONVERGENCE_OPTIONS)
    assert models[0].predict(data) == models[1].predict(data)
    assert models[2].predict(data) == pytest.approx(models[0].predict(data), abs=1e-3)
    assert models[2].predict("| unseen") == pytest.approx(models[2].predict("|"), abs=1e-3)


def test_unpenalized_run_stops_early_on_holdout():
    rng = np.random.default_rng(0)
    data = [
        f"{sign} | s{sign if rng.random() < 0.8 else -sign} own{index}"
        for index, sign in enumerate([1, -1] * 500)
    ]
    model = Model()
    report = model.learn(data, lbfgs=True)
    assert 0 < report.best_pass < len(report.passes)
    assert model.predict("| s1") == pytest.approx(0.8, abs=0.1)


def test_masked_weights_stay_zero():
    data = format_lines(MATRIX, SCORES[:, 0].round(3))
    model = Model().create_masked_copy(train_to_convergence(data, l1=0.2))
    model = model.replace(l1=0.0)
    before = get_weights(model)
    model.learn(data, **CONVERGENCE_OPTIONS)
    expected = linear_model.LinearRegression().fit(MATRIX[:, before != 0], SCORES[:, 0].round(3))
    assert 0 < np.count_nonzero(before) < 12
    assert model.predict(data) == pytest.approx(expected.predict(MATRIX[:, before != 0]), abs=5e-3)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"hidden": 2, "dropout": 0.5}, {"lbfgs": True}, "`dropout=0.5` is not supported with `lbfgs=True`"),
        ({"rule": "ftrl"}, {"lbfgs": True}, "`rule='ftrl'` is not supported"),
        ({"rank": 2}, {"lbfgs": True}, "`rank=2` is not supported"),
        ({"reduction": "tournament"}, {"lbfgs": True}, "`reduction='tournament'` is not supported"),
        ({"hidden": 2}, {"lbfgs": True, "online_passes": 0}, "draws its weights"),
        ({}, {"lbfgs": True, "passes": 1}, "`passes` must be at least 2, got 1"),
        ({}, {"lbfgs_memory": 3}, "`lbfgs_memory=3` requires `lbfgs=True`"),
    ],
)
def test_unsupported_options_are_rejected(settings, options, message):
    with pytest.raises(SettingsError, match=message):
        Model(**settings).learn(format_lines(MATRIX, CLASSES), **options)


@given(st.integers(0, 99), st.integers(1, 4), st.integers(1, 7))
def test_direction_matches_dense_bfgs_formula(seed, memory, count):
    rng = np.random.default_rng(seed)
    history, pairs = CorrectionHistory(6, memory, ThreadExecutor(1)), []
    gradient = rng.normal(size=6).astype(np.float32)
    for step in rng.normal(size=(count, 6)).astype(np.float32):
        pairs.append((step, step * rng.uniform(0.5, 2, 6).astype(np.float32)))
        history.add_pair(*pairs[-1])
        direction = history.compute_direction(gradient)
    inverse = np.eye(6) * (pairs[-1][0] @ pairs[-1][1]) / (pairs[-1][1] @ pairs[-1][1])
    for step, gradient_change in pairs[-memory:]:
        projection = np.eye(6) - np.outer(step, gradient_change) / (step @ gradient_change)
        inverse = projection @ inverse @ projection.T + np.outer(step, step) / (step @ gradient_change)
    assert direction == pytest.approx(-inverse @ gradient, abs=1e-4)


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([0, 0.1, 1]), st.booleans())
def test_optimality_conditions_hold_at_convergence(seed, l1, exact_steps):
    rng = np.random.default_rng(seed)
    matrix, targets = rng.normal(size=(30, 8)), rng.normal(size=30)
    scales = rng.uniform(0.3, 3, 8).astype(np.float32)
    config = LBFGSConfig(lbfgs_memory=5, tolerance=0, exact_steps=exact_steps)
    minimizer = LBFGSMinimizer(np.zeros(8, np.float32), scales, Regularization(l1), config, ThreadExecutor(1))
    while not minimizer.has_converged:
        residuals = matrix @ minimizer.trial_point - targets
        minimizer.report_evaluation(residuals @ residuals / 2, (matrix.T @ residuals).astype(np.float32))
    gradient = matrix.T @ (matrix @ minimizer.point - targets)
    kkt_violation = np.where(
        minimizer.point, gradient + l1 * np.sign(minimizer.point), np.maximum(np.abs(gradient) - l1, 0)
    )
    assert np.abs(kkt_violation).max() < 0.02


def test_vw_penalties_apply_to_summed_loss(run_cli, write_file):
    data = format_lines(MATRIX, SIGNS)
    write_file("data.vw", "\n".join(data))
    flags = (
        "vw data.vw --bfgs --loss_function logistic --holdout_off --termination 0 --l2 5 -r scores -f model"
    )
    assert run_cli(flags, "--no_bias_regularization").status == 0
    reference = linear_model.LogisticRegression(C=1 / 5, tol=1e-10, max_iter=5000)
    assert np.loadtxt("scores") == pytest.approx(
        reference.fit(MATRIX, SIGNS).decision_function(MATRIX), abs=5e-3
    )
    assert load("model").settings.l2 == pytest.approx(5 / len(data))
    assert run_cli(flags).status == 0
    with_ones = np.column_stack([MATRIX, np.ones(len(data))])
    expected = reference.set_params(fit_intercept=False).fit(with_ones, SIGNS).decision_function(with_ones)
    assert np.loadtxt("scores") == pytest.approx(expected, abs=5e-3)


def test_vw_bfgs_supports_classes_networks_and_invert_hash(run_cli, write_file):
    write_file("data.vw", "\n".join(format_lines(MATRIX, CLASSES)))
    assert run_cli("vw data.vw --oaa 3 --nn 3 --loss_function logistic -f online").status == 0
    result = run_cli("vw data.vw -i online --bfgs --passes 40 --holdout_off -p out -f model --save_per_pass")
    assert (np.loadtxt("out") == CLASSES).mean() > 0.75, result.stderr
    assert load("model.1").predict("| 1") in (0, 1, 2)
    write_file("words.vw", "1 | hot\n-1 | cold\n")
    assert (
        run_cli("vw words.vw --conjugate_gradient --holdout_off --passes 9 --invert_hash names").status == 0
    )
    assert "\nhot:" in Path("names").read_text()


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("1 | a\n", "--mem 3", "--mem requires --bfgs"),
        ("| a\n", "--bfgs", "no example has a label"),
        ("", "--bfgs", "holds no examples"),
        ("1 | a\n" * 99 + "7 | a\n", "--bfgs --oaa 2", "data.vw, line 100"),
        ("1 | a:1e30\n1e30 | b\n", "--bfgs --holdout_off", "not finite"),
    ],
)
def test_vw_bfgs_reports_invalid_input(run_cli, write_file, content, flags, message):
    result = run_cli(f"vw {write_file('data.vw', content)} {flags} -f model")
    assert result.status == 1 and message in result.stderr


def test_network_rmse_on_kin8nm(shared_data):
    model = Model(hidden=64, l2=5e-5)
    model.learn(shared_data / "kin8nm/train.vw.gz", lbfgs=True, passes=1000)
    assert model.evaluate(shared_data / "kin8nm/test.vw.gz")["rmse"] < 0.07


@pytest.mark.parametrize(
    "flags", ["--loss_function logistic --binary -q ::", "--ngram 2", "--loss_function hinge"]
)
def test_design_matrix_in_memory_or_on_disk_matches_task(monkeypatch, flags):
    data = [
        *format_lines(MATRIX, SIGNS, [f"{index % 3} 0.{index % 5}" for index in range(len(SIGNS))]),
        "| 1",
        "1 |",
    ]

    def compute_losses():
        with pytest.warns(UserWarning, match="^1 of the rows had no label"):
            report = Model.from_vw_args(flags).learn(data, lbfgs=True, passes=4, holdout=0.2)
        return [loss for metrics in report.passes for loss in (metrics.trained.loss, metrics.held_out.loss)]

    in_memory = compute_losses()
    monkeypatch.setattr(design_matrix, "MAX_EXAMPLES_PER_SUM", 1)
    monkeypatch.setattr(ThreadExecutor, "get_data_memory_limit", staticmethod(lambda: 0))
    assert compute_losses() == pytest.approx(in_memory, rel=1e-4)
    monkeypatch.setattr(design_matrix, "_MEMORY_LIMIT_BYTES", 0)
    monkeypatch.setattr(design_matrix, "_MAX_EXPANSION_RATIO", 0)
    assert compute_losses() == pytest.approx(in_memory, rel=1e-4)


def test_classifier_supports_lbfgs():
    assert Classifier(lbfgs=True, l2=1e-3).fit(MATRIX, CLASSES).score(MATRIX, CLASSES) > 0.75


@pytest.mark.parametrize("option", ["--learning-rate 2", "--power-t 0.3", "--decay 0.5"])
def test_sgd_option_requires_online_passes(option, write_file, run_cli):
    result = run_cli(f"train --lbfgs {option} -o model", write_file("data.vw", "1 | a\n-1 | b\n"))
    assert result.status == 1
    assert (
        f"{option.split()[0]} " in result.stderr and "requires --online-passes with --lbfgs" in result.stderr
    )
