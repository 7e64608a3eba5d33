"""CPU feature check. Built for the baseline architecture, so it runs where other modules would crash."""

import cython
from cython.cimports.leveret.intrinsics import LEVERET_CPU_IS_SUPPORTED


def check_cpu_support() -> None:
    """Raise `ImportError` if the CPU lacks an instruction set that this build uses."""
    if not cython.cast(cython.bint, LEVERET_CPU_IS_SUPPORTED):
        raise ImportError(
            "this build of Leveret needs a processor with AVX2 (x86-64-v3); "
            "install it from source with LEVERET_PORTABLE=1 in the environment"
        )
