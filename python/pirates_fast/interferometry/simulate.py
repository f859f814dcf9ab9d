"""Simulated observations of an image."""

import torch

from ..common.errors import MAX_SEED, InputError, require_range
from .image import StokesImage
from .noise import Noise
from .observables import StokesObservables
from .observation import INTENSITY_BLOCKS, Coverage, Observation


def observe(
    image: StokesImage, coverage: Coverage, noise: Noise | None = None, seed: int = 0
) -> Observation:
    """Measure an image in float64. Stokes I alone gives no differentials."""
    require_range("the seed", seed, 0, MAX_SEED)
    require_sampled(image.pixel_mas, coverage)
    if len(image.stokes) == 1:
        coverage = coverage.select(coverage.within(INTENSITY_BLOCKS))
    model = StokesObservables(coverage, image.pixel_mas, image.stokes.shape[1:])
    stokes = torch.from_numpy(image.stokes)
    if noise is None:
        return Observation(coverage, model(stokes).numpy(), None, image.target)
    values, errors = noise.measure(model, stokes, torch.Generator().manual_seed(seed))
    return Observation(coverage, values.numpy(), errors.numpy(), image.target)


def require_sampled(pixel_mas: float, coverage: Coverage) -> None:
    """Refuse pixels so coarse that the longest baseline would see an alias."""
    if pixel_mas > (limit := coverage.resolution_mas / 2):
        raise InputError(
            f"pixels of {pixel_mas:.3g} mas are too coarse for these baselines, which need "
            f"{limit:.3g} mas or finer; check the pixel size and the wavelength"
        )
