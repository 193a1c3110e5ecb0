"""Each feature through each interface, against the library on the same input."""

import itertools
from functools import partial

from benchmarks.features import interfaces, workloads
from benchmarks.harness import Rounds, show
from tests.support.servers import ServerProcess

SCENES = {"640×480, 3 targets": ((640, 480), 3), "1080p, 20 targets": ((1920, 1080), 20)}
FEATURES = workloads.boxes, workloads.lost, workloads.detections, workloads.late_detections


def features(options):
    """A frame's time for each feature through each interface, against the library's."""
    with ServerProcess() as server:
        for feature, (name, scene) in itertools.product(FEATURES, SCENES.items()):
            print(f" {name}. {feature.__doc__}")
            _through_each(feature(*scene), server, options.pick(3, 1))


def _compare(rounds, measures):
    """The first is what the others are compared with."""
    timings, reference = Rounds(rounds, measures), next(iter(measures))
    for name in measures:
        ratio = "" if name == reference else f"{timings.ratio(name, reference):.2f}×"
        show(f"{'  ' * bool(ratio)}{name}", f"{timings.median(name):.2f} ms", ratio)


def _through_each(work, server, rounds):
    arrays = partial(interfaces.library, work)
    served = {
        "Python client, raw": partial(interfaces.client_update, work, server, "raw"),
        "Python client, JPEG": partial(interfaces.client_update, work, server, "jpeg"),
        "its stream": partial(interfaces.client_stream, work, server),
        "the async client's stream": partial(interfaces.async_client_stream, work, server),
    }
    _compare(rounds, {"library, arrays": arrays} | served)
    with interfaces.javascript(work, server) as in_browser:
        _compare(rounds, {"library, arrays": arrays, "JavaScript client": in_browser})
    served = {
        "HTTP": partial(interfaces.http, work, server),
        "WebSocket": partial(interfaces.websocket, work, server),
    }
    _compare(rounds, {"library, JPEGs": partial(interfaces.library_from_jpegs, work)} | served)
    if work.is_late:  # a file of detections has no late ones
        return
    with interfaces.recorded(work) as (video, options):
        track = partial(interfaces.command, work, video, *options)
        commands = {
            "library, H.264 through OpenCV": partial(interfaces.library_from_video, work, video),
            "keepsight track": track,
            "keepsight track --server": partial(track, "--server", server.url),
            "keepsight track --render": partial(track, "--render", video.with_stem("rendered")),
        }
        _compare(rounds, commands)
