"""A scene's step. Its stages are: track, associate detections, end tracks, and apply `set`."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from keepsight.association import exclusion, lifecycle
from keepsight.association.history import PastFrame, picture_of, picture_size
from keepsight.association.management import Changes, Prepared, TrackManager
from keepsight.association.matching import Detection, detections_in_frame, match
from keepsight.association.scene import Scene
from keepsight.association.settings import Settings
from keepsight.association.track import counted
from keepsight.detections import Detections
from keepsight.errors import DetectionsError, FrameError, WindowError
from keepsight.geometry import ScaledWindow, Size, Window
from keepsight.result import Status
from keepsight.target import MAX_COUNT
from keepsight.windows.part import Part, PartPair
from keepsight.windows.selection import overview, select_parts


@dataclass(slots=True)
class Updater:
    """Takes a scene from frame to frame. Its caller has checked the pixels and `seq`.

    A frame is a list of parts, or one `Part` for the whole. A `run` is the detections that came
    with it. A call that raises a KeepsightError leaves the scene as it was.
    """

    scene: Scene
    settings: Settings
    manager: TrackManager

    def advance(
        self,
        frame: Part | list[Part],
        size: Size,
        seq: int,
        changes: Changes | None,
        run: Detections | None,
        exact: bool,
    ) -> None:
        """Track the next frame. A whole one may lack the rows below the window that it needs."""
        scene, elapsed = self.scene, min(seq - self.scene.seq, MAX_COUNT)
        if isinstance(frame, list):
            _check_parts_will_do(changes, run)
            tracks = scene.tracks.values()
            pairs = [select_parts(each.tracker, elapsed, frame, exact) for each in tracks]
            whole = frame[0]  # which nothing reads, unless pictures are kept
            if self._keeps_pictures:
                whole = Part(Window(0, 0, *size), overview(frame, self._picture_window()))
        else:
            pairs, whole = [(frame, frame)] * len(scene.tracks), frame
        detections = [] if run is None else self._checked_run(run, seq, size)
        prepared = self.manager.prepare(scene, whole.pixels, changes) if changes else None

        # Nothing can be refused from here on.
        scene.begin(seq, size)
        self._track(pairs, elapsed)
        scene.uses_detector |= run is not None or not (scene.history or prepared)
        picture = picture_of(whole.pixels) if self._keeps_pictures else None
        scene.history.keep(PastFrame(seq, size, {}, picture), self.settings.max_lateness)
        self._finish(whole, run, detections, prepared, elapsed)

    def amend(self, frame: Part | list[Part], changes: Changes, run: Detections | None) -> None:
        """Correct the current frame. What the scene already has of the correction is skipped."""
        scene = self.scene
        if isinstance(frame, list):
            _check_parts_will_do(changes, run)
        elif (size := Size(*frame.window[2:])) != scene.size:
            raise FrameError(
                f"frame {scene.seq} was {scene.size.width}×{scene.size.height}, but its correction "
                f"is {size.width}×{size.height}; give the same frame, or this one with a later seq"
            )
        whole = frame[0] if isinstance(frame, list) else frame
        detections = [] if run is None else self._checked_run(run, scene.seq, scene.size)
        changes = {
            name: box for name, box in changes.items() if box is not None or name in scene.tracks
        }
        prepared = self.manager.prepare(scene, whole.pixels, changes)

        # Nothing can be refused from here on.
        if run is not None and scene.last_run == (scene.seq, _checksum(run)):
            run = None
        if scene.seq == 0 and prepared:  # so it did not begin without a target after all
            scene.uses_detector = scene.newest_run >= 0
        scene.uses_detector |= run is not None
        if whole is frame:
            picture = picture_of(whole.pixels) if self._keeps_pictures else None
            scene.history[-1] = scene.history[-1]._replace(picture=picture)
        self._finish(whole, run, detections, prepared, 0)

    def windows(self, elapsed: int = 1) -> tuple[Window, list[ScaledWindow]]:
        """What the next frame must show: as one window, and as windows that may be shrunk."""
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

    def _track(self, pairs: Sequence[PartPair], elapsed: int) -> None:
        tracks = list(self.scene.tracks.values())
        if len(tracks) == 1 and not tracks[0].info.detected:  # one kernel call is quicker
            tracker = tracks[0].tracker
            last, away = tracker.state.pose, tracker.state.misses
            tracker.state = tracker.model.update(pairs[0], tracker.state, elapsed)
            tracks[0].info.suppressed = False
            if not tracker.state.misses:
                tracks[0].update_velocity(last, away + elapsed)
        elif tracks:
            exclusion.update_tracks(tracks, pairs, elapsed)

    def _finish(
        self,
        frame: Part,
        run: Detections | None,
        detections: list[Detection],
        prepared: Prepared | None,
        elapsed: int,
    ) -> None:
        """The stages after tracking. `set` is last, so that it does the same as a correction."""
        if run is not None:
            self._associate(frame, run, detections)
        self._age(elapsed)
        if prepared:
            self.manager.apply(self.scene, frame, prepared)
            self._age(0)

    def _associate(self, frame: Part, run: Detections, detections: list[Detection]) -> None:
        """Correct the tracks that were detected, and start tracks on the other detections."""
        scene = self.scene
        seq = scene.seq if run.seq is None else run.seq
        tracks = list(scene.tracks.values())
        matched, unmatched = match(tracks, detections, scene.history.since(seq), frame)
        for track in tracks:
            detection = matched.get(track)
            lifecycle.count_run(track, detection, new=seq > scene.newest_run)
            if detection and not track.is_just_set:
                lifecycle.correct(track, detection, frame)
        scene.newest_run = max(scene.newest_run, seq)
        scene.last_run = scene.seq, _checksum(run)
        strong = [each for each in unmatched if each.score >= self.settings.start_score]
        self.manager.start_detected(scene, frame.pixels, strong, matched)

    def _age(self, elapsed: int) -> None:
        """Count the frames gone by, end the tracks that are due, and note where the others are.

        `elapsed` is 0 if this frame has been counted. Then only counts that are at 0 take it.
        """
        scene, settings = self.scene, self.settings
        poses, gap = scene.history[-1].poses, elapsed or scene.history.last_gap()
        poses.clear()
        for track in list(scene.tracks.values()):
            info, state = track.info, track.tracker.state
            info.undetected = counted(info.undetected, elapsed) or gap
            tracking = lifecycle.status_of(track, settings) is Status.TRACKING
            info.absent = 0 if tracking else counted(info.absent, elapsed) or gap
            if lifecycle.has_ended(track, settings):
                scene.remove(track.id)
            elif not state.misses:
                poses[track.id] = state.pose
        exclusion.forget_parted(scene.tracks)

    def _checked_run(self, run: Detections, seq: int, size: Size) -> list[Detection]:
        """The detections that come with frame `seq`, in its pixels."""
        if not isinstance(run, Detections):
            raise DetectionsError(
                f"detections must be a keepsight.Detections, not {type(run).__name__}"
            )
        history, described = self.scene.history, run.seq
        if described is None or described == seq:
            return detections_in_frame(run, size, size)
        if described > seq or not history:
            raise DetectionsError(f"detections are for frame {described}, which has not come")
        if seq - described > self.settings.max_lateness:
            raise DetectionsError(
                f"detections for frame {described} are {seq - described} frames late at frame "
                f"{seq}; the limit is {self.settings.max_lateness}"
            )
        return detections_in_frame(run, history.since(described)[0].size, size)

    @property
    def _keeps_pictures(self) -> bool:
        return self.scene.uses_detector and self.settings.max_lateness > 0

    def _picture_window(self) -> ScaledWindow:
        return ScaledWindow(0, 0, *self.scene.size, *picture_size(self.scene.size))


def _check_parts_will_do(changes: Changes | None, run: Detections | None) -> None:
    if run is not None or (changes and any(box is not None for box in changes.values())):
        raise WindowError(
            "a frame that sets a box or has detections must be whole: "
            "give it without origin or parts"
        )


def _checksum(run: Detections) -> int:
    boxes = zlib.crc32(np.array(run.boxes).tobytes())
    return zlib.crc32(repr((run.scores, run.labels)).encode(), boxes)
