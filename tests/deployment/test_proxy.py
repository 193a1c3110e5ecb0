import json

import cv2
import httpx
import pytest
from websockets.sync.client import connect

from tests.support.clips import encoded
from tests.support.uploaders import UPLOADERS


def test_frames_over_http_give_the_boxes_of_the_library(cluster, clip):
    with httpx.Client(base_url=cluster.url) as http:
        session = http.post("/v1/sessions", params=clip.query, content=clip.jpegs[0]).json()
        route = f"/v1/sessions/{session['id']}/frames"
        results = [http.post(route, content=jpeg).json() for jpeg in clip.jpegs[1:]]
    assert [tuple(result["targets"][0]["box"].values()) for result in results] == clip.jpeg_boxes


@pytest.mark.parametrize("upload", UPLOADERS)
def test_clients_that_offer_http2_post_frames(cluster, clip, tmp_path, upload):
    assert upload(cluster.url, clip, tmp_path) == clip.jpeg_boxes[0]


def test_an_uncompressed_4k_frame_passes(cluster, clip):
    frame = encoded(cv2.resize(clip.frames[0], (3840, 2160)), ".bmp")
    response = httpx.post(f"{cluster.url}/v1/sessions", params=clip.query, content=frame)
    assert (response.status_code, response.json()["width"]) == (201, 3840)


def test_the_page_may_stream_from_the_origin_of_the_proxy(cluster, clip):
    url = f"{cluster.url.replace('http', 'ws')}/v1/stream?box={clip.query['box']}"
    with connect(url, origin=cluster.url, subprotocols=["keepsight"]) as socket:
        socket.send(clip.jpegs[0])
        assert json.loads(socket.recv())["type"] == "session"
