"""Writes the fixture of the snapshot format: `python -m tests.sessions.make_fixture`.

Once a format version is released, its fixture must never be written again.
"""

from pathlib import Path

from keepsight.snapshots.container import VERSION
from keepsight_service.sessions import Session, TrackerConfig, snapshot_session
from tests.support.clips import Clip

if __name__ == "__main__":
    clip = Clip(6)
    session = Session.open(clip.frames[0], [clip.box], TrackerConfig())
    for frame in clip.frames[1:]:
        session.step(frame)
    Path(__file__).with_name(f"session-v{VERSION}.snapshot").write_bytes(snapshot_session(session))
