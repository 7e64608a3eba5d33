"""Load-tests both servers with 64 loopback connections, verifies every reply, and prints a Markdown table.

python benchmarks/serving.py DATA_DIRECTORY WORK_DIRECTORY [SECONDS [NAME_FILTER]]

Each connection waits for its reply before it sends again. The clients share one process on the same machine.
"""

import asyncio
import gzip
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import uvloop

import leveret

CONNECTION_COUNT = 64
HOST = "127.0.0.1"


class LineProtocol:
    command = "vw --daemon --foreground -t -i model"

    @staticmethod
    def encode_request(lines):
        return "".join(f"{line}\n" for line in lines).encode()

    @staticmethod
    async def read_reply(reader, count):
        text = await reader.readline()
        while text.count(b"\n") < count and not reader.at_eof():
            text += await reader.read(2**16)
        return list(map(float, text.split()))


class HTTPProtocol:
    command = "serve model"

    @staticmethod
    def encode_request(lines):
        body = json.dumps({"examples": lines})
        return f"POST /predict HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()

    @staticmethod
    async def read_reply(reader, count):
        length = re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1]
        return json.loads(await reader.readexactly(int(length)))["predictions"]


JOBS = [
    ("Lines, single", LineProtocol, 1),
    ("HTTP, single", HTTPProtocol, 1),
    ("Lines, batches of 100", LineProtocol, 100),
    ("HTTP, batches of 100", HTTPProtocol, 100),
]


async def run_client(port, protocol, cases, case_index, end_time, latencies):
    """Return the number of wrong replies. A lost reply ends the run with a timeout."""
    reader, writer = await asyncio.open_connection(HOST, port)
    wrong_count = 0
    while (start_time := time.perf_counter()) < end_time:
        case_index += 1
        request, expected = cases[case_index % len(cases)]
        writer.write(request)
        actual = await protocol.read_reply(reader, len(expected))
        latencies.append(time.perf_counter() - start_time)
        wrong_count += any(abs(value - target) > 2e-6 for value, target in zip(actual, expected, strict=True))
    writer.close()
    return wrong_count


async def run_clients(port, protocol, cases, seconds):
    latencies, end_time = [], time.perf_counter() + seconds
    clients = (
        run_client(port, protocol, cases, 113 * index, end_time, latencies)
        for index in range(CONNECTION_COUNT)
    )
    return sum(await asyncio.wait_for(asyncio.gather(*clients), seconds + 10)), latencies


def main(data_directory, work_directory, seconds=60, name_filter=""):
    Path(work_directory).mkdir(exist_ok=True)
    labeled_lines = (
        gzip.decompress(Path(data_directory, "criteo/sample.vw.gz").read_bytes()).decode().splitlines()
    )
    model = leveret.Model.from_vw_args("--loss_function logistic")
    model.learn(labeled_lines)
    model.save(Path(work_directory, "model"))
    lines = [line[line.index("|") :] for line in labeled_lines]
    print(
        "| Protocol | Requests | Wrong | Examples per second | Median | p99 | Server memory |\n|---|"
        + "--:|" * 6
    )
    for name, protocol, batch_size in (job for job in JOBS if name_filter in job[0]):
        batches = [lines[start : start + batch_size] for start in range(0, len(lines), batch_size)]
        cases = [(protocol.encode_request(batch), model.predict(batch)) for batch in batches]
        arguments = [sys.executable, "-m", "leveret", *protocol.command.split(), "--port", "0"]
        with subprocess.Popen(arguments, cwd=work_directory, stderr=subprocess.PIPE, text=True) as server:
            try:
                port = int(server.stderr.readline().rpartition(":")[2])
                wrong_count, latencies = uvloop.run(run_clients(port, protocol, cases, float(seconds)))
                peak_kib = int(
                    re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
                )
            finally:
                server.terminate()
        median, p99 = np.percentile(latencies, [50, 99]) * 1000
        print(
            f"| {name} | {len(latencies):,} | {wrong_count} | {len(latencies) * batch_size / float(seconds):,.0f} "
            f"| {median:.1f} ms | {p99:.1f} ms | {peak_kib / 1024:.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
