"""What real cameras send: a live RTSP stream that restarts, and JPEGs with more than pixels.

Run as `python -m benchmarks.cameras`. The live benchmark needs `mediamtx`.
"""

import argparse
import io
import json
import select
import subprocess
import sys
import threading
import time
import timeit
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.report import judge, parse_choice, run_each, show
from keepsight.evaluation.scene import Scene
from keepsight.media.images.decoding import decode_image, decode_top
from keepsight.media.images.jpeg import read_layout
from tests.support.cameras import Orbit, RtspCamera

READS_A_SECOND = 10
OUTAGE_SECONDS = 3


def live(options):
    """A 720p camera at 25 fps, read at 10 Hz, through two restarts."""
    scene = Orbit((1280, 720))
    with RtspCamera(scene) as camera:
        box = "tile={},{},{},{}".format(*scene.box(0))
        command = [sys.executable, "-m", "keepsight_service", "track", camera.url, "--box", box]
        with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as track:
            track.stdout.readline()
            scene.began = time.time()
            restarts = threading.Thread(target=_restart_twice, args=[camera, options.seconds / 3])
            restarts.start()
            readings, written = [], None
            while time.time() < scene.began + options.seconds:
                select.select([track.stdout], [], [])
                written = written or time.time()
                readings.append((json.loads(track.stdout.readline()), written, time.time()))
                due = time.time() + 1 / READS_A_SECOND
                # Watch for the next result without taking it, to learn when it was written.
                waiting, _, _ = select.select([track.stdout], [], [], 1 / READS_A_SECOND)
                written = time.time() if waiting else None
                time.sleep(max(due - time.time(), 0))
            restarts.join()
            track.terminate()
    targets = [result["targets"][0] for result, *_ in readings]
    # By the tile's place, so that what waits in the camera and the network counts too.
    written, read = 1000 * np.transpose(
        [
            [scene.age(target["box"].values(), when) for when in times]
            for target, (_, *times) in zip(targets, readings, strict=True)
            if target["status"] == "tracking"
        ]
    )
    show("results read, and tracking", f"{len(targets)}, {len(read)}")
    show("ids", ", ".join({target["id"] for target in targets}))
    show("the last status", targets[-1]["status"])
    show("age when read, median and most", f"{np.median(read):.0f}, {read.max():.0f} ms")
    show("age when written, median", f"{np.median(written):.0f} ms")
    judge("age when written, most", written.max(), unit=" ms", at_most=200)


def _restart_twice(camera, seconds_apart):
    for _ in range(2):
        time.sleep(seconds_apart - OUTAGE_SECONDS)
        camera.kill()
        time.sleep(OUTAGE_SECONDS)
        camera.start()


def jpegs(_):
    """Decoding a 1080p JPEG down to its middle row, by what else the camera put in it."""
    scene = Scene(1, (1920, 1080))
    upright = Image.Exif()
    upright[0x0112] = 1
    kinds = {
        "plain": {},
        "EXIF": {"exif": upright},
        "a restart marker a row": {"restart_marker_rows": 1},
        "a restart marker every 4 blocks": {"restart_marker_blocks": 4},
    }
    times = {}
    for kind, settings in kinds.items():
        file = io.BytesIO()
        Image.fromarray(scene[0]).save(file, "JPEG", quality=85, **settings)
        top = partial(
            decode_top, file.getvalue(), read_layout(file.getvalue()), scene.size.height // 2
        )
        assert top() is not None
        times[kind], whole = (
            1000 * np.median(timeit.repeat(decode, number=1, repeat=101))
            for decode in (top, partial(decode_image, file.getvalue()))
        )
        note = f"{times[kind] / times['plain']:.2f}× plain; whole, {whole:.2f} ms"
        show(kind, f"{times[kind]:.2f} ms", note)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="of the live benchmark")
    options, chosen = parse_choice(parser, [jpegs, live], {})
    run_each(chosen, options)
