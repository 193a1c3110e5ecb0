"""keepsight.js with a detector, in a session that began with a target of the caller's."""

import pytest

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
