import pytest

import keepsight
from keepsight.catalog import METHODS


@pytest.fixture(params=METHODS)
def name(request):
    return request.param


@pytest.fixture(params=["robust", "paper"])
def preset(request):
    return request.param


@pytest.fixture
def tracker(name, preset, clip):
    """Each tracker and preset in turn, started on the clip."""
    tracker = keepsight.create(name, preset=preset)
    tracker.init(clip.frames[0], clip.box)
    return tracker
