"""Going back over a run to check and correct it."""

import pytest
from playwright.sync_api import expect

from tests.page.user import (
    balloons,
    box_of,
    box_on_screen,
    button,
    choose,
    choose_file,
    correct,
    download,
    drag,
    frame_number,
    is_on,
    keys_of,
    open_file,
    play_to,
    play_to_end,
    press,
    rows_of,
    seek,
    wait_until_still,
)
from tests.page.videos import READ_STAMP, STILL, hiding, moving, write_video

COUNT = 16
FRAMES, TRUTH = moving(COUNT)
OTHER, ELSEWHERE = (110, 75, 36, 36), (112, 14, 30, 30)
EVERY_ROW = [(number, id) for number in range(COUNT) for id in "12"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "clip.mp4", FRAMES)


@pytest.fixture
def tracked(page, video):
    """The rows of two targets, tracked through the whole video."""
    open_file(page, video)
    drag(page, TRUTH[0])
    drag(page, OTHER)
    play_to_end(page)
    return download(page)


def test_scrubbing_shows_each_picture_with_its_boxes_and_changes_nothing(page, tracked):
    slider = page.get_by_role("slider").bounding_box()
    page.mouse.move(slider["x"] + slider["width"] - 3, slider["y"] + 9)
    page.mouse.down()
    page.mouse.move(slider["x"] + slider["width"] / 3, slider["y"] + 9, steps=3)
    expect(page.locator("#frame")).to_have_text("5")  # with the button still down
    assert page.evaluate(READ_STAMP) == 5
    assert box_on_screen(page, '.box[data-id="1"]') == pytest.approx(box_of(tracked[10]), abs=0.01)
    page.mouse.up()

    play_to_end(page)
    press(page, "Rewind")
    expect(page.locator("#frame")).to_have_text("0")
    expect(page.locator(".box[data-id]")).to_have_count(2)
    assert keys_of(tracked) == EVERY_ROW
    assert download(page) == tracked


def test_a_correction_is_downloaded_at_once_even_on_the_last_frame(page, tracked):
    correct(page, 1, ELSEWHERE)
    seek(page, 5)
    correct(page, 1, ELSEWHERE)
    rows = download(page)
    changed = [row for row in rows if row not in tracked]
    assert keys_of(rows) == EVERY_ROW
    assert keys_of(changed) == [(5, "1"), (COUNT - 1, "1")]
    assert [box_of(row) for row in changed] == [pytest.approx(ELSEWHERE, abs=1)] * 2


def test_playing_on_replaces_only_what_a_correction_outdates(page, tracked):
    seek(page, 10)
    correct(page, 1, TRUTH[10])
    seek(page, 4)
    correct(page, 1, ELSEWHERE)
    seek(page, 6)  # Play goes back for the frames in between
    play_to_end(page)
    rows = download(page)
    first = rows_of(rows, "1")
    assert keys_of(rows) == EVERY_ROW
    assert rows_of(rows, "2") == rows_of(tracked, "2")
    assert first[:4] == rows_of(tracked, "1")[:4]
    assert all(is_on(row, ELSEWHERE) for row in first[4:10])
    assert box_of(first[10]) == pytest.approx(TRUTH[10], abs=1)
    assert is_on(first[-1], TRUTH[-1])


def test_a_target_joins_again_where_its_record_ends(page, video):
    open_file(page, video)
    drag(page, TRUTH[0])
    play_to(page, 8)
    seek(page, 0)
    drag(page, OTHER)
    play_to_end(page)
    rows = download(page)
    assert keys_of(rows) == EVERY_ROW
    assert is_on(rows[-2], TRUTH[-1])


def test_a_correction_while_paused_is_tracked_from(page):
    red, blue, _ = balloons(page)
    drag(page, red)
    play_to(page, 2)
    correct(page, 1, balloons(page, 2 / 30)[1])
    play_to(page, 4)
    rows = download(page)
    assert keys_of(rows) == [(number, "1") for number in range(5)]
    assert [is_on(row, blue) for row in rows] == [False, False, True, True, True]


def test_a_target_left_far_behind_is_offered_and_not_forced(page):
    drag(page, balloons(page)[0])
    seek(page, 600)
    expect(page.locator("#hint")).to_contain_text("Target 1 is tracked only as far as frame 0")
    play_to(page, 602)
    assert keys_of(download(page)) == [(0, "1")]
    press(page, "Track on from there")
    expect(page.locator("#targets .status")).to_have_text("tracking")
    press(page, "Pause")
    assert keys_of(download(page))[:2] == [(0, "1"), (1, "1")]


def test_the_timeline_shows_and_finds_where_a_target_was_hidden(page, tmp_path):
    frames = hiding(50, hidden=[*range(6, 10), *range(36, 50)])
    open_file(page, write_video(tmp_path / "clip.mp4", frames))
    drag(page, STILL.truth[0])
    play_to_end(page)
    rows = download(page)

    strip = page.get_by_role("img", name="Target 1, FSSL-CT")
    covered = """(path) => Array.from({ length: 50 }, (_, number) => number)
        .filter((number) => path.isPointInFill(new DOMPoint(number + 0.5, 0.5)))"""
    for status in ("occluded", "lost"):
        recorded = [int(row["seq"]) for row in rows if row["status"] == status]
        assert strip.locator(f'[data-kind="{status}"]').evaluate(covered) == recorded
    assert rows[-1]["status"] != "tracking"

    for name, number in [("Next doubt", 6), ("Next doubt", 36), ("Previous doubt", 6)]:
        press(page, name)
        wait_until_still(page)
        assert frame_number(page) == number


@pytest.mark.parametrize(
    ("frames", "doubts"),
    [
        ("d" + "." * 20, []),
        ("d..u..", [3]),
        ("d..oo.u.ol" + "." * 9 + "u", [3]),
        ("d..oo" + "." * 10 + "u", [3, 15]),
        ("d..ood.o", [3, 7]),
    ],
)
def test_low_confidence_is_a_doubt_and_a_flicker_is_one(page, frames, doubts):
    rows = {
        "d": {"status": "tracking", "confidence": 1, "drawn": True},
        ".": {"status": "tracking", "confidence": 0.9},
        "u": {"status": "tracking", "confidence": 0.7},
        "o": {"status": "occluded", "confidence": 0.3},
        "l": {"status": "lost", "confidence": 0},
    }
    script = "async (rows) => new (await import('/page/track.js')).Track(rows).doubts"
    assert page.evaluate(script, [rows[each] for each in frames]) == doubts


def test_a_double_click_removes_one_target_and_that_can_be_undone(page):
    play_to(page, 2, start="See an example")
    before = download(page)
    button(page, "Remove target 1").dblclick(delay=50)
    play_to(page, 4)
    assert {row["id"] for row in download(page)} == {"2", "3"}

    press(page, "Undo")
    expect(page.locator("#targets strong")).to_have_text(["Target 1", "Target 2", "Target 3"])
    assert rows_of(download(page), "1") == rows_of(before, "1")
    play_to(page, 5)
    assert keys_of(download(page)) == [(number, id) for number in range(6) for id in "123"]


def test_a_correction_can_be_undone_and_redone(page, tracked):
    seek(page, 4)
    correct(page, 1, ELSEWHERE)
    play_to_end(page)
    corrected = download(page)
    page.keyboard.press("Control+z")
    expect(button(page, "Redo")).to_be_enabled()
    assert download(page) == tracked != corrected
    press(page, "Redo")
    assert download(page) == corrected


def test_an_ended_target_keeps_its_earlier_boxes_and_can_go_on(page, tracked):
    seek(page, 4)
    press(page, "End target 1")
    play_to_end(page)
    assert rows_of(download(page), "1") == rows_of(tracked, "1")[:5]
    seek(page, 4)
    press(page, "Continue target 1")
    play_to_end(page)
    assert keys_of(download(page)) == EVERY_ROW


def test_a_box_over_a_neighbour_can_be_a_new_target(page):
    drag(page, (100, 100, 100, 100))
    drag(page, (115, 105, 100, 100))
    press(page, "Play")  # does not answer for the user
    expect(page.locator("#play")).to_have_text("Play")
    press(page, "New target")
    boxes = [pytest.approx(box, abs=2) for box in [(100, 100, 100, 100), (115, 105, 100, 100)]]
    assert [box_of(row) for row in download(page)] == boxes


@pytest.mark.parametrize("announced", [False, True])
def test_a_tight_box_in_a_loose_one_can_be_its_correction(page, announced):
    drag(page, (100, 100, 300, 300))
    if announced:
        correct(page, 1, (130, 130, 60, 60))
    else:
        drag(page, (130, 130, 60, 60))
        press(page, "Correct target 1")
    (row,) = download(page)
    assert (row["id"], box_of(row)) == ("1", pytest.approx((130, 130, 60, 60), abs=2))


def test_a_box_anywhere_can_be_meant_for_a_target_that_is_out_of_sight(page, tmp_path):
    open_file(page, write_video(tmp_path / "clip.mp4", hiding(8, hidden=range(4, 8))))
    drag(page, STILL.truth[0])
    play_to_end(page)
    drag(page, ELSEWHERE)
    press(page, "Correct target 1")
    assert keys_of(download(page)) == [(number, "1") for number in range(8)]


def test_going_from_both_trackers_to_one_keeps_that_ones_boxes(page):
    choose(page, "Tracker", "Both, side by side")
    expect(page.locator(".stage-name")).to_have_text(["FSSL-CT", "Sparse-PF"])
    drag(page, balloons(page)[0])
    play_to(page, 6)
    both = download(page)
    assert [row["tracker"] for row in both] == ["fssl-ct", "sparse-pf"] * 7
    assert box_of(both[-2]) != box_of(both[-1])

    choose(page, "Tracker", "Sparse-PF")
    assert box_on_screen(page, ".box[data-id]") == pytest.approx(box_of(both[-1]), abs=0.01)
    play_to(page, 7)
    rows = download(page)
    assert rows[:-1] == both[1::2]
    assert is_on(rows[-1], box_of(both[-1]))

    press(page, "Undo")
    expect(page.get_by_role("combobox", name="Tracker")).to_have_value("fssl-ct sparse-pf")
    assert download(page)[:14] == both


def test_another_tracker_replaces_only_what_follows(page, tracked):
    seek(page, 9)
    choose(page, "Tracker", "Sparse-PF")
    seek(page, 0)
    play_to_end(page)
    rows = download(page)
    assert rows[:20] == tracked[:20]
    assert [row["tracker"] for row in rows[20:]] == ["sparse-pf"] * 12


def test_another_source_asks_first_unless_the_work_is_downloaded(page, video):
    drag(page, balloons(page)[0])
    for leave in (lambda: press(page, "Sample"), lambda: choose_file(page, video)):
        leave()
        press(page, "Keep working")
        expect(page.locator("#targets li")).to_have_count(1)
    download(page)
    open_file(page, video)
    expect(page.locator("#targets li")).to_have_count(0)


def test_leaving_the_page_warns_and_the_reference_opens_beside_it(page):
    drag(page, balloons(page)[0])
    with page.expect_popup() as opened:
        page.get_by_role("link", name="API reference").click()
    opened.value.close()
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    expect(page.locator("#targets li")).to_have_count(1)


def test_the_menus_name_the_tracker_that_runs_after_going_back(page, server_url):
    choose(page, "Tracker", "Sparse-PF")
    choose(page, "Preset", "Paper")
    page.goto(f"{server_url}/healthz")
    page.go_back(wait_until="commit")
    play_to(page, 1, start="See an example")
    last = download(page)[-1]
    assert [menu.input_value() for menu in page.get_by_role("combobox").all()] == [
        last["tracker"],
        last["preset"],
    ]
