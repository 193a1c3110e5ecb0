"""`keepsight frame`: saving one frame of a source as an image."""

from contextlib import closing
from pathlib import Path

import cv2

from keepsight import KeepsightError
from keepsight.media.base import Source
from keepsight.media.sources import IMAGE_SUFFIXES, open_source
from keepsight_service.cli.outputs import check_outputs


def save_frame(location: str, number: int, output: Path) -> None:
    source = open_source(location, reconnect_seconds=0)
    if output.suffix.lower() not in IMAGE_SUFFIXES:
        raise KeepsightError(f"cannot write an image to {output}; end its name in .png or .jpg")
    check_outputs([output], source.files)
    with closing(source.frames(number)) as frames:
        frame = next(frames, None)
        if frame is None:
            raise no_such_frame(source, number)
        if frame.damaged:
            raise damaged_frame(source, number)
        pixels = frame.read()
    output.write_bytes(cv2.imencode(output.suffix.lower(), pixels)[1].tobytes())
    when = "" if frame.time is None or source.live else f", at {frame.time:.3f} s"
    print(f"Wrote {output}: frame {number}{when}, {pixels.shape[1]}×{pixels.shape[0]}")


def no_such_frame(source: Source, number: int) -> KeepsightError:
    count = source.count() if number else 0
    if count == 0:
        return KeepsightError(f"{source.name} has no frames")
    last = f"; its frames are 0 to {count - 1}" if count else ""
    return KeepsightError(f"{source.name} has no frame {number}{last}")


def damaged_frame(source: Source, number: int) -> KeepsightError:
    return KeepsightError(f"frame {number} of {source.name} is damaged; choose another frame")
