"""Small videos whose every frame shows its own number."""

import itertools
from fractions import Fraction

import av
import numpy as np

from keepsight.media.sources import open_source

WIDTH, HEIGHT = 192, 64
BOX = (8, 8, 16, 16)
"""The tile in frame 0. It moves 2 pixels to the right in each frame."""

_X264 = {"x264-params": "keyint=10:min-keyint=10:scenecut=0:bframes=2:b-adapt=0"}
_OPTIONS = {
    "h264": _X264,
    "hevc": {"x265-params": "keyint=10:min-keyint=10:scenecut=0:log-level=none:pools=none"},
    "vp9": {"g": "10", "deadline": "realtime"},
}


def picture(number):
    frame = np.full((HEIGHT, WIDTH, 3), 40, np.uint8)
    frame[8:24, 8 + 2 * number :][:, :16] = 230
    frame[12:16, 12 + 2 * number :][:, :6] = (30, 30, 200)
    return frame


def number_in(frame):
    bright = np.flatnonzero(np.atleast_3d(frame)[20, :, 0] > 135)
    return round((bright[0] - 8) / 2)


def timeline(path, start=0):
    """Each frame's number, time, and the number that it shows or None if it is damaged."""
    return [
        (frame.number, round(frame.time, 3), None if frame.damaged else number_in(frame.read()))
        for frame in open_source(path).frames(start)
    ]


def steady(numbers, damaged=()):
    """The `timeline` of a video of 25 fps."""
    return [(n, round(n / 25, 3), None if n in damaged else n) for n in numbers]


def tone(time):
    """Silence, but for a beep from 0.5 s to 0.6 s."""
    return np.where((time >= 0.5) & (time < 0.6), 0.5 * np.sin(2 * np.pi * 440 * time), 0)


def encode(path, frames=30, codec="h264", *, times=None, sound=None, options=None, **settings):
    """Write `frames`, or that many of `picture`, at 25 fps or at `times`.

    Args:
        sound: The codec of a track that holds `tone`.
        options: The encoder's.
        settings: `matrix`, `pixel_aspect`, `title`, and `container` for the muxer's options.
    """
    frames = list(map(picture, range(frames)) if isinstance(frames, int) else frames)
    tick = Fraction(1, 1000 if times else 25)
    with av.open(path, "w", options=settings.get("container")) as container:
        height, width = frames[0].shape[:2]
        options = _OPTIONS.get(codec, {"g": "10"}) | (options or {})
        stream = container.add_stream(
            codec, 25, options, width=width, height=height, time_base=tick
        )
        stream.cctx.pix_fmt = {"mjpeg": "yuvj420p", "gif": "rgb8"}.get(codec, "yuv420p")
        stream.cctx.bit_rate = 1_000_000
        stream.set_display_matrix(settings.get("matrix"))
        if "pixel_aspect" in settings:
            stream.cctx.sample_aspect_ratio = settings["pixel_aspect"]
        track = container.add_stream(sound, 48000, layout="mono") if sound else None
        if "title" in settings:
            for owner in (container, *container.streams):
                owner.metadata["title"] = settings["title"]
        for number, frame in enumerate(frames):
            each = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="bgr24")
            each.pts, each.time_base = round(times[number] * 1000) if times else number, tick
            container.mux(stream.encode(each))
        container.mux(stream.encode(None))
        if track:
            samples = tone(np.arange(2 * 48000) / 48000).astype(np.float32)[None]
            block = av.AudioFrame.from_ndarray(samples, "flt", "mono")
            block.rate, block.pts = 48000, 0
            container.mux(track.encode(block) + track.encode(None))
    return path


def remux(source, path, change):
    """Copy the video's packets, after `change` has had the list of them."""
    with av.open(source) as original, av.open(path, "w") as copy:
        stream = copy.add_stream_from_template(original.streams.video[0])
        for packet in change([each for each in original.demux(video=0) if each.size]):
            packet.stream = stream
            copy.mux(packet)
    return path


def behind_another(source, path):
    """Copy each track after a short one of its kind, which is not the default."""
    decoy = encode(path.with_stem("decoy"), [picture(50)] * 2, sound="aac")
    with av.open(decoy) as first, av.open(source) as second, av.open(path, "w") as copy:
        tracks = {each: copy.add_stream_from_template(each) for each in first.streams}
        for each in second.streams:
            tracks[each] = copy.add_stream_from_template(each)
        for original, track in tracks.items():
            track.disposition = int(original.container is second)
        for packet in [*itertools.islice(first.demux(), 4), *second.demux()]:
            if packet.size:
                packet.stream = tracks[packet.stream]
                copy.mux(packet)
    return path


def damage(path, *numbers):
    """Overwrite the packets of those frames."""
    with av.open(path) as container:
        packets = sorted((p.pts, p.pos, bytes(p)) for p in container.demux(video=0) if p.size)
    data = bytearray(path.read_bytes())
    for number in numbers:
        _, position, payload = packets[number]
        start = data.index(payload, position)
        data[start : start + len(payload)] = b"\xff" * len(payload)
    path.write_bytes(data)
    return path
