"""The memory budget and the worker threads, which the rest of the server uses through `Resources`.

`machine` says what the system allows this process, and may be imported by itself.
"""

from keepsight_service.resources.admission import Resources
from keepsight_service.resources.memory import MIB, Claim
from keepsight_service.resources.workers import QUICK_SECONDS, Account, Cost

__all__ = ["MIB", "QUICK_SECONDS", "Account", "Claim", "Cost", "Resources"]
