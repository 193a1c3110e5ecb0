"""A live session's detections, on a server that has no memory for more targets."""

import pytest

from keepsight import Box
from keepsight.evaluation.crowd import Crowd, Walker
from keepsight_service.sessions.costs import TARGET_BYTES
from tests.support.clips import encoded
from tests.support.replicas import post, tracked, url_of
from tests.support.servers import metric
from tests.support.wire import envelope

SIX = [Walker(n, Box(20 + 50 * n, 30, 30, 60), (0, 1)) for n in range(6)]
NEWCOMERS = [Walker(6 + n, Box(20 + 50 * n, 150, 30, 60), (0, 1)) for n in range(6)]


def detected(walkers, number, **fields):
    pixels, truth = Crowd().draw(walkers, number)
    return envelope(encoded(pixels), detections={"boxes": list(truth.values())}, **fields)


def ids_in(result):
    return [target["id"] for target in result["targets"]]


def session_bytes(http):
    return metric(url_of(http), "keepsight_memory_bytes", use="sessions")


@pytest.fixture(params=["detections", "boxes"])
def full(request, serve_within, connect_to, clip):
    """A full server, its session of six targets, and sessions of one that could be closed."""
    http = connect_to(serve_within(64))
    pixels, truth = Crowd().draw(SIX, 0)
    boxes = envelope(encoded(pixels), set={str(name): box for name, box in truth.items()})
    first = detected(SIX, 0) if request.param == "detections" else boxes
    paths = [http.post("/v1/sessions", content=first).raise_for_status().headers["location"]]
    light = clip.query | {"preset": "paper"}
    while (opened := http.post("/v1/sessions", params=light, content=clip.jpegs[0])).is_success:
        paths.append(opened.headers["location"])
    assert opened.json()["code"] == "server_full"
    return http, paths[0], paths[1:]


def test_detections_of_its_own_targets_are_tracked(full):
    http, path, _ = full
    for number in range(1, 4):
        result = tracked(http, path, detected(SIX, number))
        assert [target["status"] for target in result["targets"]] == ["tracking"] * 6
    assert ids_in(tracked(http, path, detected(SIX, 3, seq=3))) == list("012345")


def test_new_objects_get_targets_as_room_is_made(full, caplog):
    http, path, others = full
    tracked(http, path, detected(SIX, 1))
    before = session_bytes(http)
    assert ids_in(tracked(http, path, detected(SIX + NEWCOMERS, 2))) == list("012345")
    assert session_bytes(http) == before
    assert caplog.text.count("start only the targets that fit") == 1

    counts = []
    for number, other in enumerate(others[:30], 3):
        http.delete(other)
        counts.append(len(ids_in(tracked(http, path, detected(SIX + NEWCOMERS, number)))))
    assert sorted(set(counts) - {6}) == [7, 8, 9, 10, 11, 12]


def test_a_set_that_adds_a_target_is_refused_and_one_that_replaces_is_not(full):
    http, path, _ = full
    before, box = session_bytes(http), NEWCOMERS[0].box
    refused = post(http, path, detected(SIX, 1, set={"a": box, "b": NEWCOMERS[1].box}))
    assert (refused.json()["code"], session_bytes(http)) == ("server_full", before)
    result = tracked(http, path, detected(SIX[1:] + NEWCOMERS[:1], 1, set={"0": None, "a": box}))
    assert (result["seq"], ids_in(result)) == (1, list("12345a"))


def test_a_candidate_takes_a_targets_memory(serve, connect_to):
    http, (pixels, truth) = connect_to(serve()), Crowd().draw(SIX[:2], 0)

    def scored(*scores):
        boxes = list(truth.values())[: len(scores)]
        return envelope(encoded(pixels), detections={"boxes": boxes, "scores": scores})

    path = http.post("/v1/sessions", content=scored(0.9)).raise_for_status().headers["location"]
    before = session_bytes(http)
    assert ids_in(tracked(http, path, scored(0.9, 0.6))) == ["0"]
    assert session_bytes(http) == before + TARGET_BYTES
