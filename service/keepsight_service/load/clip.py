"""The recording that every camera replays, encoded once before the clock starts."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from keepsight import Box, Detections, KeepsightError
from keepsight.errors import FrameError
from keepsight.evaluation.metrics import Floats, overlaps
from keepsight.evaluation.sequences import Sequence, annotate, truth_files
from keepsight.frames import Frame
from keepsight.media.base import Source
from keepsight.media.images.decoding import Decoded, decode_image
from keepsight.media.images.stills import Images
from keepsight.media.levels import Levels
from keepsight.media.sources import open_source
from keepsight_service.protocol import Envelope, Header, pack

MAX_BYTES = 512 * 2**20
JPEG_QUALITY = 85


@dataclass(frozen=True)
class Clip:
    """Image files, the starting boxes, and their truth (frames × boxes × 4, NaN if unknown)."""

    frames: list[bytes]
    boxes: list[Box]
    truth: Floats | None = None
    parts: list[Envelope] = field(default_factory=list)
    """With `--windows`, what is sent for each frame of one lap, forwards and back."""
    detections: dict[int, Detections] = field(default_factory=dict)
    """With `--detector`, what it saw in each of the frames that it ran on."""

    @property
    def period(self) -> int:
        """The frames in one lap."""
        return max(2 * (len(self.frames) - 1), 1)

    def message(self, seq: int, *, whole: bool = False) -> bytes:
        detections = self.detections.get(self.index(seq))
        if whole or not self.parts:
            return pack(Header(seq=seq, detections=detections), self.frames[self.index(seq)])
        header, payload = self.parts[(seq - 1) % len(self.parts)]
        return pack(Header(seq=seq, parts=header.parts, detections=detections), payload)

    def decode(self, index: int, levels: Levels | None = None) -> Decoded:
        try:
            return decode_image(self.frames[index], levels=levels)
        except FrameError as error:
            raise FrameError(f"frame {index}: {error}") from None

    def index(self, seq: int) -> int:
        """The frame to send as `seq`. The clip plays forwards, then back, so it never jumps."""
        last = len(self.frames) - 1
        return last - abs(seq % self.period - last)


def encode(frame: Frame) -> bytes:
    return cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def record(
    source: Source,
    boxes: list[Box],
    max_frames: int,
    truth_file: Path | None = None,
    *,
    detecting: bool = False,
) -> Clip:
    """Encode the start of a source. With no boxes, they are the first row of its ground truth.

    That is not looked for if a detector is to find all the targets.
    """
    needs_boxes = bool(boxes) or not detecting
    files = [truth_file] if truth_file else _truth_beside(source) if needs_boxes else []
    sequence = annotate(source, files, files[0].resolve().parent.name) if files else None
    if sequence and not boxes:
        firsts = (truth[0] for truth in sequence.truths.values())
        boxes = [Box(*first.tolist()) for first in firsts if not np.isnan(first).any()]
    if needs_boxes and not boxes:
        raise KeepsightError(
            f"{source.name} has no ground truth for its first frame; give --box x,y,width,height"
        )
    truth = _truth_of(boxes, sequence) if sequence else None
    if truth is None and truth_file:
        raise KeepsightError(f"no --box overlaps the first row of {truth_file}")
    first = sequence.first if sequence and truth is not None else 0
    length = max_frames if truth is None else min(max_frames, len(truth))
    frames = list(_within_memory(_encoded(source, first, first + length)))
    if not frames:
        raise KeepsightError(f"{source.name} has no frames")
    return Clip(frames, boxes, truth)


def _truth_beside(source: Source) -> list[Path]:
    """The ground-truth files of a sequence's folder, if the source is all of its frames."""
    own = [path.absolute() for path in source.files]
    for folder in own[0].parents[:2] if own else ():
        with suppress(KeepsightError, PermissionError):  # not a sequence's folder after all
            if (files := truth_files(folder)) and open_source(folder).files == own:
                return files
    return []


def _truth_of(boxes: list[Box], sequence: Sequence) -> Floats | None:
    """For each box, the truth of the target that it starts on."""
    truths = np.stack(list(sequence.truths.values()), axis=1)
    fits = np.nan_to_num(overlaps(np.array(boxes)[:, None], truths[0]))
    matched = fits.max(axis=1) > 0.5
    return (
        np.where(matched[:, None], truths[:, fits.argmax(axis=1)], np.nan)
        if matched.any()
        else None
    )


def _encoded(source: Source, start: int, stop: int) -> Iterator[bytes]:
    if isinstance(source, Images):
        return map(Path.read_bytes, source.files[start:stop])
    return map(encode, itertools.islice(source, start, stop))


def _within_memory(frames: Iterable[bytes]) -> Iterator[bytes]:
    total = 0
    for frame in frames:
        yield frame
        total += len(frame)
        if total > MAX_BYTES:
            return
