"""The particle filter (section 4).

A particle is a change to the last result: across and down in boxes, log width, log height, angle.
"""

import math
from typing import NamedTuple

import numpy as np

from keepsight.features.grids import angle_gain, moved
from keepsight.native.arrays import Floats1, Floats2, RandomState
from keepsight.native.jit import brief_entry, kernel, subroutine
from keepsight.native.rng import normal_pair, uniform
from keepsight.pose import Pose

ACROSS, DOWN, LOG_WIDTH, LOG_HEIGHT, ANGLE = range(5)
DIMENSIONS = 5
FURTHEST = 8.0
_NARROWING = 0.4


class Motion(NamedTuple):
    rounds: int
    sharpness: float
    position_sigma: float
    least_step: float
    scale_sigma: float
    aspect_sigma: float
    angle_sigma: float


@kernel
def pose_of(particle: Floats1, last: Pose) -> Pose:
    x, y, width, height, angle = moved(last, float(particle[ACROSS]), float(particle[DOWN]))
    width, height = width * math.exp(particle[LOG_WIDTH]), height * math.exp(particle[LOG_HEIGHT])
    return Pose(x, y, width, height, angle + particle[ANGLE])


@brief_entry
def stride(motion: Motion, pose: Pose) -> float:
    """The walk's standard deviation, in target sizes."""
    return max(motion.position_sigma, motion.least_step / math.sqrt(pose.width * pose.height))


@subroutine
def scatter(
    particles: Floats2, last: Pose, motion: Motion, spread: float, stage: int, rng: RandomState
) -> None:
    """Equation 8: a Gaussian random walk, narrower in each round. The first particle stays put."""
    step = stride(motion, last) * spread * _NARROWING**stage
    tallness = min(max(math.sqrt(last.height / last.width), 0.25), 4.0)
    turn = math.radians(motion.angle_sigma) * angle_gain(last)
    for i in range(1, len(particles)):
        across, down = normal_pair(rng)
        scale, aspect = normal_pair(rng)
        particles[i, ACROSS] += across * step * tallness
        particles[i, DOWN] += down * step / tallness
        particles[i, LOG_WIDTH] += scale * motion.scale_sigma + aspect * motion.aspect_sigma
        particles[i, LOG_HEIGHT] += scale * motion.scale_sigma - aspect * motion.aspect_sigma
        particles[i, ANGLE] += normal_pair(rng)[0] * turn


@subroutine
def resample(particles: Floats2, distances: Floats1, sharpness: float, rng: RandomState) -> None:
    """Draw particles in proportion to the likelihood of equation 11. The likeliest comes first."""
    count, best = len(particles), 0
    for i in range(count):
        if distances[i] < distances[best]:
            best = i
    cumulative, summed = np.empty(count, np.float32), 0.0
    for i in range(count):
        summed += math.exp(-sharpness * (distances[i] - distances[best]))
        cumulative[i] = summed
    parents, start, parent = particles.copy(), uniform(rng), 0
    for i in range(count):  # systematic: one random start, then even steps
        while parent < count - 1 and cumulative[parent] < (i + start) / count * summed:
            parent += 1
        for axis in range(DIMENSIONS):
            particles[i, axis] = parents[parent if i else best, axis]


@kernel
def recentre(particles: Floats2, result: Floats1) -> None:
    """Make the particles changes to the new result."""
    for i in range(len(particles)):
        for axis in range(DIMENSIONS):
            particles[i, axis] = min(max(particles[i, axis] - result[axis], -FURTHEST), FURTHEST)


@kernel
def local_mean(particles: Floats2) -> Floats1:
    """The mean of the particles near the likeliest. Those on a look-alike do not pull it."""
    mean, count = np.zeros(DIMENSIONS, np.float32), 0
    for i in range(len(particles)):
        across = particles[i, ACROSS] - particles[0, ACROSS]
        if math.hypot(across, particles[i, DOWN] - particles[0, DOWN]) < 0.15:
            count += 1
            for axis in range(DIMENSIONS):
                mean[axis] += (particles[i, axis] - mean[axis]) / count
    return mean
