"""Spots on a resolved star."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from ...common.errors import require_range
from ...common.units import in_unit
from .field_image import FieldImage
from .grid import Grid
from .part import Setup
from .spectra import PowerLaw

_MODES_PER_FRINGE, _MODES = 2.6, (5, 32)  # across the star: to each λ/B; the least and most
_LENGTH = 0.15  # of the fields' correlation, in diameters
# Convection and cool spots vary a photosphere's brightness by a tenth or two. A wider prior would
# let them draw a ring of dust, with its hole, as a star.
_CONTRAST = {"spread": 0.1, "freedom": 1, "widest": 0.3}
# Spots in a photosphere polarise a percent or so of its light. A wider prior would let them stand
# in for dust at the limb.
_POLARISATION = {"spread": 0.004, "freedom": 1, "widest": 0.025}
# The mean and σ of the power of λ by which their contrast changes. For a black body it is −1 at
# short wavelengths and 0 at long ones, and molecular bands steepen it either way.
_SLOPE = -0.5, 3.0
_COST = 5.0


class Surface(FieldImage):
    """What a star of this limb-darkened diameter gains or loses on each pixel: its mean brightness,
    times the cosine μ, times the tanh of a smooth Gaussian field in each of I, Q and U."""

    role, odds_cost = "spots", _COST

    def __init__(self, diameter_mas: float) -> None:
        super().__init__()
        self.diameter_mas = in_unit(diameter_mas, "mas", "the star's diameter")
        require_range("the star's diameter in mas", self.diameter_mas, 1e-9)
        self.spectrum = PowerLaw(*_SLOPE)

    @property
    def label(self) -> str:
        return "spots"

    def start(self, setup: Setup) -> None:
        fringes = self.diameter_mas / setup.resolution_mas
        modes = min(max(math.ceil(_MODES_PER_FRINGE * fringes), _MODES[0]), _MODES[1])
        size = max(17, math.ceil(6 * fringes) | 1)
        grid = replace(setup.grid, pixel_mas=self.diameter_mas / size, size=size)
        priors = [_CONTRAST, _POLARISATION, _POLARISATION][: setup.points.planes]
        self.make_fields(grid, modes, _LENGTH * self.diameter_mas, priors)
        self.strengths[0] = 0  # that is the limb darkening, or a polarisation that no data see

    def paint(self, fields: Tensor, grid: Grid) -> Tensor:
        place = 2 * grid.north / self.diameter_mas
        cosine = (1 - place**2 - place.T**2).clamp(min=0).sqrt()
        return 4 / torch.pi * (grid.pixel_mas / self.diameter_mas) ** 2 * cosine * fields.tanh()
