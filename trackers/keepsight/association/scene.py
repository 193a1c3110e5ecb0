"""All of a MultiTracker's state: its tracks, the last frames, and the ids it has used."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from keepsight.association.camera import STILL, Shift
from keepsight.association.history import History
from keepsight.association.scores import ScoreHistory
from keepsight.association.track import StoredPose, Track, counted
from keepsight.geometry import Size

UNUSED_KEPT = 32
_LONGEST_NUMBER = 15  # digits; counting will never reach a longer id


@dataclass(slots=True)
class Scene:
    seq: int = -1
    size: Size = Size(0, 0)  # noqa: RUF009 (a tuple)
    tracks: dict[str, Track] = field(default_factory=dict)
    candidates: list[Track] = field(default_factory=list)
    """The tracks that have no id yet, and are not reported."""
    scores: ScoreHistory = field(default_factory=ScoreHistory)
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
    unused: Sequence[tuple[StoredPose, str]] = field(default_factory=list)
    """The best labelled detections of the current frame that no track has, for a `set`."""
    had_late_run: bool = False
    pan: Shift = STILL
    """The camera's last shift, in pixels a frame."""

    @property
    def followed(self) -> list[Track]:
        """The targets' tracks, and then the candidates."""
        return [*self.tracks.values(), *self.candidates]

    def begin(self, seq: int, size: Size, elapsed: int, shift: Shift) -> None:
        """Go on to the next frame. Every box moves with the camera, or is scaled to a new size."""
        if size != self.size:
            for track in self.followed:
                track.tracker.state = track.tracker.state.resized(size)
                track.info.last_detected = None
            for past in self.history:
                past.poses.clear()
        self.seq, self.size, self.removed, self.unused = seq, size, [], []
        self.pan = shift[0] / elapsed, shift[1] / elapsed
        for track in self.followed:
            track.info.undetected = counted(track.info.undetected, elapsed)
            track.info.newcomer = False
            if shift != STILL:
                track.shift(shift)

    def add(self, track: Track) -> None:
        """Add a track, or replace the one with its id."""
        self.tracks[track.id] = track
        self.reserve([track.id])
        if track.id in self.removed:
            self.removed.remove(track.id)
        for past in self.history:
            past.poses.pop(track.id, None)

    def remove(self, track: Track) -> None:
        if track.is_candidate:
            self.candidates.remove(track)
        else:
            del self.tracks[track.id]
            self.removed.append(track.id)

    def withdraw_newcomers(self) -> list[Track]:
        """Take out the tracks that this frame's detections gave ids, and free those."""
        new = [track for track in self.tracks.values() if track.info.newcomer]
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
        tracks = self.followed
        return [each for each in tracks if each.info.confirmations and not each.info.unconfirmed]

    def eviction_order(self) -> list[Track]:
        """The tracks that detections started: the longest absent, then the least confirmed."""
        return sorted(
            (track for track in self.followed if track.info.detected),
            key=lambda each: (-each.info.absent, not each.is_candidate, each.info.confirmations),
        )


def _number(name: str) -> int | None:
    return int(name) if name.isdecimal() and len(name) <= _LONGEST_NUMBER else None
