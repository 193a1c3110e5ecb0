"""One load test: open the sessions, run the cameras for a time, and close the sessions."""

import asyncio
import math
import threading
from collections.abc import Callable
from time import perf_counter, thread_time

from keepsight_service.load.camera import Camera, Clock
from keepsight_service.load.clip import Clip
from keepsight_service.load.fleet import Fleet
from keepsight_service.load.plan import Plan
from keepsight_service.load.report import TICK_S, Report, Tally

GRACE_S = 2.0
"""How long answers are waited for, after the last frame is due."""

_OPENING_AT_ONCE = 8


async def replay(
    clip: Clip,
    plan: Plan,
    stop: threading.Event | None = None,
    each_second: Callable[[Tally], None] = lambda tally: None,
) -> Report:
    """Run a plan, or as much as comes before `stop` is set. Raises if no session opens."""
    tally, stop = Tally(clip), stop or threading.Event()
    async with Fleet(plan) as fleet:
        await fleet.add(clip)
        for start in range(1, plan.sessions, _OPENING_AT_ONCE):
            if stop.is_set() or tally.errors:
                break
            batch = min(_OPENING_AT_ONCE, plan.sessions - start)
            await asyncio.gather(*(fleet.try_adding(tally) for _ in range(batch)))
        tally.sessions = len(fleet.sockets)
        clock, cpu_before = Clock(perf_counter(), plan.duration), thread_time()
        # Real cameras are not in step, so the frames of one interval are spread evenly over it.
        stagger = 1 / (plan.fps * len(fleet.sockets)) if plan.fps else 0
        cameras = [
            Camera(socket, tally, clock, plan.fps, index * stagger)
            for index, socket in enumerate(fleet.sockets)
        ]
        async with asyncio.TaskGroup() as group:
            tasks = {camera: group.create_task(camera.run()) for camera in cameras}
            while clock.now() < clock.end:
                await _tick(clock, tally, by=min(len(tally.timeline) + 1, clock.end))
                while min(clock.now(), clock.end) >= len(tally.timeline) + 1:
                    tally.close_second()
                    each_second(tally)
                if stop.is_set() or all(task.done() for task in tasks.values()):
                    clock.end = min(clock.end, clock.now())
            cpu = (thread_time() - cpu_before) / clock.now()
            await _await_last_answers(tasks, clock, tally)
            for camera, task in tasks.items():
                task.cancel()
                tally.unanswered_ms.extend(map(camera.lateness_ms, camera.outstanding()))
        return tally.report(plan, clock.end, cpu)


async def _await_last_answers(
    tasks: dict[Camera, asyncio.Task[None]], clock: Clock, tally: Tally
) -> None:
    # Counted in ticks, so that a stall of the generator does not use up the server's time.
    for _ in range(round(GRACE_S / TICK_S)):
        if not any(camera.outstanding() and not task.done() for camera, task in tasks.items()):
            return
        await _tick(clock, tally)


async def _tick(clock: Clock, tally: Tally, by: float = math.inf) -> None:
    """Sleep until the next tick, or `by`, and record how late the generator woke.

    Each tick is timed from the one before, so that a stall between two calls counts as lateness.
    """
    wake = max(min(clock.ticked + TICK_S, by), clock.ticked)
    await asyncio.sleep(wake - clock.now())
    clock.ticked = clock.now()
    tally.add_lag(clock.ticked - wake)
