"""Other programs that tests start."""

import os
import shutil
import socket
import time

import pytest


def require_program(*names):
    """The path of the first of these on PATH. Without one the test is skipped, or fails in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    reason = f"{' or '.join(names)} is not installed"
    if os.environ.get("KEEPSIGHT_TEST_ALL_PROGRAMS"):
        pytest.fail(reason)
    pytest.skip(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=20):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s: {condition}"
        time.sleep(0.02)
    return value
