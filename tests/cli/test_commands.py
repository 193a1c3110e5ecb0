import json
import signal
import subprocess
import sys

import httpx
import pytest

from keepsight.media.sources import open_source
from tests.support.programs import free_port


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "keepsight_service", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "fastapi", "pydantic", "cv2", "rich"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("trak", "No such command"),
        ("track clip", "give a target, or --detections"),
        ("track clip --box 1,2,3", "four numbers"),
        ("track clip --box 900,2,3,4", "wholly outside"),
        ("track clip --box nan,2,3,4", "finite"),
        ("track nowhere.mp4 {box}", "does not exist"),
        ("track clip {box} --tracker kcf", "kcf"),
        ("track clip {box} --param nonsense=1", "nonsense"),
        ("track clip {box} --param seed=1", "seed"),
        ("track clip {box} --param nonsense", "NAME=VALUE"),
        ("track clip {box} --seed -1", "seed"),
        ("track clip {box} -o out.xlsx", ".jsonl, .csv or .txt"),
        ("track clip {box} -o missing/out.csv", "no folder missing"),
        ("track clip {box} --render out.gif", ".mp4"),
        ("track clip {box} --server {dead}", "cannot reach"),
        ("eval nowhere", "not a folder"),
        ("eval clip --results nowhere", "does not exist"),
        ("eval clip --results a=clip --results a=clip", "two trackers are called 'a'"),
        ("eval clip --preset best", "best"),
        ("eval clip --param seed=1", "seed"),
        ("eval clip --seeds 0", "--seeds"),
        ("eval clip --plots clip/1.jpg", "clip/1.jpg"),
        ("load clip --server {dead}", "cannot reach"),
        ("load clip --server ftp://127.0.0.1", "URL"),
        ("load clip --server {dead} --fps nan", "--fps"),
        ("load clip --server {dead} --fps 0 --find-capacity", "needs a frame rate"),
        ("load clip --server {dead} --plot out.txt", ".png"),
        ("load clip/1.jpg --server {dead}", "give --box"),
        ("serve --port 99999", "port"),
        ("serve --redis localhost", "redis://"),
        ("demo -o missing/demo.mp4", "no folder missing"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(keepsight, box, line, cause):
    status, out, err = keepsight(line.format(box=box, dead=f"http://127.0.0.1:{free_port()}"))
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert cause in err


@pytest.mark.parametrize(
    "line",
    [
        "{url}",
        "eval {url}",
        "track clip {url} {box}",
        "track clip {box} --start={url}",
        "track clip --box {url}",
        "track clip --detections {url}",
        "track clip {box} -o {url}",
        "eval clip --results {url}",
        "eval clip --results other={url}",
        "track clip {box} --param {url}",
    ],
)
def test_a_misplaced_url_is_shown_without_its_secrets(keepsight, box, line):
    url = f"rtsp://admin:SECRET@127.0.0.1:{free_port()}/SECRET?user=a&pwd=SECRET"
    status, out, err = keepsight(line.format(box=box, url=url))
    assert status > 0
    assert "SECRET" not in out + err


def test_serve_listens_and_stops_cleanly(start):
    server = start("serve --port 0")
    url = next(json.loads(line)["url"] for line in server.stderr if "listening" in line)
    assert httpx.get(f"{url}/healthz", timeout=60).is_success
    server.send_signal(signal.SIGTERM)
    assert server.wait(60) == 0


def test_demo_scores_both_trackers_and_writes_the_video(keepsight, monkeypatch):
    monkeypatch.setenv("KEEPSIGHT_REDIS", "for a real server, and ignored by the demo")
    status, out, _ = keepsight("demo --frames 20")
    success = {row[0]: row[1] for row in map(str.split, out.splitlines()) if len(row) == 6}
    assert (status, success) == (0, {"fssl-ct": "1.000", "sparse-pf": "1.000"})
    assert open_source("keepsight-demo.mp4").count() == 20
