"""Sessions shared through Redis, so that any replica can continue or watch them.

Nothing outside this package knows of Redis. Each module uses only those below it:

    registry      Serves any session: one that another replica owns is read or taken over.
    ownership     Checkpoints the sessions that this replica owns, and checks that it still does.
    relay         Carries results to the watchers on other replicas.
    checkpoints   The operations on a session in Redis.
    scripts       What Redis holds, and the Lua that changes it.
    connection    Stays connected, and knows whether Redis takes writes.
    urls          Checks the URL, and keeps its password out of messages.
    background    Jobs that no request waits for.
"""

from keepsight_service.replication.registry import ReplicatedRegistry
from keepsight_service.replication.urls import check_url

__all__ = ["ReplicatedRegistry", "check_url"]
