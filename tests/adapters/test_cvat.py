import base64
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest
import yaml

import keepsight
from keepsight.evaluation.synthetic import SyntheticClip

FOLDER = Path(__file__).parents[2] / "docker" / "cvat"
SCENE = SyntheticClip(8, (320, 240), occluder=False)
BOXES = [tuple(map(round, SCENE.truth[0])), (20, 30, 40, 50)]


def corners(box):
    x, y, width, height = box
    return [x, y, x + width, y + height]


def image(frame):
    return base64.b64encode(cv2.imencode(".png", frame)[1]).decode()


def invoke(**request):
    """Call the handler that function.yaml names, loaded afresh as on another worker."""
    spec = yaml.safe_load((FOLDER / "function.yaml").read_text())["spec"]
    module, entry = spec["handler"].split(":")
    function = runpy.run_path(str(FOLDER / f"{module}.py"))
    function["init_context"](None)
    status, body = function[entry](None, SimpleNamespace(body=request))
    return status, json.loads(json.dumps(body, allow_nan=False))


def start():
    return invoke(image=image(SCENE[0]), shapes=list(map(corners, BOXES)), states=[])[1]


def test_the_first_frame_returns_the_shapes_given():
    assert start()["shapes"] == list(map(corners, BOXES))


@pytest.mark.parametrize("name", ["fssl-ct", "sparse-pf"])
def test_states_alone_give_the_boxes_of_the_library(name, monkeypatch):
    monkeypatch.setenv("KEEPSIGHT_TRACKER", name)
    trackers = [keepsight.create(name) for _ in BOXES]
    for tracker, box in zip(trackers, BOXES, strict=True):
        tracker.init(SCENE[0], box)
    reply = start()
    for frame in list(SCENE)[1:]:
        status, reply = invoke(image=image(frame), shapes=[None, None], states=reply["states"])
        assert status == 200
        assert reply["shapes"] == [corners(tracker.update(frame).box) for tracker in trackers]
    assert reply["shapes"][0] == pytest.approx(corners(SCENE.truth[-1]), abs=5)


def test_a_tiff_is_tracked_as_the_same_png_is():
    reply = start()
    tiff = base64.b64encode(cv2.imencode(".tif", SCENE[1])[1]).decode()
    tracked = invoke(image=tiff, **reply)
    assert tracked == invoke(image=image(SCENE[1]), **reply)
    assert tracked[1]["shapes"][0] != reply["shapes"][0]


def test_a_previous_shape_beside_a_state_changes_nothing():
    reply = start()
    with_shapes = invoke(image=image(SCENE[1]), **reply)
    assert with_shapes == invoke(image=image(SCENE[1]), shapes=[None] * 2, states=reply["states"])
    assert with_shapes[1]["shapes"][0] != reply["shapes"][0]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"shapes": [[10, 10, 10, 40]]}, "empty"),
        ({"shapes": [[1, 2, 3, 4, 5, 6]]}, "[x1, y1, x2, y2]"),
        ({"shapes": [None]}, "needs a state"),
        (
            {"shapes": [[10, 10, 40, 40]], "image": base64.b64encode(b"II*\0" * 9).decode()},
            "damaged",
        ),
        ({"states": ["AAAA"]}, "snapshot"),
        ({"shapes": [[10, 10, 40, 40]], "image": ""}, "image is empty"),
        ({"shapes": [[10, 10, 40, 40]], "image": None}, "image is empty"),
    ],
)
def test_bad_input_is_explained(request_, cause):
    status, body = invoke(**{"image": image(SCENE[0]), **request_})
    assert status == 400
    assert cause in body["detail"]
