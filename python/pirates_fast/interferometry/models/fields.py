"""Smooth random fields."""

import math

import torch
from torch import Tensor

_BAND = 0.85  # of the cells' Nyquist frequency; the longest baseline reaches 0.72


def cosine_modes(cells: int, length: float, per_cell: int = 1) -> tuple[Tensor, Tensor]:
    """Cosines (points, modes) along an axis, and the amplitudes (modes, modes) of their products
    in a Matérn field of unit variance, whose correlation has this `length` in cells."""
    rate = math.pi / cells * torch.arange(round(_BAND * cells))
    waves = (((torch.arange(per_cell * cells) + 0.5) / per_cell)[:, None] * rate).cos()
    spectrum = 1 / (1 + length**2 * (rate[:, None] ** 2 + rate**2))
    return waves / waves.square().mean(0).sqrt(), spectrum / spectrum.norm()
