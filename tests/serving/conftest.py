"""Starts real servers as subprocesses, each on a free loopback port."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 20


def find_free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


class Client:
    def __init__(self, port):
        self.port = port

    def connect(self):
        return socket.create_connection((HOST, self.port), timeout=TIMEOUT_SECONDS)

    def send_chunks(self, *chunks):
        """Send the chunks, close the sending side, and return all replies."""
        with self.connect() as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for chunk in chunks:
                connection.sendall(chunk.encode() if isinstance(chunk, str) else chunk)
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read().decode(errors="surrogateescape")

    def send_request(self, path, body=None, headers=None):
        """POST `body`, or GET without one. Return the status and the decoded reply."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_SECONDS)
        content = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, content, headers or {})
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        return response.status, json.loads(text) if "json" in response.headers["content-type"] else text


class ServerProcess(Client):
    def __init__(self, command_line):
        super().__init__(find_free_port())
        arguments = [sys.executable, "-m", "leveret", *command_line.split(), "--port", str(self.port)]
        environment = {name: value for name, value in os.environ.items() if name != "LEVERET_TOKEN"}
        self.process = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=environment)
        first_log_line = self.process.stderr.readline()
        assert f"{HOST}:{self.port}" in first_log_line, first_log_line

    def terminate(self):
        """Send SIGTERM, and return the exit status and the rest of the log."""
        self.process.send_signal(signal.SIGTERM)
        log = self.process.communicate(timeout=TIMEOUT_SECONDS)[1]
        return self.process.returncode, log


@pytest.fixture
def start_server(write_file):
    servers = []

    def start_process(command_line):
        servers.append(ServerProcess(command_line))
        return servers[-1]

    yield start_process
    for server in servers:
        server.process.kill()
        server.process.communicate()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
