"""The interface of the got10k evaluation toolkit."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from got10k.trackers import Tracker
from numpy.typing import NDArray
from PIL.Image import Image

import keepsight


class Got10kTracker(Tracker):  # type: ignore[misc]  # got10k has no type annotations
    """Runs in got10k's experiments. The arguments are those of `keepsight.create`."""

    def __init__(self, name: str = "fssl-ct", **options: Any) -> None:
        self.tracker = keepsight.create(name, **options)
        # The toolkit reuses results saved under a name, so each set of options needs its own.
        settings = [f"{key}={value}" for key, value in sorted(options.items())]
        super().__init__("_".join(["keepsight", name, *settings]), is_deterministic=True)

    def init(self, image: Image, box: Iterable[float]) -> None:
        self.tracker.init(_bgr(image), box)

    def update(self, image: Image) -> NDArray[np.float64]:
        return np.array(self.tracker.update(_bgr(image)).box)


def _bgr(image: Image) -> NDArray[np.uint8]:
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))[..., ::-1]
