import gc
import tracemalloc
from contextlib import closing
from types import SimpleNamespace

import pytest

from keepsight import catalog
from keepsight_service.protocol import ServiceError
from keepsight_service.resources import MIB, Resources, machine, memory
from keepsight_service.sessions import Limits, Session, TrackerConfig, costs

GIB = 2**30


@pytest.fixture
def process(monkeypatch):
    """The bytes in use and the time, which a test may set."""
    process = SimpleNamespace(bytes=192 * MIB, now=0.0)
    monkeypatch.setattr(machine, "memory_in_use", lambda: process.bytes)
    monkeypatch.setattr(memory, "monotonic", lambda: process.now)
    return process


@pytest.fixture
def resources(process):
    with closing(Resources(512 * MIB, GIB, threads=1)) as resources:
        assert resources.limit == 256 * MIB
        yield resources


def fill(resources, use, size):
    with pytest.raises(ServiceError):  # noqa: PT012
        while True:
            resources.admit(use, size)


def test_large_claims_leave_room_for_small_ones(resources):
    for use in ("sessions", "connections", "messages", "jobs"):
        fill(resources, use, 8 * MIB)
    resources.admit("messages", MIB)
    resources.admit("jobs", 2 * MIB)
    fill(resources, "buffers", 4096)
    assert resources.limit - MIB < sum(resources.claimed().values()) <= resources.limit


def test_a_transfer_that_trickles_gives_way_and_one_that_moves_does_not(resources, process):
    errors = []
    moving = resources.admit("messages", 50 * MIB, pytest.fail)
    trickling = resources.admit("messages", 50 * MIB, errors.append)
    with pytest.raises(ServiceError):
        resources.admit("messages", 50 * MIB)
    process.now += 1
    moving.advance(MIB)
    trickling.advance(1000)
    resources.admit("messages", 50 * MIB)
    assert [error.code for error in errors] == ["overloaded"]
    assert resources.claimed()["messages"] == 100 * MIB


def test_a_stalled_transfer_stays_while_its_room_is_of_no_use(resources, process):
    stalled = resources.admit("messages", MIB, pytest.fail)
    process.now += 1
    resources.admit("messages", 50 * MIB)
    fill(resources, "sessions", MIB)
    assert stalled.size == MIB


def test_an_overdraft_has_half_of_the_room_above_the_ceiling_if_that_is_free(resources):
    claim = resources.admit("sessions", 128 * MIB)
    assert not claim.try_resize(129 * MIB)
    with resources.admit("jobs", 90 * MIB), pytest.raises(ServiceError):
        claim.resize(150 * MIB, overdraw=True)
    claim.resize(192 * MIB, overdraw=True)
    with pytest.raises(ServiceError):
        claim.resize(193 * MIB, overdraw=True)
    assert resources.claimed()["sessions"] == 192 * MIB


def test_memory_that_nobody_claimed_counts_while_it_is_in_use(resources, process):
    resources.admit("jobs", 200 * MIB).release()
    process.bytes += 150 * MIB
    with pytest.raises(ServiceError):
        resources.admit("jobs", 200 * MIB)
    process.bytes -= 150 * MIB
    process.now += 1
    assert resources.admit("jobs", 200 * MIB).size


def largest_params(name):
    fields = catalog.METHODS[name].params.model_json_schema()["properties"]
    return {
        key: field["maximum"] for key, field in fields.items() if field.get("type") == "integer"
    }


@pytest.mark.parametrize("preset", ["robust", "paper"])
@pytest.mark.parametrize("name", catalog.METHODS)
def test_a_target_takes_no_more_than_it_is_counted_for(clip, name, preset):
    def session():
        config = TrackerConfig(name, preset, params=largest_params(name))
        opened = Session.open(clip.frames[0], [clip.box] * 2, config, limits=Limits(max_cost=999))
        for frame in clip.frames[1:17]:
            opened.step(frame)
        return opened

    session()  # which loads the kernels
    tracemalloc.start()
    try:
        kept = session()
        gc.collect()
        used = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 10_000 < used <= costs.session_bytes(kept)
