"""When the server or the camera fails, the page says so, loses nothing and carries on."""

import signal

import numpy as np
import pytest
from playwright.sync_api import expect

from keepsight_service.protocol import unpack
from tests.page.user import (
    button,
    choose,
    download,
    drag,
    frame_number,
    is_on,
    keys_of,
    open_file,
    play_to,
    press,
    wait_for_frame,
)
from tests.page.videos import CURTAIN, STILL, hiding, write_video
from tests.support.clips import decoded
from tests.support.programs import wait_until
from tests.support.servers import ServerProcess, metric

COUNT, HIDDEN, TARGET = 40, range(6, 14), STILL.truth[0]

# Stands in for the device alone: a stream that shows `camera.picture`, an array of pixels.
CAMERA = """
    const canvas = Object.assign(document.createElement("canvas"), { width: 160, height: 120 });
    window.camera = {};
    navigator.mediaDevices.getUserMedia = async () => {
        const image = () => new ImageData(Uint8ClampedArray.from(camera.picture), 160);
        setInterval(() => canvas.getContext("2d").putImageData(image(), 0, 0), 60);
        return (camera.stream = canvas.captureStream());
    };
"""


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "clip.mp4", hiding(COUNT, HIDDEN))


def play_until_hidden(page, video):
    open_file(page, video)
    drag(page, TARGET)
    play_to(page, HIDDEN[2])


def check_the_target_was_kept(page):
    expect(page.locator("#play")).to_have_text("Rewind")
    expect(page.get_by_role("alert")).to_have_count(0)
    rows = download(page)
    assert keys_of(rows) == [(number, "1") for number in range(COUNT)]
    assert "tracking" not in {rows[number]["status"] for number in HIDDEN}
    assert rows[-1]["status"] == "tracking"
    assert is_on(rows[-1], TARGET)


def test_a_change_of_tracker_keeps_a_hidden_target(page, video):
    play_until_hidden(page, video)
    choose(page, "Tracker", "Sparse-PF")
    press(page, "Play")
    check_the_target_was_kept(page)


def test_a_target_that_slides_out_of_sight_is_learned_from_before_that(page, tmp_path):
    frames = hiding(56, hidden=())
    x, _, width, _ = TARGET
    for number in range(40, 56):  # the curtain closes from the left
        edge = round(x + width * (number - 39) / 12)
        frames[number] = np.hstack([CURTAIN[:, :edge], STILL[0][:, edge:]])
    open_file(page, write_video(tmp_path / "clip.mp4", frames))
    drag(page, TARGET)
    play_to(page, 53)
    choose(page, "Tracker", "Sparse-PF")
    page.evaluate("""() => {
        const { send } = WebSocket.prototype;
        WebSocket.prototype.send = function (bytes) {
            window.first ??= bytes;
            send.call(this, bytes);
        };
    }""")
    play_to(page, 54)
    opening = bytes(page.evaluate("[...first]"))
    stamp = decoded(bytes(unpack(opening).payload))[3, 10::20, 0] > 127
    assert stamp @ 2 ** np.arange(8) < 40  # the frame that the new session opened on


def test_says_that_the_paper_preset_cannot_keep_a_hidden_target(page, video):
    play_until_hidden(page, video)
    choose(page, "Preset", "Paper")
    expect(page.get_by_role("alert")).to_contain_text("Target 1 is out of sight")


def test_an_expiry_keeps_a_hidden_target(visit, serve, video):
    url = serve(idle_seconds=2)
    page = visit(url)
    play_until_hidden(page, video)
    wait_until(lambda: metric(url, "keepsight_sessions") == 0)
    press(page, "Play")
    check_the_target_was_kept(page)


def test_a_restart_is_waited_for_and_keeps_a_hidden_target(visit, video):
    with ServerProcess() as server:
        page = visit(server.url)
        play_until_hidden(page, video)
        server.kill()
        press(page, "Play")
        expect(page.get_by_role("alert")).to_contain_text("not answering")
        assert frame_number(page) == HIDDEN[2]
        server.start()
        check_the_target_was_kept(page)


def test_a_stalled_server_is_waited_for_while_the_page_still_works(visit, video):
    with ServerProcess() as server:
        page = visit(server.url)
        play_until_hidden(page, video)
        server.process.send_signal(signal.SIGSTOP)
        press(page, "Play")
        expect(page.locator("#waiting")).to_have_text("Waiting for the server…")
        assert frame_number(page) == HIDDEN[2]
        press(page, "Previous frame")
        expect(page.locator("#frame")).to_have_text(str(HIDDEN[1]))
        press(page, "Play")
        server.process.send_signal(signal.SIGCONT)
        check_the_target_was_kept(page)


def point_camera_at(page, picture):
    pixels = [value for bgr in picture.reshape(-1, 3).tolist() for value in (*bgr[::-1], 255)]
    page.evaluate("(pixels) => { camera.picture = pixels; }", pixels)


def test_a_cameras_hidden_target_is_kept_too(page):
    page.evaluate(f"() => {{ {CAMERA} }}")
    point_camera_at(page, STILL[0])
    press(page, "Webcam")
    expect(page.locator("#play")).to_have_text("Pause")
    drag(page, TARGET)
    status = page.locator("#targets .status")
    expect(status).to_have_text("tracking")
    point_camera_at(page, CURTAIN)
    expect(status).not_to_have_text("tracking")
    choose(page, "Tracker", "Sparse-PF")
    expect(page.locator("#targets .tracker")).to_have_text("Sparse-PF")
    wait_for_frame(page, frame_number(page) + 3)
    assert "tracking" not in {r["status"] for r in download(page) if r["tracker"] == "sparse-pf"}
    point_camera_at(page, STILL[0])
    expect(status).to_have_text("tracking")
    assert is_on(download(page)[-1], TARGET)


def test_an_unplugged_camera_is_explained_and_its_boxes_are_kept(visit):
    page = visit(permissions=["camera"])
    page.evaluate("""() => {
        const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        navigator.mediaDevices.getUserMedia = async (wish) => (window.stream = await open(wish));
    }""")
    press(page, "Webcam")
    expect(page.locator("#play")).to_have_text("Pause")
    assert page.locator("canvas").evaluate("canvas => canvas.width") == 1280
    drag(page, (10, 10, 300, 80))
    expect(page.locator("#targets .status")).not_to_have_text("drawn")  # it plays on by itself
    page.evaluate("""() => {
        const [track] = stream.getVideoTracks();
        track.stop();
        track.dispatchEvent(new Event("ended"));
    }""")
    expect(page.get_by_role("alert")).to_contain_text("camera has stopped")
    rows = download(page)
    assert float(rows[-1]["time"]) > float(rows[0]["time"])
    press(page, "Sample")
    play_to(page, 1, start="See an example")


def test_a_refused_camera_is_explained(visit):
    page = visit(permissions=[])
    press(page, "Webcam")
    expect(page.get_by_role("alert")).to_contain_text("may not use the camera")
    expect(button(page, "Sample")).to_have_attribute("aria-pressed", "true")


def test_shows_why_the_server_refuses(visit, serve):
    page = visit(serve(max_targets=2))
    press(page, "See an example")
    expect(page.get_by_role("alert")).to_contain_text("limit of 2")
    press(page, "Remove target 3")
    play_to(page, 1)
    expect(page.get_by_role("alert")).to_be_hidden()


def offer_key(page, key):
    page.get_by_label("API key").fill(key)
    press(page, "Use key")


@pytest.mark.parametrize("key", ["s3cret/+?~key", "s3cret-añejo-☃"])
def test_asks_for_the_key_until_it_is_right(visit, serve, key):
    page = visit(serve(api_key=key))
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.on("websocket", lambda socket: urls.append(socket.url))
    offer_key(page, "wrong ☃")
    expect(page.get_by_role("alert")).to_contain_text("did not accept that key")
    offer_key(page, f" {key} ")
    expect(page.get_by_label("API key")).to_be_hidden()
    with page.expect_response("**/v1/trackers"):
        page.reload()
    play_to(page, 1, start="See an example")
    assert any(url.startswith("ws:") for url in urls)
    assert not any("s3cret" in url for url in urls)


@pytest.mark.parametrize("status", [502, 200])
def test_a_key_that_only_a_proxy_answered_for_is_not_kept(visit, serve, status):
    page = visit(serve(api_key="right"))
    expect(page.get_by_label("API key")).to_be_visible()
    page.route("**/v1/trackers", lambda route: route.fulfill(status=status, body="<h1>Proxy</h1>"))
    offer_key(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    expect(page.get_by_label("API key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
