import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import RootModel

import keepsight
from keepsight.catalog import METHODS
from keepsight.errors import SnapshotError
from keepsight.evaluation.metrics import overlaps
from keepsight.snapshots import container
from keepsight.snapshots import format as snapshot

FIXTURES = Path(__file__).with_name("fixtures")
Json = RootModel[dict]


def opened(data):
    header, body = container.unseal(snapshot.MAGIC, Json, data)
    return header.root, body


def sealed(header, body):
    return container.seal(snapshot.MAGIC, Json(header), body)


def test_a_tracker_restored_at_every_frame_gives_identical_results(tracker, clip):
    relay = tracker.snapshot()
    blackout = [np.zeros_like(clip.frames[0])] * 10
    for frame in clip.frames[1:6] + blackout + clip.frames[6:10]:
        restored = keepsight.restore(relay)
        assert restored.update(frame) == tracker.update(frame)
        relay = restored.snapshot()
    assert relay == tracker.snapshot()
    assert restored.result.box != pytest.approx(clip.box, abs=3)


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_opens_whole_after_a_default_has_changed(
    name, preset, version, clip, monkeypatch
):
    """Each fixture is its tracker's snapshot after the clip's frame 3. Never remake them."""
    presets, changes = METHODS[name].presets, {"fssl-ct": "features", "sparse-pf": "particles"}
    monkeypatch.setitem(presets, preset, presets[preset].model_copy(update={changes[name]: 90}))
    stored = (FIXTURES / f"{name}-{preset}-v{version}.snapshot").read_bytes()
    tracker = keepsight.restore(stored)
    (old, old_body), (new, new_body) = opened(stored), opened(tracker.snapshot())
    assert old["params"].items() <= new["params"].items()
    assert old["track"].items() <= new["track"].items()
    assert all(learned in new_body for learned in learned_arrays(old, old_body))
    boxes = [tracker.update(frame).box for frame in clip.frames[4:]]
    assert preset == "paper" or tracker.model.arrays["reference_images"].values.any()
    assert overlaps(boxes, clip.truth[4:]).min() > 0.6 > overlaps(clip.truth[3], clip.truth[-1])


def learned_arrays(header, body):
    for name, dtype, shape in header["arrays"]:
        size = np.prod(shape) * np.dtype(dtype).itemsize
        if name != "backgrounds":  # which are sampled anew on each frame
            yield body[:size]
        body = body[size:]


@pytest.mark.parametrize(
    ("name", "largest"),
    [
        ("fssl-ct", {"features": 300}),
        ("sparse-pf", {"particles": 2400, "rounds": 1, "templates": 20}),
    ],
)
def test_the_largest_snapshot_is_within_250_kb(name, preset, largest, clip):
    tracker = keepsight.create(name, preset=preset, **largest)
    tracker.init(clip.frames[0], clip.box)
    assert len(tracker.snapshot()) <= 250_000


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-1], "checksum"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data[:4] + b"\x04" + data[5:], "version 4"),
        (lambda data: b"", "not a snapshot"),
        (lambda data: data.hex(), "bytes"),
    ],
)
def test_damage_is_named(tracker, spoil, cause):
    with pytest.raises(SnapshotError, match=cause):
        keepsight.restore(spoil(tracker.snapshot()))


def test_nan_in_an_array_is_refused(tracker):
    header, body = opened(tracker.snapshot())
    with pytest.raises(SnapshotError, match="values outside"):
        keepsight.restore(sealed(header, body[:-4] + np.float32("nan").tobytes()))


def test_arrays_of_other_shapes_are_refused(tracker):
    header, body = opened(tracker.snapshot())
    header["params"]["features" if tracker.name == "fssl-ct" else "particles"] = 60
    with pytest.raises(SnapshotError, match="shapes"):
        keepsight.restore(sealed(header, body))


@pytest.mark.parametrize(
    "pose", [[-5, 5, 9, 9, 0], [5, 5, 0, 9, 0], [5, 5, 9, 1e9, 0], [5, 5, 9, 9, None]]
)
def test_a_pose_that_does_not_fit_is_refused(tracker, pose):
    header, body = opened(tracker.snapshot())
    header["track"]["pose"] = pose
    with pytest.raises(SnapshotError, match="pose"):
        keepsight.restore(sealed(header, body))


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5)
)


@given(st.data())
def test_any_changed_header_is_refused_or_usable(clip, data):
    tracker = keepsight.create(data.draw(st.sampled_from(["fssl-ct", "sparse-pf"])))
    tracker.init(clip.frames[0], clip.box)
    header, body = opened(tracker.snapshot())
    part = data.draw(st.sampled_from([header, header["params"], header["track"]]))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(
        SCALARS | st.lists(SCALARS, max_size=5)
    )
    try:
        restored = keepsight.restore(sealed(json.loads(json.dumps(header)), body))
    except SnapshotError:
        return
    assert np.isfinite(restored.update(clip.frames[1]).box).all()
