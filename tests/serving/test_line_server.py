import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import leveret
from leveret import Model
from tests.online.vw.reference import assert_same_numbers, generate_lines, run_vw, write_data
from tests.serving.conftest import Client, find_free_port, wait_until

DAEMON = "vw --daemon --foreground"


@pytest.mark.parametrize(
    ("flags", "label"),
    [
        ("", "number"),
        ("--oaa 5 --probabilities --loss_function logistic", "class"),
        ("--csoaa_ldf m", "candidates"),
    ],
)
def test_replies_match_vw_predictions(flags, label, start_server, write_file):
    data = write_data(write_file, label)
    run_vw(f"{flags} -d {data} -p expected")
    replies = start_server(f"{DAEMON} {flags}").send_chunks(Path(data).read_bytes())
    assert_same_numbers(replies, Path("expected").read_text())


@pytest.mark.parametrize(
    ("flags", "text", "invalid_example", "error_end"),
    [
        ("--search 2", "1 | a\n2 | b\n\n", "3 | a\n\n", "\n"),
        ("--cb_explore_adf", "shared |u a\n0:1:0.5 |x p\n|x q\n\n", "0:1:2 |x p\n\n", "\n\n"),
        ("--cb 2", "1:1:0.5 | a\n", "3:1:0.5 | a\n", "\n"),
    ],
)
def test_sequences_and_bandits_are_served(
    flags, text, invalid_example, error_end, start_server, run_cli, write_file
):
    expected = run_cli(f"vw {flags} -p - --quiet", write_file("data", text * 3)).stdout
    replies = start_server(f"{DAEMON} {flags}").send_chunks(invalid_example + text * 3)
    error, _, rest = replies.partition(error_end)
    assert error.startswith("error: ")
    assert rest == expected


def test_invalid_line_gets_error_reply_in_order(start_server):
    server = start_server(f"{DAEMON} --max_request_bytes 100")
    sent = [
        "1 'a| x\n",
        "no bar\n",
        "1 | x:3kg\n",
        "| ",
        *["x " * 40] * 5,
        "\n",
        "1e30 | x:1e30\n",
        b"'\xe9| x",
    ]
    first, *errors, last = server.send_chunks(*sent).splitlines()
    model = Model.from_vw_args()
    model.learn("1 | x")
    assert (first, last) == ("0 a", f"{model.predict('| x'):f} \udce9")
    assert [error.startswith("error: ") for error in errors] == [True] * 4
    assert "limit of 100 bytes" in errors[2]


def test_updates_are_saved_periodically_and_on_shutdown(start_server):
    server = start_server(f"{DAEMON} -f model --checkpoint_seconds 0.05")
    server.send_chunks("1 | a\n" * 20)
    wait_until(lambda: Path("model").exists() and leveret.load("model").predict("| a") > 0.9)
    assert server.terminate() == (0, "")
    server = start_server(f"{DAEMON} -i model -f model")
    server.send_chunks("-1 'save_other| a\n" * 200)
    assert server.terminate() == (0, "")
    assert leveret.load("model").predict("| a") < -0.5
    assert list(Path().iterdir()) == [Path("model")]


def test_testonly_disables_updates(start_server):
    assert start_server(f"{DAEMON} -t").send_chunks("1 | a\n" * 3) == "0\n" * 3


def test_daemon_forks_into_background(write_file):
    server = Client(find_free_port())
    flags = f"vw --port {server.port} --pid_file pid --port_file port -f model --quiet --num_children 2"
    subprocess.run(
        [sys.executable, "-m", "leveret", *flags.split()], check=True, stdout=subprocess.DEVNULL, timeout=20
    )
    try:
        assert int(Path("port").read_text()) == server.port
        assert server.send_chunks("1 | a\n") == "0\n"
    finally:
        os.kill(int(Path("pid").read_text()), signal.SIGTERM)
    wait_until(Path("model").exists)
    assert leveret.load("model").predict("| a") > 0


def test_connections_and_idle_time_are_limited(start_server):
    server = start_server(f"{DAEMON} --max_connections 1 --idle_seconds 1")
    with server.connect() as holder, server.connect() as rejected:
        holder.sendall(b"| unfinished")
        assert b"connection limit" in rejected.recv(200)
        assert holder.recv(1) == b""
    assert server.send_chunks("| a\n") == "0\n"


def test_http_request_is_rejected_without_training(start_server):
    server = start_server(DAEMON)
    assert "for HTTP, use `leveret serve`" in server.send_chunks("POST / HTTP/1.1\r\nHost: x\r\n\r\n1 | a\n")
    assert server.send_chunks("| a\n") == "0\n"


def test_concurrent_clients_get_their_own_replies(start_server):
    server = start_server(DAEMON)

    def request_tags(client):
        replies = server.send_chunks(
            *(f"{number % 2} '{client}-{number}| a{number}\n" for number in range(200))
        )
        return [reply.split()[1] for reply in replies.splitlines()]

    with ThreadPoolExecutor(64) as pool:
        tags = list(pool.map(request_tags, range(64)))
    assert tags == [[f"{client}-{number}" for number in range(200)] for client in range(64)]


@pytest.mark.parametrize(
    "flags",
    [
        "-q ::",
        "--oaa 5 --affix=-2w",
        "--search 5 --search_neighbor_features=-1:w",
        "--cb_adf",
        "--active --mellowness 1e-5",
    ],
)
def test_fuzzed_examples_get_one_reply_each_regardless_of_chunking(flags, start_server):
    rng = random.Random(flags)
    fragments = [
        *(bytes([byte]) for byte in b"| :'\t\r\0\xff\xc3-.e019"),
        b"1e38",
        b"1e-44",
        b"9e9",
        b"nan",
        b"shared",
        b"\xef\xbb\xbf",
    ]
    seeds = [line.encode() for line in generate_lines("class")] + [
        b"0:1:0.5 |a b",
        b"shared |s t",
        b"| a",
    ] * 40

    def generate_mutated_line():
        line = bytearray(rng.choice(seeds))
        for _ in range(rng.randrange(4)):
            index = rng.randrange(len(line) + 1) if rng.random() < 0.6 else rng.randrange(4)
            line[index : index + rng.choice((0, 1, 2, 200))] = rng.choice(fragments)
        return bytes(line) if line.strip() else b"x"

    is_multiline = "search" in flags or "adf" in flags
    examples = [
        b"\n".join(generate_mutated_line() for _ in range(rng.randint(1, 2 if is_multiline else 1)))
        for _ in range(3000)
    ]
    stream = b"".join(example + b"\n" * (1 + is_multiline) for example in examples)
    offsets = sorted(rng.sample(range(len(stream)), 2000))
    whole, chunked = (
        start_server(f"{DAEMON} {flags} -f {name} --max_request_bytes 4000") for name in ("whole", "chunked")
    )
    replies = whole.send_chunks(stream)
    assert replies == chunked.send_chunks(
        *(stream[start:end] for start, end in zip([0, *offsets], [*offsets, None], strict=True))
    )
    reply_texts = replies.split("\n\n" if "adf" in flags else "\n")[:-1]
    assert len(reply_texts) == len(examples)
    assert 300 < sum(not reply.startswith("error: ") for reply in reply_texts[1500:]) < 1450
    assert whole.terminate() == (0, "")
    assert leveret.load("whole").learner.is_fitted


def test_active_server_supports_vw_client_protocol(start_server):
    server = start_server("vw --active_learning --active_mellowness 1e-5 -f model")
    rng, query_count = random.Random(0), 0
    with server.connect() as connection, connection.makefile("rw") as stream:

        def send_line(line):
            print(line, file=stream, flush=True)
            return stream.readline().removesuffix("\n").split(" ")

        for number in range(1000):
            value, tag = rng.uniform(-1, 1), f"row{number}" * (number % 2)
            _, echoed, *importance = send_line(f"{tag}| x:{value}")
            assert echoed == tag
            if importance:
                query_count += 1
                tag = tag or "'empty"
                assert (
                    len(send_line(f"{1 if value > 0 else -1} {float(importance[0]):g} {tag} | x:{value}"))
                    == 2
                )
    assert server.process.wait(20) == 0
    assert 180 < query_count < 280
    model = leveret.load("model")
    assert model.predict("| x:-0.1") < 0 < model.predict("| x:0.1")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--daemon data.vw", "omit the data file"),
        ("--active data.vw", "--simulation"),
        ("--daemon -p out", "--predictions is not supported with a server"),
        ("--active --csoaa 3", "two or more classes"),
        ("--daemon --checkpoint_seconds 5", "requires -f"),
    ],
)
def test_incompatible_flags_are_rejected(flags, message, run_cli):
    result = run_cli(f"vw --foreground --port {find_free_port()} {flags}")
    assert result.status == 1
    assert message in result.stderr


def test_port_in_use_is_reported(start_server, run_cli):
    port = start_server(DAEMON).port
    assert f"port {port}: Address already in use" in run_cli(f"{DAEMON} --port {port}").stderr
