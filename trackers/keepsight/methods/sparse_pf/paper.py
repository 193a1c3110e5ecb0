"""Sparse-PF as published: grey patches, and templates of the target alone."""

import math

import numpy as np

from keepsight.features.grids import moved
from keepsight.methods.sparse_pf.coding import PATCH, make_coder, represent
from keepsight.methods.sparse_pf.params import SparsePfParams
from keepsight.methods.sparse_pf.particles import pose_of, recentre, resample, scatter, stride
from keepsight.methods.sparse_pf.patches import grey_window, warp_patch
from keepsight.methods.sparse_pf.state import State, allocate_state
from keepsight.methods.sparse_pf.templates import renew
from keepsight.model import PaperModel
from keepsight.native.arrays import Pixels
from keepsight.native.jit import entry
from keepsight.native.rng import uniform
from keepsight.pose import Pose


@entry
def start(state: State, pixels: Pixels, region: Pose, pose: Pose) -> None:
    """The templates are the first box and shifts of it by up to a pixel."""
    window = grey_window(pixels, region, pose)
    for t in range(len(state.templates)):
        dx, dy = 2 * uniform(state.rng) - 1, 2 * uniform(state.rng) - 1
        shifted = moved(pose, dx / pose.width, dy / pose.height) if t else pose
        warp_patch(window, shifted, state.templates[t])
        state.weights[t] = 1 / len(state.weights)


@entry
def step(
    state: State, pixels: Pixels, region: Pose, last: Pose, spread: float
) -> tuple[Pose, float]:
    """Section 4."""
    particles, motion = state.particles, state.motion
    window, coder = grey_window(pixels, region, last), make_coder(state.templates, state.coding)
    patch, distances = np.empty(PATCH, np.float32), np.empty(len(particles), np.float32)
    best = np.inf
    for stage in range(motion.rounds):
        scatter(particles, last, motion, spread, stage, state.rng)
        for i in range(len(particles)):
            warp_patch(window, pose_of(particles[i], last), patch)
            distances[i] = represent(patch, coder, best)
            best = min(best, distances[i])
        resample(particles, distances, motion.sharpness, state.rng)
    pose = pose_of(particles[0], last)
    recentre(particles, particles[0].copy())
    warp_patch(window, pose, patch)
    return pose, 1 - renew(patch, coder, state.weights, state.renewal, 1)


class PaperTracker(PaperModel):
    def __init__(self, params: SparsePfParams) -> None:
        super().__init__()
        self._state = allocate_state(self.arrays, params)

    def start(self, pixels: Pixels, pose: Pose) -> None:
        start(self._state, pixels, self.region(pose, 1.0), pose)

    def step(self, pixels: Pixels, pose: Pose, spread: float) -> tuple[Pose, float]:
        return step(self._state, pixels, self.region(pose, spread), pose, spread)

    def region(self, pose: Pose, spread: float) -> Pose:
        """Room for four standard deviations of the walk, and for a box to grow and turn."""
        walk = 4 * stride(self._state.motion, pose) * spread * math.sqrt(pose.width * pose.height)
        return pose.enlarged(1.2 + 2 * walk / pose.width, 1.2 + 2 * walk / pose.height)


build = PaperTracker
