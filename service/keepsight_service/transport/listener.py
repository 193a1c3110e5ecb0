"""The listening socket."""

import socket
import sys
from contextlib import suppress

from keepsight import KeepsightError

BACKLOG = 4096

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
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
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
