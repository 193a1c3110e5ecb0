"""A recording's sound, carried into a video that is made from its frames."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import cast

import av
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.filter import Graph

from keepsight.media.video.container import Container
from keepsight.media.video.timeline import Clock

_RATE = 48000
_BLOCK = 1024  # samples in a packet of AAC
_PREROLL_SECONDS = 1  # decoded before the start, as each packet overlaps the one before it


class Sound:
    """A sound track, from `start` seconds on, as the AAC that every browser plays."""

    def __init__(
        self, recording: Container, track: AudioStream, start: float, output: OutputContainer
    ) -> None:
        self._recording, self._track, self._start, self._output = recording, track, start, output
        self._layout = "mono" if self._track.cctx.channels == 1 else "stereo"
        self._stream = output.add_stream("aac", _RATE, layout=self._layout)
        self._blocks = self._evened(self._decoded())
        self._samples = 0

    def write_until(self, seconds: float) -> None:
        while self._samples < seconds * _RATE and (block := next(self._blocks, None)):
            block.pts, block.time_base = self._samples, Fraction(1, _RATE)
            self._samples += block.samples
            self._output.mux(self._stream.encode(block))

    def finish(self) -> None:
        self._output.mux(self._stream.encode(None))

    def _packets(self) -> Iterator["av.Packet[AudioStream]"]:
        with suppress(av.FFmpegError):  # the frames meet the same failure, and report it
            yield from self._recording.demux(self._track)

    def _decoded(self) -> Iterator[av.AudioFrame]:
        """The sound in one format, even if the track's changes, timed in samples from the start."""
        clock, tick = Clock(self._recording), float(self._track.time_base or 0)
        converter, converting = av.AudioResampler(), None
        for packet in self._packets():
            stamp = None if packet.pts is None else packet.pts * tick
            time = clock.time(stamp, (packet.duration or 0) * tick) - self._start
            if time < -_PREROLL_SECONDS:
                continue
            with suppress(av.FFmpegError):  # a damaged packet becomes silence
                for frame in packet.decode():
                    if converting != (form := (frame.format.name, frame.layout.name, frame.rate)):
                        converter, converting = av.AudioResampler("fltp", self._layout, _RATE), form
                    for part in converter.resample(frame):
                        part.pts, part.time_base = math.floor(time * _RATE), Fraction(1, _RATE)
                        time += part.samples / _RATE
                        yield part

    def _evened(self, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        """The sound in blocks, with silence in its gaps, and nothing from before the start."""
        graph = Graph()
        graph.link_nodes(
            graph.add_abuffer(None, _RATE, "fltp", self._layout, time_base=Fraction(1, _RATE)),
            graph.add("aresample", "async=1:first_pts=0:min_hard_comp=0.02"),
            graph.add("abuffersink"),
        ).configure()
        graph.set_audio_frame_size(_BLOCK)
        while True:
            try:
                yield cast(av.AudioFrame, graph.pull())
            except av.BlockingIOError:
                graph.push(next(frames, None))
            except av.EOFError:
                return
