"""What a beamline does to an object's intensities."""

import numpy as np
from scipy import ndimage

from .settings import CrystalSettings
from .vectors import squared_distance, unit


def recorded(
    intensity: np.ndarray, random: np.random.Generator, settings: CrystalSettings
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The centred data, the beamstop's mask, and the flux of each frame if it drifts."""
    shape, total, flux = intensity.shape, intensity.sum(), None
    middle = np.array(shape) // 2
    if settings.blur:
        intensity = ndimage.gaussian_filter(intensity, settings.blur, mode="nearest")
    for _ in range(settings.spots):
        place = (
            middle + unit(random.normal(size=len(shape))) * random.uniform(0.15, 0.35) * shape[0]
        )
        spot = np.exp(-squared_distance(shape, place) / (2 * random.uniform(1, 2.5) ** 2))
        intensity = intensity + spot * (random.uniform(0.01, 0.03) * total / spot.sum())
    for _ in range(settings.hot_rows):
        row = np.arange(shape[-2])[:, None] == random.integers(shape[-2])
        intensity = intensity + row * (random.uniform(0.3, 2) * total / intensity.size)
    if settings.flux_drift:
        frames = np.linspace(0, 1, shape[0])
        fallen = (frames - random.uniform(0.4, 0.6)) / 10 ** random.uniform(-2.5, -0.5) + 0.5
        flux = (1 - settings.flux_drift * fallen.clip(0, 1)) * random.normal(1, 0.01, shape[0])
        intensity = intensity * flux[:, None, None]
    if settings.photons is None:
        data = intensity.astype(np.float32)
    else:
        data = random.poisson(intensity * (settings.photons / intensity.sum()))
    mask = squared_distance(shape, middle) < settings.beamstop**2
    data[mask] = 0
    return data, mask, flux
