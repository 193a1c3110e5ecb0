"""All of a MultiTracker's state: its tracks, the last frames, and the ids it has used."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from keepsight.association.history import History
from keepsight.association.track import Track
from keepsight.geometry import Size

_LONGEST_NUMBER = 15  # digits; counting will never reach a longer id


@dataclass(slots=True)
class Scene:
    seq: int = -1
    size: Size = Size(0, 0)  # noqa: RUF009 (a tuple)
    tracks: dict[str, Track] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    """The ids that ended on the current frame."""
    history: History = field(default_factory=History)
    next_id: int = 0
    uses_detector: bool = False
    """Whether it has had detections, or began with no target and so must be waiting for some."""
    newest_run: int = -1
    """The latest frame that a run of the detector has described."""
    last_run: tuple[int, int] = (-1, -1)
    """The frame that the last detections came with, and their checksum, to tell a repeat."""

    def begin(self, seq: int, size: Size) -> None:
        """Go on to the next frame. If its size is new, every box is scaled to it."""
        if size != self.size:
            for track in self.tracks.values():
                track.tracker.state = track.tracker.state.resized(size)
            for past in self.history:
                past.poses.clear()
        self.seq, self.size, self.removed = seq, size, []

    def add(self, track: Track) -> None:
        """Add a track, or replace the one with its id."""
        self.tracks[track.id] = track
        self.reserve([track.id])
        if track.id in self.removed:
            self.removed.remove(track.id)
        for past in self.history:
            past.poses.pop(track.id, None)

    def remove(self, name: str) -> None:
        del self.tracks[name]
        self.removed.append(name)

    def withdraw_new_detected(self) -> list[Track]:
        """Take out the tracks that this frame's detections started, and free their ids."""
        new = [track for track in self.tracks.values() if track.info.detected and track.is_new]
        for track in new:
            del self.tracks[track.id]
            track.info.nested = {}
            if (number := _number(track.id)) is not None:
                self.next_id = min(self.next_id, number)
        return new

    def reserve(self, names: Iterable[str]) -> None:
        """Number later tracks from past these ids."""
        for number in map(_number, names):
            if number is not None:
                self.next_id = max(self.next_id, number + 1)

    def new_id(self) -> str:
        """A number that has not been an id, whether of a detected track or of the caller's."""
        while (name := str(self.next_id)) in self.tracks or name in self.removed:
            self.next_id += 1
        self.next_id += 1
        return name

    def may_have_ended(self, name: str) -> bool:
        """Whether this may be the id of a detected track that has ended by itself."""
        number = _number(name)
        return self.uses_detector and number is not None and number < self.next_id

    def confirmed_now(self) -> list[Track]:
        """The tracks that the detections which came with the current frame saw."""
        if self.last_run[0] != self.seq:
            return []
        tracks = self.tracks.values()
        return [each for each in tracks if each.info.confirmations and not each.info.unconfirmed]

    def eviction_order(self) -> list[Track]:
        """The tracks that detections started, from the longest absent to the best confirmed."""
        detected = [track for track in self.tracks.values() if track.info.detected]
        return sorted(detected, key=lambda each: (-each.info.absent, each.info.confirmations))


def _number(name: str) -> int | None:
    return int(name) if name.isdecimal() and len(name) <= _LONGEST_NUMBER else None
