"""The service's packages import one another in one direction."""

import ast
from pathlib import Path

import pytest

import keepsight_service

ROOT = Path(keepsight_service.__file__).parent
MAY_IMPORT = {
    "protocol": [],
    "client": ["protocol"],
    "load": ["protocol", "client"],
    "resources": ["protocol"],
    "transport": ["protocol", "resources"],
    "sessions": ["protocol", "resources"],
    "replication": ["protocol", "resources", "sessions"],
    "api": ["protocol", "resources", "sessions", "transport"],
    "server": ["protocol", "resources", "sessions", "replication", "transport", "api"],
    "cli": ["protocol", "resources", "sessions", "client", "load", "server"],
}
PACKAGES = sorted(path.parent.name for path in ROOT.glob("*/__init__.py"))


def imports_of(package):
    """The modules that it imports, the service's own by their names within it."""
    modules = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{alias.name}" for alias in node.names]
                modules |= {name if is_our_module(name) else node.module for name in names}
    return {name.removeprefix("keepsight_service.") for name in modules}


def is_our_module(name):
    path = ROOT.parent.joinpath(*name.split("."))
    return path.is_dir() or path.with_suffix(".py").is_file()


def within(modules, package):
    return {name for name in modules if name.partition(".")[0] == package}


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_those_below_it(package):
    used = {name.partition(".")[0] for name in imports_of(package)}.intersection(PACKAGES)
    assert used <= {package, *MAY_IMPORT[package]}


@pytest.mark.parametrize(
    ("library", "owner"),
    [
        ("uvicorn", "transport"),
        ("httptools", "transport"),
        ("fastapi", "api"),
        ("redis", "replication"),
    ],
)
def test_one_package_knows_each_framework(library, owner):
    assert [package for package in PACKAGES if within(imports_of(package), library)] == [owner]


def test_the_api_reaches_the_transport_through_its_interface():
    assert within(imports_of("api"), "transport") == {"transport.interface"}


@pytest.mark.parametrize("package", [name for name in PACKAGES if name != "resources"])
def test_the_budget_and_the_workers_stay_inside_their_package(package):
    assert within(imports_of(package), "resources") <= {"resources", "resources.machine"}
