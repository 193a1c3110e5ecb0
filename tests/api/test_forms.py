"""A multipart form gives a frame's header as its other fields."""

import json

import pytest

from tests.support.wire import envelope, open_session


def post_form(http, route, frame, fields):
    """A field of bytes is sent as a file."""
    parts = [(name, (name if isinstance(v, bytes) else None, v)) for name, v in fields]
    return http.post(route, files=[("frame", ("f.jpg", frame)), *parts]).json()


@pytest.mark.parametrize("as_part", [str, str.encode], ids=["fields", "files"])
def test_a_form_gives_what_an_envelope_gives(http, clip, as_part):
    detections = {"boxes": [clip.box], "labels": ["café"]}
    opened = post_form(
        http, "/v1/sessions", clip.jpegs[0], [("detections", as_part(json.dumps(detections)))]
    )
    twin = http.post("/v1/sessions", content=envelope(clip.jpegs[0], detections=detections)).json()
    assert [target["label"] for target in opened["targets"]] == ["café"]

    texts = {"tag": "123", "format": "bgr24"}
    values = {"seq": 4, "timestamp": 0.5, "width": 320, "height": 240, "set": {"a": [5, 5, 30, 30]}}
    fields = texts | {name: json.dumps(value) for name, value in values.items()} | {"after": ""}
    pixels, parts = clip.frames[1].tobytes(), [(name, as_part(v)) for name, v in fields.items()]
    result = post_form(http, f"/v1/sessions/{opened['id']}/frames", pixels, parts)
    expected = http.post(
        f"/v1/sessions/{twin['id']}/frames", content=envelope(pixels, **texts, **values)
    ).json()
    assert (result["seq"], result["tag"], len(result["targets"])) == (4, "123", 2)
    assert result | {"timing": None} == expected | {"timing": None}


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ([("detection", "{}")], "invalid_request", "unknown field 'detection'"),
        ([("seq", "1"), ("seq", "2")], "invalid_request", "'seq' more than once"),
        ([("frame", b"another")], "invalid_request", "'frame' more than once"),
        ([("set", "{oops")], "invalid_request", "'set'"),
        ([("set", "[" * 100_000)], "invalid_request", "'set'"),
        ([("tag", b"\xff")], "invalid_request", "'tag'"),
        ([("set", b" " * 300_000)], "invalid_request", "262,144 bytes"),
        ([("seq", "-1")], "invalid_envelope", "seq"),
        ([("set", '{"a": [1, 2]}')], "invalid_box", "a box is"),
        ([("detections", "[]")], "invalid_detections", "boxes"),
    ],
)
def test_a_bad_field_is_named_and_nothing_is_tracked(http, clip, fields, code, cause):
    path = open_session(http, clip)
    problem = post_form(http, f"{path}/frames", clip.jpegs[1], fields)
    assert problem["code"] == code
    assert cause in problem["detail"]
    assert http.get(path).json()["seq"] == 0


def test_fields_beside_an_envelope_or_a_snapshot_are_refused(http, clip):
    path = open_session(http, clip)
    problem = post_form(http, f"{path}/frames", envelope(clip.jpegs[1]), [("seq", "3")])
    assert "envelope" in problem["detail"]
    files = {"snapshot": http.get(f"{path}/snapshot").content}
    assert http.post("/v1/sessions/restore", files=files, data={"seq": "3"}).status_code == 422
    assert http.post("/v1/sessions/restore", files=files).status_code == 201
