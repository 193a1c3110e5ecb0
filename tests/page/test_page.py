"""Drawing boxes, and how the page looks."""

import re

import pytest
from playwright.sync_api import expect

from keepsight.evaluation.synthetic import SyntheticClip
from tests.page.user import (
    PHONE,
    balloons,
    box_of,
    button,
    choose,
    choose_file,
    corners_on_screen,
    download,
    drag,
    is_on,
    keys_of,
    open_file,
    pause_at,
    play_to,
    play_to_end,
    press,
    wait_for_frame,
    wait_until_still,
)
from tests.page.videos import STILL, hiding, write_video
from tests.support.clips import decoded
from tests.support.programs import wait_until
from tests.support.servers import metric


def test_dragged_boxes_follow_their_targets(page):
    for box in balloons(page)[:2]:
        drag(page, box)
    play_to(page, 15)
    expect(page.locator("#targets .status")).to_have_text(["tracking"] * 2)
    expect(page.locator("#targets .confidence")).to_have_text([re.compile(r"^\d+%$")] * 2)
    assert len(page.locator("polyline").get_attribute("points").split()) == 15
    expect(page.locator("#medians td")).to_have_text([re.compile(r"^\d+\.\d$")] * 3)
    *_, first, second = download(page)
    red, blue, _ = balloons(page, first["time"])
    assert is_on(first, red)
    assert is_on(second, blue)


def test_playing_waits_for_a_drag_and_goes_on(page):
    press(page, "Play")
    wait_for_frame(page, 2)
    drag(page, (20, 20, 150, 90), release=False)
    wait_until_still(page)
    drawn = int(page.locator("#frame").inner_text())
    pause_at(page, drawn + 2)
    page.mouse.up()
    wait_for_frame(page, drawn + 2)
    assert keys_of(download(page)) == [(drawn + step, "1") for step in range(3)]


def test_a_click_or_a_cancelled_drag_draws_no_box(page):
    page.locator(".stage").click()
    drag(page, (100, 100, 90, 90), release=False)
    expect(page.locator(".draft")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator(".draft")).to_be_hidden()
    page.mouse.move(500, 400)
    page.mouse.up()
    play_to(page, 1)
    expect(page.locator("#targets li")).to_have_count(0)


def test_an_offered_box_can_be_dragged(page):
    press(page, "Add box")
    expect(page.locator(".draft")).to_be_visible()
    drag(page, (440, 230, -200, 50))
    press(page, "Keep")
    press(page, "Redraw target 1")
    expect(page.locator(".draft")).to_be_visible()
    drag(page, (280, 320, 30, -100))
    (row,) = download(page)  # which keeps what is on screen
    assert box_of(row) == pytest.approx((426 - 170, 216 - 50, 108, 108), abs=2)


def test_an_offer_that_was_not_touched_changes_nothing(page):
    drag(page, balloons(page)[0])
    play_to(page, 2)
    before = download(page)
    for offer in ("Redraw target 1", "Add box"):
        press(page, offer)
        expect(page.locator(".draft")).to_be_visible()
        assert download(page) == before


def test_works_by_keyboard_alone(page):
    for _ in range(7):
        page.keyboard.press("Tab")
    expect(page.locator(".stage")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".draft")).to_be_visible()
    pause_at(page, 12)
    for key in ["ArrowRight", "Alt+ArrowRight", "Shift+ArrowDown", "Enter", "Space"]:
        page.keyboard.press(key)
    for key, number in [("Shift", 12), ("Control+ArrowLeft", 2), ("ArrowRight", 3)]:
        page.keyboard.press(key)
        expect(page.locator("#frame")).to_have_text(str(number))
    assert box_of(download(page)[0]) == (426 + 2 + 20, 216, 108, 108 + 2)


def test_holding_a_key_on_the_slider_ends_at_its_position(page, tmp_path):
    open_file(page, write_video(tmp_path / "clip.mp4", hiding(30, hidden=())))
    page.get_by_role("slider").focus()
    for _ in range(22):
        page.keyboard.press("ArrowRight")
    wait_until_still(page)
    expect(page.locator(".position")).to_have_text("Frame 22 0:00.7 / 0:00.9")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_works_by_touch_on_a_phone(visit):
    page = visit(**PHONE)
    screen = page.context.new_cdp_session(page)
    start, end = ([{"x": x, "y": y}] for x, y in corners_on_screen(page, balloons(page)[0]))
    for kind, points in [("touchStart", start), ("touchMove", end), ("touchEnd", [])]:
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    play_to(page, 5)
    assert is_on(download(page)[-1], balloons(page, 5 / 30)[0])
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


@pytest.mark.parametrize("size", [(90, 160), (160, 90)])
def test_play_is_in_view_on_a_phone_whatever_is_shown(visit, tmp_path, size):
    page = visit(**PHONE)
    open_file(page, write_video(tmp_path / "clip.mp4", SyntheticClip(2, size)))
    expect(button(page, "Play")).to_be_in_viewport(ratio=0.99)
    choose(page, "Tracker", "Both, side by side")
    expect(button(page, "Play")).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize("screen", [PHONE, {"viewport": {"width": 1366, "height": 625}}])
def test_an_error_is_in_view_and_leaves_play_where_it_was(visit, tmp_path, screen):
    page = visit(**screen)
    place = button(page, "Play").bounding_box()
    (tmp_path / "notes.mp4").write_text("not a video")
    choose_file(page, tmp_path / "notes.mp4")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.99)
    expect(button(page, "Play")).to_be_in_viewport(ratio=0.99)
    assert button(page, "Play").bounding_box() == place
    page.locator("#medians").scroll_into_view_if_needed()
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.99)
    press(page, "Dismiss")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_lost_box_stands_out_as_much_as_a_tracked_one(page, tmp_path):
    open_file(page, write_video(tmp_path / "clip.mp4", hiding(2, hidden=())))
    drag(page, STILL.truth[0])
    play_to_end(page)
    box, stage = page.locator(".box[data-id]"), page.locator(".stage")

    def picture(change):
        box.evaluate(f"(box) => {{ {change} }}")
        return decoded(stage.screenshot()).astype(int)

    tracked, lost = picture(""), picture("box.dataset.status = 'lost'")
    bare = picture("box.hidden = true")
    assert abs(lost - bare).sum() > abs(tracked - bare).sum()


def test_another_source_frees_the_session(visit, serve):
    url = serve()
    page = visit(url)
    play_to(page, 1, start="See an example")
    assert metric(url, "keepsight_sessions") == 1
    press(page, "Sample")
    press(page, "Discard")
    wait_until(lambda: metric(url, "keepsight_sessions") == 0)


def test_the_page_uses_no_other_host(page, server_url):
    play_to(page, 1, start="See an example")
    urls = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert {url.removeprefix(server_url).split("/")[1] for url in urls} == {"page", "v1"}


def test_the_reference_uses_no_other_host(browser, serve):
    url = serve(api_key="right")
    page = browser.new_page(http_credentials={"username": "", "password": "right"})
    outside = []
    page.route(lambda it: not it.startswith(url), lambda it: (outside.append(it), it.abort()))
    page.goto(f"{url}/docs")
    expect(page.get_by_text("Track Frame")).to_be_visible()
    assert outside == []
    page.close()
