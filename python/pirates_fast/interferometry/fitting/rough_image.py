"""A rough Stokes I image for a free image to start from.

Without phases the fit has local minima. Several coarse pixel grids, from a disc to random blobs,
are fitted at once under softened errors and an entropy penalty, and the best is kept.
"""

from dataclasses import replace

import torch
from torch import Tensor

from ...common.profiles import gaussian_matrix
from ..data.observation import INTENSITY_BLOCKS
from ..forward.observables import StokesObservables
from ..models.cells import CELL_PER_RESOLUTION, polar_maps
from ..models.sky import Setup
from .adam import FlatAdam
from .likelihood import Likelihood

_STEPS = 200
_RATE = 0.1
_ENTROPY = 0.05
_PIXEL = 1 / (3 * CELL_PER_RESOLUTION)  # in cells: three to λ/B
_BLUR = 0.7  # σ in cells
_BLOB_WIDTHS = (0.6, 0.3, 1.0, 0.6, 0.6, 0.3, 1.0)  # σ over the fitted disc's radius
_PLAIN_STARTS = 4
_DISC_ADVANTAGE = 0.1  # a plain disc wins unless another start is clearly better


def rough_image(setup: Setup) -> Tensor:
    """A positive image (size, size) of unit flux."""
    grid, seed, star_radius = setup.grid, setup.seed, float(setup.dirty.star_radius)
    device, coverage = grid.device, setup.observation.coverage
    size = max(4, round(grid.size * grid.pixel_cells / _PIXEL))
    axis = (torch.arange(size) - size // 2) * _PIXEL
    starts = _starts(axis, star_radius).to(device)
    latent = _departures(axis, seed).to(device).requires_grad_()
    smooth = _gaussian(axis, axis, _BLUR).to(device)
    keep = coverage.sample() & coverage.within(INTENSITY_BLOCKS)
    model = StokesObservables(coverage.select(keep), _PIXEL * grid.cell_mas, size)
    some = replace(setup.observation, correlation=None).select(keep)
    likelihood = Likelihood(
        some, setup.errors[keep].clamp(max=1e6).numpy(), model.op.fringes, device
    )
    optimiser = FlatAdam([latent], eps=1e-12)
    for step in range(_STEPS):
        done = step / _STEPS
        logarithm = (starts + smooth @ latent @ smooth.T).flatten(1).log_softmax(1).view_as(starts)
        images = logarithm.exp()
        if step % 10 == 0:
            likelihood.soften(model.leg_powers(images.detach()), 0.05 * 0.1 ** min(1, done / 0.7))
        misfit = likelihood(model(images)) / len(some)
        scores = misfit.log1p() + _ENTROPY * (images * (logarithm - starts)).sum((1, 2, 3))
        optimiser.step(optimiser.gradient(scores.sum()), _RATE * min(1, (1 - done) / 0.3))
    scores = scores.detach().nan_to_num(torch.inf)
    scores[0] -= _DISC_ADVANTAGE
    best, enlarge = int(scores.argmin()), _gaussian(grid.axis, axis, _BLUR).to(device)
    start = _starts(grid.axis, star_radius)[best, 0].to(device)
    logarithm = start + enlarge @ latent[best, 0].detach() @ enlarge.T
    return logarithm.flatten().softmax(0).view_as(logarithm)


def _starts(axis: Tensor, star_radius: float) -> Tensor:
    """Logarithms of the default images (starts, 1, n, n)."""
    radius, _ = polar_maps(axis)
    cores = [torch.sigmoid((star_radius - radius) / min(0.12, star_radius / 3))]
    cores += [torch.exp(-0.5 * (radius / (star_radius * w + 0.3)) ** 2) for w in _BLOB_WIDTHS]
    halo = 0.1 * _unit_flux(torch.exp(-radius / (star_radius + 2))) + 0.05 / radius.numel()
    return (0.85 * _unit_flux(torch.stack(cores)) + halo).log()[:, None]


def _departures(axis: Tensor, seed: int) -> Tensor:
    """Smooth random fields that set the later starts apart."""
    shape = 1 + len(_BLOB_WIDTHS), 1, len(axis), len(axis)
    smooth = _gaussian(axis, axis, 1.5)
    noise = smooth @ torch.randn(shape, generator=torch.Generator().manual_seed(seed)) @ smooth.T
    noise /= noise.std()
    noise[:_PLAIN_STARTS] = 0
    return noise


def _gaussian(to: Tensor, source: Tensor, sigma: float) -> Tensor:
    return gaussian_matrix((to[:, None] - source) ** 2, sigma)


def _unit_flux(images: Tensor) -> Tensor:
    return images / images.sum((-2, -1), keepdim=True)
