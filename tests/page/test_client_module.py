"""keepsight.js, as users import it in their own pages."""

import pytest

from keepsight.evaluation.metrics import overlaps
from tests.page.user import balloons, box_of

PRELUDE = """
const { Session } = await import(`${server}/page/keepsight.js`);
const { drawSample, sampleBoxes } = await import("/page/sample.js");
const frame = (number) => drawSample(number / 30);
const box = Object.values(sampleBoxes(0)[0]);
"""


@pytest.fixture
def run(page, server_url):
    def evaluate(script, server=server_url, data=None):
        program = f"async ([server, data]) => {{ {PRELUDE} {script} }}"
        return page.evaluate(program, [server, data])

    return evaluate


def test_image_files_give_the_boxes_of_the_library(run, clip):
    script = """
        const [first, ...rest] = data.jpegs.map((bytes) => new Blob([Uint8Array.from(bytes)]));
        const session = await Session.open(first, [data.box]);
        return Promise.all(rest.map((jpeg) => session.update(jpeg)));
    """
    results = run(script, data={"box": list(clip.box), "jpegs": list(map(list, clip.jpegs[:5]))})
    assert [box_of(result["targets"][0]["box"]) for result in results] == clip.jpeg_boxes[:4]


def test_sends_only_the_window_of_a_picture(run, page):
    script = """
        const sizes = [];
        const { send } = WebSocket.prototype;
        WebSocket.prototype.send = function (blob) {
            sizes.push(blob.size);
            send.call(this, blob);
        };
        return [await (await Session.open(frame(0), [box])).update(frame(1)), sizes];
    """
    result, (whole, part) = run(script)
    assert part < 0.6 * whole
    assert overlaps([box_of(result["targets"][0]["box"])], balloons(page, 1 / 30)[:1]) > 0.7


def test_a_window_that_proves_too_small_is_replaced(run):
    script = """
        const session = await Session.open(frame(0), [box]);
        session.latest.window = { x: 0, y: 0, width: 16, height: 16 };
        return session.update(frame(3), { elapsed: 3, timestamp: 0.1 });
    """
    result = run(script)
    assert (result["seq"], result["timestamp"]) == (3, 0.1)


def test_a_refused_frame_leaves_the_session_usable(run):
    script = """
        const session = await Session.open(frame(0), { balloon: box });
        const code = await session.update(new Blob(["junk"])).catch((error) => error.code);
        const { seq, targets } = await session.update(frame(1));
        return [code, seq, targets[0].id];
    """
    assert run(script) == ["invalid_frame", 1, "balloon"]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"apiKey": "wrong"}, "unauthorized"),
        ({"apiKey": "right", "tracker": "csrt"}, "unknown_tracker"),
        ({"apiKey": "right", "params": {"colour": 1}}, "invalid_parameter"),
    ],
)
def test_a_refusal_to_open_has_its_code(browser, serve, options, code):
    page = browser.new_page()
    page.goto(serve(api_key="right"))
    script = """async (options) => {
        const { Session } = await import("/page/keepsight.js");
        const frame = document.querySelector("canvas");
        return Session.open(frame, [[9, 9, 50, 50]], options).catch((error) => error.code);
    }"""
    assert page.evaluate(script, options) == code
    page.close()


def test_a_closed_session_says_so(run):
    script = """
        const session = await Session.open(frame(0), [box]);
        await session.close();
        return session.update(frame(1)).catch((error) => error.code);
    """
    assert run(script) == "disconnected"


def test_an_allowed_website_can_import_it(browser, server_url, serve):
    server = serve(allowed_origins=server_url, api_key="right")
    page = browser.new_page()
    page.goto(f"{server_url}/healthz")  # any document of another origin
    script = """async (server) => {
        const { Session } = await import(`${server}/page/keepsight.js`);
        const frame = new OffscreenCanvas(99, 99);
        frame.getContext("2d").fillRect(20, 20, 30, 30);
        const session = await Session.open(frame, [[9, 9, 50, 50]], { apiKey: "right" });
        return (await session.update(frame)).seq;
    }"""
    assert page.evaluate(script, server) == 1
    page.close()
