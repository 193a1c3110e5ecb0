"""`--detector`, for `track` and `load`."""

import json
import os
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

import cv2
import numpy as np
import pytest

from keepsight import Detections, MultiTracker
from keepsight.media.base import TimedFrame
from keepsight_service.cli.detecting import on_every, when_free
from keepsight_service.protocol import Target, parse_message
from tests.support.clips import encoded
from tests.support.crowds import FRAMES, TRUTH

KNOWING = """
import numpy as np
from keepsight import Detections
from tests.support.crowds import FRAMES, TRUTH

def number_of(frame):
    return int(np.argmin([np.abs(frame.astype(int) - each).sum() for each in FRAMES]))

def detect(frame):
    number = number_of(frame)
    {step}
    return Detections(TRUTH[number].values(), [0.9, 0.8])
"""


@pytest.fixture(autouse=True)
def street(tmp_path, monkeypatch):
    """A detector takes over the process's stdout and adds to its path, so both are put back."""
    (tmp_path / "street").mkdir()
    for number, frame in enumerate(FRAMES):
        (tmp_path / f"street/{number}.png").write_bytes(encoded(frame, ".png"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    stdout = os.dup(1)
    yield
    os.dup2(stdout, 1)
    os.close(stdout)


@pytest.fixture
def detector(tmp_path):
    """Writes a detector that knows the clip's truth, and also runs the statement `step`."""

    def detector(step="pass"):
        (tmp_path / "people.py").write_text(KNOWING.format(step=step))
        return "--detector people.py:detect"

    return detector


def written():
    return [parse_message(line) for line in Path("out.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("served", [False, True], ids=["in process", "on a server"])
@pytest.mark.parametrize(("option", "every"), [("", 5), ("--detect-every 7", 7)])
def test_a_recording_gets_the_librarys_targets(
    keepsight, detector, server_url, served, option, every
):
    line = f"track street {detector('frame[:] = 0')} {option} -o out.jsonl --name door"
    assert keepsight(line + f" --server {server_url}" * served).status == 0
    tracker, results = MultiTracker(), written()
    for number, (frame, result) in enumerate(zip(FRAMES, results, strict=True)):
        found = None if number % every else Detections(TRUTH[number].values(), [0.9, 0.8])
        targets = tracker.update(frame, detections=found)
        assert (result.source, result.targets) == ("door", [Target(*each) for each in targets])


def test_it_keeps_to_the_multiples_after_a_late_start(keepsight, detector):
    keepsight(f"track street {detector()} --start 3 --end 6 -o out.jsonl")
    assert [len(result.targets) for result in written()] == [0, 0, 2, 2]


def test_a_grey_frame_reaches_it_as_bgr(keepsight, detector):
    cv2.imwrite("grey.png", FRAMES[0][..., 1])
    assert keepsight(f"track grey.png {detector('assert frame.shape[2] == 3')}").status == 0


def test_nothing_that_it_prints_reaches_stdout(start, detector, tmp_path):
    detector("print('a'); os.write(1, b'b'); ctypes.CDLL(None).puts(b'c')")
    with (tmp_path / "people.py").open("a") as file:
        file.write("import atexit, ctypes, os; print('loaded'); atexit.register(print, 'ended')")
    out, err = start("track street --detector people:detect").communicate(timeout=120)
    assert [json.loads(line)["seq"] for line in out.splitlines()] == list(range(len(FRAMES)))
    assert [err.count(text) for text in ("loaded", "a\nb", "c\n", "ended")] == [1, 6, 6, 1]


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (people.py, line 11)"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("return", "not NoneType"),
        ("return [(1, 2, 3, 4)]", "not list"),
        ("return Detections([(1, 2, 3, float('nan'))])", "must be finite"),
        ("return Detections([(0.1, 0.2, 0.3, 0.4)])", "fractions of the frame"),
    ],
)
def test_a_failure_names_it_and_the_frame_and_earlier_results_stay(
    keepsight, detector, step, cause
):
    status, _, err = keepsight(f"track street {detector(f'if number == 10: {step}')} -o out.jsonl")
    assert (status, err.count("\n"), len(written())) == (1, 1, 10)
    assert all(text in err for text in ("people.py:detect", "frame 10", cause))


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--detector people.py", 2, "FILE.py:FUNCTION"),
        ("--detector absent.py:detect", 1, "no such file"),
        ("--detector absent:detect", 1, "No module named 'absent'"),
        ("--detector people.py:absent", 1, "no attribute 'absent'"),
        ("--detector people.py:FRAMES", 1, "not a function"),
        ("--detector broken.py:detect", 1, "SyntaxError"),
        ("--detector people.py:detect --detections people.py", 2, "not both"),
        ("--detector people.py:detect --format otb", 1, "use --format mot"),
        ("--box 1,1,9,9 --detect-every 2", 2, "no detector"),
        (f"--box 1,1,9,9 --name {'n' * 65}", 2, "1 to 64"),
        ("--box 1,1,9,9 --reconnect-seconds nan", 2, "--reconnect-seconds"),
    ],
)
def test_a_mistake_is_named_before_any_output(keepsight, detector, options, status, cause):
    detector()
    Path("broken.py").write_text("def detect(")
    outcome = keepsight(f"track street {options} -o out.jsonl")
    assert (outcome.status, cause in outcome.err) == (status, True)
    assert not Path("out.jsonl").exists()


@pytest.mark.parametrize("option", ["", "--windows", "--box 40,40,30,60 --truth truth.txt"])
def test_load_replays_its_detections(start, detector, server_url, tmp_path, option):
    np.savetxt(tmp_path / "truth.txt", [boxes[0] for boxes in TRUTH])
    line = f"load street {detector('print(number)')} --server {server_url} --json {option}"
    out, err = start(f"{line} --duration 0.7 --sessions 2").communicate(timeout=120)
    report = json.loads(out)
    assert (report["errors"], report["results"]) == ({}, 42)
    assert err.split()[:5] == ["0", "5", "10", "15", "20"]
    assert "--truth" not in option or report["accuracy"]["success"] == 1


class Paced:
    """A detector whose runs end when `finish` is called, or when one is waited for."""

    def __init__(self):
        self.runs, self.awaited, self.submitted = {}, [], threading.Semaphore(0)

    def submit(self, number, _):
        run = self.runs[number] = Future()

        def result():
            self.awaited += [] if run.done() else [number]
            return Detections()

        run.result = result
        self.submitted.release()
        return run

    def finish(self):
        for run in self.runs.values():
            if not run.done():
                run.set_result(None)


def frames(numbers, damaged=()):
    return (TimedFrame(n, None, 0.04, lambda: FRAMES[0], n in damaged) for n in numbers)


def test_a_recordings_next_run_begins_before_the_last_is_tracked():
    detector = Paced()
    detected = on_every(detector, 5, frames(range(100), damaged=[5]))
    next(detected)
    assert all(detector.submitted.acquire(timeout=20) for _ in range(3))
    detected.close()
    assert list(detector.runs) == [0, 6, 10]


@pytest.mark.parametrize(
    ("numbers", "every", "finishing", "described", "awaited"),
    [
        (range(10), 1, [3, 7], {0: None, 4: 1, 8: 4}, [0]),
        (range(10), 4, range(10), {0: None, 5: 4, 9: 8}, [0]),
        (range(60), 1, [], {0: None, 26: 1, 52: 27}, [0, 1, 27]),
        ([0, 1, 500, 501, 502], 1, [1, 501], {0: None, 502: 501}, [0]),
    ],
    ids=["whenever it is free", "with a rest", "a slow one", "through an outage"],
)
def test_a_live_detector_runs_beside_the_frames(numbers, every, finishing, described, awaited):
    detector, given = Paced(), {}
    for frame, found in when_free(detector, every, frames(numbers), max_lateness=30):
        given |= {frame.number: found.seq} if found else {}
        if frame.number in finishing:
            detector.finish()
    assert (given, detector.awaited) == (described, awaited)
