"""Spots on a resolved star."""

import math

import torch
from torch import Tensor

from ...common.errors import require_range
from ...common.units import in_unit
from .fields import cosine_modes
from .gaussian import Gaussian
from .grid import Grid
from .sky import Part, Setup

_CELLS_PER_FRINGE, _CELLS = 3.0, (6, 36)  # across the star: to each λ/B; the least and most
_LENGTH = 0.15  # of the field's correlation, in diameters
_CONTRAST, _FREEDOM = 0.05, 2.0  # its spread before the evidence sets it, and that guess's ν


class Surface(Part):
    """What a `Disc` of this limb-darkened diameter gains or loses on each pixel: its mean
    brightness, times the cosine μ, times the tanh of a smooth Gaussian field."""

    smooth = True
    spectrum: Tensor

    def __init__(self, diameter_mas: float) -> None:
        super().__init__()
        self.diameter_mas = in_unit(diameter_mas, "mas", "the star's diameter")
        require_range("the star's diameter in mas", self.diameter_mas, 1e-9)

    def start(self, setup: Setup) -> None:
        fringes = self.diameter_mas / setup.observation.coverage.resolution_mas
        cells = min(max(math.ceil(_CELLS_PER_FRINGE * fringes), _CELLS[0]), _CELLS[1])
        spectrum = cosine_modes(cells, _LENGTH * cells)[1]
        spectrum[0, 0] = 0  # that is the limb darkening
        self.register_buffer("spectrum", spectrum / spectrum.norm())
        self.weights = Gaussian(tuple(spectrum.shape), 0, _CONTRAST, _FREEDOM, widest=1)

    def forward(self, grid: Grid) -> Tensor:
        place = grid.north / self.diameter_mas
        number = torch.arange(len(self.spectrum), device=grid.device)
        waves = (math.pi * (place + 0.5) * number).cos() * (1 + (number > 0)).sqrt()
        field = waves @ (self.spectrum * self.weights()) @ waves.T
        cosine = (1 - 4 * (place**2 + place.T**2)).clamp(min=0).sqrt()
        return (4 / math.pi * (grid.pixel_mas / self.diameter_mas) ** 2 * cosine * field.tanh())[
            None
        ]
