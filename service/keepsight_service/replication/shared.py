"""The old name, until service.py has moved off it."""

from typing import Any

from keepsight_service.replication.registry import ReplicatedRegistry
from keepsight_service.replication.store import Store


class SharedRegistry(ReplicatedRegistry):
    def __init__(self, resources: Any, limits: Any, store: Store, **options: Any) -> None:
        super().__init__(resources, limits, store.url, **options)
        store.link, store.count_saves = self._store.connection, lambda: self._store.saves
