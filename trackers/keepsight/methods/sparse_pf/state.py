"""What sparse-PF carries from frame to frame."""

from typing import NamedTuple

from keepsight.methods.sparse_pf.coding import PATCH, Coding
from keepsight.methods.sparse_pf.params import SparsePfParams
from keepsight.methods.sparse_pf.particles import DIMENSIONS, FURTHEST, Motion
from keepsight.methods.sparse_pf.templates import Renewal
from keepsight.model import StateArrays
from keepsight.native.arrays import Floats1, Floats2, RandomState


class State(NamedTuple):
    particles: Floats2
    templates: Floats2
    weights: Floats1
    rng: RandomState
    motion: Motion
    coding: Coding
    renewal: Renewal


def allocate_state(arrays: StateArrays, params: SparsePfParams) -> State:
    count = params.particles // params.rounds
    return State(
        arrays.allocate("particles", (count, DIMENSIONS), -FURTHEST, FURTHEST),
        arrays.allocate("templates", (params.templates, PATCH), -10, 10),
        arrays.allocate("weights", (params.templates,), 0, 1),
        arrays.rng,
        params.as_settings(Motion),
        params.as_settings(Coding),
        params.as_settings(Renewal),
    )
