"""Stage 1: the generator whose first image is a network's answer to an observation."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ...common.errors import InputError, require_range
from ..data.observation import Observation
from ..models.dirty_maps import first_look
from ..models.generators import DustyStarGenerator, FreeGenerator, Generator, PaperGenerator
from ..models.grid import Grid, choose_grid
from ..models.paper_network import PIXEL_MAS, SIZE, PaperNetwork
from ..models.prior import Network
from .misfit import Misfit
from .sketch import sketch


def grid_for(
    observation: Observation,
    network: Network,
    dusty: bool,
    pixel_mas: float | None,
    size: int | None,
) -> Grid:
    if isinstance(network, PaperNetwork):
        network.vector(observation)
        if pixel_mas not in (None, PIXEL_MAS) or size not in (None, SIZE):
            raise InputError(f"this prior makes only images of {SIZE} pixels of {PIXEL_MAS:g} mas")
        pixel_mas, size = PIXEL_MAS, SIZE
    return choose_grid(observation.coverage, dusty, pixel_mas, size)


def freeze(network: Network, first: int, last: int) -> None:
    """Hold so many layers at each end."""
    layers = network.layers()
    for count in first, last, first + last:
        require_range("the number of frozen layers", count, 0, len(layers) - 1)
    for layer in layers[:first] + layers[len(layers) - last :]:
        layer.requires_grad_(False)


def start(
    observation: Observation,
    errors: np.ndarray,
    network: Network,
    trained: bool,
    grid: Grid,
    misfit: Misfit,
    star_diameter_mas: float | None,
    seed: int,
) -> Generator:
    coverage, device = observation.coverage, misfit.device
    if isinstance(network, PaperNetwork):
        if star_diameter_mas is not None:
            raise InputError("the paper's network has no separate star to give a diameter to")
        return PaperGenerator(network, network.vector(observation).to(device))
    _check_stokes_i(observation, star_diameter_mas, grid.size * grid.pixel_mas)
    values, sigma = (torch.from_numpy(vector).float() for vector in (observation.values, errors))
    if misfit.offsets:
        values = values / misfit.offsets.first_guess(values)
    vis2 = coverage.slices.get("vis2")
    noise = float(sigma[vis2].median() / values[vis2].clamp(0, 1).mean()) if vis2 else 0.0

    def without(ignored: Tensor) -> Generator:
        radius = torch.tensor([(star_diameter_mas or np.nan) / 2])
        trusted = values.masked_fill(ignored, 0)[None], sigma.masked_fill(ignored, torch.inf)[None]
        look = first_look(coverage, *trusted, radius).apply(lambda x: x.to(device))
        if trained or coverage.polarised:
            return DustyStarGenerator(network, look, grid, trained, star_diameter_mas, noise)
        rough = sketch(
            coverage, values.to(device), sigma.to(device), float(look.star_radius), grid, seed
        )
        return FreeGenerator(network, replace(look, maps=0 * look.maps), grid, rough)

    # The first look is a least-squares fit, so it must not see wild points. Stage 2 sees them all.
    impossible = torch.from_numpy(coverage.within(["vis2"])) & ((values - 0.5).abs() > 1)
    generator = without(impossible)
    if trained and (wild := misfit.wild(generator()[0]).cpu()).any():
        return without(impossible | wild)
    return generator


def _check_stokes_i(observation: Observation, diameter_mas: float | None, field_mas: float) -> None:
    slices = observation.coverage.slices
    if diameter_mas is not None:
        require_range("the star's diameter in mas", diameter_mas, field_mas / 1e6, field_mas)
    elif "vis2" not in slices:
        problem = (
            "the data have no V² to size the star by; give --star-diameter, or add OIFITS data"
        )
        raise InputError("; ".join([*observation.notes, problem]))
    if "vis2" in slices and not (observation.values[slices["vis2"]] > 0).any():
        raise InputError("no V² is above zero, so there is no signal to make an image from")
