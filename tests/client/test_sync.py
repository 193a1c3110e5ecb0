import subprocess
import sys

import cv2
import numpy as np
import pytest

import keepsight
from keepsight.errors import BoxError, FrameError, ParameterError, UnknownTrackerError
from keepsight.media.sources import open_source
from keepsight_service.client import Client, Frame, ServiceError
from tests.support.clips import Clip, boxes_of, decoded, encoded, library_boxes
from tests.support.programs import free_port
from tests.support.servers import metric


@pytest.fixture
def client(server_url):
    with Client(server_url) as client:
        yield client


@pytest.fixture
def session(client, clip):
    with client.open(clip.frames[0], clip.box) as session:
        yield session


def test_importing_loads_no_heavy_library():
    heavy = {"numba", "fastapi", "av"}
    code = f"import sys, keepsight_service.client; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("tracker", ["fssl-ct", "sparse-pf"])
@pytest.mark.parametrize("preset", ["robust", "paper"])
def test_arrays_give_the_librarys_boxes(client, clip, tracker, preset):
    with client.open(clip.frames[0], clip.box, tracker=tracker, preset=preset, seed=3) as session:
        results = [session.update(frame) for frame in clip.frames[1:]]
    assert boxes_of(results) == library_boxes(clip.frames, clip.box, tracker, preset=preset, seed=3)


def test_files_are_streamed_in_order_with_the_librarys_boxes(client, clip):
    with client.open(clip.jpegs[0], clip.box) as session:
        results = list(session.stream(clip.jpegs[1:]))
    assert [result.seq for result in results] == list(range(1, len(clip.jpegs)))
    assert boxes_of(results) == clip.jpeg_boxes


def test_a_file_may_be_the_array_that_imencode_returns(session, clip):
    results = session.stream(cv2.imencode(".png", frame)[1] for frame in clip.frames[1:4])
    assert boxes_of(results) == clip.boxes[:3]


@pytest.mark.parametrize(
    ("name", "box"), [("Jogging", (110, 97, 25, 101)), ("Car4", (69, 50, 107, 87))]
)
def test_real_video_gives_the_librarys_boxes(client, sequences, name, box):
    files = sorted((sequences / name).glob("img/*.jpg"))
    pixels = list(open_source(sequences / name))
    frames = [file.read_bytes() for file in files] or pixels
    with client.open(frames[0], box) as session:
        assert boxes_of(session.stream(frames[1:])) == library_boxes(pixels, box)


@pytest.mark.parametrize("depth", [1, 4, 16])
@pytest.mark.parametrize("encoding", ["raw", "png"])
def test_exact_windows_give_the_boxes_of_whole_frames(server_url, clip, encoding, depth):
    with Client(server_url, encoding=encoding) as client:
        results = client.open(clip.frames[0], clip.box).stream(clip.frames[1:], depth=depth)
        assert boxes_of(results) == clip.boxes


def test_without_windows_jpeg_gives_the_boxes_of_whole_jpegs(server_url, clip):
    pixels = [decoded(encoded(f, ".jpg", cv2.IMWRITE_JPEG_QUALITY, 90)) for f in clip.frames]
    with Client(server_url, encoding="jpeg", windows=False) as client:
        results = client.open(clip.frames[0], clip.box).stream(clip.frames[1:])
        assert boxes_of(results) == library_boxes(pixels, clip.box)


def test_windows_are_a_small_part_of_a_large_frame(client):
    clip = Clip(4, (1280, 720), target_width=40)
    with client.open(clip.frames[0], clip.box) as session:
        list(session.stream(clip.frames[1:]))
    assert session.bytes_sent < 3 * clip.frames[0].nbytes / 10


def test_a_window_that_proves_too_small_is_sent_again(serve):
    url, frames = serve(), Clip(60, occluder=False)
    fast = frames.frames[::4]
    with Client(url) as client:
        results = client.open(fast[0], frames.box).stream(fast[1:], depth=2)
        assert boxes_of(results) == library_boxes(fast, frames.box)
    assert metric(url, "keepsight_errors_total", code="window_too_small") > 0


@pytest.mark.parametrize("depth", [None, 8])
def test_the_caller_may_reuse_its_array(session, clip, depth):
    def camera(buffer):
        for frame in clip.frames[1:]:
            buffer[:] = frame
            yield buffer

    assert boxes_of(session.stream(camera(clip.frames[0].copy()), depth=depth)) == clip.boxes


@pytest.mark.parametrize(
    "variant",
    [
        np.asfortranarray,
        lambda frame: np.broadcast_to(frame, frame.shape),
        lambda frame: frame[::-1].copy()[::-1],
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA),
    ],
    ids=["non-contiguous", "read-only", "negative strides", "alpha"],
)
def test_an_arrays_layout_does_not_matter(session, clip, variant):
    assert boxes_of(session.stream(map(variant, clip.frames[1:]))) == clip.boxes


@pytest.mark.parametrize("depth", [1, 4])
def test_size_and_colour_may_change_mid_stream(session, clip, depth):
    frames = [
        *clip.frames[:5],
        *(cv2.resize(frame, None, fx=2, fy=2) for frame in clip.frames[5:12]),
        *(frame[..., 1] for frame in clip.frames[12:]),
    ]
    assert boxes_of(session.stream(frames[1:], depth=depth)) == library_boxes(frames, clip.box)


@pytest.mark.parametrize("bad", [b"", b"\xff\xd8junk", np.zeros((9, 9)), None, "0001.jpg"])
def test_a_bad_frame_raises_in_its_turn_and_loses_nothing(session, clip, bad):
    frames = iter([*clip.frames[1:6], bad, *clip.frames[6:]])
    results = []
    with pytest.raises(FrameError):
        results.extend(session.stream(frames, depth=4))
    assert len(results) == 5
    results.extend(session.stream(frames, depth=4))
    assert boxes_of(results) == clip.boxes


def test_update_after_leaving_a_stream_returns_its_own_result(session, clip):
    frames = iter(clip.frames[1:])
    next(session.stream(frames, depth=4))
    rest = list(frames)
    assert boxes_of(map(session.update, rest)) == clip.boxes[-len(rest) :]


def test_seq_and_timestamp_travel_with_a_frame(session, clip):
    tracker = keepsight.create()
    tracker.init(clip.frames[0], clip.box)
    (result,) = session.stream([Frame(clip.frames[3], seq=3, timestamp=0.1)])
    assert (result.seq, result.timestamp) == (3, 0.1)
    assert result.targets[0].box == tracker.update(clip.frames[3], elapsed=3).box != clip.box


def test_set_corrects_adds_and_removes_targets(client, clip):
    with client.open(clip.frames[0], {"a": clip.box, "b": clip.box}) as session:
        changes = {"a": (10, 10, 30, 30), "b": None, "car": np.array([50, 60, 20, 20])}
        result = session.update(clip.frames[1], set=changes)
    assert {t.id: t.box for t in result.targets} == {"a": (10, 10, 30, 30), "car": (50, 60, 20, 20)}


def test_several_boxes_are_numbered(client, clip):
    with client.open(clip.frames[0], [clip.box, (5, 5, 20, 20)]) as session:
        assert [target.id for target in session.info.targets] == ["0", "1"]


def test_a_snapshot_continues_on_another_server(serve, session, clip):
    list(session.stream(clip.frames[1:9]))
    with Client(serve()) as other, other.restore(session.snapshot()) as restored:
        assert boxes_of(restored.stream(clip.frames[9:])) == clip.boxes[8:]


def test_a_session_that_was_taken_over_says_so(client, session, clip):
    session.update(clip.frames[1])
    assert client.attach(session.id).update(clip.frames[2]).targets[0].box == clip.boxes[1]
    with pytest.raises(ServiceError) as caught:
        session.update(clip.frames[2])
    assert caught.value.code == "taken_over"


def test_leaving_the_block_closes_the_session(client, clip):
    with client.open(clip.frames[0], clip.box) as session:
        pass
    with pytest.raises(ServiceError) as caught:
        session.update(clip.frames[1])
    assert caught.value.code == "session_not_found"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"box": (1, 2, 3)}, BoxError),
        ({"box": "1,2,3,4"}, BoxError),
        ({"box": (1, 2, float("nan"), 4)}, BoxError),
        ({"tracker": "kcf"}, UnknownTrackerError),
        ({"params": {"nope": 1}}, ParameterError),
    ],
)
def test_refusals_are_the_librarys_own_errors(client, clip, arguments, error):
    with pytest.raises(error):
        client.open(clip.frames[0], **{"box": clip.box} | arguments)


def test_a_frame_over_the_servers_limit_is_refused_before_it_is_sent(serve, clip):
    with Client(serve(max_message_bytes=100_000)) as client:
        session = client.open(clip.jpegs[0], clip.box)
        with pytest.raises(ServiceError, match="limit of 100,000 bytes"):
            session.update(bytes(1_000_000))
        assert session.update(clip.jpegs[1]).targets[0].box == clip.jpeg_boxes[0]


def test_an_unreachable_server_is_named(clip):
    url = f"http://127.0.0.1:{free_port()}"
    with Client(url) as client, pytest.raises(ServiceError, match=f"cannot reach .* {url}"):
        client.open(clip.frames[0], clip.box)


def test_the_key_is_sent_on_requests_and_streams(serve, clip):
    with Client(serve(api_key="secret"), api_key="secret") as client:
        assert client.open(clip.frames[0], clip.box).update(clip.frames[1]).seq == 1
