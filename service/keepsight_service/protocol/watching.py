"""Which results a watcher gets, whichever replica or connection they come by."""

from keepsight_service.protocol.messages import FrameResult


def is_news(result: FrameResult, last: FrameResult | None) -> bool:
    """A later frame or a correction is. A retry is not, nor what is replayed after a crash."""
    if last is None or result.seq > last.seq:
        return True
    return result.seq == last.seq and result.targets != last.targets
