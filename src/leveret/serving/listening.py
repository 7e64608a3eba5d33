"""What both servers share: configuration, the listening socket, connection limits, logging and stop signals."""

import asyncio
import ipaddress
import signal
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from leveret.data.config import MAX_LINE_BYTES
from leveret.errors import SettingsError
from leveret.options import ValidatedConfig, option

LISTEN_BACKLOG = 1024
TOO_MANY_CONNECTIONS_MESSAGE = "the server has reached its connection limit; try again later"
_MAX_IDLE_CHECK_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class ServerConfig(ValidatedConfig):
    host: str = option("127.0.0.1", "The address to listen on.")
    port: int = option(8000, "The port to listen on; 0 selects a free one.", minimum=0, maximum=65535)
    max_request_bytes: int = option(2**23, "Maximum size of a request.", minimum=1, maximum=MAX_LINE_BYTES)
    max_connections: int = option(512, "Maximum number of open connections.", minimum=1)
    idle_seconds: float = option(
        60.0, "Idle timeout: close a connection that completes no request for this long.", greater_than=0
    )
    checkpoint_seconds: float = option(60.0, "Interval between saves of an updated model.", greater_than=0)


def create_listener(config: ServerConfig) -> socket.socket:
    prefix = f"cannot listen on {config.host!r}, port {config.port}"
    if not config.host:  # the socket would accept connections on every interface
        raise SettingsError(f"{prefix}: `host` must not be empty")
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        return socket.create_server((config.host, config.port), family=family, backlog=LISTEN_BACKLOG)
    except (OSError, UnicodeError, TypeError) as error:
        message = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        # `create_server` repeats the address in parentheses.
        raise SettingsError(f"{prefix}: {message.partition(' (')[0]}") from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def format_address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def log_message(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def add_stop_handler(handler: Callable[[], object]) -> None:
    """Call `handler` on SIGINT and SIGTERM."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, handler)


class ConnectionRegistry:
    """Enforces the connection limit and the idle timeout.

    Only a complete request counts as activity, so a client cannot hold a connection by sending bytes slowly.
    """

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._last_activity: dict[asyncio.Transport, float] = {}

    def __len__(self) -> int:
        return len(self._last_activity)

    def add_connection(self, transport: asyncio.Transport) -> bool:
        """Register a connection, or return False if the limit is reached."""
        if len(self) >= self._config.max_connections:
            return False
        self._last_activity[transport] = time.monotonic()
        return True

    def record_activity(self, transport: asyncio.Transport) -> None:
        if transport in self._last_activity:
            self._last_activity[transport] = time.monotonic()

    def remove_connection(self, transport: asyncio.Transport) -> None:
        self._last_activity.pop(transport, None)

    def close_connections(self) -> None:
        """Close every connection once its buffered output is written."""
        for transport in list(self._last_activity):
            transport.close()

    async def abort_idle_connections(self) -> None:
        """Run until cancelled."""
        while True:
            await asyncio.sleep(min(self._config.idle_seconds / 4, _MAX_IDLE_CHECK_SECONDS))
            cutoff = time.monotonic() - self._config.idle_seconds
            for transport, last_activity in list(self._last_activity.items()):
                if last_activity < cutoff:
                    transport.abort()
