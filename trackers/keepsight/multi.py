"""The tracker of several targets, which the caller sets or the caller's detector finds."""

import reprlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, Self, TypeVar

import numpy as np

from keepsight import catalog
from keepsight.association.lifecycle import result_of
from keepsight.association.management import Changes, TrackManager, checked_changes
from keepsight.association.scene import Scene
from keepsight.association.settings import split_settings
from keepsight.association.update import Updater
from keepsight.detections import AnyDetections, Detections, as_detections
from keepsight.errors import NotStartedError, ParameterError, SnapshotError
from keepsight.frames import Frame, checked_pixels
from keepsight.geometry import Box, ScaledWindow, Size, Window
from keepsight.result import Status
from keepsight.snapshots import scene as snapshot
from keepsight.tracker import Tracker, checked_elapsed, checked_seed
from keepsight.windows.part import Part, checked_parts, part_at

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
    """Follows the targets of one video. Frames, threads and errors are as for a `Tracker`.

    `params` are the tracker's parameters, and the settings for detections. At `max_targets`, a
    detection starts a target only in place of a detected one that is not `tracking`.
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
        """For untrusted `params`: a key such as "seed" is refused, not taken as an argument."""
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
        new_tracker = partial(Tracker, name, preset, self.seed, self.params)
        scene = Scene(next_id=self.settings.first_id)
        manager = TrackManager(self.max_targets, new_tracker, self.settings.inherited_ids)
        # The server checks frames as it decodes them, and so calls this directly.
        self.updater = Updater(scene, self.settings, manager)

    @property
    def scene(self) -> Scene:
        return self.updater.scene

    @property
    def seq(self) -> int:
        """The number of the last frame; −1 before the first."""
        return self.scene.seq

    @property
    def targets(self) -> list[Target]:
        """What the last `update` or `amend` returned, the oldest first."""
        return self.targets_as(Target)

    def targets_as(
        self, kind: Callable[[str, Box, float, float, Status, str | None], T]
    ) -> list[T]:
        """`targets`, as another type that has the same fields."""
        tracks = self.updater.scene.tracks.values()
        return [kind(each.id, *result_of(each, self.settings), each.info.label) for each in tracks]

    @property
    def removed(self) -> list[str]:
        """The ids that ended on the last frame."""
        return list(self.updater.scene.removed)

    def update(
        self,
        frame: Frame | list[Part],
        *,
        set: Changes | None = None,
        detections: AnyDetections | None = None,
        seq: int | None = None,
        origin: tuple[int, int] | None = None,
        exact: bool = False,
    ) -> list[Target]:
        """Find every target in the next frame, and then apply `detections` and `set`.

        Frames are numbered from 0, unless `seq` says otherwise: a gap in it widens the search.
        A list of parts must hold `windows()`. With `origin`, `frame` is one unshrunk part. With
        `origin` or `exact`, parts are refused unless they give the results of the whole frame.
        """
        changes, run = checked_changes(set), _checked_run(detections)
        seq = self.seq + 1 if seq is None else self._checked_seq(seq)
        given = self._checked_frame(frame, origin)
        size = self.scene.size if isinstance(given, list) else Size(*given.window[2:])
        self.updater.advance(given, size, seq, changes, run, exact or origin is not None)
        return self.targets

    def amend(
        self,
        frame: Frame | list[Part],
        *,
        set: Changes | None = None,
        detections: AnyDetections | None = None,
        origin: tuple[int, int] | None = None,
    ) -> list[Target]:
        """Correct the last frame, given again. Nothing is tracked.

        The result is as if `set` had come with the frame. Repeating the call changes nothing.
        """
        changes, run = checked_changes(set), _checked_run(detections)
        self._check_started()
        self.updater.amend(self._checked_frame(frame, origin), changes, run)
        return self.targets

    def window(self, elapsed: int = 1) -> Window:
        """The part of the frame that the next `update` will read: all of it with a detector."""
        return self.updater.windows(checked_elapsed(elapsed))[0]

    def windows(self, elapsed: int = 1) -> list[ScaledWindow]:
        """What the next `update` will read around each target, and how far that may be shrunk.

        With a detector, the first is a small picture of the whole frame.
        """
        return self.updater.windows(checked_elapsed(elapsed))[1]

    def snapshot(self) -> bytes:
        """All of its state, for `MultiTracker.restore`."""
        values = dict(self.params) | dict(self.settings)
        given = {key: values[key] for key in self._given}
        config = snapshot.StoredConfig(self.name, self.preset, self.seed, self.max_targets, given)
        return snapshot.write(config, self.scene)

    @classmethod
    def restore(cls, data: bytes, *, max_targets: int | None = None) -> Self:
        """The tracker that made a snapshot. `max_targets` replaces the original's limit."""
        config, scene = snapshot.read(data, max_targets)
        try:
            limit = max_targets or config.max_targets
            restored = cls.configured(
                config.tracker, config.preset, config.seed, limit, config.params
            )
        except ParameterError as error:
            raise SnapshotError(f"snapshot has invalid tracker settings: {error}") from None
        restored.updater.scene = scene
        return restored

    def _checked_seq(self, seq: int) -> int:
        if not isinstance(seq, int | np.integer) or not self.seq < seq < 2**63:
            raise ParameterError(
                f"seq must be a whole number over {self.seq}, not {reprlib.repr(seq)}"
            )
        return int(seq)

    def _checked_frame(
        self, frame: Frame | list[Part], origin: tuple[int, int] | None
    ) -> Part | list[Part]:
        """One `Part` for a whole frame, and otherwise a list."""
        if origin is not None:
            self._check_started()
            return [part_at(origin, checked_pixels(frame), self.scene.size)]
        if isinstance(frame, list) and frame and isinstance(frame[0], Part):
            self._check_started()
            return checked_parts(frame, self.scene.size)
        return Part.whole(frame)

    def _check_started(self) -> None:
        if self.seq < 0:
            raise NotStartedError("there is no frame yet: call update with a whole one first")


def _checked_run(detections: AnyDetections | None) -> Detections | None:
    return None if detections is None else as_detections(detections)
