"""An analytic companion."""

import math

import numpy as np
import torch
from torch import Tensor

from ...common.errors import require_range
from ...common.units import in_unit
from ...ops.sky_twin import point_spectrum
from .disc import disc_profile, drawn_disc
from .gaussian import Gaussian
from .grid import Grid
from .sky import AnalyticPart, Setup

_PLACE = 0.3  # σ of the position, in λ/B
_RATIO = 1.5  # σ of the flux's logarithm
_SIZE = 0.15, 1.0  # a companion's usual diameter in λ/B, and the σ of its logarithm
_SLOPE = 1.5  # σ of the spectral index, against the star's


class Companion(AnalyticPart):
    """An unpolarised point, whose position and flux over the star's are fitted from these."""

    first_place: Tensor

    def __init__(self, east_mas: float, north_mas: float, ratio: float) -> None:
        super().__init__()
        require_range("a companion's flux ratio", ratio, 1e-9, 1e3)
        place = in_unit([east_mas, north_mas], "mas", "a companion's position")
        require_range("a companion's separation in mas", math.hypot(*place), 0)
        self.register_buffer("first_place", torch.tensor(place, dtype=torch.float32))
        self.log_ratio = Gaussian((), math.log(ratio), _RATIO)

    def start(self, setup: Setup) -> None:
        self.shift = Gaussian(2, 0, _PLACE * setup.observation.coverage.resolution_mas)

    @property
    def place_mas(self) -> Tensor:
        """East and north of the star."""
        return self.first_place + self.shift()

    @property
    def ratio(self) -> Tensor:
        return self.log_ratio().exp()

    @property
    def gaussians(self) -> list[Gaussian]:
        """In the order of the sky kernel's values."""
        return [self.log_ratio, self.shift]

    def visibilities(self, frequencies: Tensor) -> Tensor:
        return torch.complex(*point_spectrum(frequencies, self.ratio, self.place_mas))[None]

    @torch.no_grad()
    def forward(self, grid: Grid) -> Tensor:
        east, north = self.place_mas.tolist()
        rows, columns = grid.shares(np.array([north, -east]), 0).T
        return float(self.ratio) * torch.from_numpy(np.outer(rows, columns)[None]).float()


class CompanionDisc(Companion):
    """A companion with a diameter and a spectral slope of its own, for Stokes I."""

    def __init__(self, east_mas: float, north_mas: float, ratio: float) -> None:
        super().__init__(east_mas, north_mas, ratio)
        self.slope = Gaussian((), 0, _SLOPE)

    def start(self, setup: Setup) -> None:
        super().start(setup)
        usual = _SIZE[0] * setup.observation.coverage.resolution_mas
        self.size = Gaussian((), math.log(usual), _SIZE[1])

    def visibilities(self, frequencies: Tensor) -> Tensor:
        profile = disc_profile(frequencies.norm(dim=1) * self.size().exp())
        return super().visibilities(frequencies) * profile

    @torch.no_grad()
    def forward(self, grid: Grid) -> Tensor:
        disc = drawn_disc(grid, float(self.size().exp()), 0, *self.place_mas.tolist())
        return float(self.ratio) * disc
