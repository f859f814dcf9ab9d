"""Objects like real samples, drawn on a finer grid than their pattern's voxels."""

import numpy as np
from scipy import fft, ndimage, special
from scipy.spatial.transform import Rotation

from .phases import dislocation_phase, smooth_phase
from .settings import CrystalSettings
from .shapes import depth, unevenness
from .vectors import projected, unit

_FINER = {2: 3, 3: 2}


def specimen(
    random: np.random.Generator, settings: CrystalSettings, dislocations: int
) -> np.ndarray:
    """The part of the object's spectrum that the detector sees, in FFT order."""
    rank, side, finer = settings.dimensions, 2 * settings.shape[0], _FINER[settings.dimensions]
    radius = side / settings.oversampling / 2 * finer
    along = np.arange(-round(radius) - 4 * finer, round(radius) + 4 * finer + 1) / radius
    grid = np.meshgrid(*[along] * rank, indexing="ij", sparse=True)
    turn = (
        Rotation.random(None, random)
        if rank == 3
        else Rotation.from_euler("z", random.uniform(0, 7))
    )
    axes = [projected(row, grid) for row in turn.as_matrix()[:rank, :rank]]
    within = depth(random, settings.outline or "irregular", axes)
    x = _interior(random, settings.interior, within * radius, axes, finer).astype(complex)
    if settings.uneven:
        x *= unevenness(random, within > 0)
    if settings.strain:
        x *= np.exp(
            1j * smooth_phase(random, settings.strain, settings.phase_range, axes, within > 0)
        )
    x *= np.exp(1j * dislocation_phase(random, within > 0, dislocations))
    frequencies = fft.fftfreq(side)
    places = along * radius / finer + random.uniform(-0.5, 0.5)
    for _ in range(rank):
        x = np.tensordot(x, np.exp(-2j * np.pi * np.outer(places, frequencies)) / finer, (0, 0))
    return x


def _interior(
    random: np.random.Generator,
    kind: str | None,
    within: np.ndarray,
    axes: list[np.ndarray],
    finer: int,
) -> np.ndarray:
    """`within` is the depth, in points of the fine grid."""
    body = (within + 0.5).clip(0, 1)
    if kind == "soft":
        return special.ndtr(within / (finer * random.uniform(0.7, 1.5)))
    if kind == "shell":
        core = (within - random.uniform(0.25, 0.5) * within.max() + 0.5).clip(0, 1)
        return body - random.uniform(0.1, 0.35) * (body - core)
    if kind == "twin":
        # The lamella is out of the Bragg condition, and shifts the planes beyond it.
        across = projected(unit(random.normal(size=len(axes))), axes) - random.uniform(-0.3, 0.3)
        shift = np.exp(2j * np.pi / 3 * (across > 0))
        return body * (abs(across) > random.uniform(0.03, 0.1)) * shift
    if kind == "particle":
        # In 2D it is seen in projection, and so is thickest in the middle.
        share = (within / within.max()).clip(0)
        thickness = np.sqrt(share * (2 - share)) if len(axes) == 2 else body
        texture = ndimage.gaussian_filter(random.normal(size=within.shape), 2 * finer)
        return thickness * (1 + 0.08 * texture / texture.std()).clip(0)
    return body
