"""Runs the manual: each `python` block, and each `$ ` line of a `console` block."""

import os
import re
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

from docs import make_options

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.MULTILINE)


def get_page_name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def docs_directory(tmp_path, monkeypatch):
    """A working directory with the examples, where `leveret` and `python` are the ones under test."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    bin_directory = tmp_path / ".bin"
    bin_directory.mkdir()
    for name, arguments in (("leveret", "-m leveret"), ("python", "")):
        (bin_directory / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        (bin_directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(bin_directory), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


def run_in_shell(line):
    result = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", line],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, f"$ {line}\n{result.stdout}{result.stderr}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=get_page_name
)
def test_page_examples_run(page, docs_directory, monkeypatch):
    text = page.read_text()
    module = types.ModuleType("manual_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(lines_above + code, page, "exec"), vars(module))
        else:
            for line in COMMAND.findall(code):
                run_in_shell(line)


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_page_links_resolve(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_options_page_is_current():
    is_current = make_options.PAGE.read_text() == make_options.render_page()
    assert is_current, "run ./dev docs"
