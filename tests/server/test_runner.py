import json
import re
import threading

import pytest
from pydantic import ValidationError

import keepsight
from keepsight_service.server import Settings, runner, running
from tests.support.programs import free_port, wait_until
from tests.support.servers import ServerProcess
from tests.support.wire import ask, open_session, receive, stream


def test_a_server_is_alive_but_not_ready_until_its_kernels_are(serve, connect_to, monkeypatch):
    compiled, port = threading.Event(), free_port()
    began = threading.Event()
    monkeypatch.setattr(keepsight, "warm_up", lambda: (began.set(), compiled.wait(20)))
    starting = threading.Thread(target=lambda: serve(port=port))
    starting.start()
    began.wait(20)
    http = connect_to(f"http://127.0.0.1:{port}")
    assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    compiled.set()
    starting.join()
    assert http.head("/readyz").status_code == 200


def test_a_port_in_use_is_one_clear_error(http):
    with (
        pytest.raises(keepsight.KeepsightError, match="in use"),
        running(Settings(port=http.base_url.port)),
    ):
        pass


def test_beyond_loopback_a_key_is_generated_and_printed_once(
    serve, connect_to, monkeypatch, capsys
):
    monkeypatch.setattr(runner, "is_loopback", lambda _: False)
    http = connect_to(serve())
    (key,) = re.findall(r"API key.*: (\S+)", capsys.readouterr().out)
    assert http.get("/v1/trackers").status_code == 401
    assert http.get("/v1/trackers", headers={"authorization": f"Bearer {key}"}).status_code == 200
    assert connect_to(serve(auth=False)).get("/v1/trackers").status_code == 200


def test_settings_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("KEEPSIGHT_ALLOWED_HOSTS", "a.example, b.example")
    monkeypatch.setenv("KEEPSIGHT_API_KEY", "from-a-file\n")
    monkeypatch.setenv("KEEPSIGHT_REDIS", "")
    settings = Settings()
    assert (settings.allowed_hosts, settings.redis) == (["a.example", "b.example"], None)
    assert settings.api_key.get_secret_value() == "from-a-file"


@pytest.mark.parametrize("url", ["user:hunter2@host", "redis://user:hunter2/@host"])
def test_a_bad_redis_url_is_refused_without_showing_its_password(url):
    with pytest.raises(ValidationError, match="redis://") as caught:
        Settings(redis=url)
    assert "hunter2" not in str(caught.value)


def test_sigterm_drains_and_logs_are_json_without_secrets(connect_to, clip):
    with ServerProcess(api_key="hunter2", drain_seconds=1, log_level="debug") as server:
        http, key = connect_to(server.url), {"authorization": "Bearer hunter2"}
        http.get("/v1/trackers?key=hunter2")
        http.headers.update(key)
        path = open_session(http, clip)
        with stream(server.url, f"{path}/stream", additional_headers=key) as socket:
            server.process.terminate()
            wait_until(lambda: http.get("/readyz").json() == {"status": "draining"})
            assert ask(socket, clip.jpegs[1])["seq"] == 1
            assert receive(socket)["code"] == "shutting_down"
        assert server.process.wait(20) == 0
        log = server.output()
    events = [json.loads(line) for line in log.splitlines()]
    assert {"ready", "session opened", "request", "stopped"} <= {event["event"] for event in events}
    assert "error" not in {event["level"] for event in events}
    assert "hunter2" not in log
    assert path.rpartition("/")[2] not in log


def test_the_warnings_of_image_codecs_stay_out_of_the_log(connect_to, clip):
    padded = clip.jpegs[0][:-2] + b"padding, as webcams add" + clip.jpegs[0][-2:]
    with ServerProcess() as server:
        opened = connect_to(server.url).post("/v1/sessions?box=9,9,40,40", content=padded)
        assert opened.status_code == 201
        log = server.output()
    assert "session opened" in [json.loads(line)["event"] for line in log.splitlines()]
