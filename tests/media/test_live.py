import itertools
import math
import threading

import pytest

from keepsight import KeepsightError
from keepsight.media import live
from keepsight.media.base import Source, SourceDownError, TimedFrame
from keepsight.media.live import Newest, reconnecting
from keepsight.media.sources import open_source
from tests.support.cameras import Orbit, QuietHandler, mjpeg_camera, serving
from tests.support.clips import encoded


def frame(number, *, damaged=False):
    return TimedFrame(number, 0, 0.04, lambda: None, damaged)


class Clock:
    """Stands for the `time` module and for the stop event, and passes only when waited on."""

    def __init__(self):
        self.now, self.waits = 0.0, []

    def time(self):
        return 1000 + self.now

    def monotonic(self):
        return self.now

    def is_set(self):
        return False

    def wait(self, seconds):
        self.now += seconds
        self.waits.append(seconds)


class Flaky(Source):
    """Each connection gives that many frames at 8 fps, and then fails."""

    live = True

    def __init__(self, clock, *lengths):
        super().__init__("camera", [])
        self._clock, self._lengths = clock, iter(lengths)

    def frames(self, start=0):
        for number in range(next(self._lengths, 0)):
            self._clock.now += 0.125
            yield frame(number)
        raise SourceDownError("no signal")


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(live, "time", Clock())
    return live.time


def test_retries_slow_down_and_numbers_run_on_through_the_outage(clock):
    frames, said = [], []
    source = Flaky(clock, 20, 0, 0, 0, 0, 1)
    with pytest.raises(KeepsightError, match="gave up after 12 s: no signal"):
        frames += reconnecting(source, 0, patience=12, stop=clock, report=said.append)
    assert clock.waits == pytest.approx([0.25, 0.5, 1, 2, 4] * 2 + [4, 0.25])
    assert [(each.number, each.time) for each in frames[-2:]] == [(19, 1002.5), (82, 1010.375)]
    assert ["back" in line for line in said] == [False, True, False]


def test_a_camera_that_is_down_at_the_start_is_waited_for(clock):
    source, said = Flaky(clock, *[0] * 1000, 5), []
    first = next(reconnecting(source, 0, patience=math.inf, stop=clock, report=said.append))
    assert (first.number, clock.now > 3600) == (0, True)
    assert said == ["no signal; reconnecting until it is back", "camera is up"]


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (403, 1), (404, 1), (503, 2)])
def test_only_a_server_that_is_down_is_asked_again_at_the_start(status, requests):
    asked = []

    class Refusing(QuietHandler):
        def do_GET(self):  # noqa: N802
            asked.append(self.path)
            self.send_error(status)

    with serving(Refusing) as url, pytest.raises(KeepsightError):
        next(iter(open_source(url, reconnect_seconds=0.25)))
    assert min(len(asked), 2) == requests


def test_the_librarys_live_source_reconnects_unless_told_not_to(caplog):
    with mjpeg_camera(lambda: [encoded(Orbit().frame(0))] * 5) as url:
        assert len(list(itertools.islice(open_source(url), 12))) == 12
        assert len(list(open_source(url, reconnect_seconds=0))) == 5
    assert caplog.text.count("is back") == 2


def test_only_needed_frames_and_the_newest_wait_and_then_the_failure():
    read = threading.Event()

    def frames():
        yield from (frame(number, damaged=number in (6, 9)) for number in range(10))
        read.set()
        raise KeepsightError("gone")

    taken = []
    with Newest(frames(), [3, 6], threading.Event()) as newest:
        read.wait()
        with pytest.raises(KeepsightError, match="gone"):
            taken += newest
    assert [each.number for each in taken] == [3, 7, 8]
