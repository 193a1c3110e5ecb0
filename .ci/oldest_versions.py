"""Prints constraints that hold each of Keepsight's dependencies at its oldest allowed version."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in map(Requirement, project["dependencies"]):
    (floor,) = (each.version for each in requirement.specifier if each.operator == ">=")
    print(f"{requirement.name}=={floor}")
