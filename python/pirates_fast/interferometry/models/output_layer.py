"""The output layer: from the network's fields to Stokes images on any pixel grid."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .dirty_maps import FirstLook, polar_maps

_CROSS_POLARISATION = 0.1  # scattered light has little Uφ
_MAX_POLARISATION = 0.999  # leaves room for rounding
_LIMB_CONTRAST = 0.1
_RADIUS_CORRECTION = 0.03


class Canvas(nn.Module):
    """An unpolarised star plus dust whose polarisation is given about the star.

    The data cannot see a uniform polarisation, nor a shift between the beams. A separate star and
    nearly azimuthal dust fix both. Every pixel has I ≥ √(Q² + U²), and ΣI = 1.
    """

    spline: Tensor
    radius: Tensor
    pattern: Tensor

    def __init__(self, axis: Tensor, cells: int, edge: float) -> None:
        """`axis` holds the pixels' offsets from the star, and `edge` the blur of its limb (σ).
        Both are in cells."""
        super().__init__()
        radius, pattern = polar_maps(axis)
        self.register_buffer("spline", spline_matrix(2 * axis, 2 * cells))
        self.register_buffer("radius", radius)
        # Polarisation fades towards the centre, where its direction is undefined.
        self.register_buffer("pattern", pattern * radius**2 / (radius**2 + 0.3))
        self.edge, self.area = edge, float(axis[1] - axis[0]) ** 2

    def forward(self, fields: Tensor, corrections: Tensor, look: FirstLook) -> Tensor:
        cubes = self.in_starlight(fields, corrections, look)
        return cubes / cubes[:, :1].sum((2, 3), keepdim=True)

    def in_starlight(self, fields: Tensor, corrections: Tensor, look: FirstLook) -> Tensor:
        """The images in units of the star's flux."""
        brightness, azimuthal, cross, limb = (self.spline @ fields @ self.spline.T).unbind(1)
        level = self.area * look.dust_level * corrections[:, 0].exp()
        dust = level[:, None, None] * functional.softplus((2 * brightness - 1).clamp(min=-25))
        cross = _CROSS_POLARISATION * cross
        polarised = _MAX_POLARISATION * dust * (1 + azimuthal**2 + cross**2).rsqrt()
        azimuthal, cross = polarised * azimuthal, polarised * cross
        q = azimuthal * self.pattern[0] - cross * self.pattern[1]
        u = azimuthal * self.pattern[1] + cross * self.pattern[0]

        radius = star_radius(corrections, look)[:, None, None]
        edge = math.sqrt(2) * self.edge * torch.tanh(radius / (2 * self.edge))
        disc = torch.erfc(((self.radius - radius) / edge).clamp(-6, 6))
        star = disc * (_LIMB_CONTRAST * limb).clamp(-5, 5).exp()
        intensity = star / star.sum((1, 2), keepdim=True) + dust
        return torch.stack([intensity, q, u], 1)


def star_radius(corrections: Tensor, look: FirstLook) -> Tensor:
    """The star's radius (batch,) in cells."""
    return look.star_radius * (_RADIUS_CORRECTION * corrections[:, 1]).exp()


def spline_matrix(positions: Tensor, knots: int) -> Tensor:
    """Cubic B-splines (positions, knots) on knots one unit apart and centred on zero."""
    limit = (knots - 1) / 2
    distance = (positions.clamp(-limit, limit)[:, None] - (torch.arange(knots) - limit)).abs()
    weights = (2 - distance).clamp(min=0) ** 3 - 4 * (1 - distance).clamp(min=0) ** 3
    return weights / weights.sum(1, keepdim=True)
