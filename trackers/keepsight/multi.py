"""Several targets in one video, set by the caller or found by the caller's detector."""

import reprlib
from collections.abc import Callable, Mapping
from functools import partial
from math import degrees
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np

from keepsight import catalog
from keepsight.association import lifecycle, update
from keepsight.association.history import Moment, picture_of, picture_size
from keepsight.association.matching import Sighting, sightings_of
from keepsight.association.roster import Changes, Roster
from keepsight.association.scene import Scene
from keepsight.association.settings import split_settings
from keepsight.association.track import MAX_ID_LENGTH, Track
from keepsight.detections import Detections
from keepsight.errors import (
    DetectionsError,
    FrameError,
    NotStartedError,
    ParameterError,
    SnapshotError,
    WindowError,
)
from keepsight.frames import checked_origin
from keepsight.geometry import Box, ScaledWindow, Size, Window
from keepsight.result import Status
from keepsight.snapshots import scene as snapshot
from keepsight.target import MAX_COUNT
from keepsight.tracker import Frame, Tracker, checked_elapsed, checked_seed
from keepsight.windows.parts import checked_parts, overview, source_of
from keepsight.windows.view import Part

T = TypeVar("T")


class Target(NamedTuple):
    """A `Result` with the target's id, and the label of its detections."""

    id: str
    box: Box
    angle: float
    confidence: float
    status: Status
    label: str | None


class MultiTracker:
    """Follows targets that share a scene. Frames, threads and errors are as for a `Tracker`.

    `params` are the tracker's, and those of `association.settings.Settings`. At `max_targets`,
    detections start a target only in place of one of theirs that is not `tracking`.
    """

    def __init__(
        self,
        name: str = "fssl-ct",
        *,
        preset: str = "robust",
        seed: int = 0,
        max_targets: int = 256,
        **params: object,
    ) -> None:
        self._configure(name, preset, seed, max_targets, params)

    @classmethod
    def configured(
        cls, name: str, preset: str, seed: int, max_targets: int, params: Mapping[str, object]
    ) -> Self:
        """For `params` from elsewhere, whose keys could be those of the other arguments."""
        tracker = cls.__new__(cls)
        tracker._configure(name, preset, seed, max_targets, params)
        return tracker

    def _configure(
        self, name: str, preset: str, seed: int, max_targets: int, params: Mapping[str, object]
    ) -> None:
        if not isinstance(max_targets, int | np.integer) or max_targets < 1:
            raise ParameterError(f"max_targets must be 1 or more, not {reprlib.repr(max_targets)}")
        self.settings, own = split_settings(params)
        self.params = catalog.resolve(name, preset, own)
        self.name, self.preset, self.seed = name, preset, checked_seed(seed)
        self.max_targets, self._given = int(max_targets), list(params)
        self.scene = Scene()
        new_tracker = partial(Tracker, name, preset, self.seed, self.params)
        self._roster = Roster(self.max_targets, new_tracker)

    @property
    def seq(self) -> int:
        """The number of the last frame; −1 before the first."""
        return self.scene.seq

    @property
    def targets(self) -> list[Target]:
        """What the last `update` returned, the oldest first."""
        return self.report(Target)

    def report(self, kind: Callable[[str, Box, float, float, Status, str | None], T]) -> list[T]:
        """`targets`, as any type that has their fields."""
        targets = []
        for track in self.scene.tracks.values():
            state, status = track.tracker.state, lifecycle.status_of(track, self.settings)
            box, angle, confidence = (
                state.box_of(state.pose),
                degrees(state.pose.angle),
                state.confidence,
            )
            if state.tracking and status is not Status.TRACKING:
                confidence = min(confidence, lifecycle.DOUBTED)
            targets.append(kind(track.id, box, angle, confidence, status, track.record.label))
        return targets

    @property
    def removed(self) -> list[str]:
        """The ids that ended on the last frame."""
        return list(self.scene.removed)

    def update(
        self,
        frame: Frame | list[Part],
        *,
        set: Changes | None = None,
        detections: Detections | None = None,
        seq: int | None = None,
        origin: tuple[int, int] | None = None,
        exact: bool = False,
    ) -> list[Target]:
        """Find every target in the next frame, and then apply `set` and `detections`.

        Frames are numbered from 0, unless `seq` says otherwise: a gap in it widens the search.
        A list of parts must hold `windows()`. With `origin`, `frame` is the one part, unshrunk.
        With that or `exact`, parts are refused unless they give the results of the whole frame.
        """
        scene, changes = self.scene, _checked_changes(set)
        seq = scene.seq + 1 if seq is None else self._checked_seq(seq)
        if parts := self._checked_parts(frame, origin, changes, detections):
            self.advance(parts, scene.size, seq, changes, exact=exact or origin is not None)
        else:
            whole = Part.whole(frame)
            self.advance(whole, Size(*whole.window[2:]), seq, changes, detections)
        return self.targets

    def advance(
        self,
        frame: Part | list[Part],
        size: Size,
        seq: int,
        changes: Changes | None = None,
        detections: Detections | None = None,
        exact: bool = False,
    ) -> None:
        """`update`, for the server, which has checked the pixels and `seq` itself.

        A lone part stands for the whole frame, though it may end where `window` does.
        """
        scene, elapsed = self.scene, min(seq - self.scene.seq, MAX_COUNT)
        if isinstance(frame, list):
            tracks = scene.tracks.values()
            sources = [source_of(each.tracker, elapsed, frame, exact) for each in tracks]
            whole = frame[0]
            if self._keeps_pictures:
                whole = Part(Window(0, 0, *size), overview(frame, self._picture_window()))
        else:
            sources, whole = [(frame, frame)] * len(scene.tracks), frame
        sightings = [] if detections is None else self._sightings(detections, seq, size)
        prepared = self._roster.prepare(scene, whole.pixels, changes) if changes else None

        # Nothing can be refused from here on.
        scene.begin(seq, size)
        update.advance(scene, sources, elapsed)
        placed = self._roster.apply(scene, prepared) if prepared else []  # afterwards, as `amend`
        scene.uses_detector |= detections is not None or not (scene.history or scene.tracks)
        picture = picture_of(whole.pixels) if self._keeps_pictures else None
        scene.history.keep(Moment(seq, size, {}, picture), self.settings.max_lateness)
        if detections is not None:
            self._detect(whole, detections, sightings, placed)
        update.finish(scene, self.settings, elapsed)

    def amend(
        self,
        frame: Frame | list[Part],
        *,
        set: Changes | None = None,
        detections: Detections | None = None,
        origin: tuple[int, int] | None = None,
    ) -> list[Target]:
        """Apply `set` and `detections` to the last frame, given again. Twice does as once does."""
        scene = self.scene
        changes = {
            name: box
            for name, box in _checked_changes(set).items()
            if box is not None or name in scene.tracks
        }
        self._check_started()
        parts = self._checked_parts(frame, origin, changes, detections)
        whole = parts[0] if parts else Part.whole(frame)
        size = Size(*whole.window[2:])
        if not parts and size != scene.size:
            raise FrameError(
                f"frame {scene.seq} was {scene.size.width}×{scene.size.height}, but its correction "
                f"is {size.width}×{size.height}; give the same frame, or this one with a later seq"
            )
        sightings = self._sightings(detections, scene.seq, size)
        placed = self._roster.apply(scene, self._roster.prepare(scene, whole.pixels, changes))
        if detections is not None and not update.is_repeat(scene, detections):
            scene.uses_detector = True
            self._detect(whole, detections, sightings, placed)
        update.finish(scene, self.settings, 0)
        return self.targets

    def window(self, elapsed: int = 1) -> Window:
        """The part of the frame that the next `update` will read: all of it with a detector."""
        return self.plan(checked_elapsed(elapsed))[0]

    def windows(self, elapsed: int = 1) -> list[ScaledWindow]:
        """What `window` has around each target, and how far that may be shrunk.

        With a detector, the first is a small picture of the whole frame.
        """
        return self.plan(checked_elapsed(elapsed))[1]

    def plan(self, elapsed: int = 1) -> tuple[Window, list[ScaledWindow]]:
        """`window` and `windows` at once."""
        scene, around = self.scene, None
        windows = []
        if self._keeps_pictures or not scene.tracks:
            around = Window(0, 0, *scene.size)
            if scene.seq >= 0:
                windows.append(self._picture_window())
        for track in scene.tracks.values():
            window, wide, close = track.tracker.windows(elapsed)
            around = around.union(window) if around else window
            windows += (wide, close) if close else (wide,)
        return cast(Window, around), windows

    def snapshot(self) -> bytes:
        """All of its state, for `MultiTracker.restore`."""
        given = dict(self.params) | dict(self.settings)
        config = snapshot.TrackerConfig(
            self.name,
            self.preset,
            self.seed,
            self.max_targets,
            {key: given[key] for key in self._given},
        )
        return snapshot.write(config, self.scene)

    @classmethod
    def restore(cls, data: bytes, *, max_targets: int | None = None) -> Self:
        """It goes on as the original would. `max_targets` replaces the original's limit."""
        config, scene = snapshot.read(data, max_targets)
        try:
            limit = max_targets or config.max_targets
            restored = cls.configured(
                config.tracker, config.preset, config.seed, limit, config.params
            )
        except ParameterError as error:
            raise SnapshotError(f"snapshot has invalid tracker settings: {error}") from None
        restored.scene = scene
        return restored

    @property
    def _keeps_pictures(self) -> bool:
        return self.scene.uses_detector and self.settings.max_lateness > 0

    def _picture_window(self) -> ScaledWindow:
        return ScaledWindow(0, 0, *self.scene.size, *picture_size(self.scene.size))

    def _detect(
        self,
        whole: Part,
        detections: Detections,
        sightings: list[Sighting],
        placed: list[Track],
    ) -> None:
        matched, unmatched = update.detect(self.scene, whole, detections, sightings, placed)
        newcomers = [each for each in unmatched if each.score >= self.settings.start_score]
        self._roster.admit(self.scene, whole.pixels, newcomers, matched)

    def _sightings(self, detections: Detections | None, seq: int, size: Size) -> list[Sighting]:
        if detections is None:
            return []
        if not isinstance(detections, Detections):
            raise DetectionsError(
                f"detections must be a keepsight.Detections, not {type(detections).__name__}"
            )
        history, described = self.scene.history, detections.seq
        if described is None or described == seq:
            return sightings_of(detections, size, size)
        if described > seq or not history:
            raise DetectionsError(f"detections are for frame {described}, which has not come")
        if seq - described > self.settings.max_lateness:
            raise DetectionsError(
                f"detections for frame {described} are {seq - described} frames late at frame "
                f"{seq}; the limit is {self.settings.max_lateness}"
            )
        return sightings_of(detections, history.since(described)[0].size, size)

    def _checked_seq(self, seq: int) -> int:
        if not isinstance(seq, int | np.integer) or not self.scene.seq < seq < 2**63:
            raise ParameterError(
                f"seq must be a whole number over {self.scene.seq}, not {reprlib.repr(seq)}"
            )
        return int(seq)

    def _check_started(self) -> None:
        if self.scene.seq < 0:
            raise NotStartedError("there is no frame yet: call update with a whole one first")

    def _checked_parts(
        self,
        frame: Frame | list[Part],
        origin: tuple[int, int] | None,
        changes: Changes,
        detections: Detections | None,
    ) -> list[Part]:
        """There are none if the frame is whole."""
        if origin is None and not (
            isinstance(frame, list) and frame and isinstance(frame[0], Part)
        ):
            return []
        self._check_started()
        if detections is not None or any(box is not None for box in changes.values()):
            raise WindowError(
                "a frame that sets a box or has detections must be whole: "
                "give it without origin or parts"
            )
        if origin is None:
            return checked_parts(frame, self.scene.size)
        (_, _, *size), pixels = Part.whole(frame)
        return [Part(Window(*checked_origin(origin, Size(*size), self.scene.size), *size), pixels)]


def _checked_changes(changes: Changes | None) -> Changes:
    if changes and not (isinstance(changes, Mapping) and all(map(_is_id, changes))):
        raise ParameterError(
            f"set must map ids, as text of 1 to {MAX_ID_LENGTH} characters, to boxes; "
            f"not {reprlib.repr(changes)}"
        )
    return changes or {}


def _is_id(name: object) -> bool:
    return isinstance(name, str) and 0 < len(name) <= MAX_ID_LENGTH
