"""The names of expanded features, which hashing discards, with statistics of their values."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass
class FeatureNameTable:
    """The names and statistics of features, which hashing otherwise discards."""

    names: list[bytes]
    hashes: np.ndarray
    row_counts: np.ndarray  # rows that have the feature
    stds: np.ndarray  # standard deviation of its value over all rows

    def get_name(self, index: int) -> str:
        return self.names[index].decode(errors="replace")

    def merge_older(self, older: FeatureNameTable | None) -> FeatureNameTable:
        """Return a table that also has the features that only `older` knows."""
        if older is None:
            return self
        kept = np.flatnonzero(~np.isin(older.hashes, self.hashes))
        return FeatureNameTable(
            self.names + [older.names[index] for index in kept.tolist()],
            np.concatenate([self.hashes, older.hashes[kept]]),
            np.concatenate([self.row_counts, older.row_counts[kept]]),
            np.concatenate([self.stds, older.stds[kept]]),
        )

    def iter_arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "glossary.names", np.frombuffer(b"".join(self.names), np.uint8)
        yield "glossary.ends", np.cumsum(list(map(len, self.names)), dtype=int)
        yield "glossary.hashes", self.hashes
        yield "glossary.rows", self.row_counts
        yield "glossary.spreads", self.stds

    @classmethod
    def pop_from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self | None:
        """Remove the table from the arrays of a model file, if they have one."""
        if "glossary.names" not in arrays:
            return None
        text, ends, hashes, row_counts, stds = (
            arrays.pop(f"glossary.{key}") for key in ("names", "ends", "hashes", "rows", "spreads")
        )
        if not ends.shape == hashes.shape == row_counts.shape == stds.shape == (len(ends),):
            raise ValueError("the arrays of the feature names differ in length")
        content = text.tobytes()
        names = [content[start:end] for start, end in itertools.pairwise([0, *ends.tolist()])]
        return cls(names, hashes.astype(np.uint32), row_counts, stds)
