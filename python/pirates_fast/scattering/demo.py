"""The scene of `pirates demo`."""

import numpy as np

from .grains import Grains
from .rendering import DustyStar, render

PIXEL_MAS = 2.0


def demo_stokes() -> np.ndarray:
    """A star 22 mas across, in a tilted ring with a clump outside it: (3, 128, 128) at 2 mas."""
    axis = (np.arange(97) - 48) * PIXEL_MAS
    towards, north, west = np.ix_(axis, axis, axis)
    height = 0.77 * towards + 0.45 * north + 0.45 * west
    across = np.sqrt(np.maximum(towards**2 + north**2 + west**2 - height**2, 0))
    ring = np.exp(-((across - 48) ** 2 + height**2) / (2 * 6**2))
    clump = np.exp(-(towards**2 + (north - 50) ** 2 + (west - 52) ** 2) / (2 * 7**2))
    extinction = 0.05 * ring + 0.12 * clump
    scene = DustyStar(extinction * (extinction > 1e-5), PIXEL_MAS, 11.0, Grains.from_mie())
    return render(scene, packets=100_000).stokes()[0]
