import base64

import pytest

from keepsight_service.server import Settings, running
from tests.support.wire import ask, receive, stream

KEY = "s3cret/key?"
STREAM = "/v1/stream?box=1,1,20,20"


@pytest.fixture(scope="module")
def locked_url():
    with running(Settings(port=0, api_key=KEY)) as url:
        yield url


@pytest.mark.parametrize("path", ["/v1/trackers", "/metrics", "/docs", "/openapi.json"])
def test_the_key_guards_all_but_health_checks_and_the_page(connect_to, locked_url, path):
    http = connect_to(locked_url)
    assert http.get(path).json()["code"] == "unauthorized"
    assert http.get(path, headers={"authorization": "Bearer wrong"}).status_code == 401
    assert http.get(path, headers={"authorization": f"Bearer {KEY}"}).status_code == 200


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/", "/page/keepsight.js"])
def test_health_checks_and_the_page_need_no_key(connect_to, locked_url, path):
    assert connect_to(locked_url).get(path).status_code == 200


def test_a_key_may_end_in_a_byte_that_latin_1_takes_for_a_space(serve, connect_to):
    headers = {"authorization": "Bearer voilà".encode()}
    assert connect_to(serve(api_key="voilà")).get("/v1/trackers", headers=headers).is_success


def test_a_browser_can_give_the_key_as_a_password_for_the_docs_alone(connect_to, locked_url):
    http = connect_to(locked_url)
    assert http.get("/docs").headers["www-authenticate"].startswith("Basic")
    assert http.get("/openapi.json", auth=("", KEY)).status_code == 200
    assert http.get("/v1/trackers", auth=("", KEY)).status_code == 401


def test_a_browser_gives_a_stream_the_key_as_a_subprotocol(locked_url, clip):
    offered = ["keepsight", "bearer." + base64.urlsafe_b64encode(KEY.encode()).decode().rstrip("=")]
    with stream(locked_url, STREAM, subprotocols=offered) as socket:
        assert socket.subprotocol == "keepsight"
        assert ask(socket, clip.jpegs[0])["type"] == "session"


@pytest.mark.parametrize("offered", [None, ["keepsight", "bearer.AAAA"], ["keepsight", "bearer.A"]])
def test_a_stream_without_the_key_is_refused(locked_url, offered):
    with stream(locked_url, STREAM, subprotocols=offered) as socket:
        assert receive(socket)["code"] == "unauthorized"


@pytest.mark.parametrize("origin", ["https://other.example", "http://127.0.0.1:1", "null"])
def test_another_websites_page_is_refused(server_url, http, origin):
    assert (
        http.post("/v1/sessions", headers={"origin": origin}).json()["code"] == "forbidden_origin"
    )
    with stream(server_url, STREAM, origin=origin) as socket:
        assert receive(socket)["code"] == "forbidden_origin"


def test_the_servers_own_page_is_allowed(server_url, http):
    assert http.get("/v1/trackers", headers={"origin": server_url}).status_code == 200


def test_an_allowed_origin_gets_cors(serve, connect_to):
    http = connect_to(serve(api_key=KEY, allowed_origins="https://App.example/, https://b.example"))
    origin = {"origin": "https://app.example"}
    preflight = http.options(
        "/v1/sessions", headers=origin | {"access-control-request-method": "POST"}
    )
    response = http.get("/v1/trackers", headers=origin | {"authorization": f"Bearer {KEY}"})
    for answer in (preflight, response):
        assert answer.status_code == 200
        assert answer.headers["access-control-allow-origin"] == "https://app.example"


@pytest.mark.parametrize(
    ("settings", "host", "status"),
    [
        ({}, "rebound.example", 403),
        ({}, "localhost:8000", 200),
        ({}, "[::1]:8000", 200),
        ({"allowed_hosts": "tracker.example"}, "Tracker.example:443", 200),
        ({"allowed_hosts": "tracker.example:8000"}, "tracker.example:8000", 200),
        ({"api_key": KEY}, "any.example", 200),
        ({"api_key": KEY, "allowed_hosts": "tracker.example"}, "any.example", 403),
    ],
)
def test_the_host_header_is_checked(serve, connect_to, settings, host, status):
    headers = {"host": host, "authorization": f"Bearer {KEY}"}
    assert connect_to(serve(**settings)).get("/v1/trackers", headers=headers).status_code == status


def test_only_the_pages_own_files_are_served(http):
    assert http.get("/page/..%2Fapp.py").status_code == 404
