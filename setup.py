"""Compiles every module that imports `cython`. The switches are described in docs/building.md."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path("src")
SHARED_UTILITIES = "leveret._cython_utilities"
CPU_CHECK = "leveret._cpu"
CHECKED = os.environ.get("LEVERET_CHECKED") == "1"
# The platform that is built for, which on a Mac need not be that of the machine.
USE_AVX2 = sysconfig.get_platform().endswith("x86_64") and os.environ.get("LEVERET_PORTABLE") != "1"

FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
# Sums may be reordered so that they vectorize; NaN and infinity keep their meaning.
FLAGS += ["-fassociative-math", "-fno-signed-zeros"]
SANITIZER = ["-fsanitize=address", "-g"] if CHECKED else []
HAS_AVX2 = "&&".join(f'__builtin_cpu_supports("{name}")' for name in ("avx2", "fma", "bmi2"))
# Modules ask for flags by GCC's names, and Clang ignores those that it does not share.
CLANG_FLAGS = {"-fsingle-precision-constant": "-cl-single-precision-constant"}


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        version = subprocess.run([*self.compiler.compiler_so, "--version"], capture_output=True).stdout
        if b"clang" in version:
            for extension in self.extensions:
                flags = extension.extra_compile_args
                extension.extra_compile_args = [CLANG_FLAGS.get(flag, flag) for flag in flags]
        super().build_extensions()


def create_extension(path: Path) -> Extension:
    name = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
    architecture = ["-march=x86-64-v3"] if USE_AVX2 and name != CPU_CHECK else []
    return Extension(
        name,
        [str(path)],
        define_macros=[("LEVERET_CPU_IS_SUPPORTED", f"({HAS_AVX2})" if USE_AVX2 else "1")],
        extra_compile_args=FLAGS + architecture + SANITIZER,
        extra_link_args=SANITIZER,
    )


def is_compiled(path: Path) -> bool:
    return re.search(r"^import cython$", path.read_text(encoding="utf-8"), re.MULTILINE) is not None


if __name__ == "__main__":
    cpu_count = os.cpu_count() or 1
    generated_directory = "build/checked" if CHECKED else "build/cython"
    extensions = [create_extension(path) for path in sorted(SOURCE.rglob("*.py")) if is_compiled(path)]
    extensions.append(
        Extension(SHARED_UTILITIES, ["src/leveret/_cython_utilities.c"], extra_compile_args=["-O2", "-g0"])
    )
    setup(
        ext_modules=cythonize(
            extensions,
            build_dir=generated_directory,
            include_path=[str(SOURCE)],
            nthreads=cpu_count,
            shared_utility_qualified_name=SHARED_UTILITIES,
            compiler_directives={
                "language_level": 3,
                "auto_pickle": False,
                "boundscheck": CHECKED,
                "cdivision": True,
                "initializedcheck": CHECKED,
                "wraparound": False,
            },
        ),
        cmdclass={"build_ext": BuildExtensions},
        options={"build_ext": {"parallel": cpu_count}},
    )
