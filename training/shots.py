"""What the network learns from, whether filmed or generated: tracks, as lists of shots."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from keepsight.pose import Pose

Image = NDArray[Any]
"""Of uint8. OpenCV's annotations do not say which type it returns."""


class Shot(NamedTuple):
    """The surroundings of a target in one frame. Poses are in the frame's own pixels."""

    pixels: Image
    corner: tuple[float, float]
    """Where `pixels` starts in the frame."""
    scale: float
    """Pixels of the shot for each of the frame's."""
    pose: Pose
    visible: float
    """The share of the target that nothing hides."""
    mask: Image | None
    """255 on the target, where that is known."""
    rivals: list[Pose]
    """Other objects in view."""
    vacant: "Shot | None" = None
    """The same scene without the target: another part of the frame, or this one before it came."""

    def local(self, pose: Pose) -> Pose:
        """A pose in the shot's pixels."""
        x, y = (pose.x - self.corner[0]) * self.scale, (pose.y - self.corner[1]) * self.scale
        return Pose(x, y, pose.width * self.scale, pose.height * self.scale, pose.angle)


Track = list[Shot]


def pose_of(x: float, y: float, width: float, height: float) -> Pose:
    return Pose(float(x + width / 2), float(y + height / 2), float(width), float(height), 0.0)
