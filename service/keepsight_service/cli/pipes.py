"""Whether the program that reads our output is keeping up."""

import io
import os
import stat
import sys
from typing import TextIO


def has_unread(file: TextIO) -> bool:
    """Whether a pipe or socket holds bytes that its reader has yet to take. Only Linux tells."""
    if sys.platform != "linux":
        return False
    import fcntl
    import select
    import termios

    try:
        kind = stat.S_IFMT(os.fstat(file.fileno()).st_mode)
    except io.UnsupportedOperation:  # not a file at all
        return False
    request = {stat.S_IFIFO: termios.FIONREAD, stat.S_IFSOCK: termios.TIOCOUTQ}.get(kind)
    if request is None or not any(fcntl.ioctl(file, request, bytes(4))):
        return False
    closed = select.poll()
    closed.register(file, 0)  # errors and hang-ups are always reported
    # If the reader has gone, say no: only a write will raise the error that ends the command.
    return not closed.poll(0)
