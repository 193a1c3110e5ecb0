"""Geometry inside kernels: moving poses, and laying one grid of samples over another."""

import math
from typing import NamedTuple

import keepsight.portable  # noqa: F401 (for the methods of a pose)
from keepsight.native.jit import kernel
from keepsight.pose import Pose


class Affine(NamedTuple):
    """Takes a sample's column and row to the place where it is read."""

    x: float
    x_per_column: float
    x_per_row: float
    y: float
    y_per_column: float
    y_per_row: float


@kernel
def moved(pose: Pose, across: float, down: float) -> Pose:
    """Shifted along its own axes, by fractions of its width and height."""
    cos, sin = math.cos(pose.angle), math.sin(pose.angle)
    dx, dy = across * pose.width, down * pose.height
    x, y = pose.x + dx * cos - dy * sin, pose.y + dx * sin + dy * cos
    return Pose(x, y, pose.width, pose.height, pose.angle)


@kernel
def on_ring(pose: Pose, distance: float, turns: float) -> Pose:
    """Moved by a distance in boxes, in a direction given as a share of a full turn."""
    bearing = 2 * math.pi * turns
    return moved(pose, distance * math.cos(bearing), distance * math.sin(bearing))


@kernel
def angle_gain(pose: Pose) -> float:
    """A factor for steps of angle: a long, thin box leaves its target in a much smaller turn."""
    return min(4 * min(pose.width / pose.height, pose.height / pose.width), 1.0)


@kernel
def offset(origin: Pose, other: Pose) -> tuple[float, float]:
    """The inverse of `moved`: how far across and down from `origin` the other's centre is."""
    cos, sin = math.cos(origin.angle), math.sin(origin.angle)
    dx, dy = other.x - origin.x, other.y - origin.y
    return (dx * cos + dy * sin) / origin.width, (dy * cos - dx * sin) / origin.height


@kernel
def overlay(area: Pose, grid: tuple[int, int], base: Pose, shape: tuple[int, int]) -> Affine:
    """Map the samples of a `grid` laid over `area` to those of a grid of `shape` over `base`."""
    rows, columns = grid
    cos, sin = math.cos(area.angle - base.angle), math.sin(area.angle - base.angle)
    step_x, step_y = area.width / columns, area.height / rows
    density_x, density_y = shape[1] / base.width, shape[0] / base.height
    x_per_column, x_per_row = step_x * cos * density_x, -step_y * sin * density_x
    y_per_column, y_per_row = step_x * sin * density_y, step_y * cos * density_y
    across, down = offset(base, area)
    half_x, half_y = (columns - 1) / 2, (rows - 1) / 2
    x = (across + 0.5) * shape[1] - 0.5 - half_x * x_per_column - half_y * x_per_row
    y = (down + 0.5) * shape[0] - 0.5 - half_x * y_per_column - half_y * y_per_row
    return Affine(x, x_per_column, x_per_row, y, y_per_column, y_per_row)


@kernel
def vertex(before: float, centre: float, after: float) -> float:
    """Where a parabola through three evenly spaced values peaks, from −1 to 1."""
    return min(max((after - before) / max(2 * (2 * centre - before - after), 1e-6), -1.0), 1.0)
