"""Other programs' HTTP clients, which offer `Upgrade: h2c` with each request.

Each opens a session on a clip, posts the next frame, and returns the box in the result.
"""

import json
import subprocess

from tests.support.programs import require_program
from tests.support.wire import box_in

JAVA = """
import java.net.URI;
import java.net.http.*;
import java.nio.file.*;

class Upload {
    public static void main(String[] args) throws Exception {
        var client = HttpClient.newHttpClient();
        var text = HttpResponse.BodyHandlers.ofString();
        var sized = HttpRequest.BodyPublishers.ofFile(Path.of("0.jpg"));
        var open = HttpRequest.newBuilder(URI.create(args[0])).POST(sized).build();
        var session = client.send(open, text).headers().firstValue("location").orElseThrow();
        var frame = Files.newInputStream(Path.of("1.jpg"));
        var chunked = HttpRequest.BodyPublishers.ofInputStream(() -> frame);
        var track = HttpRequest.newBuilder(open.uri().resolve(session + "/frames")).POST(chunked);
        System.out.println(client.send(track.build(), text).body());
    }
}
"""


def with_java(url, clip, folder):
    (folder / "Upload.java").write_text(JAVA)
    return box_in(_run(clip, folder, require_program("java"), "Upload.java", _opening(url, clip)))


def with_curl(url, clip, folder):
    curl = require_program("curl"), "--silent", "--noproxy", "*", "--http2", "--data-binary"
    session = _run(clip, folder, *curl, "@0.jpg", _opening(url, clip))
    return box_in(_run(clip, folder, *curl, "@1.jpg", f"{url}/v1/sessions/{session['id']}/frames"))


UPLOADERS = with_java, with_curl


def _opening(url, clip):
    return f"{url}/v1/sessions?box={clip.query['box']}"


def _run(clip, folder, *command):
    for number in range(2):
        (folder / f"{number}.jpg").write_bytes(clip.jpegs[number])
    return json.loads(subprocess.check_output(command, cwd=folder, timeout=120))
