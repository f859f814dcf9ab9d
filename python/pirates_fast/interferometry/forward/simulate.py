"""Simulated observations of an image."""

from dataclasses import replace

import numpy as np
import torch

from ...common.errors import MAX_SEED, InputError, require_range
from ...common.units import wrap
from ..data.caveats import field_caveats
from ..data.image import StokesImage
from ..data.observation import INTENSITY_BLOCKS, PHASE_BLOCKS, Coverage, Observation
from ..data.resampling import subdivided
from .noise import Faults, Noise
from .observables import StokesObservables


def observe(
    image: StokesImage,
    coverage: Coverage,
    noise: Noise | None = None,
    seed: int = 0,
    faults: Faults | None = None,
) -> Observation:
    """Measure an image in float64. Stokes I alone gives no differentials.

    Pixels that are too coarse for the baselines are split evenly.
    """
    require_range("the seed", seed, 0, MAX_SEED)
    notes = field_caveats(coverage, image.pixel_mas * max(image.stokes.shape[1:]))
    if image.pixel_mas > coverage.resolution_mas / 2:
        notes.append(
            f"pixels of {image.pixel_mas:.3g} mas are coarser than these baselines resolve; "
            "each was taken to be evenly bright"
        )
        image = subdivided(image, coverage.resolution_mas / 4)
    coverage = replace(coverage, on_sky=coverage.on_sky and image.on_sky)
    if len(image.stokes) == 1:
        coverage = coverage.select(coverage.within(INTENSITY_BLOCKS))
    faults = faults or Faults()
    gains = faults.gains(coverage)
    if noise is None:
        if faults.excess_noise != 1:
            raise InputError("excess noise needs a model of the noise")
        exact = gains * exact_values(image, coverage)
        return Observation(coverage, exact, None, image.target, tuple(notes))
    model = StokesObservables(coverage, image.pixel_mas, image.stokes.shape[1:])
    stokes = torch.from_numpy(image.stokes)
    values, errors = noise.measure(model, stokes, torch.Generator().manual_seed(seed))
    stated = errors.numpy() / faults.excess_noise
    return Observation(coverage, gains * values.numpy(), stated, image.target, tuple(notes))


def observe_like(
    image: StokesImage, like: Observation, seed: int = 0, faults: Faults | None = None
) -> Observation:
    """Measure an image with another observation's coverage, and independent noise of its errors."""
    if len(image.stokes) == 1:
        like = like.select(like.coverage.within(INTENSITY_BLOCKS))
    faults = faults or Faults()
    if like.errors is None:
        return observe(image, like.coverage, None, seed, faults)
    exact = observe(image, like.coverage, None, seed, replace(faults, excess_noise=1))
    noise = np.random.default_rng(seed).normal(0, faults.excess_noise * like.errors)
    values = exact.values + noise
    values = np.where(like.coverage.within(PHASE_BLOCKS), wrap(values), values)
    return replace(exact, values=values, errors=like.errors)


def exact_values(image: StokesImage, coverage: Coverage) -> np.ndarray:
    """An image's observables in float64, a part at a time to bound the memory."""
    stokes, part = torch.from_numpy(image.stokes), np.arange(len(coverage)) // 20_000
    models = (
        StokesObservables(coverage.select(part == number), image.pixel_mas, image.stokes.shape[1:])
        for number in range(part[-1] + 1)
    )
    return np.concatenate([model(stokes).numpy() for model in models])


def require_sampled(pixel_mas: float, coverage: Coverage) -> None:
    """Refuse pixels so coarse that the longest baseline would see an alias."""
    if pixel_mas > (limit := coverage.resolution_mas / 2):
        raise InputError(
            f"pixels of {pixel_mas:.3g} mas are too coarse for these baselines, which need "
            f"{limit:.3g} mas or finer; check the pixel size and the wavelength"
        )
