import math
from typing import NamedTuple

import numpy as np

from keepsight.native.arrays import *
from keepsight.native.chance import normal, uniform
from keepsight.native.jit import entry, kernel
from keepsight.native.simd import *
from keepsight.sparse_pf.coding import code_locally, project, shrink
from keepsight.vision.pose import Pose
from keepsight.vision.sampling import resample

SIDE = 32


class Settings(NamedTuple):
    rounds: int
    neighbours: int
    sparsity: float
    iterations: int
    sharpness: float
    position_sigma: float
    scale_sigma: float
    aspect_sigma: float
    angle_sigma: float
    update_angle: float
    occlusion_share: float


@kernel
def quads_of(planes):
    _, rows, columns = planes.shape
    grey = np.empty((rows, columns), np.uint32)
    for y in range(rows):
        for x in range(columns):
            grey[y, x] = np.int32(np.float32(29) * planes[0, y, x] + np.float32(150) * planes[1, y, x] + np.float32(76) * planes[2, y, x] + np.float32(0.5))
    quads = np.zeros((rows, columns), np.uint32)
    for y in range(rows - 1):
        for x in range(columns - 1):
            quads[y, x] = grey[y, x] | grey[y, x + 1] << 8 | grey[y + 1, x] << 16 | grey[y + 1, x + 1] << 24
    return quads


@kernel
def warp(quads, region, p, patch, where, fx, fy):
    rows, columns = quads.shape
    kx, ky = columns / region.width, rows / region.height
    cos, sin = math.cos(p[4]), math.sin(p[4])
    w, h = math.exp(p[2]) * region.angle / SIDE, math.exp(p[3]) / SIDE
    xx, xy, yx, yy = np.float32(w * cos * kx), np.float32(-h * sin * kx), np.float32(w * sin * ky), np.float32(h * cos * ky)
    x0, y0 = np.float32(p[0] * kx + columns / 2 - 0.5), np.float32(p[1] * ky + rows / 2 - 0.5)
    mx, my = np.float32(columns - 1.01), np.float32(rows - 1.01)
    for i in range(SIDE * SIDE):
        u, v = np.float32(np.int32(i) & np.int32(31)) - np.float32(15.5), np.float32(np.int32(np.int32(i) >> np.int32(5))) - np.float32(15.5)
        x = min(max(x0 + u * xx + v * xy, np.float32(0)), mx)
        y = min(max(y0 + u * yx + v * yy, np.float32(0)), my)
        ix, iy = np.floor(x), np.floor(y)
        fx[i], fy[i] = x - ix, y - iy
        where[i] = np.int32(iy * np.float32(columns) + ix)
    flat = quads.reshape(-1)
    for i in range(SIDE * SIDE):
        where[i] = flat[where[i]]
    s = q = np.float32(0)
    for i in range(SIDE * SIDE):
        k = where[i]
        a, b, c, d = np.float32(np.int32(k & 255)), np.float32(np.int32((k >> 8) & 255)), np.float32(np.int32((k >> 16) & 255)), np.float32(np.int32(k >> 24))
        t, l = a + fx[i] * (b - a), c + fx[i] * (d - c)
        v = t + fy[i] * (l - t) - np.float32(128)
        patch[i] = v
        s += v
        q += v * v
    mean = s / np.float32(1024)
    gain = np.float32(0.2 / math.sqrt(max(q / 1024 - mean * mean, 0) + 1))
    for i in range(SIDE * SIDE):
        patch[i] = (patch[i] - mean) * gain


@entry
def step(pixels: Pixels, pose: Pose, spread: float, first: bool, particles: Floats2, templates: Floats2, weights: Floats1, chance: RandomState, s: Settings) -> tuple[Pose, float]:
    size = math.sqrt(pose.width * pose.height)
    reach = 4 * s.position_sigma * size * spread
    W, H = pose.width * 1.2 + 2 * reach, pose.height * 1.2 + 2 * reach
    quads = quads_of(resample(pixels, Pose(pose.x, pose.y, W, H, pose.angle), min(192, int(H / pose.height * 40)), min(192, int(W / pose.width * 40))))
    region = Pose(0.0, 0.0, W / pose.height, H / pose.height, pose.width / pose.height)
    patch, cleaned, fx, fy = np.empty(1024, np.float32), np.empty(1024, np.float32), np.empty(1024, np.float32), np.empty(1024, np.float32)
    where = np.empty(1024, np.uint32)
    m = len(templates)
    if first:
        p = np.zeros(5, np.float32)
        for t in range(m):
            if t:
                p[0], p[1] = (2 * uniform(chance) - 1) / pose.height, (2 * uniform(chance) - 1) / pose.height
            warp(quads, region, p, templates[t], where, fx, fy)
            weights[t] = 1 / m
        return pose, 1.0
    gram = np.empty((m, m), np.float32)
    for t in range(m):
        project(templates[t], templates, gram[t])
    dots, nearest, code, system = np.empty(m, np.float32), np.empty(s.neighbours, np.int32), np.empty(s.neighbours, np.float32), np.empty((s.neighbours, s.neighbours), np.float32)
    n = len(particles)
    best, bp = 1e9, np.zeros(5, np.float32)
    d = np.empty(n, np.float32)
    for r in range(s.rounds):
        k = 0.4**r
        for i in range(n):
            p = particles[i]
            if i:
                p[0] += normal(chance) * s.position_sigma * size * spread / pose.height * k
                p[1] += normal(chance) * s.position_sigma * size * spread / pose.height * k
                z, a = normal(chance) * s.scale_sigma, normal(chance) * s.aspect_sigma
                p[2] += z + a
                p[3] += z - a
                p[4] += normal(chance) * math.radians(s.angle_sigma)
            else:
                for j in range(5):
                    p[j] = bp[j]
            warp(quads, region, p, patch, where, fx, fy)
            v = patch
            for it in range(s.iterations):
                code_locally(dots, project(v, templates, dots), gram, nearest, code, system)
                d[i] = shrink(patch, templates, nearest, code, s.sparsity, cleaned)
                v = cleaned
                if d[i] > best * 1.15:
                    break
            if d[i] < best:
                best = d[i]
                bp = p.copy()
        c = 0.0
        for i in range(n):
            c += math.exp(-s.sharpness * (d[i] - best))
            d[i] = c
        old = particles.copy()
        u, j = uniform(chance), 0
        for i in range(n):
            while j < n - 1 and d[j] < (i + u) / n * c:
                j += 1
            for q in range(5):
                particles[i, q] = old[j, q]
    for i in range(n):
        for q in range(5):
            particles[i, q] -= bp[q]
    warp(quads, region, bp, patch, where, fx, fy)
    v = patch
    for it in range(s.iterations):
        code_locally(dots, project(v, templates, dots), gram, nearest, code, system)
        shrink(patch, templates, nearest, code, s.sparsity, cleaned)
        v = cleaned
    occ = 0
    for i in range(1024):
        occ += abs(patch[i] - cleaned[i]) > 1e-5
    if occ / 1024 <= s.occlusion_share:
        length = project(patch, templates, dots)
        main = 0
        for k in range(len(code)):
            weights[nearest[k]] *= math.exp(min(max(code[k], -2), 2))
            if code[k] > code[main]:
                main = k
        main = nearest[main]
        if dots[main] < math.cos(math.radians(s.update_angle)) * math.sqrt(length * gram[main, main]):
            light = 1
            for t in range(1, m):
                if weights[t] < weights[light]:
                    light = t
            med = weights[0]
            for t in range(m):
                below = 0
                for j in range(m):
                    below += weights[j] < weights[t]
                if below <= m // 2 and weights[t] > med or t == 0 and below <= m // 2:
                    med = weights[t]
                elif t == 0:
                    med = np.float32(0)
            for i in range(1024):
                templates[light, i] = patch[i]
            weights[light] = med
        c = 0.0
        for t in range(m):
            c += weights[t]
        for t in range(m):
            weights[t] = min(weights[t] / c, 0.3)
    cos, sin = math.cos(pose.angle) * pose.height, math.sin(pose.angle) * pose.height
    return Pose(pose.x + bp[0] * cos - bp[1] * sin, pose.y + bp[0] * sin + bp[1] * cos, max(4.0, pose.width * math.exp(bp[2])), max(4.0, pose.height * math.exp(bp[3])), pose.angle + bp[4]), 1 - occ / 1024
