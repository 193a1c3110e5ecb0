"""Each client behind the same blocking calls, so that one test can try both.

With `patience`, a call is interrupted after so many steps, and then returns INTERRUPTED.
"""

import asyncio
import itertools
from unittest.mock import patch

from keepsight_service.client import AsyncClient, Client
from keepsight_service.client.conversation import Conversation

INTERRUPTED = object()


class SyncDriver:
    def __init__(self, url, frame, box, **options):
        self._client = Client(url, **options)
        self.session = self._client.open(frame, box)

    def update(self, frame, patience=None, **fields):
        return self._run(lambda: self.session.update(frame, **fields), patience)

    def next(self, results, patience=None):
        return self._run(lambda: next(results, None), patience)

    def rest(self, results):
        return list(iter(lambda: self.next(results), None))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._client:
            self.session.close()

    def _run(self, call, patience):
        """A step is a reply, and Ctrl-C loses the one that it lands on."""
        receive, replies = Conversation.receive, itertools.count()

        def interruptible(conversation, text):
            if next(replies) == patience:
                raise KeyboardInterrupt
            receive(conversation, text)

        try:
            with patch.object(Conversation, "receive", interruptible):
                return call()
        except KeyboardInterrupt:
            if patience is None:
                raise
            return INTERRUPTED


class AsyncDriver(SyncDriver):
    def __init__(self, url, frame, box, **options):
        self._runner = asyncio.Runner()
        self._client = AsyncClient(url, **options)
        self.session = self._run(lambda: self._client.open(frame, box), None)

    def next(self, results, patience=None):
        return self._run(lambda: anext(results, None), patience)

    def __exit__(self, *_):
        with self._runner:
            self._runner.run(self.session.close())
            self._runner.run(self._client.close())

    def _run(self, call, patience):
        """A step is a fraction of a round trip."""

        async def run():
            try:
                async with asyncio.timeout(None if patience is None else patience / 3000):
                    return await call()
            except TimeoutError:
                return INTERRUPTED

        return self._runner.run(run())
