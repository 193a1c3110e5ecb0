"""Where a frame belongs among a session's frames, by its `seq`, `after` and tags."""

from keepsight_service.protocol.envelope import MAX_SEQ, Header
from keepsight_service.protocol.errors import Code, ServiceError
from keepsight_service.protocol.messages import FrameResult


def checked_seq(header: Header, last: FrameResult) -> int | None:
    """The frame's number: a later one than the last, or the same if it is a correction.

    None means a retry, which `last` answers. A frame out of its place raises a ServiceError.
    """
    seq = last.seq + 1 if header.seq is None else header.seq
    if not last.seq <= seq <= MAX_SEQ:
        raise ServiceError(
            Code.STALE_SEQ,
            f"seq {seq} cannot follow the last frame, {last.seq}; send a later one, up to 2^53 − 1",
        )
    if seq > last.seq:
        _check_after(header, seq, last)
        return seq
    if header.tag != last.tag:
        _check_after(header, seq, last)
        if header.tag and header.after is None and not header.changes_targets:
            raise ServiceError(
                Code.STALE_SEQ, f"frame {seq} has come already, with another tag; send a later seq"
            )
    elif header.tag:
        return None
    return seq if header.changes_targets else None


def _check_after(header: Header, seq: int, last: FrameResult) -> None:
    if header.after not in (None, last.seq):
        raise ServiceError(
            Code.OUT_OF_ORDER,
            f"frame {seq} was to come after {header.after}, but the last frame is {last.seq}",
        )
    if header.after_tag not in (None, last.tag):
        raise ServiceError(
            Code.OUT_OF_ORDER,
            f"frame {seq} was to come after the one tagged {header.after_tag!r}, "
            f"but the last frame, {last.seq}, is another",
        )
