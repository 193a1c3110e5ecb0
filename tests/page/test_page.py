import re

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from keepsight.evaluation.metrics import overlaps
from keepsight.evaluation.scene import Scene
from tests.page.user import (
    balloons,
    box_of,
    choose_file,
    corners_on_screen,
    download,
    drag,
    play,
    press,
    watch,
)
from tests.support.programs import wait_until
from tests.support.servers import ServerProcess, metric

PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}
SCENE = Scene(45, (320, 240), occluder=False)
FPS = 30


def on_its_balloon(page, row, balloon):
    return overlaps([box_of(row)], [balloons(page, row["time"])[balloon]])[0] > 0.5


def write_video(path, codec, *, turned=False):
    """With `turned`, as a phone stores it: on its side, with a note to turn it back."""
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, FPS, bit_rate=2_000_000)
        stream.width, stream.height = SCENE.size[::-1] if turned else SCENE.size
        if turned:
            stream.set_display_rotation(-90)
        for frame in SCENE:
            stored = np.ascontiguousarray(np.rot90(frame)) if turned else frame
            file.mux(stream.encode(av.VideoFrame.from_ndarray(stored, format="bgr24")))
        file.mux(stream.encode())
    return path


def test_dragged_boxes_follow_their_targets(page):
    for box in balloons(page)[:2]:
        drag(page, box)
    play(page, 1)
    expect(page.locator("#targets .status")).to_have_text(["tracking"] * 2)
    expect(page.locator("#targets .confidence")).to_have_text([re.compile(r"^\d+%$")] * 2)
    *_, first, second = download(page)
    assert on_its_balloon(page, first, 0)
    assert on_its_balloon(page, second, 1)


def test_the_chart_has_a_point_for_each_frame(page):
    press(page, "See an example")
    watch(page)
    press(page, "Pause")
    frames = int(download(page)[-1]["seq"])
    assert len(page.locator("polyline").get_attribute("points").split()) == frames
    expect(page.locator("#medians td")).to_have_text([re.compile(r"^\d+\.\d$")] * 3)


def test_both_trackers_run_side_by_side(page):
    page.get_by_role("combobox", name="Tracker").select_option(label="Both, side by side")
    expect(page.locator(".stage-name")).to_have_text(["FSSL-CT", "Sparse-PF"])
    drag(page, balloons(page)[0])
    play(page)
    *_, left, right = download(page)
    assert (left["tracker"], right["tracker"], left["seq"]) == (
        "fssl-ct",
        "sparse-pf",
        right["seq"],
    )
    assert box_of(left) != box_of(right)
    assert on_its_balloon(page, left, 0)
    assert on_its_balloon(page, right, 0)


def test_drawing_over_a_box_corrects_it(page):
    x, y, width, height = balloons(page)[0]
    drag(page, (x, y, width, 0.6 * height))
    play(page, 0.2)
    paused = download(page)[-1]
    whole = balloons(page, paused["time"])[0]
    drag(page, whole)
    play(page, 0.2)
    rows = download(page)
    assert [(row["id"], int(row["seq"])) for row in rows] == [("1", n) for n in range(len(rows))]
    assert box_of(rows[int(paused["seq"])]) == pytest.approx(whole, abs=2)


def test_redraw_moves_a_target_anywhere(page):
    drag(page, balloons(page)[0])
    play(page, 0.2)
    press(page, "Redraw target 1")
    drag(page, balloons(page, download(page)[-1]["time"])[1])
    play(page, 0.2)
    last = download(page)[-1]
    assert last["id"] == "1"
    assert on_its_balloon(page, last, 1)


def test_a_removed_target_is_no_longer_tracked(page):
    press(page, "See an example")
    watch(page, 0.2)
    press(page, "Remove target 2")
    play(page, 0.2)
    rows = download(page)
    assert [row["id"] for row in rows if row["seq"] == rows[-1]["seq"]] == ["1", "3"]


def test_a_click_draws_no_box(page):
    page.locator(".stage").click()
    play(page, 0.1)
    expect(page.locator("#targets li")).to_have_count(0)


def test_works_by_keyboard_alone(page):
    for _ in range(7):
        page.keyboard.press("Tab")
    expect(page.locator(".stage")).to_be_focused()
    for key in ["Enter", "ArrowRight", "ArrowRight", "Shift+ArrowDown", "Enter", "Space"]:
        page.keyboard.press(key)
    watch(page, 0.2)
    page.keyboard.press("Space")
    expect(page.locator("#play")).to_have_text("Play")
    assert box_of(download(page)[0]) == (426 + 10, 216, 108, 108 + 5)


def test_works_by_touch_on_a_phone(visit):
    page = visit(**PHONE)
    screen = page.context.new_cdp_session(page)
    start, end = ([{"x": x, "y": y}] for x, y in corners_on_screen(page, balloons(page)[0]))
    for kind, points in [("touchStart", start), ("touchMove", end), ("touchEnd", [])]:
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    play(page)
    assert on_its_balloon(page, download(page)[-1], 0)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


@pytest.mark.parametrize(
    ("name", "codec", "turned"), [("clip.webm", "libvpx", False), ("phone.mov", "h264", True)]
)
def test_tracks_a_video_file_to_its_end(page, tmp_path, name, codec, turned):
    choose_file(page, write_video(tmp_path / name, codec, turned=turned))
    expect(page.locator("#clock")).to_have_text("0:00.0 / 0:01.5")
    drag(page, SCENE.truth[0])
    press(page, "Play")
    expect(page.locator("#play")).to_have_text("Rewind")
    rows = download(page)
    truth = [SCENE.truth[round(FPS * float(row["time"]))] for row in rows]
    assert float(rows[-1]["time"]) > 1
    assert np.median(overlaps(list(map(box_of, rows)), truth)) > 0.6


def test_tracking_can_start_later_in_a_video(page, tmp_path):
    choose_file(page, write_video(tmp_path / "clip.mp4", "h264"))
    page.get_by_role("slider").fill("1.01")
    expect(page.locator("#clock")).to_contain_text("0:01.0 /")
    drag(page, SCENE.truth[FPS])
    press(page, "Play")
    press(page, "Rewind")
    expect(page.locator("#clock")).to_contain_text("0:00.0 /")
    assert download(page)[0]["time"] == "1.000"


def test_holding_a_key_on_the_slider_ends_at_its_position(page, tmp_path):
    choose_file(page, write_video(tmp_path / "clip.mp4", "h264"))
    page.get_by_role("slider").focus()
    for _ in range(52):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#clock")).to_contain_text("0:00.5 /")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_file_that_is_no_video_is_explained(page, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    choose_file(page, tmp_path / "notes.mp4")
    expect(page.get_by_role("alert")).to_contain_text("cannot play that file")
    play(page, 0.1)


def test_tracks_the_webcam(visit):
    page = visit(permissions=["camera"])
    press(page, "Webcam")
    expect(page.locator("#play")).to_have_text("Pause")
    drag(page, (10, 10, 300, 80))
    watch(page)  # it plays on by itself
    rows = download(page)
    assert page.locator("canvas").evaluate("canvas => canvas.width") == 1280
    assert float(rows[-1]["time"]) > float(rows[0]["time"])


def test_a_refused_camera_is_explained(visit):
    page = visit(permissions=[])
    press(page, "Webcam")
    expect(page.get_by_role("alert")).to_contain_text("may not use the camera")


def test_asks_for_the_key_until_it_is_right(visit, serve):
    page = visit(serve(api_key="s3cret/+?~key"))
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.on("websocket", lambda socket: urls.append(socket.url))
    page.get_by_label("API key").fill("wrong ☃")
    press(page, "Use key")
    expect(page.get_by_role("alert")).to_contain_text("did not accept that key")
    page.get_by_label("API key").fill(" s3cret/+?~key ")
    press(page, "Use key")
    expect(page.get_by_label("API key")).to_be_hidden()
    page.reload()
    press(page, "See an example")
    watch(page, 0.2)
    assert any(url.startswith("ws:") for url in urls)
    assert not any("s3cret" in url for url in urls)


def test_shows_why_the_server_refuses(visit, serve):
    page = visit(serve(max_targets=2))
    press(page, "See an example")
    expect(page.get_by_role("alert")).to_contain_text("limit of 2")
    press(page, "Remove target 3")
    play(page, 0.2)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_carries_on_after_the_server_restarts(visit):
    with ServerProcess() as server:
        page = visit(server.url)
        drag(page, balloons(page)[0])
        press(page, "Play")
        watch(page, 0.2)
        server.kill()
        expect(page.get_by_role("alert")).to_contain_text("not answering")
        server.start()
        play(page)
        assert on_its_balloon(page, download(page)[-1], 0)


def test_another_source_frees_the_session(visit, serve):
    url = serve()
    page = visit(url)
    press(page, "See an example")
    watch(page, 0.1)
    assert metric(url, "keepsight_sessions") == 1
    press(page, "Sample")
    wait_until(lambda: metric(url, "keepsight_sessions") == 0)


def test_uses_no_other_host(page, server_url):
    press(page, "See an example")
    watch(page, 0.1)
    urls = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert {url.removeprefix(server_url).split("/")[1] for url in urls} == {"page", "v1"}
