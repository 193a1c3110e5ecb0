"""The listening socket, and accepting its connections."""

import asyncio
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

from keepsight import KeepsightError

_BACKLOG = 4096
_RETRY_SECONDS = 0.01

# By Linux's numbers, as a Python that was built with old headers has no names for them.
_TCP_USER_TIMEOUT, _TCP_NOTSENT_LOWAT = 18, 25
_LINUX_OPTIONS = {
    # In ms. A close waits for the output to drain, which is never if the client does not read.
    _TCP_USER_TIMEOUT: 60_000,
    # In bytes. The kernel would hold megabytes for such a client, and a container pay for them.
    _TCP_NOTSENT_LOWAT: 128 * 1024,
}


def listen(host: str, port: int) -> socket.socket:
    """A socket whose connections inherit its options."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise KeepsightError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    # uvloop always sets this, but asyncio does not, and each reply would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":
        for option, value in _LINUX_OPTIONS.items():
            with suppress(OSError):  # sandboxes that stand in for the kernel may lack it
                listener.setsockopt(socket.IPPROTO_TCP, option, value)
    listener.setblocking(False)
    return listener


async def accept_connections(
    listener: socket.socket, protocol: Callable[[], asyncio.Protocol], batch_size: int
) -> None:
    """Runs until cancelled, which closes the listener.

    uvloop's own server accepts one connection in each turn of the event loop, so in
    `python -m benchmarks memory-cap` a health check waits for seconds. This accepts batches.
    """
    loop = asyncio.get_running_loop()
    starting: set[asyncio.Task[None]] = set()  # the loop does not keep a task alive

    def start(accepted: socket.socket) -> None:
        starting.add(task := loop.create_task(_serve(accepted, protocol)))
        task.add_done_callback(starting.discard)

    with listener:
        while True:
            try:
                start((await loop.sock_accept(listener))[0])
                for _ in range(batch_size - 1):
                    start(listener.accept()[0])
            except BlockingIOError:
                pass
            except OSError:  # the client has gone, or file descriptors have run out
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(0)


async def _serve(accepted: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
    try:
        await asyncio.get_running_loop().connect_accepted_socket(protocol, accepted)
    except OSError:
        accepted.close()
