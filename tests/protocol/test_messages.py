import json

from keepsight import Box, ScaledWindow, Status, Window
from keepsight_service.protocol import FrameResult, Target, Timing, parse_message, to_json

RESULT = FrameResult(
    seq=1,
    timestamp=None,
    targets=[Target("0", Box(0.1 + 0.2, 97.0, 25.0, 101.0), 0.0, 0.93, Status.TRACKING)],
    window=Window(48, 35, 150, 226),
    windows=[ScaledWindow(48, 35, 150, 226, 150, 81, 2, -1)],
    dropped=[],
    timing=Timing(0.02, 0.21, 0.48, 0.74),
)


def test_a_result_has_the_documented_shape():
    assert json.loads(to_json(RESULT)) == {
        "type": "result",
        "seq": 1,
        "timestamp": None,
        "targets": [
            {
                "id": "0",
                "box": {"x": 0.1 + 0.2, "y": 97.0, "width": 25.0, "height": 101.0},
                "angle": 0.0,
                "confidence": 0.93,
                "status": "tracking",
                "label": None,
            }
        ],
        "window": {"x": 48, "y": 35, "width": 150, "height": 226},
        "windows": [
            {"x": 48, "y": 35, "width": 150, "height": 226}
            | {"columns": 150, "rows": 81, "dx": 2, "dy": -1}
        ],
        "removed": [],
        "dropped": [],
        "timing": {"queue_ms": 0.02, "decode_ms": 0.21, "track_ms": 0.48, "total_ms": 0.74},
        "checkpoint": None,
    }


def test_a_parsed_result_has_the_librarys_types_and_every_digit():
    parsed = parse_message(to_json(RESULT))
    assert parsed == RESULT
    assert (type(parsed.targets[0].box), type(parsed.window)) == (Box, Window)
