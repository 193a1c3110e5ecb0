import asyncio
import signal
import time
from dataclasses import replace

import numpy as np
import pytest

from keepsight import KeepsightError, ScaledWindow
from keepsight.evaluation.metrics import score
from keepsight_service.client.frames import encode_parts
from keepsight_service.load import replay as replays
from keepsight_service.load.clip import Clip
from keepsight_service.load.plan import Goal, Plan
from keepsight_service.load.rehearsal import rehearse
from keepsight_service.load.replay import replay
from keepsight_service.load.report import Tally
from keepsight_service.protocol import unpack
from tests.support.servers import ServerProcess


@pytest.fixture
def recording(clip):
    return Clip(clip.jpegs, [clip.box], np.array(clip.truth)[:, None])


@pytest.fixture(scope="module")
def process():
    with ServerProcess() as server:
        yield server


def run(recording, server, each_second=lambda tally: None, **plan):
    return asyncio.run(replay(recording, Plan(server=server, **plan), each_second=each_second))


def test_every_frame_due_is_tracked_and_scored(recording, server_url, clip):
    report = run(recording, server_url, sessions=3, fps=100, duration=0.2)
    assert (report.frames_due, report.results, report.unanswered, report.errors) == (60, 60, 0, {})
    assert report.accuracy == pytest.approx(score(clip.jpeg_boxes[:20], clip.truth[1:21]).summary())
    assert report.latency_ms.p50 > report.server_ms["total"].p50 > report.server_ms["track"].p50 > 0


def test_windows_are_cut_once_and_serve_every_lap(recording, server_url):
    plan = Plan(server=server_url, sessions=2, fps=100, duration=1, windows=True)
    report = asyncio.run(replay(asyncio.run(rehearse(recording, plan)), plan))
    assert (report.results, report.resent, report.errors, report.windows) == (200, 0, {}, True)
    assert report.accuracy["auc"] > 0.8
    assert report.sent_mb_per_s < 200 * len(recording.frames[0]) / 3e6


def test_frames_whose_windows_are_refused_go_again_whole(recording, server_url, clip):
    corner = unpack(encode_parts(clip.frames[1], "jpeg", [ScaledWindow(0, 0, 9, 9, 9, 9)]))
    report = run(replace(recording, parts=[corner]), server_url, fps=0, duration=0.3)
    assert (report.results, report.errors) == (report.frames_due, {})
    assert report.resent == report.results > 0


def test_flat_out_is_not_held_to_a_frame_rate(recording, server_url):
    report = run(recording, server_url, fps=0, duration=0.5)
    assert report.results == report.frames_due > 15


def test_latest_mode_accounts_for_every_frame(recording, server_url):
    report = run(recording, server_url, fps=5000, duration=0.2, mode="latest", goal=Goal(5000))
    assert report.dropped > 50
    assert report.results + report.dropped == report.frames_due == 1000
    assert report.goal_met is False


def test_a_refused_frame_is_an_error_and_the_stream_goes_on(recording, server_url):
    frames = [*recording.frames[:2], b"junk", *recording.frames[3:]]
    report = run(
        replace(recording, frames=frames), server_url, fps=100, duration=0.1, goal=Goal(5000, 50)
    )
    assert (report.results, report.errors, report.goal_met) == (9, {"invalid_frame": 1}, False)


def test_refused_sessions_are_errors_and_the_rest_are_closed_afterwards(recording, serve):
    url = serve(max_sessions=2)
    report = run(recording, url, sessions=6, duration=0.1)
    assert (report.sessions, report.sessions_asked, report.errors) == (2, 6, {"server_full": 4})
    assert run(recording, url, sessions=2, duration=0.1).errors == {}


def test_the_key_is_sent(recording, serve):
    url = serve(api_key="secret")
    assert run(recording, url, api_key="secret", duration=0.1).results == 3
    with pytest.raises(KeepsightError, match="key"):
        run(recording, url, duration=0.1)


def test_a_stall_counts_for_every_frame_that_was_due_in_it(recording, process):
    def stall(tally):
        process.process.send_signal(signal.SIGSTOP)
        asyncio.get_running_loop().call_later(0.6, process.process.send_signal, signal.SIGCONT)

    report = run(recording, process.url, stall, fps=100, duration=1.5)
    assert report.results == 150
    assert report.latency_ms.p95 > 450


def test_frames_never_answered_count_as_late(recording, process, monkeypatch):
    monkeypatch.setattr(replays, "GRACE_S", 0.3)

    def stall(tally):
        process.process.send_signal(signal.SIGSTOP)
        asyncio.get_running_loop().call_later(1, process.process.send_signal, signal.SIGCONT)

    report = run(recording, process.url, stall, fps=100, duration=1.3, goal=Goal(5000))
    assert report.unanswered >= 20
    assert (report.frames_due, report.goal_met) == (130, False)
    assert report.latency_ms.p95 > 300


def test_a_crash_ends_the_run_with_an_error(recording, process):
    report = run(recording, process.url, lambda tally: process.kill(), duration=60)
    process.start()
    assert report.errors == {"disconnected": 1}
    assert report.duration_s < 10


def test_one_stall_of_the_generator_is_reported_as_its_own(recording, server_url, monkeypatch):
    monkeypatch.setattr(replays, "GRACE_S", 0.9)  # which the stall outlasts
    report = run(recording, server_url, lambda tally: time.sleep(1.1), duration=1.1)
    assert (report.results, report.unanswered) == (33, 0)
    assert report.generator.stalled_s >= 1
    assert report.generator.bottleneck


@pytest.mark.parametrize(("worst_ms", "blamed"), [(1000, True), (9000, False)])
def test_a_stall_in_a_long_run_counts_if_it_explains_the_worst_latency(recording, worst_ms, blamed):
    tally = Tally(recording, unanswered_ms=[3] * 10_000 + [worst_ms])
    for lag in [0.001] * 30_000 + [1]:
        tally.add_lag(lag)
    assert tally.report(Plan(server=""), 600, cpu=0.1).generator.bottleneck is blamed


def test_a_generator_that_falls_behind_says_so(recording, server_url):
    async def hindered():
        running = asyncio.create_task(replay(recording, Plan(server=server_url, duration=0.5)))
        while not running.done():
            time.sleep(0.03)  # noqa: ASYNC251 (this is the hindrance)
            await asyncio.sleep(0)
        return running.result()

    assert asyncio.run(hindered()).generator.bottleneck
