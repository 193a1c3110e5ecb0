"""The commands of docs/recipes.md, run in a shell as they stand there."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import matplotlib.cbook
import numpy as np
import pytest

from keepsight import Box
from keepsight.evaluation.crowd import Crowd, Walker
from tests.support.programs import require_package
from tests.support.videos import encode

ROOT = Path(__file__).parents[2]
RECIPES = (ROOT / "docs/recipes.md").read_text()
FRAMES = 31
ANN, BOB = Walker(0, Box(90, 97, 25, 101), (2, 0)), Walker(1, Box(260, 20, 30, 60), (-1, 0))


@pytest.fixture
def follow(tmp_path):
    """Runs a recipe in a folder that has `street.mp4`, and returns what it printed."""
    encode(tmp_path / "street.mp4", [Crowd().draw([ANN, BOB], n)[0] for n in range(FRAMES)])

    def follow(title):
        commands = re.search(rf"## {title}.*?```sh\n(.*?)```", RECIPES, re.DOTALL)[1]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            ["sh", "-ec", commands],
            cwd=tmp_path,
            env=os.environ | {"PATH": path, "COLUMNS": "120"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return follow


def last_boxes(path):
    rows = csv.DictReader(path.read_text().splitlines())
    return {
        row["id"]: [float(row[name]) for name in Box._fields]
        for row in rows
        if (row["seq"], row["status"]) == (str(FRAMES - 1), "tracking")
    }


def near(walker):
    return pytest.approx(walker.box_at(FRAMES - 1), abs=5)


def test_counting_people_with_a_real_detector(tmp_path):
    require_package("transformers")
    portrait = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    person, frames = cv2.resize(cv2.imread(portrait), (200, 240)), []
    for left in range(100, 340, 8):
        frames.append(np.full((480, 640, 3), 150, np.uint8))
        frames[-1][200:440, left : left + 200] = person
    encode(tmp_path / "street.mp4", frames)
    shutil.copy(ROOT / "examples/people.py", tmp_path)
    (tmp_path / "count.py").write_text(re.search(r"```python\n(.*?)```", RECIPES, re.DOTALL)[1])

    printed = subprocess.check_output([sys.executable, "count.py"], cwd=tmp_path, text=True)

    assert printed == "1 went right, 0 went left\n"


def test_following_an_object(follow, tmp_path):
    follow("Follow an object")

    assert cv2.imread(tmp_path / "frame.png").shape == (240, 320, 3)
    assert last_boxes(tmp_path / "boxes.csv") == {"ann": near(ANN)}
    assert cv2.VideoCapture(tmp_path / "boxes.mp4").read()[0]


def test_giving_detections_ids(follow, tmp_path):
    rows = [re.search(r"`(frame,x1.*?)`", RECIPES)[1]]
    for number in range(0, FRAMES, 5):
        for x, y, width, height in (ANN.box_at(number), BOB.box_at(number)):
            rows.append(f"{number},{x},{y},{x + width},{y + height},0.9,person")
    (tmp_path / "detections.csv").write_text("\n".join(rows))

    follow("Give your detector")

    assert sorted(last_boxes(tmp_path / "tracks.csv").values()) == [near(ANN), near(BOB)]


def test_checking_a_tracker(follow, tmp_path):
    folder = tmp_path / "videos/street"
    folder.mkdir(parents=True)
    (tmp_path / "street.mp4").rename(folder / "street.mp4")
    rows = (",".join(map(str, ANN.box_at(number))) for number in range(FRAMES))
    (folder / "groundtruth.txt").write_text("\n".join(rows))

    scores = re.findall(r"street +(\d+) +([\d.]+)", follow("Check a tracker"))

    assert scores == [(str(FRAMES), "1.000")] * 2
