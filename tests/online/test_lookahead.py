"""Rows that are expanded ahead of time give Vowpal Wabbit's predictions, below and above the lookahead limits."""

import random
from pathlib import Path

import pytest

from tests.online.vw.reference import assert_same_numbers, run_vw


def generate_lines(max_candidates, word_count, format_label):
    rng = random.Random(0)
    for example_index in range(12):
        if example_index % 3:
            yield "shared |user " + " ".join(f"u{rng.randrange(500)}" for _ in range(word_count))
        for index in range(rng.randrange(max_candidates - 3, max_candidates + 1)):
            yield f"{format_label(index, rng.random())} |item i{index} price:{rng.uniform(1, 2):.3f}"
        yield ""


@pytest.mark.parametrize(("max_candidates", "word_count"), [(5, 3), (66, 3), (12, 300)])
@pytest.mark.parametrize(
    ("flags", "format_label"),
    [
        ("--csoaa_ldf m", lambda index, cost: f"{index + 1}:{cost:.3f}"),
        ("--cb_adf --cb_type dr", lambda index, cost: f"0:{cost:.3f}:0.5" if index == 1 else ""),
    ],
)
def test_candidate_predictions_match_vw(flags, format_label, max_candidates, word_count, write_file, run_cli):
    data = write_file("data.vw", "\n".join(generate_lines(max_candidates, word_count, format_label)) + "\n")
    run_vw(f"-d {data} {flags} -q ui -p expected")
    assert run_cli(f"vw -d {data} {flags} -q ui -p actual").status == 0
    assert_same_numbers(Path("actual").read_text(), Path("expected").read_text())
