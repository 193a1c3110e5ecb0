"""Sessions: the frame step, snapshots, and where sessions live. Nothing here knows of HTTP."""

from keepsight_service.sessions.config import TrackerConfig
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.session import Session
from keepsight_service.sessions.snapshot import restore_session, snapshot_session

__all__ = ["Limits", "Session", "TrackerConfig", "restore_session", "snapshot_session"]
