"""From an observation to an image: both stages, and the choices between them."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..common.devices import choose_device, float32_autograd
from ..common.errors import MAX_SEED, InputError, require_range
from ..common.progress import Progress, silent
from .first_look import first_look
from .fitting import Schedule, fit
from .generators import DustyStarGenerator, FreeGenerator, Generator
from .grid import choose_grid
from .image import StokesImage
from .misfit import Misfit
from .network import CompactNetwork, NetworkSettings
from .noise import nominal_errors
from .observables import StokesObservables
from .observation import Observation
from .prior import BUNDLED, read_prior
from .redundancy import independent_errors
from .result import Result
from .simulate import exact_values
from .sketch import sketch

_TRAINED = Schedule(1.5e-4, 700, 150, 120, (0.015, 1e-3), 0.01)
_UNTRAINED = Schedule(3e-3, 1000, 300, 200, (0.01, 1e-4), 0.005)
_UNTRAINED_NETWORK = NetworkSettings((16, 32, 48))


@float32_autograd()
def reconstruct(
    observation: Observation,
    *,
    pixel_mas: float | None = None,
    size: int | None = None,
    prior: str | Path | None = None,
    star_diameter_mas: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Result:
    """Reconstruct Stokes I, Q and U; or Stokes I alone, from data without differentials.

    `prior` is "bundled", "none" for an untrained network, or a file from `train`. By default,
    polarimetric data are taken to be of a dusty star and get the bundled prior, and others get
    none. The grid defaults to one that suits the baselines. `star_diameter_mas` guides the first
    image, and is required without V². `steps` limits stage 2. Check the result's `failure`.
    """
    coverage = observation.coverage
    prior = str(prior or ("bundled" if coverage.polarised else "none"))
    dusty = coverage.polarised or prior != "none"
    schedule = _UNTRAINED if prior == "none" else _TRAINED
    if steps is not None:
        require_range("the number of steps", steps, 0, 1_000_000)
        schedule = replace(schedule, steps=steps)
    require_range("the seed", seed, 0, MAX_SEED)
    grid = choose_grid(coverage, dusty, pixel_mas, size)
    _check_stokes_i(observation, star_diameter_mas, grid.size * grid.pixel_mas)
    where = choose_device(device)

    errors = nominal_errors(observation) if observation.errors is None else observation.errors
    values, sigma = (torch.from_numpy(vector).float() for vector in (observation.values, errors))
    model = StokesObservables(coverage, grid.pixel_mas, grid.size)
    fitted = (
        errors
        if observation.errors is None
        else independent_errors(observation, errors, model.op.fringes)
    )
    misfit = Misfit(model, values.to(where), torch.from_numpy(fitted).float().to(where))
    if prior == "none":
        network = CompactNetwork(_UNTRAINED_NETWORK, seed).to(where)
    else:
        network = read_prior(BUNDLED if prior == "bundled" else prior).network.to(where)

    def start(ignored: Tensor) -> Generator:
        radius = torch.tensor([(star_diameter_mas or np.nan) / 2])
        trusted = values.masked_fill(ignored, 0)[None], sigma.masked_fill(ignored, torch.inf)[None]
        look = first_look(coverage, *trusted, radius).apply(lambda x: x.to(where))
        if dusty:
            return DustyStarGenerator(network, look, grid, prior != "none", star_diameter_mas)
        rough = sketch(
            coverage, values.to(where), sigma.to(where), float(look.star_radius), grid, seed
        )
        return FreeGenerator(network, replace(look, maps=0 * look.maps), grid, rough)

    # The first look is a least-squares fit, so it must not see wild points. Stage 2 sees them all.
    impossible = torch.from_numpy(coverage.within(["vis2"])) & ((values - 0.5).abs() > 1)
    generator = start(impossible)
    if prior != "none" and (wild := misfit.wild(generator()[0]).cpu()).any():
        generator = start(impossible | wild)
    first = generator()[0].detach()
    final, taken = fit(generator, misfit, schedule, progress)

    def as_image(stokes: Tensor) -> StokesImage:
        planes = stokes[: 3 if coverage.polarised else 1].cpu().numpy()
        return StokesImage(planes, grid.pixel_mas, observation.target)

    image = as_image(final)
    settings = {
        "pixel_mas": float(grid.pixel_mas),
        "size": grid.size,
        "prior": prior,
        "star_diameter_mas": star_diameter_mas and float(star_diameter_mas),
        "seed": int(seed),
        "schedule": asdict(schedule),
    }
    return Result(
        image=image,
        stage1=as_image(first),
        observation=observation,
        model=exact_values(image, coverage),
        errors=errors,
        near_null=misfit.near_null(final).cpu().numpy(),
        star_diameter_mas=generator.star_diameter_mas(),
        steps=taken,
        backend=model.backend(final.device),
        device=str(where),
        settings=settings,
    )


def _check_stokes_i(observation: Observation, diameter_mas: float | None, field_mas: float) -> None:
    slices = observation.coverage.slices
    if diameter_mas is not None:
        require_range("the star's diameter in mas", diameter_mas, field_mas / 1e6, field_mas)
    elif "vis2" not in slices:
        problem = "the data have no V² to size the star by; give --star-diameter"
        raise InputError("; ".join([*observation.notes, problem]))
    if "vis2" in slices and not (observation.values[slices["vis2"]] > 0).any():
        raise InputError("no V² is above zero, so there is no signal to make an image from")
