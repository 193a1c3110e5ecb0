"""All that a MultiTracker knows: its members, their recent past, and the ids it has used."""

from dataclasses import dataclass, field

from keepsight.association.history import History
from keepsight.association.member import Member
from keepsight.geometry import Size

_LONGEST_NUMBER = 15  # digits; counting will never reach a longer id


@dataclass(slots=True)
class Scene:
    seq: int = -1
    size: Size = Size(0, 0)  # noqa: RUF009 (a tuple)
    members: dict[str, Member] = field(default_factory=dict)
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
            for member in self.members.values():
                member.tracker.state = member.tracker.state.resized(size)
            for moment in self.history:
                moment.poses.clear()
        self.seq, self.size, self.removed = seq, size, []

    def add(self, member: Member) -> None:
        self.members[member.id] = member
        if (number := _number(member.id)) is not None:
            self.next_id = max(self.next_id, number + 1)
        if member.id in self.removed:
            self.removed.remove(member.id)
        for moment in self.history:
            moment.poses.pop(member.id, None)

    def remove(self, name: str) -> None:
        del self.members[name]
        self.removed.append(name)

    def new_id(self) -> str:
        """A number past all that have been ids, the caller's included."""
        while (name := str(self.next_id)) in self.members:
            self.next_id += 1
        self.next_id += 1
        return name

    def may_have_ended(self, name: str) -> bool:
        """A caller cannot know that a target will end by itself just before it is removed."""
        number = _number(name)
        return self.uses_detector and number is not None and number < self.next_id

    def dispensable(self) -> list[Member]:
        """The members that detections started, from the longest absent to the best confirmed."""
        detected = [member for member in self.members.values() if member.record.detected]
        return sorted(detected, key=lambda each: (-each.record.absent, each.record.confirmations))


def _number(name: str) -> int | None:
    return int(name) if name.isdecimal() and len(name) <= _LONGEST_NUMBER else None
