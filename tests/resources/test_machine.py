import os
import sys
from types import SimpleNamespace

import psutil
import pytest

from keepsight_service.resources import machine
from tests.support.servers import ServerProcess, metric

GIB = 2**30
NO_CAP = 2**63 - 4096


@pytest.fixture
def cgroups(tmp_path):
    """`cgroups(membership, files)` lays out a tree, and gives its root and the membership file."""

    def lay_out(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n" if text else "")
        return tmp_path, tmp_path / "membership"

    return lay_out


def v1_stat(cap):
    return f"cache 5\nhierarchical_memory_limit {cap}\nhierarchical_memsw_limit 7"


def v1_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "gib"),
    [
        ("", {}, 12),
        ("0::/", {"memory.max": "max", "memory.high": "max"}, 12),
        ("0::/", {"memory.max": 2 * GIB}, 2),
        ("0::/", {"memory.max": 64 * GIB}, 12),
        ("0::/", {"memory.max": 2 * GIB, "memory.high": GIB}, 1),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": GIB}, 1),
        ("0::/a:1/b", {"a:1/b/memory.max": 2 * GIB, "a:1/memory.high": GIB}, 1),
        ("0::/a", {"a/memory.max": "max", "other/memory.max": GIB}, 12),
        ("4:memory:/docker/1f", {"memory/memory.limit_in_bytes": GIB}, 1),
        ("4:memory:/docker/1f/app", {"memory/app/memory.limit_in_bytes": GIB}, 1),
        ("4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": GIB}, 1),
        ("4:memory:/ecs/task/1f", {"memory/memory.stat": v1_stat(GIB)}, 1),
        ("4:memory:/", {"memory/memory.stat": v1_stat(NO_CAP)}, 12),
        ("4:memory:/", {"memory/memory.limit_in_bytes": NO_CAP}, 12),
    ],
)
def test_the_cap_is_the_least_of_its_groups_or_most_of_the_machine(
    cgroups, monkeypatch, membership, files, gib
):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * GIB))
    assert machine.available_memory(*cgroups(membership, files)) == gib * GIB


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("", {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "9900000 100000"}, 16),
        ("0::/a/b", {"a/b/cpu.max": "200000 100000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "100000 50000"}, 2),
        ("2:cpu,cpuacct:/docker/1f", v1_quota("cpu", 200_000), 2),
        ("2:cpu,cpuacct:/a/b", v1_quota("cpu/a/b", -1) | v1_quota("cpu/a", 300_000), 3),
        ("3:cpuset:/a\n2:cpu:/", v1_quota("cpu", -1) | v1_quota("cpu/a", 300_000), 16),
    ],
)
def test_the_cores_follow_the_least_quota(cgroups, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    assert machine.available_cores(*cgroups(membership, files)) == cores


def test_a_containers_socket_buffers_are_in_use(cgroups):
    root, _ = cgroups("", {"memory.max": "max", "memory.stat": f"anon 5\nsock {100 * GIB}"})
    assert machine.memory_in_use(root) > 100 * GIB


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are read only on Linux")
@pytest.mark.parametrize(("kind", "counted"), [("RLIMIT_DATA", "data"), ("RLIMIT_AS", "vms")])
def test_the_budget_fits_in_what_ulimit_leaves(kind, counted):
    prelude = f"""
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.{kind}, ({3 * GIB}, {3 * GIB}))
"""
    with ServerProcess(prelude=prelude, workers=1, max_memory_bytes=64 * GIB) as server:
        left = 3 * GIB - getattr(psutil.Process(server.process.pid).memory_info(), counted)
        assert left / 2 < metric(server.url, "keepsight_memory_budget_bytes") < left
