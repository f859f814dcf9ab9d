"""A round star, and light too wide for any baseline: the plainest parts of a Stokes I sky."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ...common.errors import require_range
from ...common.units import in_unit
from ...ops.sky_twin import DARKENINGS, darkened_radius
from .gaussian import Gaussian
from .grid import Grid
from .sky import AnalyticPart

_STEP, _ENTRIES = 1 / 128, 2**15  # of the tables, in radians per radius
_FREE_SIZE, _GIVEN_SIZE = 1.0, 0.02  # σ of the diameter's logarithm
_DARKENING = 0.3, 0.25  # mean and σ of the linear coefficient
_BACKGROUND = 2.0  # σ of its flux's logarithm
SLOPE = 4.0  # σ of the spectral index of dust, against the star's


@cache
def _tables() -> Tensor:
    """The visibilities of a uniform disc, and of one as bright as the cosine μ."""
    from scipy.special import j1, spherical_jn

    x = np.arange(_ENTRIES).clip(1e-4) * _STEP
    return torch.tensor(np.array([2 * j1(x) / x, 3 * spherical_jn(1, x) / x])).float()


def disc_profile(cycles: Tensor, darkening: Tensor | float = 0.0) -> Tensor:
    """V of a linearly darkened disc, at so many cycles across its diameter."""
    uniform, cosine = _tables().to(cycles.device)
    place = (math.pi / _STEP * cycles).nan_to_num().clamp(max=_ENTRIES - 2)
    below = place.detach().long()
    plain, dark = (t[below].lerp(t[below + 1], place - below) for t in (uniform, cosine))
    return ((1 - darkening) * plain + 2 / 3 * darkening * dark) / (1 - darkening / 3)


def drawn_disc(
    grid: Grid, diameter_mas: float, darkening: float = 0.0, east: float = 0.0, north: float = 0.0
) -> Tensor:
    """Its share of unit flux on each pixel, (1, size, size)."""
    axis = np.linspace(-1, 1, int(np.clip(4 * diameter_mas / grid.pixel_mas, 33, 513)))
    square = axis[:, None] ** 2 + axis**2
    fine = (square < 1) * (1 - darkening * (1 - np.sqrt((1 - square).clip(0)))).clip(0)
    rows, columns = (grid.shares(x + axis * diameter_mas / 2, 0) for x in (north, -east))
    return torch.from_numpy(rows @ fine @ columns.T / fine.sum()).float()[None]


class Disc(AnalyticPart):
    """A round, limb-darkened star of unit flux, whose spectrum the other parts are compared with.

    The fit starts from `diameter_mas`, that of the equivalent uniform disc. If it is `known`, it is
    a prior of 2%.
    """

    def __init__(self, diameter_mas: float, known: bool = False) -> None:
        super().__init__()
        diameter_mas = in_unit(diameter_mas, "mas", "the star's diameter")
        require_range("the star's diameter in mas", diameter_mas, 1e-9)
        self.size = Gaussian((), math.log(diameter_mas), _GIVEN_SIZE if known else _FREE_SIZE)
        self.darkening = Gaussian((), *_DARKENING)

    @property
    def diameter_mas(self) -> Tensor:
        return self.size().exp()

    @property
    def limb_diameter_mas(self) -> Tensor:
        return darkened_radius(self.diameter_mas, self._darkening)

    @property
    def _darkening(self) -> Tensor:
        return self.darkening().clamp(*DARKENINGS)

    def visibilities(self, frequencies: Tensor) -> Tensor:
        real = disc_profile(frequencies.norm(dim=1) * self.limb_diameter_mas, self._darkening)
        return torch.complex(real, torch.zeros_like(real))[None]

    @torch.no_grad()
    def forward(self, grid: Grid) -> Tensor:
        return drawn_disc(grid, float(self.limb_diameter_mas), float(self._darkening))


class Background(AnalyticPart):
    """Light that every baseline resolves out. It lowers V², and appears in no image."""

    def __init__(self, flux: float = 0.01) -> None:
        super().__init__()
        require_range("the background's flux", flux, 1e-9, 1e3)
        self.log_flux = Gaussian((), math.log(flux), _BACKGROUND)
        self.slope = Gaussian((), 0, SLOPE)

    @property
    def flux(self) -> Tensor:
        return self.log_flux().exp()

    def visibilities(self, frequencies: Tensor) -> Tensor:
        real = self.flux * ~frequencies.any(1)
        return torch.complex(real, torch.zeros_like(real))[None]

    def forward(self, grid: Grid) -> Tensor:
        return torch.zeros(1, grid.size, grid.size)
