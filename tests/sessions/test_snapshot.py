import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight import KeepsightError, ScaledWindow
from keepsight.catalog import METHODS
from keepsight.errors import SnapshotError
from keepsight_service.protocol import Header, parse_message, to_json
from keepsight_service.protocol.envelope import MAX_SEQ
from keepsight_service.sessions import (
    Limits,
    Session,
    TrackerConfig,
    restore_session,
    snapshot_session,
)
from tests.support import crowds
from tests.support.clips import boxes_of, encoded, moving

FIXTURE = Path(__file__).with_name("session-v1.snapshot")


@pytest.fixture(scope="module")
def snapshot(clip):
    session = Session.open(clip.frames[0], [clip.box, (9, 9, 20, 20)], TrackerConfig())
    session.step(clip.frames[1])
    return snapshot_session(session)


def altered(snapshot, path, value):
    """With one value of the header replaced, and a checksum to match."""
    end = 16 + struct.unpack_from("<I", snapshot, 12)[0]
    header = inner = json.loads(snapshot[16:end])
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    text = json.dumps(header).encode()
    rest = text + snapshot[end:]
    return snapshot[:8] + struct.pack("<II", zlib.crc32(rest), len(text)) + rest


@pytest.mark.parametrize("tracker", ["fssl-ct", "sparse-pf"])
def test_a_restored_session_continues_identically(clip, tracker):
    files = [
        encoded(frame[..., 1].astype(np.uint16) + 9000 + 20 * index, ".png")
        for index, frame in enumerate(clip.frames)
    ]
    original = Session.open(files[0], [clip.box], TrackerConfig(tracker, seed=7))
    for file in files[1:10]:
        original.step(file)
    restored = restore_session(snapshot_session(original))
    assert restored.results == original.results
    header = Header(set={"late": (9, 9, 20, 20)})
    for file in files[10:]:
        assert restored.step(file, header).targets == original.step(file, header).targets
        header = Header()
    moving(boxes_of(restored.results))


def assert_follows_the_clip(session, clip):
    assert (session.seq, list(session.trackers)) == (5, ["0"])
    for frame in clip.frames[6:]:
        result = session.step(frame)
    assert clip.truth[-1] != pytest.approx(clip.truth[5], abs=20)
    assert result.targets[0].box == pytest.approx(clip.truth[-1], abs=6)


def change_default(monkeypatch, **params):
    presets = METHODS["fssl-ct"].presets
    monkeypatch.setitem(presets, "robust", presets["robust"].model_copy(update=params))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_snapshot_of_each_version_still_restores(clip, version):
    stored = FIXTURE.with_name(f"session-v{version}.snapshot").read_bytes()
    assert_follows_the_clip(restore_session(stored), clip)


@pytest.mark.parametrize("version", [2, 3])
def test_a_snapshot_with_detections_goes_on(version):
    """The fixture has had frames 0 to 6 and their detections. Never remake it."""
    session = restore_session(FIXTURE.with_name(f"detections-v{version}.snapshot").read_bytes())
    for number in range(7, 30):
        result = session.step(crowds.FRAMES[number], Header(detections=crowds.detected(number)))
    assert [(each.id, each.label) for each in result.targets] == [("0", "<b>"), ("1", "=1+1")]
    assert result.targets[1].box == pytest.approx(crowds.TRUTH[29][1], abs=4)


def test_a_version_1_snapshot_restores_after_a_default_has_changed(clip, monkeypatch):
    stored = restore_session(FIXTURE.read_bytes()).trackers["0"].params
    change_default(monkeypatch, search_reach=1.7, features=20)
    session = restore_session(FIXTURE.read_bytes())
    assert session.trackers["0"].params == stored
    assert_follows_the_clip(session, clip)

    session.step(clip.frames[-1], Header(set={"new": clip.truth[-1]}))
    trackers = restore_session(snapshot_session(session)).trackers
    assert (trackers["0"].params, trackers["new"].params.search_reach) == (stored, 1.7)


def test_a_default_that_has_grown_too_costly_stops_only_new_targets(snapshot, clip, monkeypatch):
    expected = clip.boxes[1]
    change_default(monkeypatch, search_reach=2.5)
    session = restore_session(snapshot, Limits(max_cost=1.2))
    with pytest.raises(KeepsightError, match="MAX_COST"):
        session.step(clip.frames[2], Header(set={"new": clip.box}))
    assert session.step(clip.frames[2]).targets[0].box == expected


def test_a_costly_tracker_cannot_hide_behind_a_cheap_config(clip):
    session = Session.open(clip.frames[0], [clip.box], TrackerConfig(params={"search_reach": 2.5}))
    disguised = altered(snapshot_session(session), ["recipe", "params"], {})
    with pytest.raises(KeepsightError, match="MAX_COST"):
        restore_session(disguised, Limits(max_cost=1.2))


def test_the_largest_header_that_a_session_makes_is_restored(clip):
    header = Header(seq=MAX_SEQ - 10**6, set={chr(n + 1) * 64: clip.box for n in range(4)})
    session = Session.open(clip.frames[0], [], TrackerConfig(), header=header)
    for frame in clip.frames[1:18]:
        seq = session.seq + 20_000
        session.step(frame, Header(seq=seq), dropped=range(session.seq + 1, seq))
    restored = restore_session(snapshot_session(session), Limits(max_targets=4))
    assert restored.results == session.results


def test_a_huge_header_is_refused_unread(snapshot):
    with pytest.raises(SnapshotError, match="header of"):
        restore_session(altered(snapshot, ["results", 0, "dropped"], [0] * 2_000_000))


def test_a_snapshot_is_at_most_256_kb_a_target(snapshot):
    assert len(snapshot) <= 2 * 256_000


@pytest.mark.parametrize(
    "limits", [Limits(max_targets=1), Limits(max_pixels=99), Limits(max_cost=0.1)]
)
def test_a_snapshot_is_held_to_the_servers_limits(snapshot, limits):
    with pytest.raises(KeepsightError, match="limit"):
        restore_session(snapshot, limits)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["size"], [640, 480]),
        (["recipe", "tracker"], "sparse-pf"),
        (["recipe", "seed"], -1),
        (["levels"], [5, 5]),
        (["results"], []),
        (["results", -1, "targets"], []),
        (["results", 0, "seq"], 1),
        (["results", 0, "seq"], 7),
        (["results", 0, "dropped"], [0] * 10_000),
        (["results", 0, "window", "x"], -1),
        (["results", -1, "window", "width"], -5),
        (["results", 0, "window", "height"], 10**30),
        (["results", 0, "windows", 0, "columns"], 0),
        (["results", 0, "windows", 0, "dx"], -(10**30)),
        (["results", 0, "windows"], [dict.fromkeys(ScaledWindow._fields, 1)] * 1000),
        (["lengths"], {"0": 3}),
    ],
)
def test_a_header_at_odds_with_itself_is_refused(snapshot, path, value):
    with pytest.raises(SnapshotError):
        restore_session(altered(snapshot, path, value))


@given(st.integers(0, 2**20), st.integers(1, 255), st.booleans())
def test_any_damage_is_refused(snapshot, position, flip, cut):
    data = bytearray(snapshot)
    data[position % len(data)] ^= flip
    with pytest.raises(SnapshotError):
        restore_session(bytes(data[: position % len(data)] if cut else data))


PATHS = [
    *([name] for name in ("recipe", "size", "levels", "lengths", "results")),
    *(["recipe", name] for name in ("tracker", "preset", "seed", "params")),
    *(["results", -1, name] for name in ("seq", "timestamp", "window", "dropped", "checkpoint")),
    ["results", -1, "targets", 0, "box", "x"],
    ["results", -1, "window", "width"],
    ["size", 0],
]
SCALARS = st.none() | st.integers() | st.floats() | st.text(max_size=4)


@given(st.sampled_from(PATHS), SCALARS | st.lists(SCALARS, max_size=4))
def test_any_header_is_refused_or_gives_a_working_session(snapshot, clip, path, value):
    try:
        session = restore_session(altered(snapshot, path, value))
    except KeepsightError:
        return
    assert parse_message(to_json(session.describe("id"))).seq == session.seq
    assert session.step(clip.frames[2]).targets[0].box == clip.boxes[1]
