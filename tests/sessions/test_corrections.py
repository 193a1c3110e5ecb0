"""Correcting a frame that had detections, through a server."""

import httpx
import pytest

from tests.support.clips import encoded
from tests.support.crowds import FRAMES, TRUTH
from tests.support.wire import envelope

IMAGES = [encoded(frame, ".png") for frame in FRAMES[:5]]
DETECTIONS = {"boxes": list(TRUTH[1].values()), "labels": ["cat", "dog"]}
SET = {"me": TRUTH[1][0]}


@pytest.fixture
def http(server_url):
    with httpx.Client(base_url=server_url) as client:
        yield client


def opened(http):
    first = envelope(IMAGES[0], detections={"boxes": []})
    return "/v1/sessions/" + http.post("/v1/sessions", content=first).json()["id"]


def restored_from(http, session):
    snapshot = http.get(f"{session}/snapshot").content
    return "/v1/sessions/" + http.post("/v1/sessions/restore", content=snapshot).json()["id"]


def send(http, session, seq, **fields):
    answer = http.post(f"{session}/frames", content=envelope(IMAGES[seq], seq=seq, **fields))
    return {key: answer.json()[key] for key in ("targets", "removed", "windows")}


@pytest.mark.parametrize("restored", [False, True])
@pytest.mark.parametrize("again", [{}, {"detections": DETECTIONS}], ids=["set", "both"])
def test_a_correction_is_as_if_its_set_had_come_with_the_frame(http, again, restored):
    timely, late = opened(http), opened(http)
    expected = send(http, timely, 1, detections=DETECTIONS, set=SET)
    assert [(each["id"], each["label"]) for each in expected["targets"]] == [
        ("me", "cat"),
        ("0", "dog"),
    ]
    send(http, late, 1, detections=DETECTIONS)
    for _ in range(2):
        late = restored_from(http, late) if restored else late
        assert send(http, late, 1, set=SET, **again) == expected
    for seq in range(2, 5):
        assert send(http, late, seq) == send(http, timely, seq)
