import gc
import tracemalloc
from types import SimpleNamespace

import psutil
import pytest

from keepsight import catalog
from keepsight_service.protocol import ServiceError
from keepsight_service.resources import machine, memory
from keepsight_service.resources.memory import MIB, Budget, Transfer
from keepsight_service.sessions import Limits, Session, TrackerConfig, costs

GIB = 2**30
NO_CAP = str(2**63 - 4096)


@pytest.mark.parametrize(
    ("groups", "files", "cap"),
    [
        ("", {}, 12 * GIB),
        ("0::/", {"memory.max": "max"}, 12 * GIB),
        ("0::/", {"memory.max": 2 * GIB}, 2 * GIB),
        ("0::/", {"memory.max": 64 * GIB}, 12 * GIB),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": GIB}, GIB),
        ("4:memory:/docker/1f", {"memory/memory.limit_in_bytes": GIB}, GIB),
        ("4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": GIB}, GIB),
        ("4:memory:/", {"memory/memory.limit_in_bytes": NO_CAP}, 12 * GIB),
    ],
)
def test_the_cap_is_the_containers_or_most_of_the_machine(
    tmp_path, monkeypatch, groups, files, cap
):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * GIB))
    for name, text in (files | {"groups": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert machine.available_memory(tmp_path, tmp_path / "groups") == cap


def test_a_containers_socket_buffers_are_in_use(tmp_path):
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "memory.stat").write_text(f"anon 5\nsock {100 * GIB}\n")
    assert machine.memory_in_use(tmp_path) > 100 * GIB


@pytest.fixture
def process(monkeypatch):
    """The bytes in use and the time, which a test may set."""
    process = SimpleNamespace(bytes=192 * MIB, now=0.0)
    monkeypatch.setattr(machine, "memory_in_use", lambda: process.bytes)
    monkeypatch.setattr(memory, "monotonic", lambda: process.now)
    return process


@pytest.fixture
def budget(process):
    budget = Budget(512 * MIB, GIB)
    assert budget.limit == 256 * MIB
    return budget


def fill(share, size):
    claims = []
    with pytest.raises(ServiceError):  # noqa: PT012
        while True:
            claims.append(share.claim(size))
    return claims


def test_large_claims_leave_room_for_small_ones(budget):
    for share in (budget.sessions, budget.connections, budget.messages, budget.jobs):
        fill(share, 8 * MIB)
    assert budget.messages.claim(MIB).size == budget.jobs.claim(2 * MIB).size / 2
    fill(budget.buffers, 4096)
    assert budget.limit - MIB < budget.used <= budget.limit


def test_a_transfer_that_trickles_has_stalled_and_one_that_moves_has_not(budget, process):
    evicted = []
    moving, trickling = (Transfer(budget.messages, lambda n=n: evicted.append(n)) for n in "mt")
    for transfer in (moving, trickling):
        transfer.resize(50 * MIB)
    with pytest.raises(ServiceError):
        budget.messages.claim(50 * MIB)
    process.now += 1
    moving.advance(MIB)
    trickling.advance(1000)
    budget.messages.claim(50 * MIB)
    assert (evicted, budget.used) == (["t"], 100 * MIB)


def test_a_small_stalled_transfer_is_spared_where_a_large_one_must_go_anyway(budget, process):
    Transfer(budget.messages, pytest.fail).resize(60_000)
    process.now += 1
    large = Transfer(budget.messages, lambda: None)
    large.resize(100 * MIB)
    budget.messages.claim(20 * MIB)
    assert large.size == 0


def test_nothing_is_evicted_in_vain(budget, process):
    stalled = Transfer(budget.messages, pytest.fail)
    stalled.resize(MIB)
    budget.messages.claim(100 * MIB)
    process.now += 1
    with pytest.raises(ServiceError):
        budget.messages.claim(50 * MIB)
    assert stalled.size == MIB


def test_memory_that_nobody_claimed_counts_while_it_is_in_use(budget, process):
    budget.jobs.claim(200 * MIB).release()
    process.bytes += 150 * MIB
    with pytest.raises(ServiceError):
        budget.jobs.claim(200 * MIB)
    process.bytes -= 150 * MIB
    process.now += 1
    assert budget.jobs.claim(200 * MIB).size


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
