"""A Redis URL that is wrong is explained, and its password is never printed."""

import socket
import subprocess
import sys
import traceback

import pytest

from keepsight import KeepsightError
from keepsight_service.server import Settings
from tests.support.servers import RedisProcess


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("ssl=true", "ssl"),
        ("db=one", "db"),
        ("decode_responses=1", "decode"),
        ("protocol=9", "proto"),
    ],
)
def test_a_bad_option_in_the_url_is_named(query, named):
    with pytest.raises(ValueError, match=named) as caught:
        Settings(redis=f"redis://:hunter2@127.0.0.1:1?{query}")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:wrong@127.0.0.1:{}", "password"),
        ("redis://127.0.0.1:{}", "(?i)auth"),
        ("redis://:right@127.0.0.1:{}/99", "DB index"),
    ],
)
def test_a_url_that_redis_refuses_stops_the_start(serve, redis_server, url, cause):
    redis_server.command("CONFIG", "SET", "requirepass", "right")
    with pytest.raises(KeepsightError, match=cause):
        serve(redis=url.format(redis_server.port))


@pytest.mark.parametrize(("suffix", "named"), [("?ssl=true", "'ssl'"), ("/99", "DB index")])
def test_the_command_stops_with_one_line(redis_server, suffix, named):
    command = [
        "-m",
        "keepsight_service",
        "serve",
        "--port=0",
        f"--redis={redis_server.url}{suffix}",
    ]
    run = subprocess.run([sys.executable, *command], capture_output=True, text=True, timeout=60)
    (line,) = run.stderr.splitlines()
    assert (run.returncode, named in line) == (1, True)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2@127.0.0.1:{port}",
        "rediss://user:hunter2@127.0.0.1:{port}/0",
        "redis://127.0.0.1:{port}?password=hunter2",
        "redis://127.0.0.1:{port}?password=a&hunter2=b",
        "rediss://127.0.0.1:{port}?ssl_cert_reqs=none;password=hunter2",
        "redis://127.0.0.1:{port},password=hunter2",
        "redis://127.0.0.1:{port}/hunter2@127.0.0.1",
        "redis://127.0.0.1:{port}#hunter2@127.0.0.1",
        "redis://127.0.0.1:{port}?hunter2=a@127.0.0.1",
        "redis://:a/hunter2@127.0.0.1:{port}",
        "redis://:[hunter2]@127.0.0.1:{port}",
        " redis://:hunter2@127.0.0.1:{port}",
        "redis:/:hunter2@127.0.0.1:{port}",
        ":hunter2@127.0.0.1:{port}",
        "unix://:hunter2@{folder}/none.sock",
        "unix://{folder}/none.sock&password=hunter2",
    ],
)
def test_the_password_is_printed_in_no_form_of_url(serve, caplog, tmp_path, url):
    refusal = ""
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        try:
            serve(redis=url.format(port=unanswered.getsockname()[1], folder=tmp_path))
        except (ValueError, KeepsightError) as error:
            refusal = "".join(traceback.format_exception(error))
    said = refusal + "".join(str(vars(record)) for record in caplog.records)
    assert "URL" in said or "Redis is down" in said
    assert "hunter2" not in said


def test_the_password_is_not_printed_when_redis_repeats_it(serve, caplog):
    redis_server = RedisProcess()
    redis_server.is_ready = lambda: "Ready to accept" in redis_server.output()
    for command in ("HELLO", "AUTH"):
        redis_server._command += ["--rename-command", command, ""]
    with redis_server:
        serve(redis=f"redis://:hunter2@127.0.0.1:{redis_server.port}")
    said = "".join(str(vars(record)) for record in caplog.records)
    assert "unknown command" in said
    assert "hunter2" not in said
