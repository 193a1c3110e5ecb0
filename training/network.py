"""The box estimator in PyTorch. `keepsight.boxes.network` runs the same layers on kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from keepsight.boxes.crops import HINTS, PLACES
from keepsight.boxes.design import (
    CONTRAST_FLOOR,
    EDGE_SOFTNESS,
    INPUT_MIX,
    KEPT,
    LAYERS,
    NEUTRAL_COSINE,
    OFFSET_GAIN,
    SHARPNESS,
    TYPICAL_LOG_ERROR,
)

_CENTRES = (torch.arange(PLACES) + 0.5) * 2 / PLACES - 1
COORDINATES = torch.cartesian_prod(_CENTRES, _CENTRES).flip(1)
"""x and y of each place, in boxes."""
_INPUT_MIX = torch.from_numpy(INPUT_MIX)


class Output(NamedTuple):
    edges: Tensor
    log_errors: Tensor
    mask: Tensor
    matched: Tensor
    """How far each place matches the references' insides alone. Training it speeds up the rest."""
    quality: Tensor
    """Logits: that the estimate is on the target, its IoU, and the share of the target in view."""


class Convolution(nn.Module):  # type: ignore[misc]
    """Its weight is a matrix, as Muon needs."""

    def __init__(self, size: int, inputs: int, outputs: int, stride: int, gain: float) -> None:
        super().__init__()
        self.shape, self.stride = (outputs, size, size, inputs), stride
        taps = size * size * inputs
        self.weight = nn.Parameter(torch.randn(outputs, taps) * gain * (2 / taps) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        """Channels are last."""
        if self.shape[1] == 1:
            return functional.linear(x, self.weight, self.bias)
        kernel = self.weight.view(self.shape).permute(0, 3, 1, 2)
        y = functional.conv2d(x.permute(0, 3, 1, 2), kernel, self.bias, self.stride, 1)
        return y.permute(0, 2, 3, 1)

    def of_parts(self, parts: Sequence[Tensor]) -> Tensor:
        """A 1 × 1 layer on inputs side by side, without the cost of joining them."""
        weights = self.weight.split([part.shape[-1] for part in parts], 1)
        result = functional.linear(parts[0], weights[0], self.bias)
        for part, weight in zip(parts[1:], weights[1:], strict=True):
            result = result + functional.linear(part, weight)
        return result


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        gains = {"maps": 0.1, "verdict": 0.1}  # so that the first answers are mild
        self.layers = nn.ModuleDict(
            {name: Convolution(*shape, gains.get(name, 0.8)) for name, shape in LAYERS.items()}
        )

    def forward(self, images: Tensor, references: Tensor, hints: Tensor) -> Output:
        """Episodes × crops of `images`, with the two `references`' edges and the others' hints."""
        layers, (episodes, crops) = self.layers, images.shape[:2]
        features = self._embed(images.flatten(0, 1)).unflatten(0, (episodes, crops))
        keys = layers["key"](features).flatten(2, 3).float()
        keys = keys * (keys.square().sum(-1, keepdim=True) + 1e-6).rsqrt()
        queries = SHARPNESS * keys[:, 2:].flatten(1, 2).mT
        first, recent = (_attend(queries, keys[:, i, KEPT], references[:, i]) for i in range(2))
        coordinates = COORDINATES.repeat(crops - 2, 1).expand(episodes, -1, -1)
        inputs = (
            features[:, 2:].flatten(1, 3),
            torch.stack([*first, *recent], 1).mT,
            hints.reshape(episodes, -1, HINTS),
            coordinates,
        )

        fine = (
            layers["fuse"].of_parts(inputs).relu().view(-1, PLACES, PLACES, LAYERS["fuse"].outputs)
        )
        middle = self._residual("middle", layers["down_to_middle"](fine).relu())
        coarse = self._residual("coarse", layers["down_to_coarse"](middle).relu())
        coarse = self._residual("overall", coarse)
        middle = self._residual("mixed", _add_doubled(middle, layers["up_to_middle"](coarse)))
        middle = self._residual("remixed", middle)
        fine = layers["fine"](_add_doubled(fine, layers["up_to_fine"](middle))).relu()
        maps = layers["maps"](fine).flatten(1, 2).float()
        summary = layers["summary"](coarse).relu().mean((1, 2))

        votes = maps[..., :4].softmax(1)
        edges = (votes * (COORDINATES.repeat(1, 2) + OFFSET_GAIN * maps[..., 4:8])).sum(1)
        log_errors = (votes.detach() * maps[..., 8:12]).sum(1) + TYPICAL_LOG_ERROR
        matched = (first[0] + recent[0]).view(len(maps), -1) / 2
        quality = layers["verdict"](summary)[:, :3].float()
        return Output(edges, log_errors, maps[..., 12], matched, quality)

    def _embed(self, images: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            x = (_INPUT_MIX @ (images - 0.5).flatten(2)).mT.contiguous()
        brightness = x[..., 0] - x[..., 0].mean(1, keepdim=True)
        variance = brightness.square().mean(1, keepdim=True)
        x[..., 0] = brightness * (variance + CONTRAST_FLOOR**2).rsqrt()
        x = self.layers["stem"](x.unflatten(1, images.shape[2:])).relu()
        return self._residual("context", self.layers["reduce"](x).relu())

    def _residual(self, name: str, x: Tensor) -> Tensor:
        return (x + self.layers[name](x)).relu()

    def export(self) -> dict[str, NDArray[np.float16]]:
        """Each layer as one matrix: a row for each tap and input, and the bias last."""
        return {
            name: _rounded(torch.cat([layer.weight.T, layer.bias[None]]).detach().numpy())
            for name, layer in self.layers.items()
        }


def _rounded(matrix: NDArray[np.float32]) -> NDArray[np.float16]:
    """To about a 30th of its spread, so that a weight compresses to a byte."""
    step = 2 ** np.round(np.log2(matrix.std() / 30))
    return np.asarray(np.round(matrix / step) * step + 0.0, np.float16)


def _attend(queries: Tensor, keys: Tensor, edges: Tensor) -> list[Tensor]:
    """How well each place matches the inside and outside of a reference's box, and where in it."""
    centre, half = (edges[:, 2:] + edges[:, :2]) / 2, (edges[:, 2:] - edges[:, :2]) / 2
    where = (COORDINATES[KEPT] - centre[:, None]) / half[:, None]
    inside = ((1 - where.abs()) / EDGE_SOFTNESS + 0.5).clamp(0, 1).prod(-1, keepdim=True)
    values = torch.cat([inside, 1 - inside, inside * where], -1)
    values = values * np.exp(-SHARPNESS * NEUTRAL_COSINE)
    target, background, *moments = (values.mT @ (keys @ queries).exp_()).float().unbind(1)
    return [
        target / (1 + target + background),
        1 - (1 + target).rsqrt().sqrt(),
        1 - (1 + background).rsqrt().sqrt(),
        *(moment / (1 + target) for moment in moments),
    ]


def _add_doubled(x: Tensor, smaller: Tensor) -> Tensor:
    return x + functional.interpolate(smaller.permute(0, 3, 1, 2), scale_factor=2).permute(
        0, 2, 3, 1
    )
