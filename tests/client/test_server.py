"""A server's URL is named only by its scheme, host and port."""

import logging
import traceback
from base64 import b64encode

import pytest

from keepsight import KeepsightError
from keepsight.errors import ParameterError
from keepsight_service.client import Client
from keepsight_service.client.server import Server
from keepsight_service.load.plan import Plan
from tests.support.programs import free_port

SECRET = "hunter2"


def printed(caught):
    return "".join(traceback.format_exception(caught.value)) + repr(caught.value)


@pytest.mark.parametrize(
    "form",
    [
        "http://me:{secret}@{host}",
        " me:{secret}@{host}/ ",
        "http://me@a.b:x@{secret}@{host}",
        "http://{host}/{secret}/keepsight",
    ],
)
@pytest.mark.parametrize("listening", [False, True])
def test_no_error_or_log_has_a_secret(driver_type, serve, clip, caplog, form, listening):
    host = serve(api_key="key")[7:] if listening else f"127.0.0.1:{free_port()}"
    url = form.format(secret=SECRET, host=host)
    caplog.set_level(logging.DEBUG)
    with pytest.raises(KeepsightError) as opening:
        driver_type(url, clip.jpegs[0], clip.box)
    with pytest.raises(KeepsightError) as watching:
        next(Client(url, SECRET).watch("any"))
    ours = [each.getMessage() for each in caplog.records if not each.name.startswith("uvicorn")]
    assert SECRET not in f"{printed(opening)} {printed(watching)} {ours} {Plan(server=url)}"
    assert listening or f"at http://{host}:" in str(opening.value)


@pytest.mark.parametrize(
    "form",
    [
        "rtsp://me:{}@localhost",
        "http://localhost?token={}",
        "http://me:{}",
        "http://me:12/{}@localhost",
        "http://me:12#{}@localhost",
        "http:/me:{}@localhost",
        "http://me:{}@localhost:99999",
    ],
)
def test_a_bad_url_is_refused_and_not_quoted(form):
    with pytest.raises(ParameterError, match="URL must be like") as caught:
        Client(form.format(SECRET))
    assert SECRET not in printed(caught)


def test_a_urls_password_goes_to_the_proxy_on_requests_and_streams():
    server = Server("http://me:p%40ss@localhost/behind", None, 1)
    expected = {"Authorization": f"Basic {b64encode(b'me:p@ss').decode()}"}
    stream = server.websocket_arguments("id", "watch")
    assert server.http_arguments()["headers"] == stream["additional_headers"] == expected
    assert stream["uri"] == "ws://localhost/behind/v1/sessions/id/watch"
