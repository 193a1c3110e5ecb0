"""How much memory this process may use and does use, as the system sees it."""

import ctypes
import platform
import re
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGEST_REUSED_BYTES = 8 * 2**20  # a 1080p frame; larger blocks leave the heap full of holes


def available_memory(cgroup: Path = _CGROUP, membership: Path = _MEMBERSHIP) -> int:
    """The cap of this process's container or systemd unit, or else most of the machine's bytes."""
    total = psutil.virtual_memory().total
    groups = [Path()]  # a container's own group is mounted as the root
    with suppress(OSError):
        for name in re.findall(r"^\d+:(?:memory)?:/(.+)$", membership.read_text(), re.MULTILINE):
            groups += [Path(name), *Path(name).parents]
    caps = []
    for group in groups:
        for file in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):  # v2, v1
            with suppress(OSError, ValueError):  # no such cgroup, or a cap of "max"
                caps.append(int((cgroup / file).read_text()))
    return min((cap for cap in caps if cap < total), default=total * 3 // 4)


def memory_in_use(cgroup: Path = _CGROUP) -> int:
    """Resident bytes, and the sockets' buffers in the kernel where a container pays for those."""
    sockets = None
    with suppress(OSError):
        if (cgroup / "memory.max").exists():  # which the machine's own root lacks
            sockets = re.search(r"^sock (\d+)$", (cgroup / "memory.stat").read_text(), re.MULTILINE)
    return psutil.Process().memory_info().rss + (int(sockets[1]) if sockets else 0)


def share_one_heap() -> None:
    """Otherwise glibc gives each thread a heap, which keeps up to 64 MiB that is never returned."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def reuse_freed_memory(cap: int) -> None:
    """Otherwise each frame's pixels go back to the system, and the next faults them in again.

    What is kept is a small share of the `cap` on this process's bytes. It is not for the server,
    where under a flood the heap's holes run into a limit on its address space.
    """
    if _GLIBC:
        largest = min(cap // 64, _LARGEST_REUSED_BYTES)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, largest)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2 * largest)


def return_free_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
