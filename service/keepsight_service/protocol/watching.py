"""Which results a watcher gets, whichever replica or connection they come by."""

from keepsight_service.protocol.messages import FrameResult


def is_news(result: FrameResult, last: FrameResult | None) -> bool:
    """True for a later frame or a correction; false for a retry, or a replay after a crash."""
    if last is None or result.seq > last.seq:
        return True
    return result.seq == last.seq and result.targets != last.targets
