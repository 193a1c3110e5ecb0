"""keepsight.js, as users import it in their own pages."""

import itertools
import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from keepsight.evaluation.metrics import overlaps
from tests.page.user import balloons, box_of
from tests.page.videos import CURTAIN, write_video
from tests.support.programs import free_port
from tests.support.refusals import refuse_frames
from tests.support.servers import metric

MANUAL = Path(__file__).parents[2] / "docs/web-page.md"

PRELUDE = """
const { Session, watch } = await import(`${server}/page/keepsight.js`);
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


@pytest.fixture
def website(tmp_path):
    """The URL of someone's own site, which serves `tmp_path` and has a clip.mp4."""
    write_video(
        tmp_path / "clip.mp4", [CURTAIN.repeat(2, 0).repeat(2, 1)] * 30, movflags="faststart"
    )
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_manuals_example_runs_to_its_end(browser, serve, website, tmp_path):
    url = serve(allowed_origins=website)
    (example,) = re.findall(r"```html\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    (tmp_path / "index.html").write_text(example.replace("http://127.0.0.1:8000", url))
    page = browser.new_page()
    lines, problems = [], []
    page.on("console", lambda line: line.type == "log" and lines.append(line.text))
    page.on("pageerror", lambda error: problems.append(error))
    with page.expect_response(lambda it: it.request.method == "DELETE", timeout=90_000) as closed:
        page.goto(website)
    assert (closed.value.status, problems, metric(url, "keepsight_sessions")) == (204, [], 0)
    assert page.evaluate("document.querySelector('video').ended")
    assert {line.split()[-1] for line in lines} == {"tracking"}
    page.close()


def boxes_of_jpegs(run, clip):
    script = """
        const [first, ...rest] = data.jpegs.map((bytes) => new Blob([Uint8Array.from(bytes)]));
        const session = await Session.open(first, [data.box]);
        return Promise.all(rest.map((jpeg) => session.update(jpeg)));
    """
    results = run(script, data={"box": list(clip.box), "jpegs": list(map(list, clip.jpegs[:5]))})
    return [box_of(result["targets"][0]["box"]) for result in results]


def test_image_files_give_the_boxes_of_the_library(run, clip):
    assert boxes_of_jpegs(run, clip) == clip.jpeg_boxes[:4]


def test_sends_only_the_window_of_a_picture(run, page):
    script = """
        const sizes = [];
        const { send } = WebSocket.prototype;
        WebSocket.prototype.send = function (bytes) {
            sizes.push(bytes.length);
            send.call(this, bytes);
        };
        return [await (await Session.open(frame(0), [box])).update(frame(1)), sizes];
    """
    result, (whole, part) = run(script)
    assert part < min(whole / 4, 8000)
    assert overlaps([box_of(result["targets"][0]["box"])], balloons(page, 1 / 30)[:1]) > 0.7


def test_targets_far_apart_travel_as_parts_of_their_own(run):
    script = """
        const wide = (number) => {
            const canvas = new OffscreenCanvas(3000, 2000);
            canvas.getContext("2d").drawImage(frame(number), 0, 0);
            canvas.getContext("2d").drawImage(frame(number), 2000, 1400);
            return canvas;
        };
        const far = [box[0] + 2000, box[1] + 1400, box[2], box[3]];
        const session = await Session.open(wide(0), [box, far]);
        const sent = [];
        const { send } = WebSocket.prototype;
        WebSocket.prototype.send = function (bytes) {
            sent.push(bytes.length);
            send.call(this, bytes);
        };
        await session.update(wide(1));
        const { targets } = await session.update(wide(3), { elapsed: 2 });
        return [sent, targets.map((target) => target.box), sampleBoxes(3 / 30)[0]];
    """
    sent, (near, far), truth = run(script)
    assert (len(sent), max(sent) < 24_000) == (2, True)
    assert near == pytest.approx(truth, abs=6)
    assert far == pytest.approx(truth | {"x": truth["x"] + 2000, "y": truth["y"] + 1400}, abs=6)


def test_a_window_that_proves_too_small_is_replaced(run):
    script = """
        const session = await Session.open(frame(0), [box]);
        Object.assign(session.latest.windows[0], { width: 9, height: 9, columns: 9, rows: 9 });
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


def test_a_frame_that_gets_a_503_is_sent_again_in_its_turn(run, clip, monkeypatch):
    refuse_frames(monkeypatch, itertools.cycle([True, True, False, False]))
    assert boxes_of_jpegs(run, clip) == clip.jpeg_boxes[:4]


def test_a_lasting_503_is_thrown_by_its_own_code(run, monkeypatch):
    refuse_frames(monkeypatch, itertools.repeat(True), "server_full")
    assert run("""
        const session = await Session.open(frame(0), [box], { retrySeconds: 0.2 });
        return [await session.update(frame(1)).catch((error) => error.code), session.connected];
    """) == ["server_full", True]


def test_opening_and_watching_wait_for_room(visit, serve):
    script = """async () => {
        const { Session, watch } = await import("/page/keepsight.js");
        const frame = document.querySelector("canvas");
        const open = (options) => Session.open(frame, [[9, 9, 50, 50]], options);
        const [first, second] = [await open(), await open()];
        const brief = { retrySeconds: 0.2 };
        const refused = [open(brief), watch(first.id, brief).next()];
        const codes = await Promise.all(refused.map((each) => each.catch((error) => error.code)));
        setTimeout(() => second.close(), 300);
        const third = await open();
        setTimeout(() => third.close(), 300);
        return [codes, (await watch(first.id).next()).value.seq];
    }"""
    assert visit(serve(max_connections=2)).evaluate(script) == [["server_full"] * 2, 0]


@pytest.mark.parametrize(
    ("form", "code"),
    [
        ("http://me:hunter2@{}/hunter2", "disconnected"),
        ("http://{}?token=hunter2", "invalid_parameter"),
        ("me:hunter2@{}", "invalid_parameter"),
    ],
)
def test_no_error_has_a_secret_of_the_servers_url(run, form, code):
    script = """
        const tries = [Session.open(frame(0), [box], data), watch("any", data).next()];
        return Promise.all(tries.map((each) => each.catch((it) => [it.code, it.message])));
    """
    errors = run(script, data={"server": form.format(f"127.0.0.1:{free_port()}")})
    assert [(given, "hunter2" in message) for given, message in errors] == [(code, False)] * 2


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


def test_a_paused_frame_can_be_corrected(run):
    script = """
        const session = await Session.open(frame(0), [box]);
        await session.update(frame(1));
        return session.update(frame(1), { elapsed: 0, set: { 0: [9, 9, 50, 50] } });
    """
    result = run(script)
    assert (result["seq"], box_of(result["targets"][0]["box"])) == (1, (9, 9, 50, 50))


def test_an_expired_session_says_so(visit, serve):
    url = serve(idle_seconds=1)
    page = visit(url)
    page.evaluate("""async () => {
        const { Session } = await import("/page/keepsight.js");
        window.frame = document.querySelector("canvas");
        window.session = await Session.open(frame, [[9, 9, 50, 50]]);
    }""")
    page.wait_for_function("() => !session.connected")
    for _ in range(2):
        assert page.evaluate("session.update(frame).catch((it) => it.code)") == "session_not_found"


def test_closing_frees_the_session_whatever_the_key(visit, serve):
    page = visit(serve(api_key="añejo☃"))
    script = """async (apiKey) => {
        const { Session } = await import("/page/keepsight.js");
        const frame = document.querySelector("canvas");
        await (await Session.open(frame, [[9, 9, 50, 50]], { apiKey })).close();
    }"""
    with page.expect_response(lambda it: it.request.method == "DELETE") as closed:
        page.evaluate(script, "añejo☃")
    assert closed.value.status == 204


@pytest.mark.parametrize(
    ("tag", "address", "cause"),
    [
        ("video", "{site}/clip.mp4", "another origin"),
        ("video", "{site}/missing.mp4", "cannot load"),
        ("video", None, "cannot load"),
        ("img", "{site}/missing.png", "cannot load"),
    ],
)
def test_an_unreadable_frame_is_refused_with_its_cause(
    browser, server_url, website, tag, address, cause
):
    page = browser.new_page()
    page.goto(f"{server_url}/healthz")  # a document that may load from other origins
    script = """async ([tag, address]) => {
        const { Session } = await import("/page/keepsight.js");
        const bad = Object.assign(document.createElement(tag), address && { src: address });
        const good = new OffscreenCanvas(320, 240);
        good.getContext("2d").fillRect(20, 20, 30, 30);
        const { name, code, message } = await Session.open(bad, [[9, 9, 50, 50]]).catch((it) => it);
        const session = await Session.open(good, [[9, 9, 50, 50]]);
        const again = await session.update(bad).catch((it) => it.code);
        return [name, code, again, (await session.update(good)).seq, message];
    }"""
    *outcome, message = page.evaluate(script, [tag, address and address.format(site=website)])
    assert outcome == ["KeepsightError", "invalid_frame", "invalid_frame", 1]
    assert cause in message
    page.close()


def test_a_detector_beside_the_frames_starts_a_target_where_it_is_now(run):
    before, targets, truth = run("""
        const session = await Session.open(frame(0), null, { server });
        let answer;
        const answered = new Promise((resolve) => (answer = resolve));
        const boxes = [new Float32Array(Object.values(sampleBoxes(1 / 30)[0]))];
        session.detectWith(() => answered.then(() => ({ boxes, labels: ["<b>"] })));
        for (let number = 1; number < 8; number++) await session.update(frame(number));
        const before = session.latest.targets;
        answer();
        while (!session.latest.targets.length && session.latest.seq < 30) {
            await session.update(frame(session.latest.seq + 1));
        }
        await session.close();
        return [before, session.latest.targets, sampleBoxes(session.latest.seq / 30)[0]];
    """)
    assert (before, [each["label"] for each in targets]) == ([], ["<b>"])
    assert targets[0]["box"] == pytest.approx(truth, abs=8)


def test_a_watch_yields_each_result_and_ends_with_the_session(run):
    assert run("""
        const session = await Session.open(frame(0), [box]);
        const seen = [];
        for await (const { seq } of watch(session.id)) {
            seen.push(seq);
            await (seq < 3 ? session.update(frame(seq + 1)) : session.close());
        }
        return seen;
    """) == [0, 1, 2, 3]


def test_a_busy_watcher_gets_the_newest_result(run):
    assert run("""
        const session = await Session.open(frame(0), [box]);
        const [busy, keen] = [watch(session.id), watch(session.id)];
        await Promise.all([busy.next(), keen.next()]);
        for (let number = 1; number < 6; number++) await session.update(frame(number));
        await session.close();
        for await (const _ of keen);
        return (await Array.fromAsync(busy)).map(({ seq }) => seq);
    """) in ([5], [4, 5])


def test_a_watch_reconnects_and_repeats_nothing(run):
    assert run("""
        const session = await Session.open(frame(0), [box]);
        const sockets = [];
        const reopened = Promise.withResolvers();
        window.WebSocket = class extends WebSocket {
            constructor(...given) {
                super(...given);
                if (sockets.push(this) === 2) this.onmessage = reopened.resolve;
            }
        };
        const results = watch(session.id);
        await results.next();
        sockets[0].close();
        const next = results.next();
        await reopened.promise;
        await session.update(frame(1));
        const { seq } = (await next).value;
        await results.return();
        return [seq, sockets.map((socket) => socket.readyState >= socket.CLOSING)];
    """) == [1, [True, True]]


def test_a_signal_ends_a_watch_that_is_waiting(run):
    assert run("""
        const session = await Session.open(frame(0), [box]);
        const control = new AbortController();
        const results = watch(session.id, { signal: control.signal });
        await results.next();
        const next = results.next();
        control.abort();
        return (await next).done;
    """)


def test_a_watch_needs_the_key_and_a_session(visit, serve):
    script = """async () => {
        const { watch } = await import("/page/keepsight.js");
        const refusal = (apiKey) => watch("gone", { apiKey }).next().catch((error) => error.code);
        return Promise.all(["wrong", "right"].map(refusal));
    }"""
    assert visit(serve(api_key="right")).evaluate(script) == ["unauthorized", "session_not_found"]
