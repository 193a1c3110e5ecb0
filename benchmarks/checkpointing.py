"""What checkpointing in Redis costs: frames a second with it, against the same server without.

    python -m benchmarks.checkpointing [--tracker sparse-pf] [--sessions 20] [--rounds 7]

Both servers and Redis share one core, so Redis's own work counts too. Needs redis-server.
"""

import argparse
import asyncio
import sys
from functools import partial

from benchmarks.report import against, show
from benchmarks.service.harness import Options, Rounds, on_one_core
from keepsight_service.load.plan import Plan
from keepsight_service.load.replay import replay
from keepsight_service.server import Settings
from tests.support.servers import RedisProcess, ServerProcess, metric

GOAL_PERCENT = 5


def frames_a_second(server, clip, **plan):
    # One whole interval, so that each round holds one checkpoint of each session.
    duration = Settings().checkpoint_seconds
    report = asyncio.run(replay(clip, Plan(server=server.url, fps=0, duration=duration, **plan)))
    if report.errors:
        sys.exit(f"the server refused frames: {report.errors}")
    return report.throughput_fps


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tracker", default="fssl-ct")
    parser.add_argument("--sessions", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()

    clip = Options(nanotrack=None, sequence=None, quick=False).clip()
    measure = partial(
        frames_a_second, clip=clip, tracker=arguments.tracker, sessions=arguments.sessions
    )
    redis = RedisProcess()
    with on_one_core(redis, ServerProcess(), ServerProcess(redis=redis.url)) as (_, plain, saving):
        measures = {"memory": partial(measure, plain), "redis": partial(measure, saving)}
        rounds = Rounds(arguments.rounds, measures)
        checkpoints = metric(saving.url, "keepsight_checkpoints_total")

    cost = 100 * (1 - rounds.ratio("redis", "memory"))
    print(f"{arguments.sessions} sessions of {arguments.tracker}, 640×480 JPEG, flat out, one core")
    show("Sessions in memory", f"{rounds.median('memory'):.0f} frames/s")
    show(
        "Checkpointed in Redis",
        f"{rounds.median('redis'):.0f} frames/s",
        f"{checkpoints:.0f} writes",
    )
    show("Cost, median of rounds", f"{cost:.1f}%", against(cost, at_most=GOAL_PERCENT, unit="%"))
    sys.exit(cost > GOAL_PERCENT)


if __name__ == "__main__":
    main()
