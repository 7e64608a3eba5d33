"""Test data for the vowpalwabbit package, ways to run it, and comparisons with its output.

This module can be imported without the package. A function that needs it skips the calling test.
"""

import random
import re
import subprocess
import sys

import numpy as np
import pytest

LABEL_FORMATTERS = {
    "number": lambda rng, signal: f"{2 * signal + rng.gauss(1, 0.3):.3f}",
    "count": lambda rng, signal: str(rng.randrange(3) + 2 * (signal > 0)),
    "sign": lambda rng, signal: "1" if signal + rng.gauss(0, 0.3) > 0 else "-1",
    "class": lambda rng, signal: str(1 + int((signal + 1) * 2.49)),
    "costs": lambda rng, signal: " ".join(
        f"{name}:{abs(signal - name / 3 + 1):.2f}" for name in sorted(rng.sample(range(1, 6), 3))
    ),
    "classes": lambda rng, signal: f"{int(signal > 0)},{rng.randrange(2, 4)}",
}
WORDS = ("The", "cat", "sat", "on", "a", "mat", "Dog-42", "ran", "7", "007", "U.S.", "naïve", "somewhere")


def generate_lines(label_kind, count=200, seed=0):
    """Yield examples with importances, tags, repeated words, mixed scales, string values and two namespaces on w."""
    rng = random.Random(seed)
    for index in range(count):
        signal = rng.uniform(-1, 1)
        label = LABEL_FORMATTERS[label_kind](rng, signal)
        if label_kind not in ("costs", "classes") and index % 3 == 2:
            label += f" {rng.choice((0.25, 2, 3))}"
        words = " ".join(rng.choices(WORDS, k=5))
        yield (
            f"{label} 'row{index}|word {words} |n:0.5 x:{2 * signal:.4f} y:{rng.uniform(0, 4):.2f} "
            f"z:{rng.gauss(0, 0.01):.2e} |c colour:{rng.choice(('red', 'blue'))} | {index % 4} |wide up"
        )


def generate_multiline_lines(label_kind, count=60, seed=0):
    """Yield examples with a cost for each candidate or, for "decisions", for the logged one."""
    features = (line.partition("|")[2] for line in generate_lines("number", 3 * count, seed))
    for index in range(count):
        yield f"shared |user u{index % 7}"
        for candidate in range(3):
            if label_kind == "decisions":
                label = f"0:{index % 5 / 4 - candidate / 2}:0.4" if candidate == index % 3 else ""
            else:
                label = f"{candidate + 1}:{(index + candidate) % 3}"
            yield f"{label} |{next(features)}"
        yield ""


def write_data(write_file, label_kind, **options):
    generate = generate_lines if label_kind in LABEL_FORMATTERS else generate_multiline_lines
    return write_file("data.vw", "\n".join(generate(label_kind, **options)) + "\n")


def create_vw_workspace(arguments, **options):
    return pytest.importorskip("vowpalwabbit").Workspace(arguments, **options)


def run_vw(arguments):
    """Run Vowpal Wabbit in this process, which is fast but limited to one pass."""
    create_vw_workspace(f"{arguments} --quiet").finish()


def run_vw_subprocess(arguments):
    """Run Vowpal Wabbit in a subprocess and return its output."""
    pytest.importorskip("vowpalwabbit")
    process = subprocess.run(
        [sys.executable, "-m", "vowpalwabbit", *arguments.split()], capture_output=True, text=True, check=True
    )
    return process.stdout + process.stderr


def assert_same_numbers(actual, expected, tolerance=1e-3):
    """Assert that two texts have the same words, and nearly the same numbers between them."""
    (actual_words, actual_numbers), (expected_words, expected_numbers) = (
        (parts[0::2], np.array(parts[1::2], float))
        for parts in (re.split(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)", text) for text in (actual, expected))
    )
    assert len(actual_numbers) > 0
    assert [word.strip(" ") for word in actual_words] == [word.strip(" ") for word in expected_words]
    np.testing.assert_allclose(actual_numbers, expected_numbers, rtol=tolerance, atol=tolerance)
