"""Properties of the source tree that import-linter's layer contracts do not cover."""

import ast
import graphlib
import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "src").rglob("*.py"))
}


def find_imported_modules(path):
    """Deferred imports, type-checking imports and cimports all count."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = node.module.removeprefix("cython.cimports.")
            submodules = (f"{package}.{alias.name}" for alias in node.names)
            names.update(name if name in MODULE_PATHS else package for name in submodules)
    return names & MODULE_PATHS.keys()


def test_imports_have_no_cycle():
    # A compiled module may cimport its own .pxd file.
    graph = {name: find_imported_modules(path) - {name} for name, path in MODULE_PATHS.items()}
    # On a cycle this raises, and names its modules.
    assert set(graphlib.TopologicalSorter(graph).static_order()) == MODULE_PATHS.keys()


def test_mypy_is_relaxed_for_compiled_modules_only():
    overrides = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["mypy"]["overrides"]
    relaxed = [
        name for override in overrides if "disable_error_code" in override for name in override["module"]
    ]
    compiled = [
        name for name, path in MODULE_PATHS.items() if re.search(r"^import cython$", path.read_text(), re.M)
    ]
    assert sorted(relaxed) == sorted(compiled)
