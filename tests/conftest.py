import gzip
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from leveret.cli.main import run

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets are not beside the checkout")
    return SHARED_DATA


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    """Write a file into a temporary working directory, and return its name."""
    monkeypatch.chdir(tmp_path)

    def write_content(name, content):
        encoded = content.encode() if isinstance(content, str) else content
        Path(name).write_bytes(gzip.compress(encoded) if name.endswith(".gz") else encoded)
        return name

    return write_content


@pytest.fixture
def run_cli(capfd, write_file):
    """Run `leveret` in this process and in the temporary directory. `line` is split at its spaces."""

    def run_command(line, *extra_arguments):
        capfd.readouterr()
        status = run([*line.split(), *map(str, extra_arguments)])
        return CommandResult(status, *capfd.readouterr())

    return run_command
