"""Writes the fixtures of the snapshot format: `python -m tests.sessions.make_fixture`.

Once a format version is released, its fixtures must never be written again.
"""

from pathlib import Path

from keepsight.snapshots.container import VERSION
from keepsight_service.protocol import Header
from keepsight_service.sessions import Session, TrackerConfig, snapshot_session
from tests.support import crowds
from tests.support.clips import Clip


def save(name, session):
    Path(__file__).with_name(f"{name}-v{VERSION}.snapshot").write_bytes(snapshot_session(session))


if __name__ == "__main__":
    clip = Clip(6)
    session = Session.open(clip.frames[0], [clip.box], TrackerConfig())
    for frame in clip.frames[1:]:
        session.step(frame)
    save("session", session)

    first, *rest = (Header(detections=crowds.detected(number)) for number in range(7))
    session = Session.open(crowds.FRAMES[0], [], TrackerConfig(), header=first)
    for frame, header in zip(crowds.FRAMES[1:], rest, strict=False):
        session.step(frame, header)
    save("detections", session)
