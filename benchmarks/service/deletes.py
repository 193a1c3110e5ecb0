"""Whether a deleted session stays deleted while Redis fails."""

import asyncio
import random
import time
from collections import Counter

import httpx

from benchmarks.harness import check, show
from benchmarks.service.nuisances import small_clip
from tests.support.servers import RedisProcess, ServerProcess


def deletes(options):
    """DELETEs that race frames on two replicas, while Redis restarts, rolls back and fills up."""
    with (
        RedisProcess() as redis,
        ServerProcess(redis=redis.url) as first,
        ServerProcess(redis=redis.url) as second,
    ):
        race = _DeleteRace(redis, [first.url, second.url], options.pick(1000, 200))
        asyncio.run(race.run())
    answers = ", ".join(f"{count} × {status}" for status, count in sorted(race.answers.items()))
    show("DELETEs answered 204", len(race.closed), f"of {answers}")
    check("sessions that came back", len(race.returned), at_most=0)


class _DeleteRace:
    def __init__(self, redis, replicas, count):
        self.closed, self.returned, self.answers = [], set(), Counter()
        self._redis, self._replicas, self._count = redis, replicas, count
        self._clip, self._random, self._begun = small_clip(), random.Random(0), 0

    async def run(self):
        async with httpx.AsyncClient(trust_env=False, timeout=30) as self._http:
            await asyncio.gather(self._trouble(), *(self._race() for _ in range(4)))
            for path in self.closed:
                await self._check(path)

    async def _trouble(self):
        """Two restarts, from empty and from an older save, and a spell of being full."""
        redis = self._redis

        def restart():
            redis.kill()
            time.sleep(0.5)
            redis.start()

        acts = [restart, lambda: redis.command("SAVE"), restart, redis.fill, redis.make_room]
        for number, act in enumerate(acts, 1):
            while len(self.closed) < self._count * number // (len(acts) + 1):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            await asyncio.to_thread(act)

    async def _race(self):
        clip, pick = self._clip, self._random.choice
        while self._begun < self._count:
            self._begun += 1
            url = f"{pick(self._replicas)}/v1/sessions"
            opened = await self._http.post(url, params=clip.query, content=clip.jpegs[0])
            path = opened.raise_for_status().headers["location"]
            frames = asyncio.gather(*(self._frame(url, path) for url in self._replicas))
            await asyncio.sleep(self._random.uniform(0, 0.02))
            while (status := await self._delete(pick(self._replicas), path)) == 503:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            if status == 204:
                self.closed.append(path)
            else:
                self._begun -= 1  # an earlier try's reply was lost, or Redis died in a handover
            await self._check(path)
            await frames

    async def _delete(self, url, path):
        status = (await self._http.delete(url + path)).status_code
        self.answers[status] += 1
        return status

    async def _frame(self, url, path):
        return await self._http.post(f"{url}{path}/frames", content=self._clip.jpegs[1])

    async def _check(self, path):
        replies = await asyncio.gather(*(self._frame(url, path) for url in self._replicas))
        if any(reply.is_success for reply in replies):
            self.returned.add(path)
