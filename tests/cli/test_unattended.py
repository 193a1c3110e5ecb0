"""`keepsight track` on a camera, while the camera and the server come and go."""

import json
import signal
import time
from itertools import islice

import pytest

from keepsight import Box, Status
from keepsight.evaluation.crowd import Crowd, Walker
from keepsight_service.client import Client
from tests.support.cameras import Orbit, RtspCamera, mjpeg_camera
from tests.support.clips import encoded
from tests.support.programs import free_port, wait_until
from tests.support.servers import ServerProcess, metric

BOX = "--box tile={},{},{},{}".format(*Orbit().box(0))
PEOPLE = [Walker(n, Box(30 + 100 * n, 60, 30, 60), (0, 0)) for n in range(3)]
DETECTOR = f"""
import numpy as np
from keepsight import Detections
from keepsight.evaluation.crowd import Crowd

EMPTY = Crowd().draw([], 0)[0].astype(int)

BOXES = {[tuple(each.box) for each in PEOPLE]}

def all_but_the_first(frame):
    return detect(frame, BOXES[1:])

def detect(frame, boxes=BOXES):
    change = np.abs(frame - EMPTY)
    seen = [(x, y, w, h) for x, y, w, h in boxes if change[y : y + h, x : x + w].mean() > 15]
    return Detections(seen, labels=["person"] * len(seen))
"""


class Street:
    """An MJPEG camera's view of the `PEOPLE` that a test puts there."""

    def show(self, *people):
        self._picture = encoded(Crowd().draw([PEOPLE[each] for each in people], 0)[0])

    def film(self):
        while True:
            time.sleep(0.04)
            if not self._picture:
                return
            yield self._picture

    def unplug(self):
        self._picture = None


@pytest.fixture
def street(tmp_path):
    (tmp_path / "people.py").write_text(DETECTOR)
    street = Street()
    street.show(0, 1)
    with mjpeg_camera(street.film) as street.url:
        yield street


def until(process, *people, after=0):
    """The ids of just these people, from the first result in which they are the ones tracking."""
    for line in islice(process.stdout, 500):
        result = json.loads(line)
        tracking = [each for each in result["targets"] if each["status"] == Status.TRACKING]
        seen = sorted((round((each["box"]["x"] - 30) / 100), each["id"]) for each in tracking)
        if tuple(person for person, _ in seen) == people and result["timestamp"] > after:
            return [int(name) for _, name in seen]
    process.kill()
    return pytest.fail(f"{people} were never alone: {process.stderr.read()}")


def said(process, text):
    return next(line for line in process.stderr if text in line)


@pytest.mark.parametrize("served", [False, True], ids=["in process", "on a server"])
def test_a_detector_starts_and_ends_a_cameras_targets(start, street, server_url, served):
    line = f"track {street.url} --detector people.py:detect --start 2"
    process = start(line + f" --server {server_url}" * served)
    assert until(process, 0, 1) == [0, 1]
    street.show(1, 2)
    kept, new = until(process, 1, 2)
    assert kept == 1 < new


def test_ids_go_on_when_a_server_comes_late_and_then_loses_the_session(start, street):
    port = free_port()
    process = start(
        f"track {street.url} --detector people.py:all_but_the_first --name door "
        f"--reconnect-seconds inf --server http://127.0.0.1:{port} --box 30,60,30,60"
    )
    said(process, "reconnecting until it is back")
    with ServerProcess(port):
        assert until(process, 0, 1) == [0, 1]
        street.show(1, 2)
        _, ended = until(process, 1, 2)
        street.show(1)
        until(process, 1)
        said(process, "tracking in session")
    with ServerProcess(port) as server, Client(server.url) as client:
        assert until(process, 1, after=time.time()) == [1]
        watched = next(client.watch(said(process, "tracking in session").split()[-1]))
        labels = {each.id: each.label for each in watched.targets}
        assert (watched.source, labels) == ("door", {"0": None, "1": "person"})
        street.show(0, 2)
        own, new = until(process, 0, 2)
        assert (own, new > ended) == (0, True)
        removed = (json.loads(line)["removed"] for line in islice(process.stdout, 500))
        assert any("1" in ids for ids in removed)  # it is still a detected target, which ends


def test_ids_go_on_when_a_cameras_outage_outlasts_the_session(start, street, serve):
    url = serve(idle_seconds=1)
    process = start(f"track {street.url} --detector people.py:detect --server {url}")
    assert until(process, 0, 1) == [0, 1]
    street.unplug()
    wait_until(lambda: not metric(url, "keepsight_sessions"))
    street.show(0, 1, 2)
    assert until(process, 0, 1, 2) == [0, 1, 2]


def test_a_recording_loses_no_frame_with_its_session(start, box, tmp_path):
    (tmp_path / "long").mkdir()
    for number in range(600):
        (tmp_path / f"long/{number}.jpg").hardlink_to(tmp_path / "clip/1.jpg")
    with ServerProcess() as server:
        process = start(f"track long {box} --server {server.url}")
        lines = [process.stdout.readline()]  # the pipe then fills, and holds the rest back
        server.kill()
        server.start()
        results = [json.loads(line) for line in (*lines, *process.stdout)]
    assert (process.wait(30), "the server is answering" in process.stderr.read()) == (0, True)
    assert [each["seq"] for each in results] == list(range(600))
    assert results[-1]["targets"][0]["box"] == pytest.approx(results[0]["targets"][0]["box"], abs=1)


@pytest.mark.parametrize(("seconds", "status"), [("inf", 130), ("0.5", 1)])
def test_the_wait_for_a_server_ends_with_sigterm_or_in_time(start, street, seconds, status):
    with ServerProcess() as server:
        process = start(
            f"track {street.url} {BOX} --server {server.url} --reconnect-seconds {seconds}"
        )
        process.stdout.readline()
    said(process, "reconnecting")
    if seconds == "inf":
        process.send_signal(signal.SIGTERM)
    assert process.wait(30) == status


def test_a_camera_that_is_down_at_the_start_is_waited_for(start):
    with RtspCamera(Orbit()) as camera:
        camera.kill()
        waiting, stopped = (start(f"track {camera.url} {BOX} --end 3") for _ in range(2))
        assert all(said(each, "reconnecting for up to 120 s") for each in (waiting, stopped))
        stopped.send_signal(signal.SIGTERM)
        assert stopped.wait(30) == 130
        camera.start()
        out, _ = waiting.communicate(timeout=60)
    assert (waiting.returncode, json.loads(out.splitlines()[0])["seq"]) == (0, 0)
