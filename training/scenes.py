"""Generated tracks: sprites that move over backdrops, among look-alikes and occluders."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from keepsight.pose import Pose
from training import sprites
from training.footage import Footage
from training.shots import Image, Shot, Track, pose_of
from training.sprites import SIZE, Sprite, Wave, over, pick, placement, wave

MOMENTS = 4  # each is two shots
SPAN = 4.4  # boxes across a shot
SCENERY_SHARE = 0.12  # of tracks that follow a patch of the background, and no object
CUTOUT_SHARE = 0.35  # of objects
CUTOUT_SHARE_WITHOUT_VIDEOS = 0.6  # as they are then the only lifelike shapes
CAMOUFLAGE_SHARE = 0.25  # of objects whose textures come from their own background


class Actor(NamedTuple):
    sprite: Sprite
    scale: tuple[float, float]
    angle: float
    across: Wave
    """From the target, in boxes."""
    down: Wave
    stretch: Wave
    spin: Wave
    light: Wave


def generate_track(rng: Generator, footage: Footage) -> Track:
    """Shots come in pairs that are close in time."""
    scene = _Scene(rng, footage)
    starts, gaps = np.sort(rng.random(MOMENTS)), 0.01 * 10 ** rng.random(MOMENTS)
    track = [scene.shoot(time) for time in np.c_[starts, starts + gaps].ravel().tolist()]
    if not scene.scenery:
        track[0] = track[0]._replace(vacant=scene.shoot(rng.random(), vacant=True))
    return track


class _Scene:
    def __init__(self, rng: Generator, footage: Footage) -> None:
        self._rng, self._footage = rng, footage
        backdrop = footage.textures[rng.integers(len(footage.textures))]
        self._backdrop = cv2.cvtColor(sprites.recoloured(rng, backdrop, 0.5), cv2.COLOR_BGR2BGRA)
        self._anchor = rng.uniform(0.2, 0.8, 2) * backdrop.shape[1::-1]
        size, aspect = (
            rng.choice(np.array([rng.uniform(10, 28), 32, 38])),
            np.exp(rng.normal(0, 0.25)),
        )
        self._box = np.array([size * aspect, size / aspect])
        self._backdrop_scale = size / 36 * math.exp(rng.uniform(-1.0, 0.5))
        self.scenery = rng.random() < SCENERY_SHARE
        travel = 0 if self.scenery else size * pick(rng, 0.3, 2, 4)
        self._path = wave(rng, travel, 8), wave(rng, travel / 2, 8)
        self._follow = rng.choice([0.0, rng.random(), 1.0])
        self._shake = wave(rng, size * pick(rng, 0, 1, 3), 9), wave(rng, size / 4, 9)
        self._zoom, self._light = wave(rng, 0.4), wave(rng, pick(rng, 0.1, 0.6))
        self._shadow = rng.normal(0, 0.8) if rng.random() < 0.25 else None
        self._exposure = rng.choice([0, 0, 0.002, 0.004]) * 10 ** rng.random()
        self._quality = int(rng.choice([100, 100, int(rng.integers(35, 90))]))
        self._actors, self._target = self._cast(backdrop)

    def _cast(self, backdrop: Image) -> tuple[list[Actor], int]:
        """From back to front, and which is the target."""
        rng, footage = self._rng, self._footage
        sources = [backdrop] if rng.random() < CAMOUFLAGE_SHARE else footage.textures
        parts = sprites.body(rng, sources)
        kin = None
        share = CUTOUT_SHARE if footage.videos else CUTOUT_SHARE_WITHOUT_VIDEOS
        if footage.cutouts and rng.random() < share:
            kin = footage.cutouts[rng.integers(len(footage.cutouts))]
        angle = rng.uniform(0, math.tau) * (rng.random() < 0.3)
        flip = rng.choice([-1, 1])

        def actor(sprite: Sprite, size: float, reach: float) -> Actor:
            _, _, width, height = cv2.boundingRect(sprite(0.5)[..., 3].copy())
            shape = np.sqrt(np.array([height / width, width / height])) ** 0.6
            x, y = size * self._box * shape / math.sqrt(width * height)
            across = Wave(reach, rng.uniform(2, 7), rng.uniform(0, math.tau))
            stretch, spin = (
                wave(rng, pick(rng, 0.1, 0.5)),
                wave(rng, pick(rng, 0, 0, 0.2, 0.6, 2)),
            )
            down, light = wave(rng, reach * 0.7), wave(rng, pick(rng, 0, 0.2, 0.9))
            return Actor(sprite, (flip * x, y), angle, across, down, stretch, spin, light)

        def rival() -> Actor:
            if rng.random() < 0.5:
                stranger = sprites.body(rng, [backdrop] if rng.random() < 0.5 else footage.textures)
                return actor(sprites.jointed(stranger), rng.uniform(0.6, 2), rng.uniform(1, 2.5))
            if kin:
                return actor(sprites.filmed(rng, kin, sources), rng.uniform(0.8, 1.2), 1.5)
            twin = sprites.jointed(sprites.relative(rng, parts, footage.textures))
            return actor(twin, rng.uniform(0.8, 1.2), 1.5)

        actors = [rival() for _ in range(rng.choice([0, 1, 1, 2, 3]))]
        if self.scenery:
            return actors[:1], -1
        target = actor(sprites.filmed(rng, kin, sources) if kin else sprites.jointed(parts), 1, 0)
        depth = int(rng.integers(len(actors) + 1))
        return [*actors[:depth], target, *actors[depth:]], depth

    def shoot(self, time: float, *, vacant: bool = False) -> Shot:
        zoom = math.exp(self._zoom(time))
        width, height = (SPAN * self._box).astype(int).tolist()
        centre, box = np.array([width / 2, height / 2]), self._box * zoom
        place = np.array([each(time) for each in self._path])
        behind = self._anchor + place / self._backdrop_scale
        scale = self._backdrop_scale * zoom
        matrix = placement(tuple(behind), tuple(centre), (scale, scale), 0)
        canvas = np.asarray(
            cv2.warpAffine(self._backdrop, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
        )
        blur = abs(self._path[0](time + self._exposure) - place[0])
        mask = np.zeros((height, width), np.uint8)
        poses = [Pose._make([*(centre + 0.5).tolist(), *box.tolist(), 0.0])]
        if self.scenery:
            left, top = (centre - box / 2).astype(int)
            mask[top : top + int(box[1]), left : left + int(box[0])] = 255
        area = float(mask.sum())
        for index, actor in enumerate(self._actors):
            if vacant and index == self._target:
                continue
            spot = centre + box * (actor.across(time), actor.down(time))
            drawn = self._draw(canvas, actor, time, zoom, spot, blur)
            if drawn is None:
                continue
            part, alpha, pose = drawn
            if index == self._target:
                mask[part], area, poses[0] = alpha, float(alpha.sum()), pose
            else:
                poses.append(pose)
                if index > self._target:
                    mask[part] = cv2.subtract(mask[part], alpha)
        pixels = cv2.convertScaleAbs(
            cv2.cvtColor(canvas, cv2.COLOR_BGRA2BGR), alpha=math.exp(self._light(time))
        )
        if self._quality < 100:
            file = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, self._quality])[1]
            pixels = np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))
        x, y = (place * (1 - self._follow) + [each(time) for each in self._shake]).tolist()
        pose, *rivals = (each.shifted(x, y) for each in poses)
        visible = float(mask.sum()) / max(area, 1)
        return Shot(pixels, (x, y), 1.0, pose, visible, None if self.scenery else mask, rivals)

    def _draw(
        self, canvas: Image, actor: Actor, time: float, zoom: float, spot: np.ndarray, blur: float
    ) -> tuple[tuple[slice, slice], Image, Pose] | None:
        """Returns the part of the canvas that it touched, its opacity there, and its box."""
        stretch = math.exp(actor.stretch(time))
        scale = actor.scale[0] * zoom * stretch, actor.scale[1] * zoom / math.sqrt(stretch)
        reach = max(abs(scale[0]), scale[1]) * SIZE * 0.6
        left, top = np.maximum(spot - reach, 0).astype(int).tolist()
        right, bottom = np.maximum(spot + reach, 0).astype(int).tolist()
        part = np.s_[top:bottom, left:right]
        if not (below := canvas[part]).size:
            return None
        image, size = actor.sprite(time), below.shape[1::-1]
        if actor.light.amplitude:
            light = math.exp(actor.light(time))
            image = np.asarray(cv2.multiply(image, np.array([light, light, light, 1])))
        if scale[1] < 0.5:
            image = np.asarray(cv2.blur(image, (3, 3)))
        to = spot[0] - left, spot[1] - top
        matrix = placement((SIZE / 2, SIZE / 2), to, scale, actor.angle + actor.spin(time))
        layer = np.asarray(cv2.warpAffine(image, matrix, size))
        x, y, width, height = cv2.boundingRect((layer[..., 3] > 100).astype(np.uint8))
        if not width:
            return None
        if self._shadow is not None:
            ground = y + height
            cast = np.array([[1, self._shadow, -self._shadow * ground], [0, 0.25, 0.75 * ground]])
            shade = np.zeros_like(layer)
            shade[..., 3] = cv2.warpAffine(layer[..., 3] // 2, cast, size)
            over(below, shade)
        if blur >= 2:
            layer = np.asarray(cv2.blur(layer, (min(int(blur), 9) | 1, 1)))
        over(below, layer)
        return part, layer[..., 3].copy(), pose_of(left + x, top + y, width, height)
