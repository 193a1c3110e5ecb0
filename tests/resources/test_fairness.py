"""Heavy work on every worker leaves a camera its turns."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.clips import encoded
from tests.support.wire import box_in, open_session


@pytest.mark.parametrize("heavy", ["targets", "pixels"])
def test_a_camera_is_tracked_while_heavy_sessions_hold_their_workers(
    serve, connect_to, clip, held_steps, heavy
):
    http = connect_to(serve(workers=1))
    camera = open_session(http, clip)
    query, image = clip.query | {"seed": 1}, clip.jpegs[1]
    if heavy == "targets":
        costly = {"tracker": "sparse-pf", "preset": "paper", "params": '{"particles": 2400}'}
        query |= costly | {"box": [clip.query["box"]] * 32}
    else:
        image = encoded(np.zeros((2400, 2400, 3), np.uint16), ".png")
    paths = [
        http.post("/v1/sessions", params=query, content=clip.jpegs[0]).headers["location"]
        for _ in range(2)
    ]
    with ThreadPoolExecutor() as pool:
        with held_steps(lambda session: session.config.seed == 1) as entered:
            replies = [pool.submit(http.post, f"{path}/frames", content=image) for path in paths]
            assert entered.acquire(timeout=20)
            results = [http.post(f"{camera}/frames", content=jpeg) for jpeg in clip.jpegs[1:6]]
            open_session(http, clip)
        assert [reply.result().json()["seq"] for reply in replies] == [1, 1]
    assert [box_in(result.json()) for result in results] == clip.jpeg_boxes[:5]
