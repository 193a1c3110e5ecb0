"""What a method provides to the long-term tracker."""

from keepsight.features.feature_map import FeatureMap
from keepsight.native.structs import Struct, virtual
from keepsight.pose import Pose


class Localiser(Struct):
    def start(self) -> None:
        """Prepare for a first frame."""

    def resume(self) -> None:
        """Work out what follows from the arrays of a snapshot."""

    @virtual
    def locate(self, feature_map: FeatureMap, usual: float, proximity: float) -> tuple[Pose, float]:
        """The best match and its score, where the target scores about `usual`. Learns nothing.

        `proximity`, from 0 to 1, is how much to favour the middle of the map.
        """
        raise NotImplementedError

    @virtual
    def learn(self, feature_map: FeatureMap, pose: Pose, trust: float, first: bool) -> None:
        """`trust`, from 0 to 1, is how sure it is that `pose` holds the target."""
        raise NotImplementedError
