"""Draws the README's chart from the tables under docs/benchmarks: python benchmarks/headlines.py"""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

BENCHMARK_DOCS_DIRECTORY = Path(__file__).parents[1] / "docs" / "benchmarks"
# (title, page, line prefix): the bar shows the first ratio on that line of the page.
HEADLINES = [
    ("Numeric rows, against VW", "online", "| Sparse numeric rows"),
    ("Click log, against VW", "online", "| Click log, `-b 24`"),
    ("Prediction, against VW", "online", "| `-t -p`"),
    ("Bandit with action features, against VW", "bandits", "| `--cb_explore_adf -q"),
    ("L-BFGS, against VW", "lbfgs", "| Sparse numeric rows"),
    ("Sequence tagging, against VW", "sequences", "| Twitter, 10 passes"),
    ("150 classes, against VW", "reductions", "| `--oaa 150`"),
    ("Network, against VW", "reductions", "| `--oaa 10 --nn 40`"),
    ("Lasso, against the fastest of five", "lasso", "| One fit"),
    ("Topics, against tomotopy", "topics", "The ratio is of the times"),
]


def read_speedup(page, line_prefix):
    text = (BENCHMARK_DOCS_DIRECTORY / f"{page}.md").read_text()
    return float(re.search(rf"(?m)^{re.escape(line_prefix)}.*?([\d.]+)×", text)[1])


def main():
    speedups, titles = zip(
        *sorted((read_speedup(page, line_prefix), title) for title, page, line_prefix in HEADLINES),
        strict=True,
    )
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "leveret"}):
        figure = Figure((8, 3.6), layout="tight")
        axes = figure.subplots()
        bars = axes.barh(titles, [speedup - 1 for speedup in speedups], left=1, color="#3b6e8f")
        axes.bar_label(bars, [f"{speedup:g}×" for speedup in speedups], padding=3)
        axes.set(xscale="log", xlim=(1, 150), xlabel="Times as fast as the peer, on a logarithmic scale")
        axes.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(BENCHMARK_DOCS_DIRECTORY / "headlines.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
