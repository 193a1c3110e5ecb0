"""Makes the servers in this process refuse frames with a 503, on a schedule."""

from keepsight_service.protocol import ServiceError
from keepsight_service.sessions import Session

_STEP = Session.step


def refuse_frames(monkeypatch, schedule, code="overloaded"):
    """`schedule` says, for each frame that would be tracked, whether to refuse it instead."""
    schedule = iter(schedule)

    def step(session, image, header, *rest, **options):
        is_next = header.after in (None, session.seq)
        if is_next and next(schedule, False):
            raise ServiceError(code, "there is no room for this frame")
        return _STEP(session, image, header, *rest, **options)

    monkeypatch.setattr(Session, "step", step)
