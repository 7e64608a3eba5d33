"""Prediction text, feature names, result sums and inference-only loading."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret import Model, load
from leveret.data.bad_rows import BadRows
from leveret.data.source import resolve_source
from leveret.online.tasks.batch_result import RESULT_DTYPE, ExampleStatus
from leveret.online.tasks.result_sums import sum_results


def test_prediction_text_matches_printf_at_every_magnitude():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=5000) * 10.0 ** rng.integers(-14, 10, 5000)
    numbers = [
        *numbers,
        *(10.0**power * factor for power in range(-12, 9) for factor in (1, 0.99999997, -1.0000001)),
    ]
    model = Model.from_vw_args("--noconstant --initial_weight 1 --min_prediction -1e20 --max_prediction 1e20")
    lines = [f"| a:{number:.9g}" for number in numbers]
    text = b"".join(model.iter_prediction_text(resolve_source(lines), BadRows(), tags=False))
    assert text.decode().split() == [f"{value:.7g}" for value in model.predict(lines)]


@pytest.mark.parametrize("crosses", ["-q ab --cubic abc", "--interactions abc --interactions ab"])
def test_crosses_of_different_orders_have_distinct_names(crosses):
    model = Model.from_vw_args(f"{crosses} --ngram c2")
    lines = ["1 |a x |b y:red |c u v"]
    model.learn(lines)
    assert {feature.name for feature in model.explain(lines).strongest(100)} == {
        *("a^x", "b^y^red", "c^u", "c^v", "c^u^v", "a^x*b^y^red"),
        *("a^x*b^y^red*c^u", "a^x*b^y^red*c^v", "a^x*b^y^red*c^u^v"),
    }


@given(
    st.lists(st.tuples(st.sampled_from(list(ExampleStatus)), *[st.integers(0, 4)] * 3)), st.integers(1, 30)
)
def test_sum_results_stops_at_row_that_reaches_max_weight(rows, limit):
    results = np.zeros(len(rows), RESULT_DTYPE)
    results[["status", "importance", "loss", "label"]] = [(status, *rest) for status, *rest in rows] or 0
    sums = sum_results(results, ExampleStatus.LABELED, ExampleStatus.UNLABELED, max_weight=limit)
    weights = np.cumsum([weight * (status <= ExampleStatus.LABELED) for status, weight, *_ in rows])
    assert sums.row_count == min(np.searchsorted(weights, limit) + 1, len(rows))
    labeled = [rest for status, *rest in rows[: sums.row_count] if status == ExampleStatus.LABELED]
    assert sums.loss_sum == sum(weight * loss for weight, loss, _ in labeled)
    assert set(sums.distinct_labels) == set(list(dict.fromkeys(label for *_, label in labeled))[:3])


def test_inference_only_load_uses_sparse_table(tmp_path):
    lines = [f"{number % 3} |a x{number % 7} y{number}" for number in range(50)]
    model = Model(task="regression", bits=26)
    model.learn(lines)
    model.save(tmp_path / "model")
    tracemalloc.start()
    loaded = load(tmp_path / "model", only_predicts=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**26 and loaded.predict([*lines, "|a new"]) == pytest.approx(
        model.predict([*lines, "|a new"])
    )
