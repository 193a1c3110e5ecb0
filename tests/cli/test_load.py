import json
import signal
import time
from pathlib import Path

import pytest

from keepsight_service.load.camera import Camera
from tests.support.programs import free_port, wait_until
from tests.support.servers import metric

pytestmark = pytest.mark.usefixtures("box")


def test_a_run_prints_a_table_and_draws_a_plot(keepsight, server_url):
    status, out, _ = keepsight(
        f"load clip --server {server_url} --sessions 2 --fps 10 --duration 1 "
        "--plot run.svg --goal-ms 5000"
    )
    assert status == 0
    for fact in ("20 due, 20 tracked", "Server: decode", "success 1.000", "5000 ms: met"):
        assert fact in out
    assert "p99" in Path("run.svg").read_text()


def test_windows_take_fewer_bytes_than_whole_frames(keepsight, server_url):
    command = f"load clip --server {server_url} --fps 50 --duration 0.3 --json"
    whole, small = (json.loads(keepsight(command + flag)[1]) for flag in ("", " --windows"))
    assert (whole["windows"], small["windows"], small["results"]) == (False, True, 15)
    assert small["sent_mb_per_s"] < whole["sent_mb_per_s"] / 3
    assert small["accuracy"]["success"] == 1


def test_a_frame_that_has_no_windows_to_cut_is_named(keepsight, server_url):
    Path("clip/2.jpg").write_text("junk")
    status, _, err = keepsight(f"load clip --server {server_url} --duration 0.1 --windows")
    assert (status, "frame 1: not a JPEG" in err) == (1, True)


def test_a_missed_goal_is_a_failure(keepsight, server_url):
    status, out, _ = keepsight(f"load clip --server {server_url} --duration 0.1 --goal-ms 0 --json")
    assert (status, json.loads(out)["goal_met"]) == (1, False)


def test_errors_are_a_failure_and_the_first_is_shown(keepsight, server_url):
    Path("clip/2.jpg").write_text("junk")
    status, _, err = keepsight(f"load clip --server {server_url} --duration 0.1")
    assert (status, "not a JPEG" in err) == (1, True)


def test_capacity_is_found(keepsight, serve):
    status, out, _ = keepsight(
        f"load clip --server {serve(max_sessions=3)} --duration 0.1 --find-capacity "
        "--goal-ms 5000 --plot found.svg"
    )
    assert status == 0
    assert "3 streams at 30 fps" in out
    assert "Streams" in Path("found.svg").read_text()


def test_a_trial_that_the_generator_spoils_is_run_again(keepsight, serve, monkeypatch):
    send, stalls = Camera._send, iter([1.2])

    async def stall_once(camera):
        time.sleep(next(stalls, 0))  # noqa: ASYNC251 (this is the stall)
        await send(camera)

    monkeypatch.setattr(Camera, "_send", stall_once)
    _, out, _ = keepsight(
        f"load clip --server {serve(max_sessions=1)} --duration 0.1 --find-capacity --goal-ms 1000"
    )
    assert "1 streams" in out


def test_a_frozen_generator_does_not_blame_the_server(start, serve):
    url = serve()
    process = start(f"load clip --server {url} --duration 2 --goal-ms 100")
    wait_until(lambda: metric(url, "keepsight_frames_total") > 1, seconds=60)
    process.send_signal(signal.SIGSTOP)
    time.sleep(1)
    process.send_signal(signal.SIGCONT)
    out, err = process.communicate(timeout=60)
    assert (process.returncode, "unproven" in out, "stalled for" in err) == (1, True, True)


def test_only_the_sessions_that_opened_are_counted(keepsight, serve):
    _, out, _ = keepsight(f"load clip --server {serve(max_sessions=2)} --sessions 6 --duration 0.1")
    assert "2 (of 6) × 30 fps" in out


def test_no_capacity_is_a_failure(keepsight, server_url):
    line = f"load clip --server {server_url} --duration 0.1 --find-capacity --goal-ms 0 --json"
    status, out, _ = keepsight(line)
    assert (status, json.loads(out)["capacity"]) == (1, 0)


def test_ctrl_c_reports_so_far_and_closes_the_sessions(start, serve):
    url = serve()
    process = start(f"load clip --server {url} --duration 600 --json")
    wait_until(lambda: metric(url, "keepsight_frames_total") > 3, seconds=60)
    process.send_signal(signal.SIGINT)
    report = json.loads(process.stdout.read())
    assert process.wait(30) == 130
    assert report["results"] == report["frames_due"] >= 3
    assert metric(url, "keepsight_sessions") == 0


@pytest.mark.parametrize("flag", ["", "--windows", "--find-capacity --json"])
def test_a_secret_in_the_servers_url_is_not_shown(keepsight, flag):
    host = f"127.0.0.1:{free_port()}"
    status, out, err = keepsight(f"load clip --server http://me:hunter2@{host}/hunter2 {flag}")
    assert (status, host in err, "hunter2" in out + err) == (1, True, False)
