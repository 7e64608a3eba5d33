"""`leveret spanning-tree`: the Dask scheduler that the nodes of a `leveret vw` job connect to."""

import asyncio
import contextlib
import os

import click

from leveret.errors import ClusterError
from leveret.io.atomic import atomic_write
from leveret.parallel.dask_client import LOOPBACK_HTTP_OPTIONS, LOW_OVERHEAD_CONFIG, suppress_dask_logs
from leveret.parallel.multi_node import DEFAULT_PORT, resolve_scheduler_address


@click.command()
@click.argument("pid_file", required=False)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="Address to listen on. Any client can run code, so beyond loopback use TLS or a private network.",
)
@click.option(
    "-p", "--port", type=int, help=f"Port to listen on; 0 selects a free one.  [default: {DEFAULT_PORT}]"
)
@click.option("--nondaemon", is_flag=True, help="No effect: the scheduler always runs in the foreground.")
def command(*, pid_file: str | None, host: str, port: int | None, nondaemon: bool) -> None:
    """Coordinate `leveret vw --span_server` jobs until stopped.

    Once it is ready, it prints its address and writes its process ID to PID_FILE.
    """
    address = resolve_scheduler_address(host, port)
    import dask  # noqa: PLC0415 (optional extra)

    with suppress_dask_logs(), dask.config.set(LOW_OVERHEAD_CONFIG), contextlib.suppress(KeyboardInterrupt):
        asyncio.run(_run_scheduler(address, pid_file))


async def _run_scheduler(address: str, pid_file: str | None) -> None:
    from distributed import Scheduler  # noqa: PLC0415 (optional extra)

    try:
        scheduler = await Scheduler(host=address, **LOOPBACK_HTTP_OPTIONS)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(f"cannot listen on {address} ({error.__cause__ or error})") from None
    async with scheduler:
        if pid_file:
            with atomic_write(pid_file) as stream:
                stream.write(b"%d\n" % os.getpid())
        print(scheduler.address, flush=True)
        await scheduler.finished()
