"""A generated clip whose truth is known exactly, for demos, tests and benchmarks."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.geometry import Box, Size

_PERIOD = 240  # frames after which the motion repeats, so a clip may be any length
_CROSSING = 75  # the frame, in each period, where the occluder is centred on the target
_SPRITE = Size(96, 120)
_NOISE_ROWS = 64  # each frame reads the one noise image from a different row
_NOISE_LEVELS = 7


class SyntheticClip:
    """A patterned target that moves and changes scale over a textured background.

    Iterating yields BGR frames, each drawn on demand; `clip[i]` draws any one of them.

    Args:
        frames: Length of the clip. A shorter clip is the start of a longer one.
        size: Width and height of a frame.
        seed: Selects the textures and the direction of travel.
        target_width: Mean width of the target in pixels. `None` is a tenth of the frame's.
        occluder: Whether a post sweeps past and hides the target, wholly so at frame 75.

    Attributes:
        truth: The target's box in each frame, hidden or not.
    """

    def __init__(
        self,
        frames: int = 120,
        size: tuple[int, int] = (640, 480),
        seed: int = 0,
        *,
        target_width: float | None = None,
        occluder: bool = True,
    ) -> None:
        random = np.random.default_rng(seed)
        self.size = width, height = Size(*size)
        self._target_width = target_width or width / 10
        self._direction = random.choice([-1, 1], 2).tolist()
        self._background = _texture(random, self.size, cell=self._target_width, low=70, high=170)
        self._sprite = _sprite(random)
        post = Size(round(1.6 * self._target_width), height)
        self._post = _texture(random, post, cell=post.width / 3, low=25, high=75)
        self._has_occluder = occluder
        self._noise = random.integers(
            _NOISE_LEVELS, size=(height + _NOISE_ROWS, width, 3), dtype="u1"
        )
        self.truth = [self._box(index) for index in range(frames)]

    def __len__(self) -> int:
        return len(self.truth)

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        index = range(len(self))[index]
        frame = self._background.copy()
        self._draw_target(frame, self.truth[index])
        left, right = self._post_columns(index)
        shown = frame[:, max(left, 0) : max(right, 0)]
        shown[:] = self._post[:, max(-left, 0) :][:, : shown.shape[1]]
        cv2.add(frame, self._noise[index * 17 % _NOISE_ROWS :][: self.size.height], dst=frame)
        return frame

    def visibility(self, index: int) -> float:
        """The share of the target's box that the occluder leaves in view, 0 to 1."""
        box = self.truth[index]
        left, right = self._post_columns(index)
        hidden = min(right, box.x + box.width) - max(left, box.x)
        return min(max(1 - hidden / box.width, 0.0), 1.0)

    def _box(self, index: int) -> Box:
        phase = 2 * math.pi * index / _PERIOD
        width = self._target_width * (1 + 0.2 * math.sin(phase))
        height = width * _SPRITE.height / _SPRITE.width
        across = 0.5 + 0.3 * self._direction[0] * math.sin(phase - 0.3)
        down = 0.5 + 0.2 * self._direction[1] * math.sin(2 * phase)
        x, y = across * (self.size.width - width), down * (self.size.height - height)
        return Box(x, y, width, height)

    def _post_columns(self, index: int) -> tuple[int, int]:
        if not self._has_occluder:
            return 0, 0
        crossing = self._box(_CROSSING)
        travelled = (index % _PERIOD - _CROSSING) * 0.15 * self._target_width
        width = self._post.shape[1]
        left = round(crossing.x + (crossing.width - width) / 2 + travelled)
        return left, left + width

    def _draw_target(self, frame: NDArray[np.uint8], box: Box) -> None:
        left, top = max(int(box.x) - 1, 0), max(int(box.y) - 1, 0)
        region = frame[top : int(box.y + box.height) + 2, left : int(box.x + box.width) + 2]
        scale = box.width / _SPRITE.width
        centring = (scale - 1) / 2  # warpAffine maps pixel centres; a box runs along pixel edges
        placement = np.array(
            [[scale, 0, box.x - left + centring], [0, scale, box.y - top + centring]]
        )
        sprite = cv2.warpAffine(self._sprite, placement, region.shape[1::-1])
        region[:] = region * (1 - sprite[..., 3:]) + sprite[..., :3]


def _texture(
    random: np.random.Generator, size: Size, *, cell: float, low: int, high: int
) -> NDArray[np.uint8]:
    """Muted blotches, the coarsest `cell` pixels across, with finer grain on top."""
    texture = np.zeros((size.height, size.width, 3), np.float32)
    for shrink, weight in ((1, 0.5), (4, 0.3), (16, 0.2)):
        step = max(cell / shrink, 1)
        grid = (math.ceil(size.height / step) + 1, math.ceil(size.width / step) + 1)
        layer = 0.6 * random.random((*grid, 1), np.float32) + 0.4 * random.random(
            (*grid, 3), np.float32
        )
        texture += cv2.resize(weight * layer, size, interpolation=cv2.INTER_CUBIC)
    return (low + (high - low) * texture).clip(0, 255).astype(np.uint8)


def _sprite(random: np.random.Generator) -> NDArray[np.float32]:
    """A rounded tile of vivid patches, as premultiplied BGRA with alpha from 0 to 1."""
    patches = random.uniform((0, 30, 120), (120, 230, 255), (5, 4, 3))
    patches *= random.choice([0.35, 1], (5, 4, 1), p=[0.3, 0.7])
    colour = cv2.resize(patches, _SPRITE, interpolation=cv2.INTER_NEAREST)
    y, x = np.ogrid[-1 : 1 : _SPRITE.height * 1j, -1 : 1 : _SPRITE.width * 1j]
    alpha = (x**6 + y**6 <= 1)[..., None]
    sprite = np.dstack([colour * alpha, alpha]).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(sprite, (0, 0), 0.8), np.float32)
