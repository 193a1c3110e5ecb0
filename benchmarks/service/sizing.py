"""What a server needs of a machine: CPU time, memory, and time to start."""

import statistics
import subprocess
from functools import partial

from benchmarks.harness import Rounds, box_text, show, timed
from benchmarks.library.runs import robust_trackers
from benchmarks.service.servers import (
    exchange,
    frames_a_second,
    keepsight_command,
    nanotrack_server,
    on_one_core,
    open_socket,
    resident_mib,
    seconds_to_first_ready,
    seconds_to_ready,
)
from keepsight_service.protocol import parse_message
from tests.support.servers import RedisProcess, ServerProcess, metric

CHECKPOINT_SECONDS = 2  # the default


def throughput(options):
    """Frames a second on one core, from four streams of JPEGs, beside a NanoTrack server."""
    rate = partial(frames_a_second, clip=options.clip(), duration=1.5)
    with on_one_core(ServerProcess(), nanotrack_server(options.peers)) as (server, baseline):
        servers = dict.fromkeys(robust_trackers(), server) | {"nanotrack": baseline}
        rates = {name: partial(rate, each, tracker=name) for name, each in servers.items()}
        rounds = Rounds(options.pick(5, 2), rates)
    for name in rates:
        show(name, f"{rounds.median(name):.0f} fps", f"{rounds.ratio(name, 'nanotrack'):.2f}×")


def checkpoints(options):
    """Frames a second of 20 sessions with Redis and without. Redis shares the server's core."""
    # A round lasts one interval, so that it holds one checkpoint of each session.
    rate = partial(frames_a_second, clip=options.clip(), sessions=20, duration=CHECKPOINT_SECONDS)
    redis = RedisProcess()
    unstarted = ServerProcess(redis=redis.url, checkpoint_seconds=CHECKPOINT_SECONDS)
    with on_one_core(redis, ServerProcess(), unstarted) as (_, plain, saving):
        rates = {"without": partial(rate, plain), "with": partial(rate, saving)}
        rounds = Rounds(options.pick(7, 2), rates)
        written = metric(saving.url, "keepsight_checkpoints_total")
    for name in rates:
        show(f"{name} Redis", f"{rounds.median(name):.0f} fps")
    show(f"the cost of {written:.0f} checkpoints", f"{1 - rounds.ratio('with', 'without'):.1%}")


def idle_memory(options):
    """The memory of an idle session with one target."""
    clip, count = options.clip(), options.pick(1000, 300)

    def leave_session(server, tracker):
        path = f"/v1/stream?box={box_text(clip.boxes[0])}&tracker={tracker}"
        with open_socket(server, path) as socket:
            replies = [exchange(socket, frame) for frame in clip.frames[:4]]
        assert parse_message(replies[-1]).type == "result", replies[-1]

    for tracker in robust_trackers():
        with ServerProcess() as server:
            leave_session(server, tracker)
            before = resident_mib(server)
            for _ in range(count):
                leave_session(server, tracker)
            assert metric(server.url, "keepsight_sessions") == count + 1
            each = (resident_mib(server) - before) / count
        show(f"{tracker}, one of {count:,}", f"{each:.3f} MiB", f"the server has {before:.0f} more")


def startup(options):
    """The time until a server is ready, with its kernels compiled and at its first start."""
    seconds_to_ready()  # fills the cache
    show("ready", f"{statistics.median(seconds_to_ready() for _ in range(3)):.2f} s")
    helps = [timed(subprocess.check_output, [*keepsight_command(), "--help"])[0] for _ in range(11)]
    show("keepsight --help", f"{statistics.median(helps):.0f} ms")
    if not options.quick:
        show("ready at the first start", f"{seconds_to_first_ready():.1f} s")
