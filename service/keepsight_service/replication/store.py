"""The old name, until service.py and metrics.py have moved off it."""

from collections.abc import Callable

from keepsight_service.replication.connection import RedisConnection


class Store:
    link: RedisConnection

    def __init__(self, url: str, *, lifetime_seconds: float) -> None:
        self.url = url
        self.count_saves: Callable[[], int] = int

    @property
    def saves(self) -> int:
        return self.count_saves()
