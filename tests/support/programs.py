"""Other programs that tests start, and packages that only some tests need."""

import importlib.util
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
    return _missing(" or ".join(names))


def require_package(name):
    """The module. Without it the test is skipped, or fails in CI."""
    return importlib.import_module(name) if importlib.util.find_spec(name) else _missing(name)


def _missing(name):
    reason = f"{name} is not installed"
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
