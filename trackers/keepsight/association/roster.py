"""Which targets a scene has: the caller's own, and as many detected ones as there is room for."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from keepsight.association.exclusion import introduce
from keepsight.association.matching import Sighting, distinct
from keepsight.association.scene import Scene
from keepsight.association.track import Record, Track
from keepsight.errors import BoxError, TooManyTargetsError, UnknownTargetError
from keepsight.native.arrays import Pixels
from keepsight.tracker import Tracker

Changes = Mapping[str, Iterable[float] | None]
"""A box for each target to add or to start afresh, and None for each to remove."""

Prepared = dict[str, Tracker | None]
"""Changes that are sound, with a tracker started on each box."""


class Roster(NamedTuple):
    max_targets: int
    new_tracker: Callable[[], Tracker]

    def prepare(self, scene: Scene, pixels: Pixels, changes: Changes) -> Prepared:
        """Refuse the changes if any is unsound. The scene stays as it is."""
        tracks = scene.tracks
        for name, box in changes.items():
            if box is None and name not in tracks and not scene.may_have_ended(name):
                raise UnknownTargetError(
                    f"cannot remove target {name!r}; the targets are {list(tracks)}"
                )
        count = sum(box is not None for box in changes.values())
        count += sum(not (each.record.detected or each.id in changes) for each in tracks.values())
        if count > self.max_targets:
            raise TooManyTargetsError(f"{count} targets are over the limit of {self.max_targets}")
        prepared: Prepared = {}
        for name, box in changes.items():
            try:
                prepared[name] = None if box is None else self._started(pixels, box)
            except BoxError as error:
                raise BoxError(f"target {name!r}: {error}") from None
        return prepared

    def apply(self, scene: Scene, prepared: Prepared) -> list[Track]:
        """Return the tracks placed. They take the places of detected ones, if they must."""
        placed = []
        for name, tracker in prepared.items():
            old = scene.tracks.get(name)
            if tracker:
                kept = old.record if old else Record()
                record = Record(label=kept.label, companions=kept.companions)
                placed.append(Track(name, tracker, record))
                scene.add(placed[-1])
            elif old:
                scene.remove(name)
        while len(scene.tracks) > self.max_targets and (spare := scene.dispensable()):
            scene.remove(spare[0].id)
        introduce(placed, scene.tracks)
        return placed

    def admit(
        self, scene: Scene, pixels: Pixels, newcomers: list[Sighting], matched: Collection[Track]
    ) -> None:
        """Start a target on each, the best first. At the limit, an absent one makes room."""
        spare = [each for each in scene.dispensable() if each.record.absent and each not in matched]
        while newcomers and (len(scene.tracks) < self.max_targets or spare):
            (x, y, width, height, _), _, label = newcomers[0]
            newcomers = distinct(newcomers[1:], newcomers[:1])
            try:
                tracker = self._started(pixels, (x - width / 2, y - height / 2, width, height))
            except BoxError:
                continue  # under a pixel of it is still in the frame
            if len(scene.tracks) >= self.max_targets:
                scene.remove(spare.pop(0).id)
            track = Track(scene.new_id(), tracker, Record(True, label, 1))
            scene.add(track)
            introduce([track], scene.tracks)

    def _started(self, pixels: Pixels, box: Iterable[float]) -> Tracker:
        tracker = self.new_tracker()
        tracker.init(pixels, box)
        return tracker
