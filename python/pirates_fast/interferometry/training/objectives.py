"""What sets the two networks' training apart: examples, loss, optimisers and learning rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor

from ...common.devices import has_fast_bfloat16
from ...common.probe_file import ProbeSet
from ...common.team import Team
from ..fitting.schedules import plateau_factor
from ..forward.observables import StokesObservables
from ..forward.simulate import require_sampled
from ..models.dirty_maps import CELLS
from ..models.network import CompactNetwork
from ..models.output_layer import OutputLayer, dust_level, star_radius
from ..models.paper_network import PIXEL_MAS, SIZE, PaperNetwork
from .examples import Examples, example_axis, make_examples, turned_probes
from .stars import soft_disc, unpolarised

_LIMB_BLUR = 0.2  # cells; what blurring, turning and resampling do to a probe's limb
_LOSS_BLUR = 0.3  # cells; hides the probes' Monte Carlo noise from the loss
_FAINT = (1.5e-8, 1.7e-7, 0.0)  # the three regions' power when dust gives 1% of the light
_SCALE_EXAMPLES = 2000


class Objective(Protocol):
    """`defaults` are for the rounds, the examples in each and the rate."""

    defaults: ClassVar[tuple[int, int, float]]
    passes: ClassVar[int]  # over a round's examples
    renews_examples: ClassVar[bool]  # in every round
    optimisers: tuple[torch.optim.Optimizer, ...]

    def examples(self, indices: Sequence[int], random: np.random.Generator) -> Any: ...

    def loss(self, examples: Any, rows: Tensor, symmetry: int = 0) -> Tensor: ...

    def rate_factor(self, done: float, validation: list[float]) -> float:
        """Of the rate, when this share of the rounds is done. Zero ends the training."""


class CompactObjective:
    """Fresh, noisy observations with many instruments in every round."""

    defaults, passes, renews_examples = (100, 2048, 2e-3), 4, True

    def __init__(self, network: CompactNetwork, probes: ProbeSet, team: Team) -> None:
        self.network, self.probes, self.team, self.device = network, probes, team, team.device
        self.output = OutputLayer(example_axis(), CELLS).to(self.device)
        hidden = network.hidden_matrices()
        others = [p for p in network.parameters() if not any(p is h for h in hidden)]
        self.optimisers: tuple[torch.optim.Optimizer, ...] = (
            torch.optim.Muon(hidden, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(others, betas=(0.9, 0.98)),
        )

    def examples(self, indices: Sequence[int], random: np.random.Generator) -> Examples:
        return make_examples(self.probes, indices, random, self.team)

    def loss(self, examples: Examples, rows: Tensor, symmetry: int = 0) -> Tensor:
        batch = examples.batch(rows, self.device, symmetry)
        dirty = batch.dirty
        with torch.autocast(self.device.type, torch.bfloat16, has_fast_bfloat16(self.device)):
            fields, corrections = self.network(self.network.planes(dirty), dirty.summary)
        radius = star_radius(corrections, dirty)
        images = self.output(fields, dust_level(corrections, dirty))
        images = images + unpolarised(soft_disc(self.output.radius, radius, _LIMB_BLUR))
        errors = _image_errors(images / images[:, :1].sum((2, 3), keepdim=True), batch)
        radius = (radius - batch.star_radius) ** 2
        # The root keeps hopeless examples, such as pure noise, from ruling a batch.
        polarised, dust, star = (errors + 0.01).sqrt().unbind(1)
        return (polarised + dust + star + 4 * radius.clamp(max=0.1)).mean()

    def rate_factor(self, done: float, validation: list[float]) -> float:
        return min(50 * done, 1, (1 - done) / 0.7)


def _image_errors(images: Tensor, truth: Examples) -> Tensor:
    """Mean squared errors (batch, 3) of polarisation, of dust and of the star's region.

    Each is relative to the truth's own power there, since the star outshines the dust.
    """
    axis = example_axis().to(images.device)
    blur = (-0.5 * ((axis[:, None] - axis) / _LOSS_BLUR) ** 2).clamp(min=-20).softmax(1)
    outside = torch.hypot(axis[:, None], axis) > truth.star_radius[:, None, None] + 1

    def power(cubes: Tensor) -> Tensor:
        square = (blur @ cubes @ blur.T).square()
        regions = square[:, 1] + square[:, 2], square[:, 0] * outside, square[:, 0] * ~outside
        return torch.stack([region.sum((1, 2)) for region in regions], 1)

    return power(images - truth.stokes) / (power(truth.stokes) + images.new_tensor(_FAINT))


@dataclass(frozen=True, eq=False)
class _Pairs:
    vectors: Tensor
    stokes: Tensor


class PaperObjective:
    """One set of exact observations with one mask, the images' mean squared error, and Adam."""

    defaults, passes, renews_examples = (1000, 10_000, 1e-4), 1, False

    def __init__(self, network: PaperNetwork, probes: ProbeSet, team: Team) -> None:
        self.network, self.probes, self.device = network, probes, team.device
        require_sampled(PIXEL_MAS, network.coverage)
        self.model = StokesObservables(network.coverage, PIXEL_MAS, SIZE)
        self.optimisers: tuple[torch.optim.Optimizer, ...] = (
            torch.optim.Adam(network.parameters()),
        )
        some = self.examples(range(len(probes))[-_SCALE_EXAMPLES:], np.random.default_rng(0))
        network.standardise(some.vectors, some.stokes)

    def examples(self, indices: Sequence[int], random: np.random.Generator) -> _Pairs:
        stokes = torch.empty(len(indices), 3, SIZE, SIZE)
        for number, part in enumerate(stokes.split(64)):
            part[:] = turned_probes(self.probes, indices[64 * number :][:64], random)
            part /= part[:, :1].sum((2, 3), keepdim=True)
        return _Pairs(self.model(stokes), stokes)

    def loss(self, examples: _Pairs, rows: Tensor, symmetry: int = 0) -> Tensor:
        vectors, stokes = (x[rows].to(self.device) for x in (examples.vectors, examples.stokes))
        return (self.network(vectors) - self.network.encoded(stokes)).square().mean()

    def rate_factor(self, done: float, validation: list[float]) -> float:
        return plateau_factor(validation, least=0.1)
