"""Penalties on the environment's image (planes, n, n), in units of χ² once they are weighted."""

from collections.abc import Callable

import torch
from torch import Tensor

Regulariser = Callable[[Tensor], Tensor]


class TotalVariation:
    """Σ √(|∇ image|² + floor²), over all planes together. It favours patches with sharp edges."""

    def __init__(self, floor: float = 1e-6) -> None:
        self.floor = floor

    def __call__(self, stokes: Tensor) -> Tensor:
        slopes = stokes.diff(dim=-2)[..., 1:] ** 2 + stokes.diff(dim=-1)[..., 1:, :] ** 2
        return (slopes.sum(-3) + self.floor**2).sqrt().sum()


class Compactness:
    """Σ I × its distance from the centre, over that of the field's edge."""

    def __call__(self, stokes: Tensor) -> Tensor:
        half = stokes.shape[-1] // 2
        axis = (torch.arange(stokes.shape[-1], device=stokes.device) - half) / half
        return (stokes[0] * torch.hypot(axis[:, None], axis)).sum()
