"""Kernels check no bounds in use, so these properties run in a process where they do."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keepsight
from keepsight.catalog import METHODS
from keepsight.native import simd
from keepsight.native.jit import kernel

CHECKED = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
SIDES = st.sampled_from([1, 2, 3, 17, 64, 200])


@st.composite
def frames(draw, size):
    shape = (*size, *draw(st.sampled_from([(), (3,), (4,)])))
    noise = np.random.default_rng(draw(st.integers(0, 3))).integers(256, size=shape, dtype="u1")
    return draw(
        st.sampled_from([noise, noise[::-1], noise * 0, noise | 255, np.sort(noise, axis=1)])
    )


@st.composite
def trackers(draw):
    """With some parameters at the ends of their ranges."""
    name, ends = draw(st.sampled_from(sorted(METHODS))), {}
    for key, rules in METHODS[name].params.model_json_schema()["properties"].items():
        if "minimum" in rules and draw(st.integers(0, 3)) == 0:
            ends[key] = draw(st.sampled_from([rules["minimum"], rules["maximum"]]))
    return keepsight.create(name, preset=draw(st.sampled_from(["robust", "paper"])), **ends)


def scramble(tracker, random):
    """Any state that restoring a snapshot would accept."""
    for values, low, high in tracker.model.arrays.values():
        if values.dtype.kind == "f" and random.random() < 0.5:
            choices = [low, high, min(max(0, low), high), random.uniform(low, high)]
            values[...] = random.choice(choices[: random.integers(1, 5)][-2:], values.shape)


if CHECKED:

    def test_vector_reads_are_checked_too():
        with pytest.raises(IndexError):
            kernel(lambda array: simd.total(simd.load(array, 1)))(np.zeros(16, np.float32))

    @settings(max_examples=300)
    @given(trackers(), st.data())
    def test_any_input_gives_a_box_inside_the_frame(tracker, data):
        height, width = size = data.draw(st.tuples(SIDES, SIDES))
        x, y = data.draw(st.floats(0, width - 1)), data.draw(st.floats(0, height - 1))
        box = (x, y, data.draw(st.floats(1, 300)), data.draw(st.floats(1, 300)))
        tracker.init(data.draw(frames(size)), box)
        scrambled = data.draw(st.booleans())
        if scrambled:
            scramble(tracker, np.random.default_rng(data.draw(st.integers(0, 999))))
        for _ in range(5):
            height, width = size = data.draw(st.just(size) | st.tuples(SIDES, SIDES))
            result = tracker.update(
                data.draw(frames(size)), elapsed=data.draw(st.sampled_from([1, 3, 10**9]))
            )
            x, y, across, down = result.box
            assert 0 <= x < x + across <= width + 1e-9
            assert 0 <= y < y + down <= height + 1e-9
            assert 0 <= result.confidence <= 1
        assert scrambled or keepsight.restore(tracker.snapshot()).result == result

else:

    def test_properties_hold_with_bounds_checked():
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
        run = subprocess.run(
            command,
            env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
        assert "2 passed" in run.stdout, run.stdout
