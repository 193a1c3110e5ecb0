"""The tracker that users hold."""

import reprlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from keepsight import catalog
from keepsight.errors import NotStartedError, ParameterError, SnapshotError, WindowError
from keepsight.frames import Frame, checked_pixels
from keepsight.geometry import Size, Window, checked_box
from keepsight.params import Params
from keepsight.pose import Pose
from keepsight.result import Result
from keepsight.snapshots import format as snapshot
from keepsight.target import MAX_COUNT, TargetState
from keepsight.windows.part import Part, part_at
from keepsight.windows.scaling import Windows

if TYPE_CHECKING:
    from keepsight.longterm.tracker import LongTermTracker


class Tracker:
    """Follows one target. Make it with `create` or `restore`, and use it from one thread at a time.

    A frame is uint8: H×W grey, H×W×3 BGR or H×W×4 BGRA, with any strides. It is neither changed
    nor kept. A call that raises a KeepsightError leaves the tracker as it was. It can be pickled.
    """

    def __init__(self, name: str, preset: str, seed: int, params: Params) -> None:
        self.name, self.preset, self.seed, self.params = name, preset, checked_seed(seed), params
        self.cost = params.cost
        # `association` uses the next three, and `windows`, to update several trackers together.
        self.state: TargetState
        self.model = catalog.METHODS[name].build(params)
        robust = params.appearance == "channels"
        self.long_term = cast("LongTermTracker", self.model) if robust else None
        self._planned: tuple[TargetState, Windows] | None = None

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
        for array in self.model.arrays.values():
            array.values.fill(0)
        self.model.arrays.rng[0] = self.seed
        self.state = TargetState(size, Pose(x + width / 2, y + height / 2, width, height, 0.0))
        self.model.start(pixels, self.state.pose)
        return self.state.result()

    def update(
        self, frame: Frame, *, elapsed: int = 1, origin: tuple[int, int] | None = None
    ) -> Result:
        """Find the target in the next frame.

        `elapsed` counts the frames since the last update; more than 1 widens the search. With
        `origin`, `frame` is only the part of the frame from that x and y, and must cover
        `window(elapsed)`. Without it, a frame of a new size moves the target to the new pixels.
        """
        target, pixels, elapsed = self._started(), checked_pixels(frame), checked_elapsed(elapsed)
        size = Size(pixels.shape[1], pixels.shape[0])
        if origin is None:
            target = target if size == target.frame else target.resized(size)
            part = Part(Window(0, 0, *size), pixels)
        else:
            part = part_at(origin, pixels, target.frame)
            if not part.window.covers(window := self.window(elapsed)):
                raise WindowError(f"the part given, {part.window}, does not cover {window}")
        self.state = self.model.update((part, part), target, elapsed)
        return self.state.result()

    def window(self, elapsed: int = 1) -> Window:
        """The part of the frame that the next `update` will read: all of it for a lost target."""
        self._started()
        return self.windows(checked_elapsed(elapsed))[0]

    def windows(self, elapsed: int) -> Windows:
        """What the next update will read.

        The usual case is cached, as it is needed twice: to ask for parts, and to check them.
        """
        if elapsed > 1:
            return self.model.windows(self.state, elapsed)
        if not self._planned or self._planned[0] is not self.state:
            self._planned = self.state, self.model.windows(self.state, 1)
        return self._planned[1]

    def snapshot(self) -> bytes:
        """All of the tracker's state, for `restore`."""
        header = snapshot.Header(
            tracker=self.name,
            preset=self.preset,
            seed=self.seed,
            params=self.params.model_dump(),
            track=snapshot.StoredState.of(self._started()),
            arrays=snapshot.describe(self.model.arrays),
        )
        return snapshot.write(header, self.model.arrays)

    def __getstate__(self) -> dict[str, Any]:
        """For `pickle` and `copy`. A model holds addresses, so it travels as a snapshot."""
        rebuilt = "state", "model", "long_term", "_planned"
        attributes = {key: value for key, value in vars(self).items() if key not in rebuilt}
        return attributes | {"state": self.snapshot() if hasattr(self, "state") else None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        data = attributes.pop("state")
        vars(self).update(attributes)
        built = restore(data) if data else Tracker(self.name, self.preset, self.seed, self.params)
        vars(self).update(vars(built))

    def _started(self) -> TargetState:
        if not hasattr(self, "state"):
            raise NotStartedError("the tracker has no target yet: call init(frame, box) first")
        return self.state


def checked_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or not 0 <= seed <= snapshot.MAX_SEED:
        raise ParameterError(
            f"seed must be a whole number from 0 to 2**63 - 1, not {reprlib.repr(seed)}"
        )
    return int(seed)


def checked_elapsed(elapsed: int) -> int:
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
    header, contents = snapshot.read(data)
    try:
        params = catalog.resolve(header.tracker, header.preset, contents.params)
    except ParameterError as error:
        raise SnapshotError(f"snapshot has an {error}") from None
    tracker = Tracker(header.tracker, header.preset, header.seed, params)
    snapshot.fill(tracker.model.arrays, contents)
    tracker.model.resume()
    tracker.state = header.track.state()
    return tracker


def warm_up() -> None:
    """Compile or load every kernel now, rather than in the first `create` that needs it."""
    for name, method in catalog.METHODS.items():
        for preset in method.presets:
            create(name, preset=preset)
