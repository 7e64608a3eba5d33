"""Numbers, names and tables as text for a terminal."""

from collections.abc import Sequence


def format_columns(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """Align a table. `alignments` has "<" or ">" for each column. Unprintable characters are escaped."""
    rows = [[escape_unprintable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{alignment}{width}" for alignment, width in zip(alignments, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats, strict=True)).rstrip() for row in rows)


def escape_unprintable(text: str) -> str:
    """Escape control characters, so that text from data cannot control the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def format_number(value: float) -> str:
    """Format an integer in full, and a float with at least four significant digits."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:#.4g}" if abs(value) < 1000 else f"{value:,.0f}"
