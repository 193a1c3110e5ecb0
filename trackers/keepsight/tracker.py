"""The tracker that users hold."""

import math
import reprlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from keepsight import catalog, snapshot
from keepsight.errors import NotStartedError, ParameterError, SnapshotError, WindowError
from keepsight.frames import checked_origin, checked_pixels, crop
from keepsight.geometry import Size, Window, checked_box
from keepsight.params import Params
from keepsight.result import Result
from keepsight.track import MAX_COUNT, Track
from keepsight.vision.pose import Pose

Frame = NDArray[np.uint8]


class Tracker:
    """Follows one target. Make it with `create` or `restore`, and use it from one thread at a time.

    A frame is uint8: H×W grey, H×W×3 BGR or H×W×4 BGRA, with any strides. It is neither changed
    nor kept. A call that raises a KeepsightError leaves the tracker as it was.
    """

    def __init__(self, name: str, preset: str, seed: int, params: Params) -> None:
        if not isinstance(seed, int | np.integer) or not 0 <= seed <= snapshot.MAX_SEED:
            raise ParameterError(
                f"seed must be a whole number from 0 to 2**63 - 1, not {reprlib.repr(seed)}"
            )
        self.name, self.preset, self.seed, self.params = name, preset, int(seed), params
        self._model = catalog.METHODS[name].build(params)
        self._track: Track | None = None

    @property
    def result(self) -> Result:
        """What the last `init` or `update` returned."""
        return self._started().result()

    @property
    def frame_size(self) -> Size:
        return self._started().frame

    def init(self, frame: Frame, box: Iterable[float]) -> Result:
        """Start afresh on the target in `box`: x, y, width, height. It is cut to the frame."""
        pixels = checked_pixels(frame)
        size = Size(pixels.shape[1], pixels.shape[0])
        x, y, width, height = checked_box(box, size)
        for array in self._model.state.values():
            array.values.fill(0)
        self._model.chance[0] = self.seed
        self._track = Track(size, Pose(x + width / 2, y + height / 2, width, height, 0.0))
        self._model.start(crop(pixels, 0, 0, *size), self._track.pose)
        return self._track.result()

    def update(
        self, frame: Frame, *, elapsed: int = 1, origin: tuple[int, int] | None = None
    ) -> Result:
        """Find the target in the next frame.

        `elapsed` counts the frames since the last update; more than 1 widens the search. With
        `origin`, `frame` is only the part of the frame from that x and y, and must cover
        `window(elapsed)`. Without it, a frame of a new size moves the target to the new pixels.
        """
        track, pixels, elapsed = self._started(), checked_pixels(frame), _checked_elapsed(elapsed)
        size = Size(pixels.shape[1], pixels.shape[0])
        if origin is None and size != track.frame:
            track.resize(size)
        window, left, top = self._window(track, elapsed), 0, 0
        if origin is not None:
            left, top = checked_origin(origin, size, track.frame)
            if not (part := Window(left, top, *size)).covers(window):
                raise WindowError(f"the part given, {part}, does not cover {window}")
        # Kernels see only the window, so a part of a frame cannot give other boxes than the whole.
        visible = crop(pixels, window.x - left, window.y - top, window.width, window.height)
        self._model.follow(visible, window, track, elapsed)
        return track.result()

    def window(self, elapsed: int = 1) -> Window:
        """The part of the frame that the next `update` will read: all of it for a lost target."""
        return self._window(self._started(), _checked_elapsed(elapsed))

    def snapshot(self) -> bytes:
        """All of the tracker's state, for `restore`."""
        header = snapshot.Header(
            tracker=self.name,
            preset=self.preset,
            seed=self.seed,
            params=self.params.model_dump(),
            track=self._started(),
            arrays=snapshot.layout(self._model.state),
        )
        return snapshot.write(header, self._model.state)

    def _started(self) -> Track:
        if self._track is None:
            raise NotStartedError("the tracker has no target yet: call init(frame, box) first")
        return self._track

    def _window(self, track: Track, elapsed: int) -> Window:
        x, y, width, height, angle = self._model.region(track, elapsed)
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        half_x, half_y = (width * cos + height * sin) / 2 + 1, (width * sin + height * cos) / 2 + 1
        left, top = max(math.floor(x - half_x), 0), max(math.floor(y - half_y), 0)
        right = min(math.ceil(x + half_x), track.frame.width)
        bottom = min(math.ceil(y + half_y), track.frame.height)
        return Window(left, top, right - left, bottom - top)


def _checked_elapsed(elapsed: int) -> int:
    if not isinstance(elapsed, int | np.integer) or elapsed < 1:
        raise ParameterError(
            f"elapsed must be a whole number of frames, 1 or more, not {reprlib.repr(elapsed)}"
        )
    return min(int(elapsed), MAX_COUNT)


def create(
    name: str = "fssl-ct", *, preset: str = "robust", seed: int = 0, **params: object
) -> Tracker:
    """A tracker, "fssl-ct" or "sparse-pf", with a preset and any of its parameters replaced."""
    return Tracker(name, preset, seed, catalog.resolve(name, preset, params))


def restore(data: bytes) -> Tracker:
    """The tracker that made a snapshot. It goes on to give the boxes that the original would."""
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
    """Compile or load every kernel now, rather than in the first `create` that needs it."""
    for name, method in catalog.METHODS.items():
        for preset in method.presets:
            create(name, preset=preset)
