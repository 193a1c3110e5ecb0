"""All that a MultiTracker knows: its tracks, their recent past, and the ids it has used."""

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
    history: History = field(default_factory=History)
    next_id: int = 0
    uses_detector: bool = False
    """Whether it has had detections, or began with no target and so must be waiting for some."""
    newest_run: int = -1
    """The latest frame that detections have described."""
    last_run: tuple[int, int] = (-1, -1)
    """The frame that the last detections came with, and their checksum, to tell a repeat."""

    def begin(self, seq: int, size: Size) -> None:
        """Go on to a frame. One of a new size moves every box to the new pixels."""
        if size != self.size:
            for track in self.tracks.values():
                track.tracker.state = track.tracker.state.resized(size)
            for moment in self.history:
                moment.poses.clear()
        self.seq, self.size, self.removed = seq, size, []

    def add(self, track: Track) -> None:
        self.tracks[track.id] = track
        if (number := _number(track.id)) is not None:
            self.next_id = max(self.next_id, number + 1)
        if track.id in self.removed:
            self.removed.remove(track.id)
        for moment in self.history:
            moment.poses.pop(track.id, None)

    def remove(self, name: str) -> None:
        del self.tracks[name]
        self.removed.append(name)

    def new_id(self) -> str:
        """A number past all that have been ids, the caller's included."""
        while (name := str(self.next_id)) in self.tracks:
            self.next_id += 1
        self.next_id += 1
        return name

    def may_have_ended(self, name: str) -> bool:
        """A caller cannot know that a target will end by itself just before it is removed."""
        number = _number(name)
        return self.uses_detector and number is not None and number < self.next_id

    def dispensable(self) -> list[Track]:
        """The tracks that detections started, from the longest absent to the best confirmed."""
        detected = [track for track in self.tracks.values() if track.record.detected]
        return sorted(detected, key=lambda each: (-each.record.absent, each.record.confirmations))


def _number(name: str) -> int | None:
    return int(name) if name.isdecimal() and len(name) <= _LONGEST_NUMBER else None
