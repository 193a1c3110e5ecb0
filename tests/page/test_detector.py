"""keepsight.js with a detector, in a session that began with a target of the caller's."""

import pytest

from keepsight_service.protocol import unpack

SCRIPT = """async (server) => {
    const { Session } = await import(`${server}/page/keepsight.js`);
    const { drawSample, sampleBoxes } = await import("/page/sample.js");
    const frame = (number) => drawSample(number / 30);
    const box = (number, which) => Object.values(sampleBoxes(number / 30)[which]);
    const session = await Session.open(frame(0), { own: box(0, 1) }, { server });
    let answer;
    const answered = new Promise((resolve) => (answer = resolve));
    const found = { boxes: [box(1, 0)], labels: new BigInt64Array([7n]) };
    session.detectWith(() => answered.then(() => found));
    while (session.latest.targets.length < 2 && session.latest.seq < 30) {
        await session.update(frame(session.latest.seq + 1));
        if (session.latest.seq === 8) answer();
    }
    await session.close();
    return [session.latest.targets[1], sampleBoxes(session.latest.seq / 30)[0]];
}"""


def test_the_first_late_answer_starts_a_target_where_it_is_now(page, server_url):
    target, truth = page.evaluate(SCRIPT, server_url)
    assert (target["label"], target["box"]) == ("7", pytest.approx(truth, abs=8))


def test_a_frame_with_detections_goes_shrunk(page, server_url):
    script = """async (server) => {
        const { Session } = await import(`${server}/page/keepsight.js`);
        const { drawSample, sampleBoxes } = await import("/page/sample.js");
        const boxes = (number) => sampleBoxes(number / 30).map(Object.values);
        const session = await Session.open(drawSample(0), null, { server });
        const detections = { boxes: boxes(1) };
        const result = await session.update(drawSample(1 / 30), { detections });
        await session.close();
        return [result.targets.map((each) => Object.values(each.box)), boxes(1)];
    }"""
    sent = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda data: sent.append(data)))
    found, truth = page.evaluate(script, server_url)
    assert sorted(found) == [pytest.approx(box, abs=1) for box in sorted(truth)]
    header = unpack(sent[-1]).header
    assert header.parts[0].columns < header.parts[0].width
