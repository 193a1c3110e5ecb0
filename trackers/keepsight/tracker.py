"""The tracker that users hold."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from keepsight import catalog, snapshot
from keepsight.errors import NotStartedError, ParameterError, SnapshotError, WindowError
from keepsight.frames import checked_pixels, crop
from keepsight.geometry import Size, Window, checked_box
from keepsight.params import Params
from keepsight.result import Result
from keepsight.track import Track
from keepsight.vision.pose import Pose

Frame = NDArray[np.uint8]


class Tracker:
    def __init__(self, name: str, preset: str, seed: int, params: Params) -> None:
        if not isinstance(seed, int | np.integer) or not 0 <= seed <= snapshot.MAX_SEED:
            raise ParameterError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
        self.name, self.preset, self.seed, self.params = name, preset, int(seed), params
        self._model = catalog.METHODS[name].build(params)
        self._track: Track | None = None

    @property
    def _started(self) -> Track:
        if self._track is None:
            raise NotStartedError("the tracker has no target yet: call init(frame, box) first")
        return self._track

    @property
    def result(self) -> Result:
        return self._started.result()

    @property
    def frame_size(self) -> Size:
        return self._started.frame

    def init(self, frame: Frame, box: Iterable[float]) -> Result:
        pixels = checked_pixels(frame)
        size = Size(pixels.shape[1], pixels.shape[0])
        x, y, width, height = checked_box(box, size)
        self._model = catalog.METHODS[self.name].build(self.params)
        self._model.chance[0] = self.seed
        self._track = Track(size, Pose(x + width / 2, y + height / 2, width, height, 0.0))
        self._model.start(crop(pixels, 0, 0, *size), self._track.pose)
        return self.result

    def window(self, elapsed: int = 1) -> Window:
        track = self._started
        dx, dy = self._model.reach(track.pose, min(elapsed, 9) ** 0.5)
        left, top = max(0, math.floor(track.pose.x - dx)), max(0, math.floor(track.pose.y - dy))
        right = min(track.frame.width, math.ceil(track.pose.x + dx))
        bottom = min(track.frame.height, math.ceil(track.pose.y + dy))
        return Window(left, top, right - left, bottom - top)

    def update(
        self, frame: Frame, *, elapsed: int = 1, origin: tuple[int, int] | None = None
    ) -> Result:
        track = self._started
        pixels = checked_pixels(frame)
        size = Size(pixels.shape[1], pixels.shape[0])
        if origin is None and size != track.frame:
            kx, ky = size.width / track.frame.width, size.height / track.frame.height
            p = track.pose
            track.frame, track.pose = size, Pose(p.x * kx, p.y * ky, p.width * kx, p.height * ky, p.angle)
        given = Window(*(origin or (0, 0)), *size)
        w = self.window(elapsed)
        if not given.covers(w):
            raise WindowError(f"the part sent, {given}, does not cover {w}")
        view = crop(pixels, w.x - given.x, w.y - given.y, w.width, w.height)
        p = track.pose
        seen = self._model.locate(view, p._replace(x=p.x - w.x, y=p.y - w.y), min(elapsed, 9) ** 0.5)
        self._model.learn(seen)
        p = seen.pose
        track.pose = p._replace(
            x=min(max(p.x + w.x, 0.0), float(track.frame.width)),
            y=min(max(p.y + w.y, 0.0), float(track.frame.height)),
        )
        track.confidence = seen.confidence
        return track.result()

    def snapshot(self) -> bytes:
        header = snapshot.Header(
            tracker=self.name,
            preset=self.preset,
            seed=self.seed,
            params=self.params.model_dump(),
            track=self._started,
            arrays=snapshot.layout(self._model.state),
        )
        return snapshot.write(header, self._model.state)


def create(
    name: str = "fssl-ct", *, preset: str = "robust", seed: int = 0, **params: object
) -> Tracker:
    return Tracker(name, preset, seed, catalog.resolve(name, preset, params))


def restore(data: bytes) -> Tracker:
    header, body = snapshot.read_header(data)
    try:
        params = catalog.resolve(header.tracker, header.preset, header.params)
    except ParameterError as error:
        raise SnapshotError(f"snapshot has an {error}") from None
    tracker = Tracker(header.tracker, header.preset, header.seed, params)
    snapshot.read_state(header, body, tracker._model.state)
    tracker._track = header.track
    return tracker


def warm_up() -> None:
    for name, method in catalog.METHODS.items():
        for preset in method.presets:
            create(name, preset=preset)
