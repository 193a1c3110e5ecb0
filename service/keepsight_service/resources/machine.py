"""The memory and the cores that the system allows this process, and its use of the heap."""

import ctypes
import math
import os
import platform
import re
import sys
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
    caps = []
    for group in _groups("memory", cgroup, membership):
        # Past memory.high the kernel does not kill the process, but it slows it to a crawl.
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            caps += _numbers(group / name)
        # In cgroup v1 this shows the cap of a parent that a container cannot see, as on ECS.
        caps += _numbers(group / "memory.stat", "hierarchical_memory_limit ")
    total = psutil.virtual_memory().total
    return min((cap for cap in caps if cap < total), default=total * 3 // 4)


def available_cores(cgroup: Path = _CGROUP, membership: Path = _MEMBERSHIP) -> int:
    """The cores this process may run on, or its CPU quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for group in _groups("cpu", cgroup, membership):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"  # v2 has both in one file
        match [number for name in names for number in _numbers(group / name)]:
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limits)


def memory_in_use(cgroup: Path = _CGROUP) -> int:
    """Resident bytes, and the sockets' buffers in the kernel where a container pays for those."""
    in_container = _read(cgroup / "memory.max")  # the machine's own root group has no such file
    sockets = _numbers(cgroup / "memory.stat", "sock ") if in_container else []
    return psutil.Process().memory_info().rss + sum(sockets)


def address_space_left() -> int:
    """What may still be mapped under `ulimit -d` and `-v`, which count untouched pages too."""
    if sys.platform != "linux":
        return sys.maxsize
    process = psutil.Process()
    mapped = process.memory_info()
    rooms = [
        limit - used
        for kind, used in [(psutil.RLIMIT_DATA, mapped.data), (psutil.RLIMIT_AS, mapped.vms)]
        if (limit := process.rlimit(kind)[0]) >= 0  # a negative limit is none
    ]
    return min(rooms, default=sys.maxsize)


def share_one_heap() -> None:
    """Otherwise glibc gives each thread a heap, which keeps up to 64 MiB that is never returned."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def reuse_freed_memory() -> None:
    """Otherwise each frame's pixels go back to the system, and the next faults them in again.

    Not for the server: under a flood, the holes left in its heap would pass its memory cap.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED_BYTES)


def return_free_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def _groups(controller: str, cgroup: Path, membership: Path) -> list[Path]:
    """The folders of this process's control groups and of their parents, whose limits all apply."""
    lines = [line.split(":", 2) for line in _read(membership).splitlines()]
    paths = {name: path for _, names, path in lines for name in names.split(",")}
    groups = []
    for name in ("", controller):  # cgroup v2 has one tree, and v1 has one for each controller
        root, parts = cgroup / name, Path(paths.get(name, "/")).parts[1:]
        # A container's tree may start at its own group, though the path is given from the host's.
        while parts and not os.access(root.joinpath(*parts), os.F_OK):
            parts = parts[1:]
        groups += [root.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]
    return groups


def _numbers(file: Path, key: str = "") -> list[int]:
    """Those on the line that starts with `key`. There are none for no limit: "max" or -1."""
    line = re.search(rf"^{key}(\d[\d ]*)$", _read(file), re.MULTILINE)
    return [int(word) for word in line[1].split()] if line else []


def _read(file: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(file.read_bytes())
    return ""
