"""Objects that are not crystals, for the phasing benchmark and the tests."""

import numpy as np
from scipy import ndimage

from pirates_fast import CrystalSettings, make_crystal
from pirates_fast.diffraction.simulation.crystals import intensities


def _field(random, size, scale):
    field = ndimage.gaussian_filter(random.normal(size=(size, size)), scale * size / 128)
    return field / field.std()


def cell(random, size=128):
    """A lobed dome with a soft edge, texture and organelles; the imaginary part is 8% of it."""
    y, x = (np.indices((size, size)) - (size - 1) / 2) * 128 / size
    lobes = sum(
        random.uniform(0, 0.44) / k * np.cos(k * np.arctan2(y, x) + random.uniform(0, 2 * np.pi))
        for k in range(2, 6)
    )
    body = np.sqrt((1 - (np.hypot(x, y) / (38 * (1 + lobes))) ** 2).clip(0))
    real = body * (1 + 0.15 * _field(random, size, 2))
    for row, column in random.uniform(-22, 22, (8, 2)):
        distance = np.hypot(y - row, x - column) / random.uniform(2, 9)
        real += random.uniform(-0.4, 0.9) * np.exp(-(distance**4)) * (body > 0)
    return real.clip(0) * (1 + 0.08j * _field(random, size, 3))


def textured(random, size=128):
    """A dislocated crystal whose magnitude scatters by 40%."""
    settings = CrystalSettings(size=size, seed=int(random.integers(2**31)))
    crystal = make_crystal(settings, int(random.integers(14)))
    return crystal.truth * (1 + 0.4 * _field(random, size, 4)).clip(0)


def pattern(truth, random, photons=None):
    exact = intensities(truth)
    return exact if photons is None else random.poisson(exact * (photons / exact.sum()))
