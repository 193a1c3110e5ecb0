"""Each feature through each interface, against the library on the same input. Linux only.

python -m benchmarks.features [NAME ...] [--quick]
"""

import argparse
from functools import partial, update_wrapper

from benchmarks.features import interfaces, workloads
from benchmarks.report import parse_choice, run_each, show
from benchmarks.service.harness import Rounds
from tests.support.servers import ServerProcess

SCENES = {"640×480, 3 targets": ((640, 480), 3), "1080p, 20 targets": ((1920, 1080), 20)}
FEATURES = workloads.boxes, workloads.lost, workloads.detections, workloads.late_detections


def compare(rounds, measures):
    """The first is what the others are compared with."""
    timings, reference = Rounds(rounds, measures), next(iter(measures))
    for name in measures:
        ratio = "" if name == reference else f"{timings.ratio(name, reference):.2f}×"
        show(f"{'  ' * bool(ratio)}{name}", f"{timings.median(name):.2f} ms", ratio)


def through_each(work, server, rounds):
    arrays = partial(interfaces.library, work)
    served = {
        "Python client, raw": partial(interfaces.client_update, work, server, "raw"),
        "Python client, JPEG": partial(interfaces.client_update, work, server, "jpeg"),
        "its stream": partial(interfaces.client_stream, work, server),
        "the async client's stream": partial(interfaces.async_client_stream, work, server),
    }
    compare(rounds, {"library, arrays": arrays} | served)
    with interfaces.javascript(work, server) as in_browser:
        compare(rounds, {"library, arrays": arrays, "JavaScript client": in_browser})
    served = {
        "HTTP": partial(interfaces.http, work, server),
        "WebSocket": partial(interfaces.websocket, work, server),
    }
    compare(rounds, {"library, JPEGs": partial(interfaces.library_from_jpegs, work)} | served)
    if work.is_late:  # a file of detections has no late ones
        return
    with interfaces.recorded(work) as (video, options):
        track = partial(interfaces.command, work, video, *options)
        commands = {
            "library, H.264 through OpenCV": partial(interfaces.library_from_video, work, video),
            "keepsight track": track,
            "keepsight track --server": partial(track, "--server", server.url),
        }
        compare(rounds, commands)


def measure(feature, options):
    with ServerProcess() as server:
        for name, scene in SCENES.items():
            print(f" {name}")
            through_each(feature(*scene), server, 1 if options.quick else 3)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features")
    parser.add_argument("--quick", action="store_true", help="one round of each")
    benchmarks = [update_wrapper(partial(measure, each), each) for each in FEATURES]
    options, chosen = parse_choice(parser, benchmarks, {})
    run_each(chosen, options)


main()
