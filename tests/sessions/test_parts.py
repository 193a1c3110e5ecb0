"""Envelopes with several parts."""

import numpy as np
import pytest

from keepsight import KeepsightError
from keepsight_service.client.frames import encode_parts
from keepsight_service.protocol import Header, unpack
from keepsight_service.protocol.envelope import MAX_PARTS
from keepsight_service.sessions import (
    Limits,
    Session,
    TrackerConfig,
    restore_session,
    snapshot_session,
)
from keepsight_service.sessions.pixels import reading_cost
from tests.support.clips import Clip, encoded

CLIP = Clip(6, (640, 480), target_width=80)


@pytest.fixture
def session():
    return Session.open(
        CLIP.frames[0], [CLIP.box], TrackerConfig(), limits=Limits(max_pixels=640 * 480)
    )


def step(session, message):
    header, payload = unpack(message)
    return session.step(payload, header)


def asked(session, index, encoding="jpeg"):
    return encode_parts(CLIP.frames[index], encoding, session.results[-1].windows)


def message(*parts, spare=b"", **fields):
    """Each part is an image, and what its header says other than of 64×48 pixels for the frame."""
    usual = {"x": 0, "y": 0, "width": 640, "height": 480, "columns": 64, "rows": 48}
    listed = [usual | {"length": len(image)} | other for image, other in parts]
    header = Header.model_construct(parts=listed, **fields)
    text = header.model_dump_json(exclude_defaults=True, warnings=False).encode()
    images = b"".join(image for image, _ in parts)
    return b"KSF1" + len(text).to_bytes(4, "little") + text + images + spare


SMALL = encoded(np.zeros((48, 64, 3), "u1"))
WHOLE = CLIP.jpegs[1], {"columns": 640, "rows": 480}


@pytest.mark.parametrize(
    ("bad", "code", "cause"),
    [
        (message(), "invalid_envelope", "at least 1"),
        (message(*[(SMALL, {})] * (MAX_PARTS + 1)), "invalid_envelope", "at most 64"),
        (message((SMALL, {"x": -1})), "invalid_envelope", "parts.0.x"),
        (message((SMALL, {"scale": 2})), "invalid_envelope", "scale"),
        (message(WHOLE, origin=(0, 0)), "invalid_envelope", "leave out origin"),
        (message(WHOLE, spare=b"!"), "invalid_frame", "lengths add up"),
        (message(WHOLE, WHOLE), "too_many_pixels", "614,400 pixels in all"),
        (message((SMALL, {}), (SMALL, {"x": 1})), "invalid_frame", "part 1, .* does not fit"),
        (message((SMALL, {"width": 60})), "invalid_frame", "not enlarged"),
        (message((SMALL, {}), (b"junk", {})), "invalid_frame", "part 1: not a JPEG"),
        (message((SMALL, {"columns": 48, "rows": 64})), "invalid_frame", "is 64×48, but .* 48×64"),
        (message((WHOLE[0], {})), "invalid_frame", "is 640×480, but .* 64×48"),
        (message((SMALL, {}), format="gray8"), "invalid_frame", "part 0: 64×48 gray8 is 3,072"),
        (message((SMALL, {})), "window_too_small", "pixels or more"),
        (message(WHOLE, set={"new": (9, 9, 30, 30)}), "window_too_small", "must be whole"),
        (message(WHOLE, seq=0, set={"0": (9, 9, 30, 30)}), "window_too_small", "must be whole"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_bad_parts_are_refused_and_change_nothing(session, bad, code, cause):
    before = snapshot_session(session)
    with pytest.raises(KeepsightError, match=cause) as raised:
        step(session, bad)
    assert (raised.value.code, snapshot_session(session)) == (code, before)


def test_a_session_does_not_open_on_parts():
    header, payload = unpack(message(WHOLE))
    with pytest.raises(KeepsightError, match="first frame must be whole"):
        Session.open(payload, [CLIP.box], TrackerConfig(), header=header)


def test_raw_and_png_parts_are_read_alike(session):
    twin = restore_session(snapshot_session(session))
    for index in range(1, 6):
        raw = step(session, asked(session, index, "raw"))
        assert step(twin, asked(twin, index, "png")).targets == raw.targets


def test_a_restored_session_asks_for_the_same_windows(session):
    result = step(session, asked(session, 1))
    assert restore_session(snapshot_session(session)).describe("id").windows == result.windows != []


def test_parts_are_costed_by_their_pixels():
    assert reading_cost(unpack(message(WHOLE, WHOLE)), 10**6)[1] > 2 * 640 * 480 * 6
