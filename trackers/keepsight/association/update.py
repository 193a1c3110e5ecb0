"""A scene's step. Its stages are: track, associate detections, end tracks, and apply `set`."""

import zlib
from dataclasses import dataclass
from typing import cast

import numpy as np

from keepsight.association import exclusion, lifecycle
from keepsight.association.associate import associate
from keepsight.association.camera import SHRINK, STILL, Shift, camera_shift
from keepsight.association.history import PastFrame, Picture, picture_of, picture_size
from keepsight.association.management import Changes, Prepared, TrackManager
from keepsight.association.matching import clearly_detected
from keepsight.association.parts import mosaic, parts_for, picture_from, windows_of
from keepsight.association.runs import Detection, detections_in_frame
from keepsight.association.scene import Scene
from keepsight.association.settings import Settings
from keepsight.association.track import Track, counted
from keepsight.detections import Detections
from keepsight.errors import DetectionsError, FrameError, WindowError
from keepsight.geometry import ScaledWindow, Size, Window
from keepsight.result import Status
from keepsight.target import MAX_COUNT, OVERHANG
from keepsight.windows.detected import detection_windows
from keepsight.windows.part import Part, PartPair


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
        detections = [] if run is None else self._checked_run(run, seq, size)
        whole = self._whole(frame, changes, run, seq, exact)
        prepared = self.manager.prepare(scene, whole.pixels, changes) if changes else None
        uses_detector = scene.uses_detector or run is not None or not (scene.history or prepared)
        picture = self._picture(frame) if uses_detector else None
        shift = self._camera_shift(picture, size)
        if isinstance(frame, list):
            pairs = {each: parts_for(each, frame, shift, elapsed, exact) for each in self._sought()}
        else:
            pairs = dict.fromkeys(self._sought(), (frame, frame))

        # Nothing can be refused from here on.
        scene.begin(seq, size, elapsed, shift)
        scene.uses_detector = uses_detector
        self._track(pairs, detections if run and run.seq in (None, seq) else [], elapsed)
        scene.history.keep(PastFrame(seq, size, {}, picture), self.settings.max_lateness)
        self._finish(whole, run, detections, prepared, elapsed)

    def amend(self, frame: Part | list[Part], changes: Changes, run: Detections | None) -> None:
        """Correct the current frame. What the scene already has of the correction is skipped."""
        scene = self.scene
        if isinstance(frame, Part) and (size := Size(*frame.window[2:])) != scene.size:
            raise FrameError(
                f"frame {scene.seq} was {scene.size.width}×{scene.size.height}, but its correction "
                f"is {size.width}×{size.height}; give the same frame, or this one with a later seq"
            )
        whole = self._whole(frame, changes, run, scene.seq, exact=False)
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
            picture = picture_of(whole.pixels) if scene.uses_detector else None
            scene.history[-1] = scene.history[-1]._replace(picture=picture)
        self._finish(whole, run, detections, prepared, 0)

    def windows(self, elapsed: int = 1) -> tuple[Window, list[ScaledWindow]]:
        """What the next frame must show: as one window, and as windows that may be shrunk."""
        scene, around = self.scene, None
        windows = []
        if scene.uses_detector or not scene.tracks:
            around = Window(0, 0, *scene.size)
            if scene.seq >= 0:
                windows.append(self._overview())
        for track in self._sought():
            window, wide, close = windows_of(track, scene.pan, elapsed)
            around = around.union(window) if around else window
            windows += (wide, close) if close else (wide,)
        return cast(Window, around), windows

    def _sought(self) -> list[Track]:
        """The tracks whose trackers search the next frame."""
        followed = self.scene.followed
        return [each for each in followed if not lifecycle.is_dormant(each, self.settings)]

    def _track(
        self, pairs: dict[Track, PartPair], detections: list[Detection], elapsed: int
    ) -> None:
        """Move every track on. One that is plain in this frame's `detections` needs no search."""
        scene, followed = self.scene, self.scene.followed
        if len(followed) == 1 and not (detections or followed[0].info.detected):
            _update_alone(followed[0], pairs[followed[0]], elapsed)
            return
        clear = clearly_detected(list(pairs), detections) if detections else []
        for track in followed:
            state = track.tracker.state
            if track in clear:
                predicted = track.by_detector().pose
                track.tracker.state = state.accepted(predicted, elapsed, OVERHANG, jumped=False)
                del pairs[track]
            elif track not in pairs:
                track.tracker.state = state.held(elapsed, left=False)
            elif track.is_candidate:  # which must not take a target's place
                _update_alone(track, pairs[track], elapsed)
        exclusion.update_tracks(list(scene.tracks.values()), pairs, elapsed)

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
            scene = self.scene
            seq = scene.seq if run.seq is None else run.seq
            associate(scene, self.manager, frame, detections, seq)
            scene.last_run = scene.seq, _checksum(run)
        self._age(elapsed)
        if prepared:
            self.manager.apply(self.scene, frame, prepared)
            self._age(0)

    def _age(self, elapsed: int) -> None:
        """Count the frames gone by, end the tracks that are due, and note where the others are.

        `elapsed` is 0 if this frame has been counted. Then only counts that are at 0 take it.
        """
        scene, settings = self.scene, self.settings
        poses, gap = scene.history[-1].poses, elapsed or scene.history.last_gap()
        poses.clear()
        for track in scene.followed:
            info, state = track.info, track.tracker.state
            tracking = lifecycle.status_of(track, settings) is Status.TRACKING
            info.absent = 0 if tracking else counted(info.absent, elapsed) or gap
            if lifecycle.has_ended(track, settings, panning=scene.pan != STILL):
                scene.remove(track)
                # One that has left the picture may have been real.
                if lifecycle.is_false_alarm(track, settings) and state.pose.margin(scene.size):
                    scene.scores.note_false(info.score)
            elif not (state.misses or track.is_candidate):
                poses[track.id] = state.pose
        exclusion.forget_parted(scene.tracks)

    def _checked_run(self, run: Detections, seq: int, size: Size) -> list[Detection]:
        """The detections that come with frame `seq`, in its pixels."""
        history, described, least = self.scene.history, run.seq, self.settings.start_score
        if described is None or described == seq:
            return detections_in_frame(run, size, size, least)
        if described > seq or not history:
            raise DetectionsError(f"detections are for frame {described}, which has not come")
        if seq - described > self.settings.max_lateness:
            raise DetectionsError(
                f"detections for frame {described} are {seq - described} frames late at frame "
                f"{seq}; the limit is {self.settings.max_lateness}"
            )
        return detections_in_frame(run, history.since(described)[0].size, size, least)

    def _whole(
        self,
        frame: Part | list[Part],
        changes: Changes | None,
        run: Detections | None,
        seq: int,
        exact: bool,
    ) -> Part:
        """The pixels in which boxes are set and detections are read, if the frame has any."""
        if isinstance(frame, Part):
            return frame
        if changes and any(box is not None for box in changes.values()):
            raise WindowError("a frame that sets a box must be whole: give it without parts")
        if run is None:
            return frame[0]
        size = self.scene.size
        if exact and not any(each.is_unshrunk() and each.window[2:] == size for each in frame):
            raise WindowError("for exact results, a frame that has detections must be whole")
        return mosaic(frame, self._overview(), detection_windows(run, size, seq))

    def _picture(self, frame: Part | list[Part]) -> Picture:
        if isinstance(frame, Part):
            return picture_of(frame.pixels)
        return picture_from(frame, self._overview())

    def _overview(self) -> ScaledWindow:
        """The whole frame: small for the camera's motion, unless late detections may come too."""
        scene, (columns, rows) = self.scene, picture_size(self.scene.size)
        if not (self.settings.max_lateness and (scene.had_late_run or scene.newest_run < 1)):
            columns, rows = max(columns // SHRINK, 1), max(rows // SHRINK, 1)
        return ScaledWindow(0, 0, *scene.size, columns, rows)

    def _camera_shift(self, picture: Picture | None, size: Size) -> Shift:
        if picture is None or size != self.scene.size:
            return STILL
        last = self.scene.history[-1]
        if last.picture is None:
            return STILL
        return camera_shift(last.picture, picture, size, last.poses.values())


def _update_alone(track: Track, parts: PartPair, elapsed: int) -> None:
    """With no other track to give way to, one kernel call is enough."""
    tracker = track.tracker
    last, away = tracker.state.pose, tracker.state.misses
    tracker.state = tracker.model.update(parts, tracker.state, elapsed)
    track.info.suppressed = False
    if not tracker.state.misses:
        track.update_velocity(last, away + elapsed)


def _checksum(run: Detections) -> int:
    boxes = zlib.crc32(np.array(run.boxes).tobytes())
    return zlib.crc32(repr((run.scores, run.labels)).encode(), boxes)
