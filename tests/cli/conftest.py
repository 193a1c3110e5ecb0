import signal
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from keepsight_service.cli import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def keepsight(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def keepsight(line):
        capsys.readouterr()
        return Outcome(run(line.split()), *capsys.readouterr())

    return keepsight


@pytest.fixture
def start(tmp_path):
    """Starts a command line as a process of its own."""
    processes = []

    def start(line, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [sys.executable, "-m", "keepsight_service", *line.split()]
        processes.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.send_signal(signal.SIGKILL)


@pytest.fixture
def box(tmp_path, clip):
    """Writes the clip, with its truth, to the folder `clip`, and gives its `--box` option."""
    (tmp_path / "clip").mkdir()
    for number, jpeg in enumerate(clip.jpegs, 1):
        (tmp_path / f"clip/{number}.jpg").write_bytes(jpeg)
    np.savetxt(tmp_path / "clip/groundtruth.txt", clip.truth)
    return f"--box {clip.query['box']}"
