"""What the names in the header of a file of boxes mean."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]
"""N×4: x, y, width and height. A row of NaN stands for no box."""

ToBoxes = Callable[[NDArray[np.float64]], Boxes]


def from_size(values: NDArray[np.float64]) -> Boxes:
    return values


def from_corners(values: NDArray[np.float64]) -> Boxes:
    return np.hstack([values[:, :2], values[:, 2:] - values[:, :2]])


def from_centre(values: NDArray[np.float64]) -> Boxes:
    return np.hstack([values[:, :2] - values[:, 2:] / 2, values[:, 2:]])


def from_polygon(values: NDArray[np.float64]) -> Boxes:
    points = values.reshape(-1, 4, 2)
    return from_corners(np.hstack([points.min(axis=1), points.max(axis=1)]))


# The names that each column goes by, in lower case and without punctuation. If a header has
# several of them, the one that comes first here is read.
_SPELLINGS = {
    "left": "left xmin minx xtl tlx xleft leftx topleftx xtopleft",
    "top": "top ymin miny ytl tly ytop topy toplefty ytopleft",
    "right": "right xmax maxx xbr brx xright rightx bottomrightx xbottomright",
    "bottom": "bottom ymax maxy ybr bry ybottom bottomy bottomrighty ybottomright",
    "cx": "cx xc xcenter xcentre centerx centrex xmid midx",
    "cy": "cy yc ycenter ycentre centery centrey ymid midy",
    "width": "w width",
    "height": "h height",
    "seq": "seq",
    "frame": "frame framenumber framenum frameno framenr frameid frameindex frameidx framecount "
    "imageid imageindex imgid",
    "time": "time timestamp seconds t",
    "file": "filename file filepath framename imagename image imagefile imagepath path img",
    "id": "trackid trackerid objectid targetid objid track id",
    "score": "score confidence conf probability prob certainty likelihood",
    "percent": "score% confidence% conf% scorepct confidencepct scorepercent confidencepercent",
    "label": "classname labelname categoryname label class category cls classlabel objectclass "
    "classid categoryid labelid clsid classindex classidx",
    "name": "name objectname objecttype type",
    "counted": "mark flag consider notignored",
    "absent": "outside isoutside absent isabsent outofview outofframe lost",
    "present": "visible isvisible present ispresent inview exist exists",
    "status": "status",
} | {axis + number: axis + number for axis in "xy" for number in ("", *"01234")}
_MEANINGS = {
    spelling: (meaning, rank)
    for meaning, spellings in _SPELLINGS.items()
    for rank, spelling in enumerate(spellings.split())
}
# Failing those, a name is known by its ending, as are `det_conf` and `detection_classes`.
_ENDINGS = {
    "score": re.compile(r"(score|conf|confidence|prob|probability)s?$"),
    "label": re.compile(r"(class|classes|classname|classid|category|labels?)$"),
}
# What is left out of a name: a prefix such as `bbox_`, a unit such as `(px)`, and punctuation.
_DECORATION = re.compile(
    r"^(bounding_? ?box|bbox|box|bb)|[^a-z](px|pixels?|s)\W*$|px$|norm(ali[sz]ed)?|[^a-z0-9%]"
)

# The first layout that a header has is taken. Corners come before a size, because in an export
# that has both, the size is the image's.
_LAYOUTS: list[tuple[str, ToBoxes]] = [
    ("x1 y1 x2 y2 x3 y3 x4 y4", from_polygon),
    ("x0 y0 x1 y1 x2 y2 x3 y3", from_polygon),
    ("left top right bottom", from_corners),
    ("x0 y0 x1 y1", from_corners),
    ("x1 y1 x2 y2", from_corners),
    ("x y x2 y2", from_corners),
    ("x y right bottom", from_corners),
    ("left top width height", from_size),
    ("x y width height", from_size),
    ("x0 y0 width height", from_size),
    ("x1 y1 width height", from_size),
    ("cx cy width height", from_centre),
]
_GEOMETRY = {name for layout, _ in _LAYOUTS for name in layout.split()}


class Columns(NamedTuple):
    """Where a row has each thing.

    Attributes:
        names: The header's cells.
        layout: The meanings of the box's columns, such as "x y width height".
        box: The places of those columns, whose values `to_boxes` takes.
        others: The places of the other columns that are understood, by their meaning.
    """

    names: list[str]
    layout: str
    box: list[int]
    to_boxes: ToBoxes
    others: dict[str, int]


def read_header(cells: list[str]) -> Columns | None:
    """`None` unless the cells name a whole box."""
    places = _places(cells)
    others = {name: found[0] for name, found in places.items() if name not in _GEOMETRY}
    for layout, to_boxes in _LAYOUTS:
        if all(name in places for name in layout.split()):
            for name in layout.split():
                if len(places[name]) > 1:
                    both = " and ".join(repr(cells[place]) for place in places[name][:2])
                    raise ValueError(f"the header has both {both}; rename the one that is no box")
            box = [places[name][0] for name in layout.split()]
            return Columns(cells, layout, box, to_boxes, others)
    return None


def box_names(cells: list[str]) -> list[str]:
    """Those of the cells that name a part of a box."""
    return [cells[found[0]] for name, found in _places(cells).items() if name in _GEOMETRY]


def count_known(cells: list[str]) -> int:
    return len(_places(cells))


def _meaning(cell: str) -> tuple[str, float] | None:
    """What a header's cell means, and its rank among the names with that meaning."""
    name = _DECORATION.sub("", cell.lower().strip())
    by_ending = ((key, math.inf) for key, ending in _ENDINGS.items() if ending.search(name))
    return _MEANINGS.get(name) or next(by_ending, None)


def _places(cells: list[str]) -> dict[str, list[int]]:
    """The columns with each meaning, the best named first."""
    known = [(*found, place) for place, found in enumerate(map(_meaning, cells)) if found]
    places: dict[str, list[int]] = {}
    for meaning, _, place in sorted(known, key=lambda each: each[1:]):
        places.setdefault(meaning, []).append(place)
    return places
