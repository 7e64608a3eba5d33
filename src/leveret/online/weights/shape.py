"""The size, layout and initial values of a weight table."""

from typing import NamedTuple


class TableShape(NamedTuple):
    bits: int
    output_count: int
    slot_width: int = 1  # indices per slot, out of 2**bits; above 1, the outputs use up hash bits
    init_center: float = 0.0  # weights start uniformly within ±init_scale/2 of it
    init_scale: float = 0.0
    seed: int = 0
    intercept: float = 0.0
    is_sparse: bool = False  # even if the table is small enough to be dense
    has_own_intercept: bool = True  # stored outside the table, free of penalties and collisions
    normal_bound: float = (
        0.0  # if set, weights start normal instead, truncated to this many standard deviations
    )
