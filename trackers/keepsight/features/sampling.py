"""Resamples a search window, at a cost that depends little on the frame's or target's size."""

import numpy as np
from numpy import float32, int32, uint32, uint64
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from keepsight.features.grids import Affine, overlay
from keepsight.native.arrays import Floats2, Floats3, Pixels, Words2
from keepsight.native.jit import inlined, kernel, subroutine
from keepsight.pose import Pose


@kernel
def extent(pixels: Pixels, step: tuple[float, float]) -> Pose:
    """The area that the pixels cover, in the frame's pixels, measured from their own corner."""
    width, height = pixels.shape[1] * step[0], pixels.shape[0] * step[1]
    return Pose(width / 2, height / 2, width, height, 0.0)


@kernel
def resample(
    pixels: Pixels, step: tuple[float, float], region: Pose, rows: int, columns: int
) -> Floats3:
    """A rotated rectangle of the pixels as 3 planes × rows × columns, from 0 to 1. Edges repeat.

    Interpolation is bilinear. Where a sample spans several pixels its four taps move apart, to
    half that span, which damps aliasing without more reads.
    """
    height, width, _ = pixels.shape
    grid = overlay(region, (rows, columns), extent(pixels, step), (height, width))
    gap_x = max(1, int(region.width / step[0] / columns / 2 + 0.5))
    gap_y = max(1, int(region.height / step[1] / rows / 2 + 0.5))
    return _resample(pixels, grid, (gap_x, gap_y), rows, columns)


@subroutine
def _resample(
    pixels: Pixels, grid: Affine, gaps: tuple[int, int], rows: int, columns: int
) -> Floats3:
    """Each row takes three loops, so that the two around the scattered reads vectorise."""
    (height, width, _), (gap_x, gap_y) = pixels.shape, gaps
    planes = np.empty((3, rows, columns), np.float32)
    xs, ys = np.empty((2, columns), np.uint32), np.empty((2, columns), np.uint32)
    taps, blend = np.empty((4, columns), np.uint32), np.empty((2, columns), np.float32)
    row_bytes, pixel_bytes, channel_bytes = pixels.strides
    span = (height - 1) * row_bytes + (width - 1) * pixel_bytes + 1
    packed = (
        channel_bytes == 1 and pixel_bytes >= 3 and row_bytes > 0 and width > 1 and span < 2**32
    )
    flat = as_strided(pixels, (span if packed else 0,), (1,))
    usable = max(width - 1, 1)  # a pixel is read as four bytes, which would overrun the last one
    for row in range(rows):
        _place(grid.x + row * grid.x_per_row, grid.x_per_column, gap_x, usable, xs, blend, 0)
        _place(grid.y + row * grid.y_per_row, grid.y_per_column, gap_y, height, ys, blend, 1)
        if packed:
            _gather_words(flat, row_bytes, pixel_bytes, xs, ys, taps)
        else:
            _gather(pixels, xs, ys, taps)
        for plane in range(3):
            for i in range(columns):
                a, b = byte(taps[0, i], plane), byte(taps[1, i], plane)
                c, d = byte(taps[2, i], plane), byte(taps[3, i], plane)
                value = bilinear(a, b, c, d, blend[0, i], blend[1, i])
                planes[plane, row, i] = value * float32(1 / 255)
    return planes


@inlined
def _place(
    start: float, step: float, gap: int, size: int, taps: Words2, blend: Floats2, axis: int
) -> None:
    """Along one axis: the two taps of each sample, and the weight of the second."""
    inset, last = float32((gap - 1) / 2), float32(size - 1)
    for i in range(taps.shape[1]):
        at = float32(start) - inset + float32(int32(i)) * float32(step)
        at = within(at, last)
        first = np.floor(at)
        taps[0, i], taps[1, i] = int32(first), int32(within(first + float32(gap), last))
        blend[axis, i] = (at - first + inset) * float32(1 / gap)


@inlined
def _gather_words(
    flat: NDArray[np.uint8], row_bytes: int, pixel_bytes: int, xs: Words2, ys: Words2, taps: Words2
) -> None:
    """`_gather` for the usual layout, where LLVM can merge a pixel's bytes into one read."""
    for tap in range(4):
        for i in range(taps.shape[1]):
            down, across = ys[tap // 2, i] * uint32(row_bytes), xs[tap % 2, i] * uint32(pixel_bytes)
            taps[tap, i] = uint32(down) + uint32(across)
    for tap in range(4):
        for i in range(taps.shape[1]):
            at = uint64(taps[tap, i])
            low = flat[at] | flat[at + uint64(1)] << 8
            taps[tap, i] = low | flat[at + uint64(2)] << 16 | flat[at + uint64(3)] << 24


@inlined
def _gather(pixels: Pixels, xs: Words2, ys: Words2, taps: Words2) -> None:
    for i in range(taps.shape[1]):
        left, right, top, bottom = xs[0, i], xs[1, i], ys[0, i], ys[1, i]
        a, b = _word(pixels, top, left), _word(pixels, top, right)
        c, d = _word(pixels, bottom, left), _word(pixels, bottom, right)
        taps[0, i], taps[1, i], taps[2, i], taps[3, i] = a, b, c, d


@inlined
def _word(pixels: Pixels, y: int, x: int) -> np.uint32:
    return np.uint32(pixels[y, x, 0] | pixels[y, x, 1] << 8 | pixels[y, x, 2] << 16)


@inlined
def within(value: float32, last: float32) -> float32:
    """Clamped from 0 to `last`. NaN becomes 0, so that no index made from it can stray."""
    value = value if value > float32(0) else float32(0)
    return value if value < last else last


@inlined
def byte(word: np.uint32, index: int) -> float32:
    return float32(int32(np.uint32(word >> np.uint32(8 * index)) & np.uint32(255)))


@inlined
def bilinear(
    a: float32, b: float32, c: float32, d: float32, right: float32, down: float32
) -> float32:
    """Between the corners top left, top right, bottom left and bottom right."""
    upper = a + (b - a) * right
    return upper + (c + (d - c) * right - upper) * down


@subroutine
def warp(plane: Floats2, grid: Affine, outside: float, warped: Floats2) -> None:
    """Fill `warped` with bilinear samples of one plane, and with `outside` beyond its edges."""
    last_row, last_column = float32(plane.shape[0] - 1), float32(plane.shape[1] - 1)
    for row in range(warped.shape[0]):
        start_x, start_y = (
            float32(grid.x + row * grid.x_per_row),
            float32(grid.y + row * grid.y_per_row),
        )
        for i in range(warped.shape[1]):
            x = start_x + float32(int32(i)) * float32(grid.x_per_column)
            y = start_y + float32(int32(i)) * float32(grid.y_per_column)
            warped[row, i] = outside
            if 0 <= x < last_column and 0 <= y < last_row:
                warped[row, i] = interpolate(plane, x, y)


@inlined
def interpolate(plane: Floats2, x: float32, y: float32) -> float32:
    """A plane's value at a point, which must lie before its last row and column."""
    left, top = np.uint32(x), np.uint32(y)
    right, bottom = np.uint32(left + 1), np.uint32(top + 1)
    a, b, c, d = plane[top, left], plane[top, right], plane[bottom, left], plane[bottom, right]
    return bilinear(a, b, c, d, x - float32(left), y - float32(top))
