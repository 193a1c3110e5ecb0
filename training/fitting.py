"""The training loop of the box estimator."""

import logging
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from training.examples import Batch, Examples
from training.network import COORDINATES, Network, Output

EPISODES = 16  # a step
MUON_RATE, ADAM_RATE, WEIGHT_DECAY = 0.008, 0.003, 0.03
WARM_UP = 100  # steps
MIRRORED_AND_TRANSPOSED = 0.5, 0.2  # shares of the batches
LEAST_VISIBLE = 0.25  # a target with less in view counts as absent
ON_TARGET = 0.3  # IoU

_log = logging.getLogger(__name__)


def fit_network(examples: Examples, steps: int, *, bfloat16: bool) -> Network:
    network = Network()
    ends = [network.layers[name].weight for name in ("stem", "maps", "verdict")]
    hidden = [p for p in network.parameters() if p.ndim == 2 and all(p is not q for q in ends)]
    optimisers = [
        torch.optim.Muon(hidden, MUON_RATE, WEIGHT_DECAY),
        torch.optim.Adam(ends + [p for p in network.parameters() if p.ndim == 1], ADAM_RATE),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, partial(_rate, steps)) for each in optimisers
    ]
    noise, running = torch.randn(3_000_000), torch.zeros(7)
    for step in range(1, steps + 1):
        arrays = examples.batch(EPISODES)
        mirrored, transposed = (torch.rand(2) < torch.tensor(MIRRORED_AND_TRANSPOSED)).tolist()
        batch = _reflected(
            _recoloured(Batch(*map(torch.from_numpy, arrays)), noise), mirrored, transposed
        )
        with torch.autocast("cpu", enabled=bfloat16):
            output = network(batch.images, batch.edges[:, :2], batch.hints)
        edges = output.edges.detach().unflatten(0, (EPISODES, -1))
        edges = _transposed(edges) if transposed else edges
        examples.feed_back(arrays, (_mirrored(edges) if mirrored else edges).numpy())
        losses = _losses(output, batch)
        network.zero_grad()
        losses.sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for each in (*optimisers, *schedules):
            each.step()
        running += losses.detach()
        if step % 500 == 0:
            _log.info("step %d of %d: losses %s", step, steps, (running / 500).numpy().round(4))
            running.zero_()
    return network


def _rate(steps: int, step: int) -> float:
    """It holds for a third of the run, then falls, lingering at the low rates that gain most."""
    left = 1 - step / steps
    return min((step + 1) / WARM_UP, 1, 1.5 * left, 2.5 * left**2)


def _recoloured(batch: Batch[Tensor], noise: Tensor) -> Batch[Tensor]:
    """Each episode in other colours, and each crop in other light, with sensor noise."""
    images = batch.images
    episodes, crops = images.shape[:2]
    order = torch.rand(episodes, 3).argsort() * (shuffled := torch.rand(episodes, 1) < 0.5)
    mixing = torch.eye(3)[order + torch.arange(3) * ~shuffled]
    saturation = torch.rand(episodes, 1, 1) + 0.5
    mixing = saturation * mixing + (1 - saturation) / 3
    light = (0.2 * torch.randn(episodes, 1, 1, 1) + 0.12 * torch.randn(episodes, crops, 1, 1)).exp()
    light = light * (1 + 0.03 * torch.randn(episodes, crops, 3, 1))
    images = ((mixing[:, None] * light) @ images.flatten(3)).view(images.shape)
    for episode in (torch.rand(episodes) < 0.1).nonzero():
        images[episode] = 1 - images[episode]
    start = int(torch.randint(len(noise) - images.numel(), ()))
    grain = noise[start : start + images.numel()].view(images.shape)
    images.addcmul_(grain, 0.03 * torch.rand(episodes, 1, 1, 1, 1) ** 3)
    return batch._replace(images=images)


def _reflected(batch: Batch[Tensor], mirrored: bool, transposed: bool) -> Batch[Tensor]:
    images, edges, hints, visible, masks = batch
    if mirrored:
        images, edges, masks = images.flip(-1), _mirrored(edges), masks.flip(-1)
        hints = hints.flip(-2)[..., [1, 0, 3, 2, 4]]
    if transposed:
        images, edges, masks = images.mT, _transposed(edges), masks.mT
        hints = hints.transpose(-2, -3)[..., [0, 2, 1, 3, 4]]
    return Batch(images, edges, hints, visible, masks)


def _mirrored(edges: Tensor) -> Tensor:
    return edges[..., [2, 1, 0, 3]] * torch.tensor([-1, 1, -1, 1])


def _transposed(edges: Tensor) -> Tensor:
    return edges[..., [1, 0, 3, 2]]


def overlap(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of pairs of edges."""
    shared = torch.minimum(first[:, 2:], second[:, 2:]) - torch.maximum(first[:, :2], second[:, :2])
    areas = [(each[:, 2:] - each[:, :2]).clamp(1e-3).prod(1) for each in (first, second)]
    common = shared.clamp(0).prod(1)
    return common / (areas[0] + areas[1] - common)


def _losses(output: Output, batch: Batch[Tensor]) -> Tensor:
    truth, masks = batch.edges[:, 2:].flatten(0, 1), batch.masks.flatten(0, 1).flatten(1)
    unhidden, inside = batch.visible.flatten(0, 1).unbind(1)
    centre = (truth[:, 2:] + truth[:, :2]) / 2
    present = unhidden * inside > LEAST_VISIBLE
    in_reach = centre.abs().amax(1) < 0.7
    weight = (present & in_reach).float()
    weight = weight / weight.sum().clamp(1)

    errors = (output.edges - truth.clamp(-1.15, 1.15)).abs()
    sizes = (truth[:, 2:] - truth[:, :2]).clamp(0.5, 2).repeat(1, 2)
    laplace = output.log_errors + errors.detach() * (-output.log_errors).exp()
    beyond = ((COORDINATES - centre[:, None]).abs() > sizes[:, None, :2] / 2 + 0.1).any(-1)
    known = (masks >= 0) | beyond
    iou = overlap(output.edges.detach(), truth) * present
    cross_entropy = functional.binary_cross_entropy_with_logits
    return torch.stack(
        [
            4 * weight @ (errors / sizes).mean(1),
            0.03 * weight @ laplace.mean(1),
            0.5 * cross_entropy(output.mask, masks.clamp(0), known.float()),
            0.2 * cross_entropy(output.matched.logit(0.01), masks.clamp(0), known.float()),
            0.45 * cross_entropy(output.quality[:, 0], (iou > ON_TARGET).float()),
            0.25 * cross_entropy(output.quality[:, 1], iou),
            0.15 * cross_entropy(output.quality[:, 2], unhidden.clamp(0, 1), in_reach.float()),
        ]
    )
