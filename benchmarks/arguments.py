"""Command-line arguments common to the benchmarks."""

import argparse
from pathlib import Path


def parse_arguments(description, choices, *, repeats=False, scale=None):
    """Parse DATA, WORK and `--only`; also `--runs` with `repeats`, and `--scale` of the type `scale`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", default="", help=f"a pattern that selects {choices}")
    if repeats:
        parser.add_argument("--runs", type=int, default=3)
    if scale:
        parser.add_argument("--scale", type=scale, default=1, help="multiplier for the size of each input")
    arguments = parser.parse_args()
    arguments.work.mkdir(exist_ok=True)
    return arguments
