"""What a new user does first, in the environment that KEEPSIGHT_TEST_INSTALL names, or this one."""

import csv
import io
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import av
import httpx
import pytest

from tests.support.cameras import Orbit, RtspCamera
from tests.support.programs import free_port
from tests.support.servers import Process
from tests.support.videos import encode

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("KEEPSIGHT_TEST_INSTALL", sys.prefix), "bin")
TIMES = [number / 25 for number in range(40)]


class InstalledServer(Process):
    def __init__(self):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        super().__init__([BIN / "keepsight", "serve", "--port", str(port)])

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz").is_success
        return False


@pytest.fixture(scope="module")
def server():
    with InstalledServer() as process:
        yield process
        assert process.stop() == 0, process.output()


@pytest.fixture
def run(tmp_path):
    def run(program, *arguments):
        command = [BIN / program, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def orbit(tmp_path):
    """It is also in `street.mp4`."""
    scene = Orbit()
    scene.began = 0
    encode(tmp_path / "street.mp4", [scene.frame(each) for each in TIMES])
    return scene


def as_option(box):
    return ",".join(map(str, box))


def test_a_video_is_tracked_and_rendered(run, orbit, tmp_path):
    options = "--box", as_option(orbit.box(0)), "--format", "csv", "--render", "boxes.mp4"
    rows = list(csv.DictReader(io.StringIO(run("keepsight", "track", "street.mp4", *options))))

    assert [row["status"] for row in rows] == ["tracking"] * len(TIMES)
    last = [float(rows[-1][name]) for name in ("x", "y", "width", "height")]
    assert last == pytest.approx(orbit.box(TIMES[-1]), abs=4)
    with av.open(tmp_path / "boxes.mp4") as rendered:
        assert len(list(rendered.decode(video=0))) == len(TIMES)


def test_a_camera_is_tracked(run):
    scene = Orbit()  # it stands still, as the command may first have to compile
    box = scene.box(time.time())
    with RtspCamera(scene) as camera:
        options = "--box", as_option(box), "--end", "20", "--format", "jsonl"
        lines = run("keepsight", "track", camera.url, *options).splitlines()

    last = json.loads(lines[-1])
    assert last["seq"] >= 10
    assert last["targets"][0]["status"] == "tracking"
    assert tuple(last["targets"][0]["box"].values()) == pytest.approx(box, abs=4)


def test_the_readmes_client_tracks_through_a_server(run, orbit, server):
    example = (ROOT / "README.md").read_text().split("```python")[1].split("```")[0]
    example = example.replace("http://127.0.0.1:8000", server.url)
    example = example.replace("110, 97, 25, 101", as_option(orbit.box(0)))

    lines = run("python", "-c", example).splitlines()

    assert len(lines) == len(TIMES) - 1
    seq, status, *box = lines[-1].split()
    assert (int(seq), status) == (len(TIMES) - 1, "tracking")
    assert list(map(float, box)) == pytest.approx(orbit.box(TIMES[-1]), abs=4)


def test_the_demo_writes_its_video(run, tmp_path):
    run("keepsight", "demo", "--frames", "30")
    with av.open(tmp_path / "keepsight-demo.mp4") as video:
        assert len(list(video.decode(video=0))) == 30


def test_every_file_of_the_page_is_served(server):
    for file in (ROOT / "service/keepsight_service/web").glob("*.*"):
        route = "" if file.name == "index.html" else f"page/{file.name}"
        assert httpx.get(f"{server.url}/{route}").content == file.read_bytes(), file.name


def test_the_packages_are_typed_and_carry_their_terms(run):
    program = """
from importlib import metadata, resources
packages = map(resources.files, ["keepsight", "keepsight_service"])
print(all((each / "py.typed").is_file() for each in packages))
print(metadata.metadata("keepsight")["License-Expression"])
print(*sorted(each.name for each in metadata.files("keepsight") if "licenses" in each.parts))
"""
    assert run("python", "-c", program).splitlines() == ["True", "MIT", "LICENSE NOTICE.md"]
