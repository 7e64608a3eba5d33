"""`leveret spanning-tree` and `leveret vw --span_server`, as subprocesses."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import leveret
from leveret.parallel.multi_node import resolve_scheduler_address
from tests.online.training.problems import make_text

pytest.importorskip("distributed")
LEVERET = [sys.executable, "-m", "leveret"]
FLAGS = "--loss_function logistic --holdout_off"
ROOT = Path(__file__).parents[2]


@contextlib.contextmanager
def start_process(arguments, **options):
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server():
    with start_process([*LEVERET, "spanning-tree", "--port", "0"]) as process:
        yield process.stdout.readline().strip()


@pytest.fixture
def start_node(server, write_file):
    with contextlib.ExitStack() as stack:

        def start_job_node(job_id, rank, total, flags, content=None):
            write_file(f"{rank}.vw", make_text("signs", seed=rank) if content is None else content)
            line = f"vw --span_server {server} --unique_id {job_id} --total {total} --node {rank} -f {rank}.model"
            stdin = stack.enter_context(Path(f"{rank}.vw").open())
            return stack.enter_context(
                start_process([*LEVERET, *f"{line} {FLAGS} {flags}".split()], stdin=stdin)
            )

        yield start_job_node


def wait_for_exit(*processes):
    """Return the exit status and the standard error of each process."""
    return [(process.communicate(timeout=120)[1], process.returncode)[::-1] for process in processes]


def test_scheduler_listens_on_loopback(server):
    assert server.startswith("tcp://127.0.0.1:")


def test_all_nodes_save_global_optimum(start_node, run_cli):
    flags = "--bfgs --l2 1 --passes 60 --termination 1e-7"
    results = wait_for_exit(
        start_node(1, 0, 3, flags), start_node(1, 1, 3, f"{flags} -p 1.out"), start_node(1, 2, 3, flags, "")
    )
    assert [status for status, _ in results] == [0, 0, 0], results
    assert len({Path(f"{rank}.model").read_bytes() for rank in range(3)}) == 1
    assert run_cli(f"vw 0.vw 1.vw {FLAGS} {flags} -f one.model").status == 0
    expected = leveret.load("one.model").predict("1.vw")
    assert list(map(float, Path("1.out").read_text().split())) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("killed_rank", [0, 1])
def test_node_restart_does_not_change_model(start_node, killed_rank):
    job_id, flags = 2 + killed_rank, "--passes 30"
    nodes = [start_node(job_id, rank, 2, flags) for rank in range(2)]
    assert any(line.startswith("pass 2:") for line in nodes[0].stderr)
    nodes[killed_rank].kill()
    nodes[killed_rank].wait()
    nodes[killed_rank] = start_node(job_id, killed_rank, 2, flags)
    assert [status for status, _ in wait_for_exit(*nodes)] == [0, 0]
    expected = leveret.Model.from_vw_args("--loss_function logistic")
    expected.learn([compress_file("0.vw"), compress_file("1.vw")], shards=2, passes=30, shuffle=False)
    assert leveret.load("1.model").predict("0.vw") == expected.predict("0.vw")


def compress_file(name):
    """A compressed file is not split, so it forms exactly one shard."""
    subprocess.run(["gzip", "-k", name], check=True)
    return f"{name}.gz"


def test_missing_nodes_are_reported(start_node):
    (first,), (second,) = (
        wait_for_exit(start_node(4, 0, 3, "--span_deadline 2")),
        wait_for_exit(start_node(5, 1, 2, "--span_deadline 2")),
    )
    assert first[0] == 1 and "after 2 s, nodes 1, 2 are still missing" in first[1]
    assert second[0] == 1 and "node 0 is still missing" in second[1]


@pytest.mark.parametrize(
    ("job_id", "flags", "content", "message"),
    [
        (6, "-b 20", None, "nodes 0 and 1 differ in --bit_precision"),
        (7, "", "1 | a\n1 | b:3kg\n", "node 1, standard input, line 2"),
    ],
)
def test_node_error_is_reported_by_all_nodes(start_node, job_id, flags, content, message):
    for status, log in wait_for_exit(start_node(job_id, 0, 2, ""), start_node(job_id, 1, 2, flags, content)):
        assert status == 1 and message in log and "Traceback" not in log, log
    assert not list(Path().glob("*.model"))


@pytest.mark.parametrize(
    ("host", "port", "address"),
    [
        ("a", None, "tcp://a:26543"),
        ("a:9", None, "tcp://a:9"),
        ("tls://a", 9, "tls://a:9"),
        ("[::1]", 9, "tcp://[::1]:9"),
    ],
)
def test_resolve_scheduler_address(host, port, address):
    assert resolve_scheduler_address(host, port) == address


def test_hadoop_mapper_over_tls(write_file, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("requires openssl to create a certificate")
    openssl_command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=leveret -keyout key.pem -out cert.pem"
    )
    subprocess.run(openssl_command.split(), check=True, capture_output=True)
    environment_without_tls = dict(os.environ)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION", "True")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", "cert.pem")
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT", "cert.pem")
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY", "key.pem")
    Path(write_file("leveret", f'#!/bin/sh\nexec "{sys.executable}" -m leveret "$@"\n')).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    with start_process([*LEVERET, "spanning-tree", "-p", "0"]) as server:
        address = server.stdout.readline().strip()
        assert address.startswith("tls://127.0.0.1:")
        hadoop_variables = {
            "mapreduce_job_maps": "1",
            "mapreduce_task_partition": "0",
            "mapreduce_job_id": "job_17_0089",
        }
        mapper = ["sh", ROOT / "examples/hadoop-mapper.sh", address]
        result = subprocess.run(
            mapper,
            input=make_text("signs"),
            text=True,
            capture_output=True,
            env=os.environ | hadoop_variables,
        )
        assert result.returncode == 0, result.stderr
        assert leveret.load("model.leveret").evaluate(make_text("signs").splitlines())["accuracy"] > 0.8
        line = f"vw --span_server {address.replace('tls', 'tcp')} --total 1 --node 0 --span_deadline 1"
        result = subprocess.run(
            [*LEVERET, *line.split()],
            input="1 |",
            text=True,
            capture_output=True,
            env=environment_without_tls,
        )
        assert result.returncode == 1 and "cannot connect to the scheduler" in result.stderr


def test_nodes_in_separate_network_namespaces(write_file):
    if (
        not shutil.which("ip")
        or subprocess.run("unshare -rnm true", shell=True, capture_output=True).returncode
    ):
        pytest.skip("network namespaces are unavailable")
    for rank in range(3):
        write_file(f"{rank}.vw", make_text("signs", seed=rank))
    script = ["unshare", "-rnm", "bash", "-e", Path(__file__).with_name("namespaces.sh"), sys.executable]
    result = subprocess.run(script, capture_output=True, text=True, timeout=200)
    if result.returncode == 77:
        pytest.skip("virtual network devices are unavailable")
    assert result.returncode == 0, result.stderr
    assert len({Path(f"{rank}.model").read_bytes() for rank in range(3)}) == 1
    expected = leveret.Model.from_vw_args("--loss_function logistic")
    expected.learn([compress_file(f"{rank}.vw") for rank in range(3)], shards=3, passes=3, shuffle=False)
    assert leveret.load("2.model").predict("0.vw") == expected.predict("0.vw")
