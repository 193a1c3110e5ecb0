"""What a person does on the page. Boxes are in pixels of the video."""

import csv

from playwright.sync_api import expect


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def corners_on_screen(page, box):
    canvas = page.locator("canvas").first
    area = canvas.bounding_box()
    scale = area["width"] / canvas.evaluate("canvas => canvas.width")
    x, y, width, height = (scale * value for value in box)
    return (area["x"] + x, area["y"] + y), (area["x"] + x + width, area["y"] + y + height)


def drag(page, box):
    start, end = corners_on_screen(page, box)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def watch(page, seconds=0.5):
    """Wait until the video has moved on by this much."""
    clock = page.locator("#clock")
    goal = _seconds(clock.inner_text()) + seconds
    for _ in range(400):
        if _seconds(clock.inner_text()) >= goal:
            return
        page.wait_for_timeout(50)
    raise AssertionError(f"the video stands still: {page.locator('#error').inner_text()}")


def _seconds(clock):
    minutes, seconds = clock.split(" / ")[0].split(":")
    return 60 * int(minutes) + float(seconds)


def play(page, seconds=0.5):
    press(page, "Play")
    watch(page, seconds)
    press(page, "Pause")
    expect(page.locator("#play")).to_have_text("Play")


def choose_file(page, path):
    with page.expect_file_chooser() as chooser:
        press(page, "Video file")
    chooser.value.set_files(path)


def download(page):
    with page.expect_download() as started:
        press(page, "Download CSV")
    return list(csv.DictReader(started.value.path().read_text().splitlines()))


def box_of(row):
    return tuple(float(row[name]) for name in ("x", "y", "width", "height"))


def balloons(page, seconds=0):
    """The true boxes in the sample."""
    script = "async (time) => (await import('/page/sample.js')).sampleBoxes(time)"
    return [box_of(box) for box in page.evaluate(script, float(seconds))]
