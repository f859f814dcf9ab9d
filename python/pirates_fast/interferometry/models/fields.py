"""Smooth random fields."""

import math

import torch
from torch import Tensor, nn

from .gaussian import Gaussian

WIDEST = 30  # a field's spread may grow to this many times what was expected
_BAND = 0.85  # of the cells' Nyquist frequency; the longest baseline reaches 0.72


class SmoothField(nn.Module):
    """A Matérn field on `cells`² cells, as cosines whose weights have a Gaussian prior.

    `spread` is its standard deviation, and `length` its correlation length in cells.
    """

    waves: Tensor
    spectrum: Tensor

    def __init__(self, cells: int, spread: float, length: float, freedom: float = math.inf) -> None:
        super().__init__()
        waves, spectrum = cosine_modes(cells, length)
        self.register_buffer("waves", waves)
        self.register_buffer("spectrum", spectrum)
        self.weights = Gaussian(tuple(spectrum.shape), 0, spread, freedom, WIDEST * spread)

    def forward(self) -> Tensor:
        return self.waves @ (self.spectrum * self.weights()) @ self.waves.T


def cosine_modes(cells: int, length: float, per_cell: int = 1) -> tuple[Tensor, Tensor]:
    """Cosines (points, modes) along an axis, and the amplitudes (modes, modes) of their products
    in a field of unit variance."""
    rate = math.pi / cells * torch.arange(round(_BAND * cells))
    waves = (((torch.arange(per_cell * cells) + 0.5) / per_cell)[:, None] * rate).cos()
    spectrum = 1 / (1 + length**2 * (rate[:, None] ** 2 + rate**2))
    return waves / waves.square().mean(0).sqrt(), spectrum / spectrum.norm()
