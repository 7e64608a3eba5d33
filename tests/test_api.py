"""The public API: its exports, its types, its docstrings and the generated reference."""

import ast
import doctest
import inspect
import os
import pydoc
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import leveret
from docs import make_api
from leveret import errors
from leveret.options import ValidatedConfig

ROOT = Path(__file__).parents[1]
EXPORTS = {name: getattr(leveret, name) for name in leveret.__all__}
CLASSES = {name: value for name, value in EXPORTS.items() if inspect.isclass(value)}
# By function, so that an inherited method is tested once.
MEMBERS = {function: member for cls in CLASSES.values() for _, member, function in make_api.iter_members(cls)}
PUBLIC_MEMBERS = {
    function.__qualname__: function
    for function, member in MEMBERS.items()
    if make_api.is_public(member, function)
}
DOCUMENTED = EXPORTS | PUBLIC_MEMBERS


def get_sections(value):
    return make_api.parse_sections(make_api.get_docstring(value))


def get_field_names(section):
    return {name.strip(" *\\") for names, _, _ in make_api.parse_fields(section) for name in names.split(",")}


def is_plain_exception(value):
    return inspect.isclass(value) and issubclass(value, Exception) and "__init__" not in vars(value)


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=ROOT, timeout=600)


def test_static_imports_match_runtime_exports():
    tree = ast.parse(Path(leveret.__file__).read_text())
    imported = {
        alias.name: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("leveret.")
        for alias in node.names
    }
    assert imported == {name: value.__module__ for name, value in EXPORTS.items()}


def test_all_errors_are_exported():
    assert {name for name, _ in inspect.getmembers(errors, inspect.isclass)} <= EXPORTS.keys()


def test_import_loads_no_learner_or_numpy():
    result = run_python("-c", "import sys, leveret; print(*sys.modules)")
    loaded = {name for name in result.stdout.split() if name.startswith(("leveret", "numpy"))}
    assert loaded == {"leveret", "leveret._cpu", "leveret._cython_utilities", "leveret.errors"}


def test_train_command_does_not_import_keyword_types():
    result = run_python("-c", "import sys, leveret.cli.train; print(*sys.modules)")
    assert "leveret.online.model" in result.stdout.split()
    assert "leveret.online.keywords" not in result.stdout.split()


def test_user_program_passes_strict_type_check():
    program = ROOT / "tests" / "fixtures" / "typed_program.py"
    used_names = set(re.findall(r"\bleveret\.(\w+)", program.read_text()))
    assert EXPORTS.keys() <= used_names
    # Strict mode reports an unused `type: ignore`, so each one in the program asserts an error.
    result = run_python("-m", "mypy", "--strict", "--follow-imports=silent", os.fspath(program))
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    "name", [name for name, value in DOCUMENTED.items() if not is_plain_exception(value)]
)
def test_signature_and_help_are_available(name):
    inspect.signature(DOCUMENTED[name])
    assert pydoc.render_doc(DOCUMENTED[name])


@pytest.mark.parametrize("name", DOCUMENTED)
def test_docstring_covers_parameters_and_result(name):
    value = DOCUMENTED[name]
    sections = get_sections(value)
    assert sections[""], "no summary"
    if inspect.isclass(value):
        if issubclass(value, tuple):
            assert get_field_names(sections.get("Attributes", "")) == set(value._fields)
        # The options reference is generated from the declarations of a configuration class.
        if issubclass(value, ValidatedConfig) or not make_api.has_public_constructor(value):
            return
    elif make_api.is_property(MEMBERS.get(value)):
        return
    signature = make_api.get_signature(value)
    assert get_field_names(sections.get("Parameters", "")) == signature.parameters.keys() - {"self", "cls"}
    if not inspect.isclass(value) and signature.return_annotation != "None":
        assert sections.keys() & {"Returns", "Yields"}, "no Returns section"


@pytest.mark.parametrize("name", [name for name, value in EXPORTS.items() if not is_plain_exception(value)])
def test_export_has_example(name):
    assert ">>>" in get_sections(EXPORTS[name]).get("Examples", "")


def test_documented_callables_use_only_exported_classes():
    functions = [*MEMBERS, *(value for value in EXPORTS.values() if inspect.isfunction(value))]
    documented = [
        function for function in functions if get_sections(function).keys() & {"Parameters", "Returns"}
    ]
    internal_classes = {
        function.__qualname__: make_api.find_internal_classes(function) for function in documented
    }
    assert {name: classes for name, classes in internal_classes.items() if classes} == {}


def test_methods_named_in_manual_are_in_reference():
    """Otherwise a public method could drop out of the reference by losing its docstring."""
    pages = {ROOT / "README.md", *(ROOT / "docs").glob("*.md")} - {
        make_api.PAGE,
        ROOT / "docs" / "architecture.md",
    }
    text = "".join(page.read_text() for page in pages)
    names = {*re.findall(r"\.(\w+)\(", text), *re.findall(r"`(?:\w+\.)?(\w+)(?:\(|`)", text)}
    methods = [function for function, member in MEMBERS.items() if not make_api.is_property(member)]
    assert {
        method.__qualname__ for method in methods if method.__name__ in names
    } - DOCUMENTED.keys() == set()


def test_reference_omits_methods_for_commands():
    assert {
        "Model.learn",
        "BaseModel.predict",
        "BaseModel.settings",
        "Classifier.predict_proba",
    } <= DOCUMENTED.keys()
    assert not {"BaseModel.run_training", "BaseModel.open_examples", "BaseModel.learner"} & DOCUMENTED.keys()


@pytest.mark.parametrize(
    "name", [name for name, value in DOCUMENTED.items() if ">>>" in (value.__doc__ or "")]
)
def test_docstring_examples_run(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(make_api.get_docstring(DOCUMENTED[name]), {}, name, None, 0)
    output = []
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(test, out=output.append)
    assert not result.failed, "".join(output)


def test_reference_page_is_current():
    is_current = make_api.PAGE.read_text() == make_api.render_page()
    assert is_current, "run ./dev docs"
