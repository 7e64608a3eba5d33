"""Runs the HTTP endpoints on Uvicorn, and adds the limits that it lacks: a request timeout and a header size."""

import asyncio
import contextlib
import functools
import json
import signal
import socket
from collections.abc import Generator
from typing import Any, override

import uvicorn
import uvloop
from starlette.exceptions import HTTPException
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from leveret.serving.checkpointer import save_periodically
from leveret.serving.http_api import ModelService
from leveret.serving.listening import (
    TOO_MANY_CONNECTIONS_MESSAGE,
    ConnectionRegistry,
    ServerConfig,
    add_stop_handler,
)

_MAX_HEADER_BYTES = 2**16
_SHUTDOWN_TIMEOUT_SECONDS = 10


def run_http_server(service: ModelService, config: ServerConfig, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests in progress and save any updates."""
    uvloop.run(_serve_requests(service, config, listener))


async def _serve_requests(service: ModelService, config: ServerConfig, listener: socket.socket) -> None:
    connections = ConnectionRegistry(config)
    service.metrics.open_connections.set_function(lambda: len(connections))
    # Uvicorn declares a class here, but only calls it.
    protocol_factory: Any = functools.partial(_LimitedHTTPProtocol, connections)
    server = _UvicornServer(
        uvicorn.Config(
            service.create_application(),
            http=protocol_factory,
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=int(config.idle_seconds) + 1,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
    )
    add_stop_handler(server.request_stop)
    reload_requested = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload_requested.set)
    coroutines = [
        connections.abort_idle_connections(),
        # Shielded, because a save that is running in its thread must end before the final one starts.
        save_periodically(lambda: asyncio.shield(service.save_model()), config.checkpoint_seconds),
        _reload_on_event(service, reload_requested),
    ]
    background_tasks = list(map(asyncio.create_task, coroutines))
    try:
        await server.serve([listener])
    finally:
        for task in background_tasks:
            task.cancel()
        await service.save_model()


async def _reload_on_event(service: ModelService, event: asyncio.Event) -> None:
    while await event.wait():
        event.clear()
        with contextlib.suppress(HTTPException):  # already logged
            await asyncio.shield(service.reload_model())


class _UvicornServer(uvicorn.Server):
    def request_stop(self) -> None:
        self.should_exit = True

    @override
    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None]:
        """Do nothing: Uvicorn would re-raise the signal once it has stopped, before the model is saved."""
        yield


class _LimitedHTTPProtocol(HttpToolsProtocol):
    def __init__(self, registry: ConnectionRegistry, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._registry = registry
        self._header_byte_count = 0  # received since the last body data or complete request

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if not self._registry.add_connection(transport):
            self._close_with_error("503 Service Unavailable", TOO_MANY_CONNECTIONS_MESSAGE)

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._registry.remove_connection(self.transport)
        super().connection_lost(exc)

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        self._header_byte_count += len(data)
        super().data_received(data)
        if self._header_byte_count > _MAX_HEADER_BYTES:
            self._close_with_error(
                "431 Request Header Fields Too Large",
                f"the headers exceed the limit of {_MAX_HEADER_BYTES:,} bytes",
            )

    @override
    def on_body(self, body: bytes) -> None:
        self._header_byte_count = 0
        super().on_body(body)

    @override
    def on_message_complete(self) -> None:
        self._header_byte_count = 0
        self._registry.record_activity(self.transport)
        super().on_message_complete()

    @override
    def on_response_complete(self) -> None:
        self._registry.record_activity(self.transport)
        super().on_response_complete()

    def _close_with_error(self, status: str, message: str) -> None:
        if not self.transport.is_closing():
            body = json.dumps({"error": message})
            head = f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
            self.transport.write(f"{head}\r\nconnection: close\r\n\r\n{body}".encode())
            self.transport.close()
