"""Track management: starting and removing the caller's tracks, and starting detected ones."""

import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from keepsight.association import lifecycle
from keepsight.association.appearance import histograms_of
from keepsight.association.assignment import assign
from keepsight.association.exclusion import resolve_overlaps
from keepsight.association.matching import overlap_gains
from keepsight.association.runs import Detection
from keepsight.association.scene import Scene
from keepsight.association.track import MAX_ID_LENGTH, Track, TrackInfo
from keepsight.errors import BoxError, ParameterError, TooManyTargetsError, UnknownTargetError
from keepsight.native.arrays import Pixels
from keepsight.pose import Pose
from keepsight.tracker import Tracker
from keepsight.windows.part import Part

Changes = Mapping[str, Iterable[float] | None]
"""A caller's `set`: a box for each target to add or restart, and None for each to remove."""

Prepared = dict[str, Tracker | None]
"""Changes that have been checked, with a tracker started on each box."""


def checked_changes(changes: Changes | None) -> Changes:
    if changes and not (isinstance(changes, Mapping) and all(map(_is_id, changes))):
        raise ParameterError(
            f"set must map ids, as text of 1 to {MAX_ID_LENGTH} characters, to boxes; "
            f"not {reprlib.repr(changes)}"
        )
    return changes or {}


def check_count(count: int, limit: int) -> None:
    if count > limit:
        raise TooManyTargetsError(f"{count} targets are over the limit of {limit}")


@dataclass(slots=True)
class TrackManager:
    max_targets: int
    """Candidates count towards it."""
    new_tracker: Callable[[], Tracker]
    inherited_ids: Collection[str]
    room: int | None = None
    """A lower limit for detections alone, which a server sets while it is short of memory."""

    def prepare(self, scene: Scene, pixels: Pixels, changes: Changes) -> Prepared:
        """Do all that can fail, without changing the scene."""
        tracks = scene.tracks
        for name, box in changes.items():
            if box is None and name not in tracks and not scene.may_have_ended(name):
                raise UnknownTargetError(
                    f"cannot remove target {name!r}; the targets are {list(tracks)}"
                )
        count = sum(box is not None for box in changes.values())
        count += sum(not (each.info.detected or each.id in changes) for each in tracks.values())
        check_count(count, self.max_targets)
        prepared: Prepared = {}
        for name, box in changes.items():
            try:
                prepared[name] = None if box is None else self._started(pixels, box)
            except BoxError as error:
                raise BoxError(f"target {name!r}: {error}") from None
        return prepared

    def apply(self, scene: Scene, frame: Part, prepared: Prepared) -> None:
        """Apply the caller's changes to a frame that has had its detections.

        It reads only what a snapshot holds, so a later correction gives the same scene as changes
        that came with the frame. The caller's boxes have first right to the detections: the tracks
        that those started are withdrawn, and come back unless a box is on their object.
        """
        prepared = {name: new for name, new in prepared.items() if not _is_done(scene, name, new)}
        if not prepared:
            return
        confirmed = {track: detection_of(track) for track in scene.confirmed_now()}
        for name, tracker in prepared.items():
            if not tracker:
                scene.remove(scene.tracks[name])
        withdrawn = scene.withdraw_newcomers()
        placed = self._place(scene, frame, {name: each for name, each in prepared.items() if each})

        # A track that has just been replaced, removed or hidden gives up its detection too.
        free: dict[Detection, Track | None] = {
            detection: track
            for track, detection in confirmed.items()
            if scene.tracks.get(track.id) is not track or track.tracker.state.misses
        }
        free |= {Detection(Pose(*pose), [label]): None for pose, label in scene.unused}
        detections = list(free)
        for row, column in assign(overlap_gains(placed, detections)):
            lifecycle.count_hit(placed[row], detections[column])
            if (owner := free[detections[column]]) in withdrawn:
                withdrawn.remove(owner)
            elif owner in scene.candidates:
                scene.remove(owner)
        self._admit(scene, ((track, True) for track in withdrawn), confirmed)
        scene.reserve(scene.removed)

    def start_detected(
        self, scene: Scene, pixels: Pixels, detections: list[Detection], matched: Collection[Track]
    ) -> None:
        """Start a target or a candidate on each detection in turn, while there is room."""
        self._admit(scene, self._started_on(pixels, detections), matched)

    def _place(self, scene: Scene, frame: Part, trackers: Mapping[str, Tracker]) -> list[Track]:
        """Add or restart the caller's tracks. At the limit, they evict detected ones."""
        placed = []
        for name, tracker in trackers.items():
            info = TrackInfo()
            if old := scene.tracks.get(name):
                info.label, info.nested = old.info.label, old.info.nested
            elif name in self.inherited_ids:
                info.detected, info.confirmations = True, 2
            colours = histograms_of([tracker.state.pose], frame.pixels)[0]
            placed.append(Track(name, tracker, info, colours))
            scene.add(placed[-1])
        spare = [each for each in scene.eviction_order() if each not in placed]
        for track in spare[: max(len(scene.followed) - self.max_targets, 0)]:
            scene.remove(track)
        resolve_overlaps([each for each in scene.tracks.values() if each.is_just_set], scene.tracks)
        return placed

    def _admit(
        self, scene: Scene, new: Iterator[tuple[Track, bool]], matched: Collection[Track]
    ) -> None:
        """Add detected tracks, and number the confirmed. At the limit, they evict absent ones."""
        limit = self.max_targets if self.room is None else min(self.room, self.max_targets)
        absent = [each for each in scene.eviction_order() if each.info.absent]
        spare = [each for each in absent if each not in matched]
        while (len(scene.followed) < limit or spare) and (started := next(new, None)):
            if len(scene.followed) >= limit:
                scene.remove(spare.pop(0))
            track, confirmed = started
            if confirmed:
                give_id(scene, track)
            else:
                scene.candidates.append(track)

    def _started_on(
        self, pixels: Pixels, detections: list[Detection]
    ) -> Iterator[tuple[Track, bool]]:
        """Each with whether it is confirmed. Lazily, as there may be room for few of very many."""
        for detection in detections:
            x, y, width, height, _ = detection.pose
            try:
                tracker = self._started(pixels, (x - width / 2, y - height / 2, width, height))
            except BoxError:
                continue  # under a pixel of it is still in the frame
            track = Track("", tracker, TrackInfo(detected=True))
            lifecycle.count_hit(track, detection)
            yield track, lifecycle.is_confirmed(track)

    def _started(self, pixels: Pixels, box: Iterable[float]) -> Tracker:
        tracker = self.new_tracker()
        tracker.init(pixels, box)
        return tracker


def give_id(scene: Scene, track: Track) -> None:
    """Make a target of a confirmed track that is not in the scene."""
    track.id, track.info.newcomer = scene.new_id(), True
    scene.add(track)
    resolve_overlaps([track], scene.tracks)


def _is_done(scene: Scene, name: str, new: Tracker | None) -> bool:
    """Whether the scene already has this change, as it does when a correction is sent again."""
    track = scene.tracks.get(name)
    if not (track and new):
        return not (track or new)
    return track.is_just_set and track.tracker.state.pose == new.state.pose


def detection_of(track: Track) -> Detection:
    """A track stands in for the detection that last started or corrected it, which is not kept."""
    info = track.info
    labels = [] if info.label is None else [info.label]
    return Detection(track.tracker.state.pose, labels, info.score, colours=track.colours)


def _is_id(name: object) -> bool:
    return isinstance(name, str) and 0 < len(name) <= MAX_ID_LENGTH
