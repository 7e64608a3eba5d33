"""Behavior that requires a subprocess: pipes, signals, and limits on memory and file size."""

import gzip
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import leveret

PROGRAM = [sys.executable, "-m", "leveret"]
TEXT = "".join(f"{number % 5 / 2} |a f{number % 997} |b g{number % 89}:0.5\n" for number in range(5000))
requires_address_space_limit = pytest.mark.skipif(
    sys.platform != "linux" or "libasan" in Path("/proc/self/maps").read_text(),
    reason="requires RLIMIT_AS on Linux, which is incompatible with AddressSanitizer",
)


def run_process(arguments, text=b"", limit=None):
    def set_limit():
        resource.setrlimit(limit[0], (limit[1], limit[1]))

    return subprocess.run(
        [*PROGRAM, *arguments.split()],
        input=text,
        capture_output=True,
        timeout=120,
        preexec_fn=limit and set_limit,
    )


def start_process(arguments, **options):
    return subprocess.Popen([*PROGRAM, *arguments.split()], stderr=subprocess.PIPE, **options)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def list_files():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("arguments", ["vw --passes 3 -f {} -d", "train -o {}"])
@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_multiple_passes_over_pipe_match_file(arguments, encode, write_file, run_cli):
    run_cli(arguments.format("from-file"), write_file("data.vw", TEXT))
    assert run_process(arguments.format("from-pipe") + " -", encode(TEXT.encode())).returncode == 0
    assert Path("from-pipe").read_bytes() == Path("from-file").read_bytes()


def test_cache_built_from_pipe_is_reused_without_input(write_file):
    run_process("vw -c -f first", TEXT.encode())
    assert run_process("vw -c -f second").returncode == 0
    assert Path("second").read_bytes() == Path("first").read_bytes()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("data", ["data.vw --passes 100000000 --holdout_off", "-"])
def test_interrupt_preserves_existing_files(data, signal_number, write_file):
    write_file("data.vw", TEXT)
    write_file("model", "the old model")
    with start_process(f"vw {data} -f model -p predictions --quiet", stdin=subprocess.PIPE) as process:
        try:
            wait_until(lambda: any(name.endswith(".part") for name in list_files()))
            time.sleep(0.1)
            process.send_signal(signal_number)
            assert process.wait(30) == 130
            assert process.stderr.read().strip() == b"leveret: interrupted"
        finally:
            process.kill()
    assert list_files() == ["data.vw", "model"]
    assert Path("model").read_text() == "the old model"


def test_kill_during_save_preserves_last_checkpoint(write_file):
    write_file("data.vw", TEXT)
    arguments = (
        "train data.vw -o model --cross a,b --passes 100000000 --checkpoint saved --checkpoint-seconds 0"
    )
    with start_process(f"{arguments} --quiet") as process:
        try:
            wait_until(
                lambda: Path("saved").exists() and any(name.endswith(".part") for name in list_files())
            )
        finally:
            process.kill()
    assert leveret.load("saved").evaluate("data.vw")["examples"] == 5000


def test_broken_pipe_prints_no_error(write_file, run_cli):
    run_cli("vw -f model", write_file("data.vw", TEXT * 40))
    with start_process("predict model data.vw", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("output", ["-f model", "-p model", "--readable_model model"])
def test_write_failure_preserves_existing_file(output, write_file):
    write_file("model", "the old file")
    result = run_process(
        f"vw --quiet {output} {write_file('data.vw', TEXT)}", limit=(resource.RLIMIT_FSIZE, 4096)
    )
    assert (result.returncode, result.stderr) == (1, b"leveret: model: File too large\n")
    assert Path("model").read_text() == "the old file"
    assert list_files() == ["data.vw", "model"]


@requires_address_space_limit
def test_32_bit_model_fits_memory_limit(write_file):
    result = run_process(
        f"vw -b 32 -f model {write_file('data.vw', TEXT)}", limit=(resource.RLIMIT_AS, 3 * 2**30)
    )
    assert result.returncode == 0, result.stderr
    assert Path("model").stat().st_size < 50_000


@requires_address_space_limit
def test_out_of_memory_error_reports_requested_size(write_file):
    write_file("data.vw", "1 | " + " ".join(f"f{number}" for number in range(20_000)) + "\n")
    result = run_process("vw -b 32 --oaa 30000 -f model data.vw --quiet", limit=(resource.RLIMIT_AS, 2**30))
    assert result.returncode == 1
    assert result.stderr.startswith(b"leveret: out of memory")
    assert b" MB or more" in result.stderr


@requires_address_space_limit
def test_memory_is_bounded_for_long_pipe(write_file):
    def measure_peak_kilobytes(repeats):
        with start_process("vw --quiet --threads 2 --passes 2", stdin=subprocess.PIPE) as process:
            for _ in range(repeats):
                process.stdin.write(TEXT.encode())
            status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0])

    # The shorter run is long enough to fill the queues and the in-memory batch store.
    assert measure_peak_kilobytes(5000) < measure_peak_kilobytes(1500) + 40_000


def test_small_job_does_not_import_large_libraries(write_file):
    write_file("data.vw", TEXT)
    for arguments in (
        "vw data.vw",
        "train data.vw -o model",
        "predict model data.vw",
        "evaluate model data.vw",
    ):
        result = subprocess.run(
            [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments.split()],
            capture_output=True,
            text=True,
        )
        imported = {entry.rpartition("|")[2].strip() for entry in result.stderr.splitlines()}
        assert "numpy" in imported
        assert not imported & {"sklearn", "scipy", "pyarrow", "pandas", "matplotlib"}
