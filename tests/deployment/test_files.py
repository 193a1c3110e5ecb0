"""The server ignores a variable that it does not know, so a misspelt one would pass unseen."""

import re
from pathlib import Path

import pytest

from keepsight_service.server import Settings

ROOT = Path(__file__).parents[2]
FILES = [
    "Dockerfile",
    "docker/compose.yaml",
    "docker/compose.replicas.yaml",
    "docker/kubernetes/keepsight.yaml",
]
READ_BY_COMPOSE = {"publish"}


@pytest.mark.parametrize("name", FILES)
def test_every_variable_is_a_setting(name):
    variables = {each.lower() for each in re.findall(r"KEEPSIGHT_(\w+)", (ROOT / name).read_text())}
    assert variables
    assert variables - READ_BY_COMPOSE <= Settings.model_fields.keys()
