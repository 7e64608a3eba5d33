"""The fast path handles only space-separated features, so tabs force the general parser."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leveret import DataError, Model

FRAGMENTS = [
    "|",
    " ",
    " ",
    ":",
    ":0.5",
    ":3",
    ":-2.25",
    "0.",
    "-",
    ".",
    "e5",
    "1",
    "12345678",
    "word",
    "abcdefgh",
    "é",
]
FRAGMENTS += ["x" * 53, "9" * 56, "\x01"]  # near the fast path's maximum feature length


@pytest.fixture(scope="module")
def model():
    return Model(task="regression", label_scale=1.0, random_weights=True, intercept=False)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join))
def test_fast_path_matches_general_parser(model, features):
    def predict_or_nan(line):
        try:
            return model.predict(line)
        except DataError:
            return math.nan

    assert predict_or_nan(f"| {features}") == pytest.approx(
        predict_or_nan(f"| {features} ".replace(" ", "\t")), rel=1e-5, abs=1e-6, nan_ok=True
    )
