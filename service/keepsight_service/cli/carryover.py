"""What `keepsight track` remembers of a server's session, to go on in another if it is lost."""

from collections import defaultdict
from typing import Any

from keepsight import Box, Detections, Status
from keepsight_service.cli.engines import Step
from keepsight_service.protocol import Target


class Carryover:
    """The user's targets go on from where each was last seen, and detected ones if in sight."""

    def __init__(self) -> None:
        self._last: Step | None = None
        self._own: dict[str, tuple[Step, Box]] = {}
        self._detected: list[Target] = []
        self._detecting = False
        self._next_id = 0

    def note(self, step: Step, targets: list[Target]) -> None:
        """Take in a frame and its result."""
        self._last, self._detected = step, []
        self._detecting |= step.detections is not None
        for target in targets:
            if target.id in step.boxes:
                self._own[target.id] = step, target.box
            elif target.id not in self._own:
                self._detected.append(target)
                self._next_id = max(self._next_id, int(target.id) + 1)
            elif target.status is Status.TRACKING:
                self._own[target.id] = step, target.box

    @property
    def left_behind(self) -> list[str]:
        """The ids that end with the session."""
        return [each.id for each in self._detected if each.status is not Status.TRACKING]

    def params(self) -> dict[str, Any]:
        """The settings with which a new session keeps the old ids, and reuses none."""
        if not self._next_id:
            return {}
        return {"first_id": self._next_id, "inherited_ids": [each.id for each in self._in_sight()]}

    def steps(self) -> list[Step]:
        """The past frames that start the targets again, in order. None before any result."""
        frames = {step.number: step for step, _ in self._own.values()}
        boxes: dict[int, dict[str, Box]] = defaultdict(dict)
        for name, (step, box) in self._own.items():
            boxes[step.number][name] = box
        steps = {n: step._replace(boxes=boxes[n], detections=None) for n, step in frames.items()}
        if self._detecting and (last := self._last):
            seen = self._in_sight()
            steps[last.number] = last._replace(
                boxes=boxes[last.number] | {each.id: each.box for each in seen},
                detections=Detections([each.box for each in seen], None, [e.label for e in seen]),
            )
        return [steps[number] for number in sorted(steps)]

    def _in_sight(self) -> list[Target]:
        return [each for each in self._detected if each.status is Status.TRACKING]
