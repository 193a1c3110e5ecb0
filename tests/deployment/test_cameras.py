"""The commands of compose.cameras.yaml, as compose reads them, with a real broker."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.cameras import Orbit, mjpeg_camera
from tests.support.clips import encoded
from tests.support.programs import free_port, require_program
from tests.support.servers import Process

COMPOSE = Path(__file__).parents[2] / "docker/compose.cameras.yaml"
DETECTOR = f"import keepsight\ndetect = lambda frame: keepsight.Detections([{Orbit().box(0)}])"


class Broker(Process):
    """With no configuration, Mosquitto listens only on loopback."""

    def __init__(self):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        super().__init__([require_program("mosquitto"), "-p", str(self.port)])

    def is_ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def next_message(self, topic):
        command = [require_program("mosquitto_sub"), "-L", f"{self.url}/{topic}", "-C", "1"]
        return json.loads(subprocess.check_output(command, timeout=120))


def film():
    picture = encoded(Orbit().frame(0))
    while True:
        time.sleep(0.04)
        yield picture


def end_group(process):
    """With its publisher, as when a container ends."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def test_each_camera_publishes_under_its_name_through_a_brokers_restart(tmp_path):
    (tmp_path / "people.py").write_text(DETECTOR)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with Broker() as broker, mjpeg_camera(film) as url, ExitStack() as stack:
        config = subprocess.check_output(
            [require_program("docker-compose"), "-f", COMPOSE, "config", "--format", "json"],
            env=os.environ | {"DOOR_URL": url, "YARD_URL": url, "BROKER": broker.url},
        )
        services, cameras = json.loads(config)["services"], {}
        for name in services.keys() - {"broker"}:
            command = [word.replace("$$", "$") for word in services[name]["command"]]
            environment = os.environ | {"PATH": path} | services[name]["environment"]
            cameras[name] = stack.enter_context(
                subprocess.Popen(command, cwd=tmp_path, env=environment, process_group=0)
            )
            stack.callback(end_group, cameras[name])

        for _ in range(2):
            results = [broker.next_message(f"keepsight/{name}") for name in ("door", "yard")]
            found = [(each["source"], [t["id"] for t in each["targets"]]) for each in results]
            assert found == [("door", ["0"]), ("yard", ["0"])]
            broker.kill()
            broker.start()

        cameras["door"].terminate()
        assert cameras["door"].wait(30) == 130
