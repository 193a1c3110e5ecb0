"""Small videos whose every picture says which one it is."""

import io
from fractions import Fraction

import av
import numpy as np

from keepsight.evaluation.synthetic import SyntheticClip

SIZE = (160, 120)
STILL = SyntheticClip(1, SIZE, target_width=28, occluder=False)
CURTAIN = np.kron(np.random.default_rng(0).integers(0, 255, (15, 20, 3)), np.ones((8, 8, 1)))
BITS = 8

# Reads what `stamped` wrote, from the page's picture.
READ_STAMP = f"""() => {{
    const canvas = document.querySelector("canvas");
    const row = canvas.getContext("2d").getImageData(0, 3, canvas.width, 1).data;
    const bit = (index) => row[4 * Math.round(((index + 0.5) * canvas.width) / {BITS})] > 127;
    return [...Array({BITS}).keys()].reduce((sum, index) => sum + (bit(index) << index), 0);
}}"""


def stamped(frames):
    """With each frame's number in a bar code along its top."""
    for number, frame in enumerate(frames):
        bits = number >> (np.arange(frame.shape[1]) * BITS // frame.shape[1]) & 1
        copy = frame.astype(np.uint8)
        copy[:8] = 255 * bits[:, None]
        yield copy


def moving(count):
    """The frames and the target's true boxes."""
    scene = SyntheticClip(count, SIZE, target_width=28, occluder=False)
    return list(scene), scene.truth


def hiding(count, hidden):
    """A target that stands still, with a curtain over the whole picture in the `hidden` frames."""
    return [CURTAIN if number in hidden else STILL[0] for number in range(count)]


def write_video(
    path, frames, codec="h264", fps=30, *, times=None, store=None, prepare=None, skip=0, **container
):
    """Write stamped frames.

    Args:
        times: Each frame's time in milliseconds, in place of `fps`.
        store: Turns a picture as displayed into the picture as stored.
        prepare: Is given the stream before any frame.
        skip: Packets to leave out at the start.
        container: The muxer's options.
    """
    pictures = [np.ascontiguousarray(store(each)) if store else each for each in stamped(frames)]
    with av.open(path, "w", options=container) as file:
        options = {"g": "10", "keyint_min": "10", "sc_threshold": "0"}
        stream = file.add_stream(codec, fps, options=options, bit_rate=20_000 * fps)
        stream.cctx.height, stream.cctx.width = pictures[0].shape[:2]
        stream.cctx.time_base = Fraction(1, 1000 if times else fps)
        if prepare:
            prepare(stream)
        packets = []
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, format="bgr24")
            frame.pts = times[number] if times else number
            packets += stream.encode(frame)
        file.mux((packets + stream.encode())[skip:])
    return path


def write_live_recording(path, frames, times):
    """As a browser records: a WebM with no length, no index and an uneven rate."""

    class Pipe(io.FileIO):
        def seekable(self):
            return False

    with Pipe(str(path), "w") as pipe:
        write_video(pipe, frames, "libvpx", times=times, live="1")
    return path


def position_of(path, number):
    """Where the bytes of a packet start."""
    with av.open(path) as file:
        return list(file.demux(video=0))[number].pos
