"""What the names in the header of a file of boxes mean."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

ToBox = Callable[[Sequence[float]], list[float]]
"""From a row's values to x, y, width and height."""


def from_corners(values: Sequence[float]) -> list[float]:
    left, top, right, bottom = values
    return [left, top, right - left, bottom - top]


def from_centre(values: Sequence[float]) -> list[float]:
    x, y, width, height = values
    return [x - width / 2, y - height / 2, width, height]


def from_polygon(values: Sequence[float]) -> list[float]:
    xs, ys = values[0::2], values[1::2]
    return from_corners([min(xs), min(ys), max(xs), max(ys)])


# Each column's spellings, in lower case and without punctuation, the most telling first.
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
    "frame": "frame framenumber framenum frameno framenr frameid frameindex frameidx imageid",
    "time": "time timestamp seconds t",
    "file": "filename file filepath framename imagename image imagefile imagepath path img",
    "id": "trackid trackerid objectid targetid objid track id",
    "absent": "outside isoutside absent isabsent outofview outofframe lost",
    "present": "visible isvisible present ispresent inview exist exists",
    "status": "status",
} | {axis + number: axis + number for axis in "xy" for number in ("", *"01234")}
_MEANINGS = {
    spelling: (meaning, rank)
    for meaning, spellings in _SPELLINGS.items()
    for rank, spelling in enumerate(spellings.split())
}
_DECORATION = re.compile(r"^(bounding_? ?box|bbox|box|bb)|[^a-z](px|pixels?|s)\W*$|px$|[^a-z0-9%]")

# The first that a header has is taken. Corners come before a size, as exports that have both give
# the image's size.
_LAYOUTS: list[tuple[str, ToBox]] = [
    ("x1 y1 x2 y2 x3 y3 x4 y4", from_polygon),
    ("x0 y0 x1 y1 x2 y2 x3 y3", from_polygon),
    ("left top right bottom", from_corners),
    ("x0 y0 x1 y1", from_corners),
    ("x1 y1 x2 y2", from_corners),
    ("x y x2 y2", from_corners),
    ("x y right bottom", from_corners),
    ("left top width height", list),
    ("x y width height", list),
    ("x0 y0 width height", list),
    ("x1 y1 width height", list),
    ("cx cy width height", from_centre),
]
_GEOMETRY = {name for names, _ in _LAYOUTS for name in names.split()}


class Columns(NamedTuple):
    """Where a row has each thing.

    Attributes:
        box: The places of the values that `to_box` takes.
        others: The places of `seq`, `frame`, `time`, `file`, `id`, `absent`, `present` and
            `status`, of those that there are.
        length: The number of columns.
    """

    box: list[int]
    to_box: ToBox
    others: dict[str, int]
    length: int


def read_header(cells: list[str]) -> Columns | None:
    """`None` unless the cells name a whole box."""
    places = _places(cells)
    others = {name: found[0] for name, found in places.items() if name not in _GEOMETRY}
    for names, to_box in _LAYOUTS:
        if all(name in places for name in names.split()):
            for name in names.split():
                if len(places[name]) > 1:
                    both = " and ".join(repr(cells[place]) for place in places[name][:2])
                    raise ValueError(f"the header has both {both}; rename the one that is no box")
            return Columns([places[name][0] for name in names.split()], to_box, others, len(cells))
    return None


def box_names(cells: list[str]) -> list[str]:
    """Those of the cells that name a part of a box."""
    return [cells[found[0]] for name, found in _places(cells).items() if name in _GEOMETRY]


def _places(cells: list[str]) -> dict[str, list[int]]:
    names = (_DECORATION.sub("", cell.lower().strip()) for cell in cells)
    known = [(*_MEANINGS[name], place) for place, name in enumerate(names) if name in _MEANINGS]
    places: dict[str, list[int]] = {}
    for meaning, _, place in sorted(known, key=lambda each: each[1:]):
        places.setdefault(meaning, []).append(place)
    return places
