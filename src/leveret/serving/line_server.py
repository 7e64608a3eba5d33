"""Vowpal Wabbit's line protocol: examples arrive as in a file, and each gets one reply, in order.

One thread serves all connections, so an update from one client applies to the next example of any other.
"""

import asyncio
import re
import socket
from collections.abc import Iterator
from typing import cast, override

from leveret.errors import LeveretError
from leveret.reporting.messages import format_message
from leveret.serving.checkpointer import ModelCheckpointer, save_periodically
from leveret.serving.line_handlers import PredictHandler
from leveret.serving.listening import (
    LISTEN_BACKLOG,
    TOO_MANY_CONNECTIONS_MESSAGE,
    ConnectionRegistry,
    ServerConfig,
    add_stop_handler,
)

_HTTP_REQUEST_LINE = re.compile(rb"[A-Z]+ /\S* HTTP/")
_HTTP_REQUEST_PREFIX = re.compile(rb"(GET|POST|HEAD|OPTIONS) /")
_FLUSH_TIMEOUT_SECONDS = 3
_MIN_WRITE_BUFFER_BYTES = 2**16
_OVERSIZED_PLACEHOLDER = b"|"  # replaces discarded input; not blank, so that the example still gets a reply


class LineServer:
    """With `single_client`, it stops once it has received an example and all connections have closed."""

    def __init__(
        self,
        handler: PredictHandler,
        config: ServerConfig,
        checkpointer: ModelCheckpointer | None,
        single_client: bool,
    ) -> None:
        self.handler, self.config, self.connections = handler, config, ConnectionRegistry(config)
        self.example_count = 0
        self._checkpointer, self._single_client = checkpointer, single_client
        self._stop_requested = asyncio.Event()
        self._saved_update_count = 0

    def run(self, listener: socket.socket) -> None:
        """Serve until SIGINT or SIGTERM, then save any updates and flush the replies."""
        asyncio.run(self._serve_connections(listener))

    def remove_connection(self, transport: asyncio.Transport) -> None:
        self.connections.remove_connection(transport)
        if self._single_client and self.example_count and not self.connections:
            self._stop_requested.set()

    async def _serve_connections(self, listener: socket.socket) -> None:
        add_stop_handler(self._stop_requested.set)
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: _LineProtocol(self), sock=listener, backlog=LISTEN_BACKLOG)
        background_tasks = [
            asyncio.create_task(self.connections.abort_idle_connections()),
            asyncio.create_task(save_periodically(self._save_model, self.config.checkpoint_seconds)),
        ]
        await self._stop_requested.wait()
        server.close()
        for task in background_tasks:
            task.cancel()
        self.connections.close_connections()
        await self._save_model()
        deadline = loop.time() + _FLUSH_TIMEOUT_SECONDS
        while self.connections and loop.time() < deadline:
            await asyncio.sleep(0.01)

    async def _save_model(self) -> None:
        if self._checkpointer:
            self._checkpointer.has_unsaved_changes |= self.handler.update_count > self._saved_update_count
            self._saved_update_count = self.handler.update_count
            self._checkpointer.save_changes()


class _LineProtocol(asyncio.Protocol):
    def __init__(self, server: LineServer) -> None:
        self._server, self._handler = server, server.handler
        self._max_bytes = server.config.max_request_bytes
        self._partial_line = bytearray()
        self._partial_example = bytearray()  # the complete lines of a multiline example
        self._is_oversized = False  # the rest of the current example is discarded as it arrives
        self._has_received_data = False

    @override
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)
        self._transport.set_write_buffer_limits(max(self._max_bytes, _MIN_WRITE_BUFFER_BYTES))
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self._server.connections.add_connection(self._transport):
            self._close_with_error(TOO_MANY_CONNECTIONS_MESSAGE)

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._server.remove_connection(self._transport)

    @override
    def pause_writing(self) -> None:
        self._transport.pause_reading()

    @override
    def resume_writing(self) -> None:
        self._server.connections.record_activity(self._transport)
        self._transport.resume_reading()

    @override
    def eof_received(self) -> None:
        self.data_received(b"\n\n")

    @override
    def data_received(self, data: bytes) -> None:
        if not self._has_received_data:
            # Any web page can post lines to a local port, and they must not train the model.
            if _HTTP_REQUEST_PREFIX.match(data) and (_HTTP_REQUEST_LINE.match(data) or b"\n" not in data):
                self._close_with_error("this port uses the line protocol; for HTTP, use `leveret serve`")
                return
            self._has_received_data = True
        *lines, remainder = data.split(b"\n")
        if lines and self._partial_line:
            lines[0] = bytes(self._partial_line) + lines[0]
            self._partial_line.clear()
        # Lazy, so that `_is_oversized` refers to the example being handled.
        examples = self._group_lines(lines) if self._handler.is_multiline else filter(bytes.strip, lines)
        if replies := list(map(self._handle_example, examples)):
            self._transport.write(b"".join(replies))
            self._server.connections.record_activity(self._transport)
            self._server.example_count += len(replies)
        self._partial_line += remainder
        if len(self._partial_line) > self._max_bytes:
            self._is_oversized = True
            self._partial_line[:] = _OVERSIZED_PLACEHOLDER

    def _group_lines(self, lines: list[bytes]) -> Iterator[bytes]:
        """Yield each multiline example that a blank line completes."""
        for line in lines:
            if line.strip():
                self._partial_example += line + b"\n"
                if len(self._partial_example) > self._max_bytes:
                    self._is_oversized = True
                    self._partial_example[:] = _OVERSIZED_PLACEHOLDER
            elif self._partial_example:
                yield bytes(self._partial_example)
                self._partial_example.clear()

    def _handle_example(self, example: bytes) -> bytes:
        if self._is_oversized or len(example) > self._max_bytes:
            self._is_oversized = False
            return self._handler.format_error(f"the example exceeds the limit of {self._max_bytes:,} bytes")
        try:
            return self._handler.handle_example(example)
        except (LeveretError, MemoryError) as error:
            return self._handler.format_error(format_message(str(error)) or "out of memory")

    def _close_with_error(self, message: str) -> None:
        self._transport.write(self._handler.format_error(message))
        self._transport.close()
